//! The API of `rayon-core`, implemented on [`tines`].
//!
//! With this crate under `[patch.crates-io]`, rayon and every crate built on it run on the current
//! `tines` pool.
//!
//! | Pool | Threads |
//! |---|---|
//! | The implicit global pool | None of its own. It is a [`tines::ConcurrencyLimit`] on the current `tines` pool, whose workers help the caller. |
//! | One from [`ThreadPoolBuilder`], including `build_global` | Exactly its own. |
//!
//! # The implicit pool
//! It has as many indices as `RAYON_NUM_THREADS` says, or else as the `tines` pool's parallelism.
//! A thread holds one index while it runs rayon code, and a caller that finds none free waits.
//! Unlike in the original crate:
//!
//! - Closures may run on the calling thread, with its stack and thread-locals.
//! - An index is unique among running threads but is not tied to one thread. So a thread-local that
//!   [`broadcast`] sets may be missing later. Use [`ThreadPoolBuilder::build_global`] for that.
//! - A closure may run inside any task of the pool, so `tines::is_cancelled` and task-locals mean
//!   nothing in it.
//! - Each `tines` pool has its own implicit pool, with its own indices.

#![deny(unsafe_code)]

// Each module imports only from those above it.
mod sync;

mod idle;

mod job;

mod registry;

mod worker;

mod shared_pool;

mod global;

mod scope_state;

mod broadcast;

mod scope;

mod join;

mod spawn;

mod thread_pool;

mod spawner;

mod builder;

mod configuration;

#[cfg(all(test, rayon_core_loom))]
mod models;

pub use broadcast::{BroadcastContext, broadcast, spawn_broadcast};
pub use builder::{ThreadPoolBuildError, ThreadPoolBuilder};
#[allow(deprecated)]
pub use configuration::{Configuration, initialize};
pub use global::{current_num_threads, max_num_threads};
pub use join::{FnContext, join, join_context};
pub use scope::{Scope, ScopeFifo, in_place_scope, in_place_scope_fifo, scope, scope_fifo};
pub use spawn::{spawn, spawn_fifo};
pub use spawner::ThreadBuilder;
pub use thread_pool::ThreadPool;
pub use worker::{
    Yield, current_thread_has_pending_tasks, current_thread_index, yield_local, yield_now,
};
