//! A pipeline of parallel stages. It is built lazily, and starts inside its consumer's scope.

use super::buffer::{OutputOrder, ReorderBuffer};
use super::channel::{Channel, Outputs};
use super::stage::spawn_stage;
use super::try_map::check_limit;
use crate::fork::{AsyncScope, get_body_output, run_scope};
use futures::{FutureExt, Stream, StreamExt};
use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;

/// The stages of [`par_map`](super::ParallelStreamExt::par_map), which give outputs of type `T` and
/// may borrow for `'env`.
///
/// It is not a [`Stream`], since items that borrow can run only while a future that owns them is
/// being polled. [`consume`](Self::consume) runs the consumer inside that future.
#[must_use = "it does nothing until `consume` or `collect` is awaited"]
pub struct ParallelMap<'env, T> {
    last_stage: Box<dyn StartStage<T> + 'env>,
    order: OutputOrder,
}

trait StartStage<T>: Send {
    /// Spawns this stage and the ones before it.
    fn start<'scope>(self: Box<Self>, scope: &AsyncScope<'scope>, order: OutputOrder) -> Outputs<T>
    where
        Self: 'scope;
}

/// What a stage takes its items from.
pub(super) trait Upstream: Send {
    type Stream: Stream + Send;

    /// `order` is that of the following stage.
    fn into_stream<'scope>(self, scope: &AsyncScope<'scope>, order: OutputOrder) -> Self::Stream
    where
        Self: 'scope;
}

pub(super) struct Source<S>(pub(super) S);

impl<S: Stream + Send> Upstream for Source<S> {
    type Stream = S;

    fn into_stream<'scope>(self, _scope: &AsyncScope<'scope>, _order: OutputOrder) -> S
    where
        Self: 'scope,
    {
        self.0
    }
}

impl<T: Send> Upstream for ParallelMap<'_, T> {
    type Stream = Outputs<T>;

    fn into_stream<'scope>(self, scope: &AsyncScope<'scope>, order: OutputOrder) -> Outputs<T>
    where
        Self: 'scope,
    {
        // An order that the following stage discards would only delay items.
        let order = if order == OutputOrder::Completion { order } else { self.order };
        self.last_stage.start(scope, order)
    }
}

struct UnstartedStage<U, M, F> {
    upstream: U,
    limit: usize,
    create_call: M,
    call_type: PhantomData<fn() -> F>,
}

impl<U, M, F> StartStage<F::Output> for UnstartedStage<U, M, F>
where
    U: Upstream,
    M: FnOnce(<U::Stream as Stream>::Item) -> F + Clone + Send + Sync,
    F: Future<Output: Send> + Send,
{
    fn start<'scope>(
        self: Box<Self>,
        scope: &AsyncScope<'scope>,
        order: OutputOrder,
    ) -> Outputs<F::Output>
    where
        Self: 'scope,
    {
        let Self { upstream, limit, create_call, .. } = *self;
        let source = upstream.into_stream(scope, order);
        let create_call = |item| create_call(item).map(Ok::<_, Infallible>);
        let channel = Channel::new(ReorderBuffer::new(limit, order));
        spawn_stage(scope, source, create_call, drop, channel.clone());
        Outputs(channel)
    }
}

impl<'env, T: Send + 'env> ParallelMap<'env, T> {
    #[track_caller]
    pub(super) fn new<U, M, F>(upstream: U, limit: usize, create_call: M) -> Self
    where
        U: Upstream + 'env,
        M: FnOnce(<U::Stream as Stream>::Item) -> F + Clone + Send + Sync + 'env,
        F: Future<Output = T> + Send + 'env,
    {
        check_limit("par_map", limit);
        let stage = UnstartedStage { upstream, limit, create_call, call_type: PhantomData };
        Self { last_stage: Box::new(stage), order: OutputOrder::Input }
    }

    /// Adds a stage with a limit of its own. It keeps the order in which it receives its items.
    ///
    /// # Panics
    /// If `limit` is zero.
    ///
    /// ```
    /// use tines::stream::ParallelStreamExt;
    ///
    /// let lengths = futures::stream::iter(["one", "pool"]).par_map(2, async |word| word.len());
    /// let squares = lengths.par_map(4, async |length| length * length);
    /// assert_eq!(tines::block_on(squares.collect()), [9, 16]);
    /// ```
    #[track_caller]
    pub fn par_map<'next, M, F>(self, limit: usize, f: M) -> ParallelMap<'next, F::Output>
    where
        'env: 'next,
        M: FnOnce(T) -> F + Clone + Send + Sync + 'next,
        F: Future<Output: Send> + Send + 'next,
    {
        ParallelMap::new(self, limit, f)
    }

    /// Passes outputs on as they finish, in this stage and the ones before it, so that a slow item
    /// delays no other.
    ///
    /// ```
    /// use tines::stream::ParallelStreamExt;
    ///
    /// let doubled = futures::stream::iter(1..=3).par_map(2, async |n| 2 * n).unordered();
    /// assert_eq!(tines::block_on(doubled.collect()).iter().sum::<u32>(), 12);
    /// ```
    pub fn unordered(self) -> Self {
        Self { order: OutputOrder::Completion, ..self }
    }

    /// Runs the stages in parallel with `consumer`, and gives its output.
    ///
    /// Items continue, up to the limits, while the consumer waits or blocks. When it returns, the
    /// remaining items are cancelled, and the future resolves after they have stopped.
    ///
    /// # Panics
    /// A panic of the source, of an item or of the consumer cancels the rest, and resumes here.
    ///
    /// ```
    /// use futures::StreamExt;
    /// use tines::stream::ParallelStreamExt;
    ///
    /// let squares = futures::stream::iter(1u32..).par_map(8, async |n| n * n);
    /// let tenth = squares.consume(async |outputs| outputs.skip(9).next().await);
    /// assert_eq!(tines::block_on(tenth), Some(100));
    /// ```
    pub fn consume<'scope, C, F>(
        self,
        consumer: C,
    ) -> impl Future<Output = F::Output> + Send + Unpin
    where
        'env: 'scope,
        C: FnOnce(Outputs<T>) -> F + Send + 'scope,
        F: Future<Output: Send> + Send + 'scope,
    {
        let add_children = |scope: &AsyncScope<'scope>| {
            let outputs = self.into_stream(scope, OutputOrder::Input);
            scope.add_body(|_| consumer(outputs), true)
        };
        run_scope(add_children, get_body_output)
    }

    /// Runs the stages, and gives all outputs.
    pub fn collect(self) -> impl Future<Output = Vec<T>> + Send + Unpin {
        self.consume(StreamExt::collect)
    }
}

impl<T> fmt::Debug for ParallelMap<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParallelMap").field("order", &self.order).finish_non_exhaustive()
    }
}
