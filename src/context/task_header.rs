//! What the scheduler knows about a task, beside its future.

use super::cancel_flag::CancelSource;
use super::cancel_token::CancelToken;
use super::owned_tasks::{OwnedTasks, TaskKey};
use super::task_link::TaskLink;
use crate::config::Priority;
use crate::instrument::{Runtime, TaskId, TaskLabel};
use crate::policy::time_slice::SliceHistory;
use crate::raw::cached_arc::CachedArc;
use crate::raw::lazy_arc::LazyArc;
use crate::sync;
use std::marker::PhantomPinned;
use std::panic::Location;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

pub(crate) type Runnable = async_task::Runnable<TaskHeader>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskKind {
    Async,
    Compute,
    Blocking,
    /// A job of the scheduler, such as polling a woken child. It is not counted as a task.
    Internal,
}

const ABORTED: u8 = 1;
/// Aborted because no worker could be started.
const NO_WORKER: u8 = 2;
/// Spawned on a pool that has been shut down, and so never counted.
const REJECTED: u8 = 4;
/// The future has been dropped.
const FINISHED: u8 = 8;
/// The flags after which the future is not polled again.
const STOPPED: u8 = ABORTED | NO_WORKER | REJECTED | FINISHED;
/// The shard holds a cancel token for the task.
const HAS_TOKEN: u8 = 16;
/// These two belong to the `JoinHandle`, which is then a single pointer.
const ABORTS_ON_DROP: u8 = 32;
const CLAIMED: u8 = 64;

pub(crate) struct TaskHeader {
    pub(crate) owner: CachedArc<OwnedTasks>,
    pub(crate) id: TaskId,
    spawned_at: &'static Location<'static>,
    pub(crate) priority: Priority,
    pub(crate) kind: TaskKind,
    pub(crate) runtime: Runtime,
    key: TaskKey,
    flags: AtomicU8,
    /// Only the thread that polls the task writes it.
    slice_millis: AtomicU8,
    link: LazyArc<TaskLink<Self>>,
    /// An abort handle may read the header while its destructor waits to detach it.
    _aliased: PhantomPinned,
}

impl Drop for TaskHeader {
    #[inline]
    fn drop(&mut self) {
        if let Some(link) = self.link.get_ref() {
            link.detach();
        }
    }
}

impl TaskHeader {
    #[inline(always)]
    pub(crate) fn new(
        owner: &Arc<OwnedTasks>,
        kind: TaskKind,
        priority: Priority,
        spawned_at: &'static Location<'static>,
        runtime: Runtime,
    ) -> Self {
        let owner = CachedArc::new(owner);
        let (key, flags, slice_millis) = Default::default();
        let (id, link, _aliased) = (TaskId::allocate(), LazyArc::new(), PhantomPinned);
        Self {
            owner,
            id,
            spawned_at,
            priority,
            kind,
            runtime,
            key,
            flags,
            slice_millis,
            link,
            _aliased,
        }
    }

    #[inline(always)]
    pub(crate) fn get_label(&self) -> TaskLabel {
        let name = self.link.get_ref().and_then(|link| link.name.clone());
        let is_async = self.kind == TaskKind::Async;
        TaskLabel { id: self.id, name, spawned_at: self.spawned_at, is_async }
    }

    /// A link through which the header of `task` can be reached for as long as it is alive. Only the
    /// first call sets `name`.
    pub(crate) fn get_or_create_link<T>(
        task: &async_task::Task<T, Self>,
        name: Option<Arc<str>>,
    ) -> sync::Arc<TaskLink<Self>> {
        let header = task.metadata();
        // SAFETY: async-task never moves a task's metadata, and the destructor detaches the link.
        header.link.get_or_init(|| unsafe { TaskLink::new(header, name) })
    }

    /// True for a rejected task too.
    #[inline]
    pub(crate) fn is_aborted(&self) -> bool {
        // Pairs with `mark_aborted`, so that a task that stops sees what the aborting thread wrote.
        self.flags.load(Acquire) & STOPPED != 0
    }

