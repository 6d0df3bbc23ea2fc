//! Loom models of the lock-free protocols. They run the real code, which reaches loom through
//! `crate::sync`.
//!
//! ```sh
//! RUSTFLAGS="--cfg tines_loom" cargo test --lib --target-dir target/loom loom_tests::
//! ```
//!
//! `scheduler` needs crossbeam, clocks and thread-locals, so it cannot run here. A model makes its
//! calls in the same order, and names the function that it mirrors. A lost wake-up shows as a
//! deadlock, and a missing ordering as a data race on a [`NonAtomicCounter`].
//!
//! Loom's `SeqCst` fences order more than real ones, and it can miss a race with a thread that loads
//! a word just before it stores to it. So check a new model by weakening the code until it fails.

#![allow(clippy::arc_with_non_send_sync, reason = "loom's threads share one OS thread")]

mod blocking_permits;
mod child_set;
mod fork_stack;
mod latch;
mod lifecycle;
mod mock_pool;
mod monitor_signal;
mod notify;
mod parker;
mod permits;
mod scope_notifier;
mod semaphore;
mod task_cell;
mod workers;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};
use std::cell::Cell;
use std::sync::Arc;

thread_local! {
    /// Whether `spawn` yields to the new thread. All threads of a model share one OS thread.
    static YIELDS_AFTER_SPAWN: Cell<bool> = const { Cell::new(false) };
}

/// Explores every schedule with at most `max_preemptions`. `LOOM_MAX_PREEMPTIONS` overrides it.
fn explore(max_preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(max_preemptions);
    // The limit is per execution, and the largest model sets up hundreds of threads.
    builder.max_branches = 200_000;
    builder.check(model);
}

/// Calls `explore` twice: the second time, a new thread runs before its parent continues. Loom's
/// partial-order reduction is incomplete, and reaches different schedules from each start.
fn explore_both_orders(max_preemptions: usize, model: impl Fn() + Copy + Send + Sync + 'static) {
    for yields_after_spawn in [true, false] {
        YIELDS_AFTER_SPAWN.set(yields_after_spawn);
        explore(max_preemptions, model);
    }
}

/// Starts a thread on shared state. The `Arc` is std's, so it adds no happens-before edge.
fn spawn<S: 'static, R: 'static>(
    state: &Arc<S>,
    body: impl FnOnce(&Arc<S>) -> R + 'static,
) -> JoinHandle<R> {
    let state = state.clone();
    let handle = thread::spawn(move || body(&state));
    if YIELDS_AFTER_SPAWN.get() {
        thread::yield_now();
    }
    handle
}

/// Loom fails the model if a write to it races with any other access.
#[derive(Default)]
struct NonAtomicCounter(UnsafeCell<usize>);

impl NonAtomicCounter {
    fn get(&self) -> usize {
        // SAFETY: loom runs one thread at a time, and never switches inside the closure.
        self.0.with(|value| unsafe { *value })
    }

    fn increment(&self) {
        // SAFETY: as in `get`.
        self.0.with_mut(|value| unsafe { *value += 1 });
    }
}
