//! Classifies a thread that has stayed in one poll, from samples that the monitor takes.

use super::constants::{ASLEEP_SAMPLE_COUNT, LONG_POLL};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Asleep,
    Computing,
}

/// The samples of one poll.
pub(crate) struct StallDetector {
    started_at: Instant,
    sampled_at: Instant,
    /// The first and the latest reading of the thread's CPU clock.
    cpu_times: Option<(Duration, Duration)>,
    /// When a sample last found that the CPU clock had advanced.
    active_at: Instant,
    asleep_sample_count: u32,
}

impl StallDetector {
    pub(crate) fn new(now: Instant) -> Self {
        let (started_at, sampled_at, active_at) = (now, now, now);
        Self { started_at, sampled_at, cpu_times: None, active_at, asleep_sample_count: 0 }
    }

    /// `read_is_asleep` asks the kernel, and is called only if `cpu_time` leaves it open.
    pub(crate) fn add_sample(
        &mut self,
        now: Instant,
        cpu_time: Option<Duration>,
        read_is_asleep: impl FnOnce() -> Option<bool>,
    ) {
        let interval = now - std::mem::replace(&mut self.sampled_at, now);
        let recent_cpu_time =
            self.cpu_times.zip(cpu_time).map(|((_, last), new)| new.saturating_sub(last));
        self.cpu_times = cpu_time.map(|new| (self.cpu_times.map_or(new, |(first, _)| first), new));
        let has_run = recent_cpu_time != Some(Duration::ZERO);
        if has_run {
            self.active_at = now;
        }
        let is_asleep = match recent_cpu_time {
            Some(used) if used > interval / 2 => false,
            _ if !has_run && self.asleep_sample_count >= ASLEEP_SAMPLE_COUNT => true,
            // Without `/proc`, a CPU clock that stands still is the best evidence.
            _ => read_is_asleep().unwrap_or(!has_run),
        };
        self.asleep_sample_count =
            if is_asleep { self.asleep_sample_count.saturating_add(1) } else { 0 };
    }

    pub(crate) fn get_verdict(&self) -> Option<Verdict> {
        match self.asleep_sample_count {
            ASLEEP_SAMPLE_COUNT.. => Some(Verdict::Asleep),
            0 if self.cpu_time_used() >= LONG_POLL => Some(Verdict::Computing),
            _ => None,
        }
    }

    /// Whether further samples would decide that the thread is asleep.
    pub(crate) fn is_sleep_suspected(&self) -> bool {
        (1..ASLEEP_SAMPLE_COUNT).contains(&self.asleep_sample_count)
    }

    /// Wall time stands in where the system has no per-thread CPU clock.
    pub(crate) fn cpu_time_used(&self) -> Duration {
        let wall_time = self.sampled_at - self.started_at;
        self.cpu_times.map_or(wall_time, |(first, last)| last.saturating_sub(first))
    }

    pub(crate) fn started_at(&self) -> Instant {
        self.started_at
    }

    pub(crate) fn sampled_at(&self) -> Instant {
        self.sampled_at
    }

    pub(crate) fn active_at(&self) -> Instant {
        self.active_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict after one sample a millisecond, each with the CPU clock in microseconds and the
    /// kernel's answer.
    fn classify(
        sample_count: u32,
        get_sample: impl Fn(u32) -> (Option<u32>, Option<bool>),
    ) -> Option<Verdict> {
        let start = Instant::now();
        let mut detector = StallDetector::new(start);
        for index in 1..=sample_count {
            let (cpu_micros, is_asleep) = get_sample(index);
            let cpu_time = cpu_micros.map(|micros| Duration::from_micros(micros.into()));
            detector
                .add_sample(start + Duration::from_millis(index.into()), cpu_time, || is_asleep);
        }
        detector.get_verdict()
    }

    #[test]
    fn sleep_needs_consecutive_samples() {
        assert_eq!(classify(2, |_| (Some(0), Some(true))), None);
        assert_eq!(classify(3, |_| (Some(0), Some(true))), Some(Verdict::Asleep));
        assert_eq!(classify(100, |index| (Some(index), Some(index % 3 != 0))), None);
    }

    #[test]
    fn computing_is_measured_in_cpu_time() {
        assert_eq!(classify(15, |index| (Some(1000 * index), Some(false))), None);
        assert_eq!(
            classify(16, |index| (Some(1000 * index), Some(false))),
            Some(Verdict::Computing)
        );
    }

    #[test]
    fn preempted_thread_is_no_stall() {
        assert_eq!(classify(1000, |_| (Some(0), Some(false))), None);
    }

    #[test]
    fn busy_thread_is_not_asleep_whatever_the_kernel_reports() {
        assert_eq!(
            classify(20, |index| (Some(1000 * index), Some(true))),
            Some(Verdict::Computing)
        );
    }

    #[test]
    fn cpu_clock_decides_when_proc_is_unreadable() {
        assert_eq!(classify(4, |_| (Some(0), None)), Some(Verdict::Asleep));
    }

    #[test]
    fn wall_time_decides_without_a_cpu_clock() {
        assert_eq!(classify(15, |_| (None, None)), Some(Verdict::Computing));
    }
}
