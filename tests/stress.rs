//! Random programs of spawns, joins, scopes, parallel loops, blocking, bounded channels, locks, timers,
//! aborts and panics, on random pools that end in random ways.
//!
//! `TINES_STRESS_PROGRAMS` sets how many programs run, and `TINES_STRESS_SEED` the seed of the
//! first; the others follow on. A seed fixes the program and the pool, but not the interleaving.

#[path = "stress/cancellation.rs"]
mod cancellation;
mod common;
#[path = "stress/contention.rs"]
mod contention;
#[path = "stress/interpreter.rs"]
mod interpreter;
#[path = "stress/program.rs"]
mod program;

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;
use std::{env, thread};

use common::*;
use fastrand::Rng;
use interpreter::Accounting;
use program::Generator;
use tines::{Builder, Order};

/// Enough to take a few seconds in a debug build.
const DEFAULT_PROGRAMS: u64 = 2000;

/// The most nodes in a program. Small programs find as much per second, and are easier to read.
const LARGEST_PROGRAM: usize = 120;

/// More spares than the largest program can keep waiting.
const AMPLE_SPARES: usize = 1024;

/// The most spares that a pool has when `max_spares` is not set.
const DEFAULT_HARD_BOUND: usize = 4096;

/// One in this many programs on a pool without `max_spares` may block more than 256 threads.
const STANDSTILL_PERIOD: u32 = 10;

/// Enough polls in a row that the worker has checked each of its queues several times.
const BUSY_STREAK: usize = 300;

async fn yield_times(times: usize) {
    for _ in 0..times {
        tines::yield_now().await;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    DropWhenQuiescent,
    Drain,
    DropAfter(Duration),
    ShutdownWithin(Duration),
}

#[derive(Debug)]
struct Case {
    parallelism: usize,
    max_spares: Option<usize>,
    keep_alive: Duration,
    order: Order,
    /// Whether the program starts under `block_on`, and not as a task.
    starts_outside: bool,
    /// How often the task yields before the program, beside others that go on yielding.
    warm_up: usize,
    ending: Ending,
    program: std::sync::Arc<program::Program>,
}

fn pick<T, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    random.choice(choices).unwrap()
}

impl Case {
    fn from_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (any_size, soon) = (random.usize(1..=16), Duration::from_micros(random.u64(0..1000)));
        let max_spares = pick(random, [Some(0), Some(1), Some(3), Some(AMPLE_SPARES), None, None]);
        let has_ample_spares = max_spares.is_none_or(|count| count == AMPLE_SPARES);
        let size = random.usize(1..=LARGEST_PROGRAM);
        let mut generator = Generator {
            waits_left: if has_ample_spares { size } else { 1 },
            has_ample_spares,
            allows_standstill: max_spares.is_none() && random.u32(..STANDSTILL_PERIOD) == 0,
            panic_percent: pick(random, [0, 0, 3, 25]),
            random,
        };
        Self {
            program: generator.program(size, true),
            parallelism: pick(random, [1, 2, 3, any_size]),
            max_spares,
            keep_alive: pick(random, [Duration::ZERO, soon, Duration::MAX, Duration::MAX]),
            order: pick(random, [Order::Lifo, Order::Lifo, Order::Fifo]),
            starts_outside: random.u8(..4) == 0,
            ending: pick(
                random,
                [
                    Ending::DropWhenQuiescent,
                    Ending::Drain,
                    Ending::Drain,
                    Ending::DropAfter(soon),
                    Ending::ShutdownWithin(soon),
                ],
            ),
            warm_up: pick(random, [0, 0, 0, BUSY_STREAK]),
        }
    }

    fn get_thread_cap(&self) -> usize {
        self.parallelism + self.max_spares.unwrap_or(DEFAULT_HARD_BOUND)
    }

    fn run(&self) {
        let (threads, accounting) = (Threads::new(), Accounting::new());
        let handler_accounting = accounting.clone();
        let pool = threads
            .watch(self.max_spares.into_iter().fold(builder(self.parallelism), Builder::max_spares))
            .keep_alive(self.keep_alive)
            .order(self.order)
            .panic_handler(move |payload| handler_accounting.see_panic(payload))
            .build()
            .unwrap();
        let (handle, root) = (pool.handle(), accounting.run(&self.program));
        let cap = self.get_thread_cap();

        let ending = if self.starts_outside {
            thread::scope(|scope| {
                let caller =
                    scope.spawn(|| panic::catch_unwind(AssertUnwindSafe(|| handle.block_on(root))));
                // Only a pool that cancels anyway may end under the caller's feet.
                if matches!(self.ending, Ending::DropWhenQuiescent | Ending::Drain) {
                    wait_until(|| caller.is_finished());
                }
                self.end(pool, &accounting, &threads);
                caller.join().unwrap()
            })
        } else {
            let warm_up = self.warm_up;
            let task = pool.spawn(async move {
                (0..warm_up / 100).for_each(|n| drop(tines::spawn(yield_times(n * warm_up))));
                yield_times(warm_up).await;
                root.await
            });
            self.end(pool, &accounting, &threads);
            accounting.ending(wait(task))
        };
        accounting.check(&self.program, ending);

        wait_until(|| threads.alive.now() == 0);
        assert_eq!(accounting.faults.entries(), [""; 0]);
        assert_eq!(accounting.alive.now(), 0, "values that were not dropped exactly once");
        assert_eq!(
            accounting.panics_seen.get(),
            accounting.panics_thrown.get(),
            "panics seen and thrown"
        );
        let metrics = handle.metrics();
        assert_eq!((metrics.threads, metrics.blocked, metrics.live_tasks), (0, 0, 0));
        // A thread that has retired lingers for a moment, beside the one that replaces it.
        if self.keep_alive == Duration::MAX {
            let (peak, monitor) = (threads.alive.peak(), 1);
            assert!(peak <= cap + monitor, "{peak} threads");
        }
    }

    fn end(&self, pool: tines::Pool, accounting: &Accounting, threads: &Threads) {
        assert!(pool.metrics().threads <= self.get_thread_cap());
        let has_waited = match self.ending {
            Ending::DropWhenQuiescent => {
                wait(pool.quiescent());
                drop(pool);
                true
            }
            Ending::Drain => {
                pool.shutdown(Duration::MAX).unwrap();
                true
            }
            Ending::DropAfter(pause) => {
                thread::sleep(pause);
                accounting.cancelling.set();
                drop(pool);
                true
            }
            Ending::ShutdownWithin(timeout) => {
                accounting.cancelling.set();
                pool.shutdown(timeout).is_ok()
            }
        };
        assert!(!has_waited || threads.alive.now() == 0, "a thread outlived its pool");
    }
}

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, which is not a number"))
    })
}

#[test]
fn random_programs_agree_with_their_serial_evaluation() {
    let first = setting("TINES_STRESS_SEED", 0);
    for offset in 0..setting("TINES_STRESS_PROGRAMS", DEFAULT_PROGRAMS) {
        let seed = first.wrapping_add(offset);
        if panic::catch_unwind(|| watchdog(move || Case::from_seed(seed).run())).is_err() {
            panic!("failed with TINES_STRESS_SEED={seed}\n{:?}", Case::from_seed(seed));
        }
    }
}
