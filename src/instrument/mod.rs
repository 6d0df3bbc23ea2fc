//! Where optional features meet the scheduler. With its feature off, each type here is empty and
//! each call does nothing, so the scheduler needs no `cfg` and pays for nothing.

#[cfg_attr(not(feature = "tokio"), path = "runtime_off.rs")]
pub(crate) mod runtime;
#[cfg_attr(not(feature = "tracing"), path = "span_off.rs")]
mod span;
mod task_label;
#[cfg_attr(not(feature = "trace"), path = "timeline_off.rs")]
pub(crate) mod timeline;

pub(crate) use runtime::Runtime;
pub(crate) use span::{Span, SpanCell};
pub use task_label::TaskId;
pub(crate) use task_label::{CurrentTask, TaskLabel};
pub(crate) use timeline::{ActivityGuard, Recorder, Timeline, Tracer};

/// What a thread is doing in a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(feature = "trace"), allow(dead_code))]
pub(crate) enum Activity {
    /// The record has no thread.
    #[default]
    Detached,
    Searching,
    Parked,
    Running,
    Stolen,
    Helping,
    /// Waiting for a thief.
    Joining,
    Blocked,
}
