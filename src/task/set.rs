//! A group of tasks whose results are taken as they finish.

use super::abort::AbortHandle;
use super::builder::Spawner;
use super::error::JoinError;
use super::handle::JoinHandle;
use crate::scheduler::preemption::poll_cooperative;
use futures::stream::{FuturesUnordered, Stream, StreamExt};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::{fmt, mem, panic};

/// Tasks whose results are taken in the order in which they finish. Dropping the set aborts them.
///
/// It is also a [`Stream`] of the results, which ends whenever the set is empty.
///
/// ```
/// let mut set = tines::JoinSet::new();
/// for n in 1..=4 {
///     set.spawn(async move { n * n });
/// }
/// let mut sum = 0;
/// while let Some(square) = tines::block_on(set.join_next()) {
///     sum += square.unwrap();
/// }
/// assert_eq!(sum, 30);
/// ```
///
/// These are tasks, so they cannot borrow; [`join_all`](crate::join_all) can.
///
/// ```compile_fail,E0373
/// let text = String::new();
/// tines::JoinSet::new().spawn(async { text.len() });
/// ```
pub struct JoinSet<T> {
    handles: FuturesUnordered<Member<T>>,
}

/// The set is the yield point, so its members are not.
struct Member<T>(JoinHandle<T>);

impl<T> Future for Member<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_result(cx)
    }
}

impl<T> JoinSet<T> {
    /// An empty set.
    pub fn new() -> Self {
        Self { handles: FuturesUnordered::new() }
    }

    /// Starts a task on the current pool, as [`spawn`](crate::spawn) does.
    #[track_caller]
    pub fn spawn(&mut self, future: impl Future<Output = T> + Send + 'static) -> AbortHandle
    where
        T: Send + 'static,
    {
        self.insert_abortable(Spawner::new(None, None).spawn(future))
    }

    /// Starts a blocking call, as [`spawn_blocking`](crate::spawn_blocking) does.
    #[track_caller]
    pub fn spawn_blocking(&mut self, f: impl FnOnce() -> T + Send + 'static) -> AbortHandle
    where
        T: Send + 'static,
    {
        self.insert_abortable(Spawner::new(None, None).spawn_blocking(f))
    }

    /// Starts a computation, as [`spawn_compute`](crate::spawn_compute) does.
    #[track_caller]
    pub fn spawn_compute(&mut self, f: impl FnOnce() -> T + Send + 'static) -> AbortHandle
    where
        T: Send + 'static,
    {
        self.insert_abortable(Spawner::new(None, None).spawn_compute(f))
    }

    fn insert_abortable(&mut self, task: JoinHandle<T>) -> AbortHandle {
        let abort_handle = task.abort_handle();
        self.insert(task);
        abort_handle
    }

    /// Adds a task that was started in another way, such as on another pool or with a name.
    pub fn insert(&mut self, task: JoinHandle<T>) {
        self.handles.push(Member(task));
    }

    /// Waits for a task to finish, or gives `None` if the set is empty. Dropping the future loses
    /// no result.
    pub fn join_next(&mut self) -> impl Future<Output = Option<Result<T, JoinError>>> + Unpin {
        self.next()
    }

    /// Takes the result of a finished task, or returns `None` if no task has finished.
    pub fn try_join_next(&mut self) -> Option<Result<T, JoinError>> {
        let flag = Arc::new(WakeFlag(AtomicBool::new(false)));
        let waker = Waker::from(flag.clone());
        loop {
            match self.handles.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(result) => return result,
                // `FuturesUnordered` may yield before it has polled every woken member.
                Poll::Pending if flag.0.swap(false, Relaxed) => {}
                Poll::Pending => return None,
            }
        }
    }

    /// Waits for every task, and returns the outputs in the order in which the tasks finished.
    ///
    /// # Panics
    /// If a task panics or is cancelled. The remaining tasks are then aborted.
    ///
    /// ```
    /// let set: tines::JoinSet<u32> = (1..=3).map(|n| async move { n * n }).collect();
    /// assert_eq!(tines::block_on(set.join_all()).iter().sum::<u32>(), 14);
    /// ```
    pub async fn join_all(mut self) -> Vec<T> {
        let mut outputs = Vec::with_capacity(self.len());
        while let Some(result) = self.join_next().await {
            match result.map_err(JoinError::try_into_panic) {
                Ok(output) => outputs.push(output),
                Err(Ok(payload)) => panic::resume_unwind(payload),
                Err(Err(error)) => panic!("JoinSet::join_all: {error}"),
            }
        }
        outputs
    }

    /// Aborts every task, and waits until all have stopped. Their results are discarded.
    pub async fn shutdown(&mut self) {
        self.abort_all();
        while self.join_next().await.is_some() {}
    }

    /// How many tasks' results have not been taken.
    pub fn len(&self) -> usize {
        self.handles.len()
    }

    /// Whether every result has been taken.
    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    /// [Aborts](JoinHandle::abort) every task. They stay in the set until their results are taken.
    pub fn abort_all(&self) {
        self.handles.iter().for_each(|member| member.0.abort());
    }

    /// Empties the set, and lets its tasks run on.
    pub fn detach_all(&mut self) {
        drop(mem::take(&mut self.handles));
    }
}

impl<T> Default for JoinSet<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for JoinSet<T> {
    fn drop(&mut self) {
        self.abort_all();
    }
}

impl<T> Stream for JoinSet<T> {
    type Item = Result<T, JoinError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(poll_cooperative(cx));
        self.handles.poll_next_unpin(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.handles.size_hint()
    }
}

impl<T> FromIterator<JoinHandle<T>> for JoinSet<T> {
    fn from_iter<I: IntoIterator<Item = JoinHandle<T>>>(tasks: I) -> Self {
        Self { handles: tasks.into_iter().map(Member).collect() }
    }
}

impl<T> Extend<JoinHandle<T>> for JoinSet<T> {
    fn extend<I: IntoIterator<Item = JoinHandle<T>>>(&mut self, tasks: I) {
        self.handles.extend(tasks.into_iter().map(Member));
    }
}

/// Spawns each future.
impl<T: Send + 'static, F: Future<Output = T> + Send + 'static> FromIterator<F> for JoinSet<T> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = F>>(futures: I) -> Self {
        let mut set = Self::new();
        set.extend(futures);
        set
    }
}

/// Spawns each future.
impl<T: Send + 'static, F: Future<Output = T> + Send + 'static> Extend<F> for JoinSet<T> {
    #[track_caller]
    fn extend<I: IntoIterator<Item = F>>(&mut self, futures: I) {
        for future in futures {
            self.insert(Spawner::new(None, None).spawn(future));
        }
    }
}

/// Records that it has been woken.
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl<T> fmt::Debug for JoinSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinSet").field("len", &self.len()).finish()
    }
}
