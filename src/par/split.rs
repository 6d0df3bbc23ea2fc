//! The splitter: halves a piece of work as its grain directs, and combines the results in order.
//!
//! One [`Job`] runs either through `fork_join` or, as a future, through `join`.

use std::convert::Infallible;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::grain::{Grain, Position};
use super::part_timer::PartTimer;
use super::source::Source;
use crate::scheduler::fork::check_compute_permit;
use crate::scheduler::{current, global};
use crate::{fork_join, join};

/// An awaitable job divides a long source into pieces that start at this length and double. Each poll
/// descends the tree of joins again, so an item's depth should follow its index, not the whole length.
const MAX_FIRST_PIECE_LEN: usize = 1 << 20;

/// Work that the splitter can divide.
pub(super) trait Piece: Send + Sized {
    /// How many items there are to divide.
    fn size(&self) -> usize;

    /// Divides after `count` items, which is neither none nor all. Where the data decides the
    /// index, as in a sort, `count` is ignored.
    fn divide(self, count: usize) -> (Self, Self);
}

impl<S: Source> Piece for S {
    #[inline]
    fn size(&self) -> usize {
        self.length()
    }

    #[inline]
    fn divide(self, count: usize) -> (Self, Self) {
        let len = self.length();
        let (left, right) = self.split_after(count);
        // A source that failed to shrink would otherwise overflow the stack.
        assert!(
            left.length() == count && (right.length() == len - count || len == usize::MAX),
            "`Source::split_after` returned sources of the wrong lengths"
        );
        (left, right)
    }
}

/// The result of a piece.
pub(super) enum Outcome<T, E = Infallible> {
    Complete(T),
    /// The earliest error among the items that ran.
    Failed(E),
    /// Some items did not run, because another piece failed or panicked.
    Skipped,
}

impl<T, E> Outcome<T, E> {
    /// For the outcome of a whole job, where the failure that caused any skip takes precedence.
    #[inline]
    pub(super) fn into_result(self) -> Result<T, E> {
        match self {
            Self::Complete(output) => Ok(output),
            Self::Failed(error) => Err(error),
            Self::Skipped => unreachable!("a piece is skipped only after an error or a panic"),
        }
    }
}

impl<T> Outcome<T> {
    #[inline]
    pub(super) fn into_output(self) -> T {
        let Ok(output) = self.into_result();
        output
    }
}

/// Runs `leaf` on the parts of `piece`, in parallel, until `grain` is stopped.
#[inline]
pub(super) fn split_each<P: Piece>(piece: P, grain: &Grain, leaf: impl Fn(P) + Sync) {
    let leaf = |part, _| {
        leaf(part);
        Outcome::<()>::Complete(())
    };
    Job { grain, leaf, combine: |(), ()| () }.run(piece);
}

/// An operation on the parts of a piece.
pub(super) struct Job<'a, L, C> {
    pub(super) grain: &'a Grain,
    /// Takes a part and the index of its first item.
    pub(super) leaf: L,
    pub(super) combine: C,
}

