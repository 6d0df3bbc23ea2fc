//! The pool's fork mechanism on its own, for a library that schedules forks itself.
//!
//! [`fork_join`](crate::fork_join) decides who steals and what a joiner does while it waits. A
//! [`ForkDeque`] leaves both to its user, at the same cost for a fork that is not stolen. The
//! replacement for `rayon-core` is built on it. Its forks inherit nothing from the current task.
//!
//! ```
//! use tines::fork_deque::{ForkDeque, Scheduler};
//!
//! struct Polling;
//! impl Scheduler for Polling {
//!     fn notify_fork(&self) {}
//!     fn wait_until(&self, _is_done: &dyn Fn() -> bool) {
//!         std::thread::yield_now();
//!     }
//! }
//!
//! let deque = ForkDeque::new();
//! let stealer = deque.stealer();
//! let steal = || std::thread::spawn(move || while !stealer.steal_and_run(|| ()) {}).join();
//! let (_, was_stolen) = deque.fork_join(&Polling, steal, |is_stolen| is_stolen);
//! assert!(was_stolen);
//! ```

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{self, AtomicBool};
use std::{fmt, panic, ptr};

use crossbeam_utils::CachePadded;

use crate::panic::{AbortOnUnwind, Payload, catch};
use crate::policy::constants::STEAL_DELAY;
use crate::raw::fork_stack::ForkStack;
use crate::sync::backoff::spin_until;
use crate::sys::fence;

/// What a [`ForkDeque`] needs from its user. A panic in either method aborts the process.
pub trait Scheduler {
    /// Called after the first fork that follows a request for notification.
    fn notify_fork(&self);

    /// Called while a thief runs the fork that the caller is joining. It may run other work, and
    /// is called again if it returns before `is_done` does.
    fn wait_until(&self, is_done: &dyn Fn() -> bool);
}

/// The owner's end of one thread's pending forks. It is `Send` but not `Sync`.
pub struct ForkDeque {
    stack: Arc<CachePadded<ForkStack<JobHeader>>>,
    not_sync: PhantomData<Cell<()>>,
}

impl ForkDeque {
    /// Creates an empty deque, with a notification requested.
    pub fn new() -> Self {
        Self { stack: Arc::new(CachePadded::new(ForkStack::new())), not_sync: PhantomData }
    }

    /// Returns a handle through which any thread can take the oldest fork.
    pub fn stealer(&self) -> Stealer {
        Stealer { stack: self.stack.clone() }
    }

    /// Requests one call of [`Scheduler::notify_fork`], at the next fork.
    pub fn request_notification(&self) {
        self.stack.arm();
    }

    /// Runs `a` while `b` can be stolen, and returns both results. `b` is told if it was stolen.
    ///
    /// # Panics
    /// Both closures run even if one panics. The panic then resumes here; `a`'s takes precedence.
    #[inline(always)]
    pub fn fork_join<RA, RB: Send, B: FnOnce(bool) -> RB + Send>(
        &self,
        scheduler: &impl Scheduler,
        a: impl FnOnce() -> RA,
        b: B,
    ) -> (RA, RB) {
        let job = Job {
            header: JobHeader {
                run: Job::<B, RB>::run_stolen,
                is_done: UnsafeCell::new(MaybeUninit::uninit()),
            },
            closure: UnsafeCell::new(ManuallyDrop::new(b)),
            result: UnsafeCell::new(MaybeUninit::uninit()),
        };
        let stack = &**self.stack;
        // SAFETY: `self` is the only owner and is not `Sync`. Nothing below unwinds before the
        // matching `pop`, and the wait for a thief, so `job` outlives every use of the pointer.
        if unsafe { stack.push(ptr::from_ref(&job).cast()) } {
            // SAFETY: `self` is the only owner.
            unsafe { finish_push(stack, scheduler) };
        }
        let a_output = match catch(a) {
            Ok(output) => output,
            // SAFETY: forks nest, so `job` is the newest entry.
            Err(payload) => unsafe { job.join_after_panic(stack, scheduler, payload) },
        };
        // SAFETY: as above.
        (a_output, unsafe { job.join(stack, scheduler) })
    }
}

/// # Safety
/// The caller owns `stack`.
#[cold]
#[inline(never)]
unsafe fn finish_push(stack: &ForkStack<JobHeader>, scheduler: &dyn Scheduler) {
    let guard = AbortOnUnwind;
    // SAFETY: the caller's obligation.
    if unsafe { stack.push_slow_path() } {
        scheduler.notify_fork();
    }
    mem::forget(guard);
}

impl Default for ForkDeque {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ForkDeque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForkDeque").finish_non_exhaustive()
    }
}

/// The thieves' end of a [`ForkDeque`].
#[derive(Clone)]
pub struct Stealer {
    stack: Arc<CachePadded<ForkStack<JobHeader>>>,
}

