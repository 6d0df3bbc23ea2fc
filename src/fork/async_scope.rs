//! Async scopes: short-circuiting joins whose children arrive later. The body is the first child.
//!
//! A spawn goes to a queue, and enters the child set only if its first poll suspends. The set holds
//! *starters*, which drain that queue. While it is not empty, one starter is waiting for a thread,
//! so a child that blocks delays no other.

use super::child::{Child, HeapChild};
use super::join_future::{Join, SuspendedJoin};
use super::scoped_handle::{OutputSender, ScopedJoinHandle, create_channel};
use super::short_circuit::{Cancelling, OnErr, ShortCircuit, Trigger};
use super::suspended::{PoolChildSet, SuspendedChildren};
use crate::panic;
use crate::raw::assert_send::AssertSend;
use crate::raw::child_waker::{WakeKind, WakerNode};
use crate::scheduler::current::WorkerContext;
use crate::scheduler::global;
use crate::scheduler::preemption::should_yield;
use crate::sync::{self, Mutex, MutexGuard};
use crate::sys::stack;
use futures::future::FusedFuture;
use pin_project::pin_project;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, mem};

/// Runs `body`, which may spawn children that borrow, and resolves when all of them have ended.
///
/// The children run in parallel with the body and with each other, as far as workers are free. They
/// may spawn more, suspend and block. Memory follows the live children, so an accept loop can run in
/// one scope for ever. As with [`join`](crate::join()), children run only while the scope is being
/// polled, and dropping it drops them.
///
/// # Panics
/// A panic of the body or of a child cancels the others, and resumes here after they have stopped.
///
/// ```
/// let (shards, query) = (["one pool", "for everything"], String::from("o"));
/// let search = async |shard: &str| shard.matches(&query).count();
/// let total = tines::async_scope(async |scope| {
///     let handles = shards.map(|shard| scope.spawn(search(shard)));
///     futures::future::join_all(handles).await.into_iter().sum::<usize>()
/// });
/// assert_eq!(tines::block_on(total), 4);
/// ```
pub fn async_scope<'env, B, F>(body: B) -> impl FusedFuture<Output = F::Output> + Send + Unpin
where
    B: FnOnce(AsyncScope<'env>) -> F + Send + 'env,
    F: Future<Output: Send> + Send + 'env,
{
    run_scope(|scope: &AsyncScope<'env>| scope.add_body(body, false), get_body_output)
}

/// Like [`async_scope`], but an `Err` from the body cancels the children, as in
/// [`try_join`](crate::try_join()). It is returned after they have stopped.
///
/// ```
/// let result = tines::try_async_scope(async |scope| {
///     scope.spawn(std::future::pending::<()>());
///     scope.spawn(async { "tall".parse::<u32>() }).await
/// });
/// assert!(tines::block_on(result).is_err());
/// ```
pub fn try_async_scope<'env, B, F, T, E>(
    body: B,
) -> impl FusedFuture<Output = Result<T, E>> + Send + Unpin
where
    B: FnOnce(AsyncScope<'env>) -> F + Send + 'env,
    F: Future<Output = Result<T, E>> + Send + 'env,
    T: Send + 'env,
    E: Send + 'env,
{
    run_scope(|scope: &AsyncScope<'env>| scope.add_body(body, OnErr), get_body_output)
}

pub(crate) fn get_body_output<T>(body: ScopedJoinHandle<T>) -> T {
    body.into_output().expect("only the body cancels this scope without a panic")
}

/// The first poll calls `add_children`. Its result goes to `resolve` when the scope has ended.
pub(crate) fn run_scope<'env, S: Send, T>(
    add_children: impl FnOnce(&AsyncScope<'env>) -> S + Send + 'env,
    resolve: impl FnOnce(S) -> T + Copy + Send,
) -> impl FusedFuture<Output = T> + Send + Unpin {
    let scope = UnstartedScope(Some(Box::new(add_children)));
    let resolve = move |(Ok(state) | Err(state)): Result<S, S>| resolve(state);
    AssertSend::new(ShortCircuit::<_, _>::new(scope, resolve))
}

/// The box lets a child call the function that made the scope.
type AddChildren<'env, S> = Box<dyn FnOnce(&AsyncScope<'env>) -> S + Send + 'env>;

struct UnstartedScope<'env, S>(Option<AddChildren<'env, S>>);

impl<S> Drop for UnstartedScope<'_, S> {
    /// Unstarted scopes may own one another to any depth.
    fn drop(&mut self) {
        if let Some(add_children) = self.0.take() {
            stack::with_headroom(|| drop(add_children));
        }
    }
}

