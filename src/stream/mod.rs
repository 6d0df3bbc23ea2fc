//! Parallel streams: bounded stages whose items may borrow, compute, block and await.
//!
//! ```
//! use futures::StreamExt;
//! use tines::stream::ParallelStreamExt;
//!
//! let (records, radix) = (futures::stream::iter(["ff", "10"]), 16);
//! let mut numbers = Vec::new();
//! let parsed = records.par_map(8, async |record| u8::from_str_radix(record, radix));
//! tines::block_on(parsed.consume(async |mut outputs| {
//!     while let Some(number) = outputs.next().await {
//!         numbers.push(number?);
//!     }
//!     Ok::<_, std::num::ParseIntError>(())
//! }))?;
//! assert_eq!(numbers, [255, 16]);
//! # Ok::<(), std::num::ParseIntError>(())
//! ```
//!
//! The source, the items and the consumer are children of one [`async_scope`](crate::async_scope),
//! so each advances while the others wait or block.

mod blocking_iter;
mod buffer;
mod channel;
mod par_map;
mod stage;
pub(crate) mod try_map;

pub use blocking_iter::from_blocking_iter;
pub use channel::Outputs;
pub use par_map::ParallelMap;

use crate::fork::map_output;
use futures::{FutureExt, Stream};
use par_map::Source;
use std::convert::Infallible;
use try_map::{check_limit, try_collect};

/// Parallel operations on every `Send` [`Stream`].
///
/// Each clones its callback for each item, and panics if `limit` is zero.
pub trait ParallelStreamExt: Stream + Send + Sized {
    /// Maps the items in parallel, and keeps their order. `limit` bounds the items that this stage
    /// has taken and the next stage or the consumer has not, so memory follows the limit.
    ///
    /// ```
    /// use tines::stream::ParallelStreamExt;
    ///
    /// let offset = 10;
    /// let shifted = futures::stream::iter(1..=3).par_map(2, async |n| n + offset);
    /// assert_eq!(tines::block_on(shifted.collect()), [11, 12, 13]);
    /// ```
    #[track_caller]
    fn par_map<'env, M, F>(self, limit: usize, f: M) -> ParallelMap<'env, F::Output>
    where
        Self: 'env,
        M: FnOnce(Self::Item) -> F + Clone + Send + Sync + 'env,
        F: Future<Output: Send> + Send + 'env,
    {
        ParallelMap::new(Source(self), limit, f)
    }

    /// Calls `f` on each item in parallel, with at most `limit` calls unfinished.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    /// use tines::stream::ParallelStreamExt;
    ///
    /// let sum = AtomicU32::new(0);
    /// let add = async |n| _ = sum.fetch_add(n, Relaxed);
    /// tines::block_on(futures::stream::iter(1..=4).par_for_each(2, add));
    /// assert_eq!(sum.into_inner(), 10);
    /// ```
    #[track_caller]
    fn par_for_each<M, F>(self, limit: usize, f: M) -> impl Future<Output = ()> + Send + Unpin
    where
        M: FnOnce(Self::Item) -> F + Clone + Send + Sync,
        F: Future<Output = ()> + Send,
    {
        check_limit("par_for_each", limit);
        map_output(try_collect(self, limit, |item| f(item).map(Ok::<_, Infallible>)), drop)
    }

    /// Like [`par_for_each`](Self::par_for_each), but the first error cancels the other calls, as in
    /// [`try_join`](crate::try_join()). It is returned after they have stopped.
    ///
    /// ```
    /// use tines::stream::ParallelStreamExt;
    ///
    /// let check = async |n: u32| u8::try_from(n).map(drop);
    /// assert!(tines::block_on(futures::stream::iter(0..).par_try_for_each(8, check)).is_err());
    /// ```
    #[track_caller]
    fn par_try_for_each<M, F, E>(
        self,
        limit: usize,
        f: M,
    ) -> impl Future<Output = Result<(), E>> + Send + Unpin
    where
        M: FnOnce(Self::Item) -> F + Clone + Send + Sync,
        F: Future<Output = Result<(), E>> + Send,
        E: Send,
    {
        check_limit("par_try_for_each", limit);
        map_output(try_collect(self, limit, f), |result| result.map(drop))
    }
}

impl<S: Stream + Send> ParallelStreamExt for S {}
