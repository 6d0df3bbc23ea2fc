//! Fills one vector from several threads.
//!
//! Each index of the vector belongs to at most one [`UninitRange`] or [`InitRange`]. Neither can be
//! cloned, and their ranges only divide or join, so no two threads touch one item.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{iter, mem, ptr};

/// Builds a vector of at most `capacity` items.
///
/// Memory is allocated when the first range is filled, so an unused capacity costs nothing.
pub(crate) struct VecBuilder<T> {
    capacity: usize,
    /// Holds `None` if the allocator refused.
    memory: OnceLock<Option<Memory<T>>>,
    /// This many leading items are initialised and belong to no range. They leak if the builder is
    /// dropped or reused.
    committed_len: AtomicUsize,
}

struct Memory<T> {
    /// Has length zero until `VecBuilder::into_vec`.
    vec: Vec<T>,
    base: *mut T,
}

// SAFETY: threads that share a buffer move items in and out of it, but never share an item.
unsafe impl<T: Send> Sync for VecBuilder<T> {}
// SAFETY: `Memory::base` points into `Memory::vec`, which is `Send`.
unsafe impl<T: Send> Send for VecBuilder<T> {}

impl<T> VecBuilder<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, memory: OnceLock::new(), committed_len: AtomicUsize::new(0) }
    }

    /// Returns the whole capacity. `&mut self` proves that no other range exists.
    pub(crate) fn uninit_range(&mut self) -> UninitRange<'_, T> {
        *self.committed_len.get_mut() = 0;
        UninitRange { buffer: self, range: 0..self.capacity }
    }

    /// Returns the items of the range that was [committed](InitRange::commit).
    pub(crate) fn into_vec(self) -> Vec<T> {
        let Some(Memory { mut vec, .. }) = self.memory.into_inner().flatten() else {
            return Vec::new();
        };
        // SAFETY: these items are initialised, and the range that owned them has released them.
        unsafe { vec.set_len(self.committed_len.into_inner()) };
        vec
    }

    fn base(&self) -> Option<*mut T> {
        let memory = self.memory.get_or_init(|| {
            let mut vec = Vec::new();
            vec.try_reserve_exact(self.capacity).ok()?;
            let base = vec.as_mut_ptr();
            Some(Memory { vec, base })
        });
        memory.as_ref().map(|memory| memory.base)
    }
}

/// The right to write a range of the vector.
pub(crate) struct UninitRange<'a, T> {
    buffer: &'a VecBuilder<T>,
    range: Range<usize>,
}

impl<'a, T> UninitRange<'a, T> {
    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    /// Splits after `count` indices, or at the end if there are fewer.
    pub(crate) fn split_after(self, count: usize) -> (Self, Self) {
        let middle = self.range.start + count.min(self.len());
        let with_range = |range| UninitRange { buffer: self.buffer, range };
        (with_range(self.range.start..middle), with_range(middle..self.range.end))
    }

    /// Returns an empty initialised range at the start of this one.
    pub(crate) fn leave_empty(self) -> InitRange<'a, T> {
        InitRange { buffer: self.buffer, range: self.range.start..self.range.start }
    }

    /// Moves `items` in, and returns those that do not fit, which is all if memory has run out.
    #[inline]
    pub(crate) fn fill(self, mut items: impl Iterator<Item = T>) -> (InitRange<'a, T>, Vec<T>) {
        let (base, end) = (self.buffer.base(), self.range.end);
        let mut filled = self.leave_empty();
        let Some(base) = base else {
            return (filled, items.collect());
        };
        while let Some(item) = items.next() {
            if filled.range.end == end {
                return (filled, iter::once(item).chain(items).collect());
            }
            // SAFETY: the index is below the capacity and was this range's alone.
            unsafe { base.add(filled.range.end).write(item) };
            filled.range.end += 1;
        }
        (filled, Vec::new())
    }
}

/// Owns a range of initialised items in the vector.
pub(crate) struct InitRange<'a, T> {
    buffer: &'a VecBuilder<T>,
    range: Range<usize>,
}

impl<T> InitRange<'_, T> {
    /// Takes over `next` if it starts where this range ends, and otherwise hands it back.
    pub(crate) fn absorb(&mut self, next: Self) -> Option<Self> {
        if !ptr::eq(self.buffer, next.buffer) || self.range.end != next.range.start {
            return Some(next);
        }
        self.range.end = next.release().end;
        None
    }

    /// Transfers the items, which must start at index 0, to the builder.
    pub(crate) fn commit(self) {
        assert_eq!(self.range.start, 0, "only a leading range can be committed");
        let buffer = self.buffer;
        buffer.committed_len.store(self.release().end, Relaxed);
    }

    /// Moves the items to a vector of their own.
    pub(crate) fn into_vec(self) -> Vec<T> {
        let items = self.items();
        let mut vec = Vec::<T>::with_capacity(items.len());
        self.release();
        // SAFETY: the items are initialised and have no owner now, and `vec` has capacity for them.
        unsafe {
            ptr::copy_nonoverlapping(items.cast(), vec.as_mut_ptr(), items.len());
            vec.set_len(items.len());
        }
        vec
    }

    fn items(&self) -> *mut [T] {
        let first = match self.buffer.memory.get() {
            Some(Some(memory)) => memory.base.wrapping_add(self.range.start),
            // Nothing was written, so the range is empty.
            _ => ptr::dangling_mut(),
        };
        ptr::slice_from_raw_parts_mut(first, self.range.len())
    }

    /// Stops owning the items without dropping them.
    fn release(self) -> Range<usize> {
        let range = self.range.clone();
        mem::forget(self);
        range
    }
}

impl<T> Drop for InitRange<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if mem::needs_drop::<T>() {
            // SAFETY: the items are initialised and ours.
            unsafe { self.items().drop_in_place() };
        }
    }
}
