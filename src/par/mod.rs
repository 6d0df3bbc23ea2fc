//! Data parallelism that chooses its own grain.
//!
//! Each operation splits a *source* into contiguous *parts*, runs them on the current pool and
//! returns when all have finished, so its closures may borrow. A part is an [`Iterator`] whose loop
//! compiles as serial code does. Element-wise adaptors such as `map` and `filter` work on it; those
//! that depend on position, such as `enumerate`, [do not compile](PartIter).
//!
//! ```
//! use tines::par;
//!
//! let words = ["one", "pool", "for", "everything"];
//! let letters = par::reduce(&words, |part| part.map(|w| w.len()).sum::<usize>(), |a, b| a + b);
//! assert_eq!(letters, 20);
//! ```
//!
//! | Source | Item |
//! |---|---|
//! | `&[T]`, `&Vec<T>`, `&[T; N]`, `&Box<[T]>`, `&Arc<[T]>`, `slice.iter()` | `&T` |
//! | `&mut [T]`, `&mut Vec<T>`, `&mut [T; N]`, `&mut Box<[T]>`, `slice.iter_mut()` | `&mut T` |
//! | `Vec<T>`, `[T; N]`, `Box<[T]>` | `T` |
//! | `a..b`, `a..=b` | the integer |
//! | [`chunks`], `slice.chunks(n)`, `.chunks_exact(n)`, `.windows(n)` | `&[T]` |
//! | [`chunks_mut`], `slice.chunks_mut(n)`, `.chunks_exact_mut(n)` | `&mut [T]` |
//! | `(a, b)`, `(a, b, c)`, of sources | a tuple, until the shortest side ends |
//! | [`enumerate`] | `(index, item)` |
//! | [`with_max_part_len`] | the same items, in shorter parts |
//! | your own [`Source`] | any |
//!
//! # Awaitable forms
//! [`reduce_async`], [`collect_async`], [`for_each_async`] and [`try_for_each_async`] return `Send`
//! futures that may borrow. They size their parts by measured time and yield between parts when the
//! time slice ends, so other tasks run, and an abort or any crate's timeout stops them. Nothing
//! runs before the first poll or after the future is dropped.
//!
//! # Panics
//! After a panic in a closure no further part starts, and the panic reaches the caller once the
//! running parts have ended. Each owned item, and each result made so far, is dropped once.
//!
//! # What does not compile
//! Closures run on several threads at once, so they cannot share what is not `Sync`:
//!
//! ```compile_fail,E0277
//! let count = std::cell::Cell::new(0);
//! tines::par::for_each(0..10, |_| count.set(count.get() + 1));
//! ```
//!
//! Nor can they change what they capture:
//!
//! ```compile_fail,E0594
//! let mut count = 0;
//! tines::par::for_each(0..10, |_| count += 1);
//! ```
//!
//! Owned items must be `Send`, and shared ones `Sync`:
//!
//! ```compile_fail,E0277
//! tines::par::for_each(vec![std::rc::Rc::new(1)], drop);
//! ```
//!
//! ```compile_fail,E0277
//! tines::par::for_each(&[std::cell::Cell::new(1)], |cell| cell.set(2));
//! ```
//!
//! ```compile_fail,E0277
//! tines::par::sort(&mut [std::rc::Rc::new(1)]);
//! ```
//!
//! Results must be `Send`:
//!
//! ```compile_fail,E0277
//! tines::par::collect(0..10, |part| part.map(std::rc::Rc::new));
//! ```
//!
//! A result may borrow from the source, but cannot outlive it:
//!
//! ```compile_fail,E0597
//! let found = {
//!     let numbers = vec![1, 2, 3];
//!     tines::par::find_any(&numbers, |n| **n == 2)
//! };
//! assert!(found.is_some());
//! ```
//!
//! A comparison cannot keep an item, which the sort is about to move:
//!
//! ```compile_fail,E0521
//! let seen = std::sync::Mutex::new(Vec::<&i32>::new());
//! tines::par::sort_by(&mut [2, 1], |a, b| {
//!     seen.lock().unwrap().push(a);
//!     a.cmp(b)
//! });
//! ```

// A `&F` passed as a closure is inlined late, after aliasing information has been lost.
#![expect(clippy::redundant_closure)]

mod collect;
mod grain;
mod part;
mod part_timer;
mod prefix;
mod reduce;
mod search;
mod sort;
mod source;
mod split;

pub use self::collect::{collect, collect_async, try_collect};
pub use self::part::{Part, PartIter};
pub use self::prefix::prefix;
pub use self::reduce::{
    for_each, for_each_async, for_each_init, reduce, reduce_async, reduce_fixed,
};
pub use self::search::{find_any, find_first, try_for_each, try_for_each_async};
pub use self::sort::{
    sort, sort_by, sort_by_key, sort_unstable, sort_unstable_by, sort_unstable_by_key,
};
pub use self::source::{
    Chunks, ChunksMut, Integer, IntoSource, MaxPartLen, Source, VecPart, Zip, Zip3, Zip3Iter,
    chunks, chunks_mut, enumerate, with_max_part_len,
};
