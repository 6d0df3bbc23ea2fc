//! Operations that visit every item.

use super::grain::Grain;
use super::part::{Part, PartIter};
use super::source::{IntoSource, Source};
use super::split::{Job, Outcome};

/// A fixed split has at least this many parts, items allowing, since it cannot adapt to the pool.
const MIN_FIXED_PARTS: usize = 64;

/// Turns each part of `source` into a value with `fold`, and combines neighbouring values.
///
/// `combine` gets the earlier value first, so it must be associative but need not be commutative.
/// An empty source is one empty part; otherwise no part is empty.
///
/// Where the source is split depends on timing. Floating-point addition is not quite associative,
/// so the rounding of such a sum can differ between runs; [`reduce_fixed`] repeats exactly.
///
/// ```
/// let squares = tines::par::reduce(1..=100, |part| part.map(|n| n * n).sum::<u64>(), |a, b| a + b);
/// assert_eq!(squares, 338_350);
/// ```
pub fn reduce<S: IntoSource, T: Send>(
    source: S,
    fold: impl Fn(Part<S>) -> T + Sync,
    combine: impl Fn(T, T) -> T + Sync,
) -> T {
    let source = source.into_source();
    let grain = &Grain::for_source(&source);
    Job { grain, leaf: make_leaf(fold), combine }.run(source).into_output()
}

/// [`reduce`] as a future. See [awaitable forms](super#awaitable-forms).
///
/// ```
/// let numbers = vec![1, 2, 3];
/// let sum = tines::par::reduce_async(&numbers, |part| part.sum::<u64>(), |a, b| a + b);
/// assert_eq!(tines::block_on(sum), 6);
/// ```
pub fn reduce_async<S: IntoSource, T: Send>(
    source: S,
    fold: impl Fn(Part<S>) -> T + Send + Sync,
    combine: impl Fn(T, T) -> T + Send + Sync,
) -> impl Future<Output = T> + Send {
    let (source, leaf) = (source.into_source(), make_leaf(fold));
    async move {
        let grain = &Grain::for_source(&source);
        Job { grain, leaf, combine }.run_async(source).await.into_output()
    }
}

#[inline]
fn make_leaf<S: Source, T>(
    fold: impl Fn(PartIter<S::IntoIter>) -> T,
) -> impl Fn(S, usize) -> Outcome<T> {
    move |part, _| Outcome::Complete(fold(PartIter(part.into_iter())))
}

/// [`reduce`] with parts, and an order of combining, that depend on the source's length alone.
///
/// A floating-point result is then the same to the last bit in every run and on every pool. Parts
/// hold at most the square root of the length.
///
/// ```
/// let harmonic = || {
///     let terms = |part: tines::par::Part<std::ops::Range<u32>>| {
///         part.map(|n| 1.0 / f64::from(n)).sum::<f64>()
///     };
///     tines::par::reduce_fixed(1..100_000, terms, |a, b| a + b)
/// };
/// assert_eq!(harmonic().to_bits(), harmonic().to_bits());
/// ```
pub fn reduce_fixed<S: IntoSource, T: Send>(
    source: S,
    fold: impl Fn(Part<S>) -> T + Sync,
    combine: impl Fn(T, T) -> T + Sync,
) -> T {
    let source = source.into_source();
    let len = source.length();
    let grain = &Grain::fixed(len.isqrt().min(len / MIN_FIXED_PARTS).min(source.max_part_len()));
    Job { grain, leaf: make_leaf(fold), combine }.run(source).into_output()
}

/// Calls `action` on every item, in no particular order.
///
/// ```
/// let mut numbers = vec![1, 2, 3];
/// tines::par::for_each(&mut numbers, |n| *n *= 10);
/// assert_eq!(numbers, [10, 20, 30]);
/// ```
pub fn for_each<S: IntoSource>(source: S, action: impl Fn(S::Item) + Sync) {
    reduce(source, |part| part.for_each(|item| action(item)), |(), ()| ());
}

/// [`for_each`] as a future. See [awaitable forms](super#awaitable-forms).
///
/// ```
/// let mut numbers = vec![1, 2, 3];
/// tines::block_on(tines::par::for_each_async(&mut numbers, |n| *n *= 10));
/// assert_eq!(numbers, [10, 20, 30]);
/// ```
pub fn for_each_async<S: IntoSource>(
    source: S,
    action: impl Fn(S::Item) + Send + Sync,
) -> impl Future<Output = ()> + Send {
    reduce_async(source, move |part| part.for_each(|item| action(item)), |(), ()| ())
}

/// [`for_each`] with scratch state, such as a buffer, that consecutive items reuse.
///
/// `init` is called once for each part, on the thread that runs it, so the state need not be
/// `Send`. Which items share a state depends on timing.
///
/// ```
/// let mut words = ["ab", "cd"].map(String::from);
/// tines::par::for_each_init(&mut words, String::new, |buffer, word| {
///     buffer.clear();
///     buffer.extend(word.chars().rev());
///     word.clone_from(buffer);
/// });
/// assert_eq!(words, ["ba", "dc"]);
/// ```
pub fn for_each_init<S: IntoSource, State>(
    source: S,
    init: impl Fn() -> State + Sync,
    action: impl Fn(&mut State, S::Item) + Sync,
) {
    let run_part = |part: Part<S>| {
        let mut state = init();
        part.for_each(|item| action(&mut state, item));
    };
    reduce(source, run_part, |(), ()| ());
}
