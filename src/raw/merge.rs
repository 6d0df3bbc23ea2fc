//! Merges sorted runs through scratch memory, in pieces that may run on different threads.
//!
//! A merge makes bitwise copies and leaves its input whole. The output takes over only once every
//! piece has finished, so a panic loses nothing. No item is compared after it has been copied, so
//! the copy has whatever a comparison changed through a `Cell`. No bound depends on the comparison
//! being consistent.

use std::hint::select_unpredictable;
use std::mem::{self, MaybeUninit};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice};

/// Merges the four sorted runs that `items.chunks(run_len)` yields.
///
/// `drive` must run every piece of the merge that it is given, or this panics. After any panic
/// `items` holds each of its items once.
pub(crate) fn merge_four<T>(
    items: &mut [T],
    scratch: &mut [MaybeUninit<T>],
    run_len: usize,
    drive: impl Fn(Merge<'_, T>),
) {
    assert_eq!(items.len(), scratch.len());
    let half = 2 * run_len;
    let (front, back) = items.split_at_mut(half);
    let (front_scratch, back_scratch) = scratch.split_at_mut(half);
    merge_two(front, run_len, front_scratch, &drive);
    merge_two(back, run_len, back_scratch, &drive);

    // SAFETY: both merges finished, so `scratch` holds a copy of each item. Those copies are now
    // the real items, and the guard or the last merge moves every one of them back.
    let guard = unsafe {
        MoveBack {
            from: &mut *(ptr::from_mut(scratch) as *mut [T]),
            to: &mut *(ptr::from_mut(items) as *mut [MaybeUninit<T>]),
        }
    };
    merge_two(guard.from, half, guard.to, &drive);
    mem::forget(guard);
}

/// Returns only if `output` has received one copy of each item of `input`.
fn merge_two<T>(
    input: &mut [T],
    middle: usize,
    output: &mut [MaybeUninit<T>],
    drive: &impl Fn(Merge<'_, T>),
) {
    let len = input.len();
    assert_eq!(len, output.len());
    let (left, right) = input.split_at_mut(middle);
    let mut written = AtomicUsize::new(0);
    drive(Merge { left, right, output, written: &written });
    assert_eq!(*written.get_mut(), len, "a piece of a merge did not run");
}

struct MoveBack<'a, T> {
    from: &'a mut [T],
    to: &'a mut [MaybeUninit<T>],
}

impl<T> Drop for MoveBack<'_, T> {
    fn drop(&mut self) {
        copy(self.from, self.to);
    }
}

/// The copies own nothing until somebody assumes them to be initialised.
fn copy<T>(from: &[T], to: &mut [MaybeUninit<T>]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: the slices are equally long and, as one is exclusive, apart.
    unsafe { ptr::copy_nonoverlapping(from.as_ptr(), to.as_mut_ptr().cast(), from.len()) };
}

fn copy_one<T>(from: &T, to: &mut MaybeUninit<T>) {
    copy(slice::from_ref(from), slice::from_mut(to));
}

/// Two sorted runs, and a place exactly as long as both. Of equal items, `left`'s go first.
pub(crate) struct Merge<'a, T> {
    // Exclusive, so that `T` need not be `Sync`.
    left: &'a mut [T],
    right: &'a mut [T],
    output: &'a mut [MaybeUninit<T>],
    written: &'a AtomicUsize,
}

impl<T> Merge<'_, T> {
    pub(crate) fn runs(&self) -> (&[T], &[T]) {
        (self.left, self.right)
    }

    /// Splits off a merge of the first `left` and `right` items of the two runs.
    pub(crate) fn split_after(self, left: usize, right: usize) -> (Self, Self) {
        let outputs = self.output.split_at_mut(left + right);
        let lefts = self.left.split_at_mut(left);
        let rights = self.right.split_at_mut(right);
        let merge = |left, right, output| Merge { left, right, output, written: self.written };
        (merge(lefts.0, rights.0, outputs.0), merge(lefts.1, rights.1, outputs.1))
    }

    pub(crate) fn run(self, is_less: &impl Fn(&T, &T) -> bool) {
        let len = self.output.len();
        let (mut left, mut right, mut output) = (&*self.left, &*self.right, self.output);
        while let (Some(left_last), Some(right_first)) = (left.last(), right.first())
            && is_less(right_first, left_last)
        {
            if left.len().min(right.len()) >= 2 {
                merge_ends(&mut left, &mut right, &mut output, is_less);
                continue;
            }
            // One run is down to a single item: search for its place.
            let (from_left, from_right) = match left {
                [only] => (0, right.partition_point(|item| is_less(item, only))),
                _ => (left.partition_point(|item| !is_less(right_first, item)), 1),
            };
            for (run, count) in [(&mut left, from_left), (&mut right, from_right)] {
                let items = run.split_off(..count).expect("found within the run");
                copy(items, output.split_off_mut(..count).expect("fits"));
            }
            break;
        }
        let (front, back) = output.split_at_mut(left.len());
        copy(left, front);
        copy(right, back);
        self.written.fetch_add(len, Ordering::Relaxed);
    }
}

/// Merges from the front and the back at once, which gives the processor two independent chains
/// of work, and leaves in the three slices what remains in the middle.
#[inline]
fn merge_ends<T>(
    left: &mut &[T],
    right: &mut &[T],
    output: &mut &mut [MaybeUninit<T>],
    is_less: &impl Fn(&T, &T) -> bool,
) {
    // Each step takes at most two items from a run, so neither can run out.
    let steps = left.len().min(right.len()) / 2;
    let (mut lefts, mut rights) = (0..left.len(), 0..right.len());
    let (front, rest) = mem::take(output).split_at_mut(steps);
    let (middle, back) = rest.split_at_mut(rest.len() - steps);
    for (low, high) in front.iter_mut().zip(back.iter_mut().rev()) {
        // SAFETY: by the choice of `steps`, both ranges still hold two indices or more.
        let (l, r) =
            unsafe { (left.get_unchecked(lefts.start), right.get_unchecked(rights.start)) };
        let right_is_lower = is_less(r, l);
        copy_one(select_unpredictable(right_is_lower, r, l), low);
        rights.start += usize::from(right_is_lower);
        lefts.start += usize::from(!right_is_lower);

        // SAFETY: both ranges still hold an index.
        let (l, r) =
            unsafe { (left.get_unchecked(lefts.end - 1), right.get_unchecked(rights.end - 1)) };
        let left_is_higher = is_less(r, l);
        copy_one(select_unpredictable(left_is_higher, l, r), high);
        lefts.end -= usize::from(left_is_higher);
        rights.end -= usize::from(!left_is_higher);
    }
    (*left, *right, *output) = (&left[lefts], &right[rights], middle);
}
