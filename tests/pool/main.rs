//! Black-box tests of the pool, one module per behaviour. They share a binary to link only once.

#[macro_use]
#[path = "../common/with_macro.rs"]
mod with_macro;

#[path = "../common/mod.rs"]
mod common;

mod admission;
mod block_on;
mod blocking;
mod busy_workers;
mod cancellation;
mod dropping;
mod fairness;
mod foreign_destructors;
mod global;
mod join_depth;
mod join_panics;
mod join_waiting;
mod join_wakers;
mod joins;
mod nesting;
mod operating_system;
mod priorities;
mod refusal;
mod run_blocking;
mod sandbox;
mod saturation;
mod settings;
mod shutdown;
mod stack_depth;
mod stalls;
mod standstill;
mod tasks;
mod thread_locals;
mod time_sharing;
mod unclaimed_panics;
mod wakeups;
