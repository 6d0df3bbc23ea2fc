//! A built pool has exactly its own threads.

use std::cell::Cell;
use std::collections::HashSet;
use std::error::Error;
use std::sync::mpsc;
use std::{env, hint, io, process, thread};

use rayon::prelude::*;
use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::build_rayon_pool;
use crate::common::{
    Counter, Flag, Log, in_own_process, in_own_process_with, label_of, panic_of, panic_with_label,
    thread_name, wait_until, watchdog,
};

thread_local!(static THREAD_VALUE: Cell<Option<usize>> = const { Cell::new(None) });

#[test]
fn work_runs_only_on_named_threads_with_fixed_indices() {
    watchdog(|| {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("own-{index}"));
        let pool = builder.num_threads(3).build().unwrap();
        assert_eq!(pool.broadcast(|_| thread_name()), ["own-0", "own-1", "own-2"]);
        pool.broadcast(|context| THREAD_VALUE.set(Some(context.index())));
        let check_thread = |_| {
            tines::block_on_managed(thread::yield_now);
            assert_eq!(THREAD_VALUE.get(), pool.current_thread_index());
            thread::current().id()
        };
        let ids: HashSet<_> =
            pool.install(|| (0..1000).into_par_iter().map(check_thread).collect());
        assert!(ids.is_subset(&HashSet::from_iter(pool.broadcast(|_| thread::current().id()))));
    });
}

#[test]
fn queries_return_none_on_other_threads() {
    watchdog(|| {
        let (pool, other) = (build_rayon_pool(1), build_rayon_pool(1));
        let check = || {
            assert_eq!(pool.current_thread_index(), None);
            assert_eq!(pool.current_thread_has_pending_tasks(), None);
            assert_eq!((pool.yield_now(), pool.yield_local()), (None, None));
        };
        check();
        other.install(check);
        assert_eq!((rayon::current_thread_index(), rayon::yield_now()), (None, None));
    });
}

#[test]
fn stack_size_applies() {
    watchdog(|| {
        let pool = ThreadPoolBuilder::new().num_threads(1).stack_size(64 << 20).build().unwrap();
        assert_eq!(pool.install(|| hint::black_box(&[hint::black_box(1_u8); 16 << 20])[5]), 1);
    });
}

#[test]
fn handlers_run_once_per_thread_and_exit_follows_spawned_jobs() {
    watchdog(|| {
        let (log, may_finish) = (Log::new(), Flag::new());
        let (start_log, exit_log, job_log) = (log.clone(), log.clone(), log.clone());
        let pool = ThreadPoolBuilder::new()
            .num_threads(2)
            .start_handler(move |index| start_log.push(("start", index)))
            .exit_handler(move |index| exit_log.push(("exit", index)))
            .build()
            .unwrap();
        let job_may_finish = may_finish.clone();
        pool.spawn(move || {
            job_may_finish.sleep();
            rayon::spawn_broadcast(move |context| job_log.push(("job", context.index())));
        });
        drop(pool);
        may_finish.set();
        wait_until(|| log.entries().len() == 6);
        for index in 0..2 {
            let events = log.entries().into_iter().filter(|entry| entry.1 == index);
            assert!(events.map(|entry| entry.0).eq(["start", "job", "exit"]));
        }
    });
}

#[test]
fn panic_handler_receives_panics_of_detached_jobs_and_handlers() {
    watchdog(|| {
        let (sender, receiver) = mpsc::channel();
        let pool = ThreadPoolBuilder::new()
            .num_threads(1)
            .panic_handler(move |payload| sender.send(label_of(payload)).unwrap())
            .start_handler(|_| panic_with_label("start"))
            .exit_handler(|_| panic_with_label("exit"))
            .build()
            .unwrap();
        assert_eq!(label_of(panic_of(|| pool.install(|| panic_with_label("install")))), "install");
        pool.spawn_broadcast(|_| panic_with_label("broadcast"));
        pool.install(rayon::yield_local);
        pool.spawn_fifo(|| panic_with_label("spawn"));
        drop(pool);
        assert_eq!(Vec::from_iter(receiver), ["start", "broadcast", "spawn", "exit"]);
    });
}

#[test]
fn detached_panic_without_handler_aborts() {
    const CHILD_VARIABLE: &str = "RAYON_CORE_TEST_ABORT";
    if env::var_os(CHILD_VARIABLE).is_some() {
        let pool = build_rayon_pool(1);
        pool.spawn(|| panic_with_label("spawn"));
        return watchdog(move || pool.install(|| ()));
    }
    let mut command = process::Command::new(env::current_exe().unwrap());
    let output =
        command.args([&thread_name(), "--exact"]).env(CHILD_VARIABLE, "1").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("no `panic_handler`; aborting"));
}

