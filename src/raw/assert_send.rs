//! A future that is known to be `Send`, so that the compiler need not look inside it.
//!
//! A recursive future contains a join whose children are that same future. Proving the join `Send`
//! from its fields would go round that circle for ever (E0275). So would proving a join to
//! be a `Future`, when it is the child of another, if that asked its own children to be `Send`.

use super::frame::{FirstPoll, Frame};
use futures::future::FusedFuture;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Invariant, so that it is never taken for a type that `new` has not checked.
pub struct AssertSend<F>(F, PhantomData<fn(F) -> F>);

// SAFETY: `new` requires `F: Send`, and the other constructors start from such a proof.
unsafe impl<F> Send for AssertSend<F> {}

impl<F: Send> AssertSend<F> {
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self {
        Self(future, PhantomData)
    }
}

impl<F: Future> AssertSend<Frame<F>> {
    /// [`Frame::first_poll`].
    #[inline(always)]
    pub(crate) fn poll_new(self, is_built: bool) -> FirstPoll<Self> {
        match self.0.first_poll(is_built) {
            Ok(output) => Ok(output),
            Err((frame, node)) => Err((Self(frame, PhantomData), node)),
        }
    }
}

/// A closure that is known to be `Send`, and to return a `Send` future.
pub struct SendClosure<C>(AssertSend<C>);

impl<C: FnOnce() -> F, F> SendClosure<C> {
    #[inline(always)]
    pub(crate) fn new(closure: C) -> Self
    where
        C: Send,
        F: Send,
    {
        Self(AssertSend::new(closure))
    }

    #[inline(always)]
    pub(crate) fn build_frame(self) -> AssertSend<Frame<F>> {
        AssertSend(Frame::build(self.0.0), PhantomData)
    }
}

impl<F: Future> Future for AssertSend<F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the field is pinned with the wrapper, which has no destructor, and is `Unpin` only
        // if the field is.
        unsafe { self.map_unchecked_mut(|this| &mut this.0) }.poll(cx)
    }
}

impl<F: FusedFuture> FusedFuture for AssertSend<F> {
    fn is_terminated(&self) -> bool {
        self.0.is_terminated()
    }
}