    /// Returns the step that notifies the task and its joins. It may free the header.
    pub(crate) fn mark_aborted(&self) -> impl FnOnce() + use<> {
        // Pairs with `is_aborted`.
        let flags = self.flags.fetch_or(ABORTED, Release);
        let has_live_token = flags & (STOPPED | HAS_TOKEN) == HAS_TOKEN;
        let token = has_live_token.then(|| self.owner.tokens.get(self.get_address())).flatten();
        let waker = (flags & STOPPED == 0).then(|| self.owner.get_waker(&self.key)).flatten();
        move || {
            token.inspect(|token| token.cancel());
            waker.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        // Pairs with `mark_finished`.
        self.flags.load(Acquire) & FINISHED != 0
    }

    /// It may overwrite a concurrent abort or `set_aborts_on_drop`, which no longer matter.
    #[inline]
    pub(crate) fn mark_finished(&self) {
        // Pairs with `is_finished`.
        self.flags.store(self.flags.load(Relaxed) | FINISHED, Release);
    }

    #[inline]
    pub(crate) fn is_claimed(&self) -> bool {
        self.flags.load(Relaxed) & CLAIMED != 0
    }

    /// Records that the handle has taken the result. The task has finished, so the only write that
    /// this can overwrite is an abort, which no longer matters.
    #[inline]
    pub(crate) fn mark_claimed(&self) {
        // Pairs with `is_finished`, which may read `FINISHED` from this store.
        self.flags.store(self.flags.load(Relaxed) | CLAIMED, Release);
    }

    #[inline]
    pub(crate) fn aborts_on_drop(&self) -> bool {
        self.flags.load(Relaxed) & ABORTS_ON_DROP != 0
    }

    pub(crate) fn set_aborts_on_drop(&self) {
        self.flags.fetch_or(ABORTS_ON_DROP, Relaxed);
    }

    #[inline]
    pub(crate) fn is_rejected(&self) -> bool {
        self.flags.load(Relaxed) & REJECTED != 0
    }

    /// The caller must then run the task, which drops its future.
    pub(crate) fn mark_rejected(&self) {
        self.flags.fetch_or(REJECTED, Relaxed);
    }

    pub(crate) fn has_no_worker(&self) -> bool {
        self.flags.load(Relaxed) & NO_WORKER != 0
    }

    /// The caller must then run the task, which drops its future.
    pub(crate) fn mark_no_worker(&self) {
        self.flags.fetch_or(NO_WORKER, Relaxed);
    }

    #[inline]
    pub(crate) fn slice_history(&self) -> SliceHistory {
        SliceHistory { slice_millis: self.slice_millis.load(Relaxed) }
    }

    #[inline]
    pub(crate) fn set_slice_history(&self, history: SliceHistory) {
        self.slice_millis.store(history.slice_millis, Relaxed);
    }

    /// Lets aborts and shutdown wake a task that suspends. It must check for both afterwards.
    ///
    /// # Safety
    /// `waker` is the task's own, and so keeps this header alive.
    #[inline]
    pub(crate) unsafe fn register(&self, waker: &Waker) {
        self.owner.register(&self.key, waker, ptr::from_ref(self).expose_provenance());
    }

    /// The labels of the tasks of `shard` that have suspended at least once.
    pub(crate) fn collect_registered_labels(shard: &OwnedTasks) -> Vec<TaskLabel> {
        shard.map_headers(|address| {
            // SAFETY: only `register` adds entries, and the entry's waker keeps the header alive.
            unsafe { &*ptr::with_exposed_provenance::<Self>(address) }.get_label()
        })
    }

    /// Call from the task's last poll.
    #[inline]
    pub(crate) fn unregister(&self) {
        self.owner.unregister(&self.key);
        if self.flags.load(Relaxed) & HAS_TOKEN != 0 {
            self.owner.tokens.remove(self.get_address());
        }
    }

    fn get_address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}

impl CancelSource for TaskHeader {
    #[inline]
    fn is_cancelled(&self) -> bool {
        self.is_aborted() || self.owner.tokens.is_cancelled()
    }

    fn get_token(&self) -> Arc<CancelToken> {
        // `abort` either sees this flag and takes the lock of the tokens, or came first.
        if self.flags.load(Relaxed) & HAS_TOKEN == 0 {
            self.flags.fetch_or(HAS_TOKEN, Relaxed);
        }
        let token = self.owner.tokens.get_or_insert(self.get_address());
        if self.is_cancelled() {
            token.cancel();
        }
        token
    }
}
