//! Helpers for rows that measure a pool under a background load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

/// Tells the tasks of a background load to return. Clones share their state.
#[derive(Clone, Default)]
pub struct StopFlag(Arc<AtomicBool>);

impl StopFlag {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Runs `work`, and sets the flag when `work` returns or `timeout` elapses, whichever is first.
    /// Returns the result of `work` and whether `timeout` elapsed.
    pub fn set_after<T>(&self, timeout: Duration, work: impl FnOnce() -> T) -> (T, bool) {
        let (running, finished) = std::sync::mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                _ = finished.recv_timeout(timeout);
                self.set();
            });
            let outcome = (work(), self.is_set());
            drop(running);
            outcome
        })
    }
}

/// Calls `probe` at random intervals, at least once and until `is_stopped` returns true.
/// Returns the duration of each call in milliseconds.
pub fn sample_latencies(is_stopped: impl Fn() -> bool, mut probe: impl FnMut()) -> Vec<f64> {
    let (mut latencies_ms, mut rng) = (Vec::new(), fastrand::Rng::with_seed(0));
    while latencies_ms.is_empty() || !is_stopped() {
        let start = Instant::now();
        probe();
        latencies_ms.push(start.elapsed().as_secs_f64() * 1e3);
        thread::sleep(Duration::from_micros(rng.u64(100..900)));
    }
    latencies_ms
}

/// Spawns `work` on `pool` and returns a future of its result, as a tokio program does.
pub fn run_on_rayon<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    pool: &rayon::ThreadPool,
    work: F,
) -> impl Future<Output = T> + use<T, F> {
    let (sender, receiver) = oneshot::channel();
    pool.spawn(move || _ = sender.send(work()));
    async { receiver.await.expect("`work` does not panic") }
}
