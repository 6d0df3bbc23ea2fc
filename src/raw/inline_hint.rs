//! A way to tell the optimiser that a poll is worth inlining, from the caller's side.
//!
//! The futures of async blocks cannot be marked `#[inline]`. LLVM raises its inlining budget for a
//! call that it expects to run many times for each run of the caller, so this puts the poll in a
//! loop that looks long and never repeats. The benchmark rows `join/*` depend on it.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

#[inline(always)]
pub(crate) fn poll_with_inline_hint<F: Future>(
    mut future: Pin<&mut F>,
    cx: &mut Context<'_>,
) -> Poll<F::Output> {
    let repeats = Cell::new(false);
    loop {
        // A call might reach `repeats` through this array. Once the poll is inlined, the optimiser
        // sees that it does not, and removes the loop.
        let mut lent = [(Context::from_waker(cx.waker()), &repeats)];
        let polled = future.as_mut().poll(&mut lent[0].0);
        if !repeats.get() {
            std::hint::cold_path();
            return polled;
        }
        // Unreachable, and cheaper to compile than a drop.
        std::mem::forget(polled);
    }
}
