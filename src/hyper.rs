//! What hyper asks of a runtime. Needs the feature `hyper`.
//!
//! ```
//! use hyper::server::conn::{http1, http2};
//! use tines::hyper::{Executor, Timer};
//!
//! http1::Builder::new().timer(Timer);
//! http2::Builder::new(Executor::current()).timer(Timer);
//! ```

use crate::{Handle, time};
use hyper::rt;
use std::pin::Pin;
use std::time::{Duration, Instant};

/// Runs hyper's background work, such as the streams of HTTP/2, as tasks of a pool.
#[derive(Clone, Debug)]
pub struct Executor(Handle);

impl Executor {
    /// For the pool of `handle`.
    pub fn new(handle: Handle) -> Self {
        Self(handle)
    }

    /// For the pool that runs the caller, or else the global pool.
    pub fn current() -> Self {
        Self(Handle::current())
    }
}

/// The same as [`current`](Self::current).
impl Default for Executor {
    fn default() -> Self {
        Self::current()
    }
}

impl<F: Future<Output: Send + 'static> + Send + 'static> rt::Executor<F> for Executor {
    #[track_caller]
    fn execute(&self, future: F) {
        self.0.spawn(future);
    }
}

/// Keeps hyper's timeouts, with the timers of [`time`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer;

impl rt::Timer for Timer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(time::sleep(duration))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(time::sleep_until(deadline))
    }

    /// hyper calls this for every request, and a new timer would wake the reactor each time.
    fn reset(&self, sleep: &mut Pin<Box<dyn rt::Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<time::Sleep>() {
            Some(mut ours) => ours.reset(deadline),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

impl rt::Sleep for time::Sleep {}
