//! Whom to notify when a scope's queue gains a job: a new helper, or an owner that waits.
//!
//! Three publish-and-check pairs, each with a full fence in the middle, keep a job from being missed:
//!
//! | | publishes | then checks |
//! |---|---|---|
//! | a spawner | a job | `is_helper_requested` and `is_owner_waiting` |
//! | a helper, as it enters | `is_helper_requested = false` | the queue |
//! | the owner, before it waits | `is_owner_waiting = true` | the queue |

use crate::sync::{AtomicBool, Relaxed, SeqCst, fence};

pub(crate) struct ScopeNotifier {
    is_helper_requested: AtomicBool,
    /// Written under the gate's lock.
    is_owner_waiting: AtomicBool,
}

impl ScopeNotifier {
    /// The owner's fork is the first request.
    pub(crate) fn new() -> Self {
        Self {
            is_helper_requested: AtomicBool::new(true),
            is_owner_waiting: AtomicBool::new(false),
        }
    }

    /// Call after queueing a job, and then call `claim_request`. Returns whether the owner waits.
    #[inline]
    pub(crate) fn publish_job(&self) -> bool {
        // Pairs with the fences in `accept_request` and `begin_wait`.
        fence(SeqCst);
        self.is_owner_waiting.load(Relaxed)
    }

    /// Whether the caller must request a helper.
    #[inline]
    pub(crate) fn claim_request(&self, has_jobs: impl FnOnce() -> bool) -> bool {
        !self.is_helper_requested.load(Relaxed)
            && has_jobs()
            && !self.is_helper_requested.swap(true, Relaxed)
    }

    /// A helper calls it before it reads the queue.
    pub(crate) fn accept_request(&self) {
        self.is_helper_requested.store(false, Relaxed);
        // Pairs with the fence in `publish_job`.
        fence(SeqCst);
    }

    /// Whether the owner may wait. Call under the gate's lock.
    pub(crate) fn begin_wait(&self, has_jobs: impl FnOnce() -> bool) -> bool {
        self.is_owner_waiting.store(true, Relaxed);
        // Pairs with the fence in `publish_job`.
        fence(SeqCst);
        !(has_jobs() && self.end_wait())
    }

    /// Whether the owner was waiting. Call under the gate's lock.
    pub(crate) fn end_wait(&self) -> bool {
        self.is_owner_waiting.swap(false, Relaxed)
    }
}
