//! The sorts agree with std's, and lose no item whatever the comparison does.

use std::cell::Cell;
use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use tines::par;

use crate::support::{fail, fails, on_each_pool, on_pool};

/// Long enough for two levels of merging on a pool of 8.
const LONG: usize = 17_003;
/// Long enough to be divided.
const MEDIUM: usize = 5001;

fn patterns(len: usize, rng: &mut Rng) -> Vec<Vec<usize>> {
    let of = |key: &mut dyn FnMut(usize) -> usize| (0..len).map(key).collect();
    let odd_one = rng.usize(..=len);
    vec![
        of(&mut |_| rng.usize(..)),
        of(&mut |_| rng.usize(..2)),
        of(&mut |_| rng.usize(..16)),
        of(&mut |_| if rng.u8(..) < 250 { 500 } else { rng.usize(..1000) }),
        of(&mut |_| 7),
        of(&mut |n| n),
        of(&mut |n| len - n),
        of(&mut |n| (len - n) / 3),
        of(&mut |n| n.min(len - n)),
        of(&mut |n| n % 1000),
        of(&mut |n| if n == odd_one { len / 2 } else { n }),
    ]
}

type Compare<'a, T> = &'a (dyn Fn(&T, &T) -> Ordering + Sync);
type Sort<T> = fn(&mut [T], Compare<'_, T>);

fn both_sorts<T: Send>() -> [Sort<T>; 2] {
    [|items, by| par::sort_by(items, by), |items, by| par::sort_unstable_by(items, by)]
}

#[test]
fn every_pattern_sorts_and_the_stable_sort_keeps_equal_items_in_order() {
    on_each_pool(|rng| {
        for len in [0, 1, 2, 100, 4097, LONG] {
            for mut keys in patterns(len, rng) {
                let mut pairs: Vec<_> = keys.iter().copied().zip(0..).collect();
                let mut expected = pairs.clone();
                expected.sort();
                par::sort_by_key(&mut pairs, |pair| pair.0);
                assert!(pairs == expected);
                par::sort_unstable(&mut keys);
                assert!(keys.iter().eq(expected.iter().map(|pair| &pair.0)));
            }
        }
    });
}

#[test]
fn all_six_sort_strings() {
    on_each_pool(|rng| {
        let words: Vec<_> = (0..MEDIUM).map(|_| rng.u16(..).to_string()).collect();
        let mut expected = words.clone();
        expected.sort();
        let sorts: [fn(&mut [String]); 6] = [
            par::sort,
            |words| par::sort_by(words, String::cmp),
            |words| par::sort_by_key(words, String::clone),
            par::sort_unstable,
            |words| par::sort_unstable_by(words, String::cmp),
            |words| par::sort_unstable_by_key(words, String::clone),
        ];
        for sort in sorts {
            let mut words = words.clone();
            sort(&mut words);
            assert!(words == expected);
        }
    });
}

#[test]
fn large_and_over_aligned_items_sort() {
    #[derive(Clone, PartialEq)]
    #[repr(align(256))]
    struct Wide(usize);

    on_pool(2, || {
        for keys in patterns(MEDIUM, &mut Rng::with_seed(1)) {
            let items: Vec<_> = keys.into_iter().map(Wide).collect();
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            for sort in both_sorts::<Wide>() {
                let mut items = items.clone();
                sort(&mut items, &|a, b| a.0.cmp(&b.0));
                assert!(items == expected);
            }
        }
    });
}

#[test]
fn one_pair_out_of_order_is_noticed_at_any_cut() {
    on_pool(2, || {
        for len in [16_384, 16_385] {
            let cuts = (1..8).flat_map(|eighth| eighth * 2048 - 1..=eighth * 2048 + 2);
            for cut in cuts.chain([1, 8, 9, len - 1]) {
                for mut items in [Vec::from_iter(0..len), Vec::from_iter((0..len).rev())] {
                    items.swap(cut - 1, cut);
                    par::sort(&mut items);
                    assert!(items.into_iter().eq(0..len), "cut {cut} of {len}");
                }
            }
        }
    });
}

/// Owns memory, is not `Sync`, and counts the comparisons that it takes part in.
struct Probe {
    key: usize,
    id: Box<usize>,
    compared: Cell<usize>,
}

/// Sorts probes by `compare`, which is also told how many comparisons came before, and checks that
/// no probe and no count was lost. Returns the number of comparisons and how the sort ended.
fn sort_probes(
    sort: Sort<Probe>,
    keys: &[usize],
    compare: impl Fn(usize, usize, usize) -> Ordering + Sync,
) -> (usize, std::thread::Result<()>) {
    let probe = |(id, &key)| Probe { key, id: Box::new(id), compared: Cell::new(0) };
    let mut probes: Vec<_> = keys.iter().enumerate().map(probe).collect();
    let calls = AtomicUsize::new(0);
    let counting = |a: &Probe, b: &Probe| {
        a.compared.update(|count| count + 1);
        b.compared.update(|count| count + 1);
        compare(calls.fetch_add(1, Relaxed), a.key, b.key)
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| sort(&mut probes, &counting)));
    let mut seen = vec![false; keys.len()];
    probes.iter().for_each(|probe| seen[*probe.id] = true);
    assert!(!seen.contains(&false), "an item was lost");
    let counted: usize = probes.iter().map(|probe| probe.compared.get()).sum();
    // std's sorts may discard a copy that they compared when they panic.
    assert!(outcome.is_err() || counted == 2 * calls.load(Relaxed), "a change to an item was lost");
    (calls.into_inner(), outcome)
}

