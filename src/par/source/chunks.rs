//! Chunks and windows of a slice as sources.

use std::{iter, slice};

use super::{Source, VecPart, into_source};

/// A source of `size` items of a slice at a time, the last time perhaps fewer.
///
/// The same as passing `slice.chunks(size)`.
///
/// # Panics
/// If `size` is zero.
pub fn chunks<T: Sync>(slice: &[T], size: usize) -> Chunks<slice::Chunks<'_, T>> {
    Chunks::new(slice.chunks(size))
}

/// A source of `size` mutable items of a slice at a time, the last time perhaps fewer.
///
/// `slice.chunks_mut(size)` is accepted too, but std offers no way to split it, so its chunks are
/// first listed in a vector. That shows when they are many and tiny.
///
/// ```
/// let mut image = vec![0; 640 * 480];
/// let rows = tines::par::chunks_mut(&mut image, 640);
/// tines::par::for_each((0..480, rows), |(y, row)| row.fill(y));
/// assert_eq!(image[640 * 100], 100);
/// ```
///
/// # Panics
/// If `size` is zero.
pub fn chunks_mut<T: Send>(slice: &mut [T], size: usize) -> ChunksMut<'_, T> {
    assert!(size != 0, "chunk size must be non-zero");
    ChunksMut { slice, size }
}

/// The source that [`chunks`] returns, and that std's shared chunks and windows turn into.
#[derive(Clone, Debug)]
pub struct Chunks<I> {
    /// Skips in constant time, and may go on beyond `len`.
    chunks: I,
    len: usize,
}

impl<I: ExactSizeIterator> Chunks<I> {
    fn new(chunks: I) -> Self {
        let len = chunks.len();
        Self { chunks, len }
    }
}

impl<I: Iterator> IntoIterator for Chunks<I> {
    type Item = I::Item;
    type IntoIter = iter::Take<I>;

    fn into_iter(self) -> Self::IntoIter {
        self.chunks.take(self.len)
    }
}

impl<I: Iterator + Clone + Send> Source for Chunks<I> {
    fn length(&self) -> usize {
        self.len
    }

    fn split_after(mut self, count: usize) -> (Self, Self) {
        let mut rest = self.clone();
        rest.len = self.len.checked_sub(count).expect("split beyond the end");
        if let Some(last) = count.checked_sub(1) {
            rest.chunks.nth(last);
        }
        self.len = count;
        (self, rest)
    }
}

/// The source that [`chunks_mut`] returns.
#[derive(Debug)]
pub struct ChunksMut<'a, T> {
    slice: &'a mut [T],
    size: usize,
}

impl<'a, T> IntoIterator for ChunksMut<'a, T> {
    type Item = &'a mut [T];
    type IntoIter = slice::ChunksMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.slice.chunks_mut(self.size)
    }
}

impl<T: Send> Source for ChunksMut<'_, T> {
    fn length(&self) -> usize {
        self.slice.len().div_ceil(self.size)
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        let Self { slice, size } = self;
        let (left, right) = slice.split_at_mut(count.saturating_mul(size).min(slice.len()));
        (Self { slice: left, size }, Self { slice: right, size })
    }
}

fn listed<I: Iterator>(chunks: I) -> VecPart<I::Item> {
    VecPart::new(chunks.collect())
}

into_source! {
    ['a, T: Sync] slice::Chunks<'a, T> => Chunks<Self>, Chunks::new;
    ['a, T: Sync] slice::ChunksExact<'a, T> => Chunks<Self>, Chunks::new;
    ['a, T: Sync] slice::Windows<'a, T> => Chunks<Self>, Chunks::new;
    ['a, T: Send] slice::ChunksMut<'a, T> => VecPart<&'a mut [T]>, listed;
    ['a, T: Send] slice::ChunksExactMut<'a, T> => VecPart<&'a mut [T]>, listed;
}
