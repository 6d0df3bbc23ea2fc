//! A child cannot corrupt or leak the state that its join reuses.

use std::future::poll_fn;
use std::marker::PhantomPinned;
use std::pin::Pin;
use std::ptr;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use futures::stream;
use tines::stream::ParallelStreamExt;
use tines::{
    Step, async_scope, divide_and_conquer, join, join_all, try_join_all, try_map, yield_now,
};

use crate::common::*;

/// A future that is ready at once, and whose destructor panics.
struct PanicOnDrop<T>(Option<T>);

impl<T: Unpin> Future for PanicOnDrop<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, _cx: &mut Context<'_>) -> Poll<T> {
        Poll::Ready(self.0.take().unwrap())
    }
}

impl<T> Drop for PanicOnDrop<T> {
    fn drop(&mut self) {
        panic_with_label("destructor");
    }
}

#[test]
fn output_is_dropped_once_when_destructor_of_its_future_panics() {
    each_pool(|pool| {
        let drop_count = Counter::new();
        let call = |()| PanicOnDrop(Some(Ok::<_, ()>(drop_count.on_drop())));
        let step = |()| PanicOnDrop(Some(Step::<(), _>::Done(drop_count.on_drop())));
        let payloads = [
            panic_of(|| pool.block_on(try_map([()], 2, call))),
            panic_of(|| pool.block_on(stream::iter([()]).par_map(2, call).collect())),
            panic_of(|| pool.block_on(join(|| call(()), async {}))),
            panic_of(|| pool.block_on(join_all([|| call(())]))),
            panic_of(|| pool.block_on(join_all([call(())]))),
            panic_of(|| pool.block_on(try_join_all([call(())]))),
            panic_of(|| pool.block_on(async_scope(async |scope| drop(scope.spawn(|| call(())))))),
            panic_of(|| pool.block_on(async_scope(async |scope| drop(scope.spawn(call(())))))),
            panic_of(|| pool.block_on(divide_and_conquer((), step, |a, _| a))),
        ];
        assert_eq!(drop_count.get(), payloads.len());
        assert_eq!(payloads.map(label_of), ["destructor"; 9]);
    });
}

#[test]
fn context_that_child_overwrites_does_not_reach_next_user_of_frame() {
    each_pool(|pool| {
        let run_child = async |overwrites: bool| {
            let check_context = poll_fn(|cx| {
                assert!(!cx.waker().will_wake(Waker::noop()));
                if overwrites {
                    *cx = Context::from_waker(Waker::noop());
                }
                Poll::Ready(())
            });
            check_context.await;
            if !overwrites {
                yield_now().await;
            }
        };
        let children = (0..100).map(|index| move || run_child(index % 2 == 0));
        assert_eq!(pool.block_on(join_all(children)).len(), 100);
    });
}

/// Logs, when it is dropped, whether it is still where it was first polled.
struct AddressCheck<'a> {
    address: OnceLock<usize>,
    log: &'a Log<bool>,
    _pinned: PhantomPinned,
}

impl AddressCheck<'_> {
    fn is_unmoved(&self) -> bool {
        let address = ptr::from_ref(self).addr();
        *self.address.get_or_init(|| address) == address
    }
}

impl Drop for AddressCheck<'_> {
    fn drop(&mut self) {
        self.log.push(self.is_unmoved());
    }
}

#[test]
fn children_that_are_polled_in_place_are_dropped_in_place() {
    const CHILD_COUNT: usize = 40;
    run_cases(
        pairs(PARALLELISMS, ["finish", "error", "panic", "drop"]),
        |(parallelism, ending)| {
            let (pool, log, started) = (build_pool(parallelism), Log::new(), Counter::new());
            let run_child = async |index| {
                let check =
                    AddressCheck { address: OnceLock::new(), log: &log, _pinned: PhantomPinned };
                assert!(check.is_unmoved());
                started.increment();
                while started.get() < CHILD_COUNT {
                    yield_now().await;
                }
                match (ending, index) {
                    ("finish", _) => {}
                    ("error", 17) => return Err(()),
                    ("panic", 17) => panic_with_label("child"),
                    _ => std::future::pending().await,
                }
                Ok(())
            };
            let mut all = try_join_all((0..CHILD_COUNT).map(run_child));
            match ending {
                "panic" => assert_eq!(label_of(panic_of(|| pool.block_on(all))), "child"),
                "drop" => {
                    wait_until(|| {
                        pool.install(|| poll_once(Pin::new(&mut all))).is_pending()
                            && started.get() == CHILD_COUNT
                    });
                    drop(all);
                }
                _ => assert_eq!(pool.block_on(all).is_ok(), ending == "finish"),
            }
            assert_eq!(log.entries(), [true; CHILD_COUNT]);
        },
    );
}
