//! Configuring and building a pool.

use std::any::Any;
use std::error::Error;
use std::num::NonZero;
use std::{fmt, io, mem, thread};

use crate::broadcast::broadcast_in;
use crate::global::{resolve_thread_count, set_global_registry};
use crate::registry::{Handlers, Registry};
use crate::spawner::{CustomSpawn, DefaultSpawn, ThreadBuilder, ThreadSpawn};
use crate::thread_pool::ThreadPool;
use crate::worker::{Worker, current_thread_index};

/// Configures a [`ThreadPool`], or a global pool with threads of its own.
///
/// ```
/// let builder = rayon_core::ThreadPoolBuilder::new().thread_name(|index| format!("codec-{index}"));
/// let pool = builder.num_threads(1).build().unwrap();
/// pool.install(|| assert_eq!(std::thread::current().name(), Some("codec-0")));
/// ```
pub struct ThreadPoolBuilder<S = DefaultSpawn> {
    settings: Settings,
    spawner: S,
}

#[derive(Default)]
struct Settings {
    thread_count: usize,
    uses_current_thread: bool,
    is_breadth_first: bool,
    get_thread_name: Option<Box<dyn FnMut(usize) -> String>>,
    stack_size: Option<usize>,
    handlers: Handlers,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        Self { settings: Settings::default(), spawner: DefaultSpawn }
    }
}

impl ThreadPoolBuilder {
    /// Creates a builder with default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `with_pool` on a pool of scoped threads, and waits for them to exit.
    ///
    /// Each thread starts in `wrapper`, which may borrow and must call [`ThreadBuilder::run`].
    pub fn build_scoped<W, F, R>(self, wrapper: W, with_pool: F) -> Result<R, ThreadPoolBuildError>
    where
        W: Fn(ThreadBuilder) + Sync,
        F: FnOnce(&ThreadPool) -> R,
    {
        let wrapper = &wrapper;
        thread::scope(|scope| {
            let spawn_thread = |thread: ThreadBuilder| {
                thread.to_std_builder().spawn_scoped(scope, move || wrapper(thread)).map(drop)
            };
            self.spawn_handler(spawn_thread).build().map(|pool| with_pool(&pool))
        })
    }
}

impl<S: ThreadSpawn> ThreadPoolBuilder<S> {
    /// Starts the threads and returns their pool. After an error, those that had started exit.
    pub fn build(self) -> Result<ThreadPool, ThreadPoolBuildError> {
        let Self { mut settings, mut spawner } = self;
        if settings.uses_current_thread && current_thread_index().is_some() {
            return Err(ThreadPoolBuildError(ErrorKind::CurrentThreadAlreadyInPool));
        }
        let count_cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let thread_count = resolve_thread_count(settings.thread_count, count_cores);
        let registry =
            Registry::new(thread_count, settings.is_breadth_first, settings.handlers, None);
        let pool = ThreadPool { registry };
        for index in usize::from(settings.uses_current_thread)..thread_count {
            let name = settings.get_thread_name.as_mut().map(|get_name| get_name(index));
            let (registry, stack_size) = (pool.registry.clone(), settings.stack_size);
            spawner
                .spawn_thread(ThreadBuilder { registry, index, name, stack_size })
                .map_err(|error| ThreadPoolBuildError(ErrorKind::IOError(error)))?;
        }
        if settings.uses_current_thread {
            Worker::enter_permanently(pool.registry.clone(), 0);
        }
        Ok(pool)
    }

    /// Replaces the implicit pool with one that has threads of its own, and waits for them to start.
    ///
    /// It fails if the global pool has been built or used already.
    pub fn build_global(self) -> Result<(), ThreadPoolBuildError> {
        let build_registry =
            || self.build().map(|pool| mem::ManuallyDrop::new(pool).registry.clone());
        let already_built = Err(ThreadPoolBuildError(ErrorKind::GlobalPoolAlreadyInitialized));
        broadcast_in(&set_global_registry(build_registry).unwrap_or(already_built)?, |_| ());
        Ok(())
    }
}