impl Stealer {
    /// Whether a fork is pending. It may miss a recent one, unless a notification is requested.
    #[inline]
    pub fn has_forks(&self) -> bool {
        self.stack.has_forks()
    }

    /// Requests a notification from each of `stealers`. Afterwards a fork is either visible to
    /// [`has_forks`](Self::has_forks) or followed by [`Scheduler::notify_fork`].
    ///
    /// It makes one system call, unless every request was already pending.
    pub fn request_notifications<'a>(stealers: impl IntoIterator<Item = &'a Self>) {
        if stealers.into_iter().fold(false, |needed, stealer| stealer.stack.arm() | needed) {
            // If the system refuses, each owner changes to real fences at its next fork.
            _ = fence::heavy();
        }
        // Pairs with the fence in `ForkStack::push_slow_path`, on a stack that uses real fences.
        atomic::fence(SeqCst);
    }

    /// Takes the oldest fork if its owner leaves it for a few microseconds, calls `on_steal`, and
    /// runs the fork. Returns true if it did; the caller must then wake the owner if that sleeps.
    ///
    /// A panic of the fork goes to its owner. A panic of `on_steal` aborts the process.
    pub fn steal_and_run(&self, on_steal: impl FnOnce()) -> bool {
        let Some(claim) = self.has_forks().then(|| self.stack.claim()).flatten() else {
            return false;
        };
        spin_until(STEAL_DELAY, || false);
        let accept = |header: *const JobHeader| {
            // SAFETY: the owner cannot pop the job now, and reads `is_done` only after its pop.
            unsafe { (*(*header).is_done.get()).write(AtomicBool::new(false)) };
            true
        };
        let Some(header) = self.stack.steal(claim, accept) else { return false };
        let guard = AbortOnUnwind;
        on_steal();
        // SAFETY: this thread has stolen the job, and its owner keeps it alive until `is_done`.
        unsafe {
            ((*header).run)(header);
            // Pairs with the Acquire load in `wait_for_thief`. It is the last access to the job.
            (*(*header).is_done.get().cast::<AtomicBool>()).store(true, Release);
        }
        mem::forget(guard);
        true
    }
}

impl fmt::Debug for Stealer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stealer").field("has_forks", &self.has_forks()).finish()
    }
}

struct JobHeader {
    run: unsafe fn(*const JobHeader),
    /// Initialised by the thief as it takes the job.
    is_done: UnsafeCell<MaybeUninit<AtomicBool>>,
}

#[repr(C)]
struct Job<F, R> {
    header: JobHeader,
    closure: UnsafeCell<ManuallyDrop<F>>,
    result: UnsafeCell<MaybeUninit<Result<R, Payload>>>,
}

impl<F: FnOnce(bool) -> R, R> Job<F, R> {
    /// # Safety
    /// `header` begins a job of this type, which the caller has stolen.
    unsafe fn run_stolen(header: *const JobHeader) {
        // SAFETY: the stack gave the job to this thread alone, with its closure.
        unsafe {
            let job = &*header.cast::<Self>();
            let closure = ManuallyDrop::take(&mut *job.closure.get());
            (*job.result.get()).write(catch(|| closure(true)));
        }
    }

    /// Runs the job, or waits for its thief.
    ///
    /// # Safety
    /// The caller owns `stack`, whose newest push was this job, and calls this once.
    #[inline(always)]
    unsafe fn join(&self, stack: &ForkStack<JobHeader>, scheduler: &impl Scheduler) -> R {
        // SAFETY: a successful pop returns the job, with its closure, to this thread.
        unsafe {
            match stack.pop() {
                true => ManuallyDrop::take(&mut *self.closure.get())(false),
                false => self.wait_for_thief(scheduler),
            }
        }
    }

    /// # Safety
    /// As for [`join`](Self::join).
    #[cold]
    #[inline(never)]
    unsafe fn join_after_panic(
        &self,
        stack: &ForkStack<JobHeader>,
        scheduler: &impl Scheduler,
        payload: Payload,
    ) -> ! {
        // SAFETY: the caller's obligation.
        drop(catch(|| unsafe { self.join(stack, scheduler) }));
        panic::resume_unwind(payload)
    }

    /// # Safety
    /// The owner calls it once, after its pop has failed.
    #[cold]
    #[inline(never)]
    unsafe fn wait_for_thief(&self, scheduler: &dyn Scheduler) -> R {
        // SAFETY: the failed pop has seen the thief's initialisation.
        let is_done = unsafe { (*self.header.is_done.get()).assume_init_ref() };
        let guard = AbortOnUnwind;
        // Pairs with the store in `steal_and_run`.
        let is_done = || is_done.load(Acquire);
        while !is_done() {
            scheduler.wait_until(&is_done);
        }
        mem::forget(guard);
        // SAFETY: the thief wrote the result before it set `is_done`.
        let result = unsafe { (*self.result.get()).assume_init_read() };
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
