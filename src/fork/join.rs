//! The async binary join.

use super::child::{Child, LazyChild, PendingChild};
use super::first_poll::LazyChildSet;
use super::join_future::{Join, JoinFuture, SuspendedJoin};
use crate::raw::assert_send::AssertSend;
use crate::scheduler::current::WorkerContext;
use crate::scheduler::fork::{ForkOutcome, offer_fork};
use futures::future::{Either, FusedFuture};
use std::convert::identity;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Runs two async children, in parallel if a worker is free, and gives both outputs.
///
/// A [child](Child) is a future or an async closure. It may borrow, suspend, and recurse with no
/// `Box::pin`. `a` is polled on the caller while `b` is on offer to idle workers; a wake polls only
/// the child that it is for. Dropping the join drops both, and nothing of them runs after that.
///
/// A join is also where a task yields when its time slice is over or it has been aborted.
///
/// # Panics
/// As for [`fork_join`](crate::fork_join). The other child is dropped where it stands. If both
/// panic after the first has suspended, or has been put off by the end of a slice, either may win.
///
/// ```
/// // Rust cannot prove a recursive `async fn` to be `Send`, so this spells its return type out.
/// fn sum(numbers: &[u64]) -> impl Future<Output = u64> + Send {
///     async move {
///         if numbers.len() <= 2 {
///             return numbers.iter().sum();
///         }
///         let (left, right) = numbers.split_at(numbers.len() / 2);
///         let (a, b) = tines::join(async || sum(left).await, async || sum(right).await).await;
///         a + b
///     }
/// }
/// assert_eq!(tines::block_on(sum(&[3, 1, 4, 1, 5, 9, 2, 6])), 31);
/// ```
#[inline(always)]
pub fn join<A, B, MA, MB>(
    a: A,
    b: B,
) -> impl FusedFuture<Output = (A::Output, B::Output)> + Send + Unpin
where
    A: Child<MA>,
    B: Child<MB>,
{
    AssertSend::new(JoinFuture::new(Pair(a.into_lazy_child(), b.into_lazy_child()), identity))
}

pub(super) struct Pair<A, B>(pub(super) A, pub(super) B);

pub(super) enum Side<A: LazyChild, B: LazyChild> {
    Left(PendingChild<A>),
    Right(PendingChild<B>),
}

impl<A: LazyChild, B: LazyChild> Future for Side<A, B> {
    type Output = Either<A::Output, B::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            Self::Left(a) => Pin::new(a).poll(cx).map(Either::Left),
            Self::Right(b) => Pin::new(b).poll(cx).map(Either::Right),
        }
    }
}

impl<A: LazyChild, B: LazyChild> Join for Pair<A, B> {
    type Child = Side<A, B>;
    type Partial = (Option<A::Output>, Option<B::Output>);
    type Output = (A::Output, B::Output);

    #[inline(always)]
    fn start(self, worker: &WorkerContext<'_>) -> Result<Self::Output, Box<SuspendedJoin<Self>>> {
        let Self(a, b) = self;
        LazyChildSet::run(
            worker,
            #[inline(always)]
            |children| {
                let (a, b) = offer_fork(
                    worker,
                    Some(children),
                    #[inline(always)]
                    |worker| children.start_or_defer(worker, 0, a, Side::Left),
                    b,
                    move |b, worker| children.start_or_defer(worker, 1, b, Side::Right),
                );
                match b {
                    ForkOutcome::Withdrawn(b) => {
                        (a, children.start_or_defer(worker, 1, b, Side::Right))
                    }
                    ForkOutcome::Stolen(b) => (a, b),
                }
            },
            #[inline(always)]
            |outputs| Ok(Self::into_output(outputs)),
            #[inline(always)]
            |outputs, children| Err(SuspendedJoin::new(children, outputs)),
        )
    }

    fn store_output(outputs: &mut Self::Partial, output: Either<A::Output, B::Output>) {
        match output {
            Either::Left(a) => outputs.0 = Some(a),
            Either::Right(b) => outputs.1 = Some(b),
        }
    }

    #[inline(always)]
    fn into_partial((a, b): Self::Output) -> Self::Partial {
        (Some(a), Some(b))
    }

    #[inline(always)]
    fn into_output((a, b): Self::Partial) -> Self::Output {
        a.zip(b).expect("both children have finished")
    }
}
