//! The pool-wide run queues, one for each class that has one.

use super::local_queues::retry_steal;
use crate::config::Priority;
use crate::context::task_header::{Runnable, TaskHeader, TaskKind};
use crate::policy::queue_selection::{ClassSet, QueueClass};
use crossbeam_deque::{Injector, Worker};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct AtomicClassSet(AtomicU32);

impl AtomicClassSet {
    #[inline]
    pub(crate) fn load(&self) -> ClassSet {
        ClassSet(self.0.load(Relaxed))
    }

    /// Writes only if the set changes.
    #[inline]
    pub(crate) fn set(&self, class: QueueClass, is_member: bool) {
        let bit = ClassSet::of(&[class]).0;
        match (self.load().contains(class), is_member) {
            (false, true) => _ = self.0.fetch_or(bit, Relaxed),
            (true, false) => _ = self.0.fetch_and(!bit, Relaxed),
            _ => {}
        }
    }
}

pub(crate) struct GlobalQueues {
    /// Indexed by class. Those of the workers' own classes stay empty.
    queues: [Injector<Runnable>; QueueClass::COUNT],
    /// The classes that have ever had a task. Most programs use few, and scans skip the others.
    used: AtomicClassSet,
}

/// A task that really waited is short work again, whatever it did before.
#[inline]
pub(crate) fn classify(task: &TaskHeader, has_yielded: bool) -> QueueClass {
    use QueueClass::*;
    let [high, normal, low] = match task.kind {
        TaskKind::Blocking => return Blocking,
        TaskKind::Compute => [HighCompute, Compute, LowCompute],
        _ if has_yielded && task.slice_history().is_long() => {
            [HighPreempted, Preempted, LowPreempted]
        }
        _ => [High, Global, Low],
    };
    match task.priority {
        Priority::High => high,
        Priority::Normal => normal,
        Priority::Low => low,
    }
}

impl GlobalQueues {
    pub(super) fn new() -> Self {
        Self { queues: Default::default(), used: AtomicClassSet::default() }
    }

    #[inline]
    pub(crate) fn push(&self, class: QueueClass, task: Runnable) {
        self.used.set(class, true);
        self.queues[class as usize].push(task);
    }

    #[inline]
    pub(crate) fn pop(&self, class: QueueClass) -> Option<Runnable> {
        retry_steal(|| self.queues[class as usize].steal())
    }

    /// Also moves up to half of the rest to `batch`, for `limit` tasks in all.
    pub(crate) fn pop_batch(
        &self,
        class: QueueClass,
        batch: &Worker<Runnable>,
        limit: usize,
    ) -> Option<Runnable> {
        retry_steal(|| self.queues[class as usize].steal_batch_with_limit_and_pop(batch, limit))
    }

    #[inline]
    pub(crate) fn has_tasks(&self, class: QueueClass) -> bool {
        self.used.load().contains(class) && !self.queues[class as usize].is_empty()
    }

    #[inline]
    pub(crate) fn find_nonempty(&self) -> ClassSet {
        let mut classes = self.used.load();
        for class in classes.iter() {
            classes.set(class, !self.queues[class as usize].is_empty());
        }
        classes
    }

    pub(crate) fn count_tasks(&self, classes: ClassSet) -> usize {
        classes.iter().map(|class| self.queues[class as usize].len()).sum()
    }
}
