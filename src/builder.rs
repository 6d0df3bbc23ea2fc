//! Configuring a pool.

use crate::config::{BuildError, Config, Order};
use crate::panic::PanicSink;
use crate::pool::Pool;
use crate::scheduler::global::start_global_pool;
use crate::scheduler::spawner::start_pool;
use crate::stall::Stall;
use std::any::Any;
use std::time::Duration;
use std::{fmt, io, thread};

/// The settings of a pool. [`Pool::builder`] makes one.
///
/// ```
/// let pool = tines::Pool::builder().parallelism(4).thread_name("io").build()?;
/// # Ok::<(), tines::BuildError>(())
/// ```
#[derive(Default)]
#[must_use = "it does nothing until it builds"]
pub struct Builder {
    config: Config,
    parallelism: Option<usize>,
}

impl Builder {
    /// How many threads compute at once, in `1..=32767`.
    ///
    /// The default is the environment variable `TINES_PARALLELISM`, or else
    /// [`available_parallelism`](thread::available_parallelism).
    pub fn parallelism(mut self, threads: usize) -> Self {
        self.parallelism = Some(threads);
        self
    }

    /// A hard bound on the threads that the pool adds for those that block, in `0..=32767`.
    ///
    /// By default the pool grows freely to 256 spares. It goes beyond that, up to 4,096, only while
    /// work is queued and no blocking call returns.
    pub fn max_spares(mut self, threads: usize) -> Self {
        self.config.max_spares = Some(threads);
        self
    }

    /// How long an idle spare lives. The first `parallelism` threads never retire.
    ///
    /// The default is 10 seconds; `Duration::MAX` means for ever.
    pub fn keep_alive(mut self, duration: Duration) -> Self {
        self.config.keep_alive = duration;
        self
    }

    /// Names the threads `name-0`, `name-1`, .. and `name-monitor`. The default is `tines`.
    pub fn thread_name(mut self, name: impl Into<String>) -> Self {
        self.config.thread_name = name.into();
        self
    }

    /// The stack size of each thread, at least 16 KiB. The default is 8 MiB.
    ///
    /// An explicit size also holds for what `install` and `block_on` run on an outside caller, which
    /// switches to a new stack if its own is smaller.
    ///
    /// With `RUST_BACKTRACE` set, printing a panic overflows a stack of 16 KiB, which aborts.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.config.stack_size = Some(bytes);
        self
    }

    /// The order in which a worker starts its own tasks. The default is [`Order::Lifo`].
    pub fn order(mut self, order: Order) -> Self {
        self.config.order = order;
        self
    }

    /// Starts every thread of the pool, the monitor too. The builder has the name and stack size.
    ///
    /// It is called on whichever thread finds that another is needed, so it must not wait for the
    /// pool. If it fails, the pool goes on with the threads that it has and tries again later. If it
    /// drops the body of the monitor without calling it, the monitor is restarted without it.
    ///
    /// ```
    /// let pool = tines::Pool::builder()
    ///     .thread_spawner(|builder, body| {
    ///         builder.spawn(move || {
    ///             // Set the thread's affinity or priority here.
    ///             body()
    ///         })
    ///     })
    ///     .build()?;
    /// # Ok::<(), tines::BuildError>(())
    /// ```
    pub fn thread_spawner<F>(mut self, spawner: F) -> Self
    where
        F: Fn(thread::Builder, Box<dyn FnOnce() + Send>) -> io::Result<thread::JoinHandle<()>>
            + Send
            + Sync
            + 'static,
    {
        self.config.thread_spawner = Box::new(spawner);
        self
    }

    /// Reports, once, each poll of a task that blocks unannounced or computes for over 15 ms.
    ///
    /// It is called on the monitor, so it must return quickly.
    ///
    /// ```
    /// let pool = tines::Pool::builder().on_stall(|stall| eprintln!("{stall}")).build()?;
    /// # Ok::<(), tines::BuildError>(())
    /// ```
    pub fn on_stall(mut self, handler: impl Fn(&Stall) + Send + Sync + 'static) -> Self {
        self.config.on_stall = Some(Box::new(handler));
        self
    }

    /// Receives the panics that nobody awaits: those of detached tasks, of destructors that the
    /// pool runs, and the second of two in one join.
    ///
    /// By default they are printed to standard error, and the process goes on.
    pub fn panic_handler(
        mut self,
        handler: impl Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    ) -> Self {
        self.config.panics = PanicSink::new(handler);
        self
    }

    /// Lets all code that the pool runs use this runtime's timers and sockets.
    ///
    /// Without it, a task or a join uses the runtime that it came from, if any. Either way some
    /// thread must drive the runtime: a multi-threaded one does so itself, and a current-thread
    /// one while it is inside `Runtime::block_on`.
    ///
    /// ```
    /// let runtime = tokio::runtime::Runtime::new()?;
    /// let pool = tines::Pool::builder().tokio_handle(runtime.handle().clone()).build()?;
    /// let nap = pool.spawn(async { tokio::time::sleep(std::time::Duration::from_millis(1)).await });
    /// pool.block_on(nap)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "tokio")]
    pub fn tokio_handle(mut self, handle: tokio::runtime::Handle) -> Self {
        self.config.runtime.0 = Some(handle);
        self
    }

    /// Makes the pool. It starts the monitor now, and workers when there is work.
    ///
    /// # Errors
    /// If a setting is out of range, or the monitor's thread is refused.
    pub fn build(self) -> Result<Pool, BuildError> {
        start_pool(self.config.validate(self.parallelism)?).map(Pool::from_registry)
    }

    /// Makes the global pool.
    ///
    /// # Errors
    /// As for [`build`](Self::build), after which it may be tried again; or if the global pool has
    /// started already.
    pub fn build_global(self) -> Result<(), BuildError> {
        start_global_pool(self.config, self.parallelism)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("parallelism", &self.parallelism)
            .field("max_spares", &self.config.max_spares)
            .field("keep_alive", &self.config.keep_alive)
            .field("thread_name", &self.config.thread_name)
            .field("stack_size", &self.config.stack_size)
            .field("order", &self.config.order)
            .finish_non_exhaustive()
    }
}
