//! The pool under resource limits, CPU affinity and per-thread process state.

#![cfg(target_os = "linux")]

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::blocking::meet_blocked;
use crate::common::*;

/// Sets the soft limit on open files of this process, and returns the previous one.
fn replace_file_limit(limit: libc::rlim_t) -> libc::rlim_t {
    let mut previous = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each pointer refers to an `rlimit` that outlives its call.
    let is_set = unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut previous) == 0
            && libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit, ..previous })
                == 0
    };
    assert!(is_set, "{}", io::Error::last_os_error());
    previous.rlim_cur
}

#[test]
fn unannounced_blocking_is_compensated_without_a_free_file_descriptor() {
    // More than could be added at the doubling intervals that computing threads get.
    const SLEEPER_COUNT: usize = 20;
    in_own_process(|| {
        let previous_limit = replace_file_limit(0);
        let _restore = OnDrop::new(|| _ = replace_file_limit(previous_limit));
        let error = std::fs::File::open("/proc/self/stat").unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EMFILE));

        let (pool, asleep, release) = (build_pool(2), Counter::new(), Flag::new());
        let _release = OnDrop::new(|| release.set());
        for _ in 0..SLEEPER_COUNT {
            pool.spawn(with!(asleep, release => async move {
                asleep.increment();
                release.sleep();
            }));
        }
        wait_until(|| asleep.get() == SLEEPER_COUNT);
        assert_eq!(spawn_and_wait(&pool, async { 7 }), 7);
    });
}

#[test]
fn workers_have_the_affinity_of_the_thread_that_built_the_pool() {
    run_cases([false, true], |is_builder_pinned| {
        let (all_cpus, mut one_cpu) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        one_cpu.set(sched_getcpu());
        let (expected, submitter_cpus) =
            if is_builder_pinned { (one_cpu, all_cpus) } else { (all_cpus, one_cpu) };
        // The watchdog gives the test its own thread, so this affects no other test.
        sched_setaffinity(None, &expected).unwrap();
        let pool = build_pool(2);
        sched_setaffinity(None, &submitter_cpus).unwrap();
        let barrier = std::sync::Arc::new(std::sync::Barrier::new(6));
        let get_affinity = || {
            with!(barrier => async move {
                tines::block_on_managed(|| barrier.wait());
                sched_getaffinity(None).unwrap()
            })
        };
        assert_eq!(wait_all((0..6).map(|_| pool.spawn(get_affinity()))), [expected; 6]);
        assert_eq!(sched_getaffinity(None).unwrap(), submitter_cpus);
    });
}

#[test]
fn subprocess_with_a_parent_death_signal_survives_the_retirement_of_spares() {
    /// Starts a `cat` that the kernel kills when the calling thread exits.
    fn spawn_cat() -> std::process::Child {
        let mut command = Command::new("cat");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        // SAFETY: the closure makes one system call and does not allocate, so it may run after `fork`.
        unsafe {
            command.pre_exec(|| {
                match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) {
                    0 => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                }
            })
        };
        command.spawn().unwrap()
    }
    run_cases([1, 2], |parallelism| {
        let threads = Threads::new();
        let settings = builder(parallelism).keep_alive(NEGATIVE_CHECK_DELAY / 4);
        let pool = threads.watch(settings).build().unwrap();
        let mut cat = spawn_and_wait(&pool, async { spawn_cat() });
        for _ in 0..5 {
            wait_all(meet_blocked(&pool, 16));
            wait_until(|| threads.alive.now() <= parallelism + 1);
        }
        thread::sleep(NEGATIVE_CHECK_DELAY);
        assert_eq!(threads.alive.now(), parallelism + 1, "the workers and the monitor");
        cat.stdin.take().unwrap().write_all(b"alive").unwrap();
        let mut output = String::new();
        cat.stdout.take().unwrap().read_to_string(&mut output).unwrap();
        assert!(cat.wait().unwrap().success());
        assert_eq!(output, "alive");
    });
}
