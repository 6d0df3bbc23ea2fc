//! The shapes of work that several areas share.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Instant;

use crate::forkers::{AsyncWorkload, Context, Forker, Workload};

/// A Fibonacci number with a fork in every call and no cut-off.
pub struct Fib(pub u32);

pub fn fib<F: Forker>(context: Context<F>, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = F::join(context, |cx| fib::<F>(cx, n - 1), |cx| fib::<F>(cx, n - 2));
    a + b
}

pub fn fib_async(n: u32) -> impl Future<Output = u64> + Send {
    async move {
        if n < 2 {
            return n.into();
        }
        let (a, b) =
            tines::join(async || fib_async(n - 1).await, async || fib_async(n - 2).await).await;
        a + b
    }
}

impl Workload for Fib {
    fn run<F: Forker>(&self, context: Context<F>) -> u64 {
        fib::<F>(context, black_box(self.0))
    }
}

impl AsyncWorkload for Fib {
    fn run_async(&self) -> impl Future<Output = u64> {
        fib_async(black_box(self.0))
    }
}

/// A binary tree that unfolds as it is visited. Its value is the sum of its leaves.
pub trait Tree: Send + Sized {
    fn visit(self) -> Node<Self>;
}

pub enum Node<T> {
    Leaf(u64),
    Fork(T, T),
}

pub fn sum<F: Forker, T: Tree>(context: Context<F>, tree: T) -> u64 {
    match tree.visit() {
        Node::Leaf(value) => value,
        Node::Fork(left, right) => {
            let (a, b) = F::join(context, |cx| sum::<F, T>(cx, left), |cx| sum::<F, T>(cx, right));
            a.wrapping_add(b)
        }
    }
}

pub fn sum_async<T: Tree>(tree: T) -> impl Future<Output = u64> + Send {
    async move {
        let (left, right) = match tree.visit() {
            Node::Leaf(value) => return value,
            Node::Fork(left, right) => (left, right),
        };
        let (a, b) = tines::join(|| sum_async(left), || sum_async(right)).await;
        a.wrapping_add(b)
    }
}

impl<T: Tree + Clone + Sync> Workload for T {
    fn run<F: Forker>(&self, context: Context<F>) -> u64 {
        sum::<F, T>(context, black_box(self.clone()))
    }
}

impl<T: Tree + Clone + Sync> AsyncWorkload for T {
    fn run_async(&self) -> impl Future<Output = u64> {
        sum_async(black_box(self.clone()))
    }
}

#[derive(Clone, Copy)]
pub struct BalancedTree {
    pub leaf_count: u32,
    pub leaf_work: Spin,
}

impl Tree for BalancedTree {
    fn visit(self) -> Node<Self> {
        let subtree = |leaf_count| Self { leaf_count, ..self };
        match self.leaf_count {
            1 => Node::Leaf(self.leaf_work.run()),
            count => Node::Fork(subtree(count / 2), subtree(count - count / 2)),
        }
    }
}

/// A cheap hash that stands in for random numbers, so that a tree is the same on every thread.
pub fn mix(seed: u64) -> u64 {
    let product = (seed ^ (seed >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product ^ (product >> 32)).wrapping_add(1)
}

/// Computing that takes a fixed number of steps, so that time spent preempted does not count.
#[derive(Clone, Copy)]
pub struct Spin(u64);

impl Spin {
    pub fn micros(micros: u64) -> Self {
        static STEPS_A_MICROSECOND: LazyLock<f64> = LazyLock::new(|| {
            let trial = Spin(1_000_000);
            let rates = (0..5).map(|_| {
                let start = Instant::now();
                trial.run();
                trial.0 as f64 / start.elapsed().as_secs_f64() / 1e6
            });
            rates.fold(0.0, f64::max)
        });
        Self((*STEPS_A_MICROSECOND * micros as f64) as u64)
    }

    #[inline(never)]
    pub fn run(self) -> u64 {
        black_box((0..black_box(self.0)).fold(1, |state, _| mix(state)))
    }
}
