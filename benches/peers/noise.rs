//! A peer against itself, to show how far this machine moves a speed-up from 1.

use crate::forkers::{Rayon, Workload};
use crate::harness::{Bench, Race, Target};
use crate::pools::{self, THREADS};
use crate::trees::Fib;

pub fn rows(bench: &mut Bench) {
    bench.row("noise", "rayon on both sides", Target::None, || {
        let (first, second) = (pools::rayon(THREADS), pools::rayon(THREADS));
        let fib = || Fib(28).run::<Rayon>(());
        Race::new(|_| first.install(fib)).peer("rayon", |_| second.install(fib)).run()
    });
}
