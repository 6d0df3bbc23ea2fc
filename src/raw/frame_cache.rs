//! Memory for frames, each with a waker of its own ready to lend.
//!
//! Each block is an allocation of its own and may be freed on any thread. A bounded per-thread
//! cache makes the steady state free of calls to the allocator. A join's speed is the number of its
//! stores, so a block keeps from one use to the next whatever it can.

use super::child_waker::InlineWaker;
use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

/// What every block begins with. It is set up once, when the block is allocated.
#[repr(C)]
struct BlockHeader {
    /// The next in its list, while the block is cached.
    next: *mut BlockHeader,
    waker: InlineWaker,
}

#[repr(C)]
struct Contents<T> {
    header: BlockHeader,
    value: T,
}

/// Small frames are whole cache lines. They end up in other threads' caches, and two threads that
/// share a line run at half speed.
const SMALL_STEP: usize = 64;
const SMALL_CLASS_COUNT: usize = 16;
/// Larger or over-aligned frames come in powers of two, aligned for any vector or cache line.
const LARGE_MIN: usize = 2 * SMALL_STEP * SMALL_CLASS_COUNT;
const LARGE_ALIGN: usize = 128;
const CLASS_COUNT: usize = SMALL_CLASS_COUNT + 9;
/// The most that a thread caches: a chain of joins 10,000 deep.
const MAX_CACHE_BYTES: usize = 2 << 20;
/// An idle worker keeps a cache no larger than this.
const MAX_IDLE_CACHE_BYTES: usize = 32 << 10;

const fn get_class_layout(class: usize) -> Layout {
    let layout = match class.checked_sub(SMALL_CLASS_COUNT) {
        None => Layout::from_size_align((class + 1) * SMALL_STEP, SMALL_STEP),
        Some(doublings) => Layout::from_size_align(LARGE_MIN << doublings, LARGE_ALIGN),
    };
    match layout {
        Ok(layout) => layout,
        Err(_) => unreachable!(),
    }
}

/// The smallest class that fits `T`, or `CLASS_COUNT` if none does.
const fn get_class<T>() -> usize {
    let mut class = 0;
    while class < CLASS_COUNT {
        let layout = get_class_layout(class);
        if size_of::<T>() <= layout.size() && align_of::<T>() <= layout.align() {
            break;
        }
        class += 1;
    }
    class
}

/// It has no destructor, so reaching it costs no check. `CACHE_DROP_GUARD` empties it.
struct Cache {
    free: [Cell<*mut BlockHeader>; CLASS_COUNT],
    /// A lower bound on the bytes that may still be cached. A block that a first poll takes and
    /// returns stays counted meanwhile, so the usual join does no arithmetic.
    remaining_bytes: Cell<usize>,
    /// Whether `CACHE_DROP_GUARD` is alive.
    is_open: Cell<bool>,
    /// Whether the thread has ever allocated a frame.
    is_used: Cell<bool>,
}

struct CacheDropGuard;

thread_local! {
    static CACHE: Cache = const {
        Cache { free: [const { Cell::new(ptr::null_mut()) }; CLASS_COUNT], remaining_bytes: Cell::new(0), is_open: Cell::new(false), is_used: Cell::new(false) }
    };
    static CACHE_DROP_GUARD: CacheDropGuard = {
        CACHE.with(|cache| {
            cache.is_open.set(true);
            cache.remaining_bytes.set(MAX_CACHE_BYTES);
        });
        CacheDropGuard
    };
}

impl Drop for CacheDropGuard {
    fn drop(&mut self) {
        CACHE.with(|cache| {
            cache.is_open.set(false);
            cache.clear();
        });
    }
}

