//! Sources that advance several sources in step.

use std::iter;
use std::ops::Range;

use super::{IntoSource, Source, into_source};

/// A source of `(index, item)`, where `index` counts from the start of `source`.
///
/// ```
/// use tines::par;
///
/// let lines = par::collect(par::enumerate(["a", "b"]), |part| part.map(|(i, s)| format!("{i}{s}")));
/// assert_eq!(lines, ["0a", "1b"]);
/// ```
pub fn enumerate<S: IntoSource>(source: S) -> Zip<Range<usize>, S::Source> {
    let source = source.into_source();
    Zip(0..source.length(), source)
}

/// The source that a pair `(a, b)` turns into. It yields pairs until the shorter side ends.
#[derive(Clone, Debug)]
pub struct Zip<A, B>(pub(in crate::par) A, pub(in crate::par) B);

impl<A: Source, B: Source> IntoIterator for Zip<A, B> {
    type Item = (A::Item, B::Item);
    type IntoIter = iter::Zip<A::IntoIter, B::IntoIter>;

    fn into_iter(self) -> Self::IntoIter {
        iter::zip(self.0, self.1)
    }
}

impl<A: Source, B: Source> Source for Zip<A, B> {
    fn length(&self) -> usize {
        self.0.length().min(self.1.length())
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        let (a, b) = (self.0.split_after(count), self.1.split_after(count));
        (Zip(a.0, b.0), Zip(a.1, b.1))
    }

    fn max_part_len(&self) -> usize {
        self.0.max_part_len().min(self.1.max_part_len())
    }
}

/// The source that `(a, b, c)` turns into. It yields triples until the shortest side ends.
#[derive(Clone, Debug)]
pub struct Zip3<A, B, C>(Zip<Zip<A, B>, C>);

impl<A: Source, B: Source, C: Source> IntoIterator for Zip3<A, B, C> {
    type Item = (A::Item, B::Item, C::Item);
    type IntoIter = Zip3Iter<A::IntoIter, B::IntoIter, C::IntoIter>;

    fn into_iter(self) -> Self::IntoIter {
        Zip3Iter(self.0.into_iter())
    }
}

impl<A: Source, B: Source, C: Source> Source for Zip3<A, B, C> {
    fn length(&self) -> usize {
        self.0.length()
    }

    fn split_after(self, count: usize) -> (Self, Self) {
        let (left, right) = self.0.split_after(count);
        (Self(left), Self(right))
    }

    fn max_part_len(&self) -> usize {
        self.0.max_part_len()
    }
}

/// The iterator over a [`Zip3`].
#[derive(Clone, Debug)]
pub struct Zip3Iter<A, B, C>(iter::Zip<iter::Zip<A, B>, C>);

impl<A: Iterator, B: Iterator, C: Iterator> Iterator for Zip3Iter<A, B, C> {
    type Item = (A::Item, B::Item, C::Item);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(flatten_triple)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }

    #[inline]
    fn fold<T, F: FnMut(T, Self::Item) -> T>(self, init: T, f: F) -> T {
        self.0.map(flatten_triple).fold(init, f)
    }
}

impl<A, B, C> ExactSizeIterator for Zip3Iter<A, B, C>
where
    A: ExactSizeIterator,
    B: ExactSizeIterator,
    C: ExactSizeIterator,
{
}

#[inline]
fn flatten_triple<A, B, C>(((a, b), c): ((A, B), C)) -> (A, B, C) {
    (a, b, c)
}

into_source! {
    [A: IntoSource, B: IntoSource] (A, B) => Zip<A::Source, B::Source>,
        |(a, b): Self| Zip(a.into_source(), b.into_source());
    [A: IntoSource, B: IntoSource, C: IntoSource] (A, B, C)
        => Zip3<A::Source, B::Source, C::Source>,
        |(a, b, c): Self| Zip3(((a, b), c).into_source());
}
