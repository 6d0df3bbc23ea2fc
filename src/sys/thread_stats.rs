//! Thread states and CPU clocks. Outside Linux every query returns `None`.

pub(crate) use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use std::cell::Cell;
    use std::mem::MaybeUninit;
    use std::time::Duration;

    /// The kernel's id of the calling thread.
    pub(crate) fn get_thread_id() -> u32 {
        thread_local!(static ID: Cell<u32> = const { Cell::new(0) });
        if ID.get() == 0 {
            ID.set(rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs());
        }
        ID.get()
    }

    /// Whether a thread waits in the kernel. A CPU clock cannot tell: it also stands still while
    /// the thread is preempted or throttled.
    pub(crate) fn is_asleep(thread_id: u32) -> Option<bool> {
        let stat = std::fs::read(format!("/proc/self/task/{thread_id}/stat")).ok()?;
        // The state follows the name, which is in brackets and may hold any bytes.
        let name_end = stat.iter().rposition(|&byte| byte == b')')?;
        Some(matches!(stat.get(name_end + 2)?, b'S' | b'D'))
    }

    /// The CPU time that a thread of this process has used.
    pub(crate) fn read_thread_cpu_time(thread_id: u32) -> Option<Duration> {
        // The kernel's encoding of "this thread's scheduler clock". Unlike a `pthread_t`, an id
        // stays harmless after its thread has exited.
        read_clock((!libc::clockid_t::try_from(thread_id).ok()? << 3) | 0b110)
    }

    /// The CPU time that all threads of this process have used.
    pub(crate) fn read_process_cpu_time() -> Option<Duration> {
        read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
    }

    /// Whether a CPU of the machine has nothing to run besides the caller.
    pub(crate) fn has_idle_cpu() -> Option<bool> {
        // The fourth field is `runnable/total`, and counts the caller.
        let load = std::fs::read_to_string("/proc/loadavg").ok()?;
        let (runnable_count, _) = load.split_whitespace().nth(3)?.split_once('/')?;
        // SAFETY: `sysconf` has no preconditions.
        let cpu_count = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
        Some(runnable_count.parse::<libc::c_long>().ok()? <= cpu_count)
    }

    fn read_clock(clock: libc::clockid_t) -> Option<Duration> {
        let mut time = MaybeUninit::<libc::timespec>::zeroed();
        // SAFETY: the call writes one `timespec`, for which zeroes are valid too.
        let time = unsafe {
            (libc::clock_gettime(clock, time.as_mut_ptr()) == 0).then(|| time.assume_init())
        }?;
        Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
    }

    /// How often the calling thread has given up its core to wait.
    pub(crate) fn read_voluntary_switch_count() -> Option<u64> {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the call writes one `rusage`, for which zeroes are valid too.
        let usage = unsafe {
            (libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr()) == 0)
                .then(|| usage.assume_init())
        };
        u64::try_from(usage?.ru_nvcsw).ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    pub(crate) fn get_thread_id() -> u32 {
        0
    }

    pub(crate) fn read_thread_cpu_time(_thread_id: u32) -> Option<std::time::Duration> {
        None
    }

    pub(crate) fn read_process_cpu_time() -> Option<std::time::Duration> {
        None
    }

    pub(crate) fn has_idle_cpu() -> Option<bool> {
        None
    }

    pub(crate) fn is_asleep(_thread_id: u32) -> Option<bool> {
        None
    }

    pub(crate) fn read_voluntary_switch_count() -> Option<u64> {
        None
    }
}
