//! Operations that can end early.

use std::iter;

use super::grain::Grain;
use super::source::{IntoSource, Source};
use super::split::{Job, Outcome};

/// Calls `action` on items, in no particular order, until one call fails.
///
/// After an error or a panic no thread goes on to another item, and this returns once the calls in
/// progress have ended. The error is the earliest in the source among the calls that were made.
///
/// ```
/// let outcome = tines::par::try_for_each(&["1", "two", "3"], |text| text.parse::<u8>().map(drop));
/// assert!(outcome.is_err());
/// ```
pub fn try_for_each<S: IntoSource, E: Send>(
    source: S,
    action: impl Fn(S::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let source = source.into_source();
    let grain = &Grain::for_source(&source);
    let leaf = make_leaf(grain, StopPolicy::AllItems, action);
    Job { grain, leaf, combine: |(), ()| () }.run(source).into_result()
}

/// [`try_for_each`] as a future. See [awaitable forms](super#awaitable-forms).
///
/// ```
/// let check = tines::par::try_for_each_async(0..1000, |n: u32| u8::try_from(n).map(drop));
/// assert!(tines::block_on(check).is_err());
/// ```
pub fn try_for_each_async<S: IntoSource, E: Send>(
    source: S,
    action: impl Fn(S::Item) -> Result<(), E> + Send + Sync,
) -> impl Future<Output = Result<(), E>> + Send {
    let source = source.into_source();
    async move {
        let grain = &Grain::for_source(&source);
        let leaf = make_leaf(grain, StopPolicy::AllItems, action);
        Job { grain, leaf, combine: |(), ()| () }.run_async(source).await.into_result()
    }
}

/// Returns some item that satisfies `predicate`, not necessarily the first, and stops looking.
///
/// ```
/// let root = tines::par::find_any(0..u64::MAX, |n| n.checked_mul(*n) == Some(1_522_756));
/// assert_eq!(root, Some(1234));
/// ```
pub fn find_any<S: IntoSource<Item: Send>>(
    source: S,
    predicate: impl Fn(&S::Item) -> bool + Sync,
) -> Option<S::Item> {
    try_for_each(source, |item| if predicate(&item) { Err(item) } else { Ok(()) }).err()
}

/// Returns the first item, in source order, that satisfies `predicate`.
///
/// A match stops the search of later items; some of those may have been tested already.
///
/// ```
/// use tines::par;
///
/// let words = ["a", "bb", "cc"];
/// let found = par::find_first(par::enumerate(&words), |(_, word)| word.len() == 2);
/// assert_eq!(found, Some((1, &"bb")));
/// ```
pub fn find_first<S: IntoSource<Item: Send>>(
    source: S,
    predicate: impl Fn(&S::Item) -> bool + Sync,
) -> Option<S::Item> {
    let source = source.into_source();
    let grain = &Grain::for_source(&source);
    let test_item = |item| if predicate(&item) { Err(item) } else { Ok(()) };
    let leaf = make_leaf(grain, StopPolicy::LaterItems, test_item);
    Job { grain, leaf, combine: |(), ()| () }.run(source).into_result().err()
}

/// Which items an error stops.
#[derive(Clone, Copy)]
pub(super) enum StopPolicy {
    AllItems,
    /// Earlier items still run, so the job fails with the error that a serial loop would return.
    LaterItems,
}

/// Yields the outputs of `action` on the part that begins at index `start`, until the part fails
/// or is skipped. It then stores that in `outcome`.
#[inline]
pub(super) fn map_until_stopped<I: Iterator, T, E>(
    mut items: I,
    start: usize,
    grain: &Grain,
    policy: StopPolicy,
    action: impl Fn(I::Item) -> Result<T, E>,
    outcome: &mut Outcome<(), E>,
) -> impl Iterator<Item = T> {
    iter::from_fn(move || {
        if grain.should_skip(start) {
            *outcome = Outcome::Skipped;
            return None;
        }
        // Stops the job before the rest of the part is dropped, which may take long.
        let record_error = |error| {
            grain.stop_from(match policy {
                StopPolicy::AllItems => 0,
                StopPolicy::LaterItems => start,
            });
            *outcome = Outcome::Failed(error);
        };
        action(items.next()?).map_err(record_error).ok()
    })
}

#[inline]
fn make_leaf<S: Source, E>(
    grain: &Grain,
    policy: StopPolicy,
    action: impl Fn(S::Item) -> Result<(), E>,
) -> impl Fn(S, usize) -> Outcome<(), E> {
    move |part, start| {
        let (items, mut outcome) = (part.into_iter(), Outcome::Complete(()));
        map_until_stopped(items, start, grain, policy, |item| action(item), &mut outcome)
            .for_each(drop);
        outcome
    }
}
