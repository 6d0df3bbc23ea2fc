//! `tines::par` against its serial counterparts, and under panics, wrong size hints and uneven cost.

#[path = "../common/mod.rs"]
mod common;

mod awaitable;
mod balance;
mod concurrency_limit;
mod early_exit;
mod operations;
mod sorts;
mod sources;
mod support;
