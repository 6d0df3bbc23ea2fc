//! A vector's items, owned in pieces that share its allocation.

use std::iter::FusedIterator;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, ptr};

/// Consecutive items taken from a `Vec`: the source and the part that a `Vec<T>` turns into.
///
/// Items that are not iterated over are dropped with the part. The last part frees the memory.
pub struct VecPart<T> {
    /// Has length zero, so it frees the memory and drops no item.
    allocation: Arc<Vec<T>>,
    base: *mut T,
    /// These items are initialised and belong to this part alone.
    owned: Range<usize>,
}

// SAFETY: a part reaches only the items that it owns. The shared vector is empty and only dropped.
unsafe impl<T: Send> Send for VecPart<T> {}
// SAFETY: a shared part gives access to no item.
unsafe impl<T: Sync> Sync for VecPart<T> {}

impl<T> VecPart<T> {
    pub(crate) fn new(mut items: Vec<T>) -> Self {
        let owned = 0..items.len();
        // SAFETY: an empty vector is always valid. The part takes over the items.
        unsafe { items.set_len(0) };
        Self { base: items.as_mut_ptr(), allocation: Arc::new(items), owned }
    }

    /// Keeps the first `count` items and returns the rest.
    pub(crate) fn split_off(&mut self, count: usize) -> Self {
        assert!(count <= self.owned.len(), "split beyond the end");
        let rest = self.owned.start + count..self.owned.end;
        self.owned.end = rest.start;
        Self { allocation: Arc::clone(&self.allocation), base: self.base, owned: rest }
    }
}

impl<T> Iterator for VecPart<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let index = self.owned.next()?;
        // SAFETY: the item was owned, and has just left `owned`, so it is read once.
        Some(unsafe { self.base.add(index).read() })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.owned.size_hint()
    }
}

impl<T> DoubleEndedIterator for VecPart<T> {
    #[inline]
    fn next_back(&mut self) -> Option<T> {
        let index = self.owned.next_back()?;
        // SAFETY: as in `next`.
        Some(unsafe { self.base.add(index).read() })
    }
}

impl<T> ExactSizeIterator for VecPart<T> {}

impl<T> FusedIterator for VecPart<T> {}

impl<T> Drop for VecPart<T> {
    fn drop(&mut self) {
        let first = self.base.wrapping_add(self.owned.start);
        // SAFETY: these items are ours, and `allocation` is dropped after this body.
        unsafe { ptr::slice_from_raw_parts_mut(first, self.owned.len()).drop_in_place() };
    }
}

impl<T> fmt::Debug for VecPart<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VecPart").field(&self.owned).finish()
    }
}
