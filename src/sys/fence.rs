//! A fence pair whose cost falls on one side.
//!
//! [`light`] on one thread and a successful [`heavy`] on another order memory as two `SeqCst`
//! fences would. Where [`is_asymmetric`] is false, callers use real fences on both sides.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

#[cfg(tines_loom)]
use crate::sync::loom_mocks::fence as imp;
pub(crate) use imp::is_asymmetric;

static HEAVY_FENCES: AtomicU64 = AtomicU64::new(0);

/// Runs a full fence on every thread of the process. False if the system cannot, or refused.
#[must_use]
pub(crate) fn heavy() -> bool {
    let done = imp::heavy();
    HEAVY_FENCES.fetch_add(done.into(), Relaxed);
    done
}

pub(crate) fn get_heavy_fence_count() -> u64 {
    HEAVY_FENCES.load(Relaxed)
}

/// The frequent side: it only stops the compiler from reordering.
#[inline(always)]
pub(crate) fn light() {
    compiler_fence(SeqCst);
    #[cfg(tines_loom)]
    imp::light();
}

#[cfg(all(target_os = "linux", not(tines_loom), not(tines_real_fences)))]
mod imp {
    use rustix::thread::{MembarrierCommand, membarrier};
    use std::sync::LazyLock;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::{Relaxed, SeqCst};

    /// The call is probed as well as registered, since a sandbox may filter either.
    static AVAILABLE: LazyLock<AtomicBool> = LazyLock::new(|| {
        let works = membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
            && membarrier(MembarrierCommand::PrivateExpedited).is_ok();
        AtomicBool::new(works)
    });

    pub(crate) fn is_asymmetric() -> bool {
        AVAILABLE.load(Relaxed)
    }

    #[must_use]
    pub(crate) fn heavy() -> bool {
        if membarrier(MembarrierCommand::PrivateExpedited).is_ok() {
            return true;
        }
        // A filter was installed after the probe. Light fences are in use until each fork stack's
        // next push, so they still need a counterpart: a context switch is a full fence.
        AVAILABLE.store(false, Relaxed);
        std::sync::atomic::fence(SeqCst);
        let has_preempted_all = crate::sys::affinity::run_on_every_cpu();
        std::sync::atomic::fence(SeqCst);
        has_preempted_all
    }
}

#[cfg(all(not(tines_loom), any(not(target_os = "linux"), tines_real_fences)))]
mod imp {
    pub(crate) fn is_asymmetric() -> bool {
        false
    }

    #[must_use]
    pub(crate) fn heavy() -> bool {
        false
    }
}
