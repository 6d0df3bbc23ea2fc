//! From threads' events to one lane of stretches for each thread.

use crate::instrument::timeline::Event;
use crate::instrument::{Activity, TaskLabel};
use std::collections::HashMap;
use std::thread::{Thread, ThreadId};
use std::time::{Duration, Instant};

/// What a lane shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Running,
    Stolen,
    Helping,
    Blocked,
    Searching,
    Parked,
}

impl State {
    pub(super) const ALL: [Self; 6] =
        [Self::Running, Self::Stolen, Self::Helping, Self::Blocked, Self::Searching, Self::Parked];

    fn of(activity: Activity) -> Option<Self> {
        Some(match activity {
            Activity::Detached => return None,
            Activity::Running => Self::Running,
            Activity::Stolen => Self::Stolen,
            Activity::Helping => Self::Helping,
            Activity::Blocked => Self::Blocked,
            Activity::Searching => Self::Searching,
            Activity::Parked | Activity::Joining => Self::Parked,
        })
    }

    pub(super) fn name(self) -> &'static str {
        ["running", "stolen", "helping", "blocked", "searching", "parked"][self as usize]
    }

    pub(super) fn is_work(self) -> bool {
        matches!(self, Self::Running | Self::Stolen | Self::Helping)
    }
}

/// Times are since the recording began.
#[derive(Clone)]
pub(super) struct Stretch {
    pub(super) start: Duration,
    pub(super) end: Duration,
    pub(super) state: State,
    pub(super) task: Option<TaskLabel>,
}

#[derive(Clone)]
pub(super) struct Lane {
    pub(super) name: String,
    /// In order, and none overlaps another.
    pub(super) stretches: Vec<Stretch>,
}

pub(super) struct Lanes<'a> {
    began: Instant,
    pool_name: &'a str,
    lanes: Vec<Lane>,
    by_thread: HashMap<ThreadId, usize>,
}

impl<'a> Lanes<'a> {
    pub(super) fn new(began: Instant, pool_name: &'a str) -> Self {
        Self { began, pool_name, lanes: Vec::new(), by_thread: HashMap::new() }
    }

    /// Adds the events of one thread record, which several threads may have had in turn.
    pub(super) fn add(&mut self, events: &[Event], until: Instant, silent_name: &str) {
        for stay in events.split_inclusive(|event| event.activity == Activity::Detached) {
            if stay[0].activity == Activity::Detached {
                continue;
            }
            let lane = match stay.iter().find_map(|event| event.thread.as_ref()) {
                Some(thread) => self.lane_of(thread),
                // It did one thing from the beginning to the end, and so never gave its name.
                None => self.new_lane(silent_name.into()),
            };
            let ends = stay[1..].iter().map(|next| next.at).chain([until]);
            let stretches = stay.iter().zip(ends).filter_map(|(event, end)| {
                let (start, end) = (event.at - self.began, end - self.began);
                Some(Stretch {
                    start,
                    end,
                    state: State::of(event.activity)?,
                    task: event.task.clone(),
                })
            });
            self.lanes[lane].stretches.extend(stretches);
        }
    }

    fn lane_of(&mut self, thread: &Thread) -> usize {
        if let Some(&lane) = self.by_thread.get(&thread.id()) {
            return lane;
        }
        let lane =
            self.new_lane(thread.name().map_or_else(|| format!("{:?}", thread.id()), Into::into));
        self.by_thread.insert(thread.id(), lane);
        lane
    }

    fn new_lane(&mut self, name: String) -> usize {
        self.lanes.push(Lane { name, stretches: Vec::new() });
        self.lanes.len() - 1
    }

    /// Outside callers come first, then the pool's threads by number.
    pub(super) fn finish(mut self) -> Vec<Lane> {
        for lane in &mut self.lanes {
            lane.stretches.sort_by_key(|stretch| stretch.start);
            // A thread that came back through another pool had two records. The inner one counts.
            for next in 1..lane.stretches.len() {
                let start = lane.stretches[next].start;
                let end = &mut lane.stretches[next - 1].end;
                *end = start.min(*end);
            }
        }
        self.lanes.sort_by_key(|lane| {
            lane.name.strip_prefix(self.pool_name)?.strip_prefix('-')?.parse::<usize>().ok()
        });
        self.lanes
    }
}
