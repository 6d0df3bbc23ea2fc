//! What holds on every kind of pool.

use std::sync::{Barrier, mpsc};
use std::thread;

use rayon::Yield;
use rayon::prelude::*;

use crate::common::{Counter, Flag, Log, label_of, panic_of, panic_with_label};
use crate::{run_on_each_pool, run_on_pools, run_stolen};

#[test]
fn join_runs_second_closure_after_first_panics() {
    run_on_each_pool(|_| {
        let has_run = Flag::new();
        let run_b = || {
            assert!(!thread::panicking());
            has_run.set();
            panic_with_label("b");
        };
        assert_eq!(label_of(panic_of(|| rayon::join(|| panic_with_label("a"), run_b))), "a");
        assert!(has_run.is_set());
    });
}

#[test]
fn panic_of_stolen_closure_reaches_caller() {
    run_on_pools(&[2], |_| {
        assert_eq!(label_of(panic_of(|| run_stolen(|| panic_with_label("b")))), "b");
    });
}

#[test]
fn stable_sort_keeps_each_item_once_after_comparison_panics() {
    run_on_pools(&[1, 2], |_| {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut input: Vec<u32> = (0..12_000).collect();
        rng.shuffle(&mut input);
        // The last comparisons are those of the parallel merges.
        for panic_at in (145_000..160_000).step_by(3000) {
            let (mut items, call_count) = (input.clone(), Counter::new());
            let compare = |a: &u32, b: &u32| {
                if call_count.increment() == panic_at {
                    panic_with_label("compare");
                }
                a.cmp(b)
            };
            assert_eq!(label_of(panic_of(|| items.par_sort_by(compare))), "compare");
            items.sort_unstable();
            assert!(items.into_iter().eq(0..12_000));
        }
    });
}

#[test]
fn context_reports_migration() {
    run_on_pools(&[1], |_| {
        assert_eq!(rayon::join_context(|a| a.migrated(), |b| b.migrated()), (false, false));
    });
    run_on_pools(&[2], |_| {
        let is_stolen = Flag::new();
        let run_b = |b: rayon::FnContext| (is_stolen.set(), b.migrated()).1;
        assert!(rayon::join_context(|_| is_stolen.sleep(), run_b).1);
    });
}

#[test]
fn every_index_runs_at_once() {
    run_on_each_pool(|thread_count| {
        assert_eq!(rayon::current_num_threads(), thread_count);
        let barrier = Barrier::new(thread_count);
        let get_index = |_| (barrier.wait(), rayon::current_thread_index().unwrap()).1;
        let mut indices: Vec<_> =
            (0..thread_count).into_par_iter().with_max_len(1).map(get_index).collect();
        indices.sort_unstable();
        assert!(indices.into_iter().eq(0..thread_count));
    });
}

#[test]
fn scope_starts_newest_first_and_fifo_scope_oldest_first() {
    run_on_pools(&[1], |_| {
        let log = &Log::new();
        rayon::scope(|s| (0..3).for_each(|n| s.spawn(move |_| log.push(n))));
        rayon::scope_fifo(|s| (3..6).for_each(|n| s.spawn_fifo(move |_| log.push(n))));
        rayon::in_place_scope(|s| (6..8).for_each(|n| s.spawn(move |_| log.push(n))));
        rayon::in_place_scope_fifo(|s| (8..10).for_each(|n| s.spawn_fifo(move |_| log.push(n))));
        assert_eq!(log.entries(), [2, 1, 0, 3, 4, 5, 7, 6, 8, 9]);
    });
}

#[test]
fn spawn_starts_newest_first_and_spawn_fifo_oldest_first() {
    run_on_pools(&[1], |_| {
        let log = Log::new();
        let create_job = |n| {
            let log = log.clone();
            move || log.push(n)
        };
        (0..3).for_each(|n| rayon::spawn_fifo(create_job(n)));
        (3..6).for_each(|n| rayon::spawn(create_job(n)));
        assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(true));
        while rayon::yield_local() == Some(Yield::Executed) {}
        assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(false));
        assert_eq!(log.entries(), [5, 4, 3, 0, 1, 2]);
    });
}

#[test]
fn yield_runs_pending_fork() {
    run_on_pools(&[1], |_| {
        for yield_once in [rayon::yield_now, rayon::yield_local] {
            let has_run = Flag::new();
            let run_a = || {
                assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(true));
                assert_eq!(yield_once(), Some(Yield::Executed));
                assert!(has_run.is_set());
                assert_eq!(yield_once(), Some(Yield::Idle));
            };
            rayon::join(run_a, || has_run.set());
        }
    });
}

#[test]
fn yield_now_steals_and_yield_local_does_not() {
    run_on_pools(&[2], |_| {
        let (is_queued, has_run) = (Flag::new(), Flag::new());
        let run_a = || {
            is_queued.sleep();
            assert_eq!(rayon::yield_local(), Some(Yield::Idle));
            assert_eq!(rayon::yield_now(), Some(Yield::Executed));
        };
        let queue_job = || {
            rayon::scope(|s| {
                s.spawn(|_| has_run.set());
                is_queued.set();
                has_run.sleep();
            });
        };
        rayon::join(run_a, queue_job);
    });
}

