//! A pool with threads of its own.

use std::fmt;
use std::sync::Arc;

use crate::broadcast::{BroadcastContext, broadcast_in, spawn_broadcast_in};
use crate::join::join;
use crate::registry::Registry;
use crate::scope::{Scope, ScopeFifo, scope, scope_fifo};
use crate::scope_state::{run_in_pool, run_scope};
use crate::spawn::spawn_in;
use crate::worker::{Worker, Yield};

/// A pool with exactly its own threads, from [`ThreadPoolBuilder`](crate::ThreadPoolBuilder).
///
/// Dropping it does not wait. The threads exit once every spawned job has ended.
///
/// ```
/// let pool = rayon_core::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
/// assert_eq!(pool.install(rayon_core::current_num_threads), 3);
/// ```
pub struct ThreadPool {
    pub(crate) registry: Arc<Registry>,
}

impl ThreadPool {
    /// Runs `op` on a thread of this pool, so that the rayon calls in it use this pool.
    ///
    /// A caller that is a worker of another pool runs that pool's jobs while it waits. A panic of
    /// `op` resumes here.
    pub fn install<OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce() -> R + Send,
        R: Send,
    {
        run_in_pool(&self.registry, op)
    }

    /// [`broadcast`](crate::broadcast()) in this pool: calls `op` once on each of its threads.
    pub fn broadcast<OP, R>(&self, op: OP) -> Vec<R>
    where
        OP: Fn(BroadcastContext<'_>) -> R + Sync,
        R: Send,
    {
        broadcast_in(&self.registry, op)
    }

    /// Returns the number of threads of this pool.
    #[inline]
    pub fn current_num_threads(&self) -> usize {
        self.registry.thread_count()
    }

    /// Returns the index of the calling thread, or `None` if it is not a thread of this pool.
    #[inline]
    pub fn current_thread_index(&self) -> Option<usize> {
        self.map_current_worker(|worker| worker.index)
    }

    /// Returns whether the calling thread has queued jobs or forks, or `None` if it is not a thread
    /// of this pool.
    #[inline]
    pub fn current_thread_has_pending_tasks(&self) -> Option<bool> {
        self.map_current_worker(|worker| worker.has_pending_tasks())
    }

    /// [`join`] in this pool.
    pub fn join<A, B, RA, RB>(&self, oper_a: A, oper_b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.install(|| join(oper_a, oper_b))
    }

    /// [`scope`] in this pool.
    pub fn scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| scope(op))
    }

    /// [`scope_fifo`] in this pool.
    pub fn scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| scope_fifo(op))
    }

    /// Runs `op` on the calling thread, and the jobs that it spawns in this pool.
    pub fn in_place_scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R,
    {
        run_scope(&self.registry, op)
    }

    /// [`in_place_scope`](Self::in_place_scope), with each thread's jobs started oldest first.
    pub fn in_place_scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R,
    {
        run_scope(&self.registry, op)
    }

    /// [`spawn`](crate::spawn()) in this pool.
    pub fn spawn<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        spawn_in(&self.registry, Box::new(op), false);
    }

    /// [`spawn_fifo`](crate::spawn_fifo) in this pool.
    pub fn spawn_fifo<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        spawn_in(&self.registry, Box::new(op), true);
    }

    /// [`spawn_broadcast`](crate::spawn_broadcast) in this pool.
    pub fn spawn_broadcast<OP>(&self, op: OP)
    where
        OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
    {
        spawn_broadcast_in(&self.registry, op);
    }

    /// [`yield_now`](crate::yield_now), or `None` if the caller is not a thread of this pool.
    pub fn yield_now(&self) -> Option<Yield> {
        self.map_current_worker(|worker| worker.yield_now())
    }

    /// [`yield_local`](crate::yield_local), or `None` if the caller is not a thread of this pool.
    pub fn yield_local(&self) -> Option<Yield> {
        self.map_current_worker(|worker| worker.yield_local())
    }

    #[inline]
    fn map_current_worker<T>(&self, f: impl FnOnce(&Worker<'_>) -> T) -> Option<T> {
        Worker::with_current_in(&self.registry, |worker| worker.map(f))
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.registry.release_user();
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("num_threads", &self.current_num_threads()).finish()
    }
}
