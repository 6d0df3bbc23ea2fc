//! The cost of a fork, by `fork_join` and by the async `join`.

use crate::forkers::{AsyncWorkload, race, race_async};
use crate::harness::{Bench, Target};
use crate::pools::THREADS;
use crate::trees::{Fib, Node, Spin, Tree, mix};

pub fn rows(bench: &mut Bench) {
    let leaves = 4_000_000;
    let random = Irregular::<false> { leaves, seed: 1 };
    let lopsided = Irregular::<true> { leaves, seed: 1 };
    let heavy = Heavy::Pair(Spin::micros(20_000));

    both(bench, "fib32", "fib(32), a fork per call", [3.0, 1.5], 1, &Fib(32));
    both(bench, "fib12", "fib(12) entered 2,000 times from outside", [2.0, 1.0], 2000, &Fib(12));
    both(bench, "random", "4 million tiny leaves, split at random", [1.25, 1.4], 1, &random);
    both(bench, "lopsided", "4 million tiny leaves, split 1 to 15", [1.25, 1.4], 1, &lopsided);
    both(bench, "heavy", "two leaves of 20 ms that never fork", [0.95, 0.95], 1, &heavy);
}

fn both(
    bench: &mut Bench,
    name: &str,
    work: &str,
    targets: [f64; 2],
    entries: u32,
    workload: &impl AsyncWorkload,
) {
    let [sync_target, async_target] = targets.map(Target::SpeedUp);
    let (id, text) = (format!("fork/{name}"), format!("`fork_join`, {work}"));
    bench.row(&id, &text, sync_target, || race(THREADS, entries, workload));
    let (id, text) = (format!("join/{name}"), format!("async `join`, {work}"));
    bench.row(&id, &text, async_target, || race_async(THREADS, entries, workload));
}

/// Splits anywhere or, if `LOPSIDED`, a sixteenth from one end, chosen at random.
#[derive(Clone)]
struct Irregular<const LOPSIDED: bool> {
    leaves: u32,
    seed: u32,
}

impl<const LOPSIDED: bool> Tree for Irregular<LOPSIDED> {
    #[inline(always)]
    fn visit(self) -> Node<Self> {
        let random = mix(self.seed.into());
        if self.leaves == 1 {
            return Node::Leaf(random);
        }
        let (high, low) = ((random >> 32) as u32, random as u32);
        let sixteenth = self.leaves.div_ceil(16);
        let left = match (LOPSIDED, low % 2) {
            (true, 0) => sixteenth,
            (true, _) => self.leaves - sixteenth,
            (false, _) => 1 + ((u64::from(low) * u64::from(self.leaves - 1)) >> 32) as u32,
        };
        let subtree = |leaves, seed| Self { leaves, seed };
        Node::Fork(subtree(left, high), subtree(self.leaves - left, low))
    }
}

#[derive(Clone)]
enum Heavy {
    Pair(Spin),
    Leaf(Spin),
}

impl Tree for Heavy {
    fn visit(self) -> Node<Self> {
        match self {
            Self::Pair(spin) => Node::Fork(Self::Leaf(spin), Self::Leaf(spin)),
            Self::Leaf(spin) => Node::Leaf(spin.run()),
        }
    }
}
