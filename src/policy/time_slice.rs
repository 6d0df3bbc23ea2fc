//! When the async joins of one poll yield, so that the poll returns.
//!
//! There is one yield request with one deadline. Children that have yielded wait for their siblings
//! until the deadline, and then resume, since a sibling may be blocked on them.

use super::constants::{
    ALERT_MONITOR_INTERVAL, MAX_SHALLOW_DEPTH, MAX_UNCONTENDED_SLICE, MIN_UNCONTENDED_SLICE,
    RUN_TO_YIELD_RATIO, STARVATION_TIMEOUT, TIME_SLICE,
};
use std::time::{Duration, Instant};

/// A tree runs this many times longer than it has lost to a descent or to an expired request.
const RUN_TO_LOSS_RATIO: u32 = RUN_TO_YIELD_RATIO / 2;

/// What a future carries from one poll to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SliceHistory {
    /// The length of the next uncontended slice. Zero unless the last poll used up its slice.
    pub(crate) slice_millis: u8,
}

impl SliceHistory {
    #[inline]
    pub(crate) fn is_long(self) -> bool {
        self.slice_millis != 0
    }
}

/// What else wants the poll's threads.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contention {
    pub(crate) is_cancelled: bool,
    /// Short work of at least the poll's priority is queued, and no thread is searching.
    pub(crate) has_short_work: bool,
    /// Any work is queued.
    pub(crate) has_queued_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct YieldRequest {
    requested_at: Instant,
    /// When children that have yielded resume, if the poll has not returned by then.
    pub(crate) deadline: Instant,
}

pub(crate) struct TimeSlice {
    started_at: Instant,
    history: SliceHistory,
    is_preemptible: bool,
    /// Doubles each time that a request expires.
    yield_timeout: Duration,
    /// Each poll passes through every suspended level, so with slices of a fixed length a deep chain
    /// would take quadratic time.
    min_length: Duration,
    /// The sum over all the threads of the poll.
    resumed_depth: u32,
    max_resumed_depth: u32,
    /// The time of the last check, and `max_resumed_depth` then.
    last_check: (Instant, u32),
    /// When the last request expired, and how long it had stood.
    last_expiry: Option<(Instant, Duration)>,
    request: Option<YieldRequest>,
    is_used_up: bool,
}

impl TimeSlice {
    pub(crate) fn start(now: Instant, history: SliceHistory, contention: Contention) -> Self {
        Self {
            started_at: now,
            history,
            // Long work that was selected ahead of queued short work is using its time share.
            is_preemptible: history.is_long() && !contention.has_short_work,
            yield_timeout: ALERT_MONITOR_INTERVAL,
            min_length: Duration::ZERO,
            resumed_depth: 0,
            max_resumed_depth: MAX_SHALLOW_DEPTH,
            last_check: (now, MAX_SHALLOW_DEPTH),
            last_expiry: None,
            request: None,
            is_used_up: false,
        }
    }

    /// Whether short work that arrives may end the slice early.
    pub(crate) fn is_preemptible(&self) -> bool {
        self.is_preemptible
    }

    pub(crate) fn is_used_up(&self) -> bool {
        self.is_used_up
    }

    pub(crate) fn request(&self) -> Option<YieldRequest> {
        self.request
    }

    /// Call when a suspended join is resumed, and `leave_resumed_join` when that poll ends.
    pub(crate) fn enter_resumed_join(&mut self) {
        self.resumed_depth += 1;
        self.max_resumed_depth = self.max_resumed_depth.max(self.resumed_depth);
    }

    pub(crate) fn leave_resumed_join(&mut self) {
        // The outermost join may have been resumed before the slice started.
        self.resumed_depth = self.resumed_depth.saturating_sub(1);
    }

