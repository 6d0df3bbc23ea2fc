//! Stack growth, so that joins nest as deep as memory allows.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The size of each added segment, unless the pool's `stack_size` is larger.
pub(crate) const SEGMENT_SIZE: usize = 8 << 20;
/// The most stack that is guaranteed to the code between two joins.
pub(crate) const MAX_RED_ZONE: usize = 512 << 10;
/// The most stack that joins add in one process, since thieves spread a runaway recursion over threads.
const MAX_ADDED_BYTES: usize = if usize::BITS < 64 { 512 << 20 } else { (4u64 << 30) as usize };

static ADDED_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The stack grows below this address. It is `usize::MAX` whenever the thread is in no pool, so
    /// that a fork checks both with one comparison. Only `scheduler::current` enters and leaves pools.
    pub(crate) static STACK_LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Stacks grow downwards on every target that `stacker` supports.
#[inline(always)]
pub(crate) fn get_stack_pointer() -> usize {
    let pointer: usize;
    std::cfg_select! {
        // SAFETY: it only reads a register. A local's address would not do under a sanitizer,
        // which may move locals to the heap.
        target_arch = "x86_64" => unsafe {
            std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        }
        // SAFETY: as above.
        target_arch = "aarch64" => unsafe {
            std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        }
        _ => { pointer = std::mem::MaybeUninit::<u8>::uninit().as_ptr().addr(); }
    }
    pointer
}

/// The lowest address of the current stack segment, or zero if it is unknown.
#[inline]
pub(crate) fn get_stack_end() -> usize {
    stacker::remaining_stack().map_or(0, |remaining| get_stack_pointer().saturating_sub(remaining))
}

/// Like `grow_stack`, for another level of joins.
///
/// # Panics
/// If joins have added `MAX_ADDED_BYTES` already.
pub(crate) fn grow_stack_within_limit<R>(size: usize, f: impl FnOnce() -> R) -> R {
    struct SubtractOnDrop(usize);
    impl Drop for SubtractOnDrop {
        fn drop(&mut self) {
            ADDED_BYTES.fetch_sub(self.0, Relaxed);
        }
    }
    // One segment of an explicit `stack_size` is no sign of runaway recursion.
    let counted = SubtractOnDrop(size.min(MAX_ADDED_BYTES / 4));
    assert!(
        ADDED_BYTES.fetch_add(counted.0, Relaxed) < MAX_ADDED_BYTES,
        "joins are nested too deeply: they exceed the limit of {} MiB of added stack",
        MAX_ADDED_BYTES >> 20
    );
    grow_stack(size, f)
}

/// The value of `STACK_LIMIT` for the current segment, which has `stack_size` bytes.
#[inline]
pub(crate) fn get_stack_limit(stack_size: usize) -> usize {
    get_stack_end() + MAX_RED_ZONE.min(stack_size / 8)
}

/// Whether the stack suffices for one more level of a recursion, inside a pool or not.
#[inline]
pub(crate) fn has_headroom() -> bool {
    let limit = Some(STACK_LIMIT.get()).filter(|&limit| limit != usize::MAX);
    let limit = limit.unwrap_or_else(|| get_stack_end() + MAX_RED_ZONE / 4);
    get_stack_pointer() > limit
}

/// Runs `f` with enough stack for one more level of a recursion.
#[inline]
pub(crate) fn with_headroom<R>(f: impl FnOnce() -> R) -> R {
    if has_headroom() { f() } else { grow_stack(SEGMENT_SIZE, f) }
}

/// Runs `f` on a new stack segment of `size` bytes.
#[cold]
#[inline(never)]
pub(crate) fn grow_stack<R>(size: usize, f: impl FnOnce() -> R) -> R {
    struct RestoreGuard(usize);
    impl Drop for RestoreGuard {
        fn drop(&mut self) {
            STACK_LIMIT.set(self.0);
        }
    }
    let previous_limit = RestoreGuard(STACK_LIMIT.get());
    stacker::grow(size, || {
        if previous_limit.0 != usize::MAX {
            STACK_LIMIT.set(get_stack_limit(size));
        }
        f()
    })
}
