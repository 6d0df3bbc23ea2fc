//! A pool's owner, and handles to it.

use crate::blocking::{block_on_in, run_managed_wait};
use crate::builder::Builder;
use crate::config::BuildError;
use crate::metrics::Metrics;
use crate::registry::Registry;
use crate::registry::lifecycle::Phase;
use crate::scheduler::{enter, global, shutdown};
use crate::task::{JoinHandle, TaskBuilder, TaskInfo, collect_tasks};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{error, fmt, thread};

/// A pool of threads for async tasks, fork/join computation and blocking calls.
///
/// Most programs need none of their own: the free functions start a global one. A pool derefs to
/// its [`Handle`].
///
/// Dropping it cancels its tasks, and waits for the polls and calls in progress and for its threads.
/// On the pool's own threads, and during a panic, it cancels but does not wait.
///
/// ```
/// let pool = tines::Pool::builder().parallelism(2).build()?;
/// let task = pool.spawn(async { 1 + 1 });
/// assert_eq!(pool.block_on(task)?, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Pool {
    handle: Handle,
    waits_on_drop: bool,
}

impl Pool {
    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A pool with the default settings.
    ///
    /// # Errors
    /// As for [`Builder::build`].
    pub fn new() -> Result<Self, BuildError> {
        Self::builder().build()
    }

    pub(crate) fn from_registry(registry: Arc<Registry>) -> Self {
        Self { handle: Handle { registry }, waits_on_drop: true }
    }

    /// A handle, which may outlive the pool.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Lets the live tasks, and those that they spawn, run to their end, and stops the pool. New
    /// spawns from outside resolve as cancelled. `Ok` means that every thread has exited.
    ///
    /// # Errors
    /// At the timeout, the remaining tasks are cancelled without further waiting, and the error
    /// says what was left. A timeout of zero never waits, and `Duration::MAX` never ends. Called
    /// from inside the pool, which cannot end before its caller, it does not wait.
    ///
    /// ```
    /// let pool = tines::Pool::builder().build().unwrap();
    /// let task = pool.spawn(async { "ran" });
    /// pool.shutdown(std::time::Duration::MAX).unwrap();
    /// assert!(task.is_finished());
    /// ```
    pub fn shutdown(mut self, timeout: Duration) -> Result<(), ShutdownError> {
        self.waits_on_drop = false;
        let registry = &self.handle.registry;
        shutdown::begin_shutdown(registry, Phase::Draining);
        let deadline = Instant::now().checked_add(timeout);
        if !shutdown::depends_on_caller(registry)
            && run_managed_wait(|| shutdown::wait_for_termination(registry, deadline))
        {
            return Ok(());
        }
        Err(ShutdownError {
            task_count: registry.count_live_tasks(),
            started_tasks: collect_tasks(registry),
            threads: shutdown::list_busy_threads(registry),
        })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let registry = &self.handle.registry;
        shutdown::begin_shutdown(registry, Phase::Cancelling);
        if self.waits_on_drop && !thread::panicking() && !shutdown::depends_on_caller(registry) {
            run_managed_wait(|| shutdown::wait_for_termination(registry, None));
        }
    }
}

impl Deref for Pool {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

/// Bounds the length of a [`ShutdownError`]'s message.
const MAX_DISPLAYED_TASKS: usize = 20;

/// What was still running when [`Pool::shutdown`] gave up waiting.
#[derive(Clone, Debug)]
pub struct ShutdownError {
    task_count: usize,
    started_tasks: Vec<TaskInfo>,
    threads: Vec<String>,
}

impl ShutdownError {
    /// How many tasks had not finished.
    pub fn tasks(&self) -> usize {
        self.task_count
    }

    /// The unfinished tasks that had started, as [`Handle::dump_tasks`] lists them.
    pub fn started_tasks(&self) -> &[TaskInfo] {
        &self.started_tasks
    }

    /// The names of the threads that were inside a poll or a blocking call.
    pub fn threads(&self) -> &[String] {
        &self.threads
    }
}

impl fmt::Display for ShutdownError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.task_count == 1 { "" } else { "s" };
        write!(
            f,
            "the pool had not stopped in time: {} task{plural} unfinished, ",
            self.task_count
        )?;
        match &*self.threads {
            [] => f.write_str("no thread stuck")?,
            threads => write!(f, "stuck in user code: {}", threads.join(", "))?,
        }
        for task in self.started_tasks.iter().take(MAX_DISPLAYED_TASKS) {
            write!(f, "\n  {task}")?;
        }
        match self.started_tasks.len().saturating_sub(MAX_DISPLAYED_TASKS) {
            0 => Ok(()),
            omitted_count => write!(f, "\n  and {omitted_count} more"),
        }
    }
}

