//! The owner's side of a fork: pushed from the joiner's stack, and popped again or stolen.
//!
//! [`offer_fork`] does not return or unwind until the fork is off the stack and no thief is
//! inside it. That is the whole reason why forks may borrow.

use super::current::WorkerContext;
use super::handoff::publish_blocked_forks;
use super::join_wait::{Siblings, wait_for_latch};
use super::steal::{JobHeader, unpark_joiner};
use crate::instrument::Span;
use crate::panic::{self, Payload};
use crate::policy::admission::WorkKind;
use crate::registry::notify::notify_new_work;
use crate::registry::thread_status::State;
use crate::registry::transitions::acquire_compute_permit;
use crate::sync::{SeqCst, fence};
use std::cell::UnsafeCell;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

/// A thief calls `F` with `D`.
#[repr(C)]
struct Job<D, F, R> {
    header: JobHeader,
    input: UnsafeCell<ManuallyDrop<(D, F)>>,
    result: UnsafeCell<MaybeUninit<Result<R, Payload>>>,
}

impl<D, F: FnOnce(D, &WorkerContext<'_>) -> R, R> Job<D, F, R> {
    #[inline(always)]
    fn new(worker: &WorkerContext<'_>, data: D, run_stolen: F) -> Self {
        Self {
            header: JobHeader {
                run: Self::run,
                context: ptr::from_ref(worker.task_context()).cast(),
                span: Span::current(),
                latch: UnsafeCell::new(MaybeUninit::uninit()),
            },
            input: UnsafeCell::new(ManuallyDrop::new((data, run_stolen))),
            result: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// # Safety
    /// Called once, by whoever took the job off the fork stack.
    #[inline(always)]
    unsafe fn take_input(&self) -> (D, F) {
        // SAFETY: the stack gives the job to one thread, and the input is still there.
        unsafe { ManuallyDrop::take(&mut *self.input.get()) }
    }

    /// # Safety
    /// `header` begins a job of this type, which the caller has stolen.
    unsafe fn run(header: *const JobHeader, worker: &WorkerContext<'_>) {
        // SAFETY: the joiner keeps the job alive and leaves it alone until its latch is set.
        unsafe {
            let job = &*header.cast::<Self>();
            let (data, run) = job.take_input();
            (*job.result.get())
                .write(panic::catch(|| job.header.span.in_scope(|| run(data, worker))));
        }
    }

    /// # Safety
    /// Called once, by the joiner, after `pop` said that a thief has the job.
    #[cold]
    #[inline(never)]
    unsafe fn wait_for_thief(
        &self,
        worker: &WorkerContext<'_>,
        siblings: &dyn Siblings,
    ) -> Result<R, Payload> {
        // SAFETY: the thief wrote the latch before `pop` could see the steal.
        wait_for_latch(worker, unsafe { (*self.header.latch.get()).assume_init_ref() }, siblings);
        // SAFETY: the thief wrote the result before it set the latch.
        unsafe { (*self.result.get()).assume_init_read() }
    }

    /// Withdraws or awaits the job after the joiner's own side has panicked.
    ///
    /// # Safety
    /// The job is the newest entry of `worker`'s fork stack.
    #[cold]
    #[inline(never)]
    unsafe fn abandon(&self, worker: &WorkerContext<'_>) {
        let panics = &worker.registry().config.panics;
        // SAFETY: as in `offer_fork`, whose own `pop` will not be reached.
        unsafe {
            if worker.thread().forks.pop() {
                return panics.guard(|| drop(self.take_input()));
            }
            match self.wait_for_thief(worker, &()) {
                Ok(unclaimed) => panics.guard(|| drop(unclaimed)),
                Err(second_panic) => panics.report(second_panic),
            }
        }
    }
}

struct UnwindGuard<'a, D, F: FnOnce(D, &WorkerContext<'_>) -> R, R>(
    &'a Job<D, F, R>,
    &'a WorkerContext<'a>,
);

impl<D, F: FnOnce(D, &WorkerContext<'_>) -> R, R> Drop for UnwindGuard<'_, D, F, R> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the guard is dropped only by unwinding, which has popped any newer forks.
        unsafe { self.0.abandon(self.1) };
    }
}

