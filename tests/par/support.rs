use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;

use crate::common::{
    Counter, Flag, PARALLELISMS, builder, pool_without_spares, spawn_and_wait, watchdog,
};

/// Lengths round each point where the splitter changes its mind.
pub const LENGTHS: [usize; 14] = [0, 1, 2, 3, 5, 16, 17, 63, 127, 129, 1000, 1024, 4099, 20_001];

/// Runs `test` with a pool of `parallelism` current, and fails if it hangs.
pub fn on_pool(parallelism: usize, test: impl FnOnce() + Send + 'static) {
    println!("parallelism {parallelism}");
    // Several parts may panic at once, and only one of those panics can reach the caller.
    watchdog(move || builder(parallelism).panic_handler(drop).build().unwrap().install(test));
}

/// Runs `test` as a task of a pool that never has more than `thread_count` threads.
pub fn on_exact_threads(thread_count: usize, test: impl FnOnce() + Send + 'static) {
    watchdog(move || spawn_and_wait(&pool_without_spares(thread_count), async { test() }));
}

/// Runs `test` on pools of 1, 2 and 8, each time with other seeded numbers.
pub fn on_each_pool(test: fn(&mut Rng)) {
    for parallelism in PARALLELISMS {
        on_pool(parallelism, move || test(&mut Rng::with_seed(parallelism as u64)));
    }
}

/// Runs `test` on pools of 1 and 2. For endless sources, which keep every thread of a pool busy.
pub fn on_small_pools(test: fn()) {
    [1, 2].into_iter().for_each(|parallelism| on_pool(parallelism, test));
}

/// The payload of [`fail`].
pub struct Planned;

/// Panics without printing.
pub fn fail() -> ! {
    panic::resume_unwind(Box::new(Planned))
}

/// Whether `body` ended in [`fail`]. Any other panic goes on.
pub fn fails<T>(body: impl FnOnce() -> T) -> bool {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(_) => false,
        Err(payload) if payload.is::<Planned>() => true,
        Err(payload) => panic::resume_unwind(payload),
    }
}

/// Checks, when it is dropped, that each of its items has been dropped exactly once.
#[derive(Default)]
pub struct Ledger {
    drops: Mutex<Vec<u8>>,
}

impl Ledger {
    pub fn item(&self, value: usize) -> Counted<'_> {
        let mut drops = self.drops.lock().unwrap();
        drops.push(0);
        let id = drops.len() - 1;
        Counted { value, id, ledger: self }
    }

    pub fn items(&self, len: usize) -> Vec<Counted<'_>> {
        (0..len).map(|value| self.item(value)).collect()
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        let wrong = self.drops.get_mut().unwrap().iter().position(|&drops| drops != 1);
        assert!(
            wrong.is_none() || thread::panicking(),
            "item {wrong:?} leaked or was dropped twice"
        );
    }
}

pub struct Counted<'a> {
    pub value: usize,
    id: usize,
    ledger: &'a Ledger,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.ledger.drops.lock().unwrap()[self.id] += 1;
    }
}

/// Holds up the first caller until a second thread calls, which forces a steal.
#[derive(Default)]
pub struct ForceSteal {
    callers: Counter,
    second_came: Flag,
}

impl ForceSteal {
    pub fn meet(&self) {
        match self.callers.increment() {
            1 => self.second_came.block(),
            2 => self.second_came.set(),
            _ => {}
        }
    }
}
