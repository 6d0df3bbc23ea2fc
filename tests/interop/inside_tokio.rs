//! tokio's tasks use the pool.

use futures::future::{Either, select};
use tokio::runtime::{Builder, Runtime};

use crate::common::*;

/// With one thread, anything that blocked it would stop every other task.
fn one_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn awaiting_a_task_leaves_tokios_thread_free() {
    each_pool(|pool| {
        let (started, release) = (Flag::new(), Flag::new());
        let work = {
            let (started, release) = (started.clone(), release.clone());
            async move { async_tree(8, &|| (started.set(), release.spin()).0).await }
        };
        let pool = pool.handle();
        let leaves = one_thread().block_on(async {
            let handler = tokio::spawn(async move { pool.spawn(work).await.unwrap() });
            tokio::spawn(async move { (started.suspend().await, release.set()) });
            handler.await.unwrap()
        });
        assert_eq!(leaves, 8);
    });
}

#[test]
fn a_join_is_correct_on_tokios_threads() {
    run_cases([false, true], |is_threaded| {
        let runtime = if is_threaded { Runtime::new().unwrap() } else { one_thread() };
        let handler = || async {
            let (sender, receiver) = tokio::sync::oneshot::channel();
            let send = async move {
                tokio::task::yield_now().await;
                sender.send(async_tree(1000, &|| ()).await).unwrap();
            };
            tines::join(receiver, send).await.0.unwrap()
        };
        let handlers = (0..20).map(|_| runtime.spawn(handler()));
        let leaves = runtime.block_on(futures::future::try_join_all(handlers));
        assert_eq!(leaves.unwrap(), [1000; 20]);
    });
}

#[test]
fn a_long_join_on_tokios_thread_lets_its_other_tasks_run() {
    watchdog(|| {
        one_thread().block_on(async {
            let endless = std::pin::pin!(async_tree(1 << 60, &|| ()));
            let first = select(tokio::spawn(async { 1 }), endless).await;
            assert!(matches!(first, Either::Left((Ok(1), _))));
        });
    });
}
