//! The report that `on_stall` receives.

use crate::instrument::{TaskId, TaskLabel};
use std::fmt;
use std::panic::Location;
use std::time::Duration;

/// A thread that has been stuck in one poll of a task, as [`on_stall`] reports it.
///
/// [`on_stall`]: crate::Builder::on_stall
#[derive(Clone, Debug)]
pub struct Stall {
    pub(crate) thread_name: String,
    pub(crate) duration: Duration,
    pub(crate) task: TaskLabel,
    pub(crate) is_asleep: bool,
}

impl Stall {
    /// The name of the stalled thread.
    pub fn thread_name(&self) -> &str {
        &self.thread_name
    }

    /// The poll had taken at least this long when it was reported. It may still go on.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Where the task was spawned.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.task.spawned_at
    }

    /// The task's id.
    pub fn task_id(&self) -> TaskId {
        self.task.id
    }

    /// The task's [name](crate::TaskBuilder::name).
    pub fn task_name(&self) -> Option<&str> {
        self.task.name.as_deref()
    }

    /// True if the thread was waiting, which calls for `block_on_managed`. False if it was
    /// computing, which calls for `join` or `spawn_compute`.
    pub fn is_asleep(&self) -> bool {
        self.is_asleep
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { thread_name, duration, task, is_asleep } = self;
        let activity = if *is_asleep { "blocked" } else { "computed" };
        write!(f, "thread {thread_name} has {activity} for {duration:.1?} ")?;
        write!(f, "in one poll of {task}")
    }
}
