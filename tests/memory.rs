//! What the pool allocates, and that it gives it back. This binary counts every allocation.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use common::*;
use tines::{Handle, join, spawn};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's obligations are the same for both allocators.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `pointer` came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What a pool may keep after a burst.
const SLACK: usize = 4 << 20;

#[test]
fn fork_that_is_neither_stolen_nor_preempted_allocates_nothing() {
    /// Runs a tree, and returns its allocation count unless it suspended.
    async fn count_allocations(join_kind: JoinKind) -> Option<usize> {
        let before = ALLOCATIONS.get();
        let mut tree = std::pin::pin!(join_kind.tree(16, &|| {}));
        if futures::poll!(&mut tree).is_ready() {
            return Some(ALLOCATIONS.get() - before);
        }
        tree.await;
        None
    }
    run_cases(JoinKind::BOTH, |join_kind| {
        let pool = pool_without_spares(1);
        let collect_counts = move || async move {
            let mut counts = Vec::new();
            while counts.len() < 100 {
                tines::yield_now().await;
                // The first tree fills this thread's frame cache.
                if count_allocations(join_kind).await.is_some() {
                    counts.extend(count_allocations(join_kind).await);
                }
            }
            counts
        };
        assert_eq!(spawn_and_wait(&pool, collect_counts()), [0; 100]);
        assert_eq!(pool.block_on(collect_counts()), [0; 100]);
    });
}

#[test]
fn a_managed_call_that_does_not_wait_allocates_nothing() {
    each_pool(|pool| {
        let allocations = spawn_and_wait(&pool, async {
            tines::block_on_managed(|| {});
            let before = ALLOCATIONS.get();
            (0..1000).for_each(|_| tines::block_on_managed(|| {}));
            ALLOCATIONS.get() - before
        });
        assert_eq!(allocations, 0);
    });
}

/// Checks, alone in a process, that the heap shrinks back after `burst` while the pool lives on.
fn assert_memory_returns(burst: fn(&Handle)) {
    in_own_process(move || {
        let pool = pool_without_spares(2);
        let start = LIVE_BYTES.load(Relaxed);
        burst(&pool);
        wait(pool.quiescent());
        let kept = || LIVE_BYTES.load(Relaxed).saturating_sub(start);
        let _report = OnDrop::new(|| println!("{} bytes kept", kept()));
        wait_until(|| kept() < SLACK);
    });
}

#[test]
fn memory_returns_after_a_million_outside_tasks() {
    assert_memory_returns(|pool| {
        let release = occupy_workers(pool, 2);
        (0..1_000_000).for_each(|_| drop(pool.spawn(async {})));
        release.set();
    });
}

#[test]
fn memory_returns_after_a_million_local_tasks() {
    assert_memory_returns(|pool| {
        let release = occupy_workers(pool, 1);
        spawn_and_wait(pool, async move {
            (0..1_000_000).for_each(|_| drop(spawn(async {})));
            release.set();
        });
    });
}

#[test]
fn memory_returns_after_thieves_drain_the_tasks_of_a_caller_that_left() {
    assert_memory_returns(|pool| {
        let release = occupy_workers(pool, 1);
        pool.install(|| (0..1_000_000).for_each(|_| drop(spawn(async {}))));
        release.set();
    });
}

#[test]
fn memory_returns_after_many_suspended_tasks() {
    const TASKS: usize = 500_000;
    assert_memory_returns(|pool| {
        let (waiting, go) = (Counter::new(), Flag::new());
        for _ in 0..TASKS {
            let (waiting, go) = (waiting.clone(), go.suspend());
            drop(pool.spawn(async move {
                waiting.increment();
                go.await;
            }));
        }
        wait_until(|| waiting.get() == TASKS);
        go.set();
    });
}

#[test]
fn memory_returns_although_the_last_task_of_a_burst_lives_on() {
    const TASKS: usize = 500_000;
    in_own_process(|| {
        let (pool, waiting) = (pool_without_spares(2), Counter::new());
        let start = LIVE_BYTES.load(Relaxed);
        let suspend = |tasks| {
            let total = waiting.get() + tasks;
            let task = |waiting: Counter| async move {
                waiting.increment();
                std::future::pending::<()>().await;
            };
            let start = |_| pool.spawn(task(waiting.clone())).abort_on_drop();
            let tasks: Vec<_> = (0..tasks).map(start).collect();
            wait_until(|| waiting.get() == total);
            tasks
        };
        let (burst, _survivor) = (suspend(TASKS), suspend(1));
        std::thread::sleep(NEGATIVE_CHECK_DELAY);
        drop(burst);
        let kept = || LIVE_BYTES.load(Relaxed).saturating_sub(start);
        let _report = OnDrop::new(|| println!("{} bytes kept", kept()));
        wait_until(|| kept() < SLACK);
    });
}

#[test]
fn memory_returns_after_many_queued_calls() {
    assert_memory_returns(|pool| {
        let release = occupy_workers(pool, 2);
        for _ in 0..300_000 {
            drop((pool.spawn_blocking(|| {}), pool.spawn_compute(|| {})));
        }
        release.set();
    });
}

#[test]
fn memory_returns_after_a_wide_tree_of_suspended_joins() {
    const DEPTH: u32 = 17;
    #[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
    fn tree(depth: u32, waiting: &Counter, go: &Flag) -> impl Future<Output = ()> + Send {
        async move {
            if depth > 0 {
                let half = || tree(depth - 1, waiting, go);
                join(half, half).await;
            } else if waiting.increment() < 1 << DEPTH {
                go.suspend().await;
            } else {
                go.set();
            }
        }
    }
    assert_memory_returns(|pool| {
        spawn_and_wait(pool, async { tree(DEPTH, &Counter::new(), &Flag::new()).await });
    });
}

#[test]
fn pools_and_their_callers_leave_nothing_behind() {
    in_own_process(|| {
        let use_pools = |count| {
            for _ in 0..count {
                let pool = build_pool(2);
                drop(pool.spawn(std::future::pending::<()>()));
                let caller = move || pool.block_on(JoinKind::Async.join_stolen(|| {}, || {}));
                std::thread::spawn(caller).join().unwrap();
            }
            LIVE_BYTES.load(Relaxed)
        };
        let (warm, later) = (use_pools(100), use_pools(1000));
        // The deques' epoch collector frees its records of exited threads late, in batches.
        assert!(later < warm + (256 << 10), "from {warm} to {later} bytes");
    });
}

#[test]
fn try_map_keeps_nothing_for_an_item_whose_output_is_empty() {
    const ITEMS: usize = 1_000_000;
    in_own_process(|| {
        let (pool, last_ran) = (build_pool(2), Flag::new());
        let (start, at_end) = (LIVE_BYTES.load(Relaxed), AtomicUsize::new(0));
        let call = async |n| {
            if n == 0 {
                last_ran.suspend().await;
            } else if n == ITEMS - 1 {
                at_end.store(LIVE_BYTES.load(Relaxed), Relaxed);
                last_ran.set();
            }
            Ok::<_, ()>(())
        };
        assert_eq!(pool.block_on(tines::try_map(0..ITEMS, 8, call)).unwrap().len(), ITEMS);
        let used = at_end.into_inner().saturating_sub(start);
        assert!(used < ITEMS / 2, "{used} bytes");
    });
}
