//! A background load that counts its work, so that tests compare amounts of work and not times.

use std::time::Duration;

use tines::{Handle, Priority, yield_now};

use super::{Counter, Flag, compute_for, wait_until};

/// Counts units of background work, and tells the load to stop when they reach a limit.
///
/// A descheduled process does no background work either, so other processes do not use up the
/// limit, as they would a timeout.
#[derive(Clone)]
pub struct WorkBudget {
    unit_time: Duration,
    limit: usize,
    unit_count: Counter,
    is_counting: Flag,
    is_finished: Flag,
}

impl WorkBudget {
    /// Allows `limit` units of `unit_micros` microseconds each.
    pub fn new(limit: usize, unit_micros: u64) -> Self {
        Self {
            unit_time: Duration::from_micros(unit_micros),
            limit,
            unit_count: Counter::new(),
            is_counting: Flag::new(),
            is_finished: Flag::new(),
        }
    }

    /// Computes one unit. Returns whether the load should continue.
    pub fn run_unit(&self) -> bool {
        compute_for(self.unit_time);
        let unit_count = if self.is_counting.is_set() { self.unit_count.increment() } else { 0 };
        unit_count < self.limit && !self.is_finished.is_set()
    }

    /// Spawns 8 tasks that yield after each unit, and waits until all of them have started.
    pub fn spawn_yielding_tasks(&self, pool: &Handle, priority: Priority) {
        let started = Counter::new();
        for _ in 0..8 {
            let (budget, started) = (self.clone(), started.clone());
            pool.task().priority(priority).spawn(async move {
                started.increment();
                while budget.run_unit() {
                    yield_now().await;
                }
            });
        }
        wait_until(|| started.get() == 8);
    }

    /// Runs `work` and stops the load. Fails if the load reached its limit during `work`.
    #[track_caller]
    pub fn assert_sufficient_for(&self, work: impl FnOnce()) {
        self.is_counting.set();
        work();
        let unit_count = self.unit_count.get();
        self.is_finished.set();
        println!("the load ran {unit_count} of {} units", self.limit);
        assert!(unit_count < self.limit, "starved for {unit_count} units of background work");
    }
}
