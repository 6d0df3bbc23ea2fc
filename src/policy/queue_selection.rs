//! Which queue a worker serves next: stride scheduling over queue classes.
//!
//! A worker serves one class for a *turn*, and then charges it the elapsed time multiplied by the
//! class's stride. The ready class with the least virtual time gets the next turn.

use super::constants::{
    MAX_TURN_POLLS, OLDEST_SPAWN_INTERVAL, PRIORITY_LEAD, PRIORITY_RATIO, TIME_SLICE, TURN_LENGTH,
};
use crate::config::Priority;
use std::ops::BitOr;
use std::time::{Duration, Instant};

/// A source of work. Ties go to the class that is declared first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueClass {
    High,
    HighPreempted,
    HighCompute,
    /// The forks of `High` async join trees.
    HighFork,
    /// The worker's deque of fresh spawns.
    Spawned,
    /// `Normal` tasks from threads without a slot.
    Global,
    /// The worker's FIFO of woken and yielded tasks.
    Woken,
    /// Tasks from the queues of threads that released their slots, or whose queues were full.
    Overflow,
    /// The queues of other workers.
    Remote,
    /// The forks of blocked threads.
    BlockedFork,
    Blocking,
    /// Async tasks that used up a time slice.
    Preempted,
    Compute,
    /// The forks of `Normal` async join trees. It is ready only instead of `Low` work.
    NormalFork,
    /// The far end of the worker's deque, which newest-first order alone would starve.
    OldestSpawned,
    Low,
    LowPreempted,
    LowCompute,
}

use QueueClass::*;

impl QueueClass {
    pub(crate) const COUNT: usize = 18;
    const ALL: [Self; Self::COUNT] = [
        High,
        HighPreempted,
        HighCompute,
        HighFork,
        Spawned,
        Global,
        Woken,
        Overflow,
        Remote,
        BlockedFork,
        Blocking,
        Preempted,
        Compute,
        NormalFork,
        OldestSpawned,
        Low,
        LowPreempted,
        LowCompute,
    ];

    #[inline]
    pub(crate) fn priority(self) -> Priority {
        match self {
            High | HighPreempted | HighCompute | HighFork => Priority::High,
            OldestSpawned | Low | LowPreempted | LowCompute => Priority::Low,
            _ => Priority::Normal,
        }
    }

    /// The inverse of the class's weight. Long work has half the weight of short work.
    fn stride(self) -> u64 {
        let ratio = u64::from(PRIORITY_RATIO);
        let stride = match self.priority() {
            _ if self == OldestSpawned => 4 * ratio,
            Priority::High => 1,
            Priority::Normal => ratio,
            Priority::Low => ratio * ratio,
        };
        if ClassSet::LONG.contains(self) { 2 * stride } else { stride }
    }

