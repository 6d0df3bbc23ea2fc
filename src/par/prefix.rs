//! The inclusive scan.
//!
//! A part whose predecessor has finished carries on from it, so a scan that nobody steals from
//! makes one pass, as a loop would. A stolen part starts a *stretch* of its own, and a second pass
//! folds into each stretch the total of all that came before.

use std::mem;
use std::sync::{Mutex, PoisonError};

use super::grain::Grain;
use super::reduce::for_each;
use super::source::Zip;
use super::split::split_each;

/// Replaces each item with the combination of all the items up to and including it.
///
/// `combine` gets the earlier value first, so it must be associative but need not be commutative.
/// It is called at most twice for each item. As with [`reduce`](super::reduce), floating-point
/// rounding depends on the split. After a panic the items are valid but only partly combined.
///
/// ```
/// let mut totals = [1, 2, 3, 4];
/// tines::par::prefix(&mut totals, |earlier, this| earlier + this);
/// assert_eq!(totals, [1, 3, 6, 10]);
/// ```
pub fn prefix<T: Send + Sync>(items: &mut [T], combine: impl Fn(&T, &T) -> T + Sync) {
    let ends = scan_stretches(items, &combine);
    if ends.len() < 2 {
        return;
    }
    let (first, mut rest) = items.split_at_mut(ends[0]);
    let mut total = &first[ends[0] - 1];
    let mut unfinished = Vec::new();
    for bounds in ends.windows(2) {
        let stretch = rest.split_off_mut(..bounds[1] - bounds[0]);
        let (last, body) =
            stretch.and_then(<[T]>::split_last_mut).expect("stretches are in range and not empty");
        *last = combine(total, last);
        unfinished.push((total, body));
        total = last;
    }
    for_each(unfinished, |(total, body)| {
        let grain = Grain::adaptive(body.len());
        split_each(body, &grain, |part| fold_into(total, part, &combine));
    });
}

/// Scans each stretch on its own, and returns in order where they end.
fn scan_stretches<T: Send + Sync>(
    items: &mut [T],
    combine: &(impl Fn(&T, &T) -> T + Sync),
) -> Vec<usize> {
    let len = items.len();
    // The end and last item of each stretch that no part is extending at the moment.
    let tails = Mutex::new(Vec::<(usize, &T)>::new());
    let lock = || tails.lock().unwrap_or_else(PoisonError::into_inner);
    split_each(Zip(0..len, items), &Grain::adaptive(len), |Zip(at, part)| {
        let tail = lock().extract_if(.., |(end, _)| *end == at.start).next();
        if let Some(last) = scan(tail.map(|(_, last)| last), part, combine) {
            lock().push((at.end, last));
        }
    });
    let mut ends: Vec<_> = lock().iter().map(|(end, _)| *end).collect();
    ends.sort_unstable();
    ends
}

/// Returns the last item.
fn scan<'a, T>(
    before: Option<&T>,
    part: &'a mut [T],
    combine: &impl Fn(&T, &T) -> T,
) -> Option<&'a T> {
    let mut items = part.iter_mut();
    let before = match before {
        Some(before) => before,
        None => items.next()?,
    };
    if let Some(mut place) = items.next() {
        // Storing each total one step late keeps it in a register, without needing a clone.
        let mut total = combine(before, place);
        for item in items {
            let next = combine(&total, item);
            *mem::replace(&mut place, item) = mem::replace(&mut total, next);
        }
        *place = total;
    }
    part.last()
}

/// As parameters, `total` and `part` are known not to overlap, which lets the loop vectorise.
fn fold_into<T>(total: &T, part: &mut [T], combine: &impl Fn(&T, &T) -> T) {
    for item in part {
        *item = combine(total, item);
    }
}