    /// Makes a yield request if one is due. Returns whether one stands.
    pub(crate) fn check(&mut self, now: Instant, contention: Contention) -> bool {
        if self.request.is_some() {
            return true;
        }
        let elapsed = now.saturating_duration_since(self.started_at);
        let (checked_at, checked_depth) =
            std::mem::replace(&mut self.last_check, (now, self.max_resumed_depth));
        // A tree that reaches a new depth now and then has spent the rest of the time on its leaves.
        let max_descent_time =
            TIME_SLICE / MAX_SHALLOW_DEPTH * (self.max_resumed_depth - checked_depth);
        let descent_time = max_descent_time.min(now.saturating_duration_since(checked_at));
        self.min_length += descent_time * RUN_TO_LOSS_RATIO;
        let is_urgent =
            contention.is_cancelled || (contention.has_short_work && self.is_preemptible);
        let length = match Duration::from_millis(self.history.slice_millis.into()) {
            _ if is_urgent => Duration::ZERO,
            _ if contention.has_queued_work => TIME_SLICE,
            uncontended => uncontended.max(TIME_SLICE),
        };
        let length = if contention.is_cancelled { length } else { length.max(self.min_length) };
        // An expired request idled the yielded children, so the tree gets that time back first.
        let ratio = if is_urgent || contention.has_short_work { 1 } else { RUN_TO_LOSS_RATIO };
        let is_backing_off = (self.last_expiry)
            .is_some_and(|(expired_at, lost)| now < expired_at + TIME_SLICE.max(lost * ratio));
        if elapsed < length || is_backing_off {
            return false;
        }
        // The check comes up to one leaf late, which estimates how long a sibling needs.
        let lateness =
            if is_urgent || self.last_expiry.is_some() { Duration::ZERO } else { elapsed - length };
        let timeout = match contention.is_cancelled {
            true => STARVATION_TIMEOUT,
            false => (4 * lateness).clamp(self.yield_timeout, MAX_UNCONTENDED_SLICE),
        };
        let timeout = timeout.max(self.min_length);
        self.is_used_up |= self.history.is_long() || elapsed >= TIME_SLICE;
        self.request = Some(YieldRequest { requested_at: now, deadline: now + timeout });
        true
    }

    /// Withdraws the request if its deadline has passed.
    pub(crate) fn expire_request(&mut self, now: Instant) {
        if let Some(request) = self.request.take_if(|request| now >= request.deadline) {
            self.last_expiry = Some((now, now - request.requested_at));
            self.yield_timeout = MAX_UNCONTENDED_SLICE.min(2 * self.yield_timeout);
        }
    }

    /// Starts a new slice if `request` still stands. A future that is polled again under the same
    /// request runs under a nested executor, which yielding cannot leave.
    pub(crate) fn restart(&mut self, now: Instant, request: YieldRequest) {
        if self.request.take_if(|current| *current == request).is_some() {
            self.started_at = now;
            self.last_expiry = Some((now, Duration::ZERO));
        }
    }