#[test]
fn a_comparison_that_panics_loses_and_duplicates_no_item() {
    on_each_pool(|rng| {
        let keys: Vec<_> = (0..MEDIUM).map(|_| rng.usize(..)).collect();
        for sort in both_sorts() {
            let (calls, outcome) = sort_probes(sort, &keys, |_, a, b| a.cmp(&b));
            assert!(outcome.is_ok());
            // The first comparisons partition and the last ones merge.
            for percent in [0, 1, 5, 50, 85, 88, 91, 94, 97, 99] {
                let fatal = calls * percent / 100;
                let compare = |call, a: usize, b| if call == fatal { fail() } else { a.cmp(&b) };
                let (_, outcome) = sort_probes(sort, &keys, compare);
                assert!(fails(|| outcome.map_err(std::panic::resume_unwind)));
            }
        }
    });
}

#[test]
fn a_comparison_that_is_no_order_loses_and_duplicates_no_item() {
    fn coin(call: usize) -> Ordering {
        Rng::with_seed(call as u64).i8(-1..=1).cmp(&0)
    }
    let comparisons: [fn(usize, usize, usize) -> Ordering; 5] = [
        |_, _, _| Ordering::Less,
        |call, _, _| coin(call),
        |_, a, b| ((a % 3 + 4 - b % 3) % 3).cmp(&1),
        |call, a, b| if call % 1000 == 999 { b.cmp(&a) } else { a.cmp(&b) },
        // Lets std sort the runs in peace, and lies to the merges.
        |call, a, b| if a * 4 / LONG == b * 4 / LONG { a.cmp(&b) } else { coin(call) },
    ];
    for parallelism in [2, 8] {
        on_pool(parallelism, move || {
            for (sort, compare) in
                both_sorts().into_iter().flat_map(|s| comparisons.map(|c| (s, c)))
            {
                let (calls, _) =
                    sort_probes(sort, &Vec::from_iter((0..LONG).map(|n| n ^ 1)), compare);
                assert!(calls < 100 * LONG, "{calls} comparisons");
            }
        });
    }
}

#[test]
fn an_adversary_cannot_make_the_unstable_sort_quadratic() {
    // Gives an item its value as late as possible, so that each pivot turns out to be low.
    const UNDECIDED: usize = usize::MAX;
    on_pool(2, || {
        let mut values = vec![UNDECIDED; LONG];
        // Neither ascending nor descending, or one pass would do.
        values[..3].copy_from_slice(&[1, 0, 2]);
        let state = Mutex::new((values, 3, 0));
        let mut items = Vec::from_iter(0..LONG);
        par::sort_unstable_by(&mut items, |&a, &b| {
            let (values, decided, calls) = &mut *state.lock().unwrap();
            *calls += 1;
            if values[a] == UNDECIDED && values[b] == UNDECIDED {
                values[b] = *decided;
                *decided += 1;
            }
            values[a].cmp(&values[b])
        });
        let (values, _, calls) = state.into_inner().unwrap();
        assert!(items.is_sorted_by_key(|&item| values[item]));
        assert!(calls < 100 * LONG, "{calls} comparisons");
    });
}
