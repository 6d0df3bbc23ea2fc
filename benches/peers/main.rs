//! Sets `tines` beside its peers and prints one Markdown table.
//!
//! `cargo bench -- --help` lists the options. The exit status is 1 if a row misses its target.

// A recursive future has to spell out that it is `Send`.
#![allow(clippy::manual_async_fn)]

// What the areas share.
#[path = "../../tests/support/example.rs"]
mod example;
mod executors;
mod files;
mod forkers;
mod harness;
mod load;
mod pools;
mod queens;
mod trees;

// The areas.
mod blocking;
mod calls;
mod checksum;
mod fairness;
mod family;
mod joins;
mod kernels;
mod latency;
#[cfg(feature = "macros")]
mod macros;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod memory;
mod minimal;
mod mixed;
mod noise;
mod par;
mod rayon_core;
mod scale;
mod streams;
mod tasks;
mod threads;

use std::process::ExitCode;

fn main() -> ExitCode {
    harness::run(&[
        noise::rows,
        joins::rows,
        #[cfg(feature = "macros")]
        macros::rows,
        #[cfg(not(feature = "macros"))]
        |bench| bench.skip("macros/fib32", "it needs the feature `macros`"),
        family::rows,
        streams::rows,
        checksum::rows,
        blocking::rows,
        latency::rows,
        fairness::rows,
        mixed::rows,
        threads::rows,
        tasks::rows,
        minimal::rows,
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        memory::rows,
        #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
        |bench| {
            bench.skip("memory/task", "it needs glibc");
            bench.skip("memory/child", "it needs glibc");
        },
        kernels::rows,
        par::rows,
        rayon_core::rows,
        calls::rows,
        scale::rows,
    ])
}
