//! The attribute macros. Their examples are here because they need this crate.

/// Needs the feature `macros`. The body runs under [`block_on`](crate::block_on), so it need not be
/// `Send`. `parallelism = N` builds the global pool with that
/// [parallelism](crate::Builder::parallelism), and panics if the pool has started already.
///
/// ```standalone_crate
/// #[tines::main(parallelism = 3)]
/// async fn main() -> Result<(), tines::JoinError> {
///     let parallelism = tines::spawn(async { tines::Handle::current().parallelism() }).await?;
///     assert_eq!(parallelism, 3);
///     Ok(())
/// }
/// ```
///
pub use tines_macros::main;

/// Needs the feature `macros`. `parallelism = N` sets the pool's
/// [parallelism](crate::Builder::parallelism). When the body returns, the pool is dropped, which
/// cancels its remaining tasks.
///
/// ```test_harness
/// #[tines::test(parallelism = 1)]
/// async fn task_returns_its_output() {
///     assert_eq!(tines::spawn(async { 7 }).await.unwrap(), 7);
/// }
/// ```
///
pub use tines_macros::test;

/// Needs the feature `macros`. It applies to functions and methods, which may be generic. For
/// mutual recursion, put it on each function of the cycle.
///
/// The function returns `impl Future + Send`, so its arguments, and the values that it holds across
/// an `await`, must be `Send`. Recursion through [`join`](crate::join()) costs nothing extra. In
/// any other function, each call takes a frame from a per-thread cache when it is first polled.
/// Either way the stack grows as needed.
///
/// ```
/// #[tines::recursive]
/// async fn sort<T: Ord + Send>(items: &mut [T]) {
///     if items.len() > 1 {
///         let (left, _, right) = items.select_nth_unstable(items.len() / 2);
///         tines::join(sort(left), sort(right)).await;
///     }
/// }
///
/// let mut numbers = [3, 1, 4, 1, 5];
/// tines::block_on(sort(&mut numbers));
/// assert_eq!(numbers, [1, 1, 3, 4, 5]);
/// ```
///
/// A generic argument needs a `Send` bound:
///
/// ```compile_fail
/// #[tines::recursive]
/// async fn count<T>(items: &mut [T]) -> usize {
///     if let [_, rest @ ..] = items { count(rest).await + 1 } else { 0 }
/// }
/// ```
///
/// The future borrows what its arguments borrow:
///
/// ```compile_fail,E0597
/// #[tines::recursive]
/// async fn count(items: &[u8]) -> usize {
///     if let [_, rest @ ..] = items { count(rest).await + 1 } else { 0 }
/// }
/// let items = vec![1, 2];
/// tines::spawn(count(&items));
/// ```
///
pub use tines_macros::recursive;
