//! The count of live tasks is never too low, and a waiter never misses its return to zero.

use super::{explore_both_orders, spawn};
use crate::registry::counters::Statistic;
use crate::registry::lifecycle::{Lifecycle, Phase};
use crate::sync::{Acquire, AtomicBool, AtomicUsize, Relaxed, Release, SeqCst, fence};
use std::sync::Arc;

struct Model {
    lifecycle: Lifecycle,
    /// These two mirror a worker's `Counters`.
    spawned_count: AtomicUsize,
    finished_count: AtomicUsize,
}

impl Model {
    fn with_live_tasks(task_count: usize) -> Arc<Self> {
        let (lifecycle, (spawned_count, finished_count)) = (Lifecycle::new(), Default::default());
        (0..task_count).for_each(|_| assert!(lifecycle.try_count_external_task()));
        Arc::new(Self { lifecycle, spawned_count, finished_count })
    }

    fn count_live_tasks(&self) -> usize {
        self.lifecycle.count_live_tasks(|statistic| match statistic {
            Statistic::SpawnedTasks => self.spawned_count.load(Acquire),
            _ => self.finished_count.load(Acquire),
        })
    }
}

#[test]
fn external_spawn_is_counted_by_shutdown_or_rejected() {
    explore_both_orders(4, || {
        let model = Model::with_live_tasks(0);
        let spawner = spawn(&model, |model| model.lifecycle.try_count_external_task());
        let monitor = spawn(&model, |model| {
            model.lifecycle.has_reached(Phase::Draining) && model.count_live_tasks() == 0
        });
        model.lifecycle.advance(Phase::Draining);
        let (is_accepted, is_terminated) = (spawner.join().unwrap(), monitor.join().unwrap());
        assert!(!(is_accepted && is_terminated));
        assert_eq!(model.count_live_tasks(), usize::from(is_accepted));
    });
}

#[test]
fn rejected_spawn_does_not_hide_live_task() {
    explore_both_orders(4, || {
        let model = Model::with_live_tasks(1);
        model.lifecycle.advance(Phase::Draining);
        spawn(&model, |model| assert!(!model.lifecycle.try_count_external_task()));
        assert!(matches!(model.count_live_tasks(), 1 | 2));
    });
}

#[test]
fn child_task_is_counted_before_parent_finishes() {
    for has_slot in [false, true] {
        explore_both_orders(4, move || {
            let model = Model::with_live_tasks(1);
            spawn(&model, move |model| {
                match has_slot {
                    true => model.spawned_count.store(1, Release),
                    false => model.lifecycle.count_child_task(),
                }
                model.finished_count.store(1, Release);
            });
            assert!(matches!(model.count_live_tasks(), 1 | 2));
        });
    }
}

/// Mirrors `wait_for_quiescence` and `notify_if_quiescent`.
#[test]
fn waiter_sees_last_finish_or_is_notified() {
    explore_both_orders(4, || {
        let state = Arc::new((Model::with_live_tasks(1), AtomicBool::new(false)));
        let worker = spawn(&state, |state| {
            state.0.finished_count.store(1, Release);
            fence(SeqCst);
            state.1.load(Relaxed)
        });
        state.1.store(true, Relaxed);
        let is_quiescent = state.0.count_live_tasks() == 0;
        assert!(worker.join().unwrap() || is_quiescent);
    });
}
