//! Every source yields what its serial iterator does.

use std::fmt::Debug;
use std::ops::Range;
use std::panic::catch_unwind;

use tines::par::{self, IntoSource, Source};

use crate::support::{LENGTHS, Ledger, on_each_pool};

#[track_caller]
fn yields<S: IntoSource<Item: Send + PartialEq + Debug>>(
    source: S,
    expected: impl IntoIterator<Item = S::Item>,
) {
    assert_eq!(par::collect(source, |part| part), Vec::from_iter(expected));
}

#[test]
fn slices_and_vectors_yield_their_items_in_order() {
    on_each_pool(|_| {
        for len in LENGTHS {
            let items: Vec<_> = (0..len).collect();
            let (mut ours, mut theirs) = (items.clone(), items.clone());
            yields(&items, &items);
            yields(&items[..], &items);
            yields(items.iter(), &items);
            yields(&mut ours, &mut theirs);
            yields(&mut ours[..], &mut theirs);
            yields(ours.iter_mut(), &mut theirs);
            yields(ours, theirs);
        }
        yields([1, 2, 3], [1, 2, 3]);
        yields(&[1, 2, 3], &[1, 2, 3]);
        yields(&mut [1, 2, 3], &mut [1, 2, 3]);
    });
}

#[test]
fn boxed_and_shared_slices_yield_their_items_in_order() {
    on_each_pool(|_| {
        for len in LENGTHS {
            let (mut boxed, mut expected) = (Box::<[_]>::from_iter(0..len), Vec::from_iter(0..len));
            yields(&boxed, &expected);
            yields(&std::sync::Arc::<[_]>::from(&boxed[..]), &expected);
            yields(&mut boxed, &mut expected);
            yields(boxed, expected);
        }
    });
}

#[test]
fn enumerate_counts_from_start_of_source() {
    on_each_pool(|_| {
        for len in LENGTHS {
            let items: Vec<_> = (0..len).rev().collect();
            yields(par::enumerate(&items), items.iter().enumerate());
            yields(par::enumerate(items.chunks(3)), items.chunks(3).enumerate());
            let odd =
                par::collect(par::enumerate(&items), |part| part.filter(|(_, n)| *n % 2 == 1));
            assert!(odd.into_iter().eq(items.iter().enumerate().filter(|(_, n)| *n % 2 == 1)));
        }
        let found = par::find_first(par::enumerate(5..=u128::MAX), |(_, n)| *n == 1000);
        assert_eq!(found, Some((995, 1000)));
    });
}

#[test]
fn triple_ends_with_shortest_side() {
    on_each_pool(|rng| {
        for len in LENGTHS {
            let (ledger, mut sums, other_len) =
                (Ledger::default(), vec![0; len], rng.usize(..=2 * len));
            yields((0..len, 0..other_len, 0..len + 1), (0..len.min(other_len)).map(|n| (n, n, n)));
            par::for_each((&mut sums, ledger.items(len + 2), 1..len + 9), |(sum, item, n)| {
                *sum = item.value + n;
            });
            assert!(sums.into_iter().eq((0..len).map(|n| 2 * n + 1)));
        }
    });
}

#[test]
fn max_part_len_applies_through_other_sources() {
    fn find_longest_part(source: impl IntoSource) -> usize {
        par::reduce(source, Iterator::count, usize::max)
    }
    on_each_pool(|_| {
        let source = || par::with_max_part_len(0..20_000, 3);
        yields(source(), 0..20_000);
        assert_eq!(find_longest_part(source()), 3);
        assert_eq!(find_longest_part(par::enumerate(source())), 3);
        assert_eq!(find_longest_part((0..20_000, source(), 0..20_000)), 3);
        assert_eq!(find_longest_part(par::with_max_part_len(source(), 100)), 3);
        assert_eq!(par::reduce_fixed(source(), Iterator::count, usize::max), 3);
        assert!(tines::block_on(par::reduce_async(source(), Iterator::count, usize::max)) <= 3);
    });
}

#[test]
#[should_panic(expected = "`max_len` must be at least 1")]
fn max_part_len_of_zero_panics() {
    par::with_max_part_len(0..1, 0);
}

#[test]
fn chunks_match_those_of_std() {
    on_each_pool(|_| {
        for (len, size) in [(0, 1), (1, 1), (5, 7), (7, 7), (1000, 1), (1000, 7), (9, usize::MAX)] {
            let items: Vec<_> = (0..len).collect();
            let (mut ours, mut theirs) = (items.clone(), items.clone());
            yields(par::chunks(&items, size), items.chunks(size));
            yields(items.chunks(size), items.chunks(size));
            yields(items.chunks_exact(size), items.chunks_exact(size));
            yields(items.windows(size), items.windows(size));
            yields(par::chunks_mut(&mut ours, size), theirs.chunks_mut(size));
            yields(ours.chunks_mut(size), theirs.chunks_mut(size));
            yields(ours.chunks_exact_mut(size), theirs.chunks_exact_mut(size));
        }
    });
}

#[test]
#[should_panic(expected = "chunk size must be non-zero")]
fn chunks_of_no_items_are_refused() {
    par::chunks_mut(&mut [1], 0);
}

