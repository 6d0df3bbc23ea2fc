//! The real child set, ready queue and access gate, against wakes, helpers and cancellation.
//!
//! Only the scheduler is substituted: a helper request sets a flag, and a model thread serves it.

use super::{NonAtomicCounter, explore, spawn};
use crate::context::cancel_flag::{CancelFlag, CancelScope};
use crate::context::cancel_token::{CancelLevel, CancelToken};
use crate::fork::access_gate::{AccessGate, Owner};
use crate::fork::child_set::{ChildSet, Children, PollResult, Progress};
use crate::fork::join_shared::{JoinOwner, JoinShared};
use crate::raw::child_waker::{LazyWaker, WakeKind, WakerNode, create_waker};
use crate::sync::latch::Latch;
use crate::sync::parker::Parker;
use crate::sync::{AtomicBool, Relaxed};
use loom::thread::{self, JoinHandle};
use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

const OWNER_ID: usize = 0;
const HELPER_ID: usize = 1;

/// A flag that one thread waits for. It orders nothing by itself.
struct Signal {
    is_set: AtomicBool,
    parker: Parker,
}

impl Signal {
    fn new() -> Arc<Self> {
        Arc::new(Self { is_set: AtomicBool::new(false), parker: Parker::new() })
    }

    fn take(&self) -> bool {
        self.is_set.swap(false, Relaxed)
    }

    fn wait(&self) {
        while !self.take() {
            self.parker.park();
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.is_set.swap(true, Relaxed);
        self.parker.unpark();
    }
}

fn wait_for_latch(latch: &Latch, parker: &Parker) {
    while latch.register_waiter(OWNER_ID) {
        parker.park();
    }
}

/// Stands for memory that a child borrows.
#[derive(Default)]
struct Borrowed {
    /// Written by each poll and by the drop, and by the owner between its polls.
    frame: NonAtomicCounter,
    /// Only the wake orders it with the poll.
    has_event: AtomicBool,
    drop_count: Cell<usize>,
}

/// Waits for one event.
struct Child(Arc<Borrowed>);

// SAFETY: loom runs one thread at a time, and reports any race on `frame`.
unsafe impl Send for Child {}

impl Future for Child {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _cx: &mut Context<'_>) -> Poll<()> {
        self.0.frame.increment();
        if self.0.has_event.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.0.frame.increment();
        self.0.drop_count.update(|count| count + 1);
    }
}

struct ModelOwner;

#[derive(Clone, Copy)]
struct JoinRef<'a>(&'a Join);

// SAFETY: as for `Child`.
unsafe impl Send for JoinRef<'_> {}

impl Owner for ModelOwner {
    type Ref<'a> = JoinRef<'a>;

    fn shorten<'a>(owner: JoinRef<'static>) -> JoinRef<'a> {
        owner
    }
}

impl JoinOwner for ModelOwner {
    type Request = Arc<Signal>;

    fn create_request(owner: JoinRef<'_>, _is_cancelled: bool) -> Option<(Arc<Signal>, bool)> {
        Some((owner.0.helper_request.clone(), false))
    }

    fn send_request(request: Arc<Signal>, _shared: Arc<JoinShared<Self>>) {
        request.wake();
    }

    fn unpark_if_unserved(owner: JoinRef<'_>) {
        owner.0.helper_request.wake_by_ref();
    }
}

struct Join {
    set: ChildSet<Child, ModelOwner>,
    borrowed: Vec<Arc<Borrowed>>,
    token: Arc<CancelToken>,
    task: Arc<Signal>,
    helper_request: Arc<Signal>,
}

impl Join {
    /// Creates a join whose gate is closed.
    fn new(child_count: usize) -> Arc<Self> {
        Arc::new(Self {
            set: ChildSet::new(),
            borrowed: (0..child_count).map(|_| Arc::default()).collect(),
            token: Arc::default(),
            task: Signal::new(),
            helper_request: Signal::new(),
        })
    }

    fn open(&self) {
        // SAFETY: every model closes the gate before it drops the join.
        unsafe { self.set.shared.open(JoinRef(self), Some(self.token.clone())) };
    }

    /// Adds a child whose first poll returned `Pending`.
    fn add_idle_child(&self, index: usize, lazy: &LazyWaker) {
        self.set.add(index, Child(self.borrowed[index].clone()), lazy.get_node());
    }

