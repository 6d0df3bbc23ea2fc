//! A source with a bound on the length of its parts.

use super::{IntoSource, Source};

/// A source with the items of `source`, whose parts hold at most `max_len` items.
///
/// A part that has started is not split again, so slow items that are neighbours in a long source
/// of cheap ones may share a part and run serially. With a `max_len` of 1 any item can be stolen,
/// at the price of a fork for each.
///
/// ```
/// use tines::par;
///
/// let longest = par::reduce(par::with_max_part_len(0..10_000, 4), |part| part.count(), usize::max);
/// assert!(longest <= 4);
/// ```
///
/// # Panics
/// If `max_len` is zero.
#[track_caller]
pub fn with_max_part_len<S: IntoSource>(source: S, max_len: usize) -> MaxPartLen<S::Source> {
    assert!(max_len != 0, "`max_len` must be at least 1");
    MaxPartLen { source: source.into_source(), max_len }
}

/// The source that [`with_max_part_len`] returns.
#[derive(Clone, Debug)]
pub struct MaxPartLen<S> {
    source: S,
    max_len: usize,
}

impl<S: Source> IntoIterator for MaxPartLen<S> {
    type Item = S::Item;
    type IntoIter = S::IntoIter;

    fn into_iter(self) -> S::IntoIter {
        self.source.into_iter()
    }
}

impl<S: Source> Source for MaxPartLen<S> {
    fn length(&self) -> usize {
        self.source.length()
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        let Self { source, max_len } = self;
        let (left, right) = source.split_after(count);
        (Self { source: left, max_len }, Self { source: right, max_len })
    }

    fn max_part_len(&self) -> usize {
        self.max_len.min(self.source.max_part_len())
    }
}
