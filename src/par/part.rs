//! The iterator that closures receive.
//!
//! Inherent methods take precedence over those of [`Iterator`]. The element-wise ones keep the
//! wrapper; the position-dependent ones have a bound that no type satisfies.

use std::iter::{self, FusedIterator, Product, Sum};
use std::ops::Deref;

use super::source::IntoSource;

/// The iterator over one contiguous part of the source `S`.
///
/// Use it to annotate a closure or function: `|part: Part<&[u8]>| part.count()`.
pub type Part<S> = PartIter<<<S as IntoSource>::Source as IntoIterator>::IntoIter>;

/// An iterator over one part of a source, or over element-wise adaptors of it.
///
/// The source is split at indices that depend on timing, so a method that depends on an item's
/// position or neighbours would not give the serial result. Calling one is a compile error:
///
/// ```compile_fail,E0277
/// tines::par::collect(&["a", "b"], |part| part.enumerate());
/// ```
///
/// | Instead of | Use |
/// |---|---|
/// | `enumerate` | the source [`par::enumerate(source)`](super::enumerate) |
/// | `zip` | the source `(a, b)` |
/// | `skip`, `take`, `nth`, `step_by` | a slice of the source, or a `filter` on the index |
/// | `position`, `take_while`, `skip_while`, `map_while` | [`find_first`](super::find_first) or [`try_collect`](super::try_collect) |
/// | `scan` | [`prefix`](super::prefix) |
/// | `peekable`, `is_sorted` | the source `slice.windows(2)` |
/// | `rev`, `chain` | `reverse` or `extend` on the result |
/// | any of them within each part, on purpose | [`into_inner`](Self::into_inner) |
///
/// The check covers method calls on the part. A function that is generic over [`Iterator`], such
/// as [`iter::zip`] or another crate's adaptor, sees an ordinary iterator over the part's items.
///
/// A part dereferences to the plain iterator, for `part.as_slice()` or a range's `part.start`.
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct PartIter<I>(pub(super) I);

/// Defines adaptors that wrap the [`Iterator`] method of the same name.
macro_rules! element_wise_adaptors {
    ($(
        fn $name:ident[$($generics:tt)*]($($argument:ident: $type:ty)?) -> $adaptor:ty
        $(where [$($bounds:tt)*])?;
    )*) => {$(
        #[doc = concat!("[`Iterator::", stringify!($name), "`], as a part.")]
        #[inline]
        pub fn $name<$($generics)*>(self $(, $argument: $type)?) -> PartIter<$adaptor>
        $(where $($bounds)*)?
        {
            PartIter(self.0.$name($($argument)?))
        }
    )*};
}

impl<I: Iterator> PartIter<I> {
    /// Returns the plain iterator, on which positions count from the start of this part.
    ///
    /// ```
    /// let last_even = tines::par::reduce(
    ///     0..100,
    ///     |part| part.into_inner().rev().find(|n| n % 2 == 0),
    ///     |earlier, later| later.or(earlier),
    /// );
    /// assert_eq!(last_even, Some(98));
    /// ```
    #[inline]
    pub fn into_inner(self) -> I {
        self.0
    }

    /// [`Iterator::by_ref`], as a part.
    #[inline]
    pub fn by_ref(&mut self) -> PartIter<&mut I> {
        PartIter(&mut self.0)
    }

    element_wise_adaptors! {
        fn map[B, F: FnMut(I::Item) -> B](f: F) -> iter::Map<I, F>;
        fn filter[P: FnMut(&I::Item) -> bool](predicate: P) -> iter::Filter<I, P>;
        fn filter_map[B, F: FnMut(I::Item) -> Option<B>](f: F) -> iter::FilterMap<I, F>;
        fn flat_map[U: IntoIterator, F: FnMut(I::Item) -> U](f: F) -> iter::FlatMap<I, U, F>;
        fn flatten[]() -> iter::Flatten<I> where [I::Item: IntoIterator];
        fn inspect[F: FnMut(&I::Item)](f: F) -> iter::Inspect<I, F>;
        fn copied['a, T: Copy + 'a]() -> iter::Copied<I> where [I: Iterator<Item = &'a T>];
        fn cloned['a, T: Clone + 'a]() -> iter::Cloned<I> where [I: Iterator<Item = &'a T>];
        fn fuse[]() -> iter::Fuse<I>;
    }
}

/// Defines, for each group of methods, a trait with no implementation whose error names the fix.
///
/// The signatures are those of [`Iterator`], so that the call has no other type error.
macro_rules! position_dependent_methods {
    ($(
        $marker:ident, $fix:literal {$(
            fn $name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $output:ty
            $(where [$($bounds:tt)*])?;
        )*}
    )*) => {
        mod markers {$(
            #[diagnostic::on_unimplemented(
                message = "this method depends on position, and would restart in every part of the source",
                label = $fix,
                note = "to apply it within each part on purpose, call `.into_inner()` first"
            )]
            pub trait $marker {}
        )*}

        #[doc(hidden)]
        #[allow(clippy::wrong_self_convention, reason = "the receivers are those of `Iterator`")]
        impl<I: Iterator> PartIter<I> {$($(
            pub fn $name<$($generics)*>(self $(, $argument: $type)*) -> $output
            where
                I: markers::$marker,
                $($($bounds)*)?
            {
                #[allow(unused_mut)]
                let mut items = self.0;
                items.$name($($argument),*)
            }
        )*)*}
    };
}