impl<L: Sync, C: Sync> Job<'_, L, C> {
    /// Runs all of `piece` on the current pool.
    #[inline]
    pub(super) fn run<P: Piece, T: Send, E: Send>(&self, piece: P) -> Outcome<T, E>
    where
        L: Fn(P, usize) -> Outcome<T, E>,
        C: Fn(T, T) -> T,
    {
        if !self.grain.should_split(piece.size(), Position::default()) {
            return (self.leaf)(piece, 0);
        }
        global::in_pool(|| self.fork_halves(piece, Position::default()))
    }

    /// [`run`](Self::run) as a future, which can yield between any two parts.
    pub(super) async fn run_async<P: Piece, T: Send, E: Send>(&self, piece: P) -> Outcome<T, E>
    where
        L: Fn(P, usize) -> Outcome<T, E>,
        C: Fn(T, T) -> T,
    {
        self.run_piece_async(piece, Position::default(), &PartTimer::new()).await
    }

    #[inline]
    fn run_piece<P: Piece, T: Send, E: Send>(&self, piece: P, position: Position) -> Outcome<T, E>
    where
        L: Fn(P, usize) -> Outcome<T, E>,
        C: Fn(T, T) -> T,
    {
        if self.grain.should_skip(position.start) {
            Outcome::Skipped
        } else if self.grain.should_split(piece.size(), position) {
            self.fork_halves(piece, position)
        } else {
            // Parts that double in length follow each other with no fork in between.
            current::with(|worker| worker.map(check_compute_permit));
            self.stop_on_panic(|| (self.leaf)(piece, position.start))
        }
    }

    fn fork_halves<P: Piece, T: Send, E: Send>(&self, piece: P, position: Position) -> Outcome<T, E>
    where
        L: Fn(P, usize) -> Outcome<T, E>,
        C: Fn(T, T) -> T,
    {
        let half_len = piece.size() / 2;
        let ((left, left_position), (right, right_position)) =
            divide_piece(piece, half_len, position);
        let is_left_done = &AtomicBool::new(false);
        let (left, right) = fork_join(
            move || {
                let outcome = self.run_piece(left, left_position);
                is_left_done.store(true, Relaxed);
                outcome
            },
            move || self.run_piece(right, self.detect_steal(is_left_done, right_position)),
        );
        self.combine_outcomes(left, right)
    }

    #[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proven `Send`")]
    fn run_piece_async<P: Piece, T: Send, E: Send>(
        &self,
        piece: P,
        position: Position,
        timer: &PartTimer,
    ) -> impl Future<Output = Outcome<T, E>> + Send
    where
        L: Fn(P, usize) -> Outcome<T, E>,
        C: Fn(T, T) -> T,
    {
        async move {
            if self.grain.should_skip(position.start) {
                return Outcome::Skipped;
            }
            let len = piece.size();
            if len <= timer.len_limit() && !self.grain.should_split(len, position) {
                let start_time = Instant::now();
                let outcome = self.stop_on_panic(|| (self.leaf)(piece, position.start));
                timer.record_part(len, start_time.elapsed());
                return outcome;
            }
            let left_len = (len / 2).min(position.start.max(MAX_FIRST_PIECE_LEN));
            let ((left, left_position), (right, right_position)) =
                divide_piece(piece, left_len, position);
            let is_left_done = &AtomicBool::new(false);
            let (left, right) = join(
                move || async move {
                    let outcome = self.run_piece_async(left, left_position, timer).await;
                    is_left_done.store(true, Relaxed);
                    outcome
                },
                move || {
                    let position = self.detect_steal(is_left_done, right_position);
                    self.run_piece_async(right, position, timer)
                },
            )
            .await;
            self.combine_outcomes(left, right)
        }
    }

    /// A right half that starts before its left half has finished counts as stolen.
    #[inline]
    fn detect_steal(&self, is_left_done: &AtomicBool, position: Position) -> Position {
        if is_left_done.load(Relaxed) { position } else { self.grain.record_steal(position) }
    }

    #[inline]
    fn combine_outcomes<T, E>(&self, left: Outcome<T, E>, right: Outcome<T, E>) -> Outcome<T, E>
    where
        C: Fn(T, T) -> T,
    {
        match (left, right) {
            (Outcome::Complete(left), Outcome::Complete(right)) => {
                Outcome::Complete(self.stop_on_panic(|| (self.combine)(left, right)))
            }
            (Outcome::Failed(error), _) | (_, Outcome::Failed(error)) => Outcome::Failed(error),
            _ => Outcome::Skipped,
        }
    }

    /// A panic of `f` would otherwise wait for every stolen piece to run to its end.
    #[inline(always)]
    fn stop_on_panic<R>(&self, f: impl FnOnce() -> R) -> R {
        let guard = StopOnDrop(self.grain);
        let result = f();
        mem::forget(guard);
        result
    }
}

#[inline]
fn divide_piece<P: Piece>(
    piece: P,
    left_len: usize,
    position: Position,
) -> ((P, Position), (P, Position)) {
    let (left, right) = piece.divide(left_len);
    let (left_position, right_position) = position.split(left.size(), right.size());
    ((left, left_position), (right, right_position))
}

struct StopOnDrop<'a>(&'a Grain);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}
