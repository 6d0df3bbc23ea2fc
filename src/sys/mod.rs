//! What the scheduler needs from the operating system.

pub(crate) mod affinity;
pub(crate) mod fence;
#[allow(unsafe_code)]
pub(crate) mod stack;
#[allow(unsafe_code)]
pub(crate) mod thread_stats;
