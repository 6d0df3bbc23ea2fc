//! An error, a match or a panic stops the items that have not started.

use tines::par;

use crate::common::{Counter, Flag, OnDrop};
use crate::support::{
    ForceSteal, LENGTHS, Ledger, fail, fails, on_each_pool, on_exact_threads, on_small_pools,
};

#[test]
fn try_collect_matches_serial_collect() {
    on_each_pool(|rng| {
        for len in LENGTHS {
            for error_count in [0, 1, 5] {
                let errors: Vec<_> = (0..error_count).map(|_| rng.usize(..=len)).collect();
                let check = |n| if errors.contains(&n) { Err(n) } else { Ok(n) };
                let ledger = Ledger::default();
                let actual = par::try_collect(ledger.items(len), |item| {
                    check(item.value).map(|n| ledger.item(n)).map_err(|n| ledger.item(n))
                });
                let actual =
                    actual.map(|items| Vec::from_iter(items.iter().map(|item| item.value)));
                assert_eq!(actual.map_err(|item| item.value), (0..len).map(check).collect());
            }
        }
    });
}

#[test]
fn try_collect_runs_no_item_after_error_on_one_thread() {
    on_exact_threads(1, || {
        let call_count = Counter::new();
        let result = par::try_collect(0..1_000_000, |n| {
            call_count.increment();
            if n == 5 { Err(n) } else { Ok(n) }
        });
        assert_eq!((result, call_count.get()), (Err(5), 6));
    });
}

#[test]
fn error_or_match_stops_thief_in_endless_source() {
    on_each_pool(|_| {
        let steal = ForceSteal::default();
        let result = par::try_collect(0..u64::MAX, |n| {
            steal.meet();
            if n == 5 { Err(n) } else { Ok(()) }
        });
        assert_eq!(result, Err(5));
        let steal = ForceSteal::default();
        let is_match = |n: &u64| {
            steal.meet();
            *n == 5
        };
        assert_eq!(par::find_first(0..u64::MAX, is_match), Some(5));
    });
}

#[test]
fn first_error_or_match_wins_over_one_found_sooner() {
    on_each_pool(|_| {
        // The first half waits for a hit in the second, which an earlier hit would otherwise skip.
        let is_hit = |n: usize, later_hit: &Flag| {
            match n {
                0 | 400..500 => later_hit.block(),
                500.. => later_hit.set(),
                _ => {}
            }
            n >= 400
        };
        let flag = Flag::new();
        assert_eq!(par::find_first(0..1000, |n| is_hit(*n, &flag)), Some(400));
        let flag = Flag::new();
        let result = par::try_collect(0..1000, |n| if is_hit(n, &flag) { Err(n) } else { Ok(n) });
        assert_eq!(result, Err(400));
    });
}

#[test]
fn find_first_matches_serial_find() {
    on_each_pool(|rng| {
        for len in LENGTHS {
            let (ledger, threshold) = (Ledger::default(), rng.usize(..=len));
            let found = par::find_first(ledger.items(len), |item| item.value >= threshold);
            assert_eq!(found.map(|item| item.value), (0..len).find(|n| *n >= threshold));
        }
    });
}

#[test]
fn panic_stops_parts_that_have_not_started() {
    on_exact_threads(2, || {
        let (thief_started, unwound, late_count) = (Flag::new(), Flag::new(), Counter::new());
        // The unstolen piece that holds item 2,000 is dropped after the panic has left its part.
        let make_item = |n| (n, (n == 2000).then(|| OnDrop::new(|| unwound.set())));
        let items: Vec<_> = (0..10_000).map(make_item).collect();
        let action = |(n, _guard)| match n {
            100 => {
                thief_started.spin();
                fail()
            }
            ..5000 => {}
            _ => {
                thief_started.set();
                unwound.spin();
                late_count.increment();
            }
        };
        assert!(fails(|| par::for_each(items, action)));
        assert_eq!(late_count.get(), 1, "the thief finishes only its first part, of one item");
    });
}

#[test]
fn panic_stops_thief_in_endless_source() {
    on_small_pools(|| {
        let run_item = |steal: &ForceSteal, n: u64| {
            steal.meet();
            if n == 100 {
                fail();
            }
        };
        let (source, steal) = (|| par::with_max_part_len(0..u64::MAX, 100), ForceSteal::default());
        assert!(fails(|| par::for_each(source(), |n| run_item(&steal, n))));
        let steal = ForceSteal::default();
        assert!(fails(|| tines::block_on(par::for_each_async(source(), |n| run_item(&steal, n)))));
    });
}
