//! Samples the thread count and resident memory of the process.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

/// Long enough that the sampling thread does not disturb a latency measurement.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub thread_count: f64,
    pub resident_kib: f64,
}

/// Runs `work`. Returns its result and, on Linux, the peak usage above the usage at its start.
pub fn measure_peak<T>(work: impl FnOnce() -> T) -> (T, Option<Usage>) {
    // Free memory that is still resident from an earlier round would hide this round's growth.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions, and locks each arena while it trims it.
    unsafe {
        libc::malloc_trim(0)
    };
    let Some(baseline) = read_usage() else { return (work(), None) };
    let (running, finished) = mpsc::channel::<()>();
    let sampler = thread::spawn(move || {
        let mut peak = Usage::default();
        while finished.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let usage = read_usage()?;
            // The sampling thread is not part of `work`.
            let added_threads = usage.thread_count - baseline.thread_count - 1.0;
            peak.thread_count = peak.thread_count.max(added_threads);
            peak.resident_kib = peak.resident_kib.max(usage.resident_kib - baseline.resident_kib);
        }
        Some(peak)
    });
    let result = work();
    drop(running);
    (result, sampler.join().expect("the sampling thread does not panic"))
}

fn read_usage() -> Option<Usage> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let parse_field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse().ok();
    Some(Usage { thread_count: parse_field("\nThreads:")?, resident_kib: parse_field("\nVmRSS:")? })
}
