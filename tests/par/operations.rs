//! Each operation gives what its serial counterpart does, and drops each item once.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tines::par::{self, Part};

use crate::common::{NEGATIVE_CHECK_DELAY, build_pool, wait_until};
use crate::support::{ForceSteal, LENGTHS, Ledger, fail, fails, on_each_pool, on_pool};

/// Associative, and fails unless it is given neighbours in order.
fn adjoin(earlier: &Range<usize>, later: &Range<usize>) -> Range<usize> {
    assert_eq!(earlier.end, later.start);
    earlier.start..later.end
}

#[test]
fn reduce_combines_neighbours_in_order() {
    on_each_pool(|_| {
        for len in LENGTHS {
            let steal = ForceSteal::default();
            let fold = |part: Part<Range<usize>>| {
                let part = part.into_inner();
                assert_eq!(part.is_empty(), len == 0);
                if len > 1 {
                    steal.meet();
                }
                part
            };
            assert_eq!(par::reduce(0..len, fold, |a, b| adjoin(&a, &b)), 0..len);
            assert_eq!(par::reduce_fixed(0..len, fold, |a, b| adjoin(&a, &b)), 0..len);
        }
    });
}

#[test]
fn an_empty_source_is_one_empty_part() {
    on_each_pool(|_| {
        let sizes = par::reduce(0..0, |part| vec![part.count()], |_, _| unreachable!());
        assert_eq!(sizes, [0]);
        assert_eq!(par::collect(0..0, |part| [part.count()]), [0]);
    });
}

#[test]
fn a_fixed_split_is_the_same_on_every_pool() {
    fn shape_and_sum(parallelism: usize) -> (String, u64) {
        let pool = build_pool(parallelism);
        let steal = ForceSteal::default();
        let fold = |part: Part<Range<u32>>| {
            steal.meet();
            (format!("{part:?}"), part.map(|n| 1.0 / f64::from(n)).sum::<f64>())
        };
        let combine =
            |a: (String, f64), b: (String, f64)| (format!("({} {})", a.0, b.0), a.1 + b.1);
        let (shape, sum) = pool.install(|| par::reduce_fixed(1..50_000, fold, combine));
        (shape, sum.to_bits())
    }
    on_pool(1, || {
        let first = shape_and_sum(1);
        assert!([2, 3, 8].into_iter().all(|n| shape_and_sum(n) == first));
    });
}

#[test]
#[allow(clippy::map_flatten, reason = "`flatten` is under test")]
fn collect_matches_the_serial_adaptors() {
    on_each_pool(|rng| {
        for len in LENGTHS {
            let items: Vec<usize> = (0..len).map(|_| rng.usize(..1000)).collect();
            macro_rules! check {
                ($($adaptors:tt)*) => {
                    let expected: Vec<_> = items.iter().$($adaptors)*.collect();
                    assert_eq!(par::collect(&items, |part| part.$($adaptors)*), expected);
                };
            }
            check!(map(|n| n.to_string()));
            check!(filter(|n| *n % 3 == 0));
            check!(filter(|_| false));
            check!(copied().filter_map(|n| n.checked_sub(500)).inspect(|n| assert!(*n < 500)));
            check!(cloned().map(|n| 0..n % 3).flatten().fuse());
            check!(flat_map(|n| 0..n % 4));
            check!(flat_map(|n| [n, n]));
        }
    });
}

#[test]
fn collect_keeps_order_when_only_some_parts_keep_their_length() {
    on_each_pool(|rng| {
        for len in LENGTHS {
            let (ledger, gap) = (Ledger::default(), rng.usize(..=len));
            let kept = par::collect(ledger.items(len), |part| {
                Vec::from_iter(part.filter(|item| item.value != gap))
            });
            assert!(kept.iter().map(|item| item.value).eq((0..len).filter(|n| *n != gap)));
        }
    });
}

#[test]
fn collect_needs_no_memory_for_items_that_it_never_makes() {
    on_each_pool(|_| {
        let starts = par::collect(0..usize::MAX, |part| [part.start]);
        assert!(starts[0] == 0 && starts.is_sorted());
    });
}

#[test]
fn for_each_visits_each_item_once() {
    on_each_pool(|_| {
        for len in LENGTHS {
            let mut visits = vec![0; len];
            par::for_each(&mut visits, |count| *count += 1);
            let again = par::try_for_each(&mut visits, |count| {
                *count += 1;
                Ok::<(), ()>(())
            });
            assert_eq!((again, visits), (Ok(()), vec![2; len]));
        }
    });
}

#[test]
fn for_each_init_reuses_one_state_within_each_part() {
    on_each_pool(|_| {
        let (state_count, mut visits) = (AtomicUsize::new(0), vec![0; 100_000]);
        // `Rc` shows that the state need not be `Send`.
        let init = || (std::rc::Rc::new(state_count.fetch_add(1, SeqCst)), None);
        par::for_each_init(par::enumerate(&mut visits), init, |(_, previous), (index, count)| {
            assert!(previous.replace(index).is_none_or(|previous| previous + 1 == index));
            *count += 1;
        });
        assert!(visits.iter().all(|count| *count == 1));
        assert!(state_count.into_inner() < visits.len() / 4);
    });
}

