//! Detached jobs.

use std::sync::Arc;

use crate::global::with_current_registry;
use crate::job::Closure;
use crate::registry::Registry;
use crate::worker::Worker;

/// Queues `func` in the current pool, and returns at once. A thread starts its own newest job first.
///
/// A panic of `func` goes to the pool's [`panic_handler`](crate::ThreadPoolBuilder::panic_handler).
/// Without one, as in the implicit pool, it aborts the process.
///
/// ```
/// let (sender, receiver) = std::sync::mpsc::channel();
/// rayon_core::spawn(move || sender.send(1).unwrap());
/// assert_eq!(receiver.recv(), Ok(1));
/// ```
pub fn spawn<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    with_current_registry(|registry| spawn_in(registry, Box::new(func), false));
}

/// [`spawn`], with each thread's jobs started oldest first.
pub fn spawn_fifo<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    with_current_registry(|registry| spawn_in(registry, Box::new(func), true));
}

pub(crate) fn spawn_in(registry: &Arc<Registry>, closure: Closure, is_fifo: bool) {
    let job = registry.create_detached_job(closure);
    Worker::with_current_in(registry, |worker| match worker {
        Some(worker) => worker.push_job(job, is_fifo.then_some(&worker.queues.fifo_jobs)),
        None => registry.inject_job(job),
    });
}
