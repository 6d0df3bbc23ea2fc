//! What the expansion of `#[tines::recursive]` calls. It is not public API.

use super::assert_send::AssertSend;
use super::frame::Frame;
use crate::sys::stack;
use futures::future::FusedFuture;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Calls an async closure by value, so that its future owns the captures.
#[inline(always)]
pub fn call_inline<F: Future>(create_body: impl FnOnce() -> F) -> F {
    create_body()
}

/// The first poll builds the future of `create_body` in a frame.
#[inline(always)]
pub fn call_in_frame<C, F>(create_body: C) -> impl Future<Output = F::Output> + Send
where
    C: FnOnce() -> F + Send,
    F: Future + Send,
{
    AssertSend::new(Recursive::Unstarted(create_body))
}

/// The result of a function named `join` or `try_join`, which may belong to another crate.
///
/// Method resolution prefers the inherent `ensure_indirection`, whose bound this crate's joins
/// satisfy. A join that holds a recursive future by value does not, and gets [`ForeignJoin`]'s.
pub struct NamedJoin<F>(pub F);

impl<F: FusedFuture> NamedJoin<F> {
    /// Returns the join, whose children are in frames already.
    #[inline(always)]
    pub fn ensure_indirection(self) -> F {
        self.0
    }
}

/// See [`NamedJoin`].
pub trait ForeignJoin<F> {
    /// Boxes the join.
    fn ensure_indirection(self) -> Pin<Box<F>>;
}

impl<F> ForeignJoin<F> for NamedJoin<F> {
    fn ensure_indirection(self) -> Pin<Box<F>> {
        Box::pin(self.0)
    }
}

enum Recursive<C, F> {
    Unstarted(C),
    Suspended(Frame<F>),
    Done,
}

/// The body is pinned in its frame, not here.
impl<C, F> Unpin for Recursive<C, F> {}

impl<C: FnOnce() -> F, F: Future> Future for Recursive<C, F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        match stack::has_headroom() {
            true => self.poll_body(cx),
            false => stack::grow_stack_within_limit(stack::SEGMENT_SIZE, || self.poll_body(cx)),
        }
    }
}

impl<C: FnOnce() -> F, F: Future> Recursive<C, F> {
    #[inline(always)]
    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<F::Output> {
        let (frame, is_built) = match mem::replace(self, Self::Done) {
            Self::Unstarted(create_body) => (Frame::build(create_body), true),
            Self::Suspended(frame) => (frame, false),
            Self::Done => panic!("recursive function polled after it finished"),
        };
        match frame.poll_owned(cx, is_built) {
            Ok(output) => Poll::Ready(output),
            Err(frame) => {
                *self = Self::Suspended(frame);
                Poll::Pending
            }
        }
    }
}
