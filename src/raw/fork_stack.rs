//! A thread's pending forks: private in cost, yet stealable at any moment.
//!
//! Entries `bottom..top` are stealable. Two mirrored publish-and-check sequences keep it right:
//!
//! | | publishes | then checks |
//! |---|---|---|
//! | the owner, in `pop` | a lower `top` | `floor`, for a thief's claim |
//! | a thief | a claim, as a higher `floor` | `top` |
//! | the owner, in `push` | a higher `top` | `limit`, for a request |
//! | a thread about to sleep | `ARMED`, with a zero `limit` | `top` |
//!
//! The owner puts only a light fence between its two steps. The other side makes up for it with
//! the owner's answer to `SYNC_REQUESTED`, or else with a heavy fence. A *fenced* stack keeps `limit` at
//! zero and `floor` at its maximum, so that the owner always takes the slow paths, which begin
//! with a real fence.

use crate::sync::{
    AcqRel, Acquire, AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, Mutex, Relaxed, Release, SeqCst,
    fence as full_fence,
};
use crate::sys::fence;
use std::ptr;

/// Enough for a balanced tree of any size. Loom uses less, so that its models grow the stack.
const INITIAL_CAPACITY: usize = if cfg!(tines_loom) { 2 } else { 64 };

/// A thread asks to be notified of the next push.
const ARMED: u8 = 1;
/// A thief wants the owner to synchronise with it. Clearing the bit is the answer.
const SYNC_REQUESTED: u8 = 2;

pub(crate) struct ForkStack<T> {
    /// Written by the owner only.
    top: AtomicUsize,
    /// A push that reaches this takes the slow path: the capacity, or zero for a request.
    limit: AtomicUsize,
    /// A pop below this takes the slow path: `bottom`, plus one for a claim.
    floor: AtomicUsize,
    /// The start of `Locked::entries`, which always has room for one more push.
    entries: AtomicPtr<AtomicPtr<T>>,
    capacity: AtomicUsize,
    /// The oldest entry that no thief has. Written under the lock.
    bottom: AtomicUsize,
    /// The owner is blocked, and pops nothing below this without a real fence.
    pinned: AtomicUsize,
    requests: AtomicU8,
    /// Set by the owner only, and never cleared.
    fenced: AtomicBool,
    locked: Mutex<Locked<T>>,
}

struct Locked<T> {
    entries: Vec<AtomicPtr<T>>,
    /// Counts the claims that have ended, so that a thief can tell whether its own stands.
    claim_epoch: u64,
}

/// A thief's announcement that it wants the oldest fork. Thieves may share one.
pub(crate) struct Claim {
    epoch: u64,
    index: usize,
}

impl<T> ForkStack<T> {
    /// An empty, armed stack.
    pub(crate) fn new() -> Self {
        let mut entries = Vec::new();
        entries.resize_with(INITIAL_CAPACITY, || AtomicPtr::new(ptr::null_mut()));
        let fenced = !fence::is_asymmetric();
        Self {
            top: AtomicUsize::new(0),
            limit: AtomicUsize::new(0),
            floor: AtomicUsize::new(if fenced { usize::MAX } else { 0 }),
            entries: AtomicPtr::new(entries.as_mut_ptr()),
            capacity: AtomicUsize::new(INITIAL_CAPACITY),
            bottom: AtomicUsize::new(0),
            pinned: AtomicUsize::new(0),
            requests: AtomicU8::new(ARMED),
            fenced: AtomicBool::new(fenced),
            locked: Mutex::new(Locked { entries, claim_epoch: 0 }),
        }
    }

    /// Publishes `fork`. Returns true if the caller must now call [`push_slow_path`](Self::push_slow_path).
    ///
    /// # Safety
    /// Only the owner calls it, and it obeys the result before it pushes again.
    #[inline(always)]
    #[must_use]
    pub(crate) unsafe fn push(&self, fork: *const T) -> bool {
        let top = self.top.load(Relaxed);
        // SAFETY: `push_slow_path` keeps `top` below the capacity, and only the owner moves the entries.
        let entry = unsafe { &*self.entries.load(Relaxed).add(top) };
        entry.store(fork.cast_mut(), Relaxed);
        // Pairs with the Acquire load in `steal`.
        self.top.store(top + 1, Release);
        fence::light();
        top + 1 >= self.limit.load(Relaxed)
    }

    /// The slow half of a push. Returns true if the stack was armed; it then is no longer.
    ///
    /// # Safety
    /// Only the owner calls it.
    pub(crate) unsafe fn push_slow_path(&self) -> bool {
        if self.top.load(Relaxed) == self.capacity.load(Relaxed) {
            self.resize(2 * self.capacity.load(Relaxed));
        }
        if self.fenced.load(Relaxed) {
            // Pairs with the fence of the thread that armed the stack.
            full_fence(SeqCst);
            if self.requests.load(Relaxed) == 0 {
                return false;
            }
        } else if fence::is_asymmetric() {
            self.limit.store(self.capacity.load(Relaxed), Relaxed);
        } else {
            // The heavy fence has become unavailable since the stack was made.
            let mut locked = self.locked.lock();
            self.fenced.store(true, Release);
            self.limit.store(0, Relaxed);
            self.end_claim(&mut locked, self.bottom.load(Relaxed));
        }
        // Pairs with `request`: a request that this misses zeroes `limit` after the store above,
        // and a thief that sees its bit cleared has met the owner as if by a fence.
        self.requests.swap(0, AcqRel) & ARMED != 0
    }