#[test]
fn scope_runs_every_job_after_panics() {
    run_on_each_pool(|thread_count| {
        let run_count = Counter::new();
        let count_and_panic = || (run_count.increment(), panic_with_label("job")).1;
        let payload = panic_of(|| {
            rayon::scope(|s| {
                (0..100).for_each(|_| s.spawn(|s| s.spawn(|_| count_and_panic())));
                s.spawn_broadcast(|_, _| count_and_panic());
                panic_with_label("body");
            });
        });
        assert_eq!((label_of(payload), run_count.get()), ("body", 100 + thread_count));
        assert_eq!(label_of(panic_of(|| rayon::scope(|s| s.spawn(|_| count_and_panic())))), "job");
    });
}

#[test]
fn scope_moves_closures_of_any_size_and_alignment_once() {
    #[repr(align(64))]
    struct Aligned(u8);
    run_on_each_pool(|_| {
        let (drop_count, log) = (Counter::new(), &Log::new());
        let (small, large) = (drop_count.on_drop(), (drop_count.on_drop(), [7_u8; 100]));
        let aligned = Aligned(9);
        rayon::scope(|s| {
            s.spawn(move |_| drop(small));
            s.spawn(move |_| log.push({ large }.1[99]));
            s.spawn(move |_| log.push({ aligned }.0));
        });
        assert_eq!((drop_count.get(), log.entries().iter().sum::<u8>()), (2, 16));
    });
}

#[test]
fn scope_accepts_spawns_from_other_threads() {
    run_on_each_pool(|_| {
        let mut index = None;
        rayon::scope(|s| {
            let index = &mut index;
            let spawn_job = move || s.spawn(move |_| *index = rayon::current_thread_index());
            thread::scope(|threads| _ = threads.spawn(spawn_job));
        });
        assert!(index.is_some());
    });
}

#[test]
fn scope_waiter_steals_forks_of_its_jobs() {
    run_on_pools(&[2], |_| {
        let has_started = Flag::new();
        rayon::scope(|s| {
            s.spawn(|_| (has_started.set(), run_stolen(|| ())).1);
            has_started.sleep();
        });
    });
}

#[test]
fn joiner_runs_job_that_its_thief_waits_for() {
    run_on_pools(&[2], |_| {
        let result = run_stolen(|| {
            let (sender, receiver) = mpsc::channel();
            rayon::spawn(move || sender.send(7).unwrap());
            receiver.recv()
        });
        assert_eq!(result, Ok(7));
    });
}

#[test]
fn broadcast_runs_at_every_index_at_once() {
    run_on_each_pool(|thread_count| {
        let barrier = Barrier::new(thread_count);
        let indices = rayon::broadcast(|context| {
            barrier.wait();
            assert_eq!(rayon::current_thread_index(), Some(context.index()));
            assert_eq!(context.num_threads(), thread_count);
            context.index()
        });
        assert!(indices.into_iter().eq(0..thread_count));
    });
}

#[test]
fn broadcast_reaches_threads_that_wait_in_join_or_broadcast() {
    run_on_pools(&[2, 8], |thread_count| {
        let nested = run_stolen(|| rayon::broadcast(|_| rayon::broadcast(|_| ()).len()));
        assert_eq!(nested, vec![thread_count; thread_count]);
    });
}

#[test]
fn broadcast_panics_after_every_call_has_ended() {
    run_on_each_pool(|thread_count| {
        let run_count = Counter::new();
        let op = |_: rayon::BroadcastContext<'_>| (run_count.increment(), panic_with_label("op"));
        assert_eq!(label_of(panic_of(|| rayon::broadcast(op))), "op");
        assert_eq!(run_count.get(), thread_count);
    });
}

#[test]
fn spawn_broadcast_runs_at_every_index() {
    run_on_each_pool(|thread_count| {
        let (sender, receiver) = mpsc::channel();
        rayon::spawn_broadcast(move |context| sender.send(context.index()).unwrap());
        assert_eq!(rayon::yield_local(), Some(Yield::Executed));
        let mut indices = Vec::from_iter(receiver);
        indices.sort_unstable();
        assert!(indices.into_iter().eq(0..thread_count));
    });
}

#[test]
fn rayon_nests_inside_tines_forks_inside_rayon() {
    run_on_each_pool(|_| {
        let sum_inner = |_| (0..100_u64).into_par_iter().sum::<u64>();
        let sum_middle =
            |_| tines::par::reduce(0..50, |p| p.map(sum_inner).sum::<u64>(), |a, b| a + b);
        assert_eq!((0..20).into_par_iter().map(sum_middle).sum::<u64>(), 20 * 50 * 4950);
    });
}