    /// The virtual time by which the class trails `High` when both become ready together.
    fn offset(self) -> u64 {
        let lead = PRIORITY_LEAD.as_nanos() as u64;
        match self.priority() {
            Priority::High => 0,
            Priority::Normal => lead,
            Priority::Low => lead + lead * u64::from(PRIORITY_RATIO),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClassSet(pub(crate) u32);

impl ClassSet {
    pub(crate) const EMPTY: Self = Self(0);
    /// The global queues of async tasks that have not used up a slice.
    pub(crate) const SHORT: Self = Self::of(&[High, Global, Overflow, Low]);
    pub(crate) const PREEMPTED: Self = Self::of(&[HighPreempted, Preempted, LowPreempted]);
    pub(crate) const COMPUTE: Self = Self::of(&[HighCompute, Compute, LowCompute]);
    pub(crate) const LONG: Self =
        Self(Self::PREEMPTED.0 | Self::COMPUTE.0 | Self::of(&[HighFork, NormalFork]).0);
    pub(crate) const LOW: Self = Self::of(&[Low, LowPreempted, LowCompute]);

    pub(crate) const fn of(classes: &[QueueClass]) -> Self {
        match classes {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self(1 << *first as u32 | Self::of(rest).0),
        }
    }

    #[inline]
    pub(crate) fn contains(self, class: QueueClass) -> bool {
        self.0 & 1 << class as u32 != 0
    }

    #[inline]
    pub(crate) fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub(crate) fn set(&mut self, class: QueueClass, is_member: bool) {
        self.0 = self.0 & !(1 << class as u32) | u32::from(is_member) << class as u32;
    }

    #[inline]
    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub(crate) fn iter(mut self) -> impl Iterator<Item = QueueClass> {
        std::iter::from_fn(move || {
            let class = *QueueClass::ALL.get(self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(class)
        })
    }
}

impl BitOr for ClassSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A worker's permission to serve `class` for at most `poll_budget` polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Turn {
    pub(crate) class: QueueClass,
    pub(crate) poll_budget: u32,
}

/// One worker's accounts.
pub(crate) struct QueueSelector {
    /// In weighted nanoseconds.
    virtual_times: [u128; QueueClass::COUNT],
    /// The greatest virtual time at which a turn has started.
    virtual_now: u128,
    /// Adapted so that a turn lasts about `TURN_LENGTH` without a clock read for each poll.
    poll_budgets: [u32; QueueClass::COUNT],
    /// The polls that `Spawned` must get before `OldestSpawned` has another turn.
    polls_until_oldest: u32,
    previously_ready: ClassSet,
    current: Option<(Turn, Instant)>,
}

impl QueueSelector {
    pub(crate) fn new() -> Self {
        Self {
            virtual_times: [0; QueueClass::COUNT],
            virtual_now: 0,
            // A class whose polls turn out to be slow overruns only its first, short turn.
            poll_budgets: [MAX_TURN_POLLS.isqrt(); QueueClass::COUNT],
            polls_until_oldest: 0,
            previously_ready: ClassSet::EMPTY,
            current: None,
        }
    }

    /// Charges the turn in progress, if any, which left `unused_polls` of its budget.
    pub(crate) fn end_turn(&mut self, now: Instant, unused_polls: u32) {
        let Some((Turn { class, poll_budget }, started_at)) = self.current.take() else { return };
        // The cap keeps one long poll, or a preemption by the kernel, from starving the class.
        let elapsed = now.saturating_duration_since(started_at).min(TIME_SLICE);
        // One poll expands a whole subtree, so frequent turns would make a tree breadth-first.
        let minimum = if class == OldestSpawned { TURN_LENGTH } else { Duration::from_nanos(1) };
        // A computation gives its slot away, so only its start takes time from the other classes.
        let maximum = if ClassSet::COMPUTE.contains(class) { TURN_LENGTH } else { TIME_SLICE };
        self.virtual_times[class as usize] +=
            u128::from(u64::from(elapsed.clamp(minimum, maximum).subsec_nanos()) * class.stride());

        let poll_count = poll_budget.saturating_sub(unused_polls).max(1);
        // By time alone, one in five slow polls would expand a subtree.
        self.polls_until_oldest = match class {
            OldestSpawned => OLDEST_SPAWN_INTERVAL,
            Spawned => self.polls_until_oldest.saturating_sub(poll_count),
            _ => self.polls_until_oldest,
        };
        let fitting_polls = u64::from(poll_count) * u64::from(TURN_LENGTH.subsec_nanos())
            / u64::from(elapsed.subsec_nanos().max(1));
        let limit = MAX_TURN_POLLS.min(2 * poll_budget);
        self.poll_budgets[class as usize] = fitting_polls.clamp(1, limit.into()) as u32;
    }

    /// Charges a turn that has blocked one `TURN_LENGTH`, since it used no CPU meanwhile.
    pub(crate) fn end_blocked_turn(&mut self) {
        if let Some((_, started_at)) = self.current {
            self.end_turn(started_at + TURN_LENGTH, u32::MAX);
        }
    }

    /// Whether the turn in progress is of a class whose polls are very short.
    pub(crate) fn has_max_budget(&self) -> bool {
        self.current.is_some_and(|(turn, _)| turn.poll_budget == MAX_TURN_POLLS)
    }

    /// Withdraws a turn whose class had no work after all.
    pub(crate) fn cancel_turn(&mut self) {
        self.current = None;
    }

    /// Starts a turn for one of the `ready` classes.
    pub(crate) fn begin_turn(&mut self, now: Instant, mut ready: ClassSet) -> Option<Turn> {
        // A class earns no credit while it has no work.
        for class in ready.without(self.previously_ready).iter() {
            let virtual_time = &mut self.virtual_times[class as usize];
            *virtual_time = self.virtual_now.max(*virtual_time);
        }
        self.previously_ready = ready;
        if self.polls_until_oldest > 0 {
            ready.set(OldestSpawned, false);
        }
        let class = (ready.iter())
            .min_by_key(|&class| self.virtual_times[class as usize] + u128::from(class.offset()))?;
        self.virtual_now = self.virtual_now.max(self.virtual_times[class as usize]);
        let turn = Turn { class, poll_budget: self.poll_budgets[class as usize] };
        self.current = Some((turn, now));
        Some(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// A worker on a fake clock.
    struct Worker {
        selector: QueueSelector,
        now: Instant,
    }

    impl Worker {
        fn new() -> Self {
            Self { selector: QueueSelector::new(), now: Instant::now() }
        }

        /// Runs one whole turn. `loads` gives each ready class with the duration of its polls.
        fn run_turn(&mut self, loads: &[(QueueClass, Duration)]) -> (QueueClass, Duration) {
            let ready: Vec<_> = loads.iter().map(|&(class, _)| class).collect();
            let turn = self.selector.begin_turn(self.now, ClassSet::of(&ready)).unwrap();
            let (_, poll_time) = loads.iter().find(|(class, _)| *class == turn.class).unwrap();
            let elapsed = *poll_time * turn.poll_budget;
            self.now += elapsed;
            self.selector.end_turn(self.now, 0);
            (turn.class, elapsed)
        }

        /// The fraction of ten seconds that goes to the first class of `loads`.
        fn measure_share(&mut self, loads: &[(QueueClass, Duration)]) -> f64 {
            let (start, mut used) = (self.now, Duration::ZERO);
            while self.now - start < Duration::from_secs(10) {
                let (class, elapsed) = self.run_turn(loads);
                used += if class == loads[0].0 { elapsed } else { Duration::ZERO };
            }
            used.div_duration_f64(self.now - start)
        }
    }

    #[test]
    fn class_table_matches_declaration_order() {
        assert!(QueueClass::ALL.iter().map(|&class| class as usize).eq(0..QueueClass::COUNT));
    }

    #[test]
    fn shares_follow_time_and_not_poll_count() {
        let loads = [(Global, MICROSECOND), (Woken, 200 * MICROSECOND)];
        assert!((Worker::new().measure_share(&loads) - 0.5).abs() < 0.01);
    }

    #[test]
    fn shares_follow_priority_and_long_work_gets_half() {
        let cases = [
            (Global, High, 1.0 / 17.0),
            (Low, Global, 1.0 / 17.0),
            (Compute, Woken, 1.0 / 3.0),
            (Preempted, Spawned, 1.0 / 3.0),
            (Blocking, Woken, 0.5),
            (Woken, HighPreempted, 1.0 / 9.0),
        ];
        for (class, other, expected) in cases {
            let loads = [(class, 50 * MICROSECOND), (other, 50 * MICROSECOND)];
            let share = Worker::new().measure_share(&loads);
            assert!((share - expected).abs() < 0.01, "{class:?} got {share} beside {other:?}");
        }
    }

    #[test]
    fn no_class_starves_when_all_are_ready() {
        let loads = QueueClass::ALL.map(|class| (class, 50 * MICROSECOND));
        let (mut worker, mut served) = (Worker::new(), ClassSet::EMPTY);
        (0..10_000).for_each(|_| served.set(worker.run_turn(&loads).0, true));
        assert_eq!(served, ClassSet::of(&QueueClass::ALL));
    }

    #[test]
    fn newly_ready_class_goes_next_without_saved_credit() {
        let mut worker = Worker::new();
        worker.measure_share(&[(Woken, 50 * MICROSECOND)]);
        let loads = [(Global, 50 * MICROSECOND), (Woken, 50 * MICROSECOND)];
        assert_eq!(worker.run_turn(&loads).0, Global);
        assert!((worker.measure_share(&loads) - 0.5).abs() < 0.01);
    }

    #[test]
    fn queued_tasks_wait_at_most_a_few_hundred_empty_round_trips() {
        const TASK_COUNT: u32 = 200;
        let poll_time = MICROSECOND / 8;
        for queue in [Global, Spawned] {
            let (mut worker, mut task_count, mut message_count) = (Worker::new(), 0, 0);
            // The ping-pong has its largest poll budget from the start.
            worker.measure_share(&[(Woken, poll_time)]);
            while task_count < TASK_COUNT {
                let (class, elapsed) = worker.run_turn(&[(queue, poll_time), (Woken, poll_time)]);
                let count = if class == queue { &mut task_count } else { &mut message_count };
                *count += elapsed.div_duration_f64(poll_time).round() as u32;
            }
            assert!(message_count / 2 <= TASK_COUNT, "{message_count} messages beside {queue:?}");
        }
    }

    #[test]
    fn oldest_spawn_is_served_rarely_however_slow_the_polls_are() {
        for poll_time in [MICROSECOND, TURN_LENGTH, TIME_SLICE] {
            let loads = [(Spawned, poll_time), (OldestSpawned, poll_time)];
            let mut worker = Worker::new();
            worker.measure_share(&loads);
            let (mut poll_count, mut oldest_count) = (0, 0);
            for _ in 0..10_000 {
                let (class, elapsed) = worker.run_turn(&loads);
                poll_count += elapsed.div_duration_f64(poll_time).round() as u32;
                oldest_count += u32::from(class == OldestSpawned);
            }
            assert!(oldest_count >= 100, "{oldest_count} turns at {poll_time:?}");
            assert!(oldest_count < poll_count / 20, "{oldest_count} turns in {poll_count} polls");
        }
    }

    #[test]
    fn higher_priority_runs_first_for_the_priority_lead() {
        for (higher, lower) in [(High, Global), (Global, Low), (HighPreempted, Woken)] {
            let mut worker = Worker::new();
            let start = worker.now;
            while worker.run_turn(&[(lower, MICROSECOND), (higher, MICROSECOND)]).0 == higher {}
            let lead = worker.now - start;
            assert!(PRIORITY_LEAD / 2 <= lead && lead <= PRIORITY_LEAD + TIME_SLICE, "{lead:?}");
        }
    }

    #[test]
    fn poll_budget_converges_on_the_turn_length() {
        let cases = [(MICROSECOND / 10, MAX_TURN_POLLS), (TURN_LENGTH / 4, 4), (TIME_SLICE, 1)];
        for (poll_time, expected) in cases {
            let mut worker = Worker::new();
            (0..8).for_each(|_| _ = worker.run_turn(&[(Spawned, poll_time)]));
            assert_eq!(worker.run_turn(&[(Spawned, poll_time)]).1, poll_time * expected);
        }
    }

    #[test]
    fn one_very_long_poll_costs_its_class_one_time_slice() {
        let mut worker = Worker::new();
        worker.run_turn(&[(Spawned, Duration::from_secs(60)), (Woken, MICROSECOND)]);
        let start = worker.now;
        while worker.run_turn(&[(Spawned, MICROSECOND), (Woken, MICROSECOND)]).0 == Woken {}
        assert!(worker.now - start <= TIME_SLICE + 2 * TURN_LENGTH);
    }
}
