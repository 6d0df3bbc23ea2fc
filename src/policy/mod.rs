//! Scheduling decisions as pure functions and state machines.
//!
//! Nothing here reads a clock, an atomic or a thread. Callers pass the time and a snapshot, so each
//! decision has unit tests with a fake clock.

pub(crate) mod admission;
pub(crate) mod blocking_predictor;
pub(crate) mod constants;
pub(crate) mod injection;
pub(crate) mod monitor_interval;
pub(crate) mod queue_selection;
pub(crate) mod stall_detector;
pub(crate) mod time_slice;
