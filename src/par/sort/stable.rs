//! A merge sort that goes four ways at a time, so that items end where they began.

use std::mem::MaybeUninit;

use super::{MIN_PART, is_serial, presorted};
use crate::par::grain::Grain;
use crate::par::split::{Piece, split_each};
use crate::par::{chunks_mut, for_each};
use crate::raw::merge::{Merge, merge_four};
use crate::scheduler::global;

/// The fewest runs for each worker. More would balance better, but std sorts faster than we merge.
const RUNS_PER_WORKER: usize = 2;

/// Items in one part of a merge. Small parts are often in order already, and are then just copied.
const MERGE_PART: usize = 4096;

pub(super) fn sort<T: Send>(
    items: &mut [T],
    is_less: &(impl Fn(&T, &T) -> bool + Sync),
    sort_part: &(impl Fn(&mut [T]) + Sync),
) {
    if is_serial(items) {
        return sort_part(items);
    }
    // Reversing equal neighbours would not be stable.
    if !presorted::finish(items, is_less, |a, b| is_less(b, a)) {
        let mut scratch = Box::new_uninit_slice(items.len());
        let runs = RUNS_PER_WORKER * global::parallelism();
        sort_in_runs(items, &mut scratch, runs, is_less, sort_part);
    }
}

fn sort_in_runs<T: Send>(
    items: &mut [T],
    scratch: &mut [MaybeUninit<T>],
    runs: usize,
    is_less: &(impl Fn(&T, &T) -> bool + Sync),
    sort_part: &(impl Fn(&mut [T]) + Sync),
) {
    if runs == 1 || items.len() <= 2 * MIN_PART {
        return sort_part(items);
    }
    let run_len = items.len().div_ceil(4);
    let quarters = (chunks_mut(items, run_len), chunks_mut(scratch, run_len));
    for_each(quarters, |(items, scratch)| {
        sort_in_runs(items, scratch, runs.div_ceil(4), is_less, sort_part);
    });
    let mut seams = (1..4).map(|run| run * run_len);
    if seams.any(|seam| is_less(&items[seam], &items[seam - 1])) {
        merge_four(items, scratch, run_len, |merge| {
            let grain = Grain::fixed(MERGE_PART);
            split_each(Merging { merge, is_less }, &grain, |part| part.merge.run(is_less));
        });
    }
}

struct Merging<'a, T, F> {
    merge: Merge<'a, T>,
    is_less: &'a F,
}

impl<T: Send, F: Fn(&T, &T) -> bool + Sync> Piece for Merging<'_, T, F> {
    fn size(&self) -> usize {
        let (left, right) = self.merge.runs();
        left.len() + right.len()
    }

    /// Cuts the longer run in the middle, so both pieces shrink whatever the comparison says.
    fn divide(self, _: usize) -> (Self, Self) {
        let Self { merge, is_less } = self;
        let (left, right) = merge.runs();
        let (from_left, from_right) = if left.len() >= right.len() {
            let cut = left.len() / 2;
            (cut, right.partition_point(|item| is_less(item, &left[cut])))
        } else {
            let cut = right.len() / 2;
            (left.partition_point(|item| !is_less(&right[cut], item)), cut)
        };
        let (low, high) = merge.split_after(from_left, from_right);
        let merging = |merge| Self { merge, is_less };
        (merging(low), merging(high))
    }
}
