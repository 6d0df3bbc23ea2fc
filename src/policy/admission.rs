//! Admission by permits: which work may start, and which waiting thread may continue.
//!
//! A running pool thread holds one permit out of three sets of `parallelism` each:
//!
//! | Permit | Held while the thread |
//! |---|---|
//! | slot | searches, or polls short work |
//! | resume | finishes a poll after a blocking call, having found no free slot |
//! | compute | runs long synchronous work |
//!
//! Short work needs only a slot, so neither blocked nor computing threads delay it.

use crate::config::{DEFAULT_MAX_SPARES, MAX_INJECTED_SPARES};

/// How many threads are in each state. The fields are read one by one, not atomically.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ThreadCounts {
    /// Threads that hold a slot, searchers included.
    pub(crate) slots: usize,
    pub(crate) searching: usize,
    pub(crate) resumed: usize,
    pub(crate) computing: usize,
    /// Outside callers that run without a slot. They need no permit. The counts below omit them.
    pub(crate) external: usize,
    pub(crate) blocked: usize,
    pub(crate) joining: usize,
    pub(crate) waiting_to_resume: usize,
    pub(crate) waiting_to_compute: usize,
    /// `spawn_compute` calls in progress that are not blocked.
    pub(crate) compute_tasks: usize,
    /// It includes threads that the system may yet refuse, and threads that are exiting.
    pub(crate) pool_threads: usize,
}

impl ThreadCounts {
    pub(crate) fn running(&self) -> usize {
        self.slots + self.resumed + self.computing + self.external
    }

    /// Pool threads that are parked in the middle of user code.
    fn suspended(&self) -> usize {
        self.blocked + self.joining + self.waiting_to_resume + self.waiting_to_compute
    }
}

/// The fields are read atomically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BlockingCounts {
    /// `spawn_blocking`, `run_blocking` and `try_block_on_managed` calls in progress.
    pub(crate) calls: usize,
    /// Pool threads that the system has granted, and that have not begun to exit.
    pub(crate) started_threads: usize,
}

impl BlockingCounts {
    /// Whether one more call, or one thread less, would leave no thread for async tasks.
    pub(crate) fn is_at_reserve(&self) -> bool {
        self.calls + 1 >= self.started_threads
    }

    /// The system may refuse to replace a thread, so the one that calls have left stays.
    pub(crate) fn may_retire_thread(&self) -> bool {
        self.calls == 0 || !self.is_at_reserve()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) parallelism: usize,
    /// The user's hard bound, if any.
    pub(crate) max_spares: Option<usize>,
    /// How far a standstill has raised the default bound.
    pub(crate) standstill_spares: usize,
    /// The system refused the last thread, which makes the current count a hard bound.
    pub(crate) is_spawn_refused: bool,
}

impl Limits {
    pub(crate) fn spare_limit(&self) -> usize {
        self.max_spares.unwrap_or(self.standstill_spares.max(DEFAULT_MAX_SPARES))
    }

    /// Whether a standstill cannot raise the spare limit.
    pub(crate) fn is_hard_bound(&self) -> bool {
        self.max_spares.is_some()
            || self.standstill_spares >= MAX_INJECTED_SPARES
            || self.is_spawn_refused
    }
}

/// The kinds of work that differ in how they are admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WorkKind {
    AsyncTask,
    ComputeTask,
    BlockingTask,
    /// A fork whose owner is running, and will run it if nobody else does.
    Fork,
    BlockedFork,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Admission {
    pub(crate) counts: ThreadCounts,
    pub(crate) blocking: BlockingCounts,
    pub(crate) limits: Limits,
}

