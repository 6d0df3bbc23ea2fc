//! What every call that waits for queued jobs shares: scopes, `install` and `broadcast`.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic;
use std::sync::Arc;
use std::time::Instant;

use crate::job::{CountLatch, FifoQueue, Job, ScopedJob, catch_panic};
use crate::registry::Registry;
use crate::shared_pool::enter_as_caller;
use crate::sync::{abort_on_panic, thread};
use crate::worker::{SEARCH_TIMEOUT, Worker};

/// A scope whose jobs may borrow for `'scope`. It exists only inside [`run_scope`].
pub(crate) struct ScopeState<'scope> {
    pub(crate) registry: Arc<Registry>,
    latch: CountLatch,
    fifo_queue: Option<FifoQueue>,
    /// Invariant, so that `'scope` cannot shrink to fit a borrow of the body's locals.
    lifetime: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

/// A public scope type, which its jobs receive.
///
/// # Safety
/// `from_state` stores its argument in the result, and `state` returns that.
pub(crate) unsafe trait ScopeHandle<'scope>: Sync + Sized {
    const IS_FIFO: bool;

    fn from_state(state: ScopeState<'scope>) -> Self;

    fn state(&self) -> &ScopeState<'scope>;
}

// SAFETY: both functions are the identity.
unsafe impl<'scope> ScopeHandle<'scope> for ScopeState<'scope> {
    const IS_FIFO: bool = false;

    fn from_state(state: Self) -> Self {
        state
    }

    fn state(&self) -> &Self {
        self
    }
}

/// Runs `body` on the calling thread, and neither returns nor unwinds until every job has ended.
pub(crate) fn run_scope<'scope, S: ScopeHandle<'scope>, T>(
    registry: &Arc<Registry>,
    body: impl FnOnce(&S) -> T,
) -> T {
    let scope = S::from_state(ScopeState {
        registry: registry.clone(),
        latch: CountLatch::new(),
        fifo_queue: S::IS_FIFO.then(FifoQueue::default),
        lifetime: PhantomData,
    });
    let result = catch_panic(|| body(&scope));
    let latch = &scope.state().latch;
    // SAFETY: this is the initial count.
    unsafe { CountLatch::decrement(latch) };
    abort_on_panic(|| wait_for_latch(registry, latch));
    match (result, latch.take_panic()) {
        (Ok(output), None) => output,
        (Err(payload), _) | (_, Some(payload)) => panic::resume_unwind(payload),
    }
}

fn wait_for_latch(registry: &Arc<Registry>, latch: &CountLatch) {
    let is_set = &|| latch.is_set();
    Worker::with_current(|worker| match worker {
        _ if is_set() => {}
        // A worker of another pool keeps running that pool's jobs, which these may wait for.
        Some(worker) => worker.wait_until(is_set),
        None if registry.shared.is_some() => {
            enter_as_caller(registry, |worker| worker.wait_until(is_set));
        }
        None => {
            let deadline = Instant::now() + SEARCH_TIMEOUT;
            while !is_set() && Instant::now() < deadline {
                thread::yield_now();
            }
            // Unannounced: a replacement thread would only send this busy pool more callers.
            while !is_set() {
                thread::park();
            }
        }
    });
}

#[inline]
fn create_job<'scope, S: ScopeHandle<'scope>>(
    scope: &S,
    body: impl FnOnce(&S) + Send + 'scope,
) -> Job {
    // SAFETY: `scope` is reachable only from the body of `run_scope` and from its jobs, each of
    // which holds a count, so the latch is not set. `run_scope` keeps `scope` in place until it is,
    // and `'scope` outlives that call.
    Job::Scoped(unsafe { ScopedJob::new(&scope.state().latch, move || body(scope)) })
}

#[inline]
pub(crate) fn spawn_in_scope<'scope, S: ScopeHandle<'scope>>(
    scope: &S,
    body: impl FnOnce(&S) + Send + 'scope,
) {
    let (job, ScopeState { registry, fifo_queue, .. }) = (create_job(scope, body), scope.state());
    Worker::with_current_in(registry, |worker| match worker {
        Some(worker) => worker.push_job(job, fifo_queue.as_ref()),
        None => registry.inject_job(job),
    });
}

/// Calls `body` once as the holder of each index, which it receives.
pub(crate) fn broadcast_in_scope<'scope, S: ScopeHandle<'scope>>(
    scope: &S,
    body: impl Fn(&S, usize) + Send + Sync + 'scope,
) {
    let body = Arc::new(body);
    scope.state().registry.broadcast_jobs(|index| {
        let body = body.clone();
        create_job(scope, move |scope| body(scope, index))
    });
}

/// Runs `f` on a worker of `registry`: the calling thread if it is one or can become one.
#[inline]
pub(crate) fn run_in_pool<T: Send>(registry: &Arc<Registry>, f: impl FnOnce() -> T + Send) -> T {
    if Worker::with_current_in(registry, |worker| worker.is_some()) {
        return f();
    }
    if registry.shared.is_some() {
        return enter_as_caller(registry, |_| f());
    }
    let mut output = None;
    let output_slot = &mut output;
    run_scope(registry, |scope: &ScopeState<'_>| {
        spawn_in_scope(scope, move |_| *output_slot = Some(f()));
    });
    output.expect("the job ran and did not panic")
}
