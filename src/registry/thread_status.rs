//! A thread's status, and the pool-wide counts that follow from every thread's status.
//!
//! A change increments its new counters, swaps the status, and then decrements the old ones. So the
//! owner and the monitor can race without a lock, and no count is ever too low.

use crate::policy::admission::ThreadCounts;
use crate::sync::{AtomicU8, AtomicUsize, Relaxed, SeqCst};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Parked with nothing to do, or gone.
    Idle,
    /// Holds a slot, and has promised to look for work again before it parks.
    Searching,
    /// Holds a slot.
    Running,
    /// Continues a poll without a slot, after a blocking call or a join.
    Resumed,
    /// Runs long synchronous work without a slot.
    Computing,
    Blocked,
    /// Parked until a thief finishes its child.
    Joining,
    WaitingToResume,
    WaitingToCompute,
}

use State::*;

impl State {
    pub(crate) fn runs_user_code(self) -> bool {
        matches!(self, Running | Resumed | Computing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(u8);

const STATE_MASK: u8 = 0xf;
/// The thread runs the body of a `spawn_compute` call.
const COMPUTE_TASK: u8 = 0x10;
/// The thread is an outside caller.
const EXTERNAL: u8 = 0x20;
/// The monitor set the state. The thread's next change of state clears it, even to the same state.
const RETAKEN: u8 = 0x40;

impl Status {
    pub(super) fn idle(is_external: bool) -> Self {
        Self(if is_external { EXTERNAL } else { 0 })
    }

    #[inline]
    pub(crate) fn is(self, state: State) -> bool {
        self.0 & STATE_MASK == state as u8
    }

    #[inline]
    pub(crate) fn state(self) -> State {
        const STATES: [State; 9] = [
            Idle,
            Searching,
            Running,
            Resumed,
            Computing,
            Blocked,
            Joining,
            WaitingToResume,
            WaitingToCompute,
        ];
        STATES[usize::from(self.0 & STATE_MASK)]
    }

    pub(crate) fn is_external(self) -> bool {
        self.0 & EXTERNAL != 0
    }

    pub(crate) fn is_compute_task(self) -> bool {
        self.0 & COMPUTE_TASK != 0
    }

    pub(super) fn with_state(self, state: State) -> Self {
        Self(self.0 & !(STATE_MASK | RETAKEN) | state as u8)
    }

    /// The status after the monitor has retaken the thread into `state`. `None` if the thread has
    /// announced that it blocks: it may be unlisted, and relies on staying `Blocked`.
    pub(super) fn with_retaken_state(self, state: State) -> Option<Self> {
        let is_announced = self.is(Blocked) && self.0 & RETAKEN == 0;
        (!is_announced).then(|| Self(self.with_state(state).0 | RETAKEN))
    }

    pub(super) fn with_compute_task(self, is_compute_task: bool) -> Self {
        Self(self.0 & !COMPUTE_TASK | if is_compute_task { COMPUTE_TASK } else { 0 })
    }

    /// The counters that include a thread with this status.
    #[inline]
    fn counters(self) -> CounterSet {
        let of_state = match self.state() {
            Idle => 0,
            Searching => Counter::Slots.bit() | Counter::Searching.bit(),
            Running => Counter::Slots.bit(),
            Resumed | Computing if self.is_external() => Counter::External.bit(),
            _ if self.is_external() => 0,
            Resumed => Counter::Resumed.bit(),
            Computing => Counter::Computing.bit(),
            Blocked => Counter::Blocked.bit(),
            Joining => Counter::Joining.bit(),
            WaitingToResume => Counter::WaitingToResume.bit(),
            WaitingToCompute => Counter::WaitingToCompute.bit(),
        };
        let holds_compute_task_permit = self.is_compute_task() && !self.is(Blocked);
        of_state | if holds_compute_task_permit { Counter::ComputeTasks.bit() } else { 0 }
    }
}

pub(crate) struct AtomicStatus(AtomicU8);

impl AtomicStatus {
    pub(super) fn new() -> Self {
        Self(AtomicU8::new(0))
    }

    #[inline]
    pub(crate) fn load(&self) -> Status {
        Status(self.0.load(Relaxed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    Slots,
    Searching,
    Resumed,
    Computing,
    External,
    WaitingToResume,
    WaitingToCompute,
    Blocked,
    Joining,
    ComputeTasks,
    /// No status implies this counter. `ThreadTable` changes it directly.
    PoolThreads,
}

/// One bit for each `Counter`.
type CounterSet = u16;

impl Counter {
    const fn bit(self) -> CounterSet {
        1 << self as u16
    }
}

/// Updates are `SeqCst` so that they pair with the monitor's check before it parks.
pub(crate) struct StatusCounts([AtomicUsize; Counter::PoolThreads as usize + 1]);

impl StatusCounts {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicUsize::new(0)))
    }

    #[inline]
    pub(crate) fn get(&self, counter: Counter) -> usize {
        self.0[counter as usize].load(Relaxed)
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> ThreadCounts {
        ThreadCounts {
            slots: self.get(Counter::Slots),
            searching: self.get(Counter::Searching),
            resumed: self.get(Counter::Resumed),
            computing: self.get(Counter::Computing),
            external: self.get(Counter::External),
            blocked: self.get(Counter::Blocked),
            joining: self.get(Counter::Joining),
            waiting_to_resume: self.get(Counter::WaitingToResume),
            waiting_to_compute: self.get(Counter::WaitingToCompute),
            compute_tasks: self.get(Counter::ComputeTasks),
            pool_threads: self.get(Counter::PoolThreads),
        }
    }

    /// Increments `counter` unless it has reached `limit`.
    #[inline]
    pub(super) fn try_increment(&self, counter: Counter, limit: usize) -> bool {
        let increment = |count| (count < limit).then_some(count + 1);
        self.0[counter as usize].try_update(SeqCst, Relaxed, increment).is_ok()
    }

    #[inline]
    pub(super) fn decrement(&self, counter: Counter) {
        self.0[counter as usize].fetch_sub(1, SeqCst);
    }

    /// Changes `status` from `old` to `new`, or returns false if it is no longer `old`. The caller
    /// has incremented `reserved` for `new`, and keeps that permit on failure.
    #[inline]
    pub(super) fn try_change(
        &self,
        status: &AtomicStatus,
        (old, new): (Status, Status),
        reserved: Option<Counter>,
    ) -> bool {
        let (before, after) = (old.counters(), new.counters());
        let reserved = reserved.map_or(0, Counter::bit);
        let added = after & !before & !reserved;
        self.add_to_each(added, 1);
        // Orders the increments before the decrements of whichever thread makes the next change.
        let is_changed = status.0.compare_exchange(old.0, new.0, SeqCst, Relaxed).is_ok();
        let removed = if is_changed { before & (!after | reserved) } else { added };
        self.add_to_each(removed, usize::MAX);
        is_changed
    }

    #[inline]
    fn add_to_each(&self, mut counters: CounterSet, wrapping_addend: usize) {
        while counters != 0 {
            self.0[counters.trailing_zeros() as usize].fetch_add(wrapping_addend, SeqCst);
            counters &= counters - 1;
        }
    }
}
