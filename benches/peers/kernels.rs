//! Real computations, each on a small and a large input.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::files;
use crate::forkers::{AsyncWorkload, Context, Forker, Workload, race, race_async};
use crate::harness::{Bench, Target};
use crate::pools::THREADS;
use crate::trees::{Node, Tree, mix, sum, sum_async};

pub fn rows(bench: &mut Bench) {
    let mut row = |id: &str, work: &str, race: &dyn Fn() -> _| {
        bench.row(&format!("kernel/{id}"), work, Target::None, race);
    };
    row("matmul-small", "blocked matrix multiplication, 96 × 96, 100 times", &|| {
        race(THREADS, 100, &Product::new(96))
    });
    row("matmul-large", "blocked matrix multiplication, 768 × 768", &|| {
        race(THREADS, 1, &Product::new(768))
    });
    row("sort-small", "merge sort of 10,000 integers, 100 times", &|| {
        race(THREADS, 100, &MergeSort::new(10_000))
    });
    row("sort-large", "merge sort of 2 million integers", &|| {
        race(THREADS, 1, &MergeSort::new(2_000_000))
    });
    row("search-small", "unbalanced tree search, 20 subtrees, 100 times", &|| {
        race(THREADS, 100, &Search::root(20))
    });
    row("search-large", "unbalanced tree search, 20,000 subtrees", &|| {
        race(THREADS, 1, &Search::root(20_000))
    });
    row("search-async", "the same by async `join`", &|| {
        race_async(THREADS, 1, &Search::root(20_000))
    });
    row("walk-plain", "the sizes of 4,000 files in 200 directories", &|| {
        let root = files::small(20);
        race(THREADS, 1, &Walk(vec![root.path().into()]))
    });
    row("walk-async", "the same by async `join` and `block_on_managed`", &|| {
        let root = files::small(20);
        race_async(THREADS, 1, &ManagedWalk(Walk(vec![root.path().into()])))
    });
}

/// The side of a tile: three of them fit in a first-level cache.
const TILE: usize = 32;
type Tile = [[f32; TILE]; TILE];

/// Two square matrices, each stored as rows of tiles.
struct Product {
    tiles_a_side: usize,
    a: Vec<Tile>,
    b: Vec<Tile>,
}

impl Product {
    fn new(side: usize) -> Self {
        let tiles_a_side = side / TILE;
        let mut rng = fastrand::Rng::with_seed(0);
        let mut tile = || [[(); TILE]; TILE].map(|row| row.map(|()| rng.f32()));
        let mut matrix = || (0..tiles_a_side.pow(2)).map(|_| tile()).collect();
        Self { tiles_a_side, a: matrix(), b: matrix() }
    }

    #[inline(never)]
    fn fill(&self, index: usize, out: &mut Tile) {
        let side = self.tiles_a_side;
        for k in 0..side {
            let (a, b) = (&self.a[index / side * side + k], &self.b[k * side + index % side]);
            for (out_row, a_row) in out.iter_mut().zip(a) {
                for (factor, b_row) in a_row.iter().zip(b) {
                    for (out, b) in out_row.iter_mut().zip(b_row) {
                        *out += factor * b;
                    }
                }
            }
        }
    }
}

impl Workload for Product {
    fn run<F: Forker>(&self, context: Context<F>) -> u64 {
        let out = &mut vec![[[0.0; TILE]; TILE]; self.a.len()];
        sum::<F, _>(context, Tiles { product: self, first: 0, out })
    }
}

/// Consecutive tiles of a product, still to be filled.
struct Tiles<'a> {
    product: &'a Product,
    first: usize,
    out: &'a mut [Tile],
}

impl Tree for Tiles<'_> {
    fn visit(self) -> Node<Self> {
        let Self { product, first, out } = self;
        if let [tile] = out {
            product.fill(first, tile);
            return Node::Leaf(tile.as_flattened().iter().map(|x| u64::from(x.to_bits())).sum());
        }
        let (left, right) = out.split_at_mut(out.len() / 2);
        let tiles = |first, out| Self { product, first, out };
        let middle = first + left.len();
        Node::Fork(tiles(first, left), tiles(middle, right))
    }
}

