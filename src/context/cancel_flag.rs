//! Cancellation scopes. A flag lives on the stack of one poll of a short-circuiting join or of a
//! timeout. The flags form a chain that ends at the task, and forks inherit it.
//!
//! A join may drop its children only if the cancelled scope will drop the join. That holds while
//! each future in between passes its waker on. Where the waker changes, as under a nested
//! `block_on`, a flag limits the [`CancelLevel`] that the code beneath it inherits.

use super::cancel_token::{CancelLevel, CancelToken, LazyToken, is_propagating};
use crate::sync::{Acquire, AtomicBool, Relaxed, Release, SeqCst};
use std::iter;
use std::sync::Arc;
use std::task::Waker;

/// A check reads this many flags, and then the token that summarizes the rest of the chain. That
/// keeps it O(1) at any depth, and allocation-free at ordinary depths.
const MAX_SCANNED_FLAG_COUNT: usize = 16;

/// A cause of cancellation that outlives one poll: a task, or a deadline.
pub(crate) trait CancelSource: Sync {
    fn is_cancelled(&self) -> bool;

    /// Returns a token that is cancelled once `is_cancelled` is true.
    fn get_token(&self) -> Arc<CancelToken>;
}

pub(crate) struct CancelFlag<'a> {
    is_set: AtomicBool,
    /// Code beneath this flag has acted on a cancellation by it or by a flag above it.
    is_observed: AtomicBool,
    /// `is_observed` was true before the flag was set, so an outer cancellation came first.
    is_superseded: AtomicBool,
    /// Another thread has run a child in this poll. It and `is_set` are each written before the
    /// other is read, so either `cancel` reports that thread, or the thread sees `is_set`.
    is_shared: AtomicBool,
    max_inherited_level: CancelLevel,
    /// The waker that the scope passes to its future, unless that is a child's waker.
    waker: Option<&'a Waker>,
    source: Option<&'a dyn CancelSource>,
    parent: Option<&'a CancelFlag<'a>>,
    token: LazyToken,
}

/// The outcome of [`CancelFlag::cancel`].
pub(crate) struct CancelResult {
    pub(crate) is_first: bool,
    /// Other threads may run beneath the flag, and need a yield check.
    pub(crate) is_shared: bool,
}

impl<'a> CancelFlag<'a> {
    #[inline(always)]
    pub(crate) fn new(parent: Option<&'a Self>, max_inherited_level: CancelLevel) -> Self {
        Self {
            is_set: AtomicBool::new(false),
            is_observed: AtomicBool::new(false),
            is_superseded: AtomicBool::new(false),
            is_shared: AtomicBool::new(false),
            max_inherited_level,
            waker: None,
            source: None,
            parent,
            token: LazyToken::default(),
        }
    }

    /// Lets `source` cancel the joins that are polled with `waker` beneath this flag.
    #[cfg(feature = "time")]
    pub(crate) fn set_source(&mut self, source: &'a dyn CancelSource, waker: &'a Waker) {
        (self.source, self.waker) = (Some(source), Some(waker));
    }

    pub(crate) fn get_waker(&self) -> Option<&'a Waker> {
        self.waker
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        // Pairs with the swap in `cancel`, and completes the handshake of `is_shared`.
        self.is_set.load(SeqCst)
    }

    pub(crate) fn is_observed(&self) -> bool {
        // Pairs with the stores in `mark_observed`.
        self.is_observed.load(Acquire)
    }

    /// Call before running a child for another thread.
    pub(crate) fn mark_shared(&self) {
        // Pairs with the load in `cancel`.
        self.is_shared.store(true, SeqCst);
    }

    pub(crate) fn cancel(&self) -> CancelResult {
        let was_observed = self.is_observed();
        // Pairs with the load in `is_set`.
        let is_first = !self.is_set.swap(true, SeqCst);
        if is_first {
            self.is_superseded.store(was_observed, Relaxed);
            self.token.cancel();
        }
        // Pairs with the store in `mark_shared`.
        CancelResult { is_first, is_shared: self.is_shared.load(SeqCst) }
    }

    fn is_triggered(&self) -> bool {
        self.is_set() || self.source.is_some_and(CancelSource::is_cancelled)
    }

    fn create_token(&self, parent: Option<Arc<CancelToken>>) -> Arc<CancelToken> {
        let get_parents = || {
            let source = self.source.map(|source| (source.get_token(), CancelLevel::Drop));
            [parent.map(|parent| (parent, self.max_inherited_level)), source]
        };
        self.token.get_or_create(get_parents, || self.is_set())
    }
}

/// Everything that can cancel the running code.
#[derive(Clone, Copy)]
pub(crate) struct CancelScope<'a> {
    /// The innermost.
    pub(crate) flag: Option<&'a CancelFlag<'a>>,
    pub(crate) task: Option<&'a dyn CancelSource>,
}

impl<'a> CancelScope<'a> {
    fn iter_flags(self) -> impl Iterator<Item = &'a CancelFlag<'a>> {
        iter::successors(self.flag, |flag| flag.parent)
    }

    #[inline]
    pub(crate) fn get_level(self) -> CancelLevel {
        let mut max_level = CancelLevel::Drop;
        for (depth, flag) in self.iter_flags().enumerate() {
            if flag.is_triggered() {
                return max_level;
            }
            if depth >= MAX_SCANNED_FLAG_COUNT && !is_propagating() {
                let token = Self { flag: Some(flag), ..self }.get_token();
                return token.map_or(CancelLevel::None, |token| token.get_level().min(max_level));
            }
            max_level = max_level.min(flag.max_inherited_level);
        }
        if self.task.is_some_and(CancelSource::is_cancelled) {
            max_level
        } else {
            CancelLevel::None
        }
    }

    /// Whether an outer scope that will drop this one was cancelled before the innermost flag.
    pub(crate) fn is_superseded(self) -> bool {
        self.flag.is_some_and(|flag| {
            let outer_level = Self { flag: flag.parent, ..self }.get_level();
            flag.is_superseded.load(Relaxed)
                && outer_level.min(flag.max_inherited_level) == CancelLevel::Drop
        })
    }

    /// Records that the running code acts on its cancellation, which may cut its output short.
    ///
    /// The marks end at the nearest triggered flag, since that scope discards the output.
    pub(crate) fn mark_observed(self) {
        let mut unmarked_flags = Vec::new();
        for flag in self.iter_flags().take_while(|flag| !flag.is_observed()) {
            unmarked_flags.push(flag);
            if flag.is_triggered() {
                break;
            }
        }
        // Outermost first, so that a thread which stops at a marked flag finds the rest marked.
        for flag in unmarked_flags.into_iter().rev() {
            // Pairs with the load in `is_observed`.
            flag.is_observed.store(true, Release);
        }
    }

    /// Returns `None` if nothing can cancel the scope. Each flag creates its token once.
    pub(crate) fn get_token(self) -> Option<Arc<CancelToken>> {
        let mut flags_without_token = Vec::new();
        let nearest_token = self.iter_flags().find_map(|flag| {
            let token = flag.token.get();
            flags_without_token.extend(token.is_none().then_some(flag));
            token
        });
        let outer_token = nearest_token.or_else(|| self.task.map(CancelSource::get_token));
        let flags = flags_without_token.into_iter().rev();
        flags.fold(outer_token, |parent, flag| Some(flag.create_token(parent)))
    }
}
