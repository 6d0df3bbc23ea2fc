//! The state that the threads of a `scope` share: its owner, which called `scope`, and its helpers.
//!
//! Forks nest, and a scope's spawns do not, so they wait in a shared queue. While it holds a job, one
//! helper request is outstanding: first a fork of the owner, which costs nothing unless a worker is
//! idle, and after that an internal task.

use super::access_gate::{AccessGate, GateGuard, Owner};
use super::job_queue::{Job, JobQueue};
use super::scope_notifier::ScopeNotifier;
use crate::context::index_set::{HeldIndices, Watcher};
use crate::context::slice::Slice;
use crate::context::task_context::TaskContext;
use crate::instrument::Span;
use crate::panic::{self, AbortOnUnwind, Payload};
use crate::policy::time_slice::SliceHistory;
use crate::registry::Registry;
use crate::registry::lifecycle::Phase;
use crate::scheduler::block_wait::{block_until, yield_slot};
use crate::scheduler::current::WorkerContext;
use crate::scheduler::fork::fork;
use crate::scheduler::global;
use crate::scheduler::join_wait::wait_for_latch;
use crate::scheduler::preemption::with_other_slice;
use crate::scheduler::schedule::create_internal_task;
use crate::scheduler::steal::{run_stolen_child, unpark_joiner};
use slab::Slab;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

struct ScopeOwner;

#[derive(Clone, Copy)]
struct ScopeRef<'a> {
    registry: &'a Arc<Registry>,
    context: &'a TaskContext<'a>,
}

impl Owner for ScopeOwner {
    type Ref<'a> = ScopeRef<'a>;

    fn shorten<'a>(owner: ScopeRef<'static>) -> ScopeRef<'a> {
        owner
    }
}

pub(super) struct ScopeState {
    jobs: JobQueue,
    notifier: ScopeNotifier,
    span: Span,
    /// Open while `run_as_owner` runs.
    gate: AccessGate<ScopeOwner, LockedState>,
}

#[derive(Default)]
struct LockedState {
    /// The owner's thread, if its latest wait is for a future.
    blocked_owner_id: Option<usize>,
    /// The futures that have returned `Pending` and not yet finished.
    suspended: Slab<Waker>,
    panic: Option<Payload>,
}

