//! The monitor's watch over running threads: it samples them, and retakes the permits of stuck ones.

use super::handoff::publish_blocked_forks;
use crate::instrument::Tracer;
use crate::policy::constants::{
    ALERT_MONITOR_INTERVAL, LONG_POLL, MAX_MONITOR_INTERVAL, TIME_SLICE,
};
use crate::policy::injection::{Load, SleepingTree};
use crate::policy::monitor_interval::Urgency;
use crate::policy::stall_detector::{StallDetector, Verdict};
use crate::registry::Registry;
use crate::registry::notify::notify_if_work_pending;
use crate::registry::thread_state::{CHECK_REQUESTED, ThreadState};
use crate::registry::thread_status::{Counter, State, Status};
use crate::registry::transitions::retake;
use crate::stall::Stall;
use crate::sys::thread_stats;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

#[derive(Default)]
pub(super) struct StallWatch {
    /// By thread id: the sequence number of a managed call, and when it was first seen.
    calls: HashMap<usize, (usize, Instant)>,
    /// By thread id.
    polls: HashMap<usize, PollSample>,
    /// By root thread id: the most sleepers that the tree has had, and since when.
    sleeping_trees: HashMap<usize, (usize, Instant)>,
}

struct PollSample {
    poll_id: usize,
    status: Status,
    detector: StallDetector,
    is_reported: bool,
}

impl PollSample {
    fn is_sleeper(&self) -> bool {
        self.status.is(State::Blocked) || self.detector.get_verdict() == Some(Verdict::Asleep)
    }
}

/// What one tick knows beyond the registry.
#[derive(Clone, Copy)]
pub(super) struct TickContext {
    pub(super) now: Instant,
    /// Whether to ask the kernel about polls that are seen for the first time.
    pub(super) samples_new_polls: bool,
    /// The process has recently used next to no CPU time.
    pub(super) is_process_idle: bool,
}

impl StallWatch {
    /// Retakes the permit of each managed call that sleeps, or has outlasted an alert interval.
    pub(super) fn check_calls(&mut self, registry: &Registry, now: Instant) -> Urgency {
        let (previous, mut urgency) = (std::mem::take(&mut self.calls), Urgency::Routine);
        for thread in registry.threads.listed() {
            let status = thread.status.load();
            let call = thread.call_sequence.current().filter(|_| status.state().runs_user_code());
            let Some(call) = call else { continue };
            let seen = previous.get(&thread.id).filter(|seen| seen.0 == call);
            let (site, seen_at) = (thread.call_site.load(Relaxed), seen.map_or(now, |seen| seen.1));
            let is_asleep =
                thread_stats::is_asleep(thread.os_thread_id.load(Relaxed)) == Some(true);
            if (is_asleep || now - seen_at >= ALERT_MONITOR_INTERVAL)
                && thread.call_sequence.current() == Some(call)
                && retake(registry, thread, status, State::Blocked)
            {
                registry.call_sites.record_retake(site);
                urgency = if is_asleep { Urgency::Retake } else { urgency };
            } else {
                self.calls.insert(thread.id, (call, seen_at));
            }
            urgency = urgency.max(Urgency::Alert);
        }
        urgency
    }

    /// Looks for unannounced blocking and long polls. Returns whether a thread may be asleep.
    pub(super) fn check_polls(
        &mut self,
        registry: &Registry,
        tick: TickContext,
    ) -> (Urgency, bool) {
        self.sample_polls(registry, tick);
        // Forks are paused before a retake frees the slot that would steal them.
        self.pause_sleeping_trees(registry, tick.now);
        let mut replaced_sleepers =
            self.polls.values().filter(|poll| poll.status.is(State::Blocked)).count();
        let (mut urgency, mut has_sleeper) = (Urgency::Routine, false);
        for (&id, poll) in &mut self.polls {
            let thread = registry.threads.get(id);
            let is_replaced = poll.status.is(State::Blocked);
            has_sleeper |=
                !is_replaced && (poll.detector.is_sleep_suspected() || poll.is_sleeper());
            let holds_short_permit = matches!(poll.status.state(), State::Running | State::Resumed);
            if holds_short_permit && poll.detector.started_at() < tick.now {
                urgency = Urgency::Alert;
            }
            request_compute_permit(registry, thread, poll, tick.now);
            let Some(verdict) = poll.detector.get_verdict() else { continue };
            report_stall(registry, thread, poll, tick.now);
            let load = Load {
                parallelism: registry.config.parallelism,
                computing: registry.threads.counts.get(Counter::Computing),
                replaced_sleepers,
            };
            let stuck_for = tick.now - poll.detector.started_at();
            let is_cpu_idle =
                || tick.is_process_idle && thread_stats::has_idle_cpu() != Some(false);
            let (state, is_due) = match (verdict, poll.status.state()) {
                (Verdict::Asleep, State::Blocked) | (Verdict::Computing, State::Computing) => {
                    continue;
                }
                // A computation keeps its permit through a brief wait for a lock.
                (Verdict::Asleep, State::Computing)
                    if tick.now - poll.detector.active_at() < LONG_POLL =>
                {
                    continue;
                }
                (Verdict::Computing, State::Blocked) => (State::Computing, true),
                (Verdict::Asleep, _) => {
                    (State::Blocked, load.should_retake(verdict, stuck_for, is_cpu_idle))
                }
                (Verdict::Computing, _) => {
                    (State::Computing, load.should_retake(verdict, stuck_for, is_cpu_idle))
                }
            };
            if is_due
                && is_in_poll(thread, poll.poll_id)
                && retake(registry, thread, poll.status, state)
            {
                Tracer::new(&registry.recorder, &thread.timeline, &thread.current_task, id)
                    .record_stall(state == State::Blocked);
                replaced_sleepers += usize::from(state == State::Blocked);
                // A retake out of `Blocked` counts as a resumption.
                poll.poll_id = poll.poll_id.wrapping_add(is_replaced.into());
            }
        }
        (if has_sleeper { Urgency::Alert } else { urgency }, has_sleeper)
    }

