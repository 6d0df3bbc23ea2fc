//! Waiting for a pool to become quiescent, and terminating it. The monitor takes each step, so that
//! a caller is free to wait or not.

use super::current::{self, WorkerContext};
use crate::registry::Registry;
use crate::registry::lifecycle::Phase;
use crate::registry::notify::notify_if_work_pending;
use crate::registry::thread_status::{Counter, State};
use crate::registry::transitions::close;
use event_listener::Listener;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::task::Poll;
use std::time::Instant;

/// Call when a thread runs out of tasks, or exits.
pub(crate) fn notify_if_quiescent(registry: &Registry) {
    // Pairs with the fence in `count_live_tasks`: a waiter sees the last finish, or is seen here.
    fence(SeqCst);
    if registry.quiescence_waiter_count.load(Relaxed) > 0 && registry.count_live_tasks() == 0 {
        // Foreign wakers run outside the lock, and one that panics stops no other.
        let wakers: Vec<_> = registry
            .quiescence_waiters
            .lock()
            .iter_mut()
            .filter_map(|(_, waker)| waker.take())
            .collect();
        current::run_outside(|| {
            wakers.into_iter().for_each(|waker| registry.config.panics.guard(|| waker.wake()))
        });
        if registry.lifecycle.has_reached(Phase::Draining) {
            registry.monitor.unpark();
        }
    }
}

pub(crate) async fn wait_for_quiescence(registry: Arc<Registry>) {
    struct WaiterGuard<'a>(&'a Registry, usize);
    impl Drop for WaiterGuard<'_> {
        fn drop(&mut self) {
            self.0.quiescence_waiter_count.fetch_sub(1, Relaxed);
            let _waker = self.0.quiescence_waiters.lock().remove(self.1);
        }
    }
    registry.quiescence_waiter_count.fetch_add(1, Relaxed);
    let guard = WaiterGuard(&registry, registry.quiescence_waiters.lock().insert(None));
    poll_fn(|cx| {
        let waker = cx.waker().clone();
        let _stale = registry.quiescence_waiters.lock()[guard.1].replace(waker);
        if registry.count_live_tasks() == 0 { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Advances to `Draining` or `Cancelling`.
pub(crate) fn begin_shutdown(registry: &Registry, phase: Phase) {
    // The monitor is a quiescence waiter from here on.
    registry.quiescence_waiter_count.fetch_add(1, Relaxed);
    registry.lifecycle.advance(phase);
    if phase == Phase::Cancelling {
        registry.owned_tasks.iter().for_each(|shard| shard.cancel_all());
        registry.request_yield_checks();
        notify_if_work_pending(registry);
    }
    registry.monitor.unpark();
}

/// The monitor's part. Returns true when the pool has terminated.
pub(super) fn advance_shutdown(registry: &Registry) -> bool {
    if !registry.lifecycle.has_reached(Phase::Draining) || registry.count_live_tasks() > 0 {
        return false;
    }
    // With no task left to cancel, this only stops workers from searching.
    registry.lifecycle.advance(Phase::Cancelling);
    close(&registry.threads);
    if registry.threads.counts.get(Counter::PoolThreads) > 0 {
        return false;
    }
    registry.handles.join_workers();
    registry.lifecycle.advance(Phase::Terminated);
    registry.terminated.notify(usize::MAX);
    true
}

/// Whether the pool cannot terminate before the calling thread moves on.
pub(crate) fn depends_on_caller(registry: &Registry) -> bool {
    let is_needed = |worker: &WorkerContext<'_>| {
        let context = worker.task_context();
        // A plain outside caller came from no other pool, and runs no child for another thread.
        let is_plain_caller =
            worker.entered_registries().count() == 1 && context.latches().next().is_none();
        let is_inside = worker.entered_registries().any(|entered| std::ptr::eq(entered, registry));
        (is_inside && !is_plain_caller)
            || context.inherited.task.is_some_and(|task| registry.owns(task))
    };
    current::is_owned_by(registry) || current::with(|worker| worker.is_some_and(is_needed))
}

/// Returns whether every thread has exited by `deadline`.
pub(crate) fn wait_for_termination(registry: &Registry, deadline: Option<Instant>) -> bool {
    let listener = registry.terminated.listen();
    if !registry.lifecycle.has_reached(Phase::Terminated) {
        match deadline {
            Some(deadline) => drop(listener.wait_deadline(deadline)),
            None => listener.wait(),
        }
    }
    let is_terminated = registry.lifecycle.has_reached(Phase::Terminated);
    if is_terminated {
        registry.handles.join_monitor();
    }
    is_terminated
}

/// The names of the pool's threads that are inside user code.
pub(crate) fn list_busy_threads(registry: &Registry) -> Vec<String> {
    let busy = registry.threads.all().filter(|thread| {
        let status = thread.status.load();
        !(status.is_external() || status.is(State::Idle) || status.is(State::Searching))
    });
    let awaited_name = registry.handles.awaited_name.lock().clone();
    busy.map(|thread| thread.name.lock().clone()).chain(awaited_name).collect()
}