struct MergeSort {
    input: Vec<u32>,
    /// Kept between runs, because fresh memory costs the main thread more than it costs others.
    buffers: Mutex<[Vec<u32>; 2]>,
}

impl MergeSort {
    fn new(len: u64) -> Self {
        Self { input: (0..len).map(|i| mix(i) as u32).collect(), buffers: Mutex::default() }
    }
}

impl Workload for MergeSort {
    fn run<F: Forker>(&self, context: Context<F>) -> u64 {
        let [items, scratch] = &mut *self.buffers.lock().unwrap();
        items.clone_from(&self.input);
        scratch.clone_from(&self.input);
        merge_sort::<F>(context, items, scratch);
        // A digest that depends on the order.
        let weighted = items.iter().zip(1u32..).map(|(item, place)| item.wrapping_mul(place));
        weighted.fold(0, u32::wrapping_add).into()
    }
}

/// Sorts `items`. `scratch` starts as a copy of them.
fn merge_sort<F: Forker>(context: Context<F>, items: &mut [u32], scratch: &mut [u32]) {
    if items.len() <= 256 {
        return sort_run(items);
    }
    let (left, right) = scratch.split_at_mut(items.len() / 2);
    let (left_scratch, right_scratch) = items.split_at_mut(left.len());
    F::join(
        context,
        |cx| merge_sort::<F>(cx, left, left_scratch),
        |cx| merge_sort::<F>(cx, right, right_scratch),
    );
    merge(left, right, items);
}

// Every contender runs the same machine code in the serial parts.
#[inline(never)]
fn sort_run(items: &mut [u32]) {
    items.sort_unstable();
}

#[inline(never)]
fn merge(left: &[u32], right: &[u32], out: &mut [u32]) {
    let (mut l, mut r) = (0, 0);
    while l < left.len() && r < right.len() {
        let from_left = left[l] <= right[r];
        out[l + r] = left[l].min(right[r]);
        l += usize::from(from_left);
        r += usize::from(!from_left);
    }
    let rest = if l < left.len() { &left[l..] } else { &right[r..] };
    out[l + r..].copy_from_slice(rest);
}

/// Siblings in a binomial tree: a node has 4 children a little under a quarter of the time, so
/// most subtrees are a single node and a few are huge. Its value is the number of leaves.
#[derive(Clone)]
struct Search {
    first: u64,
    siblings: u64,
}

impl Search {
    fn root(siblings: u64) -> Self {
        Self { first: 1, siblings }
    }
}

impl Tree for Search {
    fn visit(self) -> Node<Self> {
        let Self { mut first, mut siblings } = self;
        if siblings == 1 {
            first = mix(mix(first));
            if first % 1000 >= 247 {
                return Node::Leaf(1);
            }
            siblings = 4;
        }
        let half = siblings / 2;
        let range = |first, siblings| Self { first, siblings };
        Node::Fork(range(first, half), range(first.wrapping_add(half), siblings - half))
    }
}

/// Paths whose value is the size of everything below them.
#[derive(Clone)]
struct Walk(Vec<PathBuf>);

impl Tree for Walk {
    fn visit(mut self) -> Node<Self> {
        while let [path] = &self.0[..] {
            let metadata = fs::symlink_metadata(path).unwrap();
            if !metadata.is_dir() {
                return Node::Leaf(metadata.len());
            }
            self.0 = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
        }
        if self.0.is_empty() {
            return Node::Leaf(0);
        }
        let rest = Self(self.0.split_off(self.0.len() / 2));
        Node::Fork(self, rest)
    }
}

/// A walk that announces its file system calls to `tines`. The peers just make them.
struct ManagedWalk(Walk);

impl Tree for ManagedWalk {
    fn visit(self) -> Node<Self> {
        match tines::block_on_managed(|| self.0.visit()) {
            Node::Leaf(size) => Node::Leaf(size),
            Node::Fork(left, right) => Node::Fork(Self(left), Self(right)),
        }
    }
}

impl Workload for ManagedWalk {
    fn run<F: Forker>(&self, context: Context<F>) -> u64 {
        self.0.run::<F>(context)
    }
}

impl AsyncWorkload for ManagedWalk {
    fn run_async(&self) -> impl Future<Output = u64> {
        sum_async(Self(self.0.clone()))
    }
}
