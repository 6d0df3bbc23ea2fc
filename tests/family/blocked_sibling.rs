//! A cancelled join drops its idle children at once, even while a sibling blocks, and resumes none.

use std::future::{pending, poll_fn};
use std::sync::mpsc;
use std::task::Poll;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use tines::stream::ParallelStreamExt;
use tines::{
    async_scope, block_on, block_on_managed, first_ok, is_cancelled, join, join_all, try_join,
    try_join_all, try_map,
};

use crate::common::*;

type Child = BoxFuture<'static, ()>;

#[derive(Clone, Copy, Debug)]
enum Combinator {
    Join,
    JoinAll,
    TryJoin,
    TryJoinAll,
    TryMap,
    AsyncScope,
    ParMap,
    /// Each child is under more joins than a cancellation check scans.
    Nested,
}

const COMBINATORS: [Combinator; 8] = {
    use Combinator::*;
    [Join, JoinAll, TryJoin, TryJoinAll, TryMap, AsyncScope, ParMap, Nested]
};

impl Combinator {
    async fn run(self, [a, b]: [Child; 2]) {
        let wrap_ok = |child: Child| child.map(Ok::<(), ()>);
        let nest = |child| {
            let add_level = |child, _| try_join(wrap_ok(child), pending::<Result<(), ()>>());
            (0..20).fold(child, |child, level| add_level(child, level).map(drop).boxed())
        };
        match self {
            Self::Join => _ = join(a, b).await,
            Self::JoinAll => _ = join_all([a, b]).await,
            Self::TryJoin => _ = try_join(wrap_ok(a), wrap_ok(b)).await,
            Self::TryJoinAll => _ = try_join_all([a, b].map(wrap_ok)).await,
            Self::TryMap => _ = try_map([a, b], 2, wrap_ok).await,
            Self::AsyncScope => {
                async_scope(async |scope| drop([a, b].map(|c| scope.spawn(c)))).await
            }
            Self::ParMap => _ = stream::iter([a, b]).par_map(2, |child| child).collect().await,
            Self::Nested => _ = join(nest(a), nest(b)).await,
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Cause {
    Abort,
    PoolDrop,
    Error,
    Winner,
}

const CAUSES: [Cause; 4] = [Cause::Abort, Cause::PoolDrop, Cause::Error, Cause::Winner];

impl Cause {
    /// Runs `work`, cancels it once `is_ready` is set, and returns when it has stopped.
    fn cancel(self, parallelism: usize, work: Child, is_ready: Flag) {
        let pool = build_pool(parallelism);
        let work = work.map(|()| panic!("the cancelled work completed"));
        match self {
            Self::Abort | Self::PoolDrop => {
                let task = pool.spawn(work);
                is_ready.sleep();
                match self {
                    Self::Abort => task.abort(),
                    _ => drop(pool),
                }
                assert!(wait(task).unwrap_err().is_cancelled());
            }
            Self::Error => {
                let failure = is_ready.suspend().map(|()| Err::<(), _>("first"));
                assert_eq!(pool.block_on(try_join(work.map(Ok), failure)), Err("first"));
            }
            Self::Winner => {
                let children = [work.map(Err).boxed(), is_ready.suspend().map(Ok).boxed()];
                assert_eq!(spawn_and_wait(&pool, first_ok(children)), Ok(()));
            }
        }
    }
}

/// Cancels the children from `create_children`, in both orders, for every combinator and cause. The
/// children set the flag when the cancellation should come.
fn run_cancelled_pairs(create_children: fn(Flag) -> [Child; 2]) {
    let variants: Vec<_> = pairs([1, 2], [false, true]).collect();
    run_cases(pairs(pairs(COMBINATORS, CAUSES), variants), move |case| {
        let ((combinator, cause), (parallelism, is_reversed)) = case;
        let is_ready = Flag::new();
        let mut children = create_children(is_ready.clone());
        if is_reversed {
            children.reverse();
        }
        cause.cancel(parallelism, combinator.run(children).boxed(), is_ready);
    });
}

/// Suspends for ever while it owns `value`, and sets `has_started`.
fn hold_while_suspended(value: impl Send + 'static, has_started: &Flag) -> Child {
    with!(has_started => async move {
        let _value = value;
        has_started.set();
        pending().await
    })
    .boxed()
}

/// Runs `call` as a managed call, once `sibling_started` is set. Only a cancellation ends `call`.
fn block_after(
    sibling_started: Flag,
    is_ready: Flag,
    call: impl FnOnce() + Send + 'static,
) -> Child {
    async move {
        block_on_managed(|| {
            sibling_started.sleep();
            is_ready.set();
            call();
            assert!(is_cancelled());
        });
    }
    .boxed()
}

#[test]
fn cancellation_releases_receiver_by_dropping_suspended_sender() {
    run_cancelled_pairs(|is_ready| {
        let (has_started, (sender, receiver)) = (Flag::new(), mpsc::channel::<()>());
        let receive = move || _ = receiver.recv().unwrap_err();
        [hold_while_suspended(sender, &has_started), block_after(has_started, is_ready, receive)]
    });
}

#[test]
fn cancellation_releases_sender_by_dropping_suspended_receiver() {
    run_cancelled_pairs(|is_ready| {
        let (has_started, (sender, receiver)) = (Flag::new(), mpsc::sync_channel(0));
        let send = move || _ = sender.send(()).unwrap_err();
        [hold_while_suspended(receiver, &has_started), block_after(has_started, is_ready, send)]
    });
}

#[test]
fn writer_is_not_resumed_after_blocked_sibling_saw_cancellation() {
    run_cancelled_pairs(|is_ready| {
        let [has_started, may_write, is_dropped] = [(); 3].map(|()| Flag::new());
        let write_count = Counter::new();
        let writer = with!(has_started, may_write, is_dropped, write_count => async move {
            let _guard = OnDrop::new(move || is_dropped.set());
            // Set after the poll, so that the write needs a resumption.
            let mut permission = may_write.suspend().boxed();
            poll_fn(|cx| {
                let polled = permission.poll_unpin(cx);
                has_started.set();
                polled
            })
            .await;
            write_count.increment();
        });
        let blocker = block_after(has_started, is_ready, move || {
            wait_until(is_cancelled);
            may_write.set();
            is_dropped.sleep();
            assert_eq!(write_count.get(), 0);
        });
        [writer.boxed(), blocker]
    });
}

#[test]
fn child_that_saw_cancellation_is_not_polled_again() {
    run_cancelled_pairs(|is_ready| {
        let (has_started, is_dropped) = (Flag::new(), Flag::new());
        let (mut saw_cancellation, repoll_count) = (false, Counter::new());
        let guard = with!(is_dropped => OnDrop::new(move || is_dropped.set()));
        let yielder = with!(has_started, repoll_count => poll_fn(move |cx| {
            let _ = &guard;
            has_started.set();
            if std::mem::replace(&mut saw_cancellation, is_cancelled()) {
                repoll_count.increment();
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        }));
        let blocker = block_after(has_started, is_ready, move || {
            is_dropped.sleep();
            assert_eq!(repoll_count.get(), 0);
        });
        [yielder.boxed(), blocker]
    });
}

#[test]
fn cancellation_drops_idle_child_while_sibling_computes() {
    run_cases(CAUSES, |cause| {
        let [has_started, is_ready, is_dropped] = [(); 3].map(|()| Flag::new());
        let guard = with!(is_dropped => OnDrop::new(move || is_dropped.set()));
        let idle = hold_while_suspended(guard, &has_started);
        let computing = with!(is_ready => async move {
            has_started.spin();
            is_ready.set();
            is_dropped.spin();
        });
        cause.cancel(2, join(idle, computing).map(drop).boxed(), is_ready);
    });
}

#[test]
fn cancellation_drops_unstarted_children_that_blocked_child_waits_for() {
    run_cases(pairs(CAUSES, [false, true]), |(cause, uses_scope)| {
        let (is_ready, (sender, receiver)) = (Flag::new(), mpsc::channel::<()>());
        let work = with!(is_ready => async move {
            is_ready.set();
            block_on_managed(|| wait_until(is_cancelled));
            unreachable_join(sender, uses_scope).await;
        });
        let blocker = async move { _ = block_on_managed(move || receiver.recv()).unwrap_err() };
        cause.cancel(2, join(blocker, work).map(drop).boxed(), is_ready);
    });

    /// A join in a cancelled scope, whose children would send if they ran.
    async fn unreachable_join(sender: mpsc::Sender<()>, uses_scope: bool) {
        let create_child = |_| with!(sender => async move { sender.send(()).unwrap() });
        let children: Vec<_> = (0..40).map(create_child).collect();
        drop(sender);
        match uses_scope {
            true => {
                async_scope(async |s| children.into_iter().for_each(|c| drop(s.spawn(c)))).await
            }
            false => drop(join_all(children).await),
        }
    }
}

#[test]
fn join_under_block_on_in_cancelled_scope_keeps_its_children() {
    run_cases(pairs(CAUSES, [false, true]), |(cause, is_foreign)| {
        let (is_ready, outputs) = (Flag::new(), Log::new());
        let work = with!(is_ready, outputs => async move {
            let (may_send, (sender, receiver)) = (Flag::new(), mpsc::channel());
            let producer = may_send.suspend().map(move |()| sender.send(7).unwrap());
            let consumer = async move {
                block_on_managed(move || {
                    is_ready.set();
                    wait_until(is_cancelled);
                    may_send.set();
                    receiver.recv()
                })
            };
            let both = join(producer, consumer);
            outputs.push(if is_foreign { wait(both) } else { block_on(both) }.1);
            pending().await
        });
        cause.cancel(2, work.boxed(), is_ready);
        assert_eq!(outputs.entries(), [Ok(7)]);
    });
}

#[test]
fn abort_stops_tree_under_combinator_with_its_own_wakers() {
    each_pool(|pool| {
        let has_started = Flag::new();
        let task = pool.spawn(with!(has_started => async move {
            let leaf = || has_started.set();
            let trees = stream::iter(0..2).map(|_| async_tree(1 << 50, &leaf));
            trees.buffer_unordered(2).count().await
        }));
        has_started.sleep();
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn error_caused_by_abort_does_not_resume_the_task() {
    each_pool(|pool| {
        let [has_started, is_ready] = [(); 2].map(|()| Flag::new());
        let (sender, receiver) = mpsc::channel::<()>();
        let idle = hold_while_suspended(sender, &has_started).map(Ok);
        let blocker = with!(is_ready => async move {
            has_started.block();
            is_ready.set();
            block_on_managed(move || receiver.recv())
        });
        let task = pool.spawn(try_join(idle, blocker));
        is_ready.sleep();
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn destructor_panic_of_dropped_child_is_reported_once() {
    watchdog(|| {
        let labels = Log::new();
        let handler = with!(labels => move |payload| labels.push(label_of(payload)));
        let pool = builder(2).panic_handler(handler).build().unwrap();
        let [has_started, is_ready] = [(); 2].map(|()| Flag::new());
        let (sender, receiver) = mpsc::channel::<()>();
        let owned = (sender, OnDrop::new(|| panic_with_label("destructor")));
        let idle = hold_while_suspended(owned, &has_started);
        let blocker = block_after(has_started, is_ready.clone(), move || _ = receiver.recv());
        let task = pool.spawn(join(idle, blocker));
        is_ready.sleep();
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
        assert_eq!(labels.entries(), ["destructor"]);
    });
}

#[test]
fn borrowed_join_that_was_suspended_survives_cancellation() {
    watchdog(|| {
        let (pool, may_finish) = (build_pool(2), Flag::new());
        let mut borrowed = join(may_finish.suspend(), may_finish.suspend());
        let is_suspended = Flag::new();
        let borrower = poll_fn(|cx| {
            let polled = borrowed.poll_unpin(cx).map(Ok);
            is_suspended.set();
            polled
        });
        let failure = is_suspended.suspend().map(|()| Err::<(), _>("first"));
        let call = try_join(borrower, failure);
        assert_eq!(pool.block_on(call), Err("first"));
        may_finish.set();
        assert_eq!(pool.block_on(borrowed), ((), ()));
    });
}

#[test]
fn borrowed_join_that_lost_children_panics_instead_of_hanging() {
    each_pool(|pool| {
        let [has_started, is_ready] = [(); 2].map(|()| Flag::new());
        let (sender, receiver) = mpsc::channel::<()>();
        let idle = hold_while_suspended(sender, &has_started);
        let blocker = block_after(has_started, is_ready.clone(), move || _ = receiver.recv());
        let mut borrowed = join(idle, blocker);
        let failure = is_ready.suspend().map(|()| Err::<(), _>("first"));
        assert_eq!(pool.block_on(try_join((&mut borrowed).map(Ok), failure)), Err("first"));
        let payload = panic_of(|| pool.block_on(borrowed));
        let message = payload.downcast_ref::<&str>().unwrap();
        assert!(message.contains("after a cancellation dropped"), "{message}");
    });
}

#[test]
fn error_in_try_join_macro_reaches_every_child_at_once() {
    each_pool(|pool| {
        let [has_started, is_ready] = [(); 2].map(|()| Flag::new());
        let (sender, receiver) = mpsc::channel::<()>();
        let idle = hold_while_suspended(sender, &has_started);
        let blocker = block_after(has_started, is_ready.clone(), move || _ = receiver.recv());
        let failure = is_ready.suspend().map(|()| Err::<(), _>("first"));
        let all = tines::try_join!(idle.map(Ok), async { Ok(1) }, blocker.map(Ok), failure);
        assert_eq!(pool.block_on(all), Err("first"));
    });
}
