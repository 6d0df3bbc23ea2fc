//! One face over every library's synchronous join, so that each workload is written once.

use crate::harness::{Clock, Outcome, Race};
use crate::pools;

/// What a library hands down a recursion. It travels by value, as in hand-written code.
pub type Context<'a, 'pool, F> = <F as HasContext<'a, 'pool>>::Context;

/// The last parameter implies `'pool: 'a`, which `for<..>` has no way to say.
pub trait HasContext<'a, 'pool, Implied = &'a &'pool ()> {
    type Context;
}

pub trait Forker: for<'a, 'pool> HasContext<'a, 'pool> {
    fn join<A: Send, B: Send>(
        context: Context<Self>,
        a: impl FnOnce(Context<Self>) -> A + Send,
        b: impl FnOnce(Context<Self>) -> B + Send,
    ) -> (A, B);
}

macro_rules! forker {
    ($name:ident, $context:ty, |$cx:pat_param, $a:ident, $b:ident| $join:expr) => {
        pub struct $name;

        impl<'a, 'pool> HasContext<'a, 'pool> for $name {
            type Context = $context;
        }

        impl Forker for $name {
            #[inline(always)]
            fn join<A: Send, B: Send>(
                $cx: Context<Self>,
                $a: impl FnOnce(Context<Self>) -> A + Send,
                $b: impl FnOnce(Context<Self>) -> B + Send,
            ) -> (A, B) {
                $join
            }
        }
    };
}

forker!(Tines, (), |(), a, b| tines::fork_join(|| a(()), || b(())));
forker!(Rayon, (), |(), a, b| rayon::join(|| a(()), || b(())));
forker!(Chili, &'a mut chili::Scope<'pool>, |scope, a, b| scope.join(a, b));
forker!(Forte, &'a forte::Worker, |worker, a, b| worker.join(a, b));

/// A computation that forks.
pub trait Workload: Sync {
    fn run<F: Forker>(&self, context: Context<F>) -> u64;
}

/// One that can also use the async `join`.
pub trait AsyncWorkload: Workload {
    fn run_async(&self) -> impl Future<Output = u64>;
}

/// Enters each pool `entries` times from outside. `tines`, forte and chili count the caller as one
/// of the `threads`; rayon's caller sleeps.
pub fn race(threads: usize, entries: u32, work: &impl Workload) -> Outcome {
    let (pool, rayon) = (pools::tines(threads), pools::rayon(threads));
    let chili = pools::chili(threads);
    let race = Race::new(repeat(entries, || pool.install(|| work.run::<Tines>(()))))
        .peer("rayon", repeat(entries, || rayon.install(|| work.run::<Rayon>(()))))
        // Most of chili's joins can never be shared, so it does less than the others.
        .aside("chili", repeat(entries, || work.run::<Chili>(&mut chili.scope())));
    if let Some(forte) = pools::Forte::start(threads - 1) {
        let enter = || forte.pool().with_worker(|worker| work.run::<Forte>(worker));
        return race.peer("forte", repeat(entries, enter)).run();
    }
    race.run()
}

/// Sets the async `join` against rayon's synchronous one.
pub fn race_async(threads: usize, entries: u32, work: &impl AsyncWorkload) -> Outcome {
    let (pool, rayon) = (pools::tines(threads), pools::rayon(threads));
    Race::new(repeat(entries, || pool.block_on(work.run_async())))
        .peer("rayon", repeat(entries, || rayon.install(|| work.run::<Rayon>(()))))
        .run()
}

fn repeat(times: u32, run: impl Fn() -> u64) -> impl Fn(&mut Clock) -> u64 {
    move |_| (0..times).fold(0, |total, _| total.wrapping_add(run()))
}
