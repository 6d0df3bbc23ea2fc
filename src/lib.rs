//! One work-stealing pool for async tasks, fork/join computation and blocking calls.
//!
//! ```
//! use tines::{block_on_managed, join, par};
//!
//! let task = tines::spawn(async {
//!     let mut numbers = vec![3, 1, 2];
//!     // The children run in parallel, and may borrow, compute, block and await.
//!     let sort = async || par::sort(&mut numbers);
//!     let check_path = async || block_on_managed(|| std::fs::exists("."));
//!     let ((), exists) = join(sort, check_path).await;
//!     exists.map(|_| numbers)
//! });
//! assert_eq!(tines::block_on(task)??, [1, 2, 3]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Call |
//! |---|---|
//! | run tasks | [`spawn`], [`spawn_compute`], [`block_on`], [`JoinSet`] |
//! | compute in parallel, borrowing | [`join()`], [`fork_join`], [`try_join()`], [`join_all`], [`try_map`], [`divide_and_conquer`], [`scope`], [`async_scope`] |
//! | process a stream in parallel | [`stream`] |
//! | work on slices and ranges | [`par`] |
//! | bound the threads of a computation | [`with_concurrency_limit`] |
//! | block | [`block_on_managed`], [`run_blocking`], [`managed_block`], [`spawn_blocking`] |
//! | create a separate pool | [`Pool`], [`Handle`] |
//!
//! A free function acts on the *current pool*: the one that runs the caller, or else a global one
//! that starts on first use. Every function works on every thread.
//!
//! The feature `tokio` is on by default; `time`, `macros`, `tower`, `hyper`, `tracing` and `trace`
//! are off. The [`manual`] has a page for each topic.

#![deny(unsafe_code)]

mod blocking;
mod builder;
#[cfg(doctest)]
mod compile_fail;
mod concurrency_limit;
mod config;
mod context;
mod fork;
#[allow(unsafe_code)]
pub mod fork_deque;
#[cfg(feature = "hyper")]
pub mod hyper;
mod instrument;
#[cfg(all(test, tines_loom))]
#[allow(unsafe_code)]
mod loom_tests;
#[cfg(feature = "macros")]
mod macros;
#[cfg(any(doc, doctest))]
pub mod manual;
mod metrics;
mod panic;
pub mod par;
mod policy;
mod pool;
#[allow(unsafe_code)]
mod raw;
mod registry;
mod scheduler;
mod spawn_trait;
mod stall;
pub mod stream;
mod sync;
mod sys;
mod task;
#[cfg(feature = "time")]
pub mod time;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "trace")]
mod trace;

pub use blocking::{
    ManagedBlocker, Saturated, block_on, block_on_managed, managed_block, run_blocking,
    try_block_on_managed,
};
pub use builder::Builder;
pub use concurrency_limit::{ConcurrencyLimit, current_worker_index, with_concurrency_limit};
pub use config::{BuildError, Order, Priority};
pub use fork::{
    AsyncScope, Child, Scope, ScopedJoinHandle, Step, async_scope, divide_and_conquer, first_ok,
    fork_join, join, join_all, scope, try_async_scope, try_join, try_join_all,
};
#[doc(hidden)]
pub use fork::{map_output as __map_output, try_join_nodes as __try_join};
pub use instrument::TaskId;
#[cfg(feature = "macros")]
pub use macros::{main, recursive, test};
pub use metrics::{Metrics, WorkerMetrics};
pub use pool::{Handle, Pool, ShutdownError};
#[cfg(feature = "macros")]
#[doc(hidden)]
pub use raw::recursive as __recursive;
pub use stall::Stall;
pub use stream::try_map::try_map;
pub use task::{
    AbortHandle, AccessError, JoinError, JoinHandle, JoinSet, LocalKey, LocalScope, TaskBuilder,
    TaskInfo, TaskState, current_task_id, is_cancelled, spawn, spawn_blocking, spawn_compute,
    yield_now,
};
#[cfg(feature = "trace")]
pub use trace::{Recording, Trace};