/// Makes AddressSanitizer report any access to a cached block, except to its link.
#[cfg(tines_asan)]
fn set_poisoned(block: NonNull<BlockHeader>, class: usize, is_poisoned: bool) {
    unsafe extern "C" {
        fn __asan_poison_memory_region(start: *const u8, size: usize);
        fn __asan_unpoison_memory_region(start: *const u8, size: usize);
    }
    let link_size = size_of::<*mut BlockHeader>();
    let start = block.as_ptr().cast::<u8>().wrapping_add(link_size);
    let size = get_class_layout(class).size() - link_size;
    // SAFETY: the region lies within the block, which this thread owns.
    unsafe {
        match is_poisoned {
            true => __asan_poison_memory_region(start, size),
            false => __asan_unpoison_memory_region(start, size),
        }
    }
}

#[cfg(not(tines_asan))]
#[inline(always)]
fn set_poisoned(_block: NonNull<BlockHeader>, _class: usize, _is_poisoned: bool) {}

impl Cache {
    #[inline(always)]
    fn pop(&self, class: usize) -> Option<NonNull<BlockHeader>> {
        let block = NonNull::new(self.free[class].get())?;
        // SAFETY: a listed block is ours.
        self.free[class].set(unsafe { (*block.as_ptr()).next });
        set_poisoned(block, class, false);
        Some(block)
    }

    /// # Safety
    /// `block` was allocated with the layout of `class`, and is the cache's from now on.
    #[inline(always)]
    unsafe fn push(&self, class: usize, block: NonNull<BlockHeader>) {
        // The store is unconditional. A stale link can have the same address as the list's head,
        // and the provenance of a freed block.
        // SAFETY: the block is ours.
        unsafe { (*block.as_ptr()).next = self.free[class].replace(block.as_ptr()) };
        set_poisoned(block, class, true);
    }

    #[cold]
    fn clear(&self) {
        for class in 0..CLASS_COUNT {
            while let Some(block) = self.pop(class) {
                // SAFETY: the block has its class's layout, and has just left the list.
                unsafe { alloc::dealloc(block.as_ptr().cast(), get_class_layout(class)) };
            }
        }
        self.remaining_bytes.set(if self.is_open.get() { MAX_CACHE_BYTES } else { 0 });
    }
}

/// Empties a cache that has reached its bound. A thread that ran joins calls it before it exits.
#[inline]
pub(crate) fn trim_full_cache() {
    trim_cache_below(1);
}

/// Gives back what a burst left in this thread's cache.
pub(crate) fn trim_idle_cache() {
    trim_cache_below(MAX_CACHE_BYTES - MAX_IDLE_CACHE_BYTES);
}

#[inline]
fn trim_cache_below(remaining_bytes: usize) {
    CACHE.with(|cache| {
        if cache.remaining_bytes.get() < remaining_bytes && cache.is_used.get() {
            cache.clear();
        }
    });
}

/// The ABI tells the optimiser that it never unwinds, so a future that waits for its block need not
/// be ready to be dropped, and is built in place.
#[cold]
#[inline(never)]
extern "C" fn allocate(layout: &Layout) -> NonNull<BlockHeader> {
    let layout = *layout;
    // The first use opens the cache. In a thread's last destructors it stays closed.
    let _ = CACHE_DROP_GUARD.try_with(|_| ());
    CACHE.with(|cache| {
        cache.is_used.set(true);
        cache.remaining_bytes.set(cache.remaining_bytes.get().saturating_sub(layout.size()));
    });
    // SAFETY: the layout includes a header, so it is not empty.
    let block = unsafe { alloc::alloc(layout) }.cast::<BlockHeader>();
    let Some(allocated) = NonNull::new(block) else { alloc::handle_alloc_error(layout) };
    // SAFETY: the block is fresh, and never moves.
    unsafe {
        (&raw mut (*block).next).write(ptr::null_mut());
        InlineWaker::install(&raw mut (*block).waker);
    }
    allocated
}

/// Memory for a `T`, with nothing in it.
pub(super) struct Block<T>(NonNull<Contents<T>>);

impl<T> Block<T> {
    const CLASS: usize = get_class::<Contents<T>>();
    const IS_CACHED: bool = Self::CLASS < CLASS_COUNT;
    const LAYOUT: Layout =
        if Self::IS_CACHED { get_class_layout(Self::CLASS) } else { Layout::new::<Contents<T>>() };

