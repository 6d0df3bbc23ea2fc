//! The monitor: the one thread that keeps time. It parks without a timeout while the pool is idle.

use super::enter::enter;
use super::shutdown::{advance_shutdown, notify_if_quiescent};
use super::stall_watch::{StallWatch, TickContext};
use super::worker::run_task;
use crate::context::task_header::TaskKind;
use crate::policy::admission::WorkKind;
use crate::policy::constants::{ALERT_MONITOR_INTERVAL, MAX_MONITOR_INTERVAL, STARVATION_TIMEOUT};
use crate::policy::injection::{Load, Progress, StandstillDetector};
use crate::policy::monitor_interval::{MonitorInterval, Urgency};
use crate::policy::queue_selection::QueueClass;
use crate::registry::Registry;
use crate::registry::counters::Statistic;
use crate::registry::notify::{Pool, notify_if_work_pending, spawn_idle_worker, unpark_joiners};
use crate::registry::thread_status::{Counter, State};
use crate::registry::transitions::force_compute_admission;
use crate::sys::thread_stats;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// What the monitor remembers between ticks.
struct Monitor<'a> {
    registry: &'a Arc<Registry>,
    interval: MonitorInterval,
    watch: StallWatch,
    standstill: StandstillDetector,
    polls_checked_at: Instant,
    /// An alert outlasts its request, so that a steady trickle of requests need not unpark the monitor.
    alert_until: Instant,
    /// New polls are sampled at once for a while after a thread was found asleep.
    sleeper_seen_until: Instant,
    /// The start of the current period of `MAX_MONITOR_INTERVAL`, and the process's CPU time then.
    period_start: (Instant, Option<Duration>),
    is_process_idle: bool,
    listing_count: u64,
    return_count: u64,
    /// The count of admissions while threads wait for a compute permit, and when it last changed.
    last_compute_admission: Option<(u64, Instant)>,
    workerless_since: Option<Instant>,
}

pub(super) fn run_monitor(registry: &Arc<Registry>) {
    let now = Instant::now();
    let mut monitor = Monitor {
        registry,
        interval: MonitorInterval::new(),
        watch: StallWatch::default(),
        standstill: StandstillDetector::default(),
        polls_checked_at: now,
        alert_until: now,
        sleeper_seen_until: now,
        period_start: (now, thread_stats::read_process_cpu_time()),
        is_process_idle: false,
        listing_count: 0,
        return_count: 0,
        last_compute_admission: None,
        workerless_since: None,
    };
    while !advance_shutdown(registry) {
        let next_tick = monitor.tick(Instant::now());
        registry.monitor.parker.park_until(next_tick);
    }
}

