//! The six sorts. They divide the work and leave the sorting of each part to std.

mod presorted;
mod stable;
mod unstable;

use std::cmp::Ordering;

use crate::scheduler::global;

/// Sorting this many integers takes about as long as waking a worker, so fewer are not shared.
const MIN_PART: usize = 2048;

/// Sorts in ascending order, keeping equal items in their order.
///
/// Allocates room for a copy of the slice, besides what [`slice::sort`] takes for each part. A
/// slice that is already in order, or in strictly reverse order, takes linear time and no memory.
///
/// # Panics
/// Like std's sorts, all six may panic if the comparison is not a total order. Then, or when the
/// comparison itself panics, the slice still holds each item once, in no particular order.
///
/// ```
/// let mut numbers = [3, 1, 2];
/// tines::par::sort(&mut numbers);
/// assert_eq!(numbers, [1, 2, 3]);
/// ```
pub fn sort<T: Ord + Send>(items: &mut [T]) {
    stable::sort(items, &T::lt, &<[T]>::sort);
}

/// [`sort`] with a comparison function.
///
/// ```
/// let mut readings = [0.5, -1.0, 0.25];
/// tines::par::sort_by(&mut readings, f64::total_cmp);
/// assert_eq!(readings, [-1.0, 0.25, 0.5]);
/// ```
pub fn sort_by<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    let is_less = |a: &T, b: &T| compare(a, b).is_lt();
    stable::sort(items, &is_less, &|part| part.sort_by(|a, b| compare(a, b)));
}

/// [`sort`] by a key, which is computed anew for each comparison.
///
/// ```
/// let mut words = ["three", "two", "one"];
/// tines::par::sort_by_key(&mut words, |word| word.len());
/// assert_eq!(words, ["two", "one", "three"]);
/// ```
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    let is_less = |a: &T, b: &T| key(a) < key(b);
    stable::sort(items, &is_less, &|part| part.sort_by_key(|item| key(item)));
}

/// Sorts in ascending order, in place. Equal items may change their order.
///
/// Usually faster than [`sort`], with the same guarantees after a panic. Takes O(n log n)
/// comparisons at worst.
///
/// ```
/// let mut numbers = [3, 1, 2];
/// tines::par::sort_unstable(&mut numbers);
/// assert_eq!(numbers, [1, 2, 3]);
/// ```
pub fn sort_unstable<T: Ord + Send>(items: &mut [T]) {
    unstable::sort(items, &T::lt, &<[T]>::sort_unstable);
}

/// [`sort_unstable`] with a comparison function.
///
/// ```
/// let mut numbers = [1, 3, 2];
/// tines::par::sort_unstable_by(&mut numbers, |a, b| b.cmp(a));
/// assert_eq!(numbers, [3, 2, 1]);
/// ```
pub fn sort_unstable_by<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    let is_less = |a: &T, b: &T| compare(a, b).is_lt();
    unstable::sort(items, &is_less, &|part| part.sort_unstable_by(|a, b| compare(a, b)));
}

/// [`sort_unstable`] by a key, which is computed anew for each comparison.
///
/// ```
/// let mut numbers = [-3_i32, 1, 2];
/// tines::par::sort_unstable_by_key(&mut numbers, |n| n.abs());
/// assert_eq!(numbers, [1, 2, -3]);
/// ```
pub fn sort_unstable_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    let is_less = |a: &T, b: &T| key(a) < key(b);
    unstable::sort(items, &is_less, &|part| part.sort_unstable_by_key(|item| key(item)));
}

/// Whether dividing the sort could only slow it down.
fn is_serial<T>(items: &[T]) -> bool {
    items.len() <= 2 * MIN_PART || size_of::<T>() == 0 || global::parallelism() == 1
}
