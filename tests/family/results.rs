//! Each operation against its serial counterpart, on seeded inputs.

use std::ops::RangeInclusive;

use fastrand::Rng;
use tines::{
    Step, block_on_managed, divide_and_conquer, first_ok, join, join_all, try_join, try_join_all,
    try_map, yield_now,
};

use crate::common::{Counter, Gauge, each_pool, label_of, panic_of, panic_with_label};

/// Empty, tiny, and on both sides of the length at which runs are halved.
const LENGTHS: [usize; 9] = [0, 1, 2, 3, 16, 17, 33, 200, 1000];

fn inputs() -> impl Iterator<Item = Vec<u64>> {
    let mut rng = Rng::with_seed(5);
    LENGTHS.repeat(2).into_iter().map(move |len| (0..len).map(|_| rng.u64(..)).collect())
}

/// Finishes at once, or yields, awaits a task or blocks first, as the number decides.
async fn dawdle(number: u64) -> u64 {
    match number % 16 {
        0..3 => yield_now().await,
        3 => tines::spawn(yield_now()).await.unwrap(),
        4 => block_on_managed(std::thread::yield_now),
        _ => {}
    }
    number
}

/// Fails for about one number in `odds`.
fn check(number: u64, odds: u64) -> Result<u64, u64> {
    if (number >> 8).is_multiple_of(odds) { Err(number) } else { Ok(number / 2) }
}

/// Which error comes first depends on timing, so any of the serial ones will do.
fn assert_agrees(outcome: Result<Vec<u64>, u64>, numbers: &[u64], odds: u64) {
    match outcome {
        Ok(outputs) => assert_eq!(Ok(outputs), numbers.iter().map(|&n| check(n, odds)).collect()),
        Err(error) => assert!(numbers.contains(&error) && check(error, odds).is_err()),
    }
}

#[test]
fn join_all_gives_outputs_in_order_for_futures_and_closures() {
    each_pool(|pool| {
        for numbers in inputs() {
            assert_eq!(pool.block_on(join_all(numbers.iter().map(|&n| dawdle(n)))), numbers);
            let texts = numbers.iter().map(|n| async || dawdle(*n).await.to_string());
            let expected: Vec<_> = numbers.iter().map(u64::to_string).collect();
            assert_eq!(pool.block_on(join_all(texts)), expected);
        }
    });
}

#[test]
fn children_of_join_all_borrow_mutably_and_may_have_no_size() {
    each_pool(|pool| {
        for numbers in inputs() {
            let mut copy = numbers.clone();
            let children = copy.iter_mut().map(|n| async move { *n = !dawdle(*n).await });
            assert_eq!(pool.block_on(join_all(children)).len(), numbers.len());
            assert!(copy.iter().zip(&numbers).all(|(a, b)| *a == !*b));
            let nothings = numbers.iter().map(|_| async || {});
            assert_eq!(pool.block_on(join_all(nothings)).len(), numbers.len());
        }
    });
}

#[test]
fn outputs_do_not_keep_the_memory_of_large_children() {
    let children = (0..1000u64).map(|n| {
        let ballast = [n; 100];
        async move { ballast[99] }
    });
    assert!(tines::block_on(join_all(children)).capacity() < 2000);
}

#[test]
fn try_join_all_and_try_map_agree_with_a_serial_collect() {
    each_pool(|pool| {
        for (numbers, odds) in inputs().zip([u64::MAX, 300, 20, 1].into_iter().cycle()) {
            let call = async |n: &u64| check(dawdle(*n).await, odds);
            assert_agrees(pool.block_on(try_join_all(numbers.iter().map(call))), &numbers, odds);
            for limit in [1, 3, 40, usize::MAX] {
                assert_agrees(pool.block_on(try_map(&numbers, limit, call)), &numbers, odds);
            }
        }
    });
}