    /// The history for the next poll, after this one has returned `Pending`.
    pub(crate) fn finish(&self, now: Instant) -> SliceHistory {
        let yield_time = self.request.map_or(Duration::ZERO, |request| now - request.requested_at);
        let length =
            (yield_time * RUN_TO_YIELD_RATIO).clamp(MIN_UNCONTENDED_SLICE, MAX_UNCONTENDED_SLICE);
        let slice_millis = length.as_millis().try_into().unwrap_or(u8::MAX);
        SliceHistory { slice_millis: if self.is_used_up { slice_millis } else { 0 } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_micros(100);
    const IDLE: Contention =
        Contention { is_cancelled: false, has_short_work: false, has_queued_work: false };
    const LONG_WORK: Contention = Contention { has_queued_work: true, ..IDLE };
    const SHORT_WORK: Contention = Contention { has_short_work: true, ..LONG_WORK };
    const LONG_HISTORY: SliceHistory = SliceHistory { slice_millis: 8 };

    /// Checks every `STEP` after `start`, and returns the time until the request.
    fn run_until_request(
        slice: &mut TimeSlice,
        start: Instant,
        contention: Contention,
    ) -> Duration {
        (0..).map(|index| STEP * index).find(|&time| slice.check(start + time, contention)).unwrap()
    }

    fn measure_slice(history: SliceHistory, at_start: Contention, later: Contention) -> Duration {
        let start = Instant::now();
        run_until_request(&mut TimeSlice::start(start, history, at_start), start, later)
    }

    #[test]
    fn first_poll_gets_a_whole_slice_whatever_waits() {
        for contention in [IDLE, LONG_WORK, SHORT_WORK] {
            assert_eq!(measure_slice(SliceHistory::default(), IDLE, contention), TIME_SLICE);
        }
    }

    #[test]
    fn long_work_yields_sooner_the_more_urgent_the_contention() {
        let lengths =
            [IDLE, LONG_WORK, SHORT_WORK].map(|later| measure_slice(LONG_HISTORY, IDLE, later));
        assert_eq!(lengths, [MIN_UNCONTENDED_SLICE, TIME_SLICE, Duration::ZERO]);
    }

    #[test]
    fn long_work_selected_ahead_of_short_work_keeps_its_slice() {
        assert_eq!(measure_slice(LONG_HISTORY, SHORT_WORK, SHORT_WORK), TIME_SLICE);
    }

    #[test]
    fn slice_of_deep_chain_is_multiple_of_its_descent() {
        let start = Instant::now();
        let mut slice = TimeSlice::start(start, LONG_HISTORY, IDLE);
        let descent_time = 1000 * STEP;
        for step_index in 1..=1000 {
            (0..100).for_each(|_| slice.enter_resumed_join());
            assert!(!slice.check(start + step_index * STEP, SHORT_WORK));
        }
        let remaining = run_until_request(&mut slice, start + descent_time, SHORT_WORK);
        assert_eq!(descent_time + remaining, descent_time * RUN_TO_LOSS_RATIO);
    }

    #[test]
    fn tree_that_deepens_while_it_computes_still_yields() {
        let start = Instant::now();
        let mut slice = TimeSlice::start(start, SliceHistory::default(), IDLE);
        (0..MAX_SHALLOW_DEPTH).for_each(|_| slice.enter_resumed_join());
        let length = (1..=1000).map(Duration::from_millis).find(|&elapsed| {
            slice.enter_resumed_join();
            slice.check(start + elapsed, SHORT_WORK)
        });
        assert_eq!(length, Some(TIME_SLICE));
    }

    #[test]
    fn shallow_resumptions_do_not_lengthen_the_slice() {
        let start = Instant::now();
        let mut slice = TimeSlice::start(start, SliceHistory::default(), IDLE);
        for _ in 0..1000 {
            slice.enter_resumed_join();
            slice.leave_resumed_join();
        }
        assert!(slice.check(start + TIME_SLICE, IDLE));
    }

    #[test]
    fn cancellation_ends_any_slice_at_once() {
        let cancelled = Contention { is_cancelled: true, ..IDLE };
        assert_eq!(measure_slice(SliceHistory::default(), IDLE, cancelled), Duration::ZERO);
    }

    #[test]
    fn next_slice_amortizes_the_yield_within_its_bounds() {
        for (yield_micros, expected) in [(10, 8), (1000, 16), (20_000, 50)] {
            let start = Instant::now();
            let mut slice = TimeSlice::start(start, SliceHistory::default(), IDLE);
            assert!(!slice.finish(start + STEP).is_long());
            let requested_at = start + run_until_request(&mut slice, start, IDLE);
            let history = slice.finish(requested_at + Duration::from_micros(yield_micros));
            assert_eq!(history.slice_millis, expected);
        }
    }

    #[test]
    fn expired_requests_back_off_exponentially() {
        let mut now = Instant::now();
        let mut slice = TimeSlice::start(now, SliceHistory::default(), IDLE);
        let timeouts = [(); 8].map(|()| {
            now += run_until_request(&mut slice, now, SHORT_WORK);
            let timeout = slice.request().unwrap().deadline - now;
            slice.expire_request(now + timeout - STEP);
            assert!(slice.request().is_some());
            now += timeout;
            slice.expire_request(now);
            assert!(!slice.check(now, SHORT_WORK));
            timeout.as_millis()
        });
        assert_eq!(timeouts, [1, 2, 4, 8, 16, 32, 50, 50]);
    }

    #[test]
    fn long_leaves_extend_the_deadline() {
        let start = Instant::now();
        let mut slice = TimeSlice::start(start, SliceHistory::default(), IDLE);
        let now = start + TIME_SLICE + Duration::from_millis(10);
        assert!(slice.check(now, IDLE));
        assert_eq!(slice.request().unwrap().deadline - now, Duration::from_millis(40));
    }

    #[test]
    fn nested_executor_gets_a_new_slice_even_when_cancelled() {
        let (start, cancelled) = (Instant::now(), Contention { is_cancelled: true, ..IDLE });
        let mut slice = TimeSlice::start(start, SliceHistory::default(), IDLE);
        assert!(slice.check(start, cancelled));
        slice.restart(start, slice.request().unwrap());
        assert_eq!(run_until_request(&mut slice, start, cancelled), TIME_SLICE);
    }
}
