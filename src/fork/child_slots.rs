//! Any number of children of one type, polled in parallel.
//!
//! Each child is polled in its slot of one buffer, where its output then replaces it. Long ranges of slots are
//! halved. In a short range, the remaining slots are a fork while each child has its first poll. A
//! yield defers whole ranges, so it costs a few entries however many children are unstarted.

use super::child::{Child, HeapChild};
use super::first_poll::LazyChildSet;
use super::join_future::{Join, SuspendedJoin};
use super::suspended::SuspendedChildren;
use crate::panic;
use crate::raw::slice_ptr::SlicePtr;
use crate::scheduler::current::WorkerContext;
use crate::scheduler::fork::{ForkOutcome, fork, offer_fork};
use crate::scheduler::global;
use crate::scheduler::preemption::should_yield;
use crate::sys::stack;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{ptr, slice};

/// A fork that is renewed for each quick child never waits long enough to be stolen, so longer
/// ranges are halved first. This many children hide the cost of a halving.
const MAX_SEQUENTIAL_LEN: usize = 16;

/// The outputs reuse the children's buffer. Up to this many spare bytes are not worth a `realloc`.
const MAX_SPARE_BYTES: usize = 2048;

enum ChildSlot<L: HeapChild> {
    /// Once it has been polled, a `StartedSlot` owns it.
    Child(L),
    Empty,
    Finished(L::Output),
}

/// The slot of a pinned child. Dropping it drops the child in place, unless that has finished.
struct StartedSlot<L: HeapChild>(SlicePtr<ChildSlot<L>>);

impl<L: HeapChild> StartedSlot<L> {
    #[inline(always)]
    fn get_child(&mut self) -> Pin<&mut L> {
        let [ChildSlot::Child(child)] = self.0.get() else {
            unreachable!("the child has finished")
        };
        // SAFETY: the slot stays in place until `self` is dropped, and by then the child has been
        // dropped where it is.
        unsafe { Pin::new_unchecked(child) }
    }

    #[inline(always)]
    fn store_output(&mut self, output: L::Output) {
        self.0.get()[0] = ChildSlot::Finished(output);
    }
}

impl<L: HeapChild> Drop for StartedSlot<L> {
    #[inline(always)]
    fn drop(&mut self) {
        if let [slot @ ChildSlot::Child(_)] = self.0.get() {
            *slot = ChildSlot::Empty;
        }
    }
}

/// Unstarted slots in a fork. If a panic withdraws the fork, it drops their children at once: the
/// join still waits for its thieves, which may be blocked on what those children own.
struct UnstartedGuard<'a, L: HeapChild>(&'a mut [ChildSlot<L>]);

impl<'a, L: HeapChild> UnstartedGuard<'a, L> {
    #[inline(always)]
    fn into_slots(self) -> &'a mut [ChildSlot<L>] {
        mem::take(&mut ManuallyDrop::new(self).0)
    }
}

impl<L: HeapChild> Drop for UnstartedGuard<'_, L> {
    #[cold]
    fn drop(&mut self) {
        for slot in &mut *self.0 {
            if let Err(payload) = panic::catch(|| *slot = ChildSlot::Empty) {
                global::get_panic_sink().report(payload);
            }
        }
    }
}

/// The children of `join_all` before its first poll.
pub(super) struct UnstartedSlots<L: HeapChild>(Vec<ChildSlot<L>>);

impl<L: HeapChild> UnstartedSlots<L> {
    /// Takes all the children now, so that the future holds neither them nor the iterator by value.
    #[inline(always)]
    pub(super) fn new<C: Child<M>, M>(
        children: impl IntoIterator<Item = C>,
        wrap_child: impl Fn(C::Heap) -> L,
    ) -> Self {
        /// Not inlined, to keep the caller's future small.
        #[inline(never)]
        fn collect_slots<T>(slots: impl Iterator<Item = T>) -> Vec<T> {
            slots.collect()
        }
        let create_slot = |child: C| ChildSlot::Child(wrap_child(child.into_heap_child()));
        Self(collect_slots(children.into_iter().map(create_slot)))
    }
}

