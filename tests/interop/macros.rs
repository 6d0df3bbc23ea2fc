//! `#[tines::main]`, `#[tines::test]` and `#[tines::recursive]`.

use std::error::Error;
use std::fmt::Display;
use std::future::pending;
use std::pin::pin;
use std::rc::Rc;

use tines::{Handle, join, join_all, recursive, try_join, yield_now};

use crate::common::*;

#[recursive]
async fn fib_by_futures(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(fib_by_futures(n - 1), fib_by_futures(n - 2)).await;
    a + b
}

#[recursive]
async fn fib_by_closures(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(async || fib_by_closures(n - 1).await, || fib_by_closures(n - 2)).await;
    a + b
}

#[recursive]
async fn fib_by_macro(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b, ()) = tines::join!(fib_by_macro(n - 1), fib_by_macro(n - 2), yield_now()).await;
    a + b
}

#[recursive]
async fn fib_by_await(n: u32) -> u64 {
    if n < 2 {
        yield_now().await;
        return n.into();
    }
    fib_by_await(n - 1).await + fib_by_await(n - 2).await
}

#[recursive]
async fn fib_by_stored_futures(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = (fib_by_stored_futures(n - 1), pin!(fib_by_stored_futures(n - 2)));
    let (a, b) = join(async || a.await, b).await;
    a + b
}

#[recursive]
async fn fib_by_foreign_join(n: u32) -> u64 {
    use futures::future::join;
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(fib_by_foreign_join(n - 1), fib_by_foreign_join(n - 2)).await;
    a + b
}

#[recursive]
async fn fib_by_foreign_macro(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = tokio::join!(fib_by_foreign_macro(n - 1), fib_by_foreign_macro(n - 2));
    a + b
}

#[recursive]
async fn fib_by_tasks(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let task = tines::spawn(fib_by_tasks(n - 1));
    fib_by_tasks(n - 2).await + task.await.unwrap()
}

#[test]
fn every_form_of_recursion_runs_in_a_task() {
    each_pool(|pool| {
        let outputs = [
            spawn_and_wait(&pool, fib_by_futures(12)),
            spawn_and_wait(&pool, fib_by_closures(12)),
            spawn_and_wait(&pool, fib_by_macro(12)),
            spawn_and_wait(&pool, fib_by_await(12)),
            spawn_and_wait(&pool, fib_by_stored_futures(12)),
            spawn_and_wait(&pool, fib_by_foreign_join(12)),
            spawn_and_wait(&pool, fib_by_foreign_macro(12)),
            spawn_and_wait(&pool, fib_by_tasks(12)),
        ];
        assert_eq!(outputs, [144; 8]);
    });
}

#[recursive]
async fn sort_by<T: Send>(items: &mut [T], get_key: &(impl Fn(&T) -> i32 + Sync)) {
    if items.len() > 1 {
        let (left, _, right) = items.select_nth_unstable_by_key(items.len() / 2, get_key);
        join(async || sort_by(left, get_key).await, sort_by(right, get_key)).await;
    }
}

#[tines::test]
async fn generic_function_recurses_over_a_mutable_slice() {
    let task = tines::spawn(async {
        let mut numbers: Vec<i32> = (0..500).collect();
        sort_by(&mut numbers, &|number| -number).await;
        numbers
    });
    assert!(task.await.unwrap().into_iter().eq((0..500).rev()));
}

struct Tree<T> {
    value: T,
    children: Vec<Self>,
}

impl<T: Send + Sync> Tree<T> {
    #[recursive]
    async fn count_nodes(&self) -> usize {
        1 + join_all(self.children.iter().map(Self::count_nodes)).await.iter().sum::<usize>()
    }

    #[recursive]
    async fn update_values(&mut self, update: &(dyn Fn(&mut T) + Sync)) {
        update(&mut self.value);
        for child in &mut self.children {
            child.update_values(update).await;
        }
    }

    #[recursive]
    async fn find_first_leaf(&self) -> &T {
        match self.children.first() {
            Some(child) => child.find_first_leaf().await,
            None => &self.value,
        }
    }

    #[recursive]
    async fn take_last_leaf(mut self) -> T {
        match self.children.pop() {
            Some(child) => child.take_last_leaf().await,
            None => self.value,
        }
    }
}

trait Depth: Sync {
    fn get_first_child(&self) -> Option<&Self>;

    #[recursive]
    async fn measure_depth(&self) -> usize {
        let Some(child) = self.get_first_child() else { return 0 };
        child.measure_depth().await + 1
    }
}

impl<T: Sync> Depth for Tree<T> {
    fn get_first_child(&self) -> Option<&Self> {
        self.children.first()
    }
}

#[tines::test]
async fn methods_recurse_with_every_receiver() {
    let task = tines::spawn(async {
        let create_leaf = |value| Tree { value, children: Vec::new() };
        let branch = Tree { value: 2, children: vec![create_leaf(3)] };
        let mut tree = Tree { value: 1, children: vec![branch, create_leaf(4)] };
        tree.update_values(&|value| *value *= 10).await;
        assert_eq!(tree.count_nodes().await, 4);
        assert_eq!(tree.measure_depth().await, 2);
        assert_eq!(tree.find_first_leaf().await, &30);
        assert_eq!(tree.take_last_leaf().await, 40);
    });
    task.await.unwrap();
}