#[test]
fn find_any_finds_the_only_match_and_drops_the_rest() {
    on_each_pool(|rng| {
        for len in LENGTHS {
            for expected in [0, rng.usize(..=len), len.saturating_sub(1), len] {
                let ledger = Ledger::default();
                let found = par::find_any(ledger.items(len), |item| item.value == expected);
                assert_eq!(found.map(|item| item.value), (expected < len).then_some(expected));
            }
        }
    });
}

#[test]
fn a_match_an_error_or_a_panic_ends_an_endless_search() {
    on_each_pool(|_| {
        let with_thief = |on_target: fn() -> Result<(), u8>| {
            let steal = ForceSteal::default();
            par::try_for_each(0..=u128::MAX, |n| {
                steal.meet();
                if n == 1000 { on_target() } else { Ok(()) }
            })
        };
        assert_eq!(with_thief(|| Err(7)), Err(7));
        assert!(fails(|| with_thief(|| fail())));
        assert_eq!(par::find_any(0..=u64::MAX, |n| *n == 1000), Some(1000));
    });
}

#[test]
fn an_error_is_returned_only_after_the_other_calls_have_ended() {
    for parallelism in [2, 8] {
        on_pool(parallelism, || {
            let (running, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
            let outcome = par::try_for_each(0..1000, |n| {
                if n == 0 {
                    wait_until(|| running.load(SeqCst) > 0);
                    failed.store(true, SeqCst);
                    return Err("first");
                }
                running.fetch_add(1, SeqCst);
                wait_until(|| failed.load(SeqCst));
                // Gives a caller that would not wait the time to return.
                std::thread::sleep(NEGATIVE_CHECK_DELAY);
                running.fetch_sub(1, SeqCst);
                Err("later")
            });
            assert_eq!((outcome, running.load(SeqCst)), (Err("first"), 0));
        });
    }
}

#[test]
fn a_panic_drops_each_input_and_output_once() {
    on_each_pool(|rng| {
        for len in LENGTHS.into_iter().skip(2) {
            let (ledger, culprit) = (Ledger::default(), rng.usize(..len));
            let steal = ForceSteal::default();
            let copy = |value| {
                if value == culprit {
                    fail();
                }
                ledger.item(value)
            };
            let items = || ledger.items(len);
            assert!(fails(|| par::collect(items(), |part| {
                steal.meet();
                part.map(|item| copy(item.value))
            })));
            assert!(fails(|| par::collect(items(), |part| part.filter_map(|item| {
                Some(copy(item.value)).filter(|item| item.value % 2 == 0)
            }))));
            assert!(fails(|| par::for_each(items(), |item| drop(copy(item.value)))));
            assert!(fails(|| par::reduce(items(), Vec::from_iter, |_, _| fail())));
            assert!(fails(|| par::prefix(&mut items(), |_, _| copy(culprit))));
        }
    });
}

#[test]
fn zero_sized_items_are_counted_and_dropped() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    struct Unit;
    impl Drop for Unit {
        fn drop(&mut self) {
            DROPS.fetch_add(1, SeqCst);
        }
    }
    on_each_pool(|_| {
        for len in LENGTHS {
            let units = par::collect(0..len, |part| part.map(|_| Unit));
            let mut units = par::collect(units, |part| part.filter(|_| true));
            par::sort_by(&mut units, |_, _| std::cmp::Ordering::Less);
            par::sort_unstable_by(&mut units, |_, _| std::cmp::Ordering::Less);
            assert_eq!(par::reduce(&units, Iterator::count, |a, b| a + b), len);
            assert_eq!(DROPS.load(SeqCst), 0);
            assert_eq!(par::find_any(units, |_| true).is_some(), len > 0);
            assert_eq!(DROPS.swap(0, SeqCst), len);
            par::prefix(&mut vec![(); len], |(), ()| ());
        }
    });
}

#[test]
fn prefix_combines_neighbours_in_order_at_most_twice_each() {
    on_each_pool(|_| {
        for len in LENGTHS {
            let mut spans: Vec<_> = (0..len).map(|n| n..n + 1).collect();
            let (steal, calls) = (ForceSteal::default(), AtomicUsize::new(0));
            par::prefix(&mut spans, |earlier, this| {
                if len >= 1000 && calls.fetch_add(1, SeqCst) < 2 {
                    steal.meet();
                }
                adjoin(earlier, this)
            });
            assert!(spans.into_iter().eq((1..=len).map(|end| 0..end)));
            assert!(calls.into_inner() <= 2 * len);
        }
    });
}

#[test]
fn prefix_drops_each_value_that_it_replaces() {
    on_each_pool(|_| {
        let ledger = Ledger::default();
        let mut items = ledger.items(5000);
        par::prefix(&mut items, |a, b| ledger.item(a.value + b.value));
        assert!(items.iter().map(|item| item.value).eq((0..5000).map(|n| n * (n + 1) / 2)));
    });
}

#[test]
fn operations_nest_under_a_lock() {
    on_each_pool(|_| {
        let total = Mutex::new(0);
        par::for_each(0..50_u64, |_| {
            let mut total = total.lock().unwrap();
            *total += par::reduce(0..20_000, Iterator::sum::<u64>, |a, b| a + b);
        });
        assert_eq!(total.into_inner().unwrap(), 50 * (0..20_000).sum::<u64>());
    });
}
