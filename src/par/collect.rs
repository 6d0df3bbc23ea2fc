//! Gathers the output of parts into one vector.
//!
//! A part that promises one output for each input writes straight to its final indices. Any other
//! part collects into a vector of its own, and those are concatenated once their lengths are known.

use std::{iter, mem};

use super::grain::Grain;
use super::part::{Part, PartIter};
use super::search::{StopPolicy, map_until_stopped};
use super::source::{IntoSource, Source};
use super::split::{Job, Outcome, Piece};
use crate::raw::vec_builder::{InitRange, UninitRange, VecBuilder};

/// The initial capacity of a filter's output, which saves each part its first reallocations.
const INITIAL_SPILL_BYTES: usize = 4096;

/// Collects, in order, everything that `adapt` makes of each part.
///
/// ```
/// let odd_squares = tines::par::collect(0..10, |part| part.filter(|n| n % 2 == 1).map(|n| n * n));
/// assert_eq!(odd_squares, [1, 9, 25, 49, 81]);
/// ```
pub fn collect<S: IntoSource, I: IntoIterator<Item: Send>>(
    source: S,
    adapt: impl Fn(Part<S>) -> I + Sync,
) -> Vec<I::Item> {
    let source = source.into_source();
    let (grain, mut builder) = (&Grain::for_source(&source), VecBuilder::new(source.length()));
    let piece = Input { source, target: builder.uninit_range() };
    let job = Job { grain, leaf: make_leaf(adapt), combine: Output::append };
    let spilled = job.run(piece).into_output().commit();
    drop(job);
    concat_vecs(builder.into_vec(), spilled)
}

/// [`collect`] as a future. See [awaitable forms](super#awaitable-forms).
///
/// ```
/// let words = ["one", "pool"];
/// let lengths = tines::par::collect_async(&words, |part| part.map(|word| word.len()));
/// assert_eq!(tines::block_on(lengths), [3, 4]);
/// ```
pub fn collect_async<S: IntoSource, I: IntoIterator<Item: Send>>(
    source: S,
    adapt: impl Fn(Part<S>) -> I + Send + Sync,
) -> impl Future<Output = Vec<I::Item>> + Send {
    let source = source.into_source();
    async move {
        let (grain, mut builder) = (&Grain::for_source(&source), VecBuilder::new(source.length()));
        let piece = Input { source, target: builder.uninit_range() };
        let job = Job { grain, leaf: make_leaf(adapt), combine: Output::append };
        let spilled = job.run_async(piece).await.into_output().commit();
        drop(job);
        concat_vecs_async(builder.into_vec(), spilled).await
    }
}

/// Collects, in order, what `map` returns for each item, or returns the first error in source order.
///
/// An error stops the items after it; some of those may have run already. The items before it all
/// run, so the result is that of a serial `collect` into a `Result`.
///
/// ```
/// use tines::par;
///
/// assert_eq!(par::try_collect(["1", "2"], |text| text.parse::<u8>()), Ok(vec![1, 2]));
/// assert!(par::try_collect(["1", "two"], |text| text.parse::<u8>()).is_err());
/// ```
pub fn try_collect<S: IntoSource, T: Send, E: Send>(
    source: S,
    map: impl Fn(S::Item) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let source = source.into_source();
    let (grain, mut builder) = (&Grain::for_source(&source), VecBuilder::new(source.length()));
    let piece = Input { source, target: builder.uninit_range() };
    let leaf = |Input::<S::Source, T> { source, target }, start| {
        let (items, policy) = (source.into_iter(), StopPolicy::LaterItems);
        let mut outcome = Outcome::Complete(());
        let outputs =
            map_until_stopped(items, start, grain, policy, |item| map(item), &mut outcome);
        let output = Output::new(target.fill(outputs));
        match outcome {
            Outcome::Complete(()) => Outcome::Complete(output),
            Outcome::Failed(error) => Outcome::Failed(error),
            Outcome::Skipped => Outcome::Skipped,
        }
    };
    let spilled = Job { grain, leaf, combine: Output::append }.run(piece).into_result()?.commit();
    Ok(concat_vecs(builder.into_vec(), spilled))
}

#[inline]
fn make_leaf<'a, S: Source, T: 'a, I: IntoIterator<Item = T>>(
    adapt: impl Fn(PartIter<S::IntoIter>) -> I,
) -> impl Fn(Input<'a, S, T>, usize) -> Outcome<Output<'a, T>> {
    move |Input { source, target }, _| {
        let items = adapt(PartIter(source.into_iter())).into_iter();
        // The hint may be wrong either way, so it only chooses what to try.
        let is_one_to_one = items.size_hint() == (target.len(), Some(target.len()));
        Outcome::Complete(Output::new(match is_one_to_one {
            true => target.fill(items),
            false => (target.leave_empty(), spill_items(items)),
        }))
    }
}

/// A source, and the range for its output should that have the same length.
struct Input<'a, S, T> {
    source: S,
    target: UninitRange<'a, T>,
}

