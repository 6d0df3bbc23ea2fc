//! Living beside other crates, and showing what the pool does.

#[path = "../common/mod.rs"]
mod common;
#[path = "../support/example.rs"]
mod example;
#[path = "../support/process.rs"]
mod process;
#[cfg(all(feature = "macros", feature = "tower"))]
#[path = "../support/server.rs"]
mod server;

mod diagnostics;
mod examples;
#[cfg(feature = "hyper")]
mod http;
mod inside_tokio;
#[cfg(feature = "macros")]
mod macros;
mod metrics;
mod places;
#[cfg(all(feature = "macros", feature = "tower"))]
mod service;
mod smol;
#[cfg(feature = "tracing")]
mod spans;
#[cfg(feature = "tower")]
mod spawn_layer;
mod task_locals;
#[cfg(feature = "trace")]
mod timelines;
#[cfg(feature = "time")]
mod timers;
#[cfg(feature = "tokio")]
mod tokio_inside;
#[cfg(feature = "tokio")]
mod tokio_waits;
mod try_join_macro;
