//! A process that may not call `membarrier` works the same.

#![cfg(target_os = "linux")]

use std::io;

use crate::common::*;
use crate::{blocking, busy_workers, cancellation, dropping, fairness, shutdown, stalls, wakeups};
use crate::{join_panics, join_waiting, join_wakers, joins};

/// Makes `membarrier` fail on every thread of this process.
fn refuse_membarrier() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_ulong};
    let step = |code: u32, skip_unless_equal, operand| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_unless_equal,
        k: operand,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, std::mem::offset_of!(libc::seccomp_data, nr) as u32),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_membarrier as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (on, unused): (c_ulong, c_ulong) = (1, 0);
    let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the only pointers lead to `filter` and `steps`, which outlive the calls.
    let installed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) == 0
            && libc::syscall(libc::SYS_seccomp, c_ulong::from(mode), all_threads, &raw const filter)
                == 0
    };
    assert!(installed, "{}", io::Error::last_os_error());

    let refused =
        rustix::thread::membarrier(rustix::thread::MembarrierCommand::RegisterPrivateExpedited);
    assert_eq!(refused, Err(rustix::io::Errno::PERM));
}

#[test]
fn forks_are_stolen_and_workers_woken_without_membarrier() {
    in_own_process(|| {
        refuse_membarrier();
        joins::every_leaf_of_a_tree_runs_once();
        joins::children_keep_their_borrows_across_suspensions();
        joins::two_sides_meet_on_an_idle_pool();
        joins::two_sides_meet_forty_forks_deep();
        joins::a_tree_spreads_over_every_worker();
        join_waiting::a_waiter_helps_with_the_forks_of_its_thief();
        join_waiting::a_thief_touches_nothing_after_it_has_signalled();
        join_panics::unwinding_waits_for_the_side_that_still_writes_to_a_local();
        wakeups::no_outside_submission_is_missed();
        busy_workers::a_worker_that_falls_idle_sees_the_task_of_a_busy_one();
    });
}

#[test]
fn blocking_waking_and_stopping_work_without_membarrier() {
    in_own_process(|| {
        refuse_membarrier();
        blocking::every_slot_keeps_computing_while_callers_block();
        busy_workers::a_busy_worker_that_blocks_is_made_up_for();
        blocking::blockers_may_wait_for_pending_forks();
        stalls::the_pending_forks_of_an_unannounced_blocker_are_run();
        join_wakers::a_woken_child_runs_while_its_sibling_blocks();
        join_wakers::a_woken_child_runs_while_its_sibling_computes();
        cancellation::an_abort_stops_a_tree_before_the_handle_resolves();
        fairness::a_tiny_task_does_not_wait_for_parallel_jobs();
        shutdown::live_tasks_and_their_children_finish_while_outside_spawns_are_cancelled();
        dropping::spawns_and_wakes_may_race_the_end_of_the_pool();
    });
}

#[test]
fn pool_works_when_membarrier_is_denied_after_build() {
    let cases: Vec<_> = pairs(JoinKind::BOTH, [false, true]).collect();
    // A filter cannot be removed, so each case needs a process.
    in_own_process_with(&vec![&[][..]; cases.len()], move |index| {
        let ((join_kind, has_started_workers), pool) = (cases[index], build_pool(2));
        let meet_at_barrier = move || async move {
            let barrier = SpinBarrier::new(2);
            join_kind.join(|| barrier.wait(), || barrier.wait()).await
        };
        if has_started_workers {
            spawn_and_wait(&pool, meet_at_barrier());
        }
        refuse_membarrier();
        spawn_and_wait(&pool, meet_at_barrier());
        pool.block_on(meet_at_barrier());
        wait_all(blocking::meet_blocked(&pool, 16));
        wakeups::submit_with_random_pauses(&pool, 200, 3);
        pool.shutdown(TEST_TIMEOUT / 2).unwrap();
    });
}
