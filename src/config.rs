//! A pool's settings, and their checks.

use crate::instrument::Runtime;
use crate::panic::PanicSink;
use crate::stall::Stall;
use std::ops::RangeInclusive;
use std::time::Duration;
use std::{env, error, fmt, io, thread};

const PARALLELISM_VARIABLE: &str = "TINES_PARALLELISM";
const PARALLELISM: RangeInclusive<usize> = 1..=32767;
const MAX_SPARES: RangeInclusive<usize> = 0..=32767;
/// The minimum leaves room for the scheduler and a panic's report.
const STACK_SIZE: RangeInclusive<usize> = 16 << 10..=isize::MAX as usize;

/// With `max_spares` unset, the pool grows freely to this many spares.
pub(crate) const DEFAULT_MAX_SPARES: usize = 256;
/// With `max_spares` unset, a standstill raises the limit at most to this.
pub(crate) const MAX_INJECTED_SPARES: usize = 4096;
const DEFAULT_STACK_SIZE: usize = 8 << 20;

/// Which tasks go first when not all can run. Lower priorities still get a share of the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Behind all other work.
    Low,
    /// The priority of tasks spawned from outside the pool.
    #[default]
    Normal,
    /// Ahead of all other work.
    High,
}

/// The order in which a worker starts the tasks that it spawned itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// Newest first: warm caches, and little memory for tasks that spawn trees of tasks.
    #[default]
    Lifo,
    /// Oldest first, for event-style tasks that are never awaited. Java calls it `asyncMode`.
    Fifo,
}

pub(crate) type ThreadBody = Box<dyn FnOnce() + Send>;
type ThreadSpawner =
    dyn Fn(thread::Builder, ThreadBody) -> io::Result<thread::JoinHandle<()>> + Send + Sync;
type StallHandler = dyn Fn(&Stall) + Send + Sync;

pub(crate) struct Config {
    pub(crate) parallelism: usize,
    pub(crate) max_spares: Option<usize>,
    pub(crate) keep_alive: Duration,
    pub(crate) thread_name: String,
    /// Only an explicit size also holds for outside callers.
    pub(crate) stack_size: Option<usize>,
    pub(crate) order: Order,
    pub(crate) thread_spawner: Box<ThreadSpawner>,
    pub(crate) on_stall: Option<Box<StallHandler>>,
    pub(crate) panics: PanicSink,
    pub(crate) runtime: Runtime,
}

impl Default for Config {
    /// `validate` fills the parallelism in.
    fn default() -> Self {
        Self {
            parallelism: 0,
            max_spares: None,
            keep_alive: Duration::from_secs(10),
            thread_name: "tines".into(),
            stack_size: None,
            order: Order::default(),
            thread_spawner: Box::new(thread::Builder::spawn),
            on_stall: None,
            panics: PanicSink::default(),
            runtime: Runtime::default(),
        }
    }
}

impl Config {
    pub(crate) fn thread_stack_size(&self) -> usize {
        self.stack_size.unwrap_or(DEFAULT_STACK_SIZE)
    }

    pub(crate) fn validate(mut self, parallelism: Option<usize>) -> Result<Self, BuildError> {
        self.parallelism = parallelism.map_or_else(get_default_parallelism, Ok)?;
        let settings = [
            ("parallelism", self.parallelism, PARALLELISM),
            ("max_spares", self.max_spares.unwrap_or(DEFAULT_MAX_SPARES), MAX_SPARES),
            ("stack_size", self.thread_stack_size(), STACK_SIZE),
        ];
        for (setting, value, range) in settings {
            if !range.contains(&value) {
                return Err(Cause::OutOfRange { setting, value: value.to_string(), range }.into());
            }
        }
        if self.thread_name.contains('\0') {
            return Err(Cause::NulInName(self.thread_name).into());
        }
        Ok(self)
    }
}

fn get_default_parallelism() -> Result<usize, BuildError> {
    let value = env::var_os(PARALLELISM_VARIABLE).unwrap_or_default();
    let text = value.to_string_lossy();
    if text.trim().is_empty() {
        return Ok(get_core_count().min(*PARALLELISM.end()));
    }
    text.trim().parse().ok().filter(|number| PARALLELISM.contains(number)).ok_or_else(|| {
        let value = format!("{text:?}");
        Cause::OutOfRange { setting: PARALLELISM_VARIABLE, value, range: PARALLELISM }.into()
    })
}

pub(crate) fn get_core_count() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Why a pool could not be built.
///
/// ```
/// let error = tines::Pool::builder().parallelism(0).build().unwrap_err();
/// assert_eq!(error.to_string(), "parallelism is 0, but must be a number in 1..=32767");
/// ```
pub struct BuildError(Cause);

pub(crate) enum Cause {
    OutOfRange { setting: &'static str, value: String, range: RangeInclusive<usize> },
    NulInName(String),
    NoMonitor(io::Error),
    GlobalStarted,
}

impl From<Cause> for BuildError {
    fn from(cause: Cause) -> Self {
        Self(cause)
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::OutOfRange { setting, value, range } => {
                write!(f, "{setting} is {value}, but must be a number in {range:?}")
            }
            Cause::NulInName(name) => {
                write!(f, "thread_name is {name:?}, but must not contain a NUL character")
            }
            Cause::NoMonitor(error) => write!(f, "could not start the monitor thread: {error}"),
            Cause::GlobalStarted => f.write_str(
                "the global pool has already started: call build_global once, before its first use",
            ),
        }
    }
}

/// Shows the message, since that is what `unwrap` and a failing `main` print.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BuildError({self})")
    }
}

impl error::Error for BuildError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        match &self.0 {
            Cause::NoMonitor(error) => Some(error),
            _ => None,
        }
    }
}