impl<S: Source, T: Send> Piece for Input<'_, S, T> {
    fn size(&self) -> usize {
        self.source.length()
    }

    fn divide(self, count: usize) -> (Self, Self) {
        let (sources, targets) = (self.source.divide(count), self.target.split_after(count));
        (
            Self { source: sources.0, target: targets.0 },
            Self { source: sources.1, target: targets.1 },
        )
    }
}

/// The output of consecutive parts: the items `in_place`, followed by the `spilled` ones.
struct Output<'a, T> {
    in_place: InitRange<'a, T>,
    spilled: Vec<Vec<T>>,
}

impl<'a, T> Output<'a, T> {
    fn new((in_place, rest): (InitRange<'a, T>, Vec<T>)) -> Self {
        let mut output = Self { in_place, spilled: Vec::new() };
        output.push_spilled(rest);
        output
    }

    fn append(mut self, mut next: Self) -> Self {
        let misplaced = match self.spilled.is_empty() {
            true => self.in_place.absorb(next.in_place),
            false => Some(next.in_place),
        };
        self.push_spilled(misplaced.map(InitRange::into_vec).unwrap_or_default());
        self.spilled.append(&mut next.spilled);
        self
    }

    fn push_spilled(&mut self, items: Vec<T>) {
        if !items.is_empty() {
            self.spilled.push(items);
        }
    }

    /// Gives the items in place to their builder, and returns the others.
    fn commit(self) -> Vec<Vec<T>> {
        self.in_place.commit();
        self.spilled
    }
}

fn spill_items<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let (min_len, max_len) = items.size_hint();
    if max_len == Some(min_len) {
        return items.collect();
    }
    // `collect` would call `next` for each item, which filters and flattening make slow.
    let estimate = max_len.unwrap_or(0).min(INITIAL_SPILL_BYTES / size_of::<T>().max(1));
    let mut vec = Vec::with_capacity(min_len.max(estimate));
    items.for_each(|item| vec.push(item));
    vec
}

fn concat_vecs<T: Send>(first: Vec<T>, rest: Vec<Vec<T>>) -> Vec<T> {
    let mut concat = match Concat::new(first, rest) {
        Ok(concat) => concat,
        Err(only_vec) => return only_vec,
    };
    let job = Job { grain: &Grain::fixed(1), leaf: Moves::run, combine: join_ranges };
    job.run(concat.moves()).into_output().commit();
    concat.builder.into_vec()
}

async fn concat_vecs_async<T: Send>(first: Vec<T>, rest: Vec<Vec<T>>) -> Vec<T> {
    let mut concat = match Concat::new(first, rest) {
        Ok(concat) => concat,
        Err(only_vec) => return only_vec,
    };
    let job = Job { grain: &Grain::fixed(1), leaf: Moves::run, combine: join_ranges };
    job.run_async(concat.moves()).await.into_output().commit();
    concat.builder.into_vec()
}

/// Vectors to concatenate, and a builder of their total length.
struct Concat<T> {
    vecs: Vec<Vec<T>>,
    builder: VecBuilder<T>,
}

impl<T> Concat<T> {
    /// Returns `first` as the error if there is nothing to append to it.
    fn new(mut first: Vec<T>, rest: Vec<Vec<T>>) -> Result<Self, Vec<T>> {
        if rest.is_empty() {
            first.shrink_to_fit();
            return Err(first);
        }
        let vecs: Vec<_> = iter::once(first).chain(rest).collect();
        Ok(Self { builder: VecBuilder::new(sum_lengths(&vecs)), vecs })
    }

    fn moves(&mut self) -> Moves<'_, T> {
        Moves { vecs: &mut self.vecs, target: self.builder.uninit_range() }
    }
}

fn sum_lengths<T>(vecs: &[Vec<T>]) -> usize {
    let mut lens = vecs.iter().map(Vec::len);
    lens.try_fold(0, usize::checked_add).expect("capacity overflow")
}

fn join_ranges<'a, T>(mut left: InitRange<'a, T>, right: InitRange<'a, T>) -> InitRange<'a, T> {
    assert!(left.absorb(right).is_none(), "`Moves::run` fills its whole target");
    left
}

/// Vectors, and the range that their items move to.
struct Moves<'a, T> {
    vecs: &'a mut [Vec<T>],
    target: UninitRange<'a, T>,
}

impl<'a, T> Moves<'a, T> {
    /// Moves the items of a single vector.
    fn run(self, _start: usize) -> Outcome<InitRange<'a, T>> {
        let (range, rest) = self.target.fill(mem::take(&mut self.vecs[0]).into_iter());
        assert!(rest.is_empty(), "no memory for the collected items");
        Outcome::Complete(range)
    }
}

impl<T: Send> Piece for Moves<'_, T> {
    fn size(&self) -> usize {
        self.vecs.len()
    }

    fn divide(self, count: usize) -> (Self, Self) {
        let vecs = self.vecs.divide(count);
        let targets = self.target.split_after(sum_lengths(vecs.0));
        (Self { vecs: vecs.0, target: targets.0 }, Self { vecs: vecs.1, target: targets.1 })
    }
}
