//! Choosing what a worker runs next.

use super::current::WorkerContext;
use super::schedule::push_local;
use super::steal::{StolenFork, steal_fork};
use crate::config::{Order, Priority};
use crate::context::task_header::Runnable;
use crate::policy::admission::{Admission, WorkKind};
use crate::policy::constants::{
    MAX_NEXT_TASK_STREAK, MAX_SPIN, MIN_BATCH_STEAL_LENGTH, STANDSTILL_INTERVAL, STEAL_DELAY,
};
use crate::policy::queue_selection::{ClassSet, QueueClass};
use crate::registry::Registry;
use crate::registry::counters::Statistic;
use crate::registry::local_queues::retry_steal;
use crate::registry::notify::{notify_local_work, suppress_notifications};
use crate::registry::thread_state::ThreadState;
use crate::registry::thread_status::Counter;
use crate::registry::transitions::{
    release_blocking_permit, release_compute_task_permit, try_acquire_blocking_permit,
    try_acquire_compute_task_permit,
};
use crate::sync::backoff::{Backoff, spin_until};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub(super) enum Work {
    Task(Runnable),
    /// These two come with the permit of their kind.
    ComputeTask(Runnable),
    BlockingTask(Runnable),
    Fork(StolenFork),
}

/// The next task of the current turn, if it is in the worker's own queues. What a turn's tasks wake
/// or spawn runs first, and is charged to the same class.
#[inline(always)]
pub(super) fn pop_local_task(worker: &WorkerContext<'_>) -> Option<Runnable> {
    let local = worker.local();
    let (queues, class) = (&local.queues, local.turn_class.get());
    if class.priority() == Priority::High || has_new_high_work(worker) {
        return None;
    }
    let streak = local.next_task_streak.take();
    if let Some(task) = queues.next.take() {
        if local.is_next_spawned.take() {
            return Some(task);
        }
        if streak < MAX_NEXT_TASK_STREAK {
            local.next_task_streak.set(streak + 1);
            return Some(task);
        }
        requeue_last(worker, task);
    }
    let fresh_spawn_count = local.fresh_spawn_count.take();
    if (fresh_spawn_count > 0 || class == QueueClass::Spawned)
        && let Some(task) = queues.spawned.pop()
    {
        local.fresh_spawn_count.set(fresh_spawn_count.saturating_sub(1));
        return Some(task);
    }
    if class == QueueClass::Woken { queues.woken.pop() } else { None }
}

/// Whether `High` work has arrived since the turn began.
#[inline(always)]
fn has_new_high_work(worker: &WorkerContext<'_>) -> bool {
    worker.registry().queues.has_tasks(QueueClass::High) && worker.local().yields_to_high.get()
}

/// Moves a task that the worker has taken from its own queues to the back of its FIFO.
#[inline(never)]
fn requeue_last(worker: &WorkerContext<'_>, task: Runnable) {
    push_local(worker, &worker.local().queues.woken, task);
    // The task was invisible for a moment.
    notify_local_work(worker.registry(), worker.thread());
}

/// The next work that needs no search.
pub(super) fn find_queued_work(worker: &WorkerContext<'_>) -> Option<Work> {
    let class = worker.local().turn_class.get();
    let has_budget = worker.thread().remaining_polls.load(Relaxed) > 0;
    // A whole turn of the shortest polls has spent on fences about what a heavy one costs.
    if !has_budget && worker.local().selector.borrow().has_max_budget() {
        suppress_notifications(&worker.registry().threads, worker.thread());
    }
    let continues_turn = has_budget
        && !matches!(class, QueueClass::Spawned | QueueClass::Woken)
        && !has_new_high_work(worker);
    let work = continues_turn
        .then(|| take_work(worker, class))
        .flatten()
        .or_else(|| begin_turn(worker))?;
    // A task that yielded, or that moved between queues, had no notification of its own.
    if !worker.thread().queues.is_empty() {
        notify_local_work(worker.registry(), worker.thread());
    }
    Some(work)
}