impl<'env, S> UnstartedScope<'env, S> {
    /// Not inlined, to reduce the stack frame of a recursion.
    #[inline(never)]
    fn create_children(mut self, worker: &WorkerContext<'_>) -> Box<SuspendedJoin<Self>> {
        let children = sync::Arc::new(PoolChildSet::new(true));
        let suspended = SuspendedChildren::new(children.clone(), worker.registry());
        let scope = AsyncScope(Arc::new(ScopeShared { children, queue: Mutex::default() }));
        SuspendedJoin::new(suspended, self.0.take().expect("a scope starts once")(&scope))
    }
}

impl<'env, S> Join for UnstartedScope<'env, S> {
    type Child = BoxedChild<'env>;
    type Partial = S;
    type Output = S;

    fn start(self, worker: &WorkerContext<'_>) -> Result<S, Box<SuspendedJoin<Self>>> {
        let mut suspended = self.create_children(worker);
        suspended.children.poll_ready(worker);
        Err(suspended)
    }

    fn store_output(_state: &mut S, (): ()) {}

    fn into_partial(state: S) -> S {
        state
    }

    fn into_output(state: S) -> S {
        state
    }
}

/// Spawns the children of an [`async_scope`]. They may borrow whatever lives for `'env`, which is
/// anything that outlives the scope's future. A child that spawns more takes a clone.
#[derive(Clone)]
pub struct AsyncScope<'env>(Arc<ScopeShared<'env>>);

type BoxedChild<'env> = Pin<Box<dyn Future<Output = ()> + Send + 'env>>;

/// The mutexes make it invariant in `'env`.
struct ScopeShared<'env> {
    children: sync::Arc<PoolChildSet<BoxedChild<'env>>>,
    queue: Mutex<SpawnQueue<'env>>,
}

#[derive(Default)]
struct SpawnQueue<'env> {
    children: VecDeque<Pin<Box<dyn QueuedChild + 'env>>>,
    /// A starter is in the child set, and has not begun.
    has_starter: bool,
}

impl<'env> AsyncScope<'env> {
    /// Runs a [child](Child) before the scope ends. After the scope has ended, it drops the child.
    pub fn spawn<C: Child<M> + 'env, M: 'env>(&self, child: C) -> ScopedJoinHandle<C::Output> {
        let (sender, handle) = create_channel();
        let child = Cancelling::new(Some(child.into_heap_child()), false);
        let child = Box::pin(ScopedChild { child, sender });
        let mut queue = self.0.queue.lock();
        queue.children.push_back(child);
        self.ensure_starter(queue);
        handle
    }

