//! The fork stack's owner against thieves and parking threads, with each kind of fence.

use super::{NonAtomicCounter, explore, explore_both_orders, spawn};
use crate::raw::fork_stack::ForkStack;
use crate::sync::loom_mocks::fence::set_asymmetric;
use crate::sync::{SeqCst, fence as full_fence};
use crate::sys::fence;
use loom::thread::JoinHandle;
use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::Arc;

/// A fork's address is its index in `jobs`.
struct Forks {
    stack: ForkStack<()>,
    /// The owner writes a job before it pushes it, and again when it has taken it back.
    jobs: [NonAtomicCounter; 3],
    /// A thief writes this as it accepts the job, and the owner reads it after a failed pop.
    latches: [NonAtomicCounter; 3],
    // These are the model's own records, which loom does not see.
    pushed: RefCell<Vec<usize>>,
    failed_pops: RefCell<Vec<usize>>,
    notification_count: Cell<usize>,
}

impl Forks {
    /// A stack that is past its first push, and so on its fast path.
    fn new() -> Arc<Self> {
        let (jobs, latches, pushed, failed_pops, notification_count) = Default::default();
        let forks = Self {
            stack: ForkStack::new(),
            jobs,
            latches,
            pushed,
            failed_pops,
            notification_count,
        };
        // SAFETY: a model's first thread is the owner.
        assert!(unsafe { forks.stack.push_slow_path() }, "a new stack is armed");
        Arc::new(forks)
    }

    fn push(&self, job: usize) {
        self.jobs[job].increment();
        self.pushed.borrow_mut().push(job);
        // SAFETY: only the owner calls this, and the slow path follows when `push` asks for it.
        if unsafe { self.stack.push(ptr::without_provenance(job)) && self.stack.push_slow_path() } {
            self.notification_count.update(|count| count + 1);
        }
    }

    fn pop(&self) {
        let job = self.pushed.borrow_mut().pop().expect("a pop follows a push");
        // SAFETY: only the owner calls this, once for each push.
        if unsafe { self.stack.pop() } {
            self.jobs[job].increment();
        } else {
            assert_eq!(self.latches[job].get(), 1);
            self.failed_pops.borrow_mut().push(job);
        }
    }

    /// Mirrors `steal::steal_fork`.
    fn steal(&self, is_accepted: bool) -> Option<usize> {
        let job = self.stack.steal(self.stack.claim()?, |job| {
            assert_eq!(self.jobs[job.addr()].get(), 1, "the job is published");
            is_accepted.then(|| self.latches[job.addr()].increment()).is_some()
        });
        job.map(|job| job.addr())
    }

    fn spawn_thief(self: &Arc<Self>, attempt_count: usize) -> JoinHandle<Vec<usize>> {
        spawn(self, move |forks| (0..attempt_count).filter_map(|_| forks.steal(true)).collect())
    }

    fn assert_each_fork_taken_once(
        &self,
        thieves: impl IntoIterator<Item = JoinHandle<Vec<usize>>>,
    ) {
        let mut stolen: Vec<_> =
            thieves.into_iter().flat_map(|thief| thief.join().unwrap()).collect();
        let mut failed_pops = self.failed_pops.take();
        stolen.sort_unstable();
        failed_pops.sort_unstable();
        assert_eq!(stolen, failed_pops);
        assert!(!self.stack.has_forks());
    }
}

fn with_each_fence(max_preemptions: usize, model: fn(Arc<Forks>)) {
    for is_asymmetric in [false, true] {
        explore_both_orders(max_preemptions, move || {
            set_asymmetric(is_asymmetric);
            model(Forks::new());
        });
    }
}

#[test]
fn each_fork_goes_to_the_owner_or_to_the_thief() {
    with_each_fence(3, |forks| {
        forks.push(0);
        forks.push(1);
        let thief = forks.spawn_thief(2);
        forks.pop();
        forks.pop();
        forks.assert_each_fork_taken_once([thief]);
    });
}

#[test]
fn claim_applies_to_later_fork_at_same_index() {
    with_each_fence(3, |forks| {
        let thief = forks.spawn_thief(1);
        for job in 0..2 {
            forks.push(job);
            forks.pop();
        }
        forks.assert_each_fork_taken_once([thief]);
    });
}

