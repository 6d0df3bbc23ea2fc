//! The thief's side of a fork.

use super::current::WorkerContext;
use super::handoff::publish_blocked_forks;
use super::preemption::with_other_slice;
use crate::context::index_set::{HeldIndices, Watcher};
use crate::context::task_context::TaskContext;
use crate::context::task_header::{TaskHeader, TaskKind};
use crate::instrument::{Activity, Runtime, Span, runtime};
use crate::policy::constants::STEAL_DELAY;
use crate::registry::Registry;
use crate::registry::notify::notify_if_work_pending;
use crate::registry::thread_state::ThreadState;
use crate::registry::thread_status::State;
use crate::registry::transitions::transition_to_computing;
use crate::sync::backoff::spin_until;
use crate::sync::latch::Latch;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, ptr};

/// What each entry of a fork stack points to. Its joiner keeps it alive, with its context, until
/// the entry is popped, or else until the latch is set.
pub(super) struct JobHeader {
    pub(super) run: unsafe fn(*const JobHeader, &WorkerContext<'_>),
    pub(super) context: *const TaskContext<'static>,
    pub(super) span: Span,
    /// Written by the thief as it takes the job.
    pub(super) latch: UnsafeCell<MaybeUninit<Latch>>,
}

/// Tries for the oldest fork of `victim`; with `ancestor`, only if that latch waits for it.
pub(super) fn steal_fork(
    worker: &WorkerContext<'_>,
    victim: &ThreadState,
    ancestor: Option<&Latch>,
) -> Option<StolenFork> {
    if !victim.forks.has_forks() {
        return None;
    }
    let claim = victim.forks.claim()?;
    if !victim.forks.is_pinned() {
        spin_until(STEAL_DELAY, || false);
    }
    // Both are hints, read before the victim can start to wait for this thief.
    let root_thread_id = victim.root_thread_id.load(Relaxed);
    let is_long = victim.status.load().is(State::Computing);
    let (mut indices, mut joiner_id) = (HeldIndices::default(), None);
    let job = victim.forks.steal(claim, |job| {
        // SAFETY: the joiner cannot get past its `pop`, so the job and its context are alive.
        let (job, context) = unsafe {
            let job = &*job.cast::<JobHeader>();
            (job, &*job.context)
        };
        let is_accepted =
            ancestor.is_none_or(|ancestor| context.latches().any(|latch| ptr::eq(latch, ancestor)));
        if !is_accepted {
            return false;
        }
        let watch_victim = || ancestor.is_none().then(|| refuse_forks(worker, victim));
        if !indices.try_acquire(context.extensions().limit, &watch_victim) {
            joiner_id =
                ancestor.is_none().then(|| claim_joiner_in_limit(context, victim)).flatten();
            return false;
        }
        // SAFETY: the joiner reads the latch only after it has seen the steal.
        unsafe { (*job.latch.get()).write(Latch::new(worker.thread().id)) };
        true
    });
    joiner_id.inspect(|&joiner_id| unpark_joiner(worker.registry(), joiner_id));
    Some(StolenFork { job: job?.cast(), root_thread_id, is_long, _indices: indices })
}

/// Hides the forks of `victim` from workers until the result is run.
#[cold]
fn refuse_forks(worker: &WorkerContext<'_>, victim: &ThreadState) -> Watcher {
    victim.are_forks_refused.store(true, Relaxed);
    let (registry, victim_id) = (Arc::downgrade(worker.registry_arc()), victim.id);
    // The parker stands for the thread, so that each victim has one watcher.
    Watcher::new(&victim.parker, move |_| {
        let Some(registry) = registry.upgrade() else { return };
        let victim = registry.threads.get(victim_id);
        victim.are_forks_refused.store(false, Relaxed);
        if victim.status.load().is(State::Blocked) && victim.forks.has_forks() {
            publish_blocked_forks(&registry);
        }
        notify_if_work_pending(&*registry);
    })
}

/// A parked ancestor inside the same limits holds indices, so it can steal a fork that a worker
/// cannot. One that parks after this check calls `retry_refused_work`.
#[cold]
fn claim_joiner_in_limit(context: &TaskContext<'_>, victim: &ThreadState) -> Option<usize> {
    let joiners =
        iter::successors(context.extensions().parent, |(parent, _)| parent.extensions().parent);
    let joiner_id = joiners
        .take_while(|(parent, _)| parent.extensions().limit.is_some())
        .find_map(|(_, latch)| latch.claim_parked_joiner(victim.id))?;
    victim.are_forks_refused.store(false, Relaxed);
    Some(joiner_id)
}

/// A fork that this thread must run: its joiner waits until it has.
#[must_use]
pub(super) struct StolenFork {
    job: *const JobHeader,
    root_thread_id: usize,
    /// The victim has left its slot to short work, so the thief does too.
    is_long: bool,
    _indices: HeldIndices,
}

impl StolenFork {
    pub(super) fn run(self, worker: &WorkerContext<'_>) {
        // SAFETY: the joiner keeps the job, its context and its latch alive until the latch is set.
        let (run, context, latch) = unsafe {
            let job = &*self.job;
            (job.run, &*job.context, (*job.latch.get()).assume_init_ref())
        };
        let thread = worker.thread();
        let outer_root_id = thread.root_thread_id.load(Relaxed);
        thread.root_thread_id.store(self.root_thread_id, Relaxed);
        if self.is_long {
            transition_to_computing(worker.registry(), thread);
        }
        // SAFETY: `run` was stored with the job, which this thread has stolen.
        run_stolen_child(worker, context, latch, |worker| unsafe { run(self.job, worker) });
        thread.root_thread_id.store(outer_root_id, Relaxed);
        // The joiner may be gone the moment that the latch is set. Its record is the pool's.
        if let Some(joiner_id) = latch.set() {
            unpark_joiner(worker.registry(), joiner_id);
        }
    }
}

/// Unparks the thread that a latch has named.
pub(crate) fn unpark_joiner(registry: &Registry, joiner_id: usize) {
    registry.threads.get(joiner_id).parker.unpark();
}

/// Runs a child for the joiner that is in `parent` and waits on `latch`. The caller holds an index
/// in each concurrency limit of `parent`.
pub(crate) fn run_stolen_child(
    worker: &WorkerContext<'_>,
    parent: &TaskContext<'_>,
    latch: &Latch,
    child: impl FnOnce(&WorkerContext<'_>),
) {
    let inherited = parent.inherited;
    if let Some(flag) = inherited.cancel_flag {
        flag.mark_shared();
    }
    if inherited.is_compute() {
        transition_to_computing(worker.registry(), worker.thread());
    }
    let current_task = &worker.thread().current_task;
    let outer_task = current_task.replace(inherited.task.map(TaskHeader::get_label));
    let entered = parent.runtime().map(Runtime::enter);
    let _activity = worker.enter_activity(Activity::Stolen);
    let run_child = || with_other_slice(worker, parent.derive_child(latch), child);
    if worker.has_runtime(parent) && inherited.task.is_none_or(|task| task.kind == TaskKind::Async)
    {
        runtime::run_with_budget(worker.is_outermost(), run_child);
    } else {
        run_child();
    }
    current_task.replace(outer_task);
    // A runtime's guard panics if the child has leaked one of its own.
    worker.registry().config.panics.guard(|| {
        let _exited = entered;
    });
}
