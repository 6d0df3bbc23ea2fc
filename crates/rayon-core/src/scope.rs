//! Scopes: any number of jobs that borrow.

use std::fmt;

use crate::broadcast::BroadcastContext;
use crate::global::with_current_registry;
use crate::scope_state::{
    ScopeHandle, ScopeState, broadcast_in_scope, run_in_pool, run_scope, spawn_in_scope,
};

macro_rules! define_scope {
    ($(#[$doc:meta])* $name:ident, $spawn:ident, is_fifo = $is_fifo:literal) => {
        $(#[$doc])*
        pub struct $name<'scope>(ScopeState<'scope>);

        impl<'scope> $name<'scope> {
            /// Queues `body`, which runs before the scope ends and may spawn more.
            #[inline]
            pub fn $spawn<BODY>(&self, body: BODY)
            where
                BODY: FnOnce(&$name<'scope>) + Send + 'scope,
            {
                spawn_in_scope(self, body);
            }

            /// Queues one call of `body` at each index of the pool, as [`broadcast`](crate::broadcast())
            /// does. They run before the scope ends.
            pub fn spawn_broadcast<BODY>(&self, body: BODY)
            where
                BODY: Fn(&$name<'scope>, BroadcastContext<'_>) + Send + Sync + 'scope,
            {
                let thread_count = self.0.registry.thread_count();
                broadcast_in_scope(self, move |scope, index| {
                    body(scope, BroadcastContext::new(index, thread_count));
                });
            }
        }

        #[allow(unsafe_code)]
        // SAFETY: the type is a plain wrapper of its state.
        unsafe impl<'scope> ScopeHandle<'scope> for $name<'scope> {
            const IS_FIFO: bool = $is_fifo;

            fn from_state(state: ScopeState<'scope>) -> Self {
                Self(state)
            }

            #[inline]
            fn state(&self) -> &ScopeState<'scope> {
                &self.0
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

define_scope! {
    /// Spawns the jobs of a [`scope`]. A thread starts its own newest job first.
    Scope, spawn, is_fifo = false
}

define_scope! {
    /// Spawns the jobs of a [`scope_fifo`]. One thread's jobs start in the order of their spawns.
    ScopeFifo, spawn_fifo, is_fifo = true
}

/// Runs `op` in the current pool, and waits for every job that is spawned on its [`Scope`].
///
/// ```
/// let (mut a, mut b) = (0, 0);
/// rayon_core::scope(|s| {
///     s.spawn(|s| {
///         a = 1;
///         s.spawn(|_| b = 2);
///     });
/// });
/// assert_eq!((a, b), (1, 2));
/// ```
///
/// A job can outlive `op`, so it cannot borrow from it:
///
/// ```compile_fail,E0373
/// rayon_core::scope(|s| {
///     let local = 1;
///     s.spawn(|_| assert_eq!(local, 1));
/// });
/// ```
///
/// # Panics
/// Every job runs even if `op` or another job panics. One of the panics then resumes here.
pub fn scope<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R + Send,
    R: Send,
{
    with_current_registry(|registry| run_in_pool(registry, || run_scope(registry, op)))
}

/// [`scope`], with each thread's jobs started oldest first.
pub fn scope_fifo<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
    R: Send,
{
    with_current_registry(|registry| run_in_pool(registry, || run_scope(registry, op)))
}

/// [`scope`], with `op` on the calling thread, which takes no index for it.
pub fn in_place_scope<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R,
{
    with_current_registry(|registry| run_scope(registry, op))
}

/// [`scope_fifo`], with `op` on the calling thread, which takes no index for it.
pub fn in_place_scope_fifo<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R,
{
    with_current_registry(|registry| run_scope(registry, op))
}
