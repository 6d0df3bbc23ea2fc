//! The operations built on the joins: their results, cancellation, balance, panics and types.

// A recursive future has to spell out that it is `Send`.
#![allow(clippy::manual_async_fn)]

#[macro_use]
#[path = "../common/with_macro.rs"]
mod with_macro;

#[path = "../common/mod.rs"]
mod common;

mod async_scope;
mod blocked_sibling;
mod cancellation;
mod join_set;
mod limits;
mod results;
mod scheduling;
mod scope;
mod send_bounds;
mod soundness;
mod streams;
#[cfg(feature = "time")]
mod timeouts;
mod types;
mod wake_order;