    fn sample_polls(&mut self, registry: &Registry, tick: TickContext) {
        let mut previous = std::mem::take(&mut self.polls);
        for thread in registry.threads.listed() {
            let (status, poll_id) = (thread.status.load(), thread.poll_id());
            if !(status.state().runs_user_code() || status.is(State::Blocked))
                || !is_in_poll(thread, poll_id)
            {
                continue;
            }
            let seen = previous.remove(&thread.id).filter(|poll| poll.poll_id == poll_id);
            let is_due = seen.as_ref().map_or(tick.samples_new_polls, |poll| {
                matches!(status.state(), State::Running | State::Resumed)
                    || poll.detector.is_sleep_suspected()
                    || tick.now - poll.detector.sampled_at() >= MAX_MONITOR_INTERVAL
            });
            let detector = StallDetector::new(tick.now);
            let mut poll =
                seen.unwrap_or(PollSample { poll_id, status, detector, is_reported: false });
            poll.status = status;
            if is_due {
                let id = thread.os_thread_id.load(Relaxed);
                let cpu_time = thread_stats::read_thread_cpu_time(id);
                poll.detector.add_sample(tick.now, cpu_time, || thread_stats::is_asleep(id));
            }
            self.polls.insert(thread.id, poll);
        }
    }

    fn pause_sleeping_trees(&mut self, registry: &Registry, now: Instant) {
        let threads = &registry.threads;
        // By root thread id: the number of sleepers, and when any thread last used the CPU.
        let mut trees: HashMap<usize, (usize, Instant)> = HashMap::new();
        if self.polls.values().any(PollSample::is_sleeper) {
            for (&id, poll) in &self.polls {
                let active_at = poll.detector.active_at();
                let tree = trees
                    .entry(threads.get(id).root_thread_id.load(Relaxed))
                    .or_insert((0, active_at));
                *tree = (tree.0 + usize::from(poll.is_sleeper()), tree.1.max(active_at));
            }
        }
        self.sleeping_trees.retain(|root_id, _| trees.contains_key(root_id));
        trees.retain(|&root_id, &mut (sleeper_count, active_at)| {
            let peak = self.sleeping_trees.entry(root_id).or_insert((sleeper_count, now));
            if sleeper_count > peak.0 {
                *peak = (sleeper_count, now);
            }
            let tree = SleepingTree {
                sleeper_count,
                unchanged_for: now - peak.1,
                asleep_for: now - active_at,
            };
            !tree.admits_thief(registry.config.parallelism)
        });
        let (mut has_new_forks, mut has_blocked_forks) = (false, false);
        for thread in threads.listed() {
            let is_paused = trees.contains_key(&thread.root_thread_id.load(Relaxed));
            if thread.are_forks_paused.load(Relaxed) != is_paused {
                thread.are_forks_paused.store(is_paused, Relaxed);
                has_new_forks |= !is_paused;
            }
            has_blocked_forks |=
                thread.status.load().is(State::Blocked) && thread.has_stealable_forks();
        }
        if has_blocked_forks {
            publish_blocked_forks(registry);
        }
        if has_new_forks || has_blocked_forks {
            notify_if_work_pending(registry);
        }
    }
}

/// Whether the thread is still in that poll, and in no wait that the pool knows of.
fn is_in_poll(thread: &ThreadState, poll_id: usize) -> bool {
    thread.poll_id() == poll_id
        && thread.call_sequence.current().is_none()
        && !thread.is_waiting.load(Relaxed)
}

/// Sends the next synchronous fork of a poll that has used up its slice to `acquire_compute_permit`.
fn request_compute_permit(
    registry: &Registry,
    thread: &ThreadState,
    poll: &PollSample,
    now: Instant,
) {
    let counts = &registry.threads.counts;
    let is_due = match poll.status.state() {
        // A poll that has answered the last yield check can yield instead.
        State::Running | State::Resumed => {
            poll.detector.cpu_time_used() >= TIME_SLICE
                && thread.yield_check.load(Relaxed) == CHECK_REQUESTED
        }
        // A retake, a steal or a forced admission may exceed the permits. The newest thread stays.
        State::Computing => {
            counts.get(Counter::Computing) > registry.config.parallelism
                && now - poll.detector.started_at() >= LONG_POLL
        }
        _ => false,
    };
    if is_due {
        thread.long_poll_id.store(poll.poll_id, Relaxed);
        thread.forks.arm();
    }
}

fn report_stall(registry: &Registry, thread: &ThreadState, poll: &mut PollSample, now: Instant) {
    let task = thread.current_task.get().filter(|task| task.is_async && !poll.is_reported);
    let Some(task) = task.filter(|_| is_in_poll(thread, poll.poll_id)) else { return };
    poll.is_reported = true;
    registry.stall_count.fetch_add(1, Relaxed);
    if let Some(on_stall) = &registry.config.on_stall {
        let stall = Stall {
            thread_name: thread.name.lock().clone(),
            duration: now - poll.detector.started_at(),
            task,
            is_asleep: poll.detector.get_verdict() == Some(Verdict::Asleep),
        };
        registry.config.panics.guard(|| on_stall(&stall));
    }
}
