//! An error or a winner cancels its siblings, and the call returns after they have stopped.

use std::future::pending;
use std::pin::Pin;
use std::sync::Mutex;
use std::sync::mpsc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tines::{
    block_on_managed, first_ok, fork_join, is_cancelled, join, join_all, try_join, try_join_all,
    try_map, yield_now,
};

use crate::common::*;

type Child<'a> = BoxFuture<'a, Result<(), &'static str>>;

/// The operations that cancel, so that one test covers all.
#[derive(Clone, Copy, Debug)]
enum Kin {
    TryJoin,
    TryJoinAll,
    FirstOk,
    TryMap,
}

const KIN: [Kin; 4] = [Kin::TryJoin, Kin::TryJoinAll, Kin::FirstOk, Kin::TryMap];

impl Kin {
    /// Runs the children, and returns the error with which one of them settles the call.
    async fn error_of(self, mut children: Vec<Child<'_>>) -> &'static str {
        match self {
            Self::TryJoin => {
                let last = children.pop().unwrap();
                let others = match children.len() {
                    1 => children.remove(0),
                    _ => try_join_all(children).map(|result| result.map(drop)).boxed(),
                };
                try_join(others, last).await.unwrap_err()
            }
            Self::TryJoinAll => try_join_all(children).await.unwrap_err(),
            Self::FirstOk => {
                let flipped = children.into_iter().map(|child| child.map(|r| r.err().ok_or(())));
                first_ok(flipped.collect::<Vec<_>>()).await.unwrap()
            }
            Self::TryMap => try_map(children, usize::MAX, |child| child).await.unwrap_err(),
        }
    }
}

/// Runs `sibling` on either side of a child that fails once the sibling has set its flag.
fn beside_a_failure(sibling: impl Fn(Flag) -> Child<'static> + Clone + Send + 'static) {
    run_cases(
        pairs(KIN, pairs([2, 8], [0, 1]).collect::<Vec<_>>()),
        move |(kin, (workers, place))| {
            let (started, running) = (Flag::new(), Gauge::new());
            let (sibling, presence) = (sibling(started.clone()), running.enter());
            let mut children = vec![sibling.inspect(move |_| drop(presence)).boxed()];
            let failure = async {
                started.block();
                Err("first")
            };
            children.insert(place, failure.boxed());
            assert_eq!(build_pool(workers).block_on(kin.error_of(children)), "first");
            assert_eq!(running.now(), 0);
        },
    );
}

#[test]
fn one_failure_among_a_thousand_returns_after_the_others_have_stopped() {
    run_cases(pairs(KIN, PARALLELISMS), |(kin, workers)| {
        let (pool, alive) = (build_pool(workers), Gauge::new());
        for culprit in [0, 1, 499, 998, 999] {
            let child = |index| {
                let presence = alive.enter();
                async move {
                    let _presence = presence;
                    match index % 3 {
                        _ if index == culprit => yield_now().await,
                        0 => pending().await,
                        1 => loop {
                            yield_now().await;
                        },
                        _ => return Ok(()),
                    }
                    Err("culprit")
                }
                .boxed()
            };
            let mut call = Box::pin(kin.error_of((0..1000).map(child).collect()));
            assert_eq!(pool.block_on(&mut call), "culprit");
            assert_eq!(alive.now(), 0);
        }
    });
}

#[test]
fn suspended_siblings_are_dropped_before_the_call_itself_is() {
    let alive = Gauge::new();
    let child = |fails: bool| {
        let presence = alive.enter();
        async move {
            let _presence = presence;
            if fails { Err::<(), _>(()) } else { pending().await }
        }
    };
    let pool = pool_without_spares(1);
    let mut pair = try_join(child(false), child(true));
    let mut many = try_join_all([false, false, true].map(child));
    assert!(pool.block_on(&mut pair).is_err() && pool.block_on(&mut many).is_err());
    assert_eq!(alive.now(), 0);
}

#[test]
fn unstarted_siblings_never_run() {
    run_cases(KIN, |kin| {
        let ran = Counter::new();
        let task = {
            let ran = ran.clone();
            async move {
                let child =
                    |_| async { Err(["first", "later"][usize::from(ran.increment() > 1)]) }.boxed();
                kin.error_of((0..1000).map(child).collect()).await
            }
        };
        assert_eq!(spawn_and_wait(&pool_without_spares(1), task), "first");
        assert_eq!(ran.get(), 1);
    });
}

#[test]
fn a_running_sibling_sees_the_cancellation_and_its_own_error_does_not_win() {
    beside_a_failure(|started| {
        async move {
            assert!(!is_cancelled());
            started.set();
            fork_join(|| spin_until(is_cancelled), || spin_until(is_cancelled));
            Err("gave up")
        }
        .boxed()
    });
}

#[test]
fn a_running_sibling_stops_at_its_next_join() {
    beside_a_failure(|started| {
        async move {
            async_tree(1 << 50, &|| started.set()).await;
            Ok(())
        }
        .boxed()
    });
}

#[test]
fn a_cancellation_reaches_through_the_other_operations() {
    beside_a_failure(|started| {
        async move {
            let endless = || {
                try_map(0.., 3, async |_: u64| {
                    started.set();
                    Ok::<_, &str>(())
                })
            };
            let all = async || Ok(join_all([endless, endless]).await);
            try_join(all, endless).await.map(drop)
        }
        .boxed()
    });
}

#[test]
fn a_cancelled_sibling_finishes_a_join_under_any_block_on() {
    beside_a_failure(|started| {
        async move {
            started.set();
            spin_until(is_cancelled);
            let trees = || join_all((0..40).map(|_| async_tree(5, &|| ())));
            assert_eq!(tines::block_on(trees()), [5; 40]);
            assert_eq!(wait(trees()), [5; 40]);
            Ok(())
        }
        .boxed()
    });
}

#[test]
fn join_that_starts_after_cancellation_drops_sender_of_blocked_sibling() {
    watchdog(|| {
        let (has_started, (sender, receiver)) = (&Flag::new(), mpsc::channel());
        let blocker = async move { block_on_managed(move || receiver.recv()).unwrap_err() };
        let late_sender = async move {
            has_started.set();
            spin_until(is_cancelled);
            join(async {}, async move { sender.send(()).unwrap() }).await;
        };
        let sibling = join(blocker, late_sender).map(Ok);
        let failure = async {
            has_started.block();
            Err::<(), _>("first")
        };
        assert_eq!(build_pool(2).block_on(try_join(sibling, failure)), Err("first"));
    });
}

#[test]
fn a_cancellation_stays_inside_its_call() {
    run_cases(pairs(KIN, PARALLELISMS), |(kin, workers)| {
        let leaf = || assert!(!is_cancelled());
        let failures = async {
            for _ in 0..10 {
                let endless = async { Ok(_ = async_tree(1 << 50, &|| ()).await) };
                let failure = yield_now().map(|()| Err("first"));
                assert_eq!(kin.error_of(vec![failure.boxed(), endless.boxed()]).await, "first");
                leaf();
            }
        };
        assert_eq!(
            build_pool(workers).block_on(join(failures, async_tree(20_000, &leaf))).1,
            20_000
        );
    });
}

#[test]
fn a_spawned_task_is_not_cancelled_with_the_child_that_spawned_it() {
    beside_a_failure(|started| {
        async move {
            started.set();
            spin_until(is_cancelled);
            assert!(!tines::block_on(tines::spawn(async { is_cancelled() })).unwrap());
            Ok(())
        }
        .boxed()
    });
}

#[test]
fn a_panic_cancels_the_siblings_too() {
    run_cases(KIN, |kin| {
        let started = Flag::new();
        let sibling = async {
            started.set();
            spin_until(is_cancelled);
            Ok(())
        };
        let culprit = async {
            started.block();
            panic_with_label("culprit");
            Ok(())
        };
        let call = kin.error_of(vec![sibling.boxed(), culprit.boxed()]);
        assert_eq!(label_of(panic_of(|| build_pool(2).block_on(call))), "culprit");
    });
}

#[test]
fn a_leaked_call_never_touches_its_children_again() {
    each_pool(|pool| {
        let (gate, resumed) = (Flag::new(), Counter::new());
        let child = async |_| {
            gate.suspend().await;
            Ok::<_, ()>(resumed.increment())
        };
        let mut calls = (try_join_all((0..100).map(child)), try_map(0..100, 30, child));
        pool.install(|| {
            assert!(poll_once(Pin::new(&mut calls.0)).is_pending());
            assert!(poll_once(Pin::new(&mut calls.1)).is_pending());
        });
        // Kept reachable, so that a leak checker does not report it.
        static LEAKED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
        LEAKED.lock().unwrap().push(Box::into_raw(Box::new(calls)).addr());
        gate.set();
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        assert_eq!(resumed.get(), 0);
    });
}

#[test]
fn a_panic_drops_the_unstarted_children_that_a_running_one_waits_for() {
    run_cases([1, 15], |holder| {
        let (stolen, (sender, receiver)) = (&Flag::new(), mpsc::channel::<()>());
        let mut children: Vec<_> = (0..40).map(|_| async {}.boxed()).collect();
        children[0] = async {
            stolen.spin();
            panic_with_label("culprit");
        }
        .boxed();
        children[holder] = async move { drop(sender) }.boxed();
        children[20] = async move {
            stolen.set();
            receiver.recv().unwrap_err();
        }
        .boxed();
        let call = async { join_all(children).await };
        assert_eq!(label_of(panic_of(|| pool_without_spares(2).block_on(call))), "culprit");
    });
}

#[test]
fn a_panic_does_not_strand_a_woken_child_that_a_blocked_one_waits_for() {
    each_pool(|pool| {
        let [blocks, panicked, gate] = [(); 3].map(|()| Flag::new());
        let (sender, receiver) = mpsc::channel::<()>();
        let producer = gate.suspend().map(move |()| drop(sender));
        let culprit = async {
            blocks.suspend().await;
            panicked.set();
            panic_with_label("culprit");
        };
        let consumer = async {
            let receiver = receiver;
            block_on_managed(|| {
                blocks.set();
                panicked.sleep();
                std::thread::sleep(NEGATIVE_CHECK_DELAY);
                gate.set();
                receiver.recv().unwrap_err();
            });
        };
        let call = join_all([producer.boxed(), culprit.boxed(), consumer.boxed()]);
        assert_eq!(label_of(panic_of(|| pool.block_on(call))), "culprit");
    });
}

#[test]
fn error_of_resumed_child_cancels_siblings_before_its_future_is_dropped() {
    each_pool(|pool| {
        let cancelled_at_drop = Log::new();
        let create_child = || {
            let (guard, mut yielded) =
                (OnDrop::new(|| cancelled_at_drop.push(is_cancelled())), yield_now().boxed());
            std::future::poll_fn(move |cx| {
                let _owned = &guard;
                yielded.poll_unpin(cx).map(Err::<(), ()>)
            })
        };
        assert!(pool.block_on(try_join_all([create_child()])).is_err());
        assert!(pool.block_on(try_join(create_child(), async { Ok(()) })).is_err());
        assert_eq!(cancelled_at_drop.entries(), [true; 2]);
    });
}
