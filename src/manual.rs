//! The manual, one module for each page. These modules exist only in the documentation.

// A page links to another by reference, and defines the label as a relative path. The first
// definition of a label takes precedence, so each module defines it as an intra-doc link first.
// A page whose snippets need a feature is omitted only from doctests that lack that feature.

/// Inlines the SVG at `$path`, and hides the page's own image, whose file rustdoc does not copy.
macro_rules! include_svg {
    ($path:literal) => {
        concat!(
            "\n<div><style>.docblock img { display: none }</style>\n",
            include_str!($path),
            "</div>\n"
        )
    };
}

/// The layers, and why a borrowing join is sound.
///
#[doc = include_str!("../docs/architecture.md")]
pub mod architecture {}

/// Which blocking call to use, and how many threads a pool has.
///
/// [interop#tokios-budget]: crate::manual::interop#tokios-budget
///
#[doc = include_str!("../docs/blocking.md")]
pub mod blocking {}

/// Each promise, the check behind it, and what is unchecked.
///
/// [performance]: crate::manual::performance
/// [blocking#at-a-hard-bound]: crate::manual::blocking#at-a-hard-bound
///
#[doc = include_str!("../docs/guarantees.md")]
pub mod guarantees {}

/// tokio, smol, hyper, task-locals and tracing.
///
/// [parallel#recursion]: crate::manual::parallel#recursion
/// [observing#timelines]: crate::manual::observing#timelines
///
#[doc = include_str!("../docs/interop.md")]
#[cfg(any(
    not(doctest),
    all(feature = "hyper", feature = "tokio", feature = "tower", feature = "tracing")
))]
pub mod interop {}

/// From ForkJoinPool, rayon and tokio.
///
/// [interop]: crate::manual::interop
/// [parallel#concurrency-limits]: crate::manual::parallel#concurrency-limits
///
#[doc = include_str!("../docs/migrating.md")]
pub mod migrating {}

/// Task dumps, metrics and timelines.
///
#[doc = include_str!("../docs/observing.md")]
#[doc = include_svg!("../docs/timeline.svg")]
#[cfg(any(not(doctest), feature = "trace"))]
pub mod observing {}

/// Joins, scopes, streams and data-parallel operations.
///
/// [scheduling#cancellation]: crate::manual::scheduling#cancellation
///
#[doc = include_str!("../docs/parallel.md")]
#[cfg(any(not(doctest), feature = "macros"))]
pub mod parallel {}

/// Benchmark results and their method.
///
#[doc = include_svg!("../docs/performance.svg")]
///
#[doc = include_str!("../docs/performance.md")]
pub mod performance {}

/// Order, fairness and cancellation.
///
/// [blocking#blocking-that-is-not-announced]: crate::manual::blocking#blocking-that-is-not-announced
///
#[doc = include_str!("../docs/scheduling.md")]
pub mod scheduling {}

#[doc = include_str!("../README.md")]
#[cfg(all(doctest, feature = "macros"))]
mod readme {}
