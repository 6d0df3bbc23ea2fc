//! Spawning tasks, and their handles.

mod abort;
mod builder;
mod error;
mod handle;
mod harness;
mod info;
mod local;
mod set;

pub use abort::AbortHandle;
pub use builder::TaskBuilder;
pub use error::JoinError;
pub use handle::JoinHandle;
pub(crate) use info::collect_tasks;
pub use info::{TaskInfo, TaskState};
pub use local::{AccessError, LocalKey, LocalScope};
pub use set::JoinSet;

use crate::instrument::TaskId;
use crate::scheduler::{cancellation, current};
use builder::Spawner;
use std::task::Poll;

/// Starts a task on the current pool. It runs whether or not its handle is awaited.
///
/// The task inherits the priority of the one that spawns it. To borrow, use [`join`](crate::join()).
///
/// ```
/// let task = tines::spawn(async { 6 * 7 });
/// assert_eq!(tines::block_on(task).unwrap(), 42);
/// ```
#[track_caller]
#[inline]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Spawner::new(None, None).spawn(future)
}

/// Starts long synchronous work. It queues behind short work, and delays none once it runs.
///
/// At most `parallelism` calls compute at once, and the rest wait in a queue. The work may call
/// [`fork_join`](crate::fork_join), and should check [`is_cancelled`] if it is to stop early.
///
/// ```
/// let task = tines::spawn_compute(|| (1..=100u64).sum::<u64>());
/// assert_eq!(tines::block_on(task).unwrap(), 5050);
/// ```
#[track_caller]
pub fn spawn_compute<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Spawner::new(None, None).spawn_compute(f)
}

/// Starts a blocking call as a task of its own, so that the caller can go on, or give up on it.
///
/// Calls start in order. At most `max_spares` of them, and at least one, run at once; the rest
/// wait in a queue. To just make the call, [`block_on_managed`](crate::block_on_managed) is cheaper.
///
/// ```
/// let task = tines::spawn_blocking(|| std::fs::metadata(".").is_ok());
/// assert!(tines::block_on(task).unwrap());
/// ```
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Spawner::new(None, None).spawn_blocking(f)
}

/// Lets other tasks run before this one goes on.
///
/// ```
/// tines::block_on(async {
///     let task = tines::spawn(async {});
///     while !task.is_finished() {
///         tines::yield_now().await;
///     }
/// });
/// ```
pub fn yield_now() -> impl Future<Output = ()> + Send + 'static {
    let mut has_yielded = false;
    std::future::poll_fn(move |cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Whether this code is cancelled: its task was aborted, its pool was dropped, an enclosing
/// `time::timeout` expired, or a sibling ended an enclosing [`try_join`](crate::try_join()), async
/// scope or parallel stream.
///
/// Async code need not ask, since it stops at its next join or `await`. Synchronous code can, in
/// stolen forks too. Code that nothing can cancel gets false.
///
/// ```
/// let search = tines::spawn_compute(|| while !tines::is_cancelled() {});
/// search.abort();
/// let _ = tines::block_on(search);
/// ```
#[inline]
pub fn is_cancelled() -> bool {
    cancellation::observe_cancellation()
}

/// The id of the task that this code runs for, in stolen forks too, or `None` outside any task.
///
/// ```
/// let task = tines::spawn(async { tines::current_task_id() });
/// assert_eq!(Some(task.id()), tines::block_on(task).unwrap());
/// ```
pub fn current_task_id() -> Option<TaskId> {
    current::with(|worker| Some(worker?.task_context().inherited.task?.id))
}
