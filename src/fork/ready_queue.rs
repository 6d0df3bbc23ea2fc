//! The order in which a join polls its children, which it knows by key.
//!
//! Woken children go first, in the order of their wakes. Preempted ones follow by ascending key.
//! That fixed order is depth first, which keeps few subtrees half finished.

use crate::raw::child_waker::WakeKind;
use smallvec::SmallVec;
use std::collections::{BTreeSet, VecDeque};

/// Of the rounds in which a preempted child waits behind another child, one in this many starts
/// with such a child, in rotation, so that none starves.
const ROTATION_INTERVAL: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// Being polled, or finished.
    Absent,
    Idle,
    Queued(WakeKind),
}

#[derive(Default)]
pub(crate) struct ReadyQueue {
    /// Those of a small join need no allocation.
    statuses: SmallVec<Status, 16>,
    woken: VecDeque<usize>,
    preempted: BTreeSet<usize>,
    contended_round_count: usize,
    /// The rotation continues at this key.
    next_rotated_key: usize,
    /// Every child that is not running is queued, to be dropped.
    is_cancelled: bool,
}

impl ReadyQueue {
    pub(crate) fn len(&self) -> usize {
        self.woken.len() + self.preempted.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// Adds a child that is new or has returned `Pending`. Without `wake`, it is idle.
    pub(crate) fn insert(&mut self, key: usize, wake: Option<WakeKind>) {
        if key >= self.statuses.len() {
            self.statuses.resize(key + 1, Status::Absent);
        }
        let wake = if self.is_cancelled { Some(WakeKind::Woken) } else { wake };
        self.statuses[key] = wake.map_or(Status::Idle, Status::Queued);
        match wake {
            Some(WakeKind::Woken) => self.woken.push_back(key),
            Some(WakeKind::Preempted) => _ = self.preempted.insert(key),
            None => {}
        }
    }

    /// Queues an idle child, or promotes a preempted one. A stale `key` causes at most one
    /// spurious poll.
    pub(crate) fn wake(&mut self, key: usize) {
        if self.statuses[key] == Status::Idle || self.preempted.remove(&key) {
            self.insert(key, Some(WakeKind::Woken));
        }
    }

    pub(crate) fn pop(&mut self) -> Option<usize> {
        let key = self.woken.pop_front().or_else(|| self.preempted.pop_first())?;
        self.statuses[key] = Status::Absent;
        Some(key)
    }

    /// Call before a thread starts to poll the queued children.
    pub(crate) fn begin_round(&mut self) {
        if self.preempted.is_empty() || self.len() == 1 {
            return;
        }
        self.contended_round_count = self.contended_round_count.wrapping_add(1);
        if !self.contended_round_count.is_multiple_of(ROTATION_INTERVAL) {
            return;
        }
        let mut waiting = self.preempted.iter().copied().skip(usize::from(self.woken.is_empty()));
        let next = waiting.clone().find(|&key| key >= self.next_rotated_key);
        let key = next.or_else(|| waiting.next()).expect("a preempted child waits");
        self.next_rotated_key = key + 1;
        self.preempted.remove(&key);
        self.statuses[key] = Status::Queued(WakeKind::Woken);
        self.woken.push_front(key);
    }

    /// Queues every idle child, now and until `clear_cancellation`.
    pub(crate) fn cancel(&mut self) {
        if !std::mem::replace(&mut self.is_cancelled, true) {
            (0..self.statuses.len()).for_each(|key| self.wake(key));
        }
    }

    pub(crate) fn clear_cancellation(&mut self) {
        self.is_cancelled = false;
    }
}

#[cfg(all(test, not(tines_loom)))]
mod tests {
    use super::*;
    use WakeKind::{Preempted, Woken};

    fn build_queue(children: &[(usize, Option<WakeKind>)]) -> ReadyQueue {
        let mut queue = ReadyQueue::default();
        children.iter().for_each(|&(key, wake)| queue.insert(key, wake));
        queue
    }

    fn drain_keys(queue: &mut ReadyQueue) -> Vec<usize> {
        std::iter::from_fn(|| queue.pop()).collect()
    }

    /// Returns the first child of each round, when every child uses up the time slice.
    fn run_rounds(queue: &mut ReadyQueue, round_count: usize, woken_key: usize) -> Vec<usize> {
        let run_round = |_| {
            queue.begin_round();
            let key = queue.pop().unwrap();
            queue.insert(key, Some(if key == woken_key { Woken } else { Preempted }));
            key
        };
        (0..round_count).map(run_round).collect()
    }

    #[test]
    fn woken_children_precede_preempted_children() {
        let mut queue = build_queue(&[
            (3, Some(Preempted)),
            (0, Some(Preempted)),
            (4, Some(Woken)),
            (1, None),
            (2, None),
        ]);
        queue.wake(2);
        assert_eq!(drain_keys(&mut queue), [4, 2, 0, 3]);
    }

    #[test]
    fn wake_promotes_preempted_child_once() {
        let mut queue = build_queue(&[0, 1, 2].map(|key| (key, Some(Preempted))));
        queue.wake(2);
        queue.wake(2);
        assert_eq!(drain_keys(&mut queue), [2, 0, 1]);
        queue.wake(2);
        assert!(queue.is_empty(), "a wake queued a child that is being polled");
    }

    #[test]
    fn rotation_visits_each_later_child_in_turn() {
        let mut queue = build_queue(&[0, 1, 2].map(|key| (key, Some(Preempted))));
        let first_keys = run_rounds(&mut queue, 4 * ROTATION_INTERVAL, usize::MAX);
        for (rounds, rotated_key) in first_keys.chunks(ROTATION_INTERVAL).zip([1, 2, 1, 2]) {
            let mut expected = [0; ROTATION_INTERVAL];
            expected[ROTATION_INTERVAL - 1] = rotated_key;
            assert_eq!(rounds, expected);
        }
    }

    #[test]
    fn repeatedly_woken_child_does_not_starve_preempted_children() {
        let mut queue =
            build_queue(&[(0, Some(Preempted)), (1, Some(Preempted)), (2, Some(Woken))]);
        let mut first_keys = run_rounds(&mut queue, 2 * ROTATION_INTERVAL, 2);
        first_keys.retain(|&key| key != 2);
        assert_eq!(first_keys, [0, 1]);
    }

    #[test]
    fn cancel_queues_present_and_later_idle_children() {
        let mut queue = build_queue(&[(0, None), (2, Some(Preempted))]);
        queue.cancel();
        queue.insert(1, None);
        assert_eq!(drain_keys(&mut queue), [0, 2, 1]);
    }
}