impl error::Error for ShutdownError {}

/// A cheap, cloneable reference to a pool.
///
/// It does not keep the pool running. After the pool has stopped, spawns resolve as cancelled, and
/// joins run on the caller.
#[derive(Clone)]
pub struct Handle {
    pub(crate) registry: Arc<Registry>,
}

impl Handle {
    /// The pool that runs the caller, or else the global pool.
    pub fn current() -> Self {
        global::with_registry(|registry| Self { registry: registry.clone() })
    }

    /// The global pool, which starts on first use and never stops.
    ///
    /// # Panics
    /// If it has to be started and cannot be, with the text of the [`BuildError`].
    pub fn global() -> Self {
        Self { registry: global::get_global_registry().clone() }
    }

    /// The pool's value of type `T`, which `init` creates on first use: per-pool state for a library.
    ///
    /// Threads that race may each call `init`, and all get the same value. It is dropped after the
    /// pool and its last handle, so it must not hold a `Handle` itself.
    ///
    /// ```
    /// struct BufferSize(usize);
    ///
    /// let pool = tines::Pool::builder().build()?;
    /// pool.get_or_init_extension(|| BufferSize(64));
    /// assert_eq!(pool.handle().get_or_init_extension(|| BufferSize(0)).0, 64);
    /// # Ok::<(), tines::BuildError>(())
    /// ```
    pub fn get_or_init_extension<T: Send + Sync + 'static>(&self, init: impl FnOnce() -> T) -> &T {
        self.registry.extensions.get_or_init(init)
    }

    /// How many threads compute at once.
    pub fn parallelism(&self) -> usize {
        self.registry.config.parallelism
    }

    /// Like [`spawn`](crate::spawn), on this pool.
    #[track_caller]
    #[inline]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.task().spawner().spawn(future)
    }

    /// Like [`spawn_compute`](crate::spawn_compute), on this pool.
    #[track_caller]
    pub fn spawn_compute<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.task().spawn_compute(f)
    }

    /// Like [`spawn_blocking`](crate::spawn_blocking), on this pool.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.task().spawn_blocking(f)
    }

    /// Prepares a task with a name or a priority of its own.
    #[inline]
    pub fn task(&self) -> TaskBuilder<'_> {
        TaskBuilder::new(&self.registry)
    }

    /// Like [`block_on`](crate::block_on), with this pool current.
    #[inline]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        block_on_in(&self.registry, std::pin::pin!(future))
    }

    /// Runs `f` on the caller with this pool current, so that the free functions in it use this pool.
    ///
    /// ```
    /// let pool = tines::Pool::builder().parallelism(3).build().unwrap();
    /// assert_eq!(pool.install(|| tines::Handle::current().parallelism()), 3);
    /// ```
    #[inline]
    pub fn install<T>(&self, f: impl FnOnce() -> T) -> T {
        enter::enter(&self.registry, |_| f())
    }

    /// Resolves when no task is alive in the pool. A task of the pool would wait for itself.
    ///
    /// ```
    /// let pool = tines::Pool::builder().build().unwrap();
    /// let task = pool.spawn(async {});
    /// pool.block_on(pool.quiescent());
    /// assert!(task.is_finished());
    /// ```
    pub fn quiescent(&self) -> impl Future<Output = ()> + Send + use<> {
        shutdown::wait_for_quiescence(self.registry.clone())
    }

    /// Lists the tasks that are running, blocked or suspended, in that order. Tasks that have never
    /// been polled appear only as counts in [`Metrics`].
    ///
    /// It stops no thread, so a task that changes its state during the call may be missing.
    ///
    /// ```
    /// let pool = tines::Pool::new().unwrap();
    /// let dump = pool.handle();
    /// let task = pool.task().name("reporter").spawn(async move { dump.dump_tasks() });
    /// let tasks = pool.block_on(task).unwrap();
    /// assert_eq!(tasks[0].name(), Some("reporter"));
    /// println!("{}", tasks[0]); // task 1 "reporter" spawned at src/main.rs:4:41: running
    /// ```
    pub fn dump_tasks(&self) -> Vec<TaskInfo> {
        collect_tasks(&self.registry)
    }

    /// A snapshot of the pool's counters.
    pub fn metrics(&self) -> Metrics {
        Metrics::collect(&self.registry)
    }
}

/// A panic in user code leaves the pool whole.
impl std::panic::UnwindSafe for Handle {}
impl std::panic::RefUnwindSafe for Handle {}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("thread_name", &self.registry.config.thread_name)
            .field("parallelism", &self.parallelism())
            .finish_non_exhaustive()
    }
}
