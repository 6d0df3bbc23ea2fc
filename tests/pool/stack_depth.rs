//! Large futures and long chains overflow no stack. An overflow aborts, hence the child processes.

use std::future::pending;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::lazy;
use tines::{JoinHandle, join, spawn};

use crate::common::*;

/// A future of 256 KiB that suspends once, or for ever.
struct Large {
    padding: [u8; 256 << 10],
    remaining_poll_count: usize,
}

fn create_large(remaining_poll_count: usize) -> Large {
    Large { padding: [7; 256 << 10], remaining_poll_count }
}

impl Future for Large {
    type Output = u8;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<u8> {
        self.remaining_poll_count -= 1;
        if self.remaining_poll_count == 0 {
            return Poll::Ready(black_box(&self.padding)[1000]);
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

// The callers below run on std's default stack of 2 MiB, which holds only a few copies.

#[test]
fn a_large_future_can_be_spawned() {
    in_own_process(|| {
        let pool = build_pool(2);
        let start = |polls| pool.spawn(create_large(polls));
        assert_eq!(wait(start(2)).unwrap(), 7);
        let endless = start(usize::MAX);
        endless.abort();
        assert!(wait(endless).unwrap_err().is_cancelled());
    });
}

#[test]
fn a_large_future_can_be_blocked_on() {
    in_own_process(|| assert_eq!(build_pool(2).block_on(create_large(2)), 7));
}

#[test]
fn large_futures_can_be_joined() {
    in_own_process(|| {
        let pool = build_pool(2);
        assert_eq!(pool.block_on(join(|| create_large(2), || create_large(2))), (7, 7));
        let start = |polls| spawn(join(create_large(polls), create_large(polls)));
        let joined = |polls| spawn_and_wait(&pool, lazy(move |_| start(polls)));
        assert_eq!(wait(joined(2)).unwrap(), (7, 7));
        let endless = joined(usize::MAX);
        endless.abort();
        assert!(wait(endless).unwrap_err().is_cancelled());
    });
}

#[test]
fn large_futures_can_go_through_the_wider_operations() {
    in_own_process(|| {
        spawn_and_wait(&build_pool(2), async {
            assert_eq!(tines::join_all([|| create_large(2); 3]).await, [7; 3]);
            let call = async |polls| Ok::<_, ()>(create_large(polls).await);
            assert_eq!(tines::try_map([2; 3], 2, call).await, Ok(vec![7; 3]));
            assert_eq!(tines::first_ok([usize::MAX, 2].map(|n| move || call(n))).await, Ok(7));
            tines::scope(|s| s.spawn_future(async { assert_eq!(create_large(2).await, 7) }));
        });
    });
}

const CHAIN_LENGTH: usize = 200_000;

/// Spawns tasks that each await the next, and returns the first once all have started.
fn spawn_chain(pool: &tines::Handle, go: &Flag, alive: &Gauge) -> JoinHandle<usize> {
    let mut first = pool.spawn(with!(go => async move {
        go.suspend().await;
        0
    }));
    for _ in 0..CHAIN_LENGTH {
        let (next, alive) = (first.abort_on_drop(), alive.clone());
        first = pool.spawn(async move {
            let _alive = alive.enter();
            next.await.map_or(0, |length| length + 1)
        });
    }
    wait_until(|| alive.now() == CHAIN_LENGTH);
    first
}

#[test]
fn a_long_chain_of_tasks_finishes() {
    in_own_process(|| {
        let (pool, go) = (build_pool(2), Flag::new());
        let first = spawn_chain(&pool, &go, &Gauge::new());
        go.set();
        assert_eq!(wait(first).unwrap(), CHAIN_LENGTH);
    });
}

#[test]
fn a_long_chain_of_tasks_is_aborted() {
    in_own_process(|| {
        let (pool, alive) = (build_pool(2), Gauge::new());
        spawn_chain(&pool, &Flag::new(), &alive).abort();
        wait(pool.quiescent());
        assert_eq!(alive.now(), 0);
    });
}

#[test]
fn a_long_chain_of_tasks_is_dropped_with_its_pool() {
    in_own_process(|| {
        let (pool, alive) = (build_pool(2), Gauge::new());
        let _first = spawn_chain(&pool, &Flag::new(), &alive);
        drop(pool);
        assert_eq!(alive.now(), 0);
    });
}

const DEPTH: usize = 10_000;

#[test]
fn last_waker_of_deep_joins_is_dropped_on_small_stack() {
    #[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
    fn store_innermost_waker(
        depth: usize,
        wakers: &Log<std::task::Waker>,
    ) -> impl Future<Output = ()> + Send {
        async move {
            if depth == 0 {
                wakers.push(
                    std::future::poll_fn(|context| Poll::Ready(context.waker().clone())).await,
                );
                pending::<()>().await;
            }
            join(|| store_innermost_waker(depth - 1, wakers), async {}).await;
        }
    }
    in_own_process(|| {
        let (pool, wakers) = (build_pool(2), Log::new());
        drop(
            pool.spawn(with!(wakers => async move { store_innermost_waker(DEPTH, &wakers).await })),
        );
        wait_until(|| !wakers.entries().is_empty());
        let on_small_stack = |action: Box<dyn FnOnce() + Send>| {
            std::thread::Builder::new().stack_size(64 << 10).spawn(action).unwrap().join().unwrap();
        };
        let waker = wakers.entries().remove(0);
        on_small_stack(Box::new(with!(waker => || waker.wake())));
        drop((pool, wakers));
        on_small_stack(Box::new(|| drop(waker)));
    });
}
