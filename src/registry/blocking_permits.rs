//! The count of blocking calls that hold a permit, and of the threads that they can run on.
//!
//! Both are in one word, so that a thread cannot retire after a call has counted it.

use crate::policy::admission::BlockingCounts;
use crate::sync::{AtomicU64, Relaxed, SeqCst};

const ONE_THREAD: u64 = 1 << u32::BITS;

#[derive(Default)]
pub(super) struct BlockingPermits(AtomicU64);

fn unpack(word: u64) -> BlockingCounts {
    BlockingCounts {
        calls: (word % ONE_THREAD) as usize,
        started_threads: (word / ONE_THREAD) as usize,
    }
}

impl BlockingPermits {
    #[inline]
    pub(super) fn load(&self) -> BlockingCounts {
        unpack(self.0.load(Relaxed))
    }

    /// Adds a call unless there are `limit` already. Returns the previous counts.
    #[inline]
    pub(super) fn try_add_call(&self, limit: usize) -> Option<BlockingCounts> {
        let add = |word| (unpack(word).calls < limit).then_some(word + 1);
        self.0.try_update(SeqCst, Relaxed, add).ok().map(unpack)
    }

    /// Returns the previous count of calls.
    #[inline]
    pub(super) fn remove_call(&self) -> usize {
        unpack(self.0.fetch_sub(1, SeqCst)).calls
    }

    pub(super) fn add_thread(&self) {
        self.0.fetch_add(ONE_THREAD, SeqCst);
    }

    pub(super) fn remove_thread(&self) {
        self.0.fetch_sub(ONE_THREAD, SeqCst);
    }

    /// Removes a thread, unless it is the last that the calls leave for async tasks.
    pub(super) fn try_remove_thread(&self) -> bool {
        let remove = |word| unpack(word).may_retire_thread().then(|| word - ONE_THREAD);
        self.0.try_update(SeqCst, Relaxed, remove).is_ok()
    }
}