impl Admission {
    /// Whether a thread that holds a slot, or is given one, may start work of this `kind`.
    pub(crate) fn admits(&self, kind: WorkKind) -> bool {
        let (counts, parallelism) = (&self.counts, self.limits.parallelism);
        match kind {
            WorkKind::AsyncTask => true,
            WorkKind::ComputeTask => counts.compute_tasks < self.compute_task_limit(),
            WorkKind::BlockingTask => self.blocking.calls < self.blocking_call_limit(),
            WorkKind::Fork => {
                counts.running().saturating_sub(counts.searching) < parallelism
                    && self.has_thread_for_fork()
            }
            // Threads that return and find no slot show that more blockers would only queue up.
            WorkKind::BlockedFork => {
                counts.resumed < parallelism
                    && counts.waiting_to_resume == 0
                    && self.has_thread_for_fork()
            }
        }
    }

    /// How many `spawn_compute` calls may hold a permit. A call keeps its permit while it waits for
    /// a thief, so while cores are idle it lends one for each thief that may be blocked.
    pub(crate) fn compute_task_limit(&self) -> usize {
        let (counts, parallelism) = (&self.counts, self.limits.parallelism);
        parallelism
            + if counts.computing < parallelism { counts.joining.min(counts.blocked) } else { 0 }
    }

    /// By default, forks leave one thread per slot to tasks: a tree of blocking leaves would
    /// otherwise hold every thread until it ends.
    pub(crate) fn has_thread_for_fork(&self) -> bool {
        let ThreadCounts { resumed, computing, .. } = self.counts;
        self.limits.is_hard_bound()
            || self.counts.suspended() + resumed + computing < self.limits.spare_limit()
    }

    /// How many blocking calls may hold a permit. Beyond the first, they leave one thread for the
    /// async tasks that they may be waiting for.
    #[inline]
    pub(crate) fn blocking_call_limit(&self) -> usize {
        let limit = match self.may_start_thread(WorkKind::AsyncTask) {
            true => self.limits.spare_limit(),
            false => self.limits.spare_limit().min(self.blocking.started_threads.saturating_sub(1)),
        };
        limit.max(1)
    }

    /// Whether the calling pool thread is the only one that is not suspended or in one of
    /// `unretaken_call_count` managed calls, and no other can start.
    pub(crate) fn is_last_available_thread(
        &self,
        unretaken_call_count: impl FnOnce() -> usize,
    ) -> bool {
        !self.may_start_thread(WorkKind::AsyncTask)
            && self.counts.suspended() + unretaken_call_count() + 1 >= self.counts.pool_threads
    }

    /// Whether a new thread may be started for admitted work of this `kind`.
    #[inline]
    pub(crate) fn may_start_thread(&self, kind: WorkKind) -> bool {
        let (counts, limits) = (&self.counts, &self.limits);
        // Each parked joiner frees a core, so without this bound a tree would keep adding threads.
        let is_within_fork_budget = counts.pool_threads < 2 * limits.parallelism
            || counts.suspended() > counts.joining
            || counts.running() == 0;
        !limits.is_spawn_refused
            && counts.pool_threads < limits.parallelism + limits.spare_limit()
            && (kind != WorkKind::Fork || is_within_fork_budget)
    }

    /// Whether a blocking call that starts now has no spare to compensate for it.
    pub(crate) fn is_out_of_spares(&self) -> bool {
        self.counts.blocked >= self.limits.spare_limit()
    }
}

#[cfg(test)]
mod tests {
    use super::WorkKind::*;
    use super::*;

    fn build_admission(max_spares: Option<usize>, counts: ThreadCounts) -> Admission {
        let limits =
            Limits { parallelism: 2, max_spares, standstill_spares: 0, is_spawn_refused: false };
        Admission { counts, blocking: BlockingCounts::default(), limits }
    }

    fn admits(kind: WorkKind, counts: ThreadCounts) -> bool {
        build_admission(None, counts).admits(kind)
    }

    #[test]
    fn compute_tasks_are_limited_to_the_parallelism_even_while_joiners_sleep() {
        let counts = ThreadCounts::default();
        assert!(admits(ComputeTask, ThreadCounts { compute_tasks: 1, computing: 2, ..counts }));
        assert!(!admits(ComputeTask, ThreadCounts { compute_tasks: 2, joining: 2, ..counts }));
    }

