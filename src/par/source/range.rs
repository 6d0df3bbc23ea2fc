//! Integer ranges as sources.

use std::ops::{Range, RangeInclusive};

use super::Source;

/// A primitive integer type, whose ranges are sources. This trait is sealed.
// One implementation for all ranges, and not one for each type, lets `0..100` infer its type.
pub trait Integer: sealed::Steps {}

mod sealed {
    pub trait Steps: Copy + Ord + Send {
        const ZERO: Self;

        /// The steps from `self` up to `end`: zero if that is lower, and at most `usize::MAX`.
        fn steps_to(self, end: Self) -> usize;

        /// The result must fit the type, but `steps` need not.
        fn forward(self, steps: usize) -> Self;
    }
}

macro_rules! integers {
    ($($int:ty)*) => {$(
        impl Integer for $int {}

        impl sealed::Steps for $int {
            const ZERO: Self = 0;

            #[inline]
            fn steps_to(self, end: Self) -> usize {
                usize::try_from(end.max(self).abs_diff(self)).unwrap_or(usize::MAX)
            }

            #[inline]
            fn forward(self, steps: usize) -> Self {
                self.wrapping_add(steps as Self)
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl<T: Integer> Source for Range<T>
where
    Self: Iterator<Item = T>,
{
    fn length(&self) -> usize {
        self.start.steps_to(self.end)
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        assert!(count <= self.length(), "split beyond the end");
        let middle = self.start.forward(count);
        (self.start..middle, middle..self.end)
    }
}

impl<T: Integer> Source for RangeInclusive<T>
where
    Self: Iterator<Item = T>,
{
    fn length(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        self.start().steps_to(*self.end()).saturating_add(1)
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        assert!(count <= self.length(), "split beyond the end");
        let (start, end) = (*self.start(), *self.end());
        // The value before the start or after the end may not exist.
        let empty = T::ZERO.forward(1)..=T::ZERO;
        if count == 0 {
            (empty, self)
        } else if count > start.steps_to(end) {
            (self, empty)
        } else {
            (start..=start.forward(count - 1), start.forward(count)..=end)
        }
    }
}
