//! `scope`: any number of borrowing spawns, from synchronous code.

use super::job_queue::Job;
use super::scope_state::ScopeState;
use crate::panic;
use crate::policy::time_slice::SliceHistory;
use crate::scheduler::global;
use crate::scheduler::preemption::{ParentContext, poll_with_slice};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::{fmt, future, mem};

/// Calls `body`, which may spawn closures and futures that borrow, and waits for all of them.
///
/// Spawns start while `body` still runs, if workers are free, and may spawn more. The caller runs
/// them too. While it waits only for closures it runs nothing unrelated, so holding a lock across
/// the call is safe; for a suspended future it waits as [`block_on`](crate::block_on) does.
///
/// # Panics
/// If `body` or a spawn panics, the other closures still run, and futures are dropped as soon as
/// they suspend. The panic then goes on here: that of `body`, or else the first. Any others go to
/// the [`panic_handler`](crate::Builder::panic_handler).
///
/// ```
/// let (mut a, mut b, mut c) = (0, 0, 0);
/// tines::scope(|s| {
///     s.spawn(|| {
///         a = 1;
///         s.spawn(|| b = 2);
///     });
///     s.spawn_future(async {
///         tines::yield_now().await;
///         c = 3;
///     });
/// });
/// assert_eq!((a, b, c), (1, 2, 3));
/// ```
///
/// A spawn can outlive `body`, so it cannot borrow from it:
///
/// ```compile_fail,E0373
/// tines::scope(|s| {
///     let local = 1;
///     s.spawn(|| assert_eq!(local, 1));
/// });
/// ```
///
/// ```compile_fail,E0373
/// tines::scope(|s| {
///     let local = 1;
///     s.spawn_future(async { assert_eq!(local, 1) });
/// });
/// ```
///
/// The scope itself cannot escape:
///
/// ```compile_fail,E0521
/// let mut escaped = None;
/// tines::scope(|s| escaped = Some(s));
/// ```
///
/// And spawns must be `Send`:
///
/// ```compile_fail,E0277
/// let shared = std::rc::Rc::new(1);
/// tines::scope(|s| s.spawn(move || drop(shared)));
/// ```
pub fn scope<'env, R>(body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R) -> R {
    let scope = Scope { state: ScopeState::new(), lifetimes: PhantomData };
    global::with_worker(|worker| scope.state.run_as_owner(worker, || body(&scope)))
}

/// Spawns work that [`scope`] waits for.
///
/// Spawns may borrow whatever lives for `'scope`: the scope itself, and `'env`, which is anything
/// that outlives the call.
pub struct Scope<'scope, 'env: 'scope> {
    state: Arc<ScopeState>,
    /// Invariant, so that `'scope` cannot shrink to fit a borrow of the body's locals.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Runs `f` on the pool before the scope ends.
    pub fn spawn(&'scope self, f: impl FnOnce() + Send + 'scope) {
        let call: Box<dyn FnOnce() + Send + 'scope> = Box::new(f);
        // SAFETY: only the lifetime changes. `'scope` lasts until `ScopeState::run_as_owner` has returned, which
        // it does only after every job has been run.
        let call = unsafe {
            mem::transmute::<Box<dyn FnOnce() + Send + 'scope>, Box<dyn FnOnce() + Send>>(call)
        };
        self.state.push_job(Job::Call(call));
    }

    /// Runs `future` on the pool, to its end, before the scope ends.
    pub fn spawn_future(&'scope self, future: impl Future<Output = ()> + Send + 'scope) {
        self.spawn_boxed(Box::pin(future));
    }

    fn spawn_boxed(&'scope self, future: Pin<Box<dyn Future<Output = ()> + Send + 'scope>>) {
        let state = &*self.state;
        let (mut future, mut history, mut key) = (Some(future), SliceHistory::default(), None);
        let job = future::poll_fn(move |cx| {
            let live = future.as_mut().expect("a finished future is not polled");
            // `with_worker` panics at the stack limit, so it is inside the `catch` too.
            let polled = panic::catch(|| {
                global::with_worker(|worker| {
                    let poll = |cx: &mut std::task::Context<'_>| live.as_mut().poll(cx);
                    poll_with_slice(worker, ParentContext::Current, &mut history, cx, poll)
                })
            });
            let polled = polled.unwrap_or_else(|payload| {
                state.record_panic(payload, false);
                Poll::Ready(())
            });
            if polled.is_pending() && state.register_future(&mut key, cx.waker()) {
                return Poll::Pending;
            }
            panic::catch(|| future = None)
                .unwrap_or_else(|payload| state.record_panic(payload, false));
            key.take().inspect(|&key| state.unregister_future(key));
            Poll::Ready(())
        });
        let state = self.state.clone();
        let schedule = move |runnable| state.push_job(Job::Poll(runnable));
        // SAFETY: the job is `Send`, and `schedule` is `Send + Sync + 'static`. The job's borrows
        // last until `ScopeState::run_as_owner` has returned, which it does only after the job has finished and
        // the poll that finished it, and so dropped it, is over.
        let (runnable, task) = unsafe { async_task::spawn_unchecked(job, schedule) };
        task.detach();
        self.state.push_job(Job::Poll(runnable));
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
