//! The top levels of a quicksort. Items only ever swap places, so a panic can lose none.

use super::{MIN_PART, is_serial, presorted};
use crate::par::grain::Grain;
use crate::par::split::{Piece, split_each};

/// Lopsided partitions allowed on one path before std takes over, with its O(n log n) bound.
const LOPSIDED_LIMIT: u8 = 4;

/// A partition is lopsided if a side gets less than one item in this many.
const LOPSIDED_RATIO: usize = 8;

/// Above this size in bytes, moving every item costs more than mispredicting branches does.
const MAX_BRANCHLESS_SIZE: usize = 96;

pub(super) fn sort<T: Send, F: Fn(&T, &T) -> bool + Sync, S: Fn(&mut [T]) + Sync>(
    items: &mut [T],
    is_less: &F,
    sort_part: &S,
) {
    if is_serial(items) {
        return sort_part(items);
    }
    if !presorted::finish(items, is_less, |a, b| !is_less(a, b)) {
        let grain = Grain::adaptive(items.len()).at_least(MIN_PART);
        let all = Unsorted { items, tries: LOPSIDED_LIMIT, is_less, sort_part };
        split_each(all, &grain, |part| sort_part(part.items));
    }
}

struct Unsorted<'a, T, F, S> {
    items: &'a mut [T],
    /// Lopsided partitions left. At zero the piece is not divided further.
    tries: u8,
    is_less: &'a F,
    sort_part: &'a S,
}

impl<T: Send, F: Fn(&T, &T) -> bool + Sync, S: Fn(&mut [T]) + Sync> Piece
    for Unsorted<'_, T, F, S>
{
    fn size(&self) -> usize {
        if self.tries == 0 { 0 } else { self.items.len() }
    }

    fn divide(self, _: usize) -> (Self, Self) {
        let Self { items, tries, is_less, sort_part } = self;
        let piece = |items, tries| Self { items, tries, is_less, sort_part };
        // Mostly this fails at once, or finds that all the items are equal.
        if presorted::finish(items, is_less, |a, b| !is_less(a, b)) {
            return (piece(&mut [], 0), piece(&mut [], 0));
        }

        let len = items.len();
        let sample = gather_sample(items);
        sort_part(sample);
        let median = sample.len() / 2;
        let pivot_is_lowest = !is_less(&sample[0], &sample[median]);
        items.swap(0, median);
        let (pivot, rest) = items.split_first_mut().expect("longer than its sample");
        let low_len = if pivot_is_lowest {
            partition(rest, |item| !is_less(pivot, item))
        } else {
            partition(rest, |item| is_less(item, pivot))
        };
        items.swap(0, low_len);

        let (low, rest) = items.split_at_mut(low_len);
        let high = &mut rest[1..];
        let tries = tries - u8::from(low.len().min(high.len()) < len / LOPSIDED_RATIO);
        // Nearly everything up to the lowest pivot equals it, and std sorts that in linear time.
        let low_tries = if pivot_is_lowest { 0 } else { tries };
        (piece(low, low_tries), piece(high, tries))
    }
}

/// Moves random items to the front. Their median halves the slice closely, whatever its pattern.
fn gather_sample<T>(items: &mut [T]) -> &mut [T] {
    let len = items.len();
    let sample_len = len.isqrt() / 2;
    // Seeded, so that equal inputs get equal pivots.
    let mut random = fastrand::Rng::with_seed(len as u64);
    for index in 0..sample_len {
        items.swap(index, random.usize(index..len));
    }
    &mut items[..sample_len]
}

/// Moves the items that are low to the front, and counts them.
fn partition<T>(items: &mut [T], is_low: impl Fn(&T) -> bool) -> usize {
    let mut low_len = 0;
    if size_of::<T>() <= MAX_BRANCHLESS_SIZE {
        for index in 0..items.len() {
            let is_low = is_low(&items[index]);
            items.swap(low_len, index);
            low_len += usize::from(is_low);
        }
        return low_len;
    }
    let mut unseen = items.iter_mut();
    while let Some(item) = unseen.next() {
        if !is_low(item) {
            let Some(low) = unseen.rfind(|item| is_low(item)) else {
                break;
            };
            std::mem::swap(item, low);
        }
        low_len += 1;
    }
    low_len
}
