//! A waker for each child of a join, allocated only when somebody clones or wakes it.
//!
//! A first poll borrows a [`LazyWaker`] from the stack or from its frame. Its clones point at a
//! counted [`WakerNode`] on the heap and never into a stack or a frame, so they may outlive the
//! join, or a leak of it.

use super::lazy_arc::LazyArc;
use crate::instrument::runtime::has_deferred_wake;
use crate::sync::{AcqRel, Arc, AtomicU8, Relaxed};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::OnceLock;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

/// Where the wakes of a suspended child go.
pub(crate) trait Parent: Send + Sync {
    /// Records that a child was woken. Returns the waker that must hear of it next, if any.
    fn child_woken(self: std::sync::Arc<Self>, key: usize) -> Option<Waker>;
}

const WOKEN: u8 = 1;
/// The child has returned `Pending` and is not being polled.
const IDLE: u8 = 2;
const PREEMPTED: u8 = 4;

/// Why a child needs another poll.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WakeKind {
    Woken,
    /// It is unstarted, or a join in it yielded. No event is waiting for it.
    Preempted,
}

/// The wake state of one child. Whoever sets the second of `WOKEN` and `IDLE` queues the child as
/// woken, so that happens once for each suspension, and never after the child has finished.
pub struct WakerNode {
    state: AtomicU8,
    parent: OnceLock<(std::sync::Arc<dyn Parent>, usize)>,
}

impl WakerNode {
    pub(crate) fn new() -> Self {
        Self { state: AtomicU8::new(0), parent: OnceLock::new() }
    }

    /// Creates the node of a child that needs its first poll.
    pub(crate) fn new_queued(kind: WakeKind) -> Arc<Self> {
        let state = if kind == WakeKind::Woken { WOKEN } else { PREEMPTED };
        Arc::new(Self { state: AtomicU8::new(state), parent: OnceLock::new() })
    }

    /// Names the child's parent. It must come before the first `suspend`.
    pub(crate) fn attach(&self, parent: std::sync::Arc<dyn Parent>, key: usize) {
        self.parent.get_or_init(|| (parent, key));
    }

    /// Call before each poll but the first.
    pub(crate) fn resume(&self) {
        // Pairs with `wake`, so that the poll sees what every earlier waker wrote.
        self.state.swap(0, AcqRel);
    }

    /// Call after `Pending`. If the child was woken meanwhile, the caller queues it.
    #[must_use]
    pub(crate) fn suspend(&self) -> Option<WakeKind> {
        if has_deferred_wake() {
            self.state.fetch_or(WOKEN, Relaxed);
        }
        // Pairs with `wake_parent`, which then finds the parent.
        let state = self.state.fetch_or(IDLE, AcqRel);
        match state & WOKEN {
            0 => (state & PREEMPTED != 0).then_some(WakeKind::Preempted),
            _ => Some(WakeKind::Woken),
        }
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.state.load(Relaxed) & WOKEN != 0
    }

    /// Climbs in a loop, since joins nest deeper than the waking thread's stack may allow.
    fn wake(&self) {
        let mut next = self.wake_parent();
        while let Some(waker) = next {
            if !ptr::eq(waker.vtable(), &NODE) {
                return waker.wake();
            }
            // SAFETY: a waker with this table owns a count of the node that it points at.
            next = unsafe { &*waker.data().cast::<WakerNode>() }.wake_parent();
        }
    }

    fn wake_parent(&self) -> Option<Waker> {
        // Pairs with `resume` and `suspend`.
        if self.state.fetch_or(WOKEN, AcqRel) & (WOKEN | IDLE) != IDLE {
            return None;
        }
        let (parent, key) = self.parent.get()?;
        parent.clone().child_woken(*key)
    }
}

/// Whether `waker` belongs to the first poll of a child, or of `block_on`.
#[inline(always)]
pub(crate) fn is_first_poll_waker(waker: &Waker) -> bool {
    ptr::eq(waker.vtable(), &LAZY)
}

