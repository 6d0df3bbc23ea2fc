//! The state that a pool's threads and handles share, and the protocol by which threads park and wake.

mod blocking_permits;
pub(crate) mod call_sites;
pub(crate) mod counters;
mod extension_map;
pub(crate) mod global_queues;
pub(crate) mod lifecycle;
pub(crate) mod local_queues;
pub(crate) mod monitor_signal;
pub(crate) mod notify;
pub(crate) mod semaphore;
mod shared;
pub(crate) mod thread_handles;
pub(crate) mod thread_state;
pub(crate) mod thread_status;
pub(crate) mod thread_table;
pub(crate) mod transitions;

pub(crate) use shared::Registry;
