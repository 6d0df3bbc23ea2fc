//! Bounding how many threads run one computation.

use crate::blocking::block_on_managed;
use crate::context::index_set::{IndexSet, LimitScope};
use crate::context::task_context::Extensions;
use crate::scheduler::{current, global};
use std::fmt;
use std::sync::Arc;

/// Runs `f` so that at most `limit` threads are inside it and its forks at a time.
///
/// A thread counts while it is blocked too, so the limit also bounds concurrent blocking calls. Joins,
/// `scope` and [`par`](crate::par) obey it; a spawned task is not inside `f`. Limits nest, and the
/// forks of an inner one obey both. For a limit that several calls share, see [`ConcurrencyLimit`].
///
/// ```
/// use std::sync::Mutex;
///
/// let buffers = [const { Mutex::new(Vec::new()) }; 2];
/// tines::with_concurrency_limit(2, || {
///     tines::par::for_each(0..100, |n| {
///         let index = tines::current_worker_index().unwrap();
///         buffers[index].try_lock().expect("no other thread has this index").push(n);
///     });
/// });
/// assert_eq!(buffers.map(|buffer| buffer.into_inner().unwrap()).concat().len(), 100);
/// ```
///
/// # Panics
/// If `limit` is zero.
#[track_caller]
pub fn with_concurrency_limit<T>(limit: usize, f: impl FnOnce() -> T) -> T {
    ConcurrencyLimit::new(limit).enter(f)
}

/// The calling thread's index in the innermost concurrency limit, or `None` outside any.
///
/// It is below that limit, and no other thread has it until this one finishes its fork or call.
pub fn current_worker_index() -> Option<usize> {
    current::with(|worker| worker?.task_context().extensions().limit?.indices.get_held_index())
}

/// A set of indices that bounds the threads inside all the calls that [enter](Self::enter) it.
///
/// A thread takes one index to enter, or to steal a fork that was made inside, and keeps it while it
/// blocks. The limit belongs to no pool.
///
/// ```
/// use std::sync::LazyLock;
/// use tines::ConcurrencyLimit;
///
/// static ENCODERS: LazyLock<ConcurrencyLimit> = LazyLock::new(|| ConcurrencyLimit::new(4));
/// let (index, _) = ENCODERS.enter(|| tines::fork_join(tines::current_worker_index, || ()));
/// assert!(index.unwrap() < ENCODERS.limit());
/// ```
pub struct ConcurrencyLimit(Arc<IndexSet>);

impl ConcurrencyLimit {
    /// Creates the indices `0..limit`.
    ///
    /// # Panics
    /// If `limit` is zero.
    #[track_caller]
    pub fn new(limit: usize) -> Self {
        assert!(limit != 0, "a concurrency `limit` must be at least 1");
        Self(IndexSet::new(limit))
    }

    /// The number of indices.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// Takes an index, and runs `f` on the calling thread as [`with_concurrency_limit`] does.
    ///
    /// A thread that holds an index keeps that one. Otherwise it blocks until one is free, in order
    /// of arrival and ahead of thieves. So if every holder waits for a task that enters, they deadlock.
    pub fn enter<T>(&self, f: impl FnOnce() -> T) -> T {
        self.enter_with(None, f)
    }

    /// [`enter`](Self::enter) at the given `index`, such as to visit the state of each in turn.
    ///
    /// A thread keeps any other index that it holds while it waits, as with nested locks. So two
    /// holders that ask for each other's index deadlock.
    ///
    /// # Panics
    /// If `index` is not below the limit.
    #[track_caller]
    pub fn enter_at<T>(&self, index: usize, f: impl FnOnce() -> T) -> T {
        assert!(index < self.limit(), "`index` {index} is not below the limit {}", self.limit());
        self.enter_with(Some(index), f)
    }

    fn enter_with<T>(&self, required_index: Option<usize>, f: impl FnOnce() -> T) -> T {
        let _index = self.0.acquire(required_index, wait_for_index);
        global::with_worker(|worker| {
            let (context, extensions) =
                (*worker.task_context(), worker.task_context().extensions());
            let scope = LimitScope { indices: &self.0, outer: extensions.limit };
            let extensions = Extensions { limit: Some(&scope), ..extensions };
            worker.with_task_context(context.with_extensions(extensions), |_| f())
        })
    }
}

/// Only the first few waiters are compensated at once. Each replacement may start one more task that
/// waits here, so the others are left to starvation injection, which backs off.
fn wait_for_index(earlier_waiter_count: usize, wait: &dyn Fn() -> usize) -> usize {
    let parallelism = current::with(|worker| worker.map_or(0, |w| w.registry().config.parallelism));
    if earlier_waiter_count < parallelism { block_on_managed(wait) } else { wait() }
}

impl fmt::Debug for ConcurrencyLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConcurrencyLimit").field(&self.limit()).finish()
    }
}