impl ScopeState {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            jobs: JobQueue::new(),
            notifier: ScopeNotifier::new(),
            span: Span::current(),
            gate: AccessGate::new(LockedState::default()),
        })
    }

    /// Runs `body`, and neither returns nor unwinds until every job has ended. Call it once.
    pub(super) fn run_as_owner<R>(
        self: &Arc<Self>,
        worker: &WorkerContext<'_>,
        body: impl FnOnce() -> R,
    ) -> R {
        let slice = Slice::new(SliceHistory::default());
        let context = worker.task_context().with_slice(&slice, None);
        let abort_guard = AbortOnUnwind;
        // SAFETY: `run_until_done` ends only after `try_close` has returned true, and cannot unwind.
        unsafe {
            self.gate.lock().open(ScopeRef { registry: worker.registry_arc(), context: &context })
        };
        let run_until_done = |worker: &WorkerContext<'_>| {
            let result = panic::catch(body).map_err(|payload| self.record_panic(payload, true));
            loop {
                if self.run_jobs() {
                    yield_slot(worker, false);
                } else if !self.wait_or_close(worker) {
                    break result;
                }
            }
        };
        let (result, ()) = with_other_slice(worker, context, |worker| {
            fork(worker, None, run_until_done, |worker| self.run_as_helper(worker))
        });
        mem::forget(abort_guard);
        let Some(payload) = self.gate.lock().panic.take() else {
            return result.expect("a panic of the body is recorded");
        };
        worker.registry().config.panics.guard(|| drop(result));
        std::panic::resume_unwind(payload)
    }

    /// Queues a job, from any thread.
    pub(super) fn push_job(self: &Arc<Self>, job: Job) {
        self.jobs.push(job);
        if self.notifier.publish_job() {
            self.wake_owner(&self.gate.lock());
        }
        if self.notifier.claim_request(|| true) {
            self.spawn_helper();
        }
    }

    #[cold]
    fn spawn_helper(self: &Arc<Self>) {
        let get_pool =
            |owner: ScopeRef<'_>| (owner.registry.clone(), owner.context.inherited.priority());
        let Some((registry, priority)) = self.gate.lock().get_owner().map(get_pool) else { return };
        // A pool that has terminated has no workers, so the owner runs every job itself.
        if registry.lifecycle.has_reached(Phase::Terminated) {
            return;
        }
        let state = Arc::downgrade(self);
        let task = create_internal_task(&registry, priority, move |worker| {
            state.upgrade().inspect(|state| state.run_as_helper(worker));
        });
        // As long work, like a fork, it starts no thread while the cores are busy.
        task.metadata().set_slice_history(SliceHistory { slice_millis: 1 });
        registry.inject(task, true);
    }

    /// Runs jobs, unless the scope has ended.
    fn run_as_helper(self: &Arc<Self>, worker: &WorkerContext<'_>) {
        // The owner never waits in `close`, so the gate has no thread to wake.
        let (state, _) = self.gate.lock().enter(worker.thread().id, |owner| {
            let watch_scope = || Some(Watcher::new(self, |state| state.spawn_helper()));
            let mut indices = HeldIndices::default();
            if !indices.try_acquire(owner.context.extensions().limit, &watch_scope) {
                return;
            }
            self.notifier.accept_request();
            run_stolen_child(worker, owner.context, &self.gate.latch, |_| {
                self.span.in_scope(|| self.run_jobs());
            });
        });
        if !state.has_helpers() && state.suspended.is_empty() {
            self.wake_owner(&state);
        }
    }

    /// Returns false when the queue is empty, and true after a future has yielded.
    fn run_jobs(self: &Arc<Self>) -> bool {
        while let Some(job) = self.jobs.pop() {
            if self.notifier.claim_request(|| !self.jobs.is_empty()) {
                self.spawn_helper();
            }
            match job {
                Job::Call(call) => {
                    panic::catch(call).unwrap_or_else(|payload| self.record_panic(payload, false));
                }
                Job::Poll(future) => {
                    if future.run() {
                        return true;
                    }
                }
            }
        }
        false
    }

    /// Waits until the owner may have something to do. Returns false once the gate is closed.
    fn wait_or_close(&self, worker: &WorkerContext<'_>) -> bool {
        let mut state = self.gate.lock();
        let has_futures = !state.suspended.is_empty();
        if !state.has_helpers() && !has_futures {
            // Nothing is left that could spawn.
            return !(self.jobs.is_empty() && state.try_close());
        }
        state.reset_latch();
        state.blocked_owner_id = has_futures.then_some(worker.thread().id);
        if !self.notifier.begin_wait(|| !self.jobs.is_empty()) {
            return true;
        }
        drop(state);
        if has_futures {
            // A future may await a task, which at the thread cap only this thread is left to run.
            // It does not park on the latch, or a helper's fork would wake it instead of a thief.
            block_until(worker, || self.gate.latch.is_set());
        } else {
            wait_for_latch(worker, &self.gate.latch, &());
        }
        true
    }

    fn wake_owner(&self, state: &GateGuard<'_, ScopeOwner, LockedState>) {
        if self.notifier.end_wait()
            && let Some(owner_id) = self.gate.latch.set().or(state.blocked_owner_id)
            && let Some(owner) = state.get_owner()
        {
            unpark_joiner(owner.registry, owner_id);
        }
    }

    /// Keeps the first panic, or the body's, and reports the others. It wakes the suspended
    /// futures so that they are dropped: they may be waiting for the job that panicked.
    #[cold]
    pub(super) fn record_panic(&self, payload: Payload, is_body: bool) {
        let mut state = self.gate.lock();
        let discarded = match is_body || state.panic.is_none() {
            true => state.panic.replace(payload),
            false => Some(payload),
        };
        let futures = state.suspended.iter().take_while(|_| discarded.is_none());
        let wakers: Vec<_> = futures.map(|(_, waker)| waker.clone()).collect();
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        if let Some(payload) = discarded {
            global::with_registry(|registry| registry.config.panics.report(payload));
        }
    }

    /// Makes the scope wait for a future that has returned `Pending`. Returns false if the scope
    /// has panicked, and the future must be dropped.
    pub(super) fn register_future(&self, key: &mut Option<usize>, waker: &Waker) -> bool {
        let mut state = self.gate.lock();
        if key.is_none() {
            *key = Some(state.suspended.insert(waker.clone()));
            if state.suspended.len() == 1 {
                // The owner must change from `wait_for_latch` to `block_until`.
                self.wake_owner(&state);
            }
        }
        state.panic.is_none()
    }

    /// Call from the future's last poll.
    pub(super) fn unregister_future(&self, key: usize) {
        let mut state = self.gate.lock();
        // The running future holds a count, so this drops nothing else.
        state.suspended.remove(key);
        if state.suspended.is_empty() {
            self.wake_owner(&state);
        }
    }
}
