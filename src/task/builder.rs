//! Making a task and admitting it to a pool.

use super::handle::JoinHandle;
use super::harness::Harness;
use crate::blocking;
use crate::config::Priority;
use crate::context::task_header::{Runnable, TaskHeader, TaskKind};
use crate::registry::Registry;
use crate::registry::counters::Statistic;
use crate::scheduler::current::{self, WorkerContext};
use crate::scheduler::global::get_global_registry;
use crate::scheduler::schedule::{schedule, schedule_spawned};
use crate::scheduler::shutdown::notify_if_quiescent;
use async_task::WithInfo;
use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// Larger futures are boxed: each move on the way would copy one on the stack, and a stale waker
/// would keep its memory alive.
const MAX_INLINE_FUTURE_SIZE: usize = 2048;

/// Spawns a task with settings of its own. [`Handle::task`](crate::Handle::task) makes one.
///
/// ```
/// use tines::{Handle, Priority};
///
/// let task = Handle::current().task().priority(Priority::High).spawn(async { 1 });
/// assert_eq!(tines::block_on(task).unwrap(), 1);
/// ```
#[derive(Clone)]
#[must_use = "it does nothing until it spawns"]
pub struct TaskBuilder<'a> {
    registry: &'a Arc<Registry>,
    priority: Option<Priority>,
    name: Option<Arc<str>>,
}

impl<'a> TaskBuilder<'a> {
    #[inline]
    pub(crate) fn new(registry: &'a Arc<Registry>) -> Self {
        Self { registry, priority: None, name: None }
    }

    /// Sets the priority of the task, of its forks and of the tasks that it spawns. The default is
    /// that of the spawning task, or [`Priority::Normal`] outside any.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Names the task in [dumps](crate::Handle::dump_tasks), [stalls](crate::Stall), shutdown errors
    /// and traces. Its forks have the name too, and the tasks that it spawns do not.
    pub fn name(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: Some(name.into().into()), ..self }
    }

    /// Like [`spawn`](crate::spawn).
    #[track_caller]
    #[inline]
    pub fn spawn<F>(self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.spawner().spawn(future)
    }

    /// Like [`spawn_compute`](crate::spawn_compute).
    #[track_caller]
    pub fn spawn_compute<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.spawner().spawn_compute(f)
    }

    /// Like [`spawn_blocking`](crate::spawn_blocking). Calls start in order, whatever their priority.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.spawner().spawn_blocking(f)
    }

    #[track_caller]
    #[inline]
    pub(crate) fn spawner(self) -> Spawner<'a> {
        Spawner { name: self.name, ..Spawner::new(Some(self.registry), self.priority) }
    }
}

impl fmt::Debug for TaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("priority", &self.priority)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// What every way of spawning comes down to. `None` means that of the caller.
pub(crate) struct Spawner<'a> {
    registry: Option<&'a Arc<Registry>>,
    priority: Option<Priority>,
    name: Option<Arc<str>>,
    kind: TaskKind,
    location: &'static Location<'static>,
}

impl<'a> Spawner<'a> {
    #[track_caller]
    #[inline]
    pub(super) fn new(registry: Option<&'a Arc<Registry>>, priority: Option<Priority>) -> Self {
        Self { registry, priority, name: None, kind: TaskKind::Async, location: Location::caller() }
    }

    pub(super) fn spawn_compute<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        Self { kind: TaskKind::Compute, ..self }.spawn(async { f() })
    }

    pub(super) fn spawn_blocking<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let location = self.location;
        Self { kind: TaskKind::Blocking, ..self }
            .spawn(async move { blocking::run_managed_at(location, f) })
    }

    #[inline(always)]
    pub(crate) fn spawn<F>(self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        if size_of::<F>() > MAX_INLINE_FUTURE_SIZE {
            self.spawn_inline(Box::pin(future))
        } else {
            self.spawn_inline(future)
        }
    }

    #[inline(always)]
    fn spawn_inline<F>(self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let builder = async_task::Builder::new().metadata(self.create_header());
        #[allow(unsafe_code)]
        // SAFETY: the future and its output are `Send + 'static`, and so is `schedule`. The harness
        // borrows only the task's own header, which async-task drops after it.
        let (runnable, task) = unsafe {
            builder.spawn_unchecked(|header| Harness::new(future, header), WithInfo(schedule))
        };
        if self.name.is_some() {
            std::hint::cold_path();
            TaskHeader::get_or_create_link(&task, self.name);
        }
        submit(self.registry, runnable);
        JoinHandle::new(task)
    }

    /// Inlined, since the settings are usually constants.
    #[inline(always)]
    fn create_header(&self) -> TaskHeader {
        let &Self { registry, priority, kind, location, .. } = self;
        let inherit = || current::with(|worker| Some(worker?.task_context().inherited.priority()));
        let priority = priority.or_else(inherit).unwrap_or_default();
        with_target(
            registry,
            #[inline(always)]
            move |registry, worker| {
                let runtime = registry.config.runtime.of_caller();
                let shard_index =
                    worker.map_or_else(next_external_shard_index, |worker| worker.thread().id);
                TaskHeader::new(registry.get_shard(shard_index), kind, priority, location, runtime)
            },
        )
    }
}

/// Calls `f` with the target pool, and with the caller's context if it is in that pool.
#[inline(always)]
fn with_target<R>(
    target: Option<&Arc<Registry>>,
    f: impl FnOnce(&Registry, Option<&WorkerContext<'_>>) -> R,
) -> R {
    current::with(
        #[inline(always)]
        move |worker| {
            let (registry, worker) = match (target, worker) {
                (None, Some(worker)) => (worker.registry(), Some(worker)),
                (None, None) => (&**get_global_registry(), None),
                (Some(target), _) => (&**target, worker.filter(|worker| worker.is_in(&**target))),
            };
            f(registry, worker)
        },
    )
}

fn submit(target: Option<&Arc<Registry>>, task: Runnable) {
    with_target(
        target,
        #[inline(always)]
        move |registry, worker| match worker {
            _ if !try_count_task(registry, worker) => reject(registry, task),
            Some(worker) => schedule_spawned(worker, task),
            None => registry.inject(task, false),
        },
    );
}

/// Spreads an outside thread's tasks over the shards, in runs that keep each shard's count cached.
fn next_external_shard_index() -> usize {
    thread_local!(static SPAWN_COUNT: Cell<usize> = const { Cell::new(0) });
    SPAWN_COUNT.replace(SPAWN_COUNT.get().wrapping_add(1)) / 64
}

/// Counts a new task as live, unless the pool rejects it.
#[inline]
fn try_count_task(registry: &Registry, worker: Option<&WorkerContext<'_>>) -> bool {
    let has_live_parent = |worker: &&WorkerContext<'_>| {
        worker.task_context().inherited.task.is_some_and(|parent| registry.owns(parent))
    };
    // A live parent keeps the count above zero, so its children need no fence.
    match worker.filter(has_live_parent).map(WorkerContext::thread) {
        None => return registry.lifecycle.try_count_external_task(),
        Some(_) if registry.is_cancelling() => return false,
        Some(thread) if thread.has_slot() => thread.counters.increment(Statistic::SpawnedTasks),
        // The thread may be unlisted, and its counters then are not read.
        Some(_) => registry.lifecycle.count_child_task(),
    }
    true
}

/// Drops the future on the spawner's thread, which has just owned it.
#[cold]
fn reject(registry: &Registry, task: Runnable) {
    notify_if_quiescent(registry);
    task.metadata().mark_rejected();
    task.run();
}
