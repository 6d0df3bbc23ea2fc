//! What the operations run over.

mod chunks;
mod max_part_len;
mod range;
mod zip;

use std::slice;
use std::sync::Arc;

pub use self::chunks::{Chunks, ChunksMut, chunks, chunks_mut};
pub use self::max_part_len::{MaxPartLen, with_max_part_len};
pub use self::range::Integer;
pub use self::zip::{Zip, Zip3, Zip3Iter, enumerate};
pub use crate::raw::vec_part::VecPart;

/// A sequence that can be split at any position, and then iterated over.
///
/// The trait is safe to implement: a wrong implementation gets a panic or a wrong result, never
/// undefined behaviour.
///
/// ```
/// use tines::par::{self, Source};
///
/// /// The same value, a number of times.
/// struct Repeat(u64, usize);
///
/// impl IntoIterator for Repeat {
///     type Item = u64;
///     type IntoIter = std::iter::RepeatN<u64>;
///     fn into_iter(self) -> Self::IntoIter {
///         std::iter::repeat_n(self.0, self.1)
///     }
/// }
///
/// impl Source for Repeat {
///     fn length(&self) -> usize {
///         self.1
///     }
///     fn split_after(self, count: usize) -> (Self, Self) {
///         (Repeat(self.0, count), Repeat(self.0, self.1 - count))
///     }
/// }
///
/// assert_eq!(par::reduce(Repeat(7, 1000), |part| part.sum::<u64>(), |a, b| a + b), 7000);
/// ```
// The methods avoid the names `len` and `split_at`, which would shadow those of slices and ranges.
pub trait Source: IntoIterator + Send + Sized {
    /// The number of items, or `usize::MAX` if there are more than that. Should be cheap.
    fn length(&self) -> usize;

    /// Splits into the first `count` items and the rest. May panic if `count` exceeds the length.
    fn split_after(self, count: usize) -> (Self, Self);

    /// The most items that one part may hold; see [`with_max_part_len`]. A source that wraps
    /// another should forward this.
    fn max_part_len(&self) -> usize {
        usize::MAX
    }
}

/// A value that the operations of [`par`](super) accept: any [`Source`], and what turns into one.
#[diagnostic::on_unimplemented(
    note = "sources are slices, arrays, vectors, integer ranges, chunks of a slice, and tuples of 2 or 3 sources",
    note = "for `.enumerate()` pass `par::enumerate(source)`, and for `a.zip(b)` pass `(a, b)`",
    note = "put element-wise adaptors such as `map` and `filter` on the part, inside the closure"
)]
pub trait IntoSource {
    /// What the source yields.
    type Item;
    /// The source that this value turns into.
    type Source: Source<Item = Self::Item>;

    /// Makes the source.
    fn into_source(self) -> Self::Source;
}

impl<S: Source> IntoSource for S {
    type Item = S::Item;
    type Source = S;

    fn into_source(self) -> S {
        self
    }
}

impl<T: Sync> Source for &[T] {
    fn length(&self) -> usize {
        self.len()
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        self.split_at(count)
    }
}

impl<T: Send> Source for &mut [T] {
    fn length(&self) -> usize {
        self.len()
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        self.split_at_mut(count)
    }
}

impl<T: Send> Source for VecPart<T> {
    fn length(&self) -> usize {
        self.len()
    }

    fn split_after(mut self, count: usize) -> (Self, Self) {
        let rest = self.split_off(count);
        (self, rest)
    }
}

/// Implements [`IntoSource`] from lines of the form `[generics] From => Source, conversion;`.
macro_rules! into_source {
    ($([$($generics:tt)*] $from:ty => $source:ty, $convert:expr;)*) => {$(
        impl<$($generics)*> $crate::par::IntoSource for $from {
            type Item = <$source as IntoIterator>::Item;
            type Source = $source;

            fn into_source(self) -> $source {
                $convert(self)
            }
        }
    )*};
}
use into_source;

into_source! {
    [T: Send] Vec<T> => VecPart<T>, VecPart::new;
    ['a, T: Sync] &'a Vec<T> => &'a [T], Vec::as_slice;
    ['a, T: Send] &'a mut Vec<T> => &'a mut [T], Vec::as_mut_slice;
    ['a, T: Sync, const N: usize] &'a [T; N] => &'a [T], <[T; N]>::as_slice;
    ['a, T: Send, const N: usize] &'a mut [T; N] => &'a mut [T], <[T; N]>::as_mut_slice;
    ['a, T: Sync] slice::Iter<'a, T> => &'a [T], |items: Self| items.as_slice();
    ['a, T: Send] slice::IterMut<'a, T> => &'a mut [T], Self::into_slice;
    [T: Send, const N: usize] [T; N] => VecPart<T>, |items: Self| VecPart::new(items.into());
    [T: Send] Box<[T]> => VecPart<T>, |items: Self| VecPart::new(items.into_vec());
    ['a, T: Sync] &'a Box<[T]> => &'a [T], Box::as_ref;
    ['a, T: Send] &'a mut Box<[T]> => &'a mut [T], Box::as_mut;
    ['a, T: Sync] &'a Arc<[T]> => &'a [T], Arc::as_ref;
}
