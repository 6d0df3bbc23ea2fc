//! A snapshot of a pool's tasks.

use crate::context::task_header::TaskHeader;
use crate::instrument::{TaskId, TaskLabel};
use crate::registry::Registry;
use crate::registry::thread_status::State;
use std::fmt;
use std::panic::Location;

/// What a task was doing when [`Handle::dump_tasks`](crate::Handle::dump_tasks) saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// A thread is in a poll of the task, or of one of its forks.
    Running,
    /// A thread is in a poll of the task, and waits there: in a blocking call, in `block_on`, or in
    /// an unannounced call that the pool has detected.
    Blocked,
    /// Its last poll returned `Pending`. It may have been woken since, and be queued.
    Suspended,
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Suspended => "suspended",
        })
    }
}

/// One task of a [dump](crate::Handle::dump_tasks). It displays as one line, such as
/// `task 7 "flush" spawned at src/main.rs:12:5: suspended`.
#[derive(Clone, Debug)]
pub struct TaskInfo {
    label: TaskLabel,
    state: TaskState,
}

impl TaskInfo {
    /// The same as [`JoinHandle::id`](crate::JoinHandle::id).
    pub fn id(&self) -> TaskId {
        self.label.id
    }

    /// The name from [`TaskBuilder::name`](crate::TaskBuilder::name).
    pub fn name(&self) -> Option<&str> {
        self.label.name.as_deref()
    }

    /// Where the task was spawned.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.label.spawned_at
    }

    /// What the task was doing.
    pub fn state(&self) -> TaskState {
        self.state
    }
}

impl fmt::Display for TaskInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.state)
    }
}

/// Lists each task once, ordered by state and then by id.
pub(crate) fn collect_tasks(registry: &Registry) -> Vec<TaskInfo> {
    // Threads come first: a task registers before its thread clears `current_task`.
    let polled = registry.threads.all().filter_map(|thread| {
        let state = match thread.status.load().state() {
            // The thread that runs its child has the task's state.
            State::Joining => TaskState::Suspended,
            State::Blocked => TaskState::Blocked,
            _ if thread.call_sequence.current().is_some() => TaskState::Blocked,
            _ => TaskState::Running,
        };
        Some(TaskInfo { label: thread.current_task.get()?, state })
    });
    let mut tasks: Vec<_> = polled.collect();
    for shard in &registry.owned_tasks {
        let labels = TaskHeader::collect_registered_labels(shard).into_iter();
        tasks.extend(labels.map(|label| TaskInfo { label, state: TaskState::Suspended }));
    }
    tasks.sort_unstable_by_key(|task| (task.id(), task.state));
    tasks.dedup_by_key(|task| task.id());
    tasks.sort_by_key(TaskInfo::state);
    tasks
}