/// Whether `waker` belongs to a child, or to `block_on`.
#[inline(always)]
pub(crate) fn is_child_waker(waker: &Waker) -> bool {
    is_first_poll_waker(waker) || ptr::eq(waker.vtable(), &NODE)
}

/// Wakes `waker`. If it is that of a child which is being polled, the child is queued as
/// [`WakeKind::Preempted`].
pub(crate) fn wake_preempted(waker: &Waker) {
    if !is_child_waker(waker) {
        return waker.wake_by_ref();
    }
    let clone = waker.clone();
    // SAFETY: a clone of a child's waker has the `NODE` table, and owns a count of its node.
    let node = unsafe { &*clone.data().cast::<WakerNode>() };
    if node.state.fetch_or(PREEMPTED, Relaxed) & IDLE != 0 {
        node.wake();
    }
}

pub(crate) fn create_waker(node: Arc<WakerNode>) -> Waker {
    // SAFETY: the raw waker owns one count, as `NODE` expects, and a node is `Send + Sync`.
    unsafe { Waker::from_raw(create_raw_waker(node)) }
}

/// Lends `poll` a waker for `node`, without changing its reference count.
#[inline]
pub(crate) fn with_node_context<R>(
    node: &Arc<WakerNode>,
    poll: impl FnOnce(&mut Context<'_>) -> R,
) -> R {
    // SAFETY: the waker stands for the count of `node`. It is only lent, and for less time than
    // `node` is, so it is never woken by value or dropped.
    let waker = ManuallyDrop::new(unsafe { Waker::new(Arc::as_ptr(node).cast(), &NODE) });
    poll(&mut Context::from_waker(&waker))
}

fn create_raw_waker(node: Arc<WakerNode>) -> RawWaker {
    RawWaker::new(Arc::into_raw(node).cast(), &NODE)
}

/// # Safety
/// `data` belongs to a live waker with the `NODE` table. The result stands for that waker's count.
unsafe fn borrow_node(data: *const ()) -> ManuallyDrop<Arc<WakerNode>> {
    // SAFETY: `create_raw_waker` made the pointer.
    ManuallyDrop::new(unsafe { Arc::from_raw(data.cast()) })
}

static NODE: RawWakerVTable = RawWakerVTable::new(
    // SAFETY: the waker is borrowed, and keeps its count.
    |data| create_raw_waker(Arc::clone(&*unsafe { borrow_node(data) })),
    // SAFETY: the waker is consumed, and gives up its count.
    |data| ManuallyDrop::into_inner(unsafe { borrow_node(data) }).wake(),
    // SAFETY: the waker is borrowed, and keeps its count.
    |data| unsafe { borrow_node(data) }.wake(),
    // SAFETY: the waker is consumed, and gives up its count.
    |data| drop(ManuallyDrop::into_inner(unsafe { borrow_node(data) })),
);

/// The waker of a child's first poll.
pub(crate) struct LazyWaker(LazyArc<WakerNode>);

impl LazyWaker {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(LazyArc::new())
    }

    #[inline(always)]
    pub(crate) fn with_context<R>(&self, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
        // SAFETY: the waker is only lent, and for less time than `self` is, so it is never woken
        // by value or dropped. Other threads may use the loan: `LazyArc` is `Sync`.
        let waker = ManuallyDrop::new(unsafe { Waker::new(ptr::from_ref(self).cast(), &LAZY) });
        poll(&mut Context::from_waker(&waker))
    }

    /// Performs a first poll. A pending future comes with the node that its wakes reach.
    #[inline(always)]
    pub(crate) fn poll<T>(
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Result<T, Arc<WakerNode>> {
        let mut lazy = Self::new();
        let Poll::Ready(output) = lazy.with_context(poll) else {
            std::hint::cold_path();
            return Err(lazy.take_node());
        };
        Ok(output)
    }

    /// Removes the node that a poll has created, or else returns a new one.
    #[cold]
    #[inline(never)]
    fn take_node(&mut self) -> Arc<WakerNode> {
        self.0.take().unwrap_or_else(|| Arc::new(WakerNode::new()))
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn get_node(&self) -> Arc<WakerNode> {
        self.0.get_or_init(WakerNode::new)
    }
}

/// A [`LazyWaker`] that is stored beside its `Waker`, so that lending it costs no store. Between
/// polls it has no node, and needs no destructor.
pub(super) struct InlineWaker {
    lazy: LazyWaker,
    waker: ManuallyDrop<Waker>,
}

impl InlineWaker {
    /// # Safety
    /// `this` is valid for writes, and the value is never moved.
    pub(super) unsafe fn install(this: *mut Self) {
        // SAFETY: `waker` refers to `lazy`, and only `poll` lends it out.
        unsafe {
            (&raw mut (*this).lazy).write(LazyWaker::new());
            let waker = Waker::new((&raw const (*this).lazy).cast(), &LAZY);
            (&raw mut (*this).waker).write(ManuallyDrop::new(waker));
        }
    }

    /// Lends the waker to one poll. A pending future comes with the node that its wakes reach.
    ///
    /// # Safety
    /// `this` is installed, and nothing else uses it during the call.
    #[inline(always)]
    pub(super) unsafe fn poll<T>(
        this: *mut Self,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Result<T, Arc<WakerNode>> {
        struct ResetOnDrop(*mut InlineWaker);
        impl Drop for ResetOnDrop {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: the waker is installed, and the poll that borrowed it has ended.
                unsafe { InlineWaker::reset(self.0) };
            }
        }
        let reset = ResetOnDrop(this);
        // SAFETY: the waker is installed. The context is fresh, since a future may overwrite it.
        let Poll::Ready(output) = poll(&mut Context::from_waker(unsafe { &(*this).waker })) else {
            std::hint::cold_path();
            std::mem::forget(reset);
            // SAFETY: the waker is installed, and the poll that borrowed it has ended.
            return Err(unsafe { Self::take_node(this) });
        };
        drop(reset);
        Ok(output)
    }

    /// Drops the node, if the poll created one.
    ///
    /// # Safety
    /// As for `poll`.
    #[inline(always)]
    unsafe fn reset(this: *mut Self) {
        #[cold]
        #[inline(never)]
        unsafe fn drop_node(this: *mut InlineWaker) {
            // SAFETY: the caller has the same obligations.
            drop(unsafe { InlineWaker::take_node(this) });
        }
        // SAFETY: the waker is installed, and nothing else uses it.
        unsafe {
            if (*this).lazy.0.is_initialized() {
                std::hint::cold_path();
                drop_node(this);
            }
        }
    }

    /// [`LazyWaker::take_node`].
    ///
    /// # Safety
    /// As for `poll`.
    #[cold]
    #[inline(never)]
    unsafe fn take_node(this: *mut Self) -> Arc<WakerNode> {
        // SAFETY: the node has one owner, since `install` overwrites the original.
        let mut lazy = unsafe {
            let lazy = (&raw const (*this).lazy).read();
            Self::install(this);
            lazy
        };
        lazy.take_node()
    }
}

static LAZY: RawWakerVTable = RawWakerVTable::new(
    // SAFETY: such a waker is only ever lent, and the `LazyWaker` outlives the loan.
    |data| create_raw_waker(unsafe { &*data.cast::<LazyWaker>() }.get_node()),
    |_| unreachable!("a borrowed waker is never owned"),
    // SAFETY: as for the clone.
    |data| unsafe { &*data.cast::<LazyWaker>() }.0.get_ref_or_init(WakerNode::new).wake(),
    |_| unreachable!("a borrowed waker is never owned"),
);
