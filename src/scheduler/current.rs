//! Which pool, thread record and task context the calling thread is in.
//!
//! The thread-locals have no destructors, so they work until the thread's very end. Each pointer is
//! set by a function here that borrows its target, and restored before that function is left.
//! Readers get a reference only for the duration of a closure.

use crate::context::cancel_flag::{CancelFlag, CancelScope};
use crate::context::slice::Slice;
use crate::context::task_context::{Extensions, InheritedState, LocalBinding, TaskContext};
use crate::instrument::{Activity, ActivityGuard, Runtime, Tracer};
use crate::policy::time_slice::SliceHistory;
use crate::raw::cached_arc;
use crate::registry::Registry;
use crate::registry::thread_state::{LocalState, ThreadState};
use crate::sys::stack::{self, STACK_LIMIT};
use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::thread::LocalKey;
use std::{iter, ptr};

thread_local! {
    static CURRENT: Cell<*const WorkerContext<'static>> = const { Cell::new(ptr::null()) };
    /// The innermost cancel flag while the thread is in no pool.
    static EXTERNAL_FLAG: Cell<*const CancelFlag<'static>> = const { Cell::new(ptr::null()) };
    /// The innermost task-local value while the thread is in no pool.
    static EXTERNAL_BINDING: Cell<*const LocalBinding<'static>> = const { Cell::new(ptr::null()) };
    /// The pool that started this thread. It stays set while the thread's destructors run.
    static OWNING_REGISTRY: Cell<*const Registry> = const { Cell::new(ptr::null()) };
}

/// Restores a thread-local when it is dropped.
struct RestoreGuard<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);

impl<T: Copy> Drop for RestoreGuard<T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

#[inline(always)]
fn with_value<T: Copy, R>(key: &'static LocalKey<Cell<T>>, value: T, f: impl FnOnce() -> R) -> R {
    let _restore = RestoreGuard(key, key.replace(value));
    f()
}

/// One entry of a thread into a pool. Entries nest when it calls into another pool.
struct EnterFrame<'a> {
    registry: &'a Arc<Registry>,
    outer: Option<&'a EnterFrame<'a>>,
    /// That of the context which the entry begins with.
    slice: &'a Slice,
}

/// A thread inside a pool, and the task that it runs for. It is not `Sync`, so a reference proves
/// that the caller owns `thread`.
pub(crate) struct WorkerContext<'a> {
    thread: &'a ThreadState,
    local: &'a LocalState,
    registry: &'a Registry,
    frame: &'a EnterFrame<'a>,
    task_context: TaskContext<'a>,
}

