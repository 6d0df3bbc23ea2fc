//! Blocking without starving the pool: managed calls, and `block_on`.

mod block_on;
mod blocker;
mod managed;
mod run_blocking;

pub use block_on::block_on;
pub(crate) use block_on::block_on_in;
pub use blocker::{ManagedBlocker, managed_block};
pub use managed::{Saturated, block_on_managed, try_block_on_managed};
pub(crate) use managed::{run_managed_at, run_managed_wait};
pub use run_blocking::run_blocking;
