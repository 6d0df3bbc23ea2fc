//! A stream over an iterator that blocks.

use crate::blocking::block_on_managed;
use futures::Stream;
use std::task::Poll;

/// Turns an iterator into a stream that calls `next` under [`block_on_managed`], so it may read a
/// file, a pipe or a channel. It blocks whoever polls it; as the source of a parallel stream, that
/// delays no item and no consumer.
///
/// ```
/// use std::io::BufRead;
/// use tines::stream::{ParallelStreamExt, from_blocking_iter};
///
/// let lines = from_blocking_iter("one\npool\n".as_bytes().lines());
/// let lengths = lines.par_map(4, async |line| line.map_or(0, |line| line.len()));
/// assert_eq!(tines::block_on(lengths.collect()), [3, 4]);
/// ```
pub fn from_blocking_iter<I: IntoIterator<IntoIter: Send>>(
    items: I,
) -> impl Stream<Item = I::Item> + Send + Unpin {
    let mut items = items.into_iter().fuse();
    futures::stream::poll_fn(move |_| Poll::Ready(block_on_managed(|| items.next())))
}
