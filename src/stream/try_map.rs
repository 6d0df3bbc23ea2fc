//! A single stage that collects its outputs and ends at the first error.

use super::buffer::ReorderBuffer;
use super::channel::Channel;
use super::stage::spawn_stage;
use crate::fork::{AsyncScope, run_scope};
use crate::raw::assert_send::AssertSend;
use crate::raw::frame::Frame;
use crate::sync::Mutex;
use futures::Stream;
use std::sync::Arc;

/// Calls `f` on each item, with at most `limit` calls started and unfinished, and gives the outputs
/// in order.
///
/// The calls run in parallel as far as workers are free. An item is taken from the iterator only
/// when its call can start, so memory follows the limit and the outputs. `f` is cloned for each
/// item. The first error ends the iteration and cancels the other calls, as in
/// [`try_join`](crate::try_join()).
///
/// Each `try_map` has a limit of its own, so `f` may call it again and cannot deadlock. An iterator
/// that blocks should do so under [`block_on_managed`](crate::block_on_managed). For an async
/// source, or to consume outputs as they come, see [`stream`](crate::stream).
///
/// # Panics
/// If `limit` is zero. A panic of `f` or of the iterator goes on after the other calls have stopped.
///
/// ```
/// let lines = "3\n1\n4".lines();
/// let numbers = tines::try_map(lines, 2, async |line| line.parse::<u8>());
/// assert_eq!(tines::block_on(numbers), Ok(vec![3, 1, 4]));
/// ```
///
/// Any thread may take the next item, so the iterator must be `Send`:
///
/// ```compile_fail,E0277
/// let shared = std::rc::Rc::new(1);
/// tines::try_map((0..3).map(move |n| n + *shared), 2, async |n| Ok::<_, ()>(n));
/// ```
///
/// The future cannot outlive what `f` borrows:
///
/// ```compile_fail,E0373
/// let offset = 1;
/// tines::spawn(tines::try_map(0..3, 2, |n| std::future::ready(Ok::<_, ()>(n + offset))));
/// ```
#[track_caller]
pub fn try_map<I, M, F, T, E>(
    items: I,
    limit: usize,
    f: M,
) -> impl Future<Output = Result<Vec<T>, E>> + Send + Unpin
where
    I: IntoIterator<IntoIter: Send>,
    M: FnOnce(I::Item) -> F + Clone + Send + Sync,
    F: Future<Output = Result<T, E>> + Send,
    T: Send,
    E: Send,
{
    check_limit("try_map", limit);
    try_collect(futures::stream::iter(items), limit, f)
}

#[track_caller]
pub(super) fn check_limit(function_name: &str, limit: usize) {
    assert!(limit > 0, "`{function_name}` needs a limit of at least 1, but `limit` is 0");
}

/// The frame hides the lifetime of the scope, which no caller could name.
pub(super) fn try_collect<S, M, F, T, E>(
    source: S,
    limit: usize,
    create_call: M,
) -> impl Future<Output = Result<Vec<T>, E>> + Send + Unpin
where
    S: Stream + Send,
    M: FnOnce(S::Item) -> F + Clone + Send + Sync,
    F: Future<Output = Result<T, E>> + Send,
    T: Send,
    E: Send,
{
    AssertSend::new(Frame::new(async move { run_stage(source, limit, create_call).await }))
}

fn run_stage<'env, S, M, F, T, E>(
    source: S,
    limit: usize,
    create_call: M,
) -> impl Future<Output = Result<Vec<T>, E>> + Send + Unpin
where
    S: Stream + Send + 'env,
    M: FnOnce(S::Item) -> F + Clone + Send + Sync + 'env,
    F: Future<Output = Result<T, E>> + Send + 'env,
    T: Send + 'env,
    E: Send + 'env,
{
    let add_stage = move |scope: &AsyncScope<'env>| {
        let channel = Channel::new(ReorderBuffer::new_collecting(limit));
        let first_error = Arc::new(Mutex::new(None));
        let error_slot = first_error.clone();
        let on_error = move |error| *error_slot.lock() = Some(error);
        spawn_stage(scope, source, create_call, on_error, channel.clone());
        (channel, first_error)
    };
    run_scope(add_stage, |(channel, first_error)| {
        first_error.lock().take().map_or_else(|| Ok(channel.take_collected()), Err)
    })
}
