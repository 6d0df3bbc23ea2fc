//! Woken children are polled before preempted ones.

use std::future::poll_fn;
use std::pin::pin;

use futures::FutureExt;
use futures::future::select;
use tines::{join, join_all};

use crate::common::*;

/// The event stands for a timer. Its child is preempted in a nested join when the event occurs.
#[test]
fn woken_child_precedes_preempted_siblings() {
    const CHILD_COUNT: usize = 16;
    run_cases([1, CHILD_COUNT / 2, CHILD_COUNT - 1], |woken_index| {
        let (poll_count, event) = (Counter::new(), Flag::new());
        let (has_computed, is_done) = (Flag::new(), Flag::new());
        let (started_count, all_started) = (Counter::new(), Flag::new());
        let poll_counts = Log::new();
        let run_child = async |index| {
            if started_count.increment() == CHILD_COUNT {
                all_started.set();
            }
            all_started.suspend().await;
            let leaf = || {
                if index == woken_index {
                    has_computed.set();
                } else if has_computed.is_set() && !event.is_set() {
                    poll_counts.push(poll_count.get());
                    event.set();
                }
            };
            let stop = if index == woken_index { &event } else { &is_done };
            let timed =
                async { _ = select(pin!(async_tree(1 << 50, &leaf)), pin!(stop.suspend())).await };
            let timed = timed.map(|()| {
                poll_counts.push(poll_count.get());
                is_done.set();
            });
            join(timed, async {}).await;
        };
        let mut children = join_all((0..CHILD_COUNT).map(run_child));
        pool_without_spares(1).block_on(poll_fn(|cx| {
            poll_count.increment();
            children.poll_unpin(cx)
        }));
        // Each poll is one slice. Every sibling may be queued as woken once, at the start.
        let counts = poll_counts.entries();
        assert!(
            counts[1] - counts[0] <= CHILD_COUNT + 2,
            "woken at poll {}, polled at {}",
            counts[0],
            counts[1]
        );
    });
}
