//! Measures one contender in one round.

use std::thread;
use std::time::{Duration, Instant};

use super::resources;

/// A pause after each run, longer than any contender spins before it parks. The spinning is then
/// charged to its own CPU time and does not slow the next contender.
const SETTLE: Duration = Duration::from_millis(2);

/// Lets a contender say what to measure. If it does not call `time`, all of it is timed.
#[derive(Default)]
pub struct Clock {
    pub(super) times: Option<Times>,
    pub(super) figure: Option<f64>,
    pub(super) details: Vec<(&'static str, f64)>,
    pub(super) is_cut_off: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Times {
    pub wall_ms: f64,
    pub cpu_ms: f64,
}

impl Clock {
    /// Times only `work`, leaving out the set-up and the checks around it.
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (cpu_before, start) = (cpu_ms(), Instant::now());
        let result = work();
        let wall_ms = start.elapsed().as_secs_f64() * 1e3;
        thread::sleep(SETTLE);
        let cpu_ms = cpu_ms() - cpu_before;
        self.times = Some(Times { wall_ms, cpu_ms });
        result
    }

    /// Gives this round's figure, in a race on `Figure::Lower` or `Figure::Higher`.
    pub fn record(&mut self, figure: f64) {
        self.figure = Some(figure);
    }

    /// Records a secondary value, which is reported beside the figure.
    pub fn record_detail(&mut self, name: &'static str, value: f64) {
        self.details.push((name, value));
    }

    /// Runs `work`, and records as details the peak thread count and resident memory that it adds.
    pub fn record_peaks<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (result, peak) = resources::measure_peak(|| work(self));
        if let Some(peak) = peak {
            self.record_detail("threads", peak.thread_count);
            self.record_detail("MiB", peak.resident_kib / 1024.0);
        }
        result
    }

    /// Marks this round's figure as a lower bound, because a timeout ended the measurement.
    pub fn mark_cut_off(&mut self) {
        self.is_cut_off = true;
    }
}

/// The CPU time so far of this process and the children that it has waited for.
#[cfg(target_os = "linux")]
fn cpu_ms() -> f64 {
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    let used = |who| {
        let mut usage = std::mem::MaybeUninit::uninit();
        // SAFETY: the pointer is valid for writing one `rusage`.
        assert_eq!(unsafe { libc::getrusage(who, usage.as_mut_ptr()) }, 0);
        // SAFETY: the call succeeded, so it filled `usage` in.
        let usage = unsafe { usage.assume_init() };
        ms(usage.ru_utime) + ms(usage.ru_stime)
    };
    used(libc::RUSAGE_SELF) + used(libc::RUSAGE_CHILDREN)
}

#[cfg(not(target_os = "linux"))]
fn cpu_ms() -> f64 {
    f64::NAN
}