#[test]
fn two_thieves_never_get_the_same_fork() {
    with_each_fence(2, |forks| {
        forks.push(0);
        forks.push(1);
        let thieves = [forks.spawn_thief(1), forks.spawn_thief(1)];
        forks.pop();
        forks.pop();
        forks.assert_each_fork_taken_once(thieves);
    });
}

#[test]
fn thieves_that_share_a_claim_do_not_share_the_fork() {
    with_each_fence(3, |forks| {
        forks.push(0);
        let stolen =
            [forks.spawn_thief(1), forks.spawn_thief(1)].map(|thief| thief.join().unwrap());
        assert_eq!(stolen.concat(), [0]);
    });
}

#[test]
fn declined_steal_happens_before_pop() {
    with_each_fence(4, |forks| {
        forks.push(0);
        let thief = spawn(&forks, |forks| forks.steal(false).into_iter().collect());
        forks.pop();
        forks.assert_each_fork_taken_once([thief]);
    });
}

#[test]
fn forks_stay_stealable_while_the_stack_grows() {
    with_each_fence(2, |forks| {
        let thief = forks.spawn_thief(2);
        (0..3).for_each(|job| forks.push(job));
        (0..3).for_each(|_| forks.pop());
        forks.assert_each_fork_taken_once([thief]);
    });
}

#[test]
fn steal_succeeds_without_owner_acknowledgement() {
    with_each_fence(2, |forks| {
        forks.push(0);
        assert_eq!(forks.spawn_thief(1).join().unwrap(), [0]);
        forks.pop();
        assert_eq!(forks.failed_pops.take(), [0]);
    });
}

#[test]
fn heavy_fence_is_skipped_only_while_pinned() {
    with_each_fence(3, |forks| {
        forks.push(0);
        let thief = forks.spawn_thief(1);
        // SAFETY: this is the owner, and it pops nothing in between.
        unsafe { forks.stack.unpin(forks.stack.pin()) };
        forks.pop();
        forks.assert_each_fork_taken_once([thief]);
    });
}

#[test]
fn pin_excludes_later_forks() {
    with_each_fence(3, |forks| {
        forks.push(0);
        // SAFETY: this is the owner, and it pops only a later fork before it unpins.
        let outer = unsafe { forks.stack.pin() };
        forks.push(1);
        let thief = forks.spawn_thief(2);
        forks.pop();
        // SAFETY: as above.
        unsafe { forks.stack.unpin(outer) };
        forks.pop();
        forks.assert_each_fork_taken_once([thief]);
    });
}

#[test]
fn stack_switches_to_full_fences_when_heavy_fence_fails() {
    explore(3, || {
        set_asymmetric(true);
        let forks = Forks::new();
        forks.push(0);
        set_asymmetric(false);
        let thief = forks.spawn_thief(2);
        forks.push(1);
        forks.pop();
        forks.pop();
        forks.assert_each_fork_taken_once([thief]);
    });
}

/// Mirrors `Registry::arm_fork_stacks` and the scan that follows it.
fn arm_and_scan(forks: &Arc<Forks>) -> bool {
    if !(forks.stack.arm() && fence::heavy()) {
        full_fence(SeqCst);
    }
    forks.stack.has_forks()
}

#[test]
fn fork_is_seen_by_parking_thread_or_notified() {
    with_each_fence(3, |forks| {
        let parking_threads = [spawn(&forks, arm_and_scan), spawn(&forks, arm_and_scan)];
        forks.push(0);
        let scan_results = parking_threads.map(|thread| thread.join().unwrap());
        assert!(scan_results.contains(&true) || forks.notification_count.get() == 1);
    });
}

#[test]
fn arming_is_not_lost_during_sync_acknowledgement() {
    with_each_fence(3, |forks| {
        forks.push(0);
        assert!(forks.steal(false).is_none());
        forks.pop();
        let thread = spawn(&forks, |forks| forks.stack.arm());
        forks.push(1);
        forks.pop();
        thread.join().unwrap();
        forks.push(2);
        assert_eq!(forks.notification_count.get(), 1);
    });
}

/// A blocked owner is unlisted, so only the slow path of its next push makes that fork visible.
#[test]
fn owner_arming_takes_effect_during_concurrent_arming() {
    with_each_fence(3, |forks| {
        let thread = spawn(&forks, |forks| forks.stack.arm());
        forks.stack.arm();
        forks.push(0);
        assert_eq!(forks.notification_count.get(), 1);
        thread.join().unwrap();
    });
}
