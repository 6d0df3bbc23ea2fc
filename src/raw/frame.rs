//! Frames: the boxes in which the futures of a join live, so that users recurse without their own.

use super::child_waker::{InlineWaker, WakerNode};
use super::frame_cache::Block;
use super::inline_hint::poll_with_inline_hint;
use crate::sync::Arc;
use crate::sys::stack;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

/// A future up to this size is moved field by field, which lets the optimiser build it in place.
const MAX_MOVED_BY_VALUE_SIZE: usize = 1024;

/// The output of a future, or else the future and the node that its wakes reach.
pub type FirstPoll<F> = Result<<F as Future>::Output, (F, Arc<WakerNode>)>;

/// A pinned box for a future.
pub struct Frame<F>(ManuallyDrop<Block<F>>, PhantomData<F>);

// SAFETY: a frame owns its future, as a box does, and any thread can free its block.
unsafe impl<F: Send> Send for Frame<F> {}

impl<F> Unpin for Frame<F> {}

impl<F> Frame<F> {
    /// `block` must hold a live future.
    #[inline(always)]
    fn from_block(block: Block<F>) -> Self {
        Self(ManuallyDrop::new(block), PhantomData)
    }

    /// The future stays in the block, and the caller has to drop it.
    #[inline(always)]
    fn into_block(self) -> Block<F> {
        // SAFETY: the frame is not dropped, so the block moves out of it.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }

    /// Allocates first, so that the optimiser builds the future in place.
    #[inline(always)]
    pub(crate) fn build(make: impl FnOnce() -> F) -> Self {
        /// Keeps the copies of a large future out of the join's own stack frame.
        #[inline(never)]
        fn call_outlined<T>(f: impl FnOnce() -> T) -> T {
            f()
        }
        let block = Block::<F>::new(true);
        // SAFETY: the block is fresh and fits an `F`.
        let write_future = || unsafe { block.get_value_ptr().write(make()) };
        match const { size_of::<F>() <= MAX_MOVED_BY_VALUE_SIZE } {
            true => write_future(),
            false => call_outlined(write_future),
        }
        Self::from_block(block)
    }

    /// A large future moves in with no copy on the stack, even in an unoptimised build.
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self {
        let block = Block::<F>::new(false);
        // SAFETY: the block is fresh and fits an `F`, and the original is never used or dropped.
        unsafe {
            if const { size_of::<F>() <= MAX_MOVED_BY_VALUE_SIZE } {
                block.get_value_ptr().write(future);
            } else {
                block.get_value_ptr().copy_from_nonoverlapping(&raw const future, 1);
                std::mem::forget(future);
            }
        }
        Self::from_block(block)
    }
}

impl<F: Future> Frame<F> {
    /// Polls with the frame's own waker, inside a pool. A pending frame comes back with the node
    /// that its wakes reach. `is_built` says that this thread has just made it with `build`.
    #[inline(always)]
    pub(crate) fn first_poll(self, is_built: bool) -> FirstPoll<Self> {
        let block = self.into_block();
        // SAFETY: the block's waker is installed, and this call owns the block.
        let polled = unsafe {
            InlineWaker::poll(
                block.get_waker_ptr(),
                #[inline(always)]
                |cx| poll_or_drop(block.get_value_ptr(), cx, is_built),
            )
        };
        match polled {
            Ok(output) if is_built => {
                block.recycle();
                Ok(output)
            }
            Ok(output) => Ok(output),
            Err(node) => Err((Self::from_block(block), node)),
        }
    }
}

#[cfg(feature = "macros")]
impl<F: Future> Frame<F> {
    /// Polls with the caller's waker, and returns the output or else the pending frame. `is_built`
    /// is as for `first_poll`.
    #[inline(always)]
    pub(crate) fn poll_owned(
        self,
        cx: &mut Context<'_>,
        is_built: bool,
    ) -> Result<F::Output, Self> {
        let block = self.into_block();
        // SAFETY: the block holds a pinned, live future, and this call owns the block.
        let Poll::Ready(output) = (unsafe { poll_or_drop(block.get_value_ptr(), cx, is_built) })
        else {
            return Err(Self::from_block(block));
        };
        if is_built {
            block.recycle();
        }
        Ok(output)
    }
}

/// Polls a future, and drops it unless it is pending. With nothing between the two, the optimiser
/// sees that a finished future has nothing left to drop.
///
/// # Safety
/// `future` is a pinned, live future that the caller owns.
#[inline(always)]
unsafe fn poll_or_drop<F: Future>(
    future: *mut F,
    cx: &mut Context<'_>,
    is_built: bool,
) -> Poll<F::Output> {
    struct Owned<F>(*mut F);
    impl<F> Drop for Owned<F> {
        #[inline(always)]
        fn drop(&mut self) {
            // SAFETY: the future is live, and the caller gives it up.
            unsafe { self.0.drop_in_place() };
        }
    }
    let owned = Owned(future);
    // SAFETY: the future is pinned and live.
    let future = unsafe { Pin::new_unchecked(&mut *future) };
    // A recursive future that builds its children's frames itself is too large to be inlined.
    let polled = if is_built { poll_with_inline_hint(future, cx) } else { future.poll(cx) };
    let Poll::Ready(output) = polled else {
        std::mem::forget(owned);
        return Poll::Pending;
    };
    drop(owned);
    Poll::Ready(output)
}

impl<F: Future> Future for Frame<F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the future never leaves its block, and is dropped before the block is reused.
        unsafe { Pin::new_unchecked(&mut *self.0.get_value_ptr()) }.poll(cx)
    }
}

impl<F> Drop for Frame<F> {
    #[inline(always)]
    fn drop(&mut self) {
        /// Frames nest to any depth, and so do their destructors. Out of line, this also keeps the
        /// destructor of a join small enough to be inlined and folded away.
        #[inline(never)]
        unsafe fn drop_with_headroom<F>(block: Block<F>) {
            // SAFETY: the caller gives up a live future. The block is freed even if this panics.
            stack::with_headroom(|| unsafe { block.get_value_ptr().drop_in_place() });
        }
        // SAFETY: the block holds an `F`, and the frame is not used again.
        unsafe { drop_with_headroom(ManuallyDrop::take(&mut self.0)) };
    }
}