/// Runs `a` while `b` can be stolen, and then `b` unless a thief took it.
///
/// Without `siblings` it is synchronous and cannot yield, so in a poll that has used up its slice
/// it first takes a compute permit.
#[inline(always)]
pub(crate) fn fork<A, B, RA, RB>(
    worker: &WorkerContext<'_>,
    siblings: Option<&dyn Siblings>,
    a: A,
    b: B,
) -> (RA, RB)
where
    A: FnOnce(&WorkerContext<'_>) -> RA,
    B: FnOnce(&WorkerContext<'_>) -> RB + Send,
    RB: Send,
{
    match offer_fork(worker, siblings, a, b, |b, worker| b(worker)) {
        (a, ForkOutcome::Withdrawn(b)) => (a, b(worker)),
        (a, ForkOutcome::Stolen(b)) => (a, b),
    }
}

pub(crate) enum ForkOutcome<D, R> {
    Withdrawn(D),
    /// The thief's result.
    Stolen(R),
}

/// Runs `a` while a thief can take `data` and pass it to `run_stolen`.
#[inline(always)]
pub(crate) fn offer_fork<RA, D: Send, R: Send>(
    worker: &WorkerContext<'_>,
    siblings: Option<&dyn Siblings>,
    a: impl FnOnce(&WorkerContext<'_>) -> RA,
    data: D,
    run_stolen: impl FnOnce(D, &WorkerContext<'_>) -> R + Send + Copy,
) -> (RA, ForkOutcome<D, R>) {
    let job = Job::new(worker, data, run_stolen);
    // SAFETY: `worker` owns the stack, and `push_slow_path` follows when it is asked for.
    let needs_slow_path = unsafe { worker.thread().forks.push(ptr::from_ref(&job).cast()) };
    let guard = UnwindGuard(&job, worker);
    if needs_slow_path {
        push_slow_path(worker, siblings.is_none());
    }
    let a = a(worker);
    mem::forget(guard);

    // SAFETY: forks nest with the calls that push them, so the newest is `job`.
    if unsafe { worker.thread().forks.pop() } {
        // SAFETY: no thief has it.
        return (a, ForkOutcome::Withdrawn(unsafe { job.take_input() }.0));
    }
    // SAFETY: a thief has it.
    match unsafe { job.wait_for_thief(worker, siblings.unwrap_or(&())) } {
        Ok(result) => (a, ForkOutcome::Stolen(result)),
        Err(payload) => std::panic::resume_unwind(payload),
    }
}

/// Takes a compute permit if the monitor has found that this poll needs one. It may wait.
#[inline]
pub(crate) fn check_compute_permit(worker: &WorkerContext<'_>) {
    let thread = worker.thread();
    if thread.long_poll_id.load(Relaxed) == thread.poll_id() {
        std::hint::cold_path();
        thread.long_poll_id.store(0, Relaxed);
        acquire_compute_permit(worker.registry(), thread);
    }
}

#[cold]
#[inline(never)]
fn push_slow_path(worker: &WorkerContext<'_>, is_synchronous: bool) {
    let (registry, thread) = (worker.registry(), worker.thread());
    // SAFETY: `worker` owns the stack.
    if !unsafe { thread.forks.push_slow_path() } {
        return;
    }
    if is_synchronous {
        check_compute_permit(worker);
    }
    let is_blocked = thread.status.load().is(State::Blocked);
    if is_blocked {
        registry.threads.ensure_listed(thread);
        publish_blocked_forks(registry);
    }
    // Pairs with the fence in `arm_fork_stacks`, which follows a joiner's registration.
    fence(SeqCst);
    let counts = registry.threads.counts.snapshot();
    let has_idle_core = counts.running() < registry.config.parallelism;
    // A parked ancestor may steal this fork, and its thread exists already.
    let mut ancestors = worker.task_context().latches().take_while(|_| has_idle_core);
    match ancestors.find_map(|latch| latch.claim_parked_joiner(thread.id)) {
        Some(joiner_id) => unpark_joiner(registry, joiner_id),
        None if is_blocked => notify_new_work(registry, WorkKind::BlockedFork),
        None => notify_new_work(registry, WorkKind::Fork),
    }
}
