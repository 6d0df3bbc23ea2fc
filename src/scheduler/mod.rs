//! What threads do inside a pool. Each module imports only from those that it follows here:
//! `current`, `cancellation`, `schedule`, `preemption`, `handoff`, `steal`, `join_wait`, `fork`, `search`, `enter`,
//! `shutdown`, `worker`, `block_wait`, `stall_watch`, `monitor`, `spawner`, `global`.

pub(crate) mod block_wait;
pub(crate) mod cancellation;
#[allow(unsafe_code)]
pub(crate) mod current;
pub(crate) mod enter;
#[allow(unsafe_code)]
pub(crate) mod fork;
pub(crate) mod global;
#[allow(unsafe_code)]
pub(crate) mod handoff;
pub(crate) mod join_wait;
mod monitor;
pub(crate) mod preemption;
pub(crate) mod schedule;
mod search;
pub(crate) mod shutdown;
pub(crate) mod spawner;
mod stall_watch;
#[allow(unsafe_code)]
pub(crate) mod steal;
mod worker;
