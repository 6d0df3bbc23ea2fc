//! Flags and counters that force an interleaving or record one. Clones share their state.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use event_listener::{Event, Listener};

use super::spin_until;

/// Set once; can be waited for by computing, by sleeping or by suspending.
#[derive(Clone, Default)]
pub struct Flag(Arc<(AtomicBool, Event)>);

impl Flag {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn set(&self) {
        self.0.0.store(true, SeqCst);
        self.0.1.notify(usize::MAX);
    }

    pub fn is_set(&self) -> bool {
        self.0.0.load(SeqCst)
    }

    /// Waits as a long computation would.
    #[track_caller]
    pub fn spin(&self) {
        spin_until(|| self.is_set());
    }

    /// Waits asleep in the kernel, without telling the pool.
    pub fn sleep(&self) {
        let listener = self.0.1.listen();
        if !self.is_set() {
            listener.wait();
        }
    }

    /// Waits as a managed blocker.
    pub fn block(&self) {
        tines::block_on_managed(|| self.sleep());
    }

    /// Waits as a future.
    pub fn suspend(&self) -> impl Future<Output = ()> + Send + use<> {
        let flag = self.clone();
        async move {
            let listener = flag.0.1.listen();
            if !flag.is_set() {
                listener.await;
            }
        }
    }
}

/// A waker that sets the flag.
impl std::task::Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.set();
    }
}

/// Counts events.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one and returns the new count.
    pub fn increment(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// A value that counts its own drop.
    pub fn on_drop(&self) -> impl Send + Sync + use<> {
        let counter = self.clone();
        OnDrop::new(move || _ = counter.increment())
    }
}

/// Tracks how many of something exist, and the most that ever did.
#[derive(Clone, Debug, Default)]
pub struct Gauge {
    now: Arc<AtomicUsize>,
    peak: Arc<AtomicUsize>,
}

impl Gauge {
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts one more until the result is dropped.
    pub fn enter(&self) -> impl Send + Sync + use<> {
        self.peak.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
        let now = self.now.clone();
        OnDrop::new(move || _ = now.fetch_sub(1, SeqCst))
    }

    pub fn now(&self) -> usize {
        self.now.load(SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }

    pub fn reset_peak(&self) {
        self.peak.store(0, SeqCst);
    }
}

/// A barrier at which everybody keeps computing: it opens only if all parties run at once.
#[derive(Clone)]
pub struct SpinBarrier {
    parties: usize,
    arrived: Counter,
}

impl SpinBarrier {
    pub fn new(parties: usize) -> Self {
        Self { parties, arrived: Counter::new() }
    }

    #[track_caller]
    pub fn wait(&self) {
        self.arrived.increment();
        spin_until(|| self.arrived.get() >= self.parties);
    }
}

/// Records values in the order in which they arrive.
#[derive(Clone)]
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

/// Calls a closure when dropped.
pub struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnDrop<F> {
    pub fn new(action: F) -> Self {
        Self(Some(action))
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