fn begin_turn(worker: &WorkerContext<'_>) -> Option<Work> {
    let (registry, local) = (worker.registry(), worker.local());
    let (queues, now) = (&local.queues, Instant::now());
    local.selector.borrow_mut().end_turn(now, worker.thread().remaining_polls.load(Relaxed));
    worker.thread().remaining_polls.store(0, Relaxed);

    // A chain of tasks that each wake or spawn the next would bury the rest of the deque.
    let is_lifo = registry.config.order == Order::Lifo;
    let is_spawn_chain = local.fresh_spawn_count.take() == 1 && is_lifo && queues.spawned.len() > 1;
    if let Some(task) =
        queues.next.take().or_else(|| is_spawn_chain.then(|| queues.spawned.pop())?)
    {
        push_local(worker, &queues.woken, task);
    }

    let mut ready = registry.find_admitted_classes(|| registry.threads.admission());
    ready.set(QueueClass::Spawned, !queues.spawned.is_empty());
    ready.set(QueueClass::OldestSpawned, is_lifo && queues.spawned.len() > 1);
    ready.set(QueueClass::Woken, !queues.woken.is_empty());
    // A worker that has only long or `Low` work never searches, so stealing needs a share too.
    if ready != ClassSet::EMPTY && ready.without(ClassSet::LONG | ClassSet::LOW) == ClassSet::EMPTY
    {
        ready.set(QueueClass::Remote, registry.has_local_tasks());
    }
    // An idle worker leaves forks to `search`, which applies their admission rule.
    if ready != ClassSet::EMPTY {
        let mut hints = registry.fork_hints.load();
        if ready.without(ClassSet::LOW) != ClassSet::EMPTY {
            hints.set(QueueClass::NormalFork, false);
        }
        ready = ready | hints;
    }
    // Taking each task as it arrives would cost the producer a cache miss for every spawn.
    if local.is_following_producer.take() && ready == ClassSet::of(&[QueueClass::Global]) {
        spin_until(registry.limit_spin(4 * STEAL_DELAY), || false);
    }
    local.yields_to_high.set(!ready.contains(QueueClass::High));
    serve_one_of(worker, now, ready)
}

fn serve_one_of(worker: &WorkerContext<'_>, now: Instant, mut ready: ClassSet) -> Option<Work> {
    let (local, remaining_polls) = (worker.local(), &worker.thread().remaining_polls);
    loop {
        let turn = local.selector.borrow_mut().begin_turn(now, ready)?;
        local.turn_class.set(turn.class);
        remaining_polls.store(turn.poll_budget, Relaxed);
        if let Some(work) = take_work(worker, turn.class) {
            return Some(work);
        }
        remaining_polls.store(0, Relaxed);
        local.selector.borrow_mut().cancel_turn();
        ready.set(turn.class, false);
    }
}

/// Takes one item of `class`, and may redirect the rest of the turn to a local queue.
fn take_work(worker: &WorkerContext<'_>, class: QueueClass) -> Option<Work> {
    let (registry, local) = (worker.registry(), worker.local());
    let task = match class {
        QueueClass::Spawned => local.queues.spawned.pop(),
        QueueClass::Woken => local.queues.woken.pop(),
        QueueClass::OldestSpawned => {
            local.turn_class.set(QueueClass::Spawned);
            retry_steal(|| worker.thread().queues.spawned.steal())
        }
        QueueClass::Remote => {
            local.turn_class.set(QueueClass::Spawned);
            steal_task(worker)
        }
        QueueClass::BlockedFork | QueueClass::HighFork | QueueClass::NormalFork => {
            let admission = registry.threads.admission();
            let fork = steal_any_fork(worker, |victim| match class {
                QueueClass::BlockedFork => {
                    Registry::classify_fork(victim, &admission) == Some(WorkKind::BlockedFork)
                }
                _ => {
                    victim.tree_priority.load() == Some(class.priority())
                        && victim.has_stealable_forks()
                }
            });
            if fork.is_none() {
                registry.fork_hints.set(class, false);
            }
            return fork;
        }
        // A batch keeps the worker and a spawning thread from trading cache lines for each task.
        QueueClass::Global | QueueClass::Overflow if local.queues.woken.is_empty() => {
            let limit = worker.thread().remaining_polls.load(Relaxed).max(1) as usize;
            let task = registry.queues.pop_batch(class, &local.queues.woken, limit);
            let batch_len = local.queues.woken.len();
            // A batch that reached `limit` came from a backlog.
            let full_len = (limit - 1).min(MIN_BATCH_STEAL_LENGTH / 2);
            local.is_following_producer.set((1..full_len).contains(&batch_len));
            if batch_len > 0 {
                local.turn_class.set(QueueClass::Woken);
            }
            task
        }
        _ => match registry.get_work_kind(class) {
            WorkKind::ComputeTask => return take_compute_task(registry, class),
            WorkKind::BlockingTask => return take_blocking_task(worker),
            _ => registry.queues.pop(class),
        },
    };
    task.map(Work::Task)
}

fn take_compute_task(registry: &Registry, class: QueueClass) -> Option<Work> {
    try_acquire_compute_task_permit(&registry.threads).then_some(())?;
    let task = registry.queues.pop(class);
    if task.is_none() {
        release_compute_task_permit(registry);
    }
    task.map(Work::ComputeTask)
}

