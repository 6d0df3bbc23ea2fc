//! The blocking predictor's state for each call site. Sites that share an index share a prediction.

use crate::policy::blocking_predictor::{Prediction, SleepAverage};
use crate::policy::constants::SLOW_CALL;
use crate::sys::thread_stats::read_voluntary_switch_count;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

const TABLE_SIZE: usize = 128;

pub(crate) struct CallSites([AtomicU32; TABLE_SIZE]);

impl CallSites {
    /// The index of a call that has no site.
    pub(crate) const NO_SITE: usize = usize::MAX;

    pub(super) fn new() -> Self {
        Self([const { AtomicU32::new(SleepAverage::INITIAL.0) }; TABLE_SIZE])
    }

    #[inline]
    pub(crate) fn get_index(location: &'static Location<'static>) -> usize {
        std::ptr::from_ref(location).addr() / size_of::<Location<'_>>() % TABLE_SIZE
    }

    #[inline]
    pub(crate) fn predict(&self, index: usize, call_count: usize) -> Prediction {
        let predict = |average: &AtomicU32| SleepAverage(average.load(Relaxed)).predict(call_count);
        self.0.get(index).map_or_default(predict)
    }

    pub(crate) fn record_retake(&self, index: usize) {
        self.update(index, SleepAverage::add_retake);
    }

    fn update(&self, index: usize, update: impl FnOnce(SleepAverage) -> SleepAverage) {
        let Some(average) = self.0.get(index) else { return };
        let old = SleepAverage(average.load(Relaxed));
        let new = update(old);
        if new != old {
            average.store(new.0, Relaxed);
        }
    }

    pub(crate) fn start_timer(&self, index: usize) -> CallTimer<'_> {
        let switch_count = read_voluntary_switch_count();
        CallTimer { sites: self, index, switch_count, start: Instant::now() }
    }
}

/// Records a call when it is dropped.
pub(crate) struct CallTimer<'a> {
    sites: &'a CallSites,
    index: usize,
    switch_count: Option<u64>,
    start: Instant,
}

impl Drop for CallTimer<'_> {
    fn drop(&mut self) {
        let elapsed = self.start.elapsed();
        // A call that computed or was preempted, such as a large cached read, left no core idle.
        let has_slept = elapsed > SLOW_CALL
            && (self.switch_count.is_none() || self.switch_count != read_voluntary_switch_count());
        let slept = if has_slept { elapsed } else { Duration::ZERO };
        self.sites.update(self.index, |average| average.add_sample(slept));
    }
}