position_dependent_methods! {
    EnumerateInPart, "pass `par::enumerate(source)` as the source, which yields `(index, item)`" {
        fn enumerate[]() -> iter::Enumerate<I>;
    }
    ZipInPart, "pass the pair `(a, b)` as the source, which zips them" {
        fn zip[U: IntoIterator](other: U) -> iter::Zip<I, U::IntoIter>;
        fn eq[U: IntoIterator](other: U) -> bool where [I::Item: PartialEq<U::Item>];
        fn ne[U: IntoIterator](other: U) -> bool where [I::Item: PartialEq<U::Item>];
        fn lt[U: IntoIterator](other: U) -> bool where [I::Item: PartialOrd<U::Item>];
        fn le[U: IntoIterator](other: U) -> bool where [I::Item: PartialOrd<U::Item>];
        fn gt[U: IntoIterator](other: U) -> bool where [I::Item: PartialOrd<U::Item>];
        fn ge[U: IntoIterator](other: U) -> bool where [I::Item: PartialOrd<U::Item>];
        fn cmp[U: IntoIterator<Item = I::Item>](other: U) -> std::cmp::Ordering
            where [I::Item: Ord];
        fn partial_cmp[U: IntoIterator](other: U) -> Option<std::cmp::Ordering>
            where [I::Item: PartialOrd<U::Item>];
    }
    SliceInPart, "slice the source, or `filter` on the index from `par::enumerate(source)`" {
        fn skip[](count: usize) -> iter::Skip<I>;
        fn take[](count: usize) -> iter::Take<I>;
        fn step_by[](step: usize) -> iter::StepBy<I>;
        fn nth[](index: usize) -> Option<I::Item>;
        fn nth_back[](index: usize) -> Option<I::Item> where [I: DoubleEndedIterator];
    }
    SearchInPart, "find the index with `par::find_first(par::enumerate(source), ..)`; to stop at an error, use `par::try_collect`" {
        fn take_while[P: FnMut(&I::Item) -> bool](predicate: P) -> iter::TakeWhile<I, P>;
        fn skip_while[P: FnMut(&I::Item) -> bool](predicate: P) -> iter::SkipWhile<I, P>;
        fn map_while[B, P: FnMut(I::Item) -> Option<B>](predicate: P) -> iter::MapWhile<I, P>;
        fn position[P: FnMut(I::Item) -> bool](predicate: P) -> Option<usize>;
        fn rposition[P: FnMut(I::Item) -> bool](predicate: P) -> Option<usize>
            where [I: ExactSizeIterator + DoubleEndedIterator];
    }
    ScanInPart, "use `par::prefix` for a running total, or `par::for_each_init` for scratch state" {
        fn scan[S, B, F: FnMut(&mut S, I::Item) -> Option<B>](state: S, f: F)
            -> iter::Scan<I, S, F>;
    }
    NeighboursInPart, "pass `slice.windows(2)` as the source, which yields neighbouring items" {
        fn peekable[]() -> iter::Peekable<I>;
        fn is_sorted[]() -> bool where [I::Item: PartialOrd];
        fn is_sorted_by[F: FnMut(&I::Item, &I::Item) -> bool](compare: F) -> bool;
        fn is_sorted_by_key[F: FnMut(I::Item) -> K, K: PartialOrd](f: F) -> bool;
    }
    ReorderInPart, "`reverse`, `extend` or `repeat` the result of `par::collect` instead" {
        fn rev[]() -> iter::Rev<I> where [I: DoubleEndedIterator];
        fn chain[U: IntoIterator<Item = I::Item>](other: U) -> iter::Chain<I, U::IntoIter>;
        fn cycle[]() -> iter::Cycle<I> where [I: Clone];
    }
}

/// Forwards the methods that std's iterators specialise, so that a loop compiles as it would on `I`.
impl<I: Iterator> Iterator for PartIter<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }

    #[inline]
    fn fold<B, F: FnMut(B, I::Item) -> B>(self, init: B, f: F) -> B {
        self.0.fold(init, f)
    }

    #[inline]
    fn for_each<F: FnMut(I::Item)>(self, f: F) {
        self.0.for_each(f);
    }

    #[inline]
    fn count(self) -> usize {
        self.0.count()
    }

    #[inline]
    fn last(self) -> Option<I::Item> {
        self.0.last()
    }

    #[inline]
    fn collect<B: FromIterator<I::Item>>(self) -> B {
        self.0.collect()
    }

    #[inline]
    fn sum<S: Sum<I::Item>>(self) -> S {
        self.0.sum()
    }

    #[inline]
    fn product<P: Product<I::Item>>(self) -> P {
        self.0.product()
    }

    #[inline]
    fn all<F: FnMut(I::Item) -> bool>(&mut self, predicate: F) -> bool {
        self.0.all(predicate)
    }

    #[inline]
    fn any<F: FnMut(I::Item) -> bool>(&mut self, predicate: F) -> bool {
        self.0.any(predicate)
    }

    #[inline]
    fn find<P: FnMut(&I::Item) -> bool>(&mut self, predicate: P) -> Option<I::Item> {
        self.0.find(predicate)
    }

    #[inline]
    fn find_map<B, F: FnMut(I::Item) -> Option<B>>(&mut self, f: F) -> Option<B> {
        self.0.find_map(f)
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for PartIter<I> {
    #[inline]
    fn next_back(&mut self) -> Option<I::Item> {
        self.0.next_back()
    }
}

impl<I: ExactSizeIterator> ExactSizeIterator for PartIter<I> {}

impl<I: FusedIterator> FusedIterator for PartIter<I> {}

impl<I> Deref for PartIter<I> {
    type Target = I;

    #[inline]
    fn deref(&self) -> &I {
        &self.0
    }
}
