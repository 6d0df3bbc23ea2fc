//! Task ids, names, abort handles and dumps.

use std::collections::HashSet;
use std::future::pending;
use std::time::Duration;

use tines::{Handle, TaskId, TaskState, current_task_id};

use crate::common::*;
use crate::places::ExecutionSite;

fn list_states(pool: &Handle) -> Vec<(TaskId, Option<String>, TaskState)> {
    let tasks = pool.dump_tasks();
    tasks.iter().map(|task| (task.id(), task.name().map(Into::into), task.state())).collect()
}

#[test]
fn ids_are_unique_across_threads_and_outlive_the_result() {
    each_pool(|pool| {
        let spawn_many = async || {
            let mut ids = Vec::new();
            for _ in 0..1500 {
                let mut task = tines::spawn(async { current_task_id() });
                let id = task.id();
                assert_eq!(((&mut task).await.unwrap(), task.id()), (Some(id), id));
                ids.push(id);
            }
            ids
        };
        let ids = wait_all((0..3).map(|_| pool.spawn(spawn_many()))).concat();
        assert_eq!(ids.into_iter().collect::<HashSet<_>>().len(), 4500);
        assert_eq!(pool.install(current_task_id), None);
    });
}

#[test]
fn stolen_child_belongs_to_its_task() {
    each_pool(|pool| {
        for site in ExecutionSite::ALL {
            let probe = || (current_task_id(), Handle::current().dump_tasks());
            let task = pool.task().name("tree").spawn(site.run(probe));
            let (id, (seen_id, dump)) = (task.id(), wait(task).unwrap());
            assert_eq!(seen_id, Some(id), "{site:?}");
            let entries: Vec<_> = dump.iter().filter(|task| task.id() == id).collect();
            let [entry] = entries[..] else { panic!("{site:?}: {dump:?}") };
            assert_eq!(entry.name(), Some("tree"), "{site:?}");
        }
    });
}

#[test]
fn dump_lists_running_blocked_and_suspended_tasks_once() {
    watchdog(|| {
        let (pool, release) = (build_pool(2), Flag::new());
        let [spin, block, suspend] = [(); 3].map(|()| release.clone());
        let line = line!() + 1;
        let suspended = pool.task().name(format!("wait\n{}", 1)).spawn(suspend.suspend());
        let blocked = pool.task().name("query").spawn_blocking(move || block.sleep());
        let running = pool.spawn(async move { (tines::yield_now().await, spin.spin()).1 });
        let expected = [
            (running.id(), None, TaskState::Running),
            (blocked.id(), Some("query".into()), TaskState::Blocked),
            (suspended.id(), Some("wait\n1".into()), TaskState::Suspended),
        ];
        wait_until(|| list_states(&pool) == expected);

        let info = pool.dump_tasks().pop().unwrap();
        let location = info.spawned_at();
        assert_eq!((location.file(), location.line()), (file!(), line));
        let text = format!(r#"task {} "wait\n1" spawned at {location}: suspended"#, info.id());
        assert_eq!(info.to_string(), text);

        release.set();
        wait(pool.quiescent());
        assert_eq!(list_states(&pool), []);
    });
}

#[test]
fn dump_never_mixes_the_labels_of_tasks_that_come_and_go() {
    each_pool(|pool| {
        let spawner = pool.spawn(async {
            for _ in 0..2000 {
                let task = Handle::current().task().name("child").spawn(tines::yield_now());
                task.await.unwrap();
            }
        });
        while !spawner.is_finished() {
            for task in pool.dump_tasks() {
                assert_eq!(task.name(), (task.id() != spawner.id()).then_some("child"));
            }
        }
    });
}

#[test]
fn shutdown_error_names_a_bounded_number_of_tasks() {
    watchdog(|| {
        let pool = build_pool(2);
        (0..25).for_each(|_| drop(pool.task().name("listener").spawn(pending::<()>())));
        wait_until(|| pool.dump_tasks().len() == 25);
        let error = pool.shutdown(Duration::ZERO).unwrap_err();
        assert_eq!((error.tasks(), error.started_tasks().len()), (25, 25));
        let message = error.to_string();
        assert_eq!(message.matches(concat!(r#""listener" spawned at "#, file!())).count(), 20);
        assert!(message.ends_with("and 5 more"), "{message}");
    });
}

#[test]
fn stall_names_its_task() {
    watchdog(|| {
        let (stalls, reported) = (Log::new(), Flag::new());
        let (log, report) = (stalls.clone(), reported.clone());
        let on_stall = move |stall: &tines::Stall| (log.push(stall.clone()), report.set()).0;
        let pool = builder(1).on_stall(on_stall).build().unwrap();
        let task = pool.task().name("resize").spawn(async move { reported.spin() });
        let id = task.id();
        wait(task).unwrap();
        let stall = &stalls.entries()[0];
        assert_eq!((stall.task_id(), stall.task_name()), (id, Some("resize")));
        assert!(stall.to_string().contains(concat!(r#""resize" spawned at "#, file!())));
    });
}

#[test]
#[cfg(feature = "trace")]
fn trace_has_the_name_as_json_text() {
    watchdog(|| {
        let (pool, name, mut json) = (build_pool(1), "\"a\"\\\n<b>&", Vec::new());
        let recording = pool.record();
        let task = pool.task().name(name).spawn(async {});
        let id = task.id().to_string();
        wait(task).unwrap();
        recording.finish().write_chrome_json(&mut json).unwrap();
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
        let mut arguments =
            json["traceEvents"].as_array().unwrap().iter().map(|event| &event["args"]);
        let named = arguments.find(|arguments| arguments["task_name"] == name).unwrap();
        assert_eq!(named["task_id"].as_u64(), id.parse().ok());
    });
}

#[test]
fn abort_handle_cancels_a_detached_task() {
    each_pool(|pool| {
        let drops = Counter::new();
        for waits_for_suspension in [false, true] {
            let guard = drops.on_drop();
            let abort_handle = pool.spawn(async { (pending::<()>().await, guard) }).abort_handle();
            wait_until(|| !waits_for_suspension || !pool.dump_tasks().is_empty());
            assert!(!abort_handle.is_finished());
            abort_handle.clone().abort();
            wait_until(|| abort_handle.is_finished());
            wait(pool.quiescent());
        }
        assert_eq!(drops.get(), 2);
    });
}

#[test]
fn abort_handle_keeps_no_output_and_may_outlive_its_task() {
    each_pool(|pool| {
        let drops = Counter::new();
        let guard = drops.on_drop();
        let mut task = pool.spawn(async { guard });
        let early_handle = task.abort_handle();
        drop(wait(&mut task).unwrap());
        let abort_handles = [early_handle, task.abort_handle()];
        drop(pool);
        for abort_handle in abort_handles {
            abort_handle.abort();
            assert!(abort_handle.is_finished() && abort_handle.id() == task.id());
        }
        assert_eq!(drops.get(), 1);
    });
}

#[test]
fn abort_races_with_the_end_of_a_detached_task() {
    each_pool(|pool| {
        for _ in 0..2000 {
            let abort_handle = pool.spawn(tines::yield_now()).abort_handle();
            abort_handle.abort();
            spin_until(|| abort_handle.is_finished());
        }
        wait(pool.quiescent());
        assert_eq!(pool.metrics().live_tasks, 0);
    });
}
