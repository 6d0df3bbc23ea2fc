//! Which pool a free function uses, and the default thread count.

use std::env;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::registry::Registry;
use crate::shared_pool;
use crate::worker::Worker;

enum GlobalPool {
    /// From `build_global`.
    Built(Arc<Registry>),
    /// Each `tines` pool has its own registry.
    Implicit,
}

static GLOBAL_POOL: OnceLock<GlobalPool> = OnceLock::new();

/// Held while `GLOBAL_POOL` is initialised. A failed `build_global` leaves that empty.
static INIT_LOCK: Mutex<()> = Mutex::new(());

/// The type under which a `tines` pool stores its registry.
struct ImplicitPool(Arc<Registry>);

/// Calls `f` with the pool of the current worker, or else the global pool.
#[inline]
pub(crate) fn with_current_registry<T>(f: impl FnOnce(&Arc<Registry>) -> T) -> T {
    Worker::with_current(|worker| {
        let handle;
        f(match worker {
            Some(worker) => worker.registry,
            None => match get_global_pool() {
                GlobalPool::Built(registry) => registry,
                GlobalPool::Implicit => {
                    handle = tines::Handle::current();
                    get_implicit_registry(&handle)
                }
            },
        })
    })
}

fn get_global_pool() -> &'static GlobalPool {
    GLOBAL_POOL.get().unwrap_or_else(|| {
        let _guard = INIT_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        GLOBAL_POOL.get_or_init(|| GlobalPool::Implicit)
    })
}

fn get_implicit_registry(handle: &tines::Handle) -> &Arc<Registry> {
    let create_pool = || {
        let index_count = resolve_thread_count(0, || handle.parallelism());
        ImplicitPool(shared_pool::create_registry(index_count))
    };
    &handle.get_or_init_extension(create_pool).0
}

/// Makes the result of `build` the global pool. Returns `None` if there is one already.
pub(crate) fn set_global_registry<E>(
    build: impl FnOnce() -> Result<Arc<Registry>, E>,
) -> Option<Result<Arc<Registry>, E>> {
    let _guard = INIT_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let store = |registry: &Arc<_>| _ = GLOBAL_POOL.set(GlobalPool::Built(Arc::clone(registry)));
    GLOBAL_POOL.get().is_none().then(|| build().inspect(store))
}

/// Returns `requested` unless that is zero, or else the environment's count, or else the default.
pub(crate) fn resolve_thread_count(requested: usize, get_default: impl FnOnce() -> usize) -> usize {
    let parse_variable = |name| env::var(name).ok()?.parse::<usize>().ok();
    let configured = match requested {
        0 => parse_variable("RAYON_NUM_THREADS").or_else(|| parse_variable("RAYON_RS_NUM_CPUS")),
        _ => Some(requested),
    };
    configured.filter(|&count| count > 0).unwrap_or_else(get_default).min(max_num_threads())
}

/// Returns the number of indices of the current pool, which is the global one outside any pool.
#[inline]
pub fn current_num_threads() -> usize {
    #[cold]
    fn count_global_threads() -> usize {
        with_current_registry(|registry| registry.thread_count())
    }
    Worker::with_current(|worker| {
        worker.map_or_else(count_global_threads, |w| w.registry.thread_count())
    })
}

/// Returns the largest thread count of a pool. A larger request is reduced to it.
pub fn max_num_threads() -> usize {
    u16::MAX.into()
}
