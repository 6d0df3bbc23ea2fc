//! Every join nests as deep as memory allows: first poll, resumption, cancellation and drop. A stack
//! overflow aborts, hence the child processes. Quadratic time would exceed the watchdog's timeout.

use std::convert::Infallible;
use std::future::{pending, poll_fn, ready};
use std::hint::black_box;
use std::mem::MaybeUninit;

use futures::future::BoxFuture;
use futures::{FutureExt, stream};
use tines::stream::ParallelStreamExt;
use tines::{
    Step, async_scope, divide_and_conquer, first_ok, fork_join, is_cancelled, join, join_all,
    try_join, try_join_all, try_map,
};

use crate::common::*;

const DEPTH: usize = if cfg!(debug_assertions) { 50_000 } else { 1_000_000 };

/// A level of an async scope costs several times as much as one of a join.
const SCOPE_DEPTH: usize = if cfg!(debug_assertions) { 50_000 } else { 250_000 };

/// The innermost level sets `is_reached`, and then waits for `may_finish`.
#[derive(Clone, Default)]
struct Bottom {
    is_reached: Flag,
    may_finish: Flag,
}

impl Bottom {
    async fn wait(&self) -> usize {
        // The yield resumes the whole chain once.
        tines::yield_now().await;
        self.is_reached.set();
        self.may_finish.suspend().await;
        0
    }
}

/// Finishes one chain under `block_on` on the test's 2 MiB thread, and aborts another in a task. Each
/// has its own process, and so its own timeout.
fn check_chain(depth: usize, descend: fn(Bottom) -> BoxFuture<'static, usize>) {
    in_own_process_with(&[&[], &[]], move |process_index| {
        let (pool, bottom) = (build_pool(2), Bottom::default());
        if process_index == 0 {
            bottom.may_finish.set();
            return assert_eq!(pool.block_on(descend(bottom)), depth);
        }
        let task = pool.spawn(descend(bottom.clone()));
        bottom.is_reached.sleep();
        task.abort();
        assert!(wait(task).unwrap_err().is_cancelled());
    });
}

/// Declares tests in which one level is `$level`, and `$next` makes the future of the level below.
macro_rules! declare_chain_tests {
    ($depth:expr; $($test:ident: |$next:ident| $level:expr;)*) => {$(
        #[test]
        fn $test() {
            fn descend(depth: usize, bottom: &Bottom) -> impl Future<Output = usize> + Send {
                async move {
                    // The check must not walk the chain of enclosing joins.
                    if depth == 0 || is_cancelled() {
                        return bottom.wait().await;
                    }
                    let $next = move || descend(depth - 1, bottom);
                    $level + 1
                }
            }
            check_chain($depth, |bottom| async move { descend($depth, &bottom).await }.boxed());
        }
    )*};
}

fn wrap_ok<T>(value: T) -> Result<T, Infallible> {
    Ok(value)
}

declare_chain_tests! {
    DEPTH;
    join_nests_to_the_left: |next| join(next, async || ()).await.0;
    join_nests_to_the_right: |next| join(async || (), next).await.1;
    join_all_nests: |next| join_all([next]).await[0];
    try_join_nests: |next| try_join(|| next().map(wrap_ok), || ready(Ok(()))).await.unwrap().0;
    try_join_all_nests: |next| try_join_all([|| next().map(wrap_ok)]).await.unwrap()[0];
    first_ok_nests: |next| first_ok([|| next().map(wrap_ok)]).await.unwrap();
    try_map_nests: |next| try_map([()], 2, |()| next().map(wrap_ok)).await.unwrap()[0];
    par_map_nests: |next| stream::iter([()]).par_map(2, |()| next()).collect().await[0];
}

declare_chain_tests! {
    SCOPE_DEPTH;
    async_scope_nests: |next| async_scope(|scope| scope.spawn(next)).await;
}

#[test]
fn divide_and_conquer_nests() {
    check_chain(DEPTH, |bottom| {
        async move {
            let step = async |depth: Option<usize>| match depth {
                None => Step::Done(1),
                Some(0) => Step::Done(bottom.wait().await),
                Some(depth) => Step::Split(None, Some(depth - 1)),
            };
            divide_and_conquer(Some(DEPTH), step, |a, b| a + b).await
        }
        .boxed()
    });
}