#[test]
fn failed_spawn_is_reported_and_started_threads_exit() {
    watchdog(|| {
        let mut handles = Vec::new();
        let spawn_thread = |thread: ThreadBuilder| {
            assert_eq!((thread.name(), thread.stack_size()), (Some("own"), Some(1 << 20)));
            if thread.index() == 2 {
                return Err(io::Error::other("refused"));
            }
            handles.push(thread::spawn(|| thread.run()));
            Ok(())
        };
        let builder = ThreadPoolBuilder::new().thread_name(|_| "own".into()).stack_size(1 << 20);
        let error = builder.num_threads(4).spawn_handler(spawn_thread).build().unwrap_err();
        assert_eq!(error.source().unwrap().to_string(), "refused");
        assert_eq!(handles.into_iter().map(|handle| handle.join().unwrap()).count(), 2);
    });
}

#[test]
fn build_scoped_wraps_each_thread_and_waits_for_it() {
    watchdog(|| {
        let exit_count = Counter::new();
        let wrapper = |thread: ThreadBuilder| {
            THREAD_VALUE.set(Some(10 + thread.index()));
            thread.run();
            exit_count.increment();
        };
        let builder = ThreadPoolBuilder::new().num_threads(2);
        let values = builder.build_scoped(wrapper, |pool| pool.broadcast(|_| THREAD_VALUE.get()));
        assert_eq!((values.unwrap(), exit_count.get()), (vec![Some(10), Some(11)], 2));
    });
}

#[test]
fn use_current_thread_makes_caller_index_zero() {
    // The pool is leaked.
    in_own_process(|| {
        let build = || ThreadPoolBuilder::new().num_threads(2).use_current_thread().build();
        let pool = build().unwrap();
        assert_eq!(
            (rayon::current_thread_index(), pool.current_thread_index()),
            (Some(0), Some(0))
        );
        let ids = pool.broadcast(|_| thread::current().id());
        assert!(ids[0] == thread::current().id() && ids[1] != ids[0]);
        assert!(build().unwrap_err().to_string().contains("already belongs to a pool"));
    });
}

#[test]
fn install_nests_across_pools_of_one_thread() {
    watchdog(|| {
        let (a, b) = (build_rayon_pool(1), build_rayon_pool(1));
        assert_eq!(a.install(|| b.install(|| a.install(|| b.join(|| 1, || 2)))), (1, 2));
    });
}

#[test]
fn in_place_scope_body_stays_on_caller_while_jobs_run() {
    watchdog(|| {
        let (pool, log, caller) = (build_rayon_pool(1), &Log::new(), thread::current().id());
        pool.in_place_scope_fifo(|s| {
            assert_eq!(thread::current().id(), caller);
            (0..100).for_each(|n| s.spawn_fifo(move |_| log.push(n)));
            wait_until(|| log.entries().len() == 100);
        });
        assert!(log.entries().into_iter().eq(0..100));
    });
}

#[test]
#[allow(deprecated)]
fn breadth_first_configuration_starts_oldest_first() {
    watchdog(|| {
        let configuration = rayon_core::Configuration::new().num_threads(1).breadth_first();
        let (pool, log) = (rayon::ThreadPool::new(configuration).unwrap(), &Log::new());
        pool.scope(|s| (0..3).for_each(|n| s.spawn(move |_| log.push(n))));
        assert_eq!(log.entries(), [0, 1, 2]);
    });
}

#[test]
fn build_global_has_own_threads_and_succeeds_once() {
    in_own_process(|| {
        let refuse = |_| Err(io::Error::other("refused"));
        assert!(ThreadPoolBuilder::new().spawn_handler(refuse).build_global().is_err());
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("global-{index}"));
        builder.num_threads(3).build_global().unwrap();
        assert_eq!(rayon::broadcast(|_| thread_name()), ["global-0", "global-1", "global-2"]);
        assert_eq!(rayon::join_context(|a| a.migrated(), |b| b.migrated()), (true, true));
        assert!(ThreadPoolBuilder::new().build_global().unwrap_err().source().is_none());
    });
}

#[test]
fn environment_sets_default_thread_count() {
    let environments: [&[_]; 5] = [
        &[("RAYON_NUM_THREADS", "5"), ("RAYON_RS_NUM_CPUS", "7")],
        &[("RAYON_RS_NUM_CPUS", "7")],
        &[("RAYON_NUM_THREADS", "1")],
        &[("RAYON_NUM_THREADS", "0")],
        &[("RAYON_NUM_THREADS", "many")],
    ];
    in_own_process_with(&environments, |case_index| {
        let expected = [5, 7, 1].get(case_index).copied();
        let core_count = thread::available_parallelism().unwrap().get();
        assert_eq!(build_rayon_pool(0).current_num_threads(), expected.unwrap_or(core_count));
        assert_eq!(build_rayon_pool(2).current_num_threads(), 2);
        let implicit_count =
            crate::common::build_pool(3).install(|| rayon::broadcast(|_| ()).len());
        assert_eq!(implicit_count, expected.unwrap_or(3));
        assert!(ThreadPoolBuilder::new().build_global().is_err());
    });
}
