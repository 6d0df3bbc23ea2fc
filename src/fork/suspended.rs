//! The unfinished children of a join, as its future holds them between polls.

use super::child_set::{ChildFuture, ChildSet, Progress};
use super::helper::{JoinRef, PoolOwner};
use crate::context::task_context::TaskContext;
use crate::instrument::SpanCell;
use crate::panic::{AbortOnUnwind, PanicSink};
use crate::policy::time_slice::YieldRequest;
use crate::registry::Registry;
use crate::scheduler::cancellation::is_cancelled_for_drop;
use crate::scheduler::current::WorkerContext;
use crate::scheduler::join_wait::wait_for_latch;
use crate::sync;
use crate::sys::stack;
use std::mem;
use std::sync::Once;
use std::task::{Poll, Waker};

/// A child set, with what its helpers need from the pool.
pub(super) struct PoolChildSet<C: ChildFuture> {
    pub(super) set: ChildSet<C, PoolOwner>,
    /// Elects the thread that opens the gate in a first poll.
    pub(super) first_open: Once,
    span: SpanCell,
    is_dynamic: bool,
}

impl<C: ChildFuture> PoolChildSet<C> {
    pub(super) fn new(is_dynamic: bool) -> Self {
        Self {
            set: ChildSet::new(),
            first_open: Once::new(),
            span: SpanCell::default(),
            is_dynamic,
        }
    }

    pub(super) fn create_join_ref<'a>(
        &'a self,
        registry: &'a Registry,
        context: &'a TaskContext<'a>,
    ) -> JoinRef<'a> {
        let Self { set, span, is_dynamic, .. } = self;
        JoinRef {
            registry,
            context,
            span,
            shared: &set.shared,
            children: set,
            is_dynamic: *is_dynamic,
        }
    }
}

/// Opens the gate of `join`. Returns the number of queued children.
///
/// # Safety
/// The gate is closed. Before the references in `join` expire, even by a panic, the caller calls
/// [`SuspendedChildren::close_gate`].
#[inline(never)]
pub(super) unsafe fn open_gate(join: JoinRef<'_>) -> usize {
    join.span.capture();
    // SAFETY: `close_gate` closes the gate.
    unsafe { join.shared.open(join, join.context.cancel_scope().get_token()) }
}

/// Owns the children of a set whose gate is closed. Dropping it drops them.
pub(super) struct SuspendedChildren<C: ChildFuture> {
    children: sync::Arc<PoolChildSet<C>>,
    panics: PanicSink,
    was_polled: bool,
    /// The request under which the last poll ended.
    yield_request: Option<YieldRequest>,
}

impl<C: ChildFuture> SuspendedChildren<C> {
    pub(super) fn new(children: sync::Arc<PoolChildSet<C>>, registry: &Registry) -> Self {
        Self {
            children,
            panics: registry.config.panics.clone(),
            was_polled: false,
            yield_request: None,
        }
    }

    /// Polls the queued children, in parallel.
    #[inline]
    pub(super) fn poll_ready(&mut self, worker: &WorkerContext<'_>) {
        if !self.prepare_poll(worker) {
            return;
        }
        let join = self.children.create_join_ref(worker.registry(), worker.task_context());
        // SAFETY: `close_gate` follows. Each child's panic is caught, and any other aborts.
        let ready_count = unsafe { open_gate(join) };
        let abort_guard = AbortOnUnwind;
        // `close_gate` requests a helper for the remaining children, if it has to wait.
        _ = join.poll_round(worker, ready_count, true);
        mem::forget(abort_guard);
        self.close_gate(worker, false);
    }

    /// Returns false if the join is cancelled.
    #[inline(never)]
    fn prepare_poll(&mut self, worker: &WorkerContext<'_>) -> bool {
        if is_cancelled_for_drop() {
            return false;
        }
        assert!(
            !self.children.set.is_incomplete(),
            "join polled after a cancellation dropped some of its children; a timeout or a \
             cancelled future must own its joins, not borrow them"
        );
        if self.was_polled {
            worker.task_context().slice.enter_resumed_join(self.yield_request);
        }
        true
    }

    /// Returns when no other thread is inside a child. Resumes the first child's panic unless
    /// `is_unwinding`, and reports the others.
    #[inline(never)]
    pub(super) fn close_gate(&mut self, worker: &WorkerContext<'_>, is_unwinding: bool) {
        let PoolChildSet { set, span, .. } = &*self.children;
        set.shared.close(|latch| {
            set.shared.request_helper();
            wait_for_latch(worker, latch, &set.shared);
        });
        span.clear();
        self.yield_request =
            worker.task_context().slice.leave_join(mem::replace(&mut self.was_polled, true));
        self.panics.rethrow_first(set.take_panics(), is_unwinding);
    }

    /// Passes the new outputs to `store_output`, and registers `waker` unless every child has finished.
    pub(super) fn poll_completion(
        &mut self,
        waker: &Waker,
        store_output: impl FnMut(C::Output),
    ) -> Poll<()> {
        let (outputs, progress) = self.children.set.take_outputs();
        outputs.into_iter().for_each(store_output);
        match progress {
            Progress::Finished => return Poll::Ready(()),
            Progress::Pending => self.children.set.shared.register_waker(waker),
            // If the join outlives its cancellation, the next poll panics instead of hanging.
            Progress::Incomplete => waker.wake_by_ref(),
        }
        Poll::Pending
    }

    /// Treats the join as one whose children a cancellation has dropped.
    pub(super) fn mark_incomplete(&self, waker: &Waker) {
        self.children.set.mark_incomplete();
        waker.wake_by_ref();
    }
}

impl<C: ChildFuture> Drop for SuspendedChildren<C> {
    fn drop(&mut self) {
        let payloads = stack::with_headroom(|| self.children.set.clear());
        self.panics.rethrow_first(payloads, std::thread::panicking());
    }
}