    /// Adds a child, and starts a thread that wakes it and then runs `after_wake`.
    fn start_child(self: &Arc<Self>, index: usize, after_wake: fn(&Self)) -> JoinHandle<()> {
        let lazy = LazyWaker::new();
        let waker = lazy.with_context(|cx| cx.waker().clone());
        let waking_thread = spawn(self, move |join| {
            join.borrowed[index].has_event.store(true, Relaxed);
            waker.wake();
            after_wake(join);
        });
        self.add_idle_child(index, &lazy);
        waking_thread
    }

    fn poll_queued(&self) {
        let is_cancelled = || self.token.get_level() == CancelLevel::Drop;
        while self.set.poll_next(false, &is_cancelled) != PollResult::NotPolled {}
    }

    fn run_helper(&self) {
        let help = |join: JoinRef<'_>, _| {
            join.0.poll_queued();
            join.0.set.drop_idle(&|| ());
        };
        if self.set.shared.run_helper(HELPER_ID, true, |_| true, help).is_some() {
            self.task.parker.unpark();
        }
    }

    fn help_if_requested(&self) {
        if self.helper_request.take() {
            self.run_helper();
        }
    }

    /// Ends a poll. From here on, the owner may access whatever the children borrow.
    fn close(&self, waker: &Waker) -> Progress {
        self.set.shared.close(|latch| wait_for_latch(latch, &self.task.parker));
        self.borrowed.iter().for_each(|borrowed| borrowed.frame.increment());
        let (_, progress) = self.set.take_outputs();
        if progress == Progress::Pending {
            self.set.shared.register_waker(waker);
        }
        progress
    }

    /// Ends the first poll, and polls again after each wake of the task.
    fn run_to_completion(&self) {
        while self.close(&self.task.clone().into()) != Progress::Finished {
            self.task.wait();
            self.open();
            self.poll_queued();
        }
    }

    /// Drops the join's children, and checks that each was dropped once.
    fn clear(&self) {
        assert!(self.set.clear().is_empty());
        for borrowed in &self.borrowed {
            borrowed.frame.increment();
            assert_eq!(borrowed.drop_count.get(), 1);
        }
    }
}

fn create_open_join(child_count: usize) -> Arc<Join> {
    let join = Join::new(child_count);
    join.open();
    join
}

#[test]
fn concurrent_clones_of_borrowed_waker_share_one_node() {
    explore(4, || {
        let lazy = Arc::new(LazyWaker::new());
        let cloner = spawn(&lazy, |lazy| lazy.with_context(|cx| cx.waker().clone()));
        lazy.with_context(|cx| cx.waker().wake_by_ref());
        assert!(cloner.join().unwrap().will_wake(&create_waker(lazy.get_node())));
        assert!(lazy.get_node().is_woken());
    });
}

#[test]
fn wake_at_any_time_gets_child_polled() {
    explore(3, || {
        let join = create_open_join(1);
        join.start_child(0, Join::help_if_requested);
        join.run_to_completion();
    });
}

#[test]
fn wake_is_not_lost_without_helper() {
    explore(2, || {
        let join = create_open_join(2);
        join.start_child(0, |_| {});
        join.start_child(1, |_| {});
        join.run_to_completion();
    });
}

#[test]
fn gate_closes_only_after_last_helper_has_left() {
    explore(2, || {
        let join = create_open_join(2);
        join.start_child(0, Join::help_if_requested);
        join.start_child(1, Join::help_if_requested);
        join.run_to_completion();
    });
}

/// No thread serves a request, and the owner waits as it does for a thief.
#[test]
fn every_wake_unparks_owner_that_has_no_helper() {
    explore(2, || {
        let join = create_open_join(2);
        join.start_child(0, |_| {});
        join.start_child(1, |_| {});
        while join.borrowed.iter().any(|borrowed| borrowed.drop_count.get() == 0) {
            match join.set.shared.check_for_work(|_| true) {
                true => join.poll_queued(),
                false => join.helper_request.wait(),
            }
        }
        assert_eq!(join.close(Waker::noop()), Progress::Finished);
    });
}

#[test]
fn poll_sees_event_of_wake_that_found_child_queued() {
    explore(3, || {
        let (join, node) = (create_open_join(1), WakerNode::new_queued(WakeKind::Preempted));
        let waker = create_waker(node.clone());
        spawn(&join, move |join| {
            join.borrowed[0].has_event.store(true, Relaxed);
            waker.wake();
        });
        join.set.add(0, Child(join.borrowed[0].clone()), node);
        join.run_to_completion();
    });
}

