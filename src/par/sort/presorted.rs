//! Linear-time handling of a slice that is already in order, or in reverse order.

use std::mem;

use super::MIN_PART;
use crate::par::grain::Grain;
use crate::par::split::{Piece, split_each};

/// Pairs tested for each branch. A loop of one compare and one branch is limited by its branches.
const PAIRS_PER_BRANCH: usize = 8;

/// Sorts `items` and returns true if they ascend, or if each neighbouring pair `descends`.
pub(super) fn finish<T: Send>(
    items: &mut [T],
    is_less: &(impl Fn(&T, &T) -> bool + Sync),
    descends: impl Fn(&T, &T) -> bool + Sync,
) -> bool {
    let [first, .., last] = &*items else {
        return true;
    };
    if !is_less(last, first) {
        return all_neighbours(items, |a, b| !is_less(b, a));
    }
    let is_reversed = all_neighbours(items, descends);
    if is_reversed {
        let grain = Grain::adaptive(items.len() / 2).at_least(MIN_PART);
        let all = Mirrored::new(items, &|_: &[T]| ());
        split_each(all, &grain, |part| swap_mirrored(part.front, part.back));
    }
    is_reversed
}

/// Splits as reversing does, so that a thread tends to reverse the items that it has in its cache.
fn all_neighbours<T: Send>(items: &mut [T], holds: impl Fn(&T, &T) -> bool + Sync) -> bool {
    let grain = &Grain::adaptive(items.len() / 2).at_least(MIN_PART);
    let check = |items: &[T]| {
        if !grain.is_stopped() && !holds_throughout(items, &holds) {
            grain.stop();
        }
    };
    split_each(Mirrored::new(items, &check), grain, |part| {
        check(part.front);
        check(part.back);
    });
    !grain.is_stopped()
}

fn holds_throughout<T>(mut items: &[T], holds: &impl Fn(&T, &T) -> bool) -> bool {
    while let Some(block) = items.first_chunk::<{ PAIRS_PER_BRANCH + 1 }>() {
        if !block.windows(2).fold(true, |all, pair| all & holds(&pair[0], &pair[1])) {
            return false;
        }
        items = &items[PAIRS_PER_BRANCH..];
    }
    items.is_sorted_by(|a, b| holds(a, b))
}

/// As parameters, the slices are known not to overlap, which lets the loop vectorise.
fn swap_mirrored<T>(front: &mut [T], back: &mut [T]) {
    let len = front.len();
    let back = &mut back[..len];
    for index in 0..len {
        mem::swap(&mut front[index], &mut back[len - 1 - index]);
    }
}

/// Two equally long slices, where the start of one pairs with the end of the other.
struct Mirrored<'a, T, F> {
    front: &'a mut [T],
    back: &'a mut [T],
    /// Sees the items round each cut before the fork, so that no two threads share an item.
    at_cut: &'a F,
}

impl<'a, T, F: Fn(&[T])> Mirrored<'a, T, F> {
    /// Takes two items or more, and leaves out the middle one of an odd number.
    fn new(items: &'a mut [T], at_cut: &'a F) -> Self {
        let half = items.len() / 2;
        at_cut(&items[half - 1..=items.len() - half]);
        let (front, rest) = items.split_at_mut(half);
        let (_middle, back) = rest.split_at_mut(rest.len() - half);
        Self { front, back, at_cut }
    }
}

impl<T: Send, F: Fn(&[T]) + Sync> Piece for Mirrored<'_, T, F> {
    fn size(&self) -> usize {
        self.front.len()
    }

    fn divide(self, count: usize) -> (Self, Self) {
        let Self { front, back, at_cut } = self;
        let [(outer_front, inner_front), (inner_back, outer_back)] =
            [(count, front), (back.len() - count, back)].map(|(cut, items)| {
                at_cut(&items[cut - 1..=cut]);
                items.split_at_mut(cut)
            });
        let mirrored = |front, back| Self { front, back, at_cut };
        (mirrored(outer_front, outer_back), mirrored(inner_front, inner_back))
    }
}
