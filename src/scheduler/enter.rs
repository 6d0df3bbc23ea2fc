//! The entry of an outside caller into a pool.

use super::current::{self, WorkerContext};
use super::handoff::run_managed;
use crate::instrument::Activity;
use crate::instrument::runtime::CallerGuard;
use crate::raw::frame_cache;
use crate::registry::Registry;
use crate::registry::call_sites::CallSites;
use crate::registry::thread_state::{CHECK_AT_NEXT_JOIN, LocalState};
use crate::registry::transitions::{begin_external, end_external};
use crate::sys::{stack, thread_stats};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Runs `f` with `registry` as the current pool.
#[inline]
pub(crate) fn enter<R>(registry: &Arc<Registry>, f: impl FnOnce(&WorkerContext<'_>) -> R) -> R {
    current::with(|outer| {
        if let Some(worker) = outer.filter(|worker| worker.is_in(Arc::as_ptr(registry))) {
            return f(worker);
        }
        let run = || {
            // To the pool that the thread comes from, the whole call is a blocking call.
            run_managed(outer, CallSites::NO_SITE, || {
                registry.config.runtime.prepare_caller();
                let _caller = CallerGuard::new();
                let guard = ExternalThreadGuard::new(registry);
                current::enter(
                    registry,
                    guard.local.as_ref().expect("it is taken by the drop"),
                    |worker| {
                        let _activity = worker.enter_activity(Activity::Running);
                        f(worker)
                    },
                )
            })
        };
        let get_remaining = || stack::get_stack_pointer().saturating_sub(stack::get_stack_end());
        match registry.config.stack_size.filter(|size| get_remaining() < size - size / 8) {
            Some(size) => stack::grow_stack(size, run),
            None => run(),
        }
    })
}

struct ExternalThreadGuard<'a> {
    registry: &'a Registry,
    local: Option<Box<LocalState>>,
}

impl<'a> ExternalThreadGuard<'a> {
    fn new(registry: &'a Registry) -> Self {
        let local = begin_external(registry);
        let thread = local.thread();
        thread.os_thread_id.store(thread_stats::get_thread_id(), Relaxed);
        thread.yield_check.store(CHECK_AT_NEXT_JOIN, Relaxed);
        Self { registry, local: Some(local) }
    }
}

impl Drop for ExternalThreadGuard<'_> {
    fn drop(&mut self) {
        frame_cache::trim_full_cache();
        self.local.take().into_iter().for_each(|local| end_external(self.registry, local));
    }
}
