//! The join handles of a pool's threads.

use crate::sync::Mutex;
use slab::Slab;
use std::thread::{self, JoinHandle};

#[derive(Default)]
pub(crate) struct ThreadHandles {
    /// Keyed by the number in the thread's name. `None` while the thread is being started.
    pub(crate) workers: Mutex<Slab<Option<JoinHandle<()>>>>,
    /// Two if the monitor had to be restarted.
    pub(crate) monitors: Mutex<Vec<JoinHandle<()>>>,
    /// The name of the worker that the monitor is joining at shutdown.
    pub(crate) awaited_name: Mutex<Option<String>>,
    /// Why the last thread was refused.
    pub(crate) last_spawn_error: Mutex<String>,
}

impl ThreadHandles {
    /// Joins the workers that have retired.
    pub(crate) fn join_finished(&self) {
        let mut finished = Vec::new();
        self.workers.lock().retain(|_, worker| {
            let handle = worker.take_if(|handle| handle.is_finished());
            handle.map(|handle| finished.push(handle)).is_none()
        });
        finished.into_iter().for_each(join_thread);
    }

    /// Call once the thread table has no pool threads left.
    pub(crate) fn join_workers(&self) {
        loop {
            let mut workers = self.workers.lock();
            let Some((number, worker)) = workers.iter_mut().next() else { return };
            let handle = worker.take();
            if handle.is_some() {
                workers.remove(number);
            }
            drop(workers);
            *self.awaited_name.lock() =
                handle.as_ref().and_then(|handle| handle.thread().name()).map(Into::into);
            // Without a handle, the thread that started the worker is about to store one.
            handle.map_or_else(thread::yield_now, join_thread);
            *self.awaited_name.lock() = None;
        }
    }

    pub(crate) fn join_monitor(&self) {
        let pop_monitor = || self.monitors.lock().pop();
        std::iter::from_fn(pop_monitor).for_each(join_thread);
    }
}

/// Only a wrapper from `thread_spawner` can have panicked, and the panic hook has reported that.
fn join_thread(thread: JoinHandle<()>) {
    let _ = thread.join();
}
