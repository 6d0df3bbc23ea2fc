//! Starting a pool, and its operating-system threads.

use super::current;
use super::monitor::run_monitor;
use super::shutdown::notify_if_quiescent;
use super::worker::run_worker;
use crate::config::{BuildError, Cause, Config, ThreadBody};
use crate::panic;
use crate::registry::Registry;
use crate::registry::transitions::{
    begin_worker, end_worker, record_spawn_failure, record_spawn_success,
};
use crate::sync::Mutex;
use crate::sys::thread_stats;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};

const LOST_BODY: &str = "thread_spawner dropped the thread's body without calling it";

/// Starts the monitor now. Workers start when there is work.
pub(crate) fn start_pool(config: Config) -> Result<Arc<Registry>, BuildError> {
    let registry = Registry::new(config, start_worker);
    let name = get_monitor_name(&registry);
    let monitor = start_thread(&registry, &StartToken::new(&registry, None), name, run_monitor)
        .map_err(Cause::NoMonitor)?;
    registry.handles.monitors.lock().extend(monitor);
    Ok(registry)
}

fn get_monitor_name(registry: &Registry) -> String {
    format!("{}-monitor", registry.config.thread_name)
}

/// A pool cannot terminate without a monitor, and its `build` may have returned already. So one that
/// the `thread_spawner` has lost is started without it.
fn restart_monitor(registry: &Arc<Registry>) {
    let (builder, own_registry) =
        (create_builder(registry, get_monitor_name(registry)), registry.clone());
    let run = move || {
        current::set_owning_registry(&own_registry);
        run_monitor(&own_registry);
    };
    match registry.affinity.apply_during(|| builder.spawn(run)) {
        Ok(monitor) => registry.handles.monitors.lock().push(monitor),
        Err(error) => {
            let message = format!("{LOST_BODY}, and the monitor cannot be restarted: {error}");
            registry.config.panics.report(Box::new(message));
        }
    }
}

fn create_builder(registry: &Registry, name: String) -> thread::Builder {
    thread::Builder::new().name(name).stack_size(registry.config.thread_stack_size())
}

fn start_worker(registry: &Arc<Registry>, id: usize) {
    let handles = &registry.handles;
    let number = handles.workers.lock().insert(None);
    let name = format!("{}-{number}", registry.config.thread_name);
    registry.threads.get(id).name.lock().clone_from(&name);
    // It outlives `record_success`, which must precede a failure that its drop records.
    let token = StartToken::new(registry, Some(id));
    match start_thread(registry, &token, name, move |registry| run_worker_thread(registry, id)) {
        Ok(handle) => {
            match handle {
                Some(_) => handles.workers.lock()[number] = handle,
                None => drop(handles.workers.lock().remove(number)),
            }
            token.record_success(registry);
        }
        Err(error) => {
            handles.workers.lock().remove(number);
            record_refusal(registry, id, error.to_string());
        }
    }
}

fn record_refusal(registry: &Registry, id: usize, message: String) {
    *registry.handles.last_spawn_error.lock() = message;
    record_spawn_failure(registry, id);
    registry.monitor.unpark();
}

/// A spawner may report failure and run the body all the same, or report success and drop the body.
/// Whoever takes `registry` first decides whether the thread has started, so that its record has
/// exactly one owner.
struct StartToken {
    registry: Mutex<Option<Arc<Registry>>>,
    /// `None` for the monitor.
    worker_id: Option<usize>,
    success: Once,
}

impl StartToken {
    fn new(registry: &Arc<Registry>, worker_id: Option<usize>) -> Arc<Self> {
        let registry = Mutex::new(Some(registry.clone()));
        Arc::new(Self { registry, worker_id, success: Once::new() })
    }

    /// The new thread and its starter both call it, since either may be descheduled for long.
    fn record_success(&self, registry: &Registry) {
        if let Some(id) = self.worker_id {
            self.success.call_once(|| record_spawn_success(registry, id));
        }
    }

    fn take_registry(&self) -> Option<Arc<Registry>> {
        self.registry.lock().take()
    }
}

impl Drop for StartToken {
    fn drop(&mut self) {
        let Some(registry) = self.take_registry() else { return };
        match self.worker_id {
            Some(id) => record_refusal(&registry, id, LOST_BODY.into()),
            None => restart_monitor(&registry),
        }
    }
}

fn run_worker_thread(registry: &Arc<Registry>, id: usize) {
    let local = begin_worker(&registry.threads, id);
    local.thread().os_thread_id.store(thread_stats::get_thread_id(), Relaxed);
    // The guard of the pool's runtime panics if a task has leaked one of its own.
    registry.config.panics.guard(|| current::enter(registry, &local, run_worker));
    end_worker(&**registry, local);
    registry.handles.join_finished();
    notify_if_quiescent(registry);
}

/// `Ok(None)` is a thread that runs although its spawner gave no handle.
fn start_thread(
    registry: &Arc<Registry>,
    token: &Arc<StartToken>,
    name: String,
    run: impl FnOnce(&Arc<Registry>) + Send + 'static,
) -> io::Result<Option<JoinHandle<()>>> {
    let body_token = token.clone();
    let body: ThreadBody = Box::new(move || {
        let Some(registry) = body_token.take_registry() else { return };
        current::set_owning_registry(&registry);
        body_token.record_success(&registry);
        run(&registry);
    });
    let (config, builder) = (&registry.config, create_builder(registry, name));
    let spawned = current::run_outside(|| {
        let spawn = || registry.affinity.apply_during(|| (config.thread_spawner)(builder, body));
        panic::catch(spawn).unwrap_or_else(|payload| {
            config.panics.report(payload);
            Err(io::Error::other("thread_spawner panicked"))
        })
    });
    spawned.map(Some).or_else(|error| token.take_registry().map_or(Ok(None), |_| Err(error)))
}
