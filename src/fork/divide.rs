//! Recursion from closures alone.

use super::join::join;
use crate::raw::assert_send::AssertSend;
use crate::raw::frame::Frame;
use std::pin::pin;

/// What a step of [`divide_and_conquer`] makes of a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<P, T> {
    /// Its solution.
    Done(T),
    /// Two smaller problems, whose solutions are combined in this order.
    Split(P, P),
}

/// Solves a problem by splitting it, with no recursive function to spell out.
///
/// `step` is cloned for each problem. The two halves of a split are the children of a
/// [`join`](crate::join()), so they run in parallel if a worker is free, and a split is cheap
/// enough to need no cut-off.
///
/// ```
/// use tines::Step;
///
/// let sum = tines::divide_and_conquer(
///     &[3, 1, 4, 1, 5, 9, 2, 6][..],
///     async |numbers: &[u64]| match numbers.split_at(numbers.len() / 2) {
///         ([], few) => Step::Done(few.iter().sum::<u64>()),
///         (left, right) => Step::Split(left, right),
///     },
///     |a, b| a + b,
/// );
/// assert_eq!(tines::block_on(sum), 31);
/// ```
///
/// Steps run on several threads at once, so what they share must be `Sync`:
///
/// ```compile_fail,E0277
/// let steps = &std::cell::Cell::new(0);
/// let step = |()| std::future::ready(tines::Step::Done(steps.replace(1)));
/// tines::divide_and_conquer((), step, |a, b| a + b);
/// ```
pub fn divide_and_conquer<P, T, S, F, C>(
    problem: P,
    step: S,
    combine: C,
) -> impl Future<Output = T> + Send + Unpin
where
    P: Send,
    T: Send,
    S: FnOnce(P) -> F + Clone + Send + Sync,
    F: Future<Output = Step<P, T>> + Send,
    C: Fn(T, T) -> T + Send + Sync,
{
    // The frame lets `step` call the function that called this.
    AssertSend::new(Frame::new(async move { solve(problem, &(step, combine)).await }))
}

#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
#[inline(always)]
fn solve<P, T, S, F, C>(problem: P, callbacks: &(S, C)) -> impl Future<Output = T> + Send
where
    P: Send,
    T: Send,
    S: FnOnce(P) -> F + Clone + Send + Sync,
    F: Future<Output = Step<P, T>> + Send,
    C: Fn(T, T) -> T + Send + Sync,
{
    async move {
        let (step, combine) = callbacks;
        let outcome;
        {
            // Assigned before the future is dropped, so a panic of its destructor leaks nothing.
            let future = pin!(step.clone()(problem));
            outcome = future.await;
        }
        let (left, right) = match outcome {
            Step::Done(solution) => return solution,
            Step::Split(left, right) => (left, right),
        };
        let (a, b) = join(move || solve(left, callbacks), move || solve(right, callbacks)).await;
        combine(a, b)
    }
}