    /// A block that is likely to come back through `recycle` stays counted.
    #[inline(always)]
    pub(super) fn new(stays_counted: bool) -> Self {
        let pop = |cache: &Cache| {
            let block = cache.pop(Self::CLASS)?;
            if !stays_counted {
                cache.remaining_bytes.set(cache.remaining_bytes.get() + Self::LAYOUT.size());
            }
            Some(block)
        };
        let cached = if Self::IS_CACHED { CACHE.with(pop) } else { None };
        let Some(block) = cached else {
            std::hint::cold_path();
            return Self(allocate(&Self::LAYOUT).cast());
        };
        Self(block.cast())
    }

    #[inline(always)]
    pub(super) fn get_value_ptr(&self) -> *mut T {
        // SAFETY: the field lies within the block.
        unsafe { &raw mut (*self.0.as_ptr()).value }
    }

    /// It must have no node before the block is dropped or recycled.
    #[inline(always)]
    pub(super) fn get_waker_ptr(&self) -> *mut InlineWaker {
        // SAFETY: the field lies within the block.
        unsafe { &raw mut (*self.0.as_ptr()).header.waker }
    }

    #[inline(always)]
    pub(super) fn recycle(self) {
        if Self::IS_CACHED {
            let block = ManuallyDrop::new(self).0.cast();
            // SAFETY: the block has its class's layout, and is not dropped.
            CACHE.with(|cache| unsafe { cache.push(Self::CLASS, block) });
        }
    }
}

impl<T> Drop for Block<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let reserve_bytes = |cache: &Cache| {
            cache
                .remaining_bytes
                .get()
                .checked_sub(Self::LAYOUT.size())
                .map(|remaining_bytes| cache.remaining_bytes.set(remaining_bytes))
        };
        if Self::IS_CACHED && CACHE.with(reserve_bytes).is_some() {
            Self(self.0).recycle();
        } else {
            std::hint::cold_path();
            // SAFETY: the block was allocated with this layout.
            unsafe { alloc::dealloc(self.0.as_ptr().cast(), Self::LAYOUT) };
        }
    }
}

#[cfg(all(test, not(tines_loom)))]
mod tests {
    use super::*;

    #[test]
    fn cache_reuses_blocks_in_reverse_order_of_release() {
        let create_blocks = || [(); 3].map(|()| Block::<u64>::new(false));
        let [first, second, third] = create_blocks();
        let expected = [&first, &third, &second].map(Block::get_value_ptr);
        drop((second, third, first));
        assert_eq!(create_blocks().each_ref().map(Block::get_value_ptr), expected);
    }

    #[test]
    fn cache_keeps_at_most_2_mib_and_32_kib_when_idle() {
        type Frame = Block<[u8; 900]>;
        let count_cached_bytes = || {
            let is_class_cached = || CACHE.with(|cache| !cache.free[Frame::CLASS].get().is_null());
            let blocks: Vec<_> =
                std::iter::from_fn(|| is_class_cached().then(|| Frame::new(false))).collect();
            blocks.len() * Frame::LAYOUT.size()
        };
        let use_frames = |count| drop((0..count).map(|_| Frame::new(false)).collect::<Vec<_>>());
        use_frames(512);
        assert_eq!(count_cached_bytes(), 512 * Frame::LAYOUT.size());
        trim_idle_cache();
        assert!(count_cached_bytes() <= 32 << 10);
        use_frames(4096);
        assert!(count_cached_bytes() <= 2 << 20);
    }

    #[cfg(tines_asan)]
    #[test]
    fn sanitizer_sees_cached_block_as_poisoned() {
        unsafe extern "C" {
            safe fn __asan_address_is_poisoned(address: *const u64) -> std::ffi::c_int;
        }
        let address = Block::<u64>::new(false).get_value_ptr();
        assert_eq!(__asan_address_is_poisoned(address), 1);
        let _block = Block::<u64>::new(false);
        assert_eq!(__asan_address_is_poisoned(address), 0);
    }
}
