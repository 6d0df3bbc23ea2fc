//! A thread that waits for a resume or compute permit is admitted once one is free, and the counts
//! stay exact when the monitor races a thread for its status.

use super::mock_pool::MockPool;
use super::{explore_both_orders, spawn};
use crate::registry::thread_state::{LocalState, ThreadState};
use crate::registry::thread_status::{Counter, State};
use crate::registry::transitions::*;
use std::time::Duration;

const MAX_PREEMPTIONS: usize = 2;

type Transition = fn(&MockPool, &ThreadState);

fn retake_as_blocked(pool: &MockPool, thread: &ThreadState) {
    assert!(retake(pool, thread, thread.status.load(), State::Blocked));
}

/// The holder of the only compute permit calls `release` while another thread asks for the permit.
fn race_compute_waiter(release: Transition) {
    explore_both_orders(MAX_PREEMPTIONS, move || {
        let pool = MockPool::with_parallelism(1);
        let [holder, waiter] =
            [State::Computing, State::Running].map(|state| pool.add_worker(state));
        let waiter = spawn(&pool, move |pool| {
            acquire_compute_permit(&**pool, waiter.thread());
            assert!(waiter.thread().status.load().is(State::Computing));
        });
        release(&pool, holder.thread());
        waiter.join().unwrap();
        let counts = pool.threads.counts.snapshot();
        assert_eq!((counts.computing, counts.waiting_to_compute), (1, 0));
    });
}

#[test]
fn compute_waiter_is_admitted_when_holder_ends_poll() {
    race_compute_waiter(|pool, thread| {
        if !transition_to_searching(pool, thread) {
            transition_to_idle(pool, thread);
        }
    });
}

#[test]
fn compute_waiter_is_admitted_when_holder_blocks() {
    race_compute_waiter(MockPool::block);
}

#[test]
fn compute_waiter_is_admitted_when_holder_is_retaken() {
    race_compute_waiter(retake_as_blocked);
}

#[test]
fn forced_and_regular_admission_admit_waiter_once() {
    race_compute_waiter(|pool, thread| {
        force_compute_admission(&pool.threads);
        pool.block(thread);
    });
}

/// Returns the holders of the slot and of the resume permit of a pool with a parallelism of 1.
fn add_permit_holders(pool: &MockPool) -> [Box<LocalState>; 2] {
    let [resumed, running] = [State::Blocked, State::Running].map(|state| pool.add_worker(state));
    transition_from_blocked(pool, resumed.thread(), false);
    assert!(resumed.thread().status.load().is(State::Resumed));
    [running, resumed]
}

/// The slot's holder or the resume permit's calls `release` while a blocking call returns.
fn race_resume_waiter(release: Transition) {
    for holder_index in 0..2 {
        explore_both_orders(MAX_PREEMPTIONS, move || {
            let pool = MockPool::with_parallelism(1);
            let waiter = pool.add_worker(State::Blocked);
            let holders = add_permit_holders(&pool);
            let waiter =
                spawn(&pool, move |pool| transition_from_blocked(&**pool, waiter.thread(), false));
            release(&pool, holders[holder_index].thread());
            waiter.join().unwrap();
            let counts = pool.threads.counts.snapshot();
            assert_eq!((counts.slots, counts.resumed, counts.waiting_to_resume), (1, 1, 0));
        });
    }
}

#[test]
fn resume_waiter_is_admitted_when_holder_goes_idle() {
    race_resume_waiter(MockPool::finish_poll);
}

#[test]
fn resume_waiter_is_admitted_when_holder_blocks() {
    race_resume_waiter(MockPool::block);
}

/// Waiters and queued tasks alternate at the slot, but no task is queued.
#[test]
fn consecutive_resume_waiters_share_one_slot() {
    explore_both_orders(1, || {
        let pool = MockPool::with_parallelism(1);
        let waiters = [State::Blocked; 2].map(|state| pool.add_worker(state));
        let [running, _resumed] = add_permit_holders(&pool);
        let waiters = waiters.map(|waiter| {
            spawn(&pool, move |pool| {
                transition_from_blocked(&**pool, waiter.thread(), false);
                pool.block(waiter.thread());
            })
        });
        pool.block(running.thread());
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        assert_eq!(pool.threads.counts.get(Counter::Slots), 0);
    });
}

/// The monitor retakes a running worker into `state`, while the worker calls `transition` and exits.
fn race_retake(max_preemptions: usize, state: State, transition: Transition) {
    explore_both_orders(max_preemptions, move || {
        let pool = MockPool::with_parallelism(1);
        let worker = pool.add_worker(State::Running);
        let (thread, sample) = (worker.thread().clone(), worker.thread().status.load());
        let monitor = spawn(&pool, move |pool| retake(&**pool, &thread, sample, state));
        transition(&pool, worker.thread());
        pool.finish_poll(worker.thread());
        close(&pool.threads);
        assert!(!park_until_notified(&pool.threads, worker.thread(), Duration::MAX));
        end_worker(&*pool, worker);
        monitor.join().unwrap();
        pool.assert_counts_are_zero();
    });
}

#[test]
fn retake_races_end_of_poll() {
    race_retake(MAX_PREEMPTIONS, State::Blocked, |_, _| {});
    race_retake(MAX_PREEMPTIONS, State::Computing, |_, _| {});
}

#[test]
fn retake_races_blocking_call() {
    race_retake(MAX_PREEMPTIONS, State::Blocked, |pool, thread| {
        pool.block(thread);
        transition_from_blocked(pool, thread, false);
    });
}

#[test]
fn retake_races_join() {
    race_retake(MAX_PREEMPTIONS, State::Computing, |pool, thread| {
        transition_from_joining(pool, thread, transition_to_joining(pool, thread));
    });
}

#[test]
fn retake_races_compute_task() {
    race_retake(MAX_PREEMPTIONS, State::Blocked, |pool, thread| {
        assert!(try_acquire_compute_task_permit(&pool.threads));
        transition_to_compute_task(pool, thread);
    });
}

#[test]
fn retake_races_compute_permit_request() {
    race_retake(1, State::Computing, acquire_compute_permit);
}

/// A retaken thread computes again, and makes a managed call just as the monitor notices. If it
/// became `Computing`, it would skip `transition_from_blocked` and run on while unlisted.
#[test]
fn retake_does_not_undo_announced_blocking() {
    explore_both_orders(MAX_PREEMPTIONS, || {
        let pool = MockPool::with_parallelism(1);
        let worker = pool.add_worker(State::Running);
        retake_as_blocked(&pool, worker.thread());
        let (thread, sample) = (worker.thread().clone(), worker.thread().status.load());
        let monitor = spawn(&pool, move |pool| retake(&**pool, &thread, sample, State::Computing));
        pool.block(worker.thread());
        monitor.join().unwrap();
        assert_eq!(worker.thread().status.load().state(), State::Blocked);
        assert_eq!(pool.threads.counts.get(Counter::Computing), 0);
    });
}