    /// Withdraws the newest fork. False means that a thief has it.
    ///
    /// # Safety
    /// Only the owner calls it, once for each push.
    #[inline(always)]
    #[must_use]
    pub(crate) unsafe fn pop(&self) -> bool {
        let index = self.top.load(Relaxed) - 1;
        // Pairs with the Acquire load in `steal`.
        self.top.store(index, Release);
        fence::light();
        // Pairs with `set_floor`: a thief that declined the fork has finished reading it.
        index >= self.floor.load(Acquire) || self.pop_contested()
    }

    #[cold]
    #[inline(never)]
    fn pop_contested(&self) -> bool {
        let index = self.top.load(Relaxed);
        if self.fenced.load(Relaxed) {
            // Pairs with the fence in `steal`. Only the entry at `bottom` can be claimed, so a
            // thief that wants this one has published that `bottom`, or will see the new `top`.
            full_fence(SeqCst);
            if index > self.bottom.load(Relaxed) {
                return true;
            }
        }
        let mut locked = self.locked.lock();
        let bottom = self.bottom.load(Relaxed);
        self.end_claim(&mut locked, bottom.min(index));
        index >= bottom
    }

    /// Ends any claim.
    fn end_claim(&self, locked: &mut Locked<T>, bottom: usize) {
        locked.claim_epoch += 1;
        self.bottom.store(bottom, Relaxed);
        self.set_floor(bottom);
    }

    fn set_floor(&self, floor: usize) {
        let fenced = self.fenced.load(Relaxed);
        // Pairs with the Acquire load in `pop`.
        self.floor.store(if fenced { usize::MAX } else { floor }, Release);
    }

    fn resize(&self, capacity: usize) {
        let mut locked = self.locked.lock();
        locked.entries.resize_with(capacity, || AtomicPtr::new(ptr::null_mut()));
        locked.entries.shrink_to_fit();
        self.entries.store(locked.entries.as_mut_ptr(), Relaxed);
        self.capacity.store(capacity, Relaxed);
    }

    /// Promises to pop no present fork before [`unpin`](Self::unpin), which gets the result.
    /// Thieves then need no heavy fence.
    ///
    /// # Safety
    /// Only the owner calls it, and it keeps the promise.
    #[inline]
    pub(crate) unsafe fn pin(&self) -> usize {
        let outer = self.pinned.load(Relaxed);
        // Pairs with the Acquire load in `steal`.
        self.pinned.store(self.top.load(Relaxed), Release);
        outer
    }

    /// # Safety
    /// Only the owner calls it, with the result of its newest `pin`.
    #[inline]
    pub(crate) unsafe fn unpin(&self, outer: usize) {
        if self.pinned.load(Relaxed) != outer {
            self.pinned.store(outer, Release);
            // Pairs with the fence in `steal`: the thief sees the unpin, or later pops its claim.
            full_fence(SeqCst);
        }
    }

    /// A hint, unless the stack has been armed and fenced since the last push.
    #[inline]
    pub(crate) fn has_forks(&self) -> bool {
        self.top.load(Relaxed) > self.bottom.load(Relaxed)
    }

    /// Whether the owner is blocked above the oldest fork, and so will not take it back soon.
    pub(crate) fn is_pinned(&self) -> bool {
        self.pinned.load(Relaxed) > self.bottom.load(Relaxed)
    }

    /// Asks to be notified of the next push. Returns true if the caller must run a heavy fence before
    /// it trusts `has_forks`; a full one is always needed. The owner needs neither.
    #[inline]
    pub(crate) fn arm(&self) -> bool {
        // Another thread may have set the bit, and not yet have zeroed `limit`.
        if self.requests.load(Relaxed) & ARMED != 0 && self.limit.load(Relaxed) == 0 {
            return false;
        }
        self.request(ARMED);
        !self.fenced.load(Acquire)
    }

    fn request(&self, request: u8) {
        // Pairs with the swap in `push_slow_path`.
        self.requests.fetch_or(request, AcqRel);
        self.limit.store(0, Relaxed);
    }

    /// Announces a steal. The owner can still take the fork back until [`steal`](Self::steal),
    /// so a thief that waits in between gets only forks that are worth the cache misses.
    pub(crate) fn claim(&self) -> Option<Claim> {
        let locked = self.locked.lock();
        if !self.has_forks() {
            return None;
        }
        let index = self.bottom.load(Relaxed);
        self.set_floor(index + 1);
        self.request(SYNC_REQUESTED);
        Some(Claim { epoch: locked.claim_epoch, index })
    }

    /// Ends a claim, and takes the fork if it is still there and `accept` agrees. The owner cannot
    /// pop the fork while `accept` runs, and its `pop` sees what `accept` wrote.
    pub(crate) fn steal(
        &self,
        claim: Claim,
        accept: impl FnOnce(*const T) -> bool,
    ) -> Option<*const T> {
        if self.locked.lock().claim_epoch != claim.epoch {
            return None;
        }
        // Pairs with the fences in `pop_contested` and `unpin`.
        full_fence(SeqCst);
        // Each of these means that the owner's earlier pops are visible, and that its later ones
        // will see the claim.
        let synchronised = self.fenced.load(Acquire)
            || self.pinned.load(Acquire) > claim.index
            || self.requests.load(Acquire) & SYNC_REQUESTED == 0
            || fence::heavy();

        let mut locked = self.locked.lock();
        if locked.claim_epoch != claim.epoch {
            return None;
        }
        let fork = (synchronised && self.top.load(Acquire) > claim.index)
            .then(|| locked.entries[claim.index].load(Relaxed).cast_const())
            .filter(|&fork| accept(fork));
        self.end_claim(&mut locked, claim.index + usize::from(fork.is_some()));
        fork
    }
}