impl<S> ThreadPoolBuilder<S> {
    /// Starts each thread through `spawn`, which must make some thread call [`ThreadBuilder::run`].
    pub fn spawn_handler<F>(self, spawn: F) -> ThreadPoolBuilder<CustomSpawn<F>>
    where
        F: FnMut(ThreadBuilder) -> io::Result<()>,
    {
        ThreadPoolBuilder { settings: self.settings, spawner: CustomSpawn(spawn) }
    }

    /// Names each thread from its index.
    pub fn thread_name<F>(mut self, closure: F) -> Self
    where
        F: FnMut(usize) -> String + 'static,
    {
        self.settings.get_thread_name = Some(Box::new(closure));
        self
    }

    /// Sets the thread count. Zero, the default, means `RAYON_NUM_THREADS` or else the core count.
    pub fn num_threads(mut self, num_threads: usize) -> Self {
        self.settings.thread_count = num_threads;
        self
    }

    /// Makes the building thread the holder of index 0 until it exits, which leaks the pool's memory.
    ///
    /// That thread runs jobs only while it waits in a rayon call or yields, and no handler is called
    /// for it. Building fails if it belongs to a pool already.
    pub fn use_current_thread(mut self) -> Self {
        self.settings.uses_current_thread = true;
        self
    }

    /// Receives the panics of detached jobs and of the start and exit handlers. Without a handler,
    /// or if the handler panics, the process aborts.
    pub fn panic_handler<H>(mut self, panic_handler: H) -> Self
    where
        H: Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    {
        self.settings.handlers.panic = Some(Box::new(panic_handler));
        self
    }

    /// Sets the stack size of each thread, in bytes.
    pub fn stack_size(mut self, stack_size: usize) -> Self {
        self.settings.stack_size = Some(stack_size);
        self
    }

    /// Makes each thread start its own spawned jobs oldest first.
    #[deprecated(note = "call `scope_fifo` or `spawn_fifo` where the order matters")]
    pub fn breadth_first(mut self) -> Self {
        self.settings.is_breadth_first = true;
        self
    }

    /// Calls `start_handler` on each thread, with its index, before its first job.
    pub fn start_handler<H>(mut self, start_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.handlers.start = Some(Box::new(start_handler));
        self
    }

    /// Calls `exit_handler` on each thread, with its index, after its last job.
    pub fn exit_handler<H>(mut self, exit_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.handlers.exit = Some(Box::new(exit_handler));
        self
    }
}

impl<S> fmt::Debug for ThreadPoolBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPoolBuilder")
            .field("num_threads", &self.settings.thread_count)
            .field("use_current_thread", &self.settings.uses_current_thread)
            .field("stack_size", &self.settings.stack_size)
            .field("breadth_first", &self.settings.is_breadth_first)
            .finish_non_exhaustive()
    }
}

/// Why a pool could not be built. Only a failure to start a thread has a [`source`](Error::source).
#[derive(Debug)]
pub struct ThreadPoolBuildError(ErrorKind);

#[derive(Debug)]
enum ErrorKind {
    GlobalPoolAlreadyInitialized,
    CurrentThreadAlreadyInPool,
    IOError(io::Error),
}

impl fmt::Display for ThreadPoolBuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            ErrorKind::GlobalPoolAlreadyInitialized => {
                f.write_str("`build_global` failed: the global pool has already been initialized")
            }
            ErrorKind::CurrentThreadAlreadyInPool => {
                f.write_str("`use_current_thread` failed: this thread already belongs to a pool")
            }
            ErrorKind::IOError(error) => write!(f, "cannot start a thread of the pool: {error}"),
        }
    }
}

impl Error for ThreadPoolBuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            ErrorKind::IOError(error) => Some(error),
            _ => None,
        }
    }
}
