//! The binary join that ends at the first error.

use super::child::Child;
use super::join::Pair;
use super::short_circuit::{Cancelling, OnErr, ShortCircuit};
use crate::raw::assert_send::AssertSend;
use futures::future::FusedFuture;

/// Like [`join`](crate::join()), but the first child to fail cancels the other.
///
/// A cancelled child never runs if it has not started, and is dropped at once if it is suspended. If
/// it is running on another thread, it stops at its next `await` or join, and its synchronous code
/// sees [`is_cancelled`](crate::is_cancelled). The error is returned only after that.
///
/// ```
/// let (width, height) = ("80", "tall");
/// let size = tines::try_join(async || width.parse::<u32>(), async || height.parse::<u32>());
/// assert!(tines::block_on(size).is_err());
/// ```
///
/// The error crosses threads, so it must be `Send`:
///
/// ```compile_fail,E0277
/// let fail = async || Err::<(), _>(std::rc::Rc::new(1));
/// tines::try_join(fail, fail);
/// ```
#[inline(always)]
pub fn try_join<A, B, MA, MB, TA, TB, E>(
    a: A,
    b: B,
) -> impl FusedFuture<Output = Result<(TA, TB), E>> + Send + Unpin
where
    A: Child<MA, Output = Result<TA, E>>,
    B: Child<MB, Output = Result<TB, E>>,
    TA: Send,
    TB: Send,
    E: Send,
{
    let (a, b) = (a.into_lazy_child(), b.into_lazy_child());
    let pair = Pair(Cancelling::new(a, OnErr), Cancelling::new(b, OnErr));
    AssertSend::new(ShortCircuit::<_, _>::new(pair, combine_root_results))
}

/// A child's result, or `None` if it was cancelled.
type Outcome<T, E> = Option<Result<T, E>>;

/// What [`ShortCircuit`] gives for a pair.
type Outputs<A, B> = Result<(A, B), (Option<A>, Option<B>)>;

#[inline(always)]
fn combine_results<TA, TB, E>(
    outputs: Outputs<Outcome<TA, E>, Outcome<TB, E>>,
) -> Outcome<(TA, TB), E> {
    match outputs.unwrap_or_else(|(a, b)| (a.flatten(), b.flatten())) {
        (Some(Ok(a)), Some(Ok(b))) => Some(Ok((a, b))),
        (Some(Err(error)), _) | (_, Some(Err(error))) => Some(Err(error)),
        _ => None,
    }
}

#[inline(always)]
fn combine_root_results<TA, TB, E>(
    outputs: Outputs<Outcome<TA, E>, Outcome<TB, E>>,
) -> Result<(TA, TB), E> {
    combine_results(outputs).expect("only an error cancels a child")
}

/// The nodes into which `try_join!` nests its children. They share the root's cancel flag, so an
/// error reaches every child at once. This is not public API.
pub mod nodes {
    use super::{
        AssertSend, Cancelling, Child, OnErr, Outcome, Pair, ShortCircuit, combine_results,
        combine_root_results,
    };
    use crate::fork::child::PendingChild;

    /// Joins the first child with the rest.
    #[inline(always)]
    pub fn create_root<A: Child<M, Output = Result<TA, E>>, M, TA: Send, TB: Send, E: Send>(
        first: A,
        rest: impl Future<Output = Outcome<TB, E>> + Send,
    ) -> impl Future<Output = Result<(TA, TB), E>> + Send + Unpin {
        let pair = Pair(Cancelling::new(first.into_lazy_child(), OnErr), rest.into_lazy_child());
        AssertSend::new(ShortCircuit::<_, _>::new(pair, combine_root_results))
    }

    /// Joins a later child with the rest.
    #[inline(always)]
    pub fn create_branch<A: Child<M, Output = Result<TA, E>>, M, TA: Send, TB: Send, E: Send>(
        next: A,
        rest: impl Future<Output = Outcome<TB, E>> + Send,
    ) -> impl Future<Output = Outcome<(TA, TB), E>> + Send {
        let pair = Pair(Cancelling::new(next.into_lazy_child(), OnErr), rest.into_lazy_child());
        AssertSend::new(ShortCircuit::<_, _, true>::new(pair, combine_results))
    }

    /// Wraps the last child.
    #[inline(always)]
    pub fn create_leaf<A: Child<M, Output = Result<T, E>>, M, T: Send, E: Send>(
        last: A,
    ) -> impl Future<Output = Outcome<T, E>> + Send {
        let child = Cancelling::new(last.into_lazy_child(), OnErr);
        AssertSend::new(PendingChild::Unstarted(child))
    }
}