impl Monitor<'_> {
    /// Returns the time of the next tick.
    fn tick(&mut self, now: Instant) -> Option<Instant> {
        let (registry, signal) = (self.registry, &self.registry.monitor);
        if signal.begin_tick() {
            self.alert_until = now + MAX_MONITOR_INTERVAL;
        }
        let ends_period = now - self.period_start.0 >= MAX_MONITOR_INTERVAL;
        let is_active = !ends_period || self.end_period(now);
        let mut urgency = self.watch.check_calls(registry, now);
        // The short ticks after a retake look only at managed calls.
        if now - self.polls_checked_at >= ALERT_MONITOR_INTERVAL * 3 / 4 {
            urgency = urgency.max(self.check_polls(now, ends_period));
        }
        if registry.is_cancelling()
            && registry.threads.needs_searcher()
            && registry.has_queued_tasks()
        {
            notify_if_work_pending(&**registry);
            if registry.threads.needs_searcher() {
                cancel_queued_tasks(registry);
            }
        }
        let next_timer = signal.fire_timers(now, &registry.config.panics);

        if urgency == Urgency::Routine && (now < self.alert_until || !signal.end_alert()) {
            urgency = Urgency::Alert;
        }
        if urgency == Urgency::Routine
            && !is_active
            && signal.prepare_park(|| is_pool_idle(registry))
        {
            self.interval = MonitorInterval::new();
            return next_timer;
        }
        next_timer.into_iter().chain([now + self.interval.advance(urgency)]).min()
    }

    fn check_polls(&mut self, now: Instant, ends_period: bool) -> Urgency {
        let registry = self.registry;
        self.polls_checked_at = now;
        let samples_new_polls = (ends_period || now < self.sleeper_seen_until)
            && registry.threads.counts.get(Counter::Searching) == 0
            && registry.has_queued_tasks();
        let tick = TickContext { now, samples_new_polls, is_process_idle: self.is_process_idle };
        let (urgency, has_sleeper) = self.watch.check_polls(registry, tick);
        if has_sleeper {
            self.sleeper_seen_until = now + MAX_MONITOR_INTERVAL;
            self.alert_until = self.sleeper_seen_until;
        }
        for thread in registry.threads.listed() {
            thread.request_yield_check();
            thread.remaining_polls.store(0, Relaxed);
            // It may have pushed a task just as it lost its slot.
            if !matches!(thread.status.load().state(), State::Running | State::Searching)
                && !thread.queues.is_empty()
            {
                registry.release_local_tasks(thread);
                notify_if_work_pending(&**registry);
            }
        }
        urgency
    }

    /// Does the periodic checks. Returns whether any thread has entered or woken in the period.
    fn end_period(&mut self, now: Instant) -> bool {
        let cpu_time = thread_stats::read_process_cpu_time();
        let (start, start_cpu_time) = std::mem::replace(&mut self.period_start, (now, cpu_time));
        // A period in which the monitor was parked says nothing about the present.
        self.is_process_idle = now - start < 4 * MAX_MONITOR_INTERVAL
            && cpu_time
                .zip(start_cpu_time)
                .is_some_and(|(new, old)| new.saturating_sub(old) < (now - start) / 4);
        self.check_compute_waiters(now);
        self.check_standstill(now);
        self.retry_refused_threads(now);
        // The last task's worker may have gone straight on to an internal task or a fork.
        notify_if_quiescent(self.registry);
        let listing_count = self.registry.threads.listing_count.load(Relaxed);
        std::mem::replace(&mut self.listing_count, listing_count) != listing_count
    }

    fn check_compute_waiters(&mut self, now: Instant) {
        let threads = &self.registry.threads;
        let previous = self.last_compute_admission.take();
        if threads.counts.get(Counter::WaitingToCompute) == 0 {
            return;
        }
        let count = threads.lock().compute_admission_count;
        let (_, since) = *self
            .last_compute_admission
            .insert(previous.filter(|last| last.0 == count).unwrap_or((count, now)));
        let computing = threads.counts.get(Counter::Computing);
        let load = Load { parallelism: threads.parallelism, computing, replaced_sleepers: 0 };
        if load.should_force_admission(now - since) {
            force_compute_admission(threads);
        }
    }

    fn check_standstill(&mut self, now: Instant) {
        let (registry, threads) = (&**self.registry, &self.registry.threads);
        let return_count = threads.return_count.load(Relaxed);
        if std::mem::replace(&mut self.return_count, return_count) != return_count {
            threads.standstill_spares.store(0, Relaxed);
        }
        let admission = threads.admission();
        let lacks_thread = !admission.may_start_thread(WorkKind::AsyncTask)
            && threads.needs_searcher()
            && registry.find_pending_work(&admission).is_some();
        if lacks_thread {
            // The last thread may have gone to other work since a joiner requested its helper.
            unpark_joiners(threads);
        }
        let lacks_blocking_permit = !admission.admits(WorkKind::BlockingTask)
            && registry.queues.find_nonempty().contains(QueueClass::Blocking);
        let lacks_thread_for_fork = !admission.has_thread_for_fork() && has_blocked_forks(registry);
        let is_held_back = !admission.limits.is_hard_bound()
            && (lacks_thread || lacks_blocking_permit || lacks_thread_for_fork);
        let progress = is_held_back.then(|| Progress {
            return_count,
            poll_count: lacks_thread.then(|| threads.sum(&threads.lock(), Statistic::Polls)),
            blocking_start_count: lacks_blocking_permit
                .then(|| registry.blocking_start_count.load(Relaxed)),
        });
        let spare_count = admission.counts.pool_threads.saturating_sub(threads.parallelism);
        if let Some(limit) = self.standstill.update(now, progress, spare_count) {
            threads.standstill_spares.store(limit, Relaxed);
            notify_if_work_pending(registry);
        }
    }

    fn retry_refused_threads(&mut self, now: Instant) {
        let (registry, threads) = (self.registry, &self.registry.threads);
        if threads.is_spawn_refused.load(Relaxed) && has_pending_work(registry) {
            spawn_idle_worker(&**registry);
        }
        let is_workerless = threads.is_spawn_refused.load(Relaxed)
            && threads.counts.get(Counter::PoolThreads) == 0
            && registry.has_queued_tasks();
        let since = self.workerless_since.take().unwrap_or(now);
        if is_workerless && now - since >= STARVATION_TIMEOUT {
            cancel_queued_tasks(registry);
        } else if is_workerless {
            self.workerless_since = Some(since);
        }
    }
}

fn has_blocked_forks(registry: &Registry) -> bool {
    registry
        .threads
        .listed()
        .any(|thread| thread.status.load().is(State::Blocked) && thread.forks.has_forks())
}

fn has_pending_work(registry: &Registry) -> bool {
    registry.has_queued_tasks() || registry.threads.listed().any(|thread| thread.forks.has_forks())
}

fn is_pool_idle(registry: &Registry) -> bool {
    registry.threads.counts.snapshot().running() == 0 && !has_pending_work(registry)
}

/// Runs every queued task to its cancellation, on the monitor, for lack of a worker.
fn cancel_queued_tasks(registry: &Arc<Registry>) {
    let (has_no_worker, mut internal_tasks) = (!registry.is_cancelling(), Vec::new());
    enter(registry, |worker| {
        let pop = || {
            registry.threads.listed().for_each(|thread| registry.release_local_tasks(thread));
            registry
                .queues
                .find_nonempty()
                .iter()
                .find_map(|class| Some((class, registry.queues.pop(class)?)))
        };
        while let Some((class, task)) = pop() {
            if task.metadata().kind == TaskKind::Internal {
                internal_tasks.push((class, task));
                continue;
            }
            if has_no_worker {
                task.metadata().mark_no_worker();
            }
            run_task(worker, task);
        }
    });
    internal_tasks.into_iter().for_each(|(class, task)| registry.inject_into(class, task));
    notify_if_quiescent(registry);
}
