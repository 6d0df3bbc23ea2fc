//! Random trees of joins, scopes and streams whose leaves block on each other's channels, and which
//! a random cause cancels at a random time. Every tree must stop, drop each leaf once, and poll no
//! leaf that has seen its cancellation.

use std::future::poll_fn;
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use tines::stream::ParallelStreamExt;
use tines::{
    async_scope, block_on_managed, first_ok, is_cancelled, join, join_all, try_join, try_join_all,
    try_map, yield_now,
};

use crate::common::*;

type Tree = BoxFuture<'static, ()>;

#[derive(Clone, Default)]
struct Accounting {
    live_leaves: Gauge,
    late_poll_count: Counter,
}

impl Accounting {
    /// Counts `leaf` as live, and counts its polls after one that ended with `is_cancelled`.
    fn track(&self, leaf: impl Future<Output = ()> + Send + 'static) -> Tree {
        let (guard, late_poll_count) = (self.live_leaves.enter(), self.late_poll_count.clone());
        let (mut leaf, mut saw_cancellation) = (leaf.boxed(), false);
        poll_fn(move |cx| {
            let _ = &guard;
            if saw_cancellation {
                late_poll_count.increment();
            }
            let polled = leaf.poll_unpin(cx);
            saw_cancellation = is_cancelled();
            polled
        })
        .boxed()
    }
}

/// Owns `value`, and never finishes. It is idle, or yields in a loop.
async fn hold_value(value: impl Send, keeps_yielding: bool) {
    let _value = value;
    poll_fn(|cx| {
        if keeps_yielding {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}

/// Returns two leaves. Only dropping the first releases the second.
fn create_channel_pair(random: &mut Rng, accounting: &Accounting) -> [Tree; 2] {
    let (sender, receiver) = mpsc::sync_channel::<()>(0);
    let (keeps_yielding, yield_count) = (random.bool(), random.usize(..3));
    let (holder, call): (_, Box<dyn FnOnce() + Send>) = match random.bool() {
        true => (hold_value(sender, keeps_yielding).boxed(), Box::new(move || _ = receiver.recv())),
        false => {
            (hold_value(receiver, keeps_yielding).boxed(), Box::new(move || _ = sender.send(())))
        }
    };
    let blocker = async move {
        for _ in 0..yield_count {
            yield_now().await;
        }
        block_on_managed(call);
    };
    [accounting.track(holder), accounting.track(blocker)]
}

/// Every combinator starts all of its children, and none short-circuits.
fn build_tree(random: &mut Rng, mut leaves: Vec<Tree>) -> Tree {
    if leaves.len() == 1 {
        return leaves.remove(0);
    }
    let right_leaves = leaves.split_off(random.usize(1..leaves.len()));
    let [a, b] = [leaves, right_leaves].map(|leaves| build_tree(random, leaves));
    let wrap_ok = |tree: Tree| tree.map(Ok::<(), ()>);
    match random.u8(..9) {
        0 => join(a, b).map(drop).boxed(),
        1 => join_all([a, b]).map(drop).boxed(),
        2 => try_join(wrap_ok(a), wrap_ok(b)).map(drop).boxed(),
        3 => try_join_all([a, b].map(wrap_ok)).map(drop).boxed(),
        4 => first_ok([a, b].map(|tree| tree.map(Err::<(), ()>))).map(drop).boxed(),
        5 => try_map([a, b], 2, wrap_ok).map(drop).boxed(),
        6 => async_scope(|scope| {
            scope.spawn(a);
            b
        })
        .boxed(),
        7 => async_scope(|scope| futures::future::join(scope.spawn(a), scope.spawn(b)))
            .map(drop)
            .boxed(),
        _ => {
            stream::iter([a, b]).par_map(2, |tree| tree).consume(StreamExt::count).map(drop).boxed()
        }
    }
}

fn run_case(seed: u64) {
    let (random, accounting) = (&mut Rng::with_seed(seed), Accounting::default());
    let pair_count = random.usize(1..=4);
    let mut leaves: Vec<_> =
        (0..pair_count).flat_map(|_| create_channel_pair(random, &accounting)).collect();
    random.shuffle(&mut leaves);
    let (tree, pool) = (build_tree(random, leaves), build_pool(random.usize(1..=4)));
    let delay = Duration::from_micros(random.u64(..2000));
    let sleep = move || async move { block_on_managed(|| std::thread::sleep(delay)) };
    match random.u8(..5) {
        cause @ (0 | 1) => {
            let task = pool.spawn(tree);
            std::thread::sleep(delay);
            if cause == 0 {
                task.abort()
            } else {
                drop(pool)
            }
            assert!(wait(task).unwrap_err().is_cancelled());
        }
        2 => assert!(pool.block_on(try_join(tree.map(Ok), sleep().map(Err::<(), ()>))).is_err()),
        #[cfg(feature = "time")]
        3 => assert!(spawn_and_wait(&pool, tines::time::timeout(delay, tree)).is_err()),
        _ => {
            let scope = tines::try_async_scope(move |scope| {
                scope.spawn(tree);
                sleep().map(Err::<(), ()>)
            });
            assert!(spawn_and_wait(&pool, scope).is_err());
        }
    }
    assert_eq!((accounting.live_leaves.now(), accounting.late_poll_count.get()), (0, 0));
}

#[test]
fn cancelled_trees_stop_and_resume_no_leaf() {
    let first_seed = crate::setting("TINES_STRESS_SEED", 0);
    let case_count = crate::setting("TINES_STRESS_PROGRAMS", crate::DEFAULT_PROGRAMS).div_ceil(4);
    run_cases((0..case_count).map(|offset| first_seed.wrapping_add(offset)), run_case);
}
