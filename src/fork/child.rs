//! What a join accepts as a child, and the forms that a child passes through.

use crate::raw::assert_send::{AssertSend, SendClosure};
use crate::raw::child_waker::{LazyWaker, WakerNode};
use crate::raw::frame::{FirstPoll, Frame};
use crate::raw::inline_hint::poll_with_inline_hint;
use crate::sync::Arc;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

/// A child of a [`join`](crate::join()): a `Send` future, or a `Send` closure that returns one.
///
/// Children may borrow. One that borrows mutably is written `async || ..`. For a binary join a
/// closure is the cheaper form, since its future is built in place, and only when it is about to run.
///
/// `Marker` only lets the trait cover both forms; it is always inferred.
#[diagnostic::on_unimplemented(
    note = "a child is a `Send` future, or a `Send` closure that returns one, such as `async || ..`"
)]
pub trait Child<Marker>: Sized {
    /// What the child gives.
    type Output: Send;
    #[doc(hidden)]
    type Lazy: LazyChild<Output = Self::Output>;
    #[doc(hidden)]
    fn into_lazy_child(self) -> Self::Lazy;
    #[doc(hidden)]
    type Heap: HeapChild<Output = Self::Output>;
    #[doc(hidden)]
    fn into_heap_child(self) -> Self::Heap;
}

/// A child that has not been polled. It does not hold its future by value, or a recursive future
/// would contain itself.
pub trait LazyChild: Send {
    type Output: Send;
    /// A [`Frame`], or a thin wrapper of one.
    type Future: Future<Output = Self::Output> + Send + Unpin;
    fn into_future(self) -> Self::Future;
    /// Builds the future and polls it. A pending child comes back with the node that its wakes reach.
    fn first_poll(self) -> FirstPoll<Self::Future>;
}

/// A child of a join that keeps its children on the heap. There a future needs no frame, and is
/// polled in place.
pub trait HeapChild: Future<Output: Send> + Send {
    /// Like `poll` with a waker of its own. A pending child comes with the node that its wakes reach.
    fn first_poll(self: Pin<&mut Self>) -> Result<Self::Output, Arc<WakerNode>>;
}

pub struct IsFuture;
pub struct IsClosure;

impl<F: Future<Output: Send> + Send> Child<IsFuture> for F {
    type Output = F::Output;
    type Lazy = AssertSend<Frame<F>>;
    type Heap = AssertSend<F>;

    #[inline(always)]
    fn into_lazy_child(self) -> Self::Lazy {
        AssertSend::new(Frame::new(self))
    }

    #[inline(always)]
    fn into_heap_child(self) -> Self::Heap {
        AssertSend::new(self)
    }
}

impl<F: Future<Output: Send>> LazyChild for AssertSend<Frame<F>> {
    type Output = F::Output;
    type Future = Self;

    #[inline(always)]
    fn into_future(self) -> Self {
        self
    }

    #[inline(always)]
    fn first_poll(self) -> FirstPoll<Self::Future> {
        self.poll_new(false)
    }
}

impl<F: Future<Output: Send>> HeapChild for AssertSend<F> {
    #[inline(always)]
    fn first_poll(self: Pin<&mut Self>) -> Result<F::Output, Arc<WakerNode>> {
        LazyWaker::poll(
            #[inline(always)]
            |cx| poll_with_inline_hint(self, cx),
        )
    }
}

impl<C: FnOnce() -> F + Send, F: Future<Output: Send> + Send> Child<IsClosure> for C {
    type Output = F::Output;
    type Lazy = SendClosure<C>;
    type Heap = PendingChild<SendClosure<C>>;

    #[inline(always)]
    fn into_lazy_child(self) -> SendClosure<C> {
        SendClosure::new(self)
    }

    #[inline(always)]
    fn into_heap_child(self) -> Self::Heap {
        PendingChild::Unstarted(SendClosure::new(self))
    }
}

impl<C: FnOnce() -> F, F: Future<Output: Send>> LazyChild for SendClosure<C> {
    type Output = F::Output;
    type Future = AssertSend<Frame<F>>;

    #[inline(always)]
    fn into_future(self) -> Self::Future {
        self.build_frame()
    }

    #[inline(always)]
    fn first_poll(self) -> FirstPoll<Self::Future> {
        self.into_future().poll_new(true)
    }
}

/// A [`LazyChild`] as a future.
pub enum PendingChild<L: LazyChild> {
    Unstarted(L),
    Suspended(L::Future),
    /// It has finished or panicked in its first poll.
    Done,
}

impl<L: LazyChild> PendingChild<L> {
    #[inline(always)]
    fn take_unstarted(&mut self) -> L {
        match mem::replace(self, Self::Done) {
            Self::Unstarted(child) => child,
            _ => unreachable!("a child is started once"),
        }
    }
}

/// The future is pinned in its frame.
impl<L: LazyChild> Unpin for PendingChild<L> {}

impl<L: LazyChild> Future for PendingChild<L> {
    type Output = L::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<L::Output> {
        loop {
            match &mut *self {
                Self::Suspended(frame) => return Pin::new(frame).poll(cx),
                child => *child = Self::Suspended(child.take_unstarted().into_future()),
            }
        }
    }
}

impl<L: LazyChild> HeapChild for PendingChild<L> {
    #[inline(always)]
    fn first_poll(mut self: Pin<&mut Self>) -> Result<L::Output, Arc<WakerNode>> {
        match self.take_unstarted().first_poll() {
            Ok(output) => Ok(output),
            Err((frame, node)) => {
                *self = Self::Suspended(frame);
                Err(node)
            }
        }
    }
}