    #[test]
    fn compute_task_starts_in_place_of_one_whose_thief_is_blocked() {
        let counts =
            ThreadCounts { compute_tasks: 2, joining: 1, blocked: 1, ..Default::default() };
        assert!(admits(ComputeTask, ThreadCounts { computing: 1, ..counts }));
        assert!(!admits(ComputeTask, ThreadCounts { computing: 2, ..counts }));
    }

    #[test]
    fn compute_tasks_that_return_from_blocking_delay_queued_ones() {
        assert!(!admits(ComputeTask, ThreadCounts { compute_tasks: 3, ..Default::default() }));
    }

    #[test]
    fn async_tasks_start_while_computations_hold_every_core() {
        let counts = ThreadCounts { computing: 4, pool_threads: 4, ..Default::default() };
        assert!(admits(AsyncTask, counts));
        assert!(build_admission(None, counts).may_start_thread(AsyncTask));
    }

    #[test]
    fn fork_of_a_running_thread_needs_an_idle_core() {
        let searcher = ThreadCounts { slots: 1, searching: 1, ..Default::default() };
        assert!(admits(Fork, ThreadCounts { computing: 1, ..searcher }));
        assert!(!admits(Fork, ThreadCounts { computing: 1, external: 1, ..searcher }));
    }

    #[test]
    fn fork_of_a_blocked_thread_is_admitted_until_returning_threads_queue_up() {
        let busy = ThreadCounts { slots: 2, computing: 2, blocked: 9, ..Default::default() };
        assert!(admits(BlockedFork, busy));
        assert!(!admits(BlockedFork, ThreadCounts { resumed: 2, ..busy }));
        assert!(!admits(BlockedFork, ThreadCounts { waiting_to_resume: 1, ..busy }));
    }

    #[test]
    fn forks_leave_threads_for_tasks_unless_the_bound_is_explicit() {
        let counts = ThreadCounts { blocked: 256, pool_threads: 256, ..Default::default() };
        assert!(!admits(BlockedFork, counts));
        assert!(build_admission(None, counts).may_start_thread(AsyncTask));
        assert!(build_admission(Some(256), counts).admits(BlockedFork));
    }

    #[test]
    fn parked_joiners_earn_at_most_parallelism_threads() {
        let counts = ThreadCounts { slots: 1, joining: 3, pool_threads: 4, ..Default::default() };
        assert!(!build_admission(None, counts).may_start_thread(Fork));
        let with_blocker = ThreadCounts { blocked: 1, pool_threads: 5, ..counts };
        assert!(build_admission(None, with_blocker).may_start_thread(Fork));
    }

    #[test]
    fn explicit_max_spares_ignores_a_standstill() {
        let counts = ThreadCounts { pool_threads: 258, ..Default::default() };
        for (max_spares, expected) in [(None, true), (Some(256), false)] {
            let mut admission = build_admission(max_spares, counts);
            assert!(!admission.may_start_thread(AsyncTask));
            admission.limits.standstill_spares = 512;
            assert_eq!(admission.may_start_thread(AsyncTask), expected);
        }
    }

    #[test]
    fn blocking_calls_stay_below_the_started_threads_when_no_other_can_start() {
        for (max_spares, is_spawn_refused) in [(None, true), (Some(64), false)] {
            for (started_threads, expected) in [(63, 62), (1, 1), (0, 1)] {
                let counts = ThreadCounts { pool_threads: 66, ..Default::default() };
                let mut admission = build_admission(max_spares, counts);
                admission.blocking.started_threads = started_threads;
                admission.limits.is_spawn_refused = is_spawn_refused;
                assert_eq!(admission.blocking_call_limit(), expected);
            }
        }
    }

    #[test]
    fn thread_retires_unless_it_is_the_last_that_calls_leave() {
        let may_retire = |(calls, started_threads)| {
            BlockingCounts { calls, started_threads }.may_retire_thread()
        };
        assert_eq!([(0, 1), (3, 5), (3, 4)].map(may_retire), [true, true, false]);
    }
}