#[recursive]
async fn is_even(n: u32) -> bool {
    n == 0 || is_odd(n - 1).await
}

#[recursive]
async fn is_odd(n: u32) -> bool {
    n != 0 && join(is_even(n - 1), yield_now()).await.0
}

#[tines::test]
async fn functions_recurse_mutually() {
    assert_eq!(tines::spawn(join(is_even(40), is_odd(40))).await.unwrap(), (true, false));
}

#[recursive]
async fn parse_sum(texts: &[&str]) -> Result<u32, Box<dyn Error + Send + Sync>> {
    if let [text] = texts {
        return Ok(text.parse()?);
    }
    let (left, right) = texts.split_at(texts.len() / 2);
    let (a, b) = try_join(parse_sum(left), parse_sum(right)).await?;
    Ok(a + b)
}

#[recursive]
async fn box_last((index, limit): (u8, u8), mut step: u8) -> Box<dyn Display + Send> {
    step += 1;
    if index >= limit { Box::new(index) } else { box_last((index + step, limit), step).await }
}

#[recursive]
async fn repeat_twice(text: &str) -> impl Iterator<Item = char> {
    text.chars().chain(text.chars())
}

#[tines::test]
async fn return_type_and_patterns_work_as_in_a_plain_async_fn() {
    assert_eq!(parse_sum(&["1", "2", "3"]).await.unwrap(), 6);
    assert!(parse_sum(&["1", "two", "3"]).await.is_err());
    assert_eq!(box_last((0, 5), 0).await.to_string(), "6");
    assert_eq!(repeat_twice("ab").await.collect::<String>(), "abab");
}

#[test]
fn arguments_are_dropped_in_the_order_of_a_plain_async_fn() {
    struct Logged(Log<u8>, u8);
    impl Drop for Logged {
        fn drop(&mut self) {
            self.0.push(self.1);
        }
    }
    macro_rules! record_drops {
        ($(#[$attribute:meta])?) => {{
            struct Receiver(u8, #[expect(dead_code)] Logged);
            impl Receiver {
                $(#[$attribute])?
                async fn call(self, _: Logged, (_a, _): (Logged, Logged), _b: Logged, log: Log<u8>) {
                    log.push(self.0);
                }
            }
            let log = Log::new();
            let [a, b, c, d, e] = [1, 2, 3, 4, 5].map(|label| Logged(log.clone(), label));
            let future = Receiver(0, a).call(b, (c, d), e, log.clone());
            assert_eq!(log.entries(), [0; 0]);
            wait(future);
            log.entries()
        }};
    }
    assert_eq!(record_drops!(#[recursive]), record_drops!());
}

#[recursive]
async fn descend(depth: usize, drops: &Counter, panics: bool) {
    let _guard = drops.on_drop();
    match depth {
        1 if panics => panic_with_label("leaf"),
        1 => pending().await,
        _ => descend(depth - 1, drops, panics).await,
    }
}

#[test]
fn cancellation_and_panic_drop_every_level_once() {
    let drops = Counter::new();
    assert!(poll_once(pin!(descend(20, &drops, false))).is_pending());
    assert_eq!(drops.get(), 20);
    assert_eq!(label_of(panic_of(|| wait(descend(20, &drops, true)))), "leaf");
    assert_eq!(drops.get(), 40);
}

#[recursive]
async fn count_levels(depth: usize) -> usize {
    if depth == 0 {
        yield_now().await;
        return 0;
    }
    count_levels(depth - 1).await + 1
}

#[test]
fn direct_recursion_grows_the_stack_to_poll_resume_and_drop() {
    const DEPTH: usize = 100_000;
    in_own_process(|| {
        assert_eq!(spawn_and_wait(&build_pool(1), count_levels(DEPTH)), DEPTH);
        assert_eq!(wait(count_levels(DEPTH)), DEPTH);
        let drops = Counter::new();
        assert!(poll_once(pin!(descend(DEPTH, &drops, false))).is_pending());
        assert_eq!(drops.get(), DEPTH);
    });
}

#[tines::test(parallelism = 1 + 4)]
async fn test_attribute_builds_a_pool_and_allows_a_local_future() -> Result<(), Box<dyn Error>> {
    let expected = Rc::new(5);
    assert_eq!(tines::spawn(async { Handle::current().parallelism() }).await?, *expected);
    Ok(())
}

#[tines::test]
#[should_panic = "from the body"]
async fn test_attribute_keeps_other_attributes() {
    panic!("from the body");
}

#[test]
fn main_attribute_builds_the_global_pool() {
    #[tines::main(parallelism = 5)]
    async fn get_configured_parallelism() -> usize {
        Handle::global().parallelism()
    }
    #[tines::main]
    async fn add_parallelism(offset: usize) -> usize {
        Handle::current().parallelism() + offset
    }
    in_own_process(|| {
        assert_eq!((get_configured_parallelism(), add_parallelism(1)), (5, 6));
        let message = panic_of(get_configured_parallelism).downcast::<String>().unwrap();
        assert!(message.contains("cannot build the global pool"), "{message}");
    });
}
