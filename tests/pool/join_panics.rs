//! A panic in a join waits for the other side, reaches the joiner and costs no worker.

use std::future::pending;

use futures::FutureExt;
use tines::{join, yield_now};

use crate::common::*;
use crate::unclaimed_panics::pool_with_panic_log;

#[test]
pub fn unwinding_waits_for_the_side_that_still_writes_to_a_local() {
    run_cases(
        pairs(pairs(PARALLELISMS, JoinKind::BOTH), [true, false]),
        |((n, join_kind), left_panics)| {
            let pool = build_pool(n);
            let (unwinding, mut local) = (Flag::new(), 0);
            let panicker = || {
                let _announce = OnDrop::new(|| unwinding.set());
                panic_with_label("one side");
            };
            let survivor = || {
                unwinding.spin();
                compute_for(NEGATIVE_CHECK_DELAY);
                local = 1;
            };
            let payload = panic_of(|| match left_panics {
                true => pool.block_on(join_kind.join_stolen(panicker, survivor)),
                false => pool.block_on(join_kind.join_stolen(survivor, panicker)),
            });
            assert_eq!((label_of(payload), local), ("one side", 1));
        },
    );
}

#[test]
fn one_of_two_panics_resumes_and_the_other_is_reported() {
    run_cases(
        pairs(pairs(PARALLELISMS, JoinKind::BOTH), ["left", "right"]),
        |((n, kind), first)| {
            let (pool, reported) = pool_with_panic_log(n);
            let is_unwinding = Flag::new();
            let side = |label| {
                if label != first {
                    is_unwinding.spin();
                }
                let _guard = OnDrop::new(|| is_unwinding.set());
                panic_with_label(label);
            };
            let both = kind.join_stolen(|| side("left"), || side("right"));
            let winner = label_of(panic_of(|| pool.block_on(both)));
            let outcome = (winner, &reported.entries()[..]);
            // An async join may defer its left child at the end of a slice, and then either panic wins.
            let may_be_right = matches!(kind, JoinKind::Async);
            let is_expected = outcome == ("left", &["right"])
                || (may_be_right && outcome == ("right", &["left"]));
            assert!(is_expected, "{outcome:?}");
        },
    );
}

#[test]
fn a_right_side_that_has_not_started_is_dropped_after_a_left_panic() {
    run_cases(JoinKind::BOTH, |join_kind| {
        let (ran, dropped) = (Counter::new(), Counter::new());
        let right = with!(ran => {
            let guard = dropped.on_drop();
            move || (ran.increment(), drop(guard))
        });
        let payload = panic_of(|| {
            spawn_and_wait(
                &pool_without_spares(1),
                join_kind.join(|| panic_with_label("left"), right),
            )
        });
        assert_eq!((label_of(payload), ran.get(), dropped.get()), ("left", 0, 1));
    });
}

#[test]
fn the_output_of_the_side_that_did_not_panic_is_dropped() {
    run_cases(JoinKind::BOTH, |join_kind| {
        let dropped = Counter::new();
        let output = || dropped.on_drop();
        panic_of(|| {
            pool_without_spares(1)
                .block_on(join_kind.join(output, || panic_with_label("not stolen")))
        });
        panic_of(|| {
            build_pool(2).block_on(join_kind.join_stolen(output, || panic_with_label("stolen")))
        });
        panic_of(|| {
            build_pool(2).block_on(join_kind.join_stolen(|| panic_with_label("left"), output))
        });
        assert_eq!(dropped.get(), 3);
    });
}

#[test]
fn a_panic_after_a_suspension_drops_the_suspended_sibling() {
    run_cases(pairs(PARALLELISMS, [true, false]), |(n, left_panics)| {
        let (waiting, dropped) = (Flag::new(), Counter::new());
        let side = async |panics: bool| {
            if panics {
                waiting.suspend().await;
                yield_now().await;
                panic_with_label("late");
            }
            let _guard = dropped.on_drop();
            waiting.set();
            pending::<()>().await;
        };
        let payload =
            panic_of(|| build_pool(n).block_on(join(side(left_panics), side(!left_panics))));
        assert_eq!((label_of(payload), dropped.get()), ("late", 1));
    });
}

#[test]
fn a_closure_that_panics_before_it_returns_a_future_is_dropped_once() {
    each_pool(|pool| {
        let dropped = Counter::new();
        let broken = || {
            let guard = dropped.on_drop();
            move || {
                panic_with_label("no future");
                async move { drop(guard) }
            }
        };
        assert_eq!(label_of(panic_of(|| pool.block_on(join(broken(), async {})))), "no future");
        assert_eq!(label_of(panic_of(|| pool.block_on(join(async {}, broken())))), "no future");
        assert_eq!(dropped.get(), 2);
    });
}

#[test]
fn panics_all_over_a_tree_are_each_seen_once_and_cost_no_worker() {
    run_cases(pairs(PARALLELISMS, JoinKind::BOTH), |(n, join_kind)| {
        let (thrown, seen) = (Counter::new(), Counter::new());
        let report = with!(seen => move |_| _ = seen.increment());
        let pool = builder(n).max_spares(0).panic_handler(report).build().unwrap();
        let trees = with!(thrown, seen => async move {
            let leaves = Counter::new();
            let leaf = || {
                if leaves.increment().is_multiple_of(97) {
                    thrown.increment();
                    panic_with_label("leaf");
                }
            };
            for _ in 0..200 {
                let tree = std::panic::AssertUnwindSafe(join_kind.tree(256, &leaf));
                assert_eq!(label_of(tree.catch_unwind().await.unwrap_err()), "leaf");
                seen.increment();
            }
        });
        spawn_and_wait(&pool, trees);
        assert_eq!(seen.get(), thrown.get());
        occupy_workers(&pool, n).set();
    });
}