#[test]
fn wake_propagates_through_suspended_join_to_its_parent() {
    explore(3, || {
        let (outer, inner) = (create_open_join(1), create_open_join(1));
        inner.start_child(0, |_| {});
        let lazy = LazyWaker::new();
        assert_eq!(lazy.with_context(|cx| inner.close(cx.waker())), Progress::Pending);
        outer.borrowed[0].has_event.store(true, Relaxed);
        outer.add_idle_child(0, &lazy);
        outer.run_to_completion();
        inner.open();
        inner.poll_queued();
        assert_eq!(inner.close(Waker::noop()), Progress::Finished);
    });
}

#[test]
fn wake_that_races_with_drop_of_join_polls_nothing_afterwards() {
    explore(3, || {
        let join = create_open_join(1);
        let (task, shared) = (join.task.clone(), Arc::downgrade(&join.set.shared));
        let waking_thread = join.start_child(0, Join::help_if_requested);
        join.close(&task.clone().into());
        join.clear();
        drop(join);
        waking_thread.join().unwrap();
        assert_eq!((Arc::strong_count(&task), shared.strong_count()), (1, 0), "a count leaked");
    });
}

#[test]
fn remote_drop_ends_before_poll_returns() {
    explore(3, || {
        let join = create_open_join(2);
        join.add_idle_child(0, &LazyWaker::new());
        let canceller = spawn(&join, |join| {
            join.token.cancel();
            join.help_if_requested();
        });
        join.add_idle_child(1, &LazyWaker::new());
        assert_ne!(join.close(Waker::noop()), Progress::Finished);
        join.clear();
        canceller.join().unwrap();
    });
}

#[test]
fn remote_drop_never_overlaps_poll_of_its_child() {
    explore(2, || {
        let join = create_open_join(1);
        let waking_thread = join.start_child(0, Join::help_if_requested);
        let canceller = spawn(&join, |join| {
            join.token.cancel();
            join.run_helper();
        });
        join.poll_queued();
        join.close(Waker::noop());
        join.clear();
        [waking_thread, canceller].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// The owner stands for a blocked sibling: it leaves the gate open until the child is dropped.
#[test]
fn cancellation_at_any_time_reaches_idle_child_of_open_gate() {
    explore(3, || {
        let join = Join::new(1);
        let helper = spawn(&join, |join| {
            join.token.cancel();
            join.helper_request.wait();
            join.run_helper();
        });
        join.open();
        join.add_idle_child(0, &LazyWaker::new());
        helper.join().unwrap();
        assert_eq!(join.borrowed[0].drop_count.get(), 1);
        assert_eq!(join.close(Waker::noop()), Progress::Incomplete);
    });
}

#[test]
fn child_added_by_another_thread_is_polled_or_dropped() {
    explore(3, || {
        let join = create_open_join(1);
        let spawner = spawn(&join, |join| {
            join.borrowed[0].has_event.store(true, Relaxed);
            let node = WakerNode::new_queued(WakeKind::Woken);
            join.set.add(0, Child(join.borrowed[0].clone()), node);
        });
        join.set.shared.close(|_| unreachable!("there is no helper"));
        while join.set.take_outputs().1 == Progress::Pending {
            join.set.shared.register_waker(&join.task.clone().into());
            join.task.wait();
            join.open();
            join.poll_queued();
            join.set.shared.close(|_| unreachable!("there is no helper"));
        }
        spawner.join().unwrap();
        join.clear();
    });
}

#[test]
fn flag_cancels_token_that_another_thread_is_creating() {
    explore(3, || {
        let flag = Arc::new(CancelFlag::new(None, CancelLevel::Drop));
        let canceller = spawn(&flag, |flag| _ = flag.cancel());
        let nested = CancelFlag::new(Some(&flag), CancelLevel::Yield);
        let token = CancelScope { flag: Some(&nested), task: None }.get_token().unwrap();
        canceller.join().unwrap();
        assert_eq!(token.get_level(), CancelLevel::Yield);
    });
}

/// `scope` closes its gate with `try_close`, and never waits in `close`.
#[test]
fn try_close_succeeds_only_without_helpers() {
    struct UnitOwner;
    impl Owner for UnitOwner {
        type Ref<'a> = ();

        fn shorten<'a>((): Self::Ref<'static>) -> Self::Ref<'a> {}
    }
    explore(3, || {
        let state = Arc::new((AccessGate::<UnitOwner, ()>::new(()), NonAtomicCounter::default()));
        // SAFETY: the owner shares no references.
        unsafe { state.0.lock().open(()) };
        let helper = spawn(&state, |state| {
            drop(state.0.lock().enter(HELPER_ID, |()| state.1.increment()));
        });
        while !state.0.lock().try_close() {
            thread::yield_now();
        }
        state.1.increment();
        helper.join().unwrap();
    });
}
