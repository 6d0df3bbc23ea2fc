//! The pool that free functions use outside any other. It starts on first use and never stops.

use super::current::{self, WorkerContext};
use super::enter::enter;
use super::spawner::start_pool;
use crate::config::{BuildError, Cause, Config};
use crate::panic::PanicSink;
use crate::registry::Registry;
use crate::sys::stack;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

static REGISTRY: OnceLock<Arc<Registry>> = OnceLock::new();
/// Held across a start, which may fail and be tried again.
static START_LOCK: Mutex<()> = Mutex::new(());

/// # Panics
/// If the pool has to be started and cannot be.
#[inline]
pub(crate) fn get_global_registry() -> &'static Arc<Registry> {
    REGISTRY.get().unwrap_or_else(start_with_defaults)
}

#[cold]
fn start_with_defaults() -> &'static Arc<Registry> {
    let started = start_global_pool(Config::default(), None);
    REGISTRY
        .get()
        .unwrap_or_else(|| panic!("tines: {}", started.expect_err("a start fills the cell")))
}

pub(crate) fn start_global_pool(
    config: Config,
    parallelism: Option<usize>,
) -> Result<(), BuildError> {
    let _lock = START_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    if REGISTRY.get().is_some() {
        return Err(Cause::GlobalStarted.into());
    }
    let registry = start_pool(config.validate(parallelism)?)?;
    REGISTRY.get_or_init(|| registry);
    Ok(())
}

/// Runs `f` in the current pool, or else in the global one, with stack for another level of joins.
///
/// # Panics
/// If the added stack has reached its limit.
#[inline(always)]
pub(crate) fn with_worker<R>(f: impl FnOnce(&WorkerContext<'_>) -> R) -> R {
    #[cold]
    #[inline(never)]
    fn enter_or_grow<R>(f: impl FnOnce(&WorkerContext<'_>) -> R) -> R {
        current::with(|worker| match worker {
            None => enter(get_global_registry(), f),
            Some(worker) => {
                let size = stack::SEGMENT_SIZE.max(worker.registry().config.thread_stack_size());
                stack::grow_stack_within_limit(size, || f(worker))
            }
        })
    }
    current::with_checked(
        #[inline(always)]
        |worker| match worker {
            Some(worker) => f(worker),
            None => enter_or_grow(f),
        },
    )
}

/// The current pool, without entering it.
#[inline]
pub(crate) fn with_registry<R>(f: impl FnOnce(&Arc<Registry>) -> R) -> R {
    current::with(|worker| {
        f(worker.map_or_else(|| get_global_registry(), WorkerContext::registry_arc))
    })
}

/// That of the current pool, or else of the global one. It never starts the global pool.
pub(crate) fn get_panic_sink() -> PanicSink {
    current::with(|worker| {
        let registry = worker.map(WorkerContext::registry_arc).or_else(|| REGISTRY.get());
        registry.map(|registry| registry.config.panics.clone()).unwrap_or_default()
    })
}

/// Runs `f` inside the current pool, so that the forks in it need not enter one by one.
pub(crate) fn in_pool<R>(f: impl FnOnce() -> R) -> R {
    with_worker(|_| f())
}

/// The current pool's parallelism.
pub(crate) fn parallelism() -> usize {
    with_registry(|registry| registry.config.parallelism)
}
