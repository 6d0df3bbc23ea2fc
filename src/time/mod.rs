//! Timers, on [async-io](async_io)'s reactor thread. Needs the feature `time`.
//!
//! They work under any executor. A duration too long for the clock, such as `Duration::MAX`, means
//! never.

mod interval;
mod sleep;
mod timeout;

pub use interval::{Interval, MissedTickBehavior, interval, interval_at};
pub use sleep::{Sleep, sleep, sleep_until};
pub use timeout::{Elapsed, Timeout, timeout, timeout_at};
