//! A box whose destructor stays out of line.
//!
//! A join's destructor is part of every future that awaits one. Kept this small, it is inlined and
//! then folded away, since the compiler can see that a finished join holds nothing.

use std::mem::ManuallyDrop;

pub(crate) struct ColdBox<T>(ManuallyDrop<Box<T>>);

impl<T> ColdBox<T> {
    #[inline(always)]
    pub(crate) fn new(value: Box<T>) -> Self {
        Self(ManuallyDrop::new(value))
    }

    #[inline(always)]
    pub(crate) fn into_inner(self) -> Box<T> {
        // SAFETY: the wrapper is never used or dropped after this.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T> std::ops::Deref for ColdBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for ColdBox<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn out_of_line<T>(_: Box<T>) {}
        // SAFETY: the wrapper is never used after this.
        out_of_line(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}