#[test]
fn error_cancels_chain_with_idle_sibling_at_every_level() {
    #[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
    fn descend(depth: usize, is_reached: &Flag) -> impl Future<Output = Result<(), ()>> + Send {
        async move {
            if depth == 0 {
                is_reached.set();
                tines::block_on_managed(|| wait_until(is_cancelled));
                return Ok(());
            }
            try_join(pending::<Result<(), ()>>, || descend(depth - 1, is_reached)).await.map(drop)
        }
    }
    in_own_process(|| {
        let is_reached = Flag::new();
        let failure = is_reached.suspend().map(Err::<(), _>);
        assert_eq!(build_pool(2).block_on(try_join(failure, descend(DEPTH, &is_reached))), Err(()));
    });
}

#[test]
fn unpolled_chains_are_dropped() {
    type Chain = BoxFuture<'static, ()>;
    let levels: [fn(Chain) -> Chain; 4] = [
        |next| join(next, ready(())).map(drop).boxed(),
        |next| join_all([next]).map(drop).boxed(),
        |next| try_map([next], 1, |next| next.map(wrap_ok)).map(drop).boxed(),
        |next| async_scope(|_| next).boxed(),
    ];
    in_own_process(move || {
        for add_level in levels {
            let drop_count = Counter::new();
            let innermost = ready(drop_count.on_drop()).map(drop).boxed();
            drop((0..DEPTH).fold(innermost, |chain, _| add_level(chain)));
            assert_eq!(drop_count.get(), 1);
        }
    });
}

#[test]
fn async_quicksort_sorts_sorted_input() {
    #[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
    fn sort(items: &mut [u32]) -> impl Future<Output = ()> + Send {
        async move {
            let Some((&mut pivot, others)) = items.split_last_mut() else { return };
            let mut smaller_count = 0;
            for index in 0..others.len() {
                if others[index] < pivot {
                    others.swap(index, smaller_count);
                    smaller_count += 1;
                }
            }
            items.swap(smaller_count, items.len() - 1);
            let (smaller, rest) = items.split_at_mut(smaller_count);
            join(async || sort(smaller).await, async || sort(&mut rest[1..]).await).await;
        }
    }
    in_own_process(|| {
        let mut items: Vec<u32> = (0..5000).collect();
        build_pool(2).block_on(sort(&mut items));
        assert!(items.into_iter().eq(0..5000));
    });
}

#[test]
fn fork_join_nests_to_either_side() {
    fn descend(depth: usize, is_leftward: bool) -> usize {
        match (depth, is_leftward) {
            (0, _) => 0,
            (_, true) => fork_join(|| descend(depth - 1, true), || ()).0 + 1,
            (_, false) => fork_join(|| (), || descend(depth - 1, false)).1 + 1,
        }
    }
    in_own_process(|| {
        for is_leftward in [true, false] {
            assert_eq!(build_pool(2).install(|| descend(DEPTH, is_leftward)), DEPTH);
        }
    });
}

#[test]
fn scope_nests() {
    fn descend(depth: usize) -> usize {
        let mut reached_depth = 0;
        if depth > 0 {
            tines::scope(|scope| scope.spawn(|| reached_depth = descend(depth - 1) + 1));
        }
        reached_depth
    }
    in_own_process(|| assert_eq!(build_pool(2).install(|| descend(DEPTH)), DEPTH));
}

#[test]
fn runaway_recursion_panics_with_the_limit() {
    /// Large frames reach the limit in few levels.
    #[inline(never)]
    fn call_with_padding<T>(f: impl FnOnce() -> T) -> T {
        let padding = MaybeUninit::<[u8; 64 << 10]>::uninit();
        black_box(&padding);
        black_box(f())
    }
    fn join_endlessly(live: Gauge) -> BoxFuture<'static, ()> {
        let guard = live.enter();
        let mut both = join(ready(guard), || join_endlessly(live));
        poll_fn(move |cx| call_with_padding(|| both.poll_unpin(cx).map(drop))).boxed()
    }
    in_own_process(|| {
        let (pool, live) = (build_pool(2), Gauge::new());
        let payload = panic_of(|| spawn_and_wait(&pool, join_endlessly(live.clone())));
        let message = payload.downcast_ref::<String>().unwrap();
        assert!(message.contains("nested too deeply") && message.contains("4096 MiB"), "{message}");
        assert_eq!((live.now(), pool.install(|| fork_join(|| 1, || 2))), (0, (1, 2)));
    });
}

#[test]
fn explicit_stack_size_holds_for_code_that_runs_on_the_caller() {
    #[inline(never)]
    fn use_16_mebibytes() -> u8 {
        let mut buffer = [7; 16 << 20];
        black_box(&mut buffer)[1000]
    }
    in_own_process(|| {
        let pool = builder(2).stack_size(64 << 20).build().unwrap();
        assert_eq!(pool.install(use_16_mebibytes), 7);
        assert_eq!(pool.block_on(async { use_16_mebibytes() }), 7);
    });
}
