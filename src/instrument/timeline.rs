//! Feature `trace`: threads tell the recordings in progress what they are doing.

use super::{Activity, CurrentTask, TaskLabel};
use crate::sync::Mutex;
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::ShardedLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;

/// A thread's side. It is kept up between recordings, so that each knows where it begins.
#[derive(Default)]
pub(crate) struct Timeline {
    activity: AtomicU8,
    /// The task that it is about to run was another worker's.
    has_stolen_task: AtomicBool,
}

impl Timeline {
    const ACTIVITIES: [Activity; 8] = {
        use Activity::*;
        [Detached, Searching, Parked, Running, Stolen, Helping, Joining, Blocked]
    };

    fn activity(&self) -> Activity {
        Self::ACTIVITIES[usize::from(self.activity.load(Relaxed))]
    }
}

/// The moment at which a thread took up an activity.
pub(crate) struct Event {
    pub(crate) at: Instant,
    pub(crate) activity: Activity,
    /// The task that it is for.
    pub(crate) task: Option<TaskLabel>,
    /// `None` if another thread saw it.
    pub(crate) thread: Option<Thread>,
}

/// One thread's events in one recording.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) events: Vec<Event>,
    pub(crate) dropped: u64,
    /// The time of the first event that was dropped.
    pub(crate) full_at: Option<Instant>,
}

/// The buffers of one recording.
pub(crate) struct EventBuffer {
    capacity: usize,
    /// By thread.
    logs: boxcar::Vec<CachePadded<Mutex<Log>>>,
}

impl EventBuffer {
    fn write(
        &self,
        thread_id: usize,
        activity: Activity,
        task: Option<TaskLabel>,
        thread: Option<Thread>,
    ) {
        let mut log = loop {
            match self.logs.get(thread_id) {
                Some(log) => break log.lock(),
                None if self.logs.count() > thread_id => thread::yield_now(),
                None => drop(self.logs.push(Default::default())),
            }
        };
        if log.events.len() < self.capacity {
            // The clock is read under the lock, since the monitor writes here too.
            log.events.push(Event { at: Instant::now(), activity, task, thread });
        } else {
            log.dropped += 1;
            log.full_at.get_or_insert_with(Instant::now);
        }
    }

    /// With their threads' ids.
    pub(crate) fn take_logs(&self) -> impl Iterator<Item = (usize, Log)> {
        self.logs.iter().map(|(thread_id, log)| (thread_id, std::mem::take(&mut *log.lock())))
    }
}

/// A pool's side.
#[derive(Default)]
pub(crate) struct Recorder {
    is_on: AtomicBool,
    buffers: ShardedLock<Vec<Arc<EventBuffer>>>,
}

impl Recorder {
    /// Each thread's log holds at most `capacity` events.
    pub(crate) fn start<'a>(
        &self,
        timelines: impl Iterator<Item = (usize, &'a Timeline, &'a CurrentTask)>,
        capacity: usize,
    ) -> Arc<EventBuffer> {
        let buffer = Arc::new(EventBuffer { capacity, logs: boxcar::Vec::new() });
        let mut buffers = self.buffers.write().unwrap_or_else(PoisonError::into_inner);
        buffers.push(buffer.clone());
        self.is_on.store(true, Relaxed);
        // Nothing orders this with a thread that switches just now, whose lane may then begin with
        // the activity before. A fence in every switch is not worth that.
        for (thread_id, timeline, current_task) in timelines {
            buffer.write(thread_id, timeline.activity(), current_task.get(), None);
        }
        buffer
    }

    pub(crate) fn stop(&self, buffer: &Arc<EventBuffer>) {
        let mut buffers = self.buffers.write().unwrap_or_else(PoisonError::into_inner);
        buffers.retain(|other| !Arc::ptr_eq(other, buffer));
        self.is_on.store(!buffers.is_empty(), Relaxed);
    }
}

/// One thread's access to its timeline.
#[derive(Clone, Copy)]
pub(crate) struct Tracer<'a> {
    recorder: &'a Recorder,
    timeline: &'a Timeline,
    current_task: &'a CurrentTask,
    thread_id: usize,
}

/// Restores the outer activity when it is dropped.
pub(crate) struct ActivityGuard<'a> {
    tracer: Tracer<'a>,
    outer: u8,
}

impl Drop for ActivityGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.tracer.switch(self.outer);
    }
}

impl<'a> Tracer<'a> {
    #[inline]
    pub(crate) fn new(
        recorder: &'a Recorder,
        timeline: &'a Timeline,
        current_task: &'a CurrentTask,
        thread_id: usize,
    ) -> Self {
        Self { recorder, timeline, current_task, thread_id }
    }

    #[inline]
    pub(crate) fn set_activity(self, activity: Activity) {
        self.switch(activity as u8);
    }

    #[inline]
    pub(crate) fn enter_activity(self, activity: Activity) -> ActivityGuard<'a> {
        let outer = self.timeline.activity.load(Relaxed);
        let is_help = activity == Activity::Stolen && outer == Activity::Joining as u8;
        self.switch(if is_help { Activity::Helping } else { activity } as u8);
        ActivityGuard { tracer: self, outer }
    }

    /// Makes the next task show as stolen.
    #[inline]
    pub(crate) fn record_stolen_task(self) {
        self.timeline.has_stolen_task.store(self.recorder.is_on.load(Relaxed), Relaxed);
    }

    /// From the monitor: the thread blocks unannounced, or no longer does.
    pub(crate) fn record_stall(self, is_blocked: bool) {
        if self.recorder.is_on.load(Relaxed) {
            let activity = if is_blocked { Activity::Blocked } else { self.timeline.activity() };
            self.write(activity, None);
        }
    }

    #[inline]
    fn switch(self, activity: u8) {
        self.timeline.activity.store(activity, Relaxed);
        if self.recorder.is_on.load(Relaxed) {
            self.record_switch();
        }
    }

    #[cold]
    #[inline(never)]
    fn record_switch(self) {
        let timeline = self.timeline;
        if timeline.has_stolen_task.swap(false, Relaxed) && timeline.activity() == Activity::Running
        {
            timeline.activity.store(Activity::Stolen as u8, Relaxed);
        }
        self.write(timeline.activity(), Some(thread::current()));
    }

    fn write(self, activity: Activity, thread: Option<Thread>) {
        for buffer in self.recorder.buffers.read().unwrap_or_else(PoisonError::into_inner).iter() {
            buffer.write(self.thread_id, activity, self.current_task.get(), thread.clone());
        }
    }
}