impl<L: HeapChild> Drop for UnstartedSlots<L> {
    /// Unstarted joins may own one another to any depth.
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn drop_with_headroom<T>(slots: T) {
            stack::with_headroom(|| drop(slots));
        }
        drop_with_headroom(mem::take(&mut self.0));
    }
}

/// A vector, since moving a box would invalidate the pointers to its slots.
pub(super) struct ChildSlots<L: HeapChild>(Vec<ChildSlot<L>>);

impl<L: HeapChild> ChildSlots<L> {
    /// In order, with `None` for a child that did not finish.
    #[inline(always)]
    pub(super) fn into_outputs(self) -> impl Iterator<Item = Option<L::Output>> {
        self.0.into_iter().map(|slot| match slot {
            ChildSlot::Finished(output) => Some(output),
            _ => None,
        })
    }

    /// Every child must have finished.
    #[inline(always)]
    pub(super) fn collect<T>(self, unwrap: impl Fn(L::Output) -> T) -> Vec<T> {
        let take_output = |slot| match slot {
            ChildSlot::Finished(output) => unwrap(output),
            unfinished => {
                // Dropping it would make the optimiser copy every slot to the stack.
                mem::forget(unfinished);
                unreachable!("every child has finished")
            }
        };
        let mut outputs: Vec<T> = self.0.into_iter().map(take_output).collect();
        if (outputs.capacity() - outputs.len()) * size_of::<T>() > MAX_SPARE_BYTES {
            outputs.shrink_to_fit();
        }
        outputs
    }
}

impl<L: HeapChild> Join for UnstartedSlots<L> {
    type Child = PendingSlots<L>;
    type Partial = ChildSlots<L>;
    type Output = ChildSlots<L>;

    #[inline(always)]
    fn start(self, worker: &WorkerContext<'_>) -> Result<Self::Output, Box<SuspendedJoin<Self>>> {
        let mut slots = ChildSlots(mem::take(&mut ManuallyDrop::new(self).0));
        // SAFETY: `SuspendedJoin` passes the slots only to `store_output`, which ignores them,
        // until it has dropped the children.
        match unsafe { start_range(worker, &mut slots.0, false) } {
            None => Ok(slots),
            Some(children) => Err(SuspendedJoin::new(*children, slots)),
        }
    }

    fn store_output(_slots: &mut ChildSlots<L>, (): ()) {}

    #[inline(always)]
    fn into_partial(slots: ChildSlots<L>) -> ChildSlots<L> {
        slots
    }

    #[inline(always)]
    fn into_output(slots: ChildSlots<L>) -> ChildSlots<L> {
        slots
    }
}

/// An entry of the child set. It writes its outputs to its slots.
pub(super) struct PendingSlots<L: HeapChild>(PendingState<L>);

enum PendingState<L: HeapChild> {
    Child(StartedSlot<L>),
    Deferred(DeferredRange<L>),
    /// What remains of a deferred range after its first poll. Its ranges are shorter, so few nest.
    Nested(Box<SuspendedChildren<PendingSlots<L>>>),
}

/// Unstarted slots. Dropping it drops their children, as the cancellation of any idle child does.
struct DeferredRange<L: HeapChild>(Option<SlicePtr<ChildSlot<L>>>);

impl<L: HeapChild> Drop for DeferredRange<L> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|slots| drop(UnstartedGuard(slots.get())));
    }
}

impl<L: HeapChild> Unpin for PendingSlots<L> {}

impl<L: HeapChild> Future for PendingSlots<L> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.0 {
            PendingState::Child(slot) => {
                slot.get_child().poll(cx).map(|output| slot.store_output(output))
            }
            PendingState::Deferred(range) => {
                let start = |worker: &WorkerContext<'_>| {
                    let mut slots = range.0.take().expect("a deferred range is polled once");
                    // SAFETY: the children replace `slots` as the only users of the range.
                    unsafe { start_range(worker, slots.get(), true) }
                };
                let Some(mut children) = global::with_worker(start) else {
                    return Poll::Ready(());
                };
                let polled = children.poll_completion(cx.waker(), drop);
                self.0 = PendingState::Nested(children);
                polled
            }
            PendingState::Nested(children) => {
                global::with_worker(|worker| children.poll_ready(worker));
                children.poll_completion(cx.waker(), drop)
            }
        }
    }
}

