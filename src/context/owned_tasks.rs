//! The link from tasks to their pool, and the wakers of those that have suspended.

use super::task_tokens::TaskTokens;
use crate::panic::PanicSink;
use crate::sync::Mutex;
use slab::Slab;
use std::any::Any;
use std::sync::Weak;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Waker;

/// One shard of a pool's tasks. Each worker spawns into its own, to avoid contention.
#[repr(align(128))]
pub(crate) struct OwnedTasks {
    /// The `Registry`, which is in a higher layer.
    pub(crate) registry: Weak<dyn Any + Send + Sync>,
    /// Comparing it is cheaper than finding the address behind a trait object.
    pub(crate) registry_address: usize,
    pub(crate) panics: PanicSink,
    pub(super) tokens: TaskTokens,
    suspended: Mutex<WakerSlab>,
}

/// A task's index in the slab plus one, or zero. It is written under the slab's lock.
#[derive(Default)]
pub(crate) struct TaskKey(AtomicU32);

impl TaskKey {
    #[inline]
    fn get_index(&self) -> Option<usize> {
        (self.0.load(Relaxed) as usize).checked_sub(1)
    }
}

impl OwnedTasks {
    pub(crate) fn new(registry: Weak<dyn Any + Send + Sync>, panics: PanicSink) -> Self {
        let (registry_address, (tokens, suspended)) =
            (registry.as_ptr().addr(), Default::default());
        Self { registry, registry_address, panics, tokens, suspended }
    }

    /// Lets `get_waker` and `cancel_all` reach a task. The lock orders this with both: a cancellation
    /// either finds the waker, or is visible to the task when this returns.
    #[inline(always)]
    pub(super) fn register(&self, key: &TaskKey, waker: &Waker, header_address: usize) {
        if key.get_index().is_none() {
            self.insert(key, Entry { waker: waker.clone(), header_address });
        }
    }

    fn insert(&self, key: &TaskKey, entry: Entry) {
        let mut suspended = self.suspended.lock();
        let index = suspended.insert(entry);
        key.0.store(u32::try_from(index + 1).expect("too many suspended tasks"), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn unregister(&self, key: &TaskKey) {
        if let Some(index) = key.get_index() {
            self.remove(key, index);
        }
    }

    fn remove(&self, key: &TaskKey, index: usize) {
        let mut suspended = self.suspended.lock();
        key.0.store(0, Relaxed);
        // The running task holds a reference too, so this frees nothing under the lock.
        suspended.remove(index);
    }

    pub(crate) fn get_waker(&self, key: &TaskKey) -> Option<Waker> {
        let suspended = self.suspended.lock();
        Some(suspended.get(key.get_index()?)?.waker.clone())
    }

    /// Calls `f` with the address of each registered header. The task stays registered meanwhile.
    pub(super) fn map_headers<T>(&self, f: impl Fn(usize) -> T) -> Vec<T> {
        self.suspended.lock().entries().map(|entry| f(entry.header_address)).collect()
    }

    /// Notifies the joins of running tasks, and wakes the suspended tasks.
    pub(crate) fn cancel_all(&self) {
        self.tokens.cancel_all();
        let wakers: Vec<_> =
            self.suspended.lock().entries().map(|entry| entry.waker.clone()).collect();
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// A slab stays as long as its highest key, so one survivor would keep a whole burst's memory.
/// Pages of this many wakers are freed one by one.
const PAGE_SIZE: usize = 256;

struct Entry {
    waker: Waker,
    header_address: usize,
}

#[derive(Default)]
struct WakerSlab {
    pages: Vec<Slab<Entry>>,
    /// The pages that are not full.
    open_pages: Vec<usize>,
}

impl WakerSlab {
    #[inline]
    fn insert(&mut self, entry: Entry) -> usize {
        let page = self.open_pages.last().copied().unwrap_or_else(|| {
            self.open_pages.push(self.pages.len());
            self.pages.push(Slab::new());
            self.pages.len() - 1
        });
        let key = page * PAGE_SIZE + self.pages[page].insert(entry);
        if self.pages[page].len() == PAGE_SIZE {
            self.open_pages.pop();
        }
        key
    }

    #[inline]
    fn remove(&mut self, key: usize) -> Entry {
        let page = &mut self.pages[key / PAGE_SIZE];
        if page.len() == PAGE_SIZE {
            self.open_pages.push(key / PAGE_SIZE);
        }
        let entry = page.remove(key % PAGE_SIZE);
        // The first stays, for the usual case of a few tasks that come and go.
        if page.is_empty() && key >= PAGE_SIZE {
            *page = Slab::new();
        }
        entry
    }

    fn get(&self, key: usize) -> Option<&Entry> {
        self.pages[key / PAGE_SIZE].get(key % PAGE_SIZE)
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.pages.iter().flatten().map(|(_, entry)| entry)
    }
}
