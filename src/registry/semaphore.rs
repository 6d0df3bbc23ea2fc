//! A first-in, first-out async semaphore that takes no lock while permits are free.

use crate::sync::{AcqRel, AtomicUsize, Mutex};
use futures::channel::oneshot;
use std::collections::VecDeque;

pub(crate) struct Semaphore {
    limit: usize,
    /// Holders and waiters. Above `limit`, a release passes its permit to a waiter.
    demand: AtomicUsize,
    /// A waiter adds to `demand` under this lock, so whoever sees it there finds it here.
    waiters: Mutex<VecDeque<oneshot::Sender<()>>>,
}

/// A permit, or the right to one. Dropping it in either state releases the permit.
pub(crate) struct Permit<'a> {
    semaphore: &'a Semaphore,
    grant: Option<oneshot::Receiver<()>>,
}

impl Semaphore {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, demand: AtomicUsize::new(0), waiters: Mutex::default() }
    }

    /// Takes a permit or a position in the queue. Await `Permit::wait` before relying on it.
    #[inline]
    pub(crate) fn request(&self) -> Permit<'_> {
        let increment = |demand| (demand < self.limit).then_some(demand + 1);
        // Each update of `demand` pairs with the one in `release`.
        let is_free = self.demand.try_update(AcqRel, crate::sync::Relaxed, increment).is_ok();
        Permit { semaphore: self, grant: if is_free { None } else { self.enqueue() } }
    }

    #[cold]
    fn enqueue(&self) -> Option<oneshot::Receiver<()>> {
        let mut waiters = self.waiters.lock();
        (self.demand.fetch_add(1, AcqRel) >= self.limit).then(|| {
            // Waiters that gave up would otherwise pile up behind calls that never return.
            if waiters.len() == waiters.capacity() {
                let len = waiters.len();
                waiters.retain(|waiter| !waiter.is_canceled() || !self.try_withdraw());
                waiters.reserve(len / 2);
            }
            let (sender, receiver) = oneshot::channel();
            waiters.push_back(sender);
            receiver
        })
    }

    /// Removes one waiter from `demand`, unless a release is already counting on it.
    fn try_withdraw(&self) -> bool {
        let decrement = |demand| (demand > self.limit + 1).then(|| demand - 1);
        self.demand.try_update(AcqRel, crate::sync::Relaxed, decrement).is_ok()
    }

    #[inline]
    fn release(&self) {
        // A waiter that has given up receives nothing, and its permit goes to the next.
        while self.demand.fetch_sub(1, AcqRel) > self.limit {
            let waiter = self.waiters.lock().pop_front().expect("`demand` counts the waiters");
            if waiter.send(()).is_ok() {
                return;
            }
        }
    }
}

impl Permit<'_> {
    pub(crate) async fn wait(&mut self) {
        if let Some(grant) = &mut self.grant {
            grant.await.expect("a live waiter is removed only by a grant");
            self.grant = None;
        }
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        let is_granted = self.grant.as_mut().is_none_or(|grant| {
            grant.close();
            grant.try_recv() == Ok(Some(()))
        });
        if is_granted {
            self.semaphore.release();
        }
    }
}
