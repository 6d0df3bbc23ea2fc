//! `try_join!`, as binary joins nested to the right.

/// [`try_join`](crate::try_join()) for any number of [children](crate::Child) that have different
/// success types and one error type.
///
/// Like [`join!`](crate::join!), it makes a future, which you then await. The output is a flat
/// tuple, or the first error, which cancels all other children.
///
/// ```
/// let all = tines::try_join!(async { "1".parse::<u8>() }, async || "2".parse::<u16>(), async { Ok('c') });
/// assert_eq!(tines::block_on(all), Ok((1, 2, 'c')));
/// ```
#[macro_export]
macro_rules! try_join {
    // Each step names one more output. Hygiene keeps the names distinct.
    (@name [$($name:ident = $named:expr,)*] $child:expr, $($rest:expr,)*) => {
        $crate::try_join!(@name [$($name = $named,)* output = $child,] $($rest,)*)
    };
    (@name [$($name:ident = $child:expr,)*]) => {
        $crate::__map_output($crate::try_join!(@nest $($child,)*), |result| {
            result.map(|$crate::join!(@pattern $($name)*)| ($($name,)*))
        })
    };
    (@nest $first:expr, $($rest:expr,)+) => {
        $crate::__try_join::create_root($first, $crate::try_join!(@rest $($rest,)+))
    };
    (@rest $last:expr,) => { $crate::__try_join::create_leaf($last) };
    (@rest $next:expr, $($rest:expr,)+) => {
        $crate::__try_join::create_branch($next, $crate::try_join!(@rest $($rest,)+))
    };
    ($only:expr $(,)?) => {
        $crate::__map_output($crate::join!($only), |(result,)| result.map(|only| (only,)))
    };
    ($($child:expr),+ $(,)?) => { $crate::try_join!(@name [] $($child,)+) };
}