#[test]
fn ranges_reach_both_limits_of_each_integer() {
    macro_rules! check {
        ($($int:ident)*) => {$(
            for len in [0, 1, 2, 100] {
                let (top, bottom) = ($int::MAX - len, $int::MIN + len);
                yields(top..$int::MAX, top..$int::MAX);
                yields(top..=$int::MAX, top..=$int::MAX);
                yields($int::MIN..bottom, $int::MIN..bottom);
                yields($int::MIN..=bottom, $int::MIN..=bottom);
                yields(top..bottom, top..bottom);
                yields(top..=bottom, top..=bottom);
            }
        )*};
    }
    on_each_pool(|_| {
        check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
        yields(i8::MIN..=i8::MAX, i8::MIN..=i8::MAX);
        yields(i16::MIN..i16::MAX, i16::MIN..i16::MAX);
    });
}

#[test]
fn an_inclusive_range_splits_at_every_position() {
    for count in 0..=256 {
        let (left, right) = (0..=u8::MAX).split_after(count);
        assert_eq!((left.length(), right.length()), (count, 256 - count));
        assert!(left.chain(right).eq(0..=u8::MAX));
    }
    let mut exhausted = 1..=1;
    exhausted.next();
    assert_eq!(exhausted.length(), 0);
}

#[test]
fn a_range_of_more_items_than_usize_counts_is_tiled_exactly() {
    on_each_pool(|_| {
        let join = |a: (u128, u128), b: (u128, u128)| {
            assert_eq!(a.1 + 1, b.0);
            (a.0, b.1)
        };
        let last = 3 * usize::MAX as u128;
        assert_eq!(par::reduce(0..=last, |part| part.into_inner().into_inner(), join), (0, last));
        let bounds =
            par::reduce(0..=u64::MAX, |part| part.into_inner().into_inner(), |a, b| (a.0, b.1));
        assert_eq!(bounds, (0, u64::MAX));
    });
}

#[test]
fn a_pair_ends_with_its_shorter_side_and_drops_the_rest() {
    on_each_pool(|rng| {
        for len in LENGTHS {
            let other = rng.usize(..=2 * len);
            yields(((0..len, 5..other), 0..=u64::MAX), (0..len).zip(5..other).zip(0..));
            let ledger = Ledger::default();
            let pairs = par::collect((ledger.items(len), 0..other), |part| part);
            assert_eq!(pairs.len(), len.min(other));
            assert!(pairs.iter().all(|(item, index)| item.value == *index));
        }
    });
}

#[test]
fn parts_of_a_vector_may_outlive_the_call() {
    on_each_pool(|_| {
        let ledger = Ledger::default();
        let mut parts = par::collect(ledger.items(1000), |part| [part]);
        assert_eq!(parts.iter().map(ExactSizeIterator::len).sum::<usize>(), 1000);
        let mut last = parts.pop().unwrap();
        drop(parts);
        assert_eq!(last.next_back().unwrap().value, 999);
    });
}

/// A source that claims `claimed` items and yields `scale` halves of an item for each.
struct Liar {
    claimed: Range<usize>,
    scale: usize,
}

/// Promises `promised` items, whatever it yields.
struct Promise<I> {
    items: I,
    promised: usize,
}

impl<I: Iterator> Iterator for Promise<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.items.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.promised, Some(self.promised))
    }
}

impl IntoIterator for Liar {
    type Item = usize;
    type IntoIter = Promise<Range<usize>>;

    fn into_iter(self) -> Self::IntoIter {
        let Self { claimed, scale } = self;
        Promise {
            items: claimed.start * scale / 2..claimed.end * scale / 2,
            promised: claimed.len(),
        }
    }
}

impl Source for Liar {
    fn length(&self) -> usize {
        self.claimed.len()
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        let Self { claimed, scale } = self;
        let (left, right) = claimed.split_after(count);
        (Self { claimed: left, scale }, Self { claimed: right, scale })
    }
}

#[test]
fn collect_keeps_what_a_source_yields_whatever_it_claims() {
    on_each_pool(|_| {
        for (len, scale) in LENGTHS.into_iter().zip((0..5).cycle()) {
            let (ledger, claimed) = (Ledger::default(), 0..len);
            let items = par::collect(Liar { claimed, scale }, |part| part.map(|n| ledger.item(n)));
            assert!(items.iter().map(|item| item.value).eq(0..len * scale / 2));
        }
    });
}

#[test]
fn a_source_that_does_not_shrink_is_refused() {
    struct Stubborn;

    impl IntoIterator for Stubborn {
        type Item = u8;
        type IntoIter = Range<u8>;

        fn into_iter(self) -> Range<u8> {
            0..100
        }
    }

    impl Source for Stubborn {
        fn length(&self) -> usize {
            100
        }

        fn split_after(self, _: usize) -> (Self, Self) {
            (Self, Self)
        }
    }

    on_each_pool(|_| {
        let payload = catch_unwind(|| par::collect(Stubborn, |part| part)).unwrap_err();
        assert!(payload.downcast_ref::<&str>().unwrap().contains("wrong lengths"));
    });
}
