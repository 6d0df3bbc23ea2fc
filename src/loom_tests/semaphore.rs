//! The semaphore of `run_blocking`. Loom does not see inside its oneshot channels, so the models
//! check exclusion and progress, and not the ordering that a grant gives.

use super::{explore_both_orders, spawn};
use crate::registry::semaphore::Semaphore;
use crate::sync::parker::Parker;
use crate::sync::{AtomicUsize, Relaxed};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

struct ParkerWaker(Parker);

impl Wake for ParkerWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

struct Model {
    semaphore: Semaphore,
    holder_count: AtomicUsize,
}

impl Model {
    fn new() -> Arc<Self> {
        Arc::new(Self { semaphore: Semaphore::new(1), holder_count: AtomicUsize::new(0) })
    }

    fn acquire_and_release(self: &Arc<Self>) {
        let (mut permit, parker) = (self.semaphore.request(), Arc::new(ParkerWaker(Parker::new())));
        let (mut wait, waker) = (pin!(permit.wait()), Waker::from(parker.clone()));
        while wait.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            parker.0.park();
        }
        assert_eq!(self.holder_count.fetch_add(1, Relaxed), 0);
        self.holder_count.fetch_sub(1, Relaxed);
    }

    fn assert_one_permit_is_free(&self) {
        let mut permits = [self.semaphore.request(), self.semaphore.request()];
        let cx = &mut Context::from_waker(Waker::noop());
        let are_granted = permits.each_mut().map(|permit| pin!(permit.wait()).poll(cx).is_ready());
        assert_eq!(are_granted, [true, false]);
    }
}

#[test]
fn each_waiter_gets_permit_exclusively() {
    explore_both_orders(2, || {
        let model = Model::new();
        let threads = [(); 2].map(|()| spawn(&model, Model::acquire_and_release));
        model.acquire_and_release();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        model.assert_one_permit_is_free();
    });
}

#[test]
fn cancelled_waiter_passes_permit_on() {
    explore_both_orders(3, || {
        let model = Model::new();
        let permit = model.semaphore.request();
        let canceller = spawn(&model, |model| drop(model.semaphore.request()));
        let waiter = spawn(&model, Model::acquire_and_release);
        drop(permit);
        [canceller, waiter].into_iter().for_each(|thread| thread.join().unwrap());
        model.assert_one_permit_is_free();
    });
}

#[test]
fn pruning_cancelled_waiters_races_release() {
    explore_both_orders(3, || {
        let model = Model::new();
        let permit = model.semaphore.request();
        // These fill the queue's first allocation, so that the next request prunes it.
        (0..4).for_each(|_| drop(model.semaphore.request()));
        let waiter = spawn(&model, Model::acquire_and_release);
        drop(permit);
        waiter.join().unwrap();
        model.assert_one_permit_is_free();
    });
}