fn take_blocking_task(worker: &WorkerContext<'_>) -> Option<Work> {
    let (registry, deferred_since) = (worker.registry(), &worker.local().blocking_deferred_since);
    let has_async_work = || {
        let classes = registry.find_admitted_classes(|| registry.threads.admission());
        classes.without(ClassSet::of(&[QueueClass::Blocking])) != ClassSet::EMPTY
            || registry.has_local_tasks()
    };
    // The last available thread serves async work first, but that work may be waiting for the call.
    let since = deferred_since.take();
    if registry.is_last_available_thread() && has_async_work() {
        let since = since.unwrap_or_else(Instant::now);
        if since.elapsed() < STANDSTILL_INTERVAL {
            deferred_since.set(Some(since));
            return None;
        }
    }
    try_acquire_blocking_permit(registry, Admission::blocking_call_limit).then_some(())?;
    let task = registry.queues.pop(QueueClass::Blocking);
    match task {
        Some(_) => _ = registry.blocking_start_count.fetch_add(1, Relaxed),
        None => release_blocking_permit(registry),
    }
    task.map(Work::BlockingTask)
}

/// Looks everywhere, and spins for as long as that has recently paid. The caller is `Searching`.
pub(super) fn search(worker: &WorkerContext<'_>, is_done: &dyn Fn() -> bool) -> Option<Work> {
    let registry = worker.registry();
    let mut backoff = Backoff::new(registry.limit_spin(worker.local().spin_budget.get()));
    while !is_done() {
        let steal = || serve_one_of(worker, Instant::now(), ClassSet::of(&[QueueClass::Remote]));
        let work = begin_turn(worker).or_else(steal).or_else(|| {
            let admission = registry.threads.admission();
            steal_any_fork(worker, |victim| Registry::classify_fork(victim, &admission).is_some())
        });
        if work.is_some() || registry.is_cancelling() {
            return work;
        }
        let has_arrived =
            || registry.find_admitted_classes(|| registry.threads.admission()) != ClassSet::EMPTY;
        if !backoff.pause(has_arrived) && !park_with_timeout(worker) {
            break;
        }
    }
    None
}

/// Tasks that start each other faster than `STEAL_DELAY` leave nothing to steal, yet each would
/// wake a parked thread. So the last searcher stays a searcher, for as long as they go on.
fn park_with_timeout(worker: &WorkerContext<'_>) -> bool {
    let (registry, thread) = (worker.registry(), worker.thread());
    let others =
        registry.threads.listed().filter(|other| other.id != thread.id && other.has_slot());
    let poll_count: u64 = others.map(|other| other.counters.get(Statistic::Polls)).sum();
    let recent_poll_count = poll_count.abs_diff(worker.local().seen_poll_count.get());
    // Other systems would round the timeout up to milliseconds.
    let is_worthwhile = cfg!(unix)
        && poll_count > 0
        && u128::from(recent_poll_count) >= MAX_SPIN.as_nanos() / STEAL_DELAY.as_nanos()
        && registry.threads.counts.get(Counter::Searching) == 1;
    if is_worthwhile {
        worker.local().seen_poll_count.set(poll_count);
        registry.parked_searcher_id.store(thread.id, Relaxed);
        thread.parker.park_until(Some(Instant::now() + MAX_SPIN));
        registry.parked_searcher_id.store(Registry::NO_THREAD, Relaxed);
    }
    is_worthwhile
}

fn steal_task(worker: &WorkerContext<'_>) -> Option<Runnable> {
    let counters = &worker.thread().counters;
    let task = worker.registry().threads.listed_from_random_start().find_map(|victim| {
        let len = Some(victim.queues.len()).filter(|&len| len > 0)?;
        counters.increment(Statistic::StealAttempts);
        if len == 1 && victim.has_slot() {
            let poll_id = victim.poll_id();
            spin_until(STEAL_DELAY, || false);
            (victim.poll_id() == poll_id).then_some(())?;
        }
        if len >= MIN_BATCH_STEAL_LENGTH {
            victim.queues.steal_batch_into(&worker.local().queues);
        }
        let queues = &worker.local().queues;
        (queues.spawned.pop().or_else(|| queues.woken.pop())).or_else(|| victim.queues.steal())
    })?;
    counters.increment(Statistic::Steals);
    worker.tracer().record_stolen_task();
    Some(task)
}

fn steal_any_fork(
    worker: &WorkerContext<'_>,
    is_candidate: impl Fn(&ThreadState) -> bool,
) -> Option<Work> {
    let (threads, counters) = (&worker.registry().threads, &worker.thread().counters);
    let fork = threads.listed_from_random_start().filter(|victim| is_candidate(victim)).find_map(
        |victim| {
            counters.increment(Statistic::StealAttempts);
            steal_fork(worker, victim, None)
        },
    )?;
    counters.increment(Statistic::Steals);
    Some(Work::Fork(fork))
}
