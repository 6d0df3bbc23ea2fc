//! Fork and join: `fork_join`, the async joins, scopes, and the machinery that they share.

#[allow(unsafe_code)]
pub(crate) mod access_gate;
mod async_scope;
mod child;
pub(crate) mod child_set;
#[allow(unsafe_code)]
mod child_slots;
mod divide;
#[allow(unsafe_code)]
mod first_poll;
mod helper;
mod job_queue;
mod join;
mod join_all;
mod join_future;
#[allow(unsafe_code)]
pub(crate) mod join_shared;
mod macros;
mod ready_queue;
#[allow(unsafe_code)]
mod scope;
pub(crate) mod scope_notifier;
#[allow(unsafe_code)]
mod scope_state;
mod scoped_handle;
mod short_circuit;
#[allow(unsafe_code)]
mod suspended;
mod try_join;
mod try_join_macro;

pub use async_scope::{AsyncScope, async_scope, try_async_scope};
pub(crate) use async_scope::{get_body_output, run_scope};
pub use child::Child;
pub use divide::{Step, divide_and_conquer};
pub use join::join;
pub use join_all::{first_ok, join_all, try_join_all};
pub use macros::map_output;
pub use scope::{Scope, scope};
pub use scoped_handle::ScopedJoinHandle;
pub use try_join::{nodes as try_join_nodes, try_join};

use crate::scheduler::fork::fork;
use crate::scheduler::global;

/// Runs two closures, in parallel if a worker is free, and returns both results.
///
/// `a` runs on the caller while `b` is on offer to idle workers. A fork that nobody takes costs a
/// few nanoseconds and allocates nothing, so recursion needs no cut-off. While it waits for a thief,
/// the caller helps only with forks that `b` has made, so holding a lock across the call is safe.
///
/// # Panics
/// A panic of either side goes on here, after the other side has finished or been dropped
/// unstarted. If both panic, `a`'s payload wins and `b`'s goes to the
/// [`panic_handler`](crate::Builder::panic_handler).
///
/// ```
/// fn fib(n: u32) -> u32 {
///     if n < 2 {
///         return n;
///     }
///     let (a, b) = tines::fork_join(|| fib(n - 1), || fib(n - 2));
///     a + b
/// }
/// assert_eq!(fib(20), 6765);
/// ```
#[inline(always)]
pub fn fork_join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    global::with_worker(
        #[inline(always)]
        |worker| {
            fork(
                worker,
                None,
                #[inline(always)]
                |_| a(),
                #[inline(always)]
                |_| b(),
            )
        },
    )
}