    /// `trigger` decides whether the output of `body` cancels the other children.
    pub(crate) fn add_body<F: Future<Output: Send> + Send + 'env>(
        &self,
        body: impl FnOnce(Self) -> F + Send + 'env,
        trigger: impl Trigger<F::Output> + 'env,
    ) -> ScopedJoinHandle<F::Output> {
        let ((sender, handle), scope) = (create_channel(), self.clone());
        self.add_child((|| body(scope)).into_heap_child(), trigger, sender);
        handle
    }

    /// Adds a long-lived child directly to the child set.
    pub(crate) fn spawn_detached<C: Child<M> + 'env, M: 'env>(&self, child: C) {
        self.add_child(child.into_heap_child(), false, OutputSender::detached());
    }

    fn add_child<L: HeapChild + 'env>(
        &self,
        child: L,
        trigger: impl Trigger<L::Output> + 'env,
        sender: OutputSender<L::Output>,
    ) {
        let child = Cancelling::new(Some(child), trigger);
        let child = Box::pin(ScopedChild { child, sender });
        self.0.children.set.add(0, child, WakerNode::new_queued(WakeKind::Woken));
    }

    fn ensure_starter(&self, mut queue: MutexGuard<'_, SpawnQueue<'env>>) {
        if queue.children.is_empty() || mem::replace(&mut queue.has_starter, true) {
            return;
        }
        // Under the lock, so that the scope cannot end while a spawn relies on `has_starter`.
        let (set, starter) = (&self.0.children.set, Box::pin(Starter(Some(self.clone()))));
        let inserted = set.insert(0, starter, WakerNode::new_queued(WakeKind::Woken));
        drop(queue);
        if let Ok(starter) = inserted {
            set.activate(starter);
        }
    }

    /// Gives queued children their first poll, until none is left or the tree yields.
    fn start_children(&self, worker: &WorkerContext<'_>) {
        let mut queue = self.0.queue.lock();
        queue.has_starter = false;
        while let Some(mut child) = queue.children.pop_front() {
            self.ensure_starter(queue);
            match child.as_mut().start() {
                Ok(()) => drop(child),
                Err(node) => self.0.children.set.add(0, child, node),
            }
            if should_yield(worker) {
                return;
            }
            queue = self.0.queue.lock();
        }
        // Returns the memory of a burst.
        queue.children.shrink_to(MAX_IDLE_QUEUE_CAPACITY);
    }
}

/// An empty spawn queue keeps room for this many children.
const MAX_IDLE_QUEUE_CAPACITY: usize = 1024;

impl fmt::Debug for AsyncScope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncScope").finish_non_exhaustive()
    }
}

/// Stands for the queued children in the child set. Dropping it unpolled drops them.
struct Starter<'env>(Option<AsyncScope<'env>>);

impl Future for Starter<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, _cx: &mut Context<'_>) -> Poll<()> {
        global::with_worker(|worker| {
            self.0.take().expect("a starter is polled once").start_children(worker);
        });
        Poll::Ready(())
    }
}

impl Drop for Starter<'_> {
    fn drop(&mut self) {
        let Some(scope) = self.0.take() else { return };
        let queue = mem::take(&mut *scope.0.queue.lock());
        // One by one, since a second panic in drop glue would abort.
        let dropped = queue.children.into_iter().map(|child| panic::catch(|| drop(child)));
        let payloads: Vec<_> = dropped.filter_map(Result::err).collect();
        if !payloads.is_empty() {
            global::get_panic_sink().rethrow_first(payloads, std::thread::panicking());
        }
    }
}

/// The sender is dropped after the child, so a panic cancels the scope before it wakes the handle.
#[pin_project]
struct ScopedChild<C, T> {
    #[pin]
    child: C,
    sender: OutputSender<T>,
}

trait QueuedChild: Future<Output = ()> + Send {
    /// [`HeapChild::first_poll`].
    fn start(self: Pin<&mut Self>) -> Result<(), sync::Arc<WakerNode>>;
}

impl<C: HeapChild<Output = Option<T>>, T: Send> QueuedChild for ScopedChild<C, T> {
    fn start(self: Pin<&mut Self>) -> Result<(), sync::Arc<WakerNode>> {
        let this = self.project();
        this.child.first_poll().map(|output| this.sender.send(output))
    }
}

impl<C: Future<Output = Option<T>>, T> Future for ScopedChild<C, T> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        this.child.poll(cx).map(|output| this.sender.send(output))
    }
}