type Children<'a, L> = LazyChildSet<'a, PendingSlots<L>>;

/// Gives each child its first poll, or defers it; with `must_progress`, not the first child.
///
/// # Safety
/// `slots` stay in place, and nothing else accesses them, until the result is dropped.
#[inline(always)]
unsafe fn start_range<L: HeapChild>(
    worker: &WorkerContext<'_>,
    slots: &mut [ChildSlot<L>],
    must_progress: bool,
) -> Option<Box<SuspendedChildren<PendingSlots<L>>>> {
    LazyChildSet::run(
        worker,
        #[inline(always)]
        |children| match slots.len() {
            ..=MAX_SEQUENTIAL_LEN => start_sequentially(worker, children, slots, must_progress),
            _ => start_halves(worker, children, slots, must_progress, false),
        },
        |()| None,
        |(), children| Some(Box::new(children)),
    )
}

/// A thief passes `is_stolen` to halve even a short range, so that its victim can steal half back.
#[inline(never)]
fn start_halves<L: HeapChild>(
    worker: &WorkerContext<'_>,
    children: &Children<'_, L>,
    slots: &mut [ChildSlot<L>],
    must_progress: bool,
    is_stolen: bool,
) {
    if slots.len() <= if is_stolen { 1 } else { MAX_SEQUENTIAL_LEN } {
        return start_sequentially(worker, children, slots, must_progress);
    }
    if !must_progress && should_yield(worker) {
        return defer_range(children, slots);
    }
    let (first, second) = slots.split_at_mut((slots.len() + usize::from(is_stolen)) / 2);
    let second = UnstartedGuard(second);
    fork(
        worker,
        Some(children),
        |worker| start_halves(worker, children, first, must_progress, false),
        move |worker| start_halves(worker, children, second.into_slots(), false, false),
    );
}

#[inline(always)]
fn start_sequentially<L: HeapChild>(
    worker: &WorkerContext<'_>,
    children: &Children<'_, L>,
    mut slots: &mut [ChildSlot<L>],
    mut must_progress: bool,
) {
    while !slots.is_empty() {
        if should_yield(worker) && !must_progress {
            return defer_range(children, slots);
        }
        must_progress = false;
        let (slot, rest) = slots.split_first_mut().expect("`slots` is not empty");
        if rest.is_empty() {
            return start_child(children, slot);
        }
        let ((), outcome) = offer_fork(
            worker,
            Some(children),
            #[inline(always)]
            |_| start_child(children, slot),
            UnstartedGuard(rest),
            move |rest, worker| start_halves(worker, children, rest.into_slots(), false, true),
        );
        let ForkOutcome::Withdrawn(rest) = outcome else { return };
        slots = rest.into_slots();
    }
}

#[inline(always)]
fn start_child<L: HeapChild>(children: &Children<'_, L>, slot: &mut ChildSlot<L>) {
    let position = get_position(slot);
    // SAFETY: no other entry gets this slot, and the caller of `start_range` does not access it.
    let mut slot = StartedSlot(unsafe { SlicePtr::new(slice::from_mut(slot)) });
    match slot.get_child().first_poll() {
        Ok(output) => {
            slot.store_output(output);
            // It has no child left to drop.
            mem::forget(slot);
        }
        Err(node) => {
            children.add_suspended(position, node, || PendingSlots(PendingState::Child(slot)))
        }
    }
}

#[cold]
#[inline(never)]
fn defer_range<L: HeapChild>(children: &Children<'_, L>, slots: &mut [ChildSlot<L>]) {
    let position = get_position(&slots[0]);
    // SAFETY: no other entry gets these slots, and the caller of `start_range` does not access them.
    let range = DeferredRange(Some(unsafe { SlicePtr::new(slots) }));
    children.defer(position, PendingSlots(PendingState::Deferred(range)));
}

/// Addresses are in input order, which is all that the child set requires of positions.
#[inline(always)]
fn get_position<L: HeapChild>(slot: &ChildSlot<L>) -> usize {
    ptr::from_ref(slot).addr()
}
