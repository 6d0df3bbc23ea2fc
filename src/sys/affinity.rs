//! CPU affinity, which a new thread inherits from the thread that starts it.

pub(crate) use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    /// `None` if the system does not report it.
    pub(crate) struct Affinity(Option<CpuSet>);

    /// Restores the calling thread's affinity.
    struct RestoreGuard(CpuSet);

    impl Drop for RestoreGuard {
        fn drop(&mut self) {
            let _ = sched_setaffinity(None, &self.0);
        }
    }

    impl Affinity {
        pub(crate) fn of_current_thread() -> Self {
            Self(sched_getaffinity(None).ok())
        }

        /// Runs `f` with this affinity, so that the threads that it starts inherit it.
        pub(crate) fn apply_during<R>(&self, f: impl FnOnce() -> R) -> R {
            let _restore = self.0.zip(Self::of_current_thread().0).and_then(|(target, own)| {
                (target != own && sched_setaffinity(None, &target).is_ok())
                    .then(|| RestoreGuard(own))
            });
            f()
        }
    }

    /// Migrates the caller to each CPU in turn, which preempts whatever thread was running there.
    #[cfg(not(any(tines_loom, tines_real_fences)))]
    pub(crate) fn run_on_every_cpu() -> bool {
        let Ok(own) = sched_getaffinity(None) else { return false };
        let _restore = RestoreGuard(own);
        (0..CpuSet::MAX_CPU).all(|cpu| {
            let mut target = CpuSet::new();
            target.set(cpu);
            // `EINVAL` means that the CPU is offline, or outside the process's cpuset.
            let result = sched_setaffinity(None, &target);
            result.is_ok() || (result == Err(rustix::io::Errno::INVAL) && !own.is_set(cpu))
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    pub(crate) struct Affinity;

    impl Affinity {
        pub(crate) fn of_current_thread() -> Self {
            Self
        }

        pub(crate) fn apply_during<R>(&self, f: impl FnOnce() -> R) -> R {
            f()
        }
    }
}
