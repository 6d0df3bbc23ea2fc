//! The first poll of a join, which allocates a child set only if a child suspends or is deferred.

use super::child::{LazyChild, PendingChild};
use super::child_set::ChildFuture;
use super::suspended::{PoolChildSet, SuspendedChildren, open_gate};
use crate::context::task_context::TaskContext;
use crate::raw::child_waker::{WakeKind, WakerNode};
use crate::raw::lazy_arc::LazyArc;
use crate::scheduler::current::{self, WorkerContext};
use crate::scheduler::global;
use crate::scheduler::join_wait::Siblings;
use crate::scheduler::preemption::should_yield;
use crate::sync::Arc;

/// Gives children their first poll, on any of the threads that a join's forks reach.
pub(super) struct LazyChildSet<'a, C: ChildFuture> {
    children: LazyArc<PoolChildSet<C>>,
    /// The join's own context.
    context: &'a TaskContext<'a>,
}

impl<'a, C: ChildFuture> LazyChildSet<'a, C> {
    /// Runs `start_all`, and gives its result to `on_finished`; or to `on_pending`, with the
    /// unfinished children. Two continuations keep the rare case out of the usual one's code.
    #[inline(always)]
    pub(super) fn run<R, T>(
        worker: &'a WorkerContext<'a>,
        start_all: impl FnOnce(&Self) -> R,
        on_finished: impl FnOnce(R) -> T,
        on_pending: impl FnOnce(R, SuspendedChildren<C>) -> T,
    ) -> T {
        let mut lazy = Self { children: LazyArc::new(), context: worker.task_context() };
        let result = start_all(&lazy);
        if lazy.children.is_initialized() {
            std::hint::cold_path();
            return on_pending(result, lazy.close_gate(false).expect("the child set exists"));
        }
        // It is empty, and only a panic needs its destructor.
        std::mem::forget(lazy);
        on_finished(result)
    }

    /// Polls a child once, unless the tree is yielding, and returns its output. Without one, the
    /// child is in the set.
    #[inline(always)]
    pub(super) fn start_or_defer<L: LazyChild>(
        &self,
        worker: &WorkerContext<'_>,
        position: usize,
        child: L,
        wrap_child: impl FnOnce(PendingChild<L>) -> C,
    ) -> Option<L::Output> {
        if should_yield(worker) {
            self.defer_child(position, child, wrap_child);
            return None;
        }
        match child.first_poll() {
            Ok(output) => Some(output),
            Err((frame, node)) => {
                self.add_suspended(position, node, || wrap_child(PendingChild::Suspended(frame)));
                None
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn defer_child<L: LazyChild>(
        &self,
        position: usize,
        child: L,
        wrap_child: impl FnOnce(PendingChild<L>) -> C,
    ) {
        self.defer(position, wrap_child(PendingChild::Unstarted(child)));
    }

    /// Queues a child for its first poll.
    pub(super) fn defer(&self, position: usize, child: C) {
        self.get_or_open().set.add(position, child, WakerNode::new_queued(WakeKind::Preempted));
    }

    /// Adds a child whose first poll has returned `Pending`.
    #[cold]
    #[inline(never)]
    pub(super) fn add_suspended(
        &self,
        position: usize,
        node: Arc<WakerNode>,
        create_child: impl FnOnce() -> C,
    ) {
        self.get_or_open().set.add(position, create_child(), node);
    }

    fn get_or_open(&self) -> &PoolChildSet<C> {
        let children = self.children.get_ref_or_init(|| PoolChildSet::new(false));
        children.first_open.call_once(|| {
            global::with_registry(|registry| {
                // SAFETY: `run` closes the gate before it returns or unwinds. Until then it borrows
                // the context, stays in the pool, and keeps the set alive.
                unsafe { open_gate(children.create_join_ref(registry, self.context)) };
            });
        });
        children
    }

    #[cold]
    #[inline(never)]
    fn close_gate(&mut self, is_unwinding: bool) -> Option<SuspendedChildren<C>> {
        let children = self.children.take()?;
        current::with(|worker| {
            let worker = worker.expect("a join is polled inside a pool");
            let mut suspended = SuspendedChildren::new(children, worker.registry());
            suspended.close_gate(worker, is_unwinding);
            Some(suspended)
        })
    }
}

impl<C: ChildFuture> Siblings for LazyChildSet<'_, C> {
    fn are_ready(&self) -> bool {
        self.children.get_ref().is_some_and(|children| children.set.shared.are_ready())
    }

    fn poll(&self, worker: &WorkerContext<'_>) {
        self.children.get_ref().inspect(|children| children.set.shared.poll(worker));
    }
}

impl<C: ChildFuture> Drop for LazyChildSet<'_, C> {
    #[cold]
    fn drop(&mut self) {
        drop(self.close_gate(true));
    }
}
