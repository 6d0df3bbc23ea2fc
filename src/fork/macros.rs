//! `join!`, as binary joins nested to the right.

use crate::raw::assert_send::AssertSend;
use futures::future::{FusedFuture, FutureExt};

/// [`join`](crate::join()) for any number of [children](crate::Child) of different types.
///
/// Like that function, and unlike the macros of `futures` and tokio, it makes a future, which you
/// then await. The output is a flat tuple.
///
/// ```
/// let (text, mut log) = ("tines", Vec::new());
/// let all = tines::join!(async { text.len() }, async || log.push(text), async { 'c' });
/// assert_eq!(tines::block_on(all), (5, (), 'c'));
/// ```
///
/// Two children cannot both change one variable:
///
/// ```compile_fail,E0499
/// let mut count = 0;
/// tines::join!(async {}, async || count += 1, async || count += 2);
/// ```
#[macro_export]
macro_rules! join {
    // Each step names one more output. Hygiene keeps the names apart.
    (@name [$($name:ident = $named:expr,)*] $child:expr, $($rest:expr,)*) => {
        $crate::join!(@name [$($name = $named,)* output = $child,] $($rest,)*)
    };
    (@name [$($name:ident = $child:expr,)*]) => {
        $crate::__map_output(
            $crate::join!(@nest $($child,)*),
            |$crate::join!(@pattern $($name)*)| ($($name,)*),
        )
    };
    (@nest $last:expr,) => { $last };
    (@nest $first:expr, $($rest:expr,)+) => { $crate::join($first, $crate::join!(@nest $($rest,)+)) };
    (@pattern $last:ident) => { $last };
    (@pattern $first:ident $($rest:ident)+) => { ($first, $crate::join!(@pattern $($rest)+)) };
    ($only:expr $(,)?) => {
        $crate::__map_output($crate::join($only, ::core::future::ready(())), |(only, ())| (only,))
    };
    ($($child:expr),+ $(,)?) => { $crate::join!(@name [] $($child,)+) };
}

/// For `join!` alone.
#[inline(always)]
pub fn map_output<F: Future + Send + Unpin, T>(
    future: F,
    map: impl FnOnce(F::Output) -> T + Send,
) -> impl FusedFuture<Output = T> + Send + Unpin {
    AssertSend::new(future.map(map))
}