#[test]
fn first_ok_gives_a_success_or_every_error_in_order() {
    each_pool(|pool| {
        for (numbers, odds) in inputs().zip([u64::MAX, 300, 20, 1].into_iter().cycle()) {
            let is_winner = |n: u64| check(n, odds).is_err();
            let attempt =
                async |n: &u64| if is_winner(dawdle(*n).await) { Ok(*n) } else { Err(*n) };
            match pool.block_on(first_ok(numbers.iter().map(attempt))) {
                Ok(winner) => assert!(numbers.contains(&winner) && is_winner(winner)),
                Err(errors) => assert!(errors == numbers && !errors.into_iter().any(is_winner)),
            }
        }
    });
}

#[test]
fn try_join_gives_both_outputs_or_an_error() {
    each_pool(|pool| {
        let mut rng = Rng::with_seed(6);
        for _ in 0..500 {
            let [a, b] = [rng.u64(..), rng.u64(..)];
            let call = async |n| check(dawdle(n).await, 3);
            let outcome = pool.block_on(try_join(call(a), || call(b)));
            assert_agrees(outcome.map(|(a, b)| vec![a, b]), &[a, b], 3);
        }
    });
}

#[test]
fn the_macro_gives_a_flat_tuple_of_any_length() {
    each_pool(|pool| {
        let (text, mut log) = ("tines", Vec::new());
        assert_eq!(pool.block_on(join!(dawdle(0))), (0,));
        assert_eq!(pool.block_on(join!(dawdle(1), async || text)), (1, text));
        let five = join!(
            dawdle(3),
            async || log.push(dawdle(4).await),
            async { &text[1..] },
            || dawdle(2),
            async { 'e' },
        );
        assert_eq!(pool.block_on(five), (3, (), "ines", 2, 'e'));
        assert_eq!(log, [4]);
    });
}

#[test]
fn divide_and_conquer_combines_in_order_up_to_the_largest_integer() {
    each_pool(|pool| {
        for len in LENGTHS.into_iter().filter(|&len| len > 0) {
            let all = u64::MAX - (len as u64 - 1)..=u64::MAX;
            let step = async |range: RangeInclusive<u64>| {
                let (first, last) = range.into_inner();
                if dawdle(first).await == last {
                    return Step::Done(format!("{first},"));
                }
                let middle = Rng::with_seed(first ^ last).u64(first..last);
                Step::Split(first..=middle, middle + 1..=last)
            };
            let text = pool.block_on(divide_and_conquer(all.clone(), step, |a, b| a + &b));
            assert_eq!(text, all.map(|n| format!("{n},")).collect::<String>());
        }
    });
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Success,
    Error,
    Panic,
}

#[test]
fn every_input_and_output_is_dropped_once_however_the_call_ends() {
    each_pool(|pool| {
        let endings = [Ending::Success, Ending::Error, Ending::Panic];
        for (numbers, ending) in inputs().flat_map(|numbers| endings.map(|e| (numbers.clone(), e)))
        {
            let Some(&culprit) = numbers.get(numbers.len() / 2) else { continue };
            let (drops, outputs) = (Counter::new(), Gauge::new());
            let items = || numbers.iter().map(|&n| (n, drops.on_drop())).collect::<Vec<_>>();
            let call = async |(n, _token)| {
                let output = outputs.enter();
                match (dawdle(n).await == culprit, ending) {
                    (true, Ending::Error) => return Err(output),
                    (true, Ending::Panic) => panic_with_label("child"),
                    _ => {}
                }
                Ok(output)
            };
            let calls: [&dyn Fn() -> bool; 3] = [
                &|| {
                    pool.block_on(join_all(items().into_iter().map(call))).iter().all(Result::is_ok)
                },
                &|| pool.block_on(try_join_all(items().into_iter().map(call))).is_ok(),
                &|| pool.block_on(try_map(items(), 20, call)).is_ok(),
            ];
            for (earlier, call) in calls.into_iter().enumerate() {
                match ending {
                    Ending::Panic => assert_eq!(label_of(panic_of(call)), "child"),
                    _ => assert_eq!(call(), ending == Ending::Success),
                }
                assert_eq!((drops.get(), outputs.now()), ((earlier + 1) * numbers.len(), 0));
            }
        }
    });
}
