//! The indices of a concurrency limit, and which of them the calling thread holds.

use crate::sync::Mutex;
use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::sync::{Arc, OnceLock, Weak};
use std::{iter, ptr};

thread_local! {
    /// The address of each set in which this thread holds an index, and the index; newest last.
    /// It has no destructor, so that it works in those of other thread-locals.
    static HELD: RefCell<ManuallyDrop<Vec<(usize, usize)>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// One of the concurrency limits that a task context is inside.
pub(crate) struct LimitScope<'a> {
    pub(crate) indices: &'a Arc<IndexSet>,
    pub(crate) outer: Option<&'a LimitScope<'a>>,
}

pub(crate) struct IndexSet {
    pub(crate) limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It grows on demand: indices beyond its length are free.
    is_held: Vec<bool>,
    /// A release passes its index to the first of these that accepts it, so callers go before thieves.
    waiters: VecDeque<Arc<Waiter>>,
    /// By the address of their targets.
    watchers: BTreeMap<usize, Watcher>,
    /// The number of watchers at which those of dropped targets are removed.
    prune_threshold: usize,
}

struct Waiter {
    required_index: Option<usize>,
    granted_index: OnceLock<usize>,
}

/// Retries work that was refused an index, unless its target has been dropped by then.
pub(crate) struct Watcher {
    target: Weak<dyn Any + Send + Sync>,
    retry: Box<dyn FnOnce() + Send>,
}

impl Watcher {
    pub(crate) fn new<T: Any + Send + Sync>(
        target: &Arc<T>,
        retry: impl FnOnce(Arc<T>) + Send + 'static,
    ) -> Self {
        let target = Arc::downgrade(target);
        Self { target: target.clone(), retry: Box::new(move || _ = target.upgrade().map(retry)) }
    }
}

impl State {
    fn take_index(&mut self, limit: usize, required_index: Option<usize>) -> Option<usize> {
        let find_free = || self.is_held.iter().position(|is_held| !is_held);
        let index = required_index.or_else(find_free).unwrap_or(self.is_held.len());
        (index < limit).then_some(())?;
        self.is_held.resize(self.is_held.len().max(index + 1), false);
        (!mem::replace(&mut self.is_held[index], true)).then_some(index)
    }

    fn add_watcher(&mut self, watcher: Watcher) {
        if self.watchers.len() >= self.prune_threshold {
            self.watchers.retain(|_, watcher| watcher.target.strong_count() > 0);
            self.prune_threshold = 2 * self.watchers.len() + 1;
        }
        self.watchers.insert(watcher.target.as_ptr().addr(), watcher);
    }
}

impl IndexSet {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default() })
    }

    /// The index that the calling thread took most recently, among those that it holds.
    pub(crate) fn get_held_index(&self) -> Option<usize> {
        self.find_held_index(None)
    }

    fn find_held_index(&self, required_index: Option<usize>) -> Option<usize> {
        let is_match = |&&(address, index): &&(usize, usize)| {
            address == ptr::from_ref(self).addr() && required_index.is_none_or(|r| r == index)
        };
        HELD.with_borrow(|held| held.iter().rfind(is_match).map(|entry| entry.1))
    }

    /// Takes any index or the required one. If that is not free, `wait` receives the number of
    /// earlier waiters and a function that blocks, which it must call.
    pub(crate) fn acquire(
        self: &Arc<Self>,
        required_index: Option<usize>,
        wait: impl FnOnce(usize, &dyn Fn() -> usize) -> usize,
    ) -> HeldIndex {
        if let Some(index) = self.find_held_index(required_index) {
            return HeldIndex::new(self, index, false);
        }
        let mut state = self.state.lock();
        let index = state.take_index(self.limit, required_index).unwrap_or_else(move || {
            let waiter = Arc::new(Waiter { required_index, granted_index: OnceLock::new() });
            let earlier_count = state.waiters.len();
            state.waiters.push_back(waiter.clone());
            drop(state);
            wait(earlier_count, &|| *waiter.granted_index.wait())
        });
        HeldIndex::new(self, index, true)
    }

    /// Frees `index`, if there is one, and lets refused work try again.
    fn release(&self, index: Option<usize>) {
        let mut state = self.state.lock();
        let waiter = index.and_then(|index| {
            let accepts = |waiter: &Arc<Waiter>| waiter.required_index.is_none_or(|r| r == index);
            let position = state.waiters.iter().position(accepts);
            state.is_held[index] = position.is_some();
            state.waiters.remove(position?).zip(Some(index))
        });
        // Also after a handoff: the next fork of the thread that leaves may be outside this limit.
        let watchers = mem::take(&mut state.watchers);
        drop(state);
        if let Some((waiter, index)) = waiter {
            _ = waiter.granted_index.set(index);
        }
        watchers.into_values().for_each(|watcher| (watcher.retry)());
    }
}

impl LimitScope<'_> {
    /// This limit and those around it, innermost first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<IndexSet>> {
        iter::successors(Some(self), |scope| scope.outer).map(|scope| scope.indices)
    }

    /// Lets refused work try again although no index is free.
    pub(crate) fn retry_refused_work(&self) {
        self.iter().for_each(|indices| indices.release(None));
    }
}

/// The calling thread's hold on an index.
pub(crate) struct HeldIndex {
    indices: Arc<IndexSet>,
    index: usize,
    /// False if a frame further down the stack holds the same index.
    is_outermost: bool,
    not_send: PhantomData<*const ()>,
}

impl HeldIndex {
    fn new(indices: &Arc<IndexSet>, index: usize, is_outermost: bool) -> Self {
        HELD.with_borrow_mut(|held| held.push((Arc::as_ptr(indices).addr(), index)));
        Self { indices: indices.clone(), index, is_outermost, not_send: PhantomData }
    }
}

impl Drop for HeldIndex {
    fn drop(&mut self) {
        HELD.with_borrow_mut(|held| {
            let entry = (Arc::as_ptr(&self.indices).addr(), self.index);
            let position = held.iter().rposition(|other| *other == entry);
            held.remove(position.expect("`new` added the entry on this thread"));
            if held.is_empty() {
                held.shrink_to_fit();
            }
        });
        self.indices.release(self.is_outermost.then_some(self.index));
    }
}

/// The indices that a thief or helper takes. Dropping them notifies, so do that outside any lock.
#[derive(Default)]
pub(crate) struct HeldIndices(Vec<HeldIndex>);

impl HeldIndices {
    /// Takes an index in each limit of `scope` where the thread has none. At the first limit with no
    /// free index, it registers the result of `create_watcher` and returns false.
    #[inline]
    pub(crate) fn try_acquire(
        &mut self,
        scope: Option<&LimitScope<'_>>,
        create_watcher: &dyn Fn() -> Option<Watcher>,
    ) -> bool {
        scope.is_none_or(|scope| scope.iter().all(|set| self.try_acquire_one(set, create_watcher)))
    }

    #[cold]
    fn try_acquire_one(
        &mut self,
        indices: &Arc<IndexSet>,
        create_watcher: &dyn Fn() -> Option<Watcher>,
    ) -> bool {
        if indices.get_held_index().is_some() {
            return true;
        }
        let mut state = indices.state.lock();
        let Some(index) = state.take_index(indices.limit, None) else {
            create_watcher().into_iter().for_each(|watcher| state.add_watcher(watcher));
            return false;
        };
        self.0.push(HeldIndex::new(indices, index, true));
        true
    }
}