#[inline(always)]
pub(crate) fn with<R>(f: impl FnOnce(Option<&WorkerContext<'_>>) -> R) -> R {
    // SAFETY: a frame beneath this one borrows the target, and `f` cannot keep the reference.
    f(unsafe { CURRENT.get().as_ref() })
}

/// Like `with`, but also gives `None` if the stack has to grow before another level of joins.
#[inline(always)]
pub(crate) fn with_checked<R>(f: impl FnOnce(Option<&WorkerContext<'_>>) -> R) -> R {
    if stack::get_stack_pointer() > STACK_LIMIT.get() {
        // SAFETY: as in `with`. No stack pointer exceeds the limit that goes with a null pointer.
        let worker = unsafe { CURRENT.get().as_ref().unwrap_unchecked() };
        return f(Some(worker));
    }
    f(None)
}

/// Runs a user's callback as if the thread were in no pool. The scheduler may be in the middle of
/// a transition, so the callback must not start another.
pub(super) fn run_outside<R>(f: impl FnOnce() -> R) -> R {
    with_value(&STACK_LIMIT, usize::MAX, || with_value(&CURRENT, ptr::null(), f))
}

/// Makes `registry` the current pool while `f` runs.
#[inline]
pub(super) fn enter<R>(
    registry: &Arc<Registry>,
    local: &LocalState,
    f: impl FnOnce(&WorkerContext<'_>) -> R,
) -> R {
    let config = &registry.config;
    let (_entered, runtime) = (config.runtime.enter(), config.runtime.of_caller());
    let limit = stack::get_stack_limit(config.thread_stack_size());
    with_binding(|binding| {
        with(|outer| {
            let slice = Slice::new(SliceHistory::default());
            let frame =
                EnterFrame { registry, outer: outer.map(|outer| outer.frame), slice: &slice };
            // SAFETY: as in `with`.
            let cancel_flag = unsafe { EXTERNAL_FLAG.get().as_ref() };
            let external = InheritedState { task: None, cancel_flag };
            let inherited = outer.map_or(external, |outer| outer.task_context.inherited);
            let extensions = Extensions {
                parent: None,
                binding,
                limit: outer.and_then(|outer| outer.task_context.extensions().limit),
                runtime: Some(&runtime),
            };
            let task_context = TaskContext::root(&slice, inherited).with_extensions(extensions);
            let worker = WorkerContext {
                thread: local.thread(),
                local,
                registry,
                frame: &frame,
                task_context,
            };
            cached_arc::with_cache(registry.get_shard(worker.thread.id), || {
                worker.make_current(|worker| with_value(&STACK_LIMIT, limit, || f(worker)))
            })
        })
    })
}

pub(super) fn set_owning_registry(registry: &Registry) {
    OWNING_REGISTRY.set(registry);
}

/// Whether `registry` started the calling thread.
pub(super) fn is_owned_by(registry: &Registry) -> bool {
    ptr::eq(OWNING_REGISTRY.get(), registry)
}

impl<'a> WorkerContext<'a> {
    #[inline(always)]
    pub(crate) fn thread(&self) -> &'a ThreadState {
        self.thread
    }

    #[inline(always)]
    pub(crate) fn local(&self) -> &'a LocalState {
        self.local
    }

    #[inline(always)]
    pub(crate) fn registry(&self) -> &'a Registry {
        self.registry
    }

    #[inline(always)]
    pub(crate) fn registry_arc(&self) -> &'a Arc<Registry> {
        self.frame.registry
    }

    #[inline(always)]
    pub(crate) fn task_context(&self) -> &TaskContext<'a> {
        &self.task_context
    }

    #[inline]
    pub(crate) fn is_in(&self, registry: *const Registry) -> bool {
        ptr::eq(self.registry(), registry)
    }

    /// Whether the pool started this thread. If not, it is an outside caller.
    #[inline]
    pub(crate) fn is_pool_thread(&self) -> bool {
        !self.thread.status.load().is_external()
    }

    /// Whether code in `context` has a tokio runtime in this pool.
    #[inline]
    pub(crate) fn has_runtime(&self, context: &TaskContext<'_>) -> bool {
        context.runtime().is_some_and(Runtime::is_set) || self.registry().config.runtime.is_set()
    }

    /// Whether this is a worker's own loop, with no user code further down the stack.
    #[inline]
    pub(crate) fn is_outermost(&self) -> bool {
        ptr::eq(self.task_context.slice, self.frame.slice) && self.is_pool_thread()
    }

    /// The thread's pools, innermost first.
    pub(crate) fn entered_registries(&self) -> impl Iterator<Item = &'a Registry> + use<'a> {
        iter::successors(Some(self.frame), |frame| frame.outer).map(|frame| &**frame.registry)
    }

    #[inline(always)]
    pub(crate) fn with_task_context<R>(
        &self,
        task_context: TaskContext<'_>,
        f: impl FnOnce(&WorkerContext<'_>) -> R,
    ) -> R {
        WorkerContext { task_context, ..*self }.make_current(f)
    }

    #[inline(always)]
    fn make_current<R>(&self, f: impl FnOnce(&WorkerContext<'_>) -> R) -> R {
        with_value(
            &CURRENT,
            ptr::from_ref(self).cast(),
            #[inline(always)]
            || f(self),
        )
    }

    #[inline(always)]
    pub(crate) fn tracer(&self) -> Tracer<'a> {
        Tracer::new(
            &self.registry().recorder,
            &self.thread.timeline,
            &self.thread.current_task,
            self.thread.id,
        )
    }

    #[inline(always)]
    pub(crate) fn enter_activity(&self, activity: Activity) -> ActivityGuard<'a> {
        self.tracer().enter_activity(activity)
    }
}

/// Calls `f` with the innermost task-local value of the calling code.
#[inline]
pub(crate) fn with_binding<R>(f: impl FnOnce(Option<&LocalBinding<'_>>) -> R) -> R {
    with(|worker| {
        f(match worker {
            Some(worker) => worker.task_context.extensions().binding,
            // SAFETY: as in `with`.
            None => unsafe { EXTERNAL_BINDING.get().as_ref() },
        })
    })
}

/// Makes `value` that of `key` for `f` and its forks.
pub(crate) fn bind<R>(key: usize, value: &(dyn Any + Sync), f: impl FnOnce() -> R) -> R {
    with_binding(|outer| {
        let binding = LocalBinding { key, value, outer };
        with(|worker| match worker {
            Some(worker) => {
                let context = worker.task_context;
                let extensions = Extensions { binding: Some(&binding), ..context.extensions() };
                worker.with_task_context(context.with_extensions(extensions), |_| f())
            }
            None => with_value(&EXTERNAL_BINDING, ptr::from_ref(&binding).cast(), f),
        })
    })
}

/// Calls `f` with everything that can cancel the calling code.
#[inline]
pub(crate) fn with_cancel_scope<R>(f: impl FnOnce(CancelScope<'_>) -> R) -> R {
    with(|worker| {
        f(match worker {
            Some(worker) => worker.task_context.cancel_scope(),
            // SAFETY: as in `with`.
            None => CancelScope { flag: unsafe { EXTERNAL_FLAG.get().as_ref() }, task: None },
        })
    })
}

/// Makes `flag` the innermost for `f`, on a thread that is in no pool.
#[cfg(feature = "time")]
pub(super) fn with_external_flag<R>(flag: &CancelFlag<'_>, f: impl FnOnce() -> R) -> R {
    with_value(&EXTERNAL_FLAG, ptr::from_ref(flag).cast(), f)
}
