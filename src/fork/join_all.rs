//! Joins of any number of children: `join_all`, `try_join_all` and `first_ok`.

use super::child::{Child, HeapChild};
use super::child_slots::{ChildSlots, UnstartedSlots};
use super::join_future::JoinFuture;
use super::short_circuit::{Cancelling, OnErr, OnOk, ShortCircuit};
use crate::raw::assert_send::AssertSend;
use futures::future::FusedFuture;
use std::convert::identity;

/// Runs async children, in parallel as far as workers are free, and gives their outputs in order.
///
/// It is [`join`](crate::join()) for any number of [children](Child): they may borrow, suspend and
/// recurse, and a wake polls only the child that it is for. The call itself drains the iterator.
/// For a long or endless one, or to limit how many run at once, use [`try_map`](crate::try_map).
///
/// # Panics
/// A child's panic goes on here once no other thread is inside a child. The rest are dropped.
///
/// ```
/// let words = ["one", "pool", "for", "everything"];
/// let lengths = tines::join_all(words.iter().map(|word| async move { word.len() }));
/// assert_eq!(tines::block_on(lengths), [3, 4, 3, 10]);
/// ```
///
/// The join cannot outlive what its children borrow:
///
/// ```compile_fail,E0597
/// let words = vec![String::new()];
/// tines::spawn(tines::join_all(words.iter().map(|word| async move { word.len() })));
/// ```
///
/// And they must be `Send`:
///
/// ```compile_fail,E0277
/// tines::join_all([std::future::ready(std::rc::Rc::new(1))]);
/// ```
#[inline(always)]
pub fn join_all<I, C, M>(children: I) -> impl FusedFuture<Output = Vec<C::Output>> + Send + Unpin
where
    I: IntoIterator<Item = C>,
    C: Child<M>,
{
    AssertSend::new(JoinFuture::new(UnstartedSlots::new(children, identity), collect_outputs))
}

/// Like [`join_all`], but the first child to fail cancels the others, as in
/// [`try_join`](crate::try_join()). Its error is returned after they have stopped.
///
/// ```
/// let parse = |text: &'static str| async move { text.parse::<u8>() };
/// assert_eq!(tines::block_on(tines::try_join_all(["1", "2"].map(parse))), Ok(vec![1, 2]));
/// assert!(tines::block_on(tines::try_join_all(["1", "two"].map(parse))).is_err());
/// ```
///
/// ```compile_fail,E0277
/// tines::try_join_all([std::future::ready(Err::<(), _>(std::rc::Rc::new(1)))]);
/// ```
#[inline(always)]
pub fn try_join_all<I, C, M, T, E>(
    children: I,
) -> impl FusedFuture<Output = Result<Vec<T>, E>> + Send + Unpin
where
    I: IntoIterator<Item = C>,
    C: Child<M, Output = Result<T, E>>,
    T: Send,
    E: Send,
{
    let slots = UnstartedSlots::new(children, |child| Cancelling::new(Some(child), OnErr));
    AssertSend::new(ShortCircuit::<_, _>::new(slots, collect_until_error))
}

/// Gives the output of the first child to succeed, or else all the errors, in order.
///
/// The winner cancels the others as an error does in [`try_join`](crate::try_join()), and is returned
/// after they have stopped. With no children, the result is an empty list of errors.
///
/// ```
/// let parse = |text: &'static str| async move { text.parse::<u8>() };
/// assert_eq!(tines::block_on(tines::first_ok(["one", "2"].map(parse))), Ok(2));
/// assert_eq!(tines::block_on(tines::first_ok(["one", "two"].map(parse))).unwrap_err().len(), 2);
/// ```
///
/// A winner cannot outlive what it borrows:
///
/// ```compile_fail,E0597
/// let winner = {
///     let words = vec![String::new()];
///     tines::block_on(tines::first_ok(words.iter().map(|word| async move { Ok::<_, ()>(word) })))
/// };
/// assert!(winner.is_ok());
/// ```
#[inline(always)]
pub fn first_ok<I, C, M, T, E>(
    children: I,
) -> impl FusedFuture<Output = Result<T, Vec<E>>> + Send + Unpin
where
    I: IntoIterator<Item = C>,
    C: Child<M, Output = Result<T, E>>,
    T: Send,
    E: Send,
{
    let slots = UnstartedSlots::new(children, |child| Cancelling::new(Some(child), OnOk));
    AssertSend::new(ShortCircuit::<_, _>::new(slots, collect_until_ok))
}

#[inline(always)]
fn collect_outputs<L: HeapChild>(slots: ChildSlots<L>) -> Vec<L::Output> {
    slots.collect(identity)
}

#[inline(always)]
fn collect_until_error<L: HeapChild<Output = Option<Result<T, E>>>, T, E>(
    slots: Result<ChildSlots<L>, ChildSlots<L>>,
) -> Result<Vec<T>, E> {
    collect_unless_cancelled(slots, identity)
}

#[inline(always)]
fn collect_until_ok<L: HeapChild<Output = Option<Result<T, E>>>, T, E>(
    slots: Result<ChildSlots<L>, ChildSlots<L>>,
) -> Result<T, Vec<E>> {
    swap_variants(collect_unless_cancelled(slots, swap_variants))
}

/// Returns the one output that `classify` maps to `Err`, or else all outputs.
#[inline(always)]
fn collect_unless_cancelled<L: HeapChild<Output = Option<R>>, R, T, E>(
    slots: Result<ChildSlots<L>, ChildSlots<L>>,
    classify: impl Fn(R) -> Result<T, E>,
) -> Result<Vec<T>, E> {
    let classify = |output: Option<R>| output.map(&classify);
    match slots {
        Ok(slots) => Ok(slots
            .collect(|output| classify(output).and_then(Result::ok).expect("no child cancelled"))),
        Err(slots) => Err(slots
            .into_outputs()
            .find_map(|output| classify(output?)?.err())
            .expect("a child cancelled the join")),
    }
}

fn swap_variants<T, E>(result: Result<T, E>) -> Result<E, T> {
    result.map_or_else(Ok, Err)
}
