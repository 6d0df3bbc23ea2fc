//! Starting the threads of a built pool.

use std::sync::Arc;
use std::{fmt, io, thread};

use crate::job::catch_panic;
use crate::registry::{Registry, ThreadHandler};
use crate::worker::Worker;

/// One thread of a pool, as given to a [`spawn_handler`](crate::ThreadPoolBuilder::spawn_handler).
pub struct ThreadBuilder {
    pub(crate) registry: Arc<Registry>,
    pub(crate) index: usize,
    pub(crate) name: Option<String>,
    pub(crate) stack_size: Option<usize>,
}

impl ThreadBuilder {
    /// Returns the thread's index in its pool.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Returns the configured name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Returns the configured stack size, in bytes.
    pub fn stack_size(&self) -> Option<usize> {
        self.stack_size
    }

    /// Runs jobs on the calling thread until the pool is dropped and its spawned jobs have ended.
    pub fn run(self) {
        let Self { registry, index, .. } = self;
        let call_handler = |handler: &Option<Box<ThreadHandler>>| {
            if let Some(handler) = handler {
                catch_panic(|| handler(index)).unwrap_or_else(|panic| registry.report_panic(panic));
            }
        };
        Worker::enter(&registry, index, |worker, _| {
            call_handler(&registry.handlers.start);
            worker.wait_until(&|| registry.is_terminated());
            call_handler(&registry.handlers.exit);
        });
    }

    /// Returns a builder for a thread with the configured name and stack size.
    pub(crate) fn to_std_builder(&self) -> thread::Builder {
        let mut builder = thread::Builder::new();
        if let Some(name) = &self.name {
            builder = builder.name(name.clone());
        }
        if let Some(bytes) = self.stack_size {
            builder = builder.stack_size(bytes);
        }
        builder
    }
}

impl fmt::Debug for ThreadBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadBuilder")
            .field("index", &self.index)
            .field("name", &self.name)
            .field("stack_size", &self.stack_size)
            .finish()
    }
}

/// How a builder starts threads. Other crates can neither name nor implement it.
pub trait ThreadSpawn {
    /// Starts a thread that calls [`ThreadBuilder::run`].
    fn spawn_thread(&mut self, thread: ThreadBuilder) -> io::Result<()>;
}

/// Starts threads through `std::thread`.
#[derive(Debug, Default)]
pub struct DefaultSpawn;

impl ThreadSpawn for DefaultSpawn {
    fn spawn_thread(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        thread.to_std_builder().spawn(|| thread.run()).map(drop)
    }
}

/// Starts threads through a `spawn_handler`.
#[derive(Debug)]
pub struct CustomSpawn<F>(pub(crate) F);

impl<F: FnMut(ThreadBuilder) -> io::Result<()>> ThreadSpawn for CustomSpawn<F> {
    fn spawn_thread(&mut self, thread: ThreadBuilder) -> io::Result<()> {
        (self.0)(thread)
    }
}
