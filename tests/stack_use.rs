//! The stack that one level of nested joins takes. `--nocapture` prints the figures.

mod common;

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::hint::black_box;
use std::pin::pin;

use common::*;
use futures::{FutureExt, StreamExt, stream};
use tines::{async_scope, fork_join, join, join_all, try_join, try_map, yield_now};

const LEVEL_COUNT: usize = 50;

/// What a level may take if the documented depth is to fit half of the stack limit.
const MAX_LEVEL_BYTES: usize = (2 << 30) / if cfg!(debug_assertions) { 50_000 } else { 1_000_000 };

#[inline(never)]
fn get_stack_address() -> usize {
    let local = 0u8;
    black_box(&raw const local).addr()
}

/// `addresses` has one entry for each level. The median step ignores a level at which a slice ended.
fn check_level_size(case: &str, addresses: &[usize]) {
    let mut steps: Vec<_> = addresses.windows(2).map(|pair| pair[0].abs_diff(pair[1])).collect();
    steps.sort_unstable();
    let level_bytes = steps[steps.len() / 2];
    println!("{case}: {level_bytes} bytes a level");
    assert!((1..=MAX_LEVEL_BYTES).contains(&level_bytes));
}

#[test]
fn level_of_fork_join_fits_the_limit() {
    fn descend(depth: usize, is_leftward: bool, addresses: &Log<usize>) {
        addresses.push(get_stack_address());
        let next = || descend(depth - 1, is_leftward, addresses);
        match (depth, is_leftward) {
            (0, _) => {}
            (_, true) => fork_join(next, || ()).0,
            (_, false) => fork_join(|| (), next).1,
        }
    }
    run_cases([true, false], |is_leftward| {
        let addresses = Log::new();
        let task = {
            let addresses = addresses.clone();
            async move { descend(LEVEL_COUNT, is_leftward, &addresses) }
        };
        spawn_and_wait(&pool_without_spares(1), task);
        check_level_size("fork_join", &addresses.entries());
    });
}

/// The stack address of each level's first poll, and of its later polls.
struct Addresses {
    first: Log<usize>,
    resumed: Log<usize>,
}

/// Declares tests in which one level is `$level`, and `$next` makes the future of the level below.
macro_rules! declare_level_tests {
    ($($test:ident: |$next:ident| $level:expr;)*) => {$(
        #[test]
        fn $test() {
            fn descend(depth: usize, addresses: &Addresses) -> impl Future<Output = ()> + Send {
                async move {
                    if depth == 0 {
                        return stream::repeat(()).take(3).for_each(|()| yield_now()).await;
                    }
                    let $next = move || descend(depth - 1, addresses);
                    let (mut level, mut log) = (pin!($level), &addresses.first);
                    poll_fn(|cx| {
                        std::mem::replace(&mut log, &addresses.resumed).push(get_stack_address());
                        level.as_mut().poll(cx).map(drop)
                    })
                    .await;
                }
            }
            watchdog(|| {
                spawn_and_wait(&pool_without_spares(1), async {
                    let addresses = Addresses { first: Log::new(), resumed: Log::new() };
                    descend(LEVEL_COUNT, &addresses).await;
                    check_level_size(concat!(stringify!($test), ", first poll"), &addresses.first.entries());
                    check_level_size(concat!(stringify!($test), ", resumed"), &addresses.resumed.entries());
                });
            });
        }
    )*};
}

declare_level_tests! {
    left_level_of_join: |next| join(next, async || ());
    right_level_of_join: |next| join(async || (), next);
    level_of_join_all: |next| join_all([next]);
    level_of_try_join: |next| try_join(move || next().map(Err::<(), ()>), pending::<Result<(), ()>>);
    level_of_try_map: |next| try_map([()], 2, move |()| next().map(Ok::<(), Infallible>));
    level_of_async_scope: |next| async_scope(move |scope| scope.spawn(next));
}
