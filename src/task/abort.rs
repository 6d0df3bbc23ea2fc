//! Cancelling a task without owning its result.

use crate::context::task_header::TaskHeader;
use crate::context::task_link::TaskLink;
use crate::instrument::TaskId;
use crate::sync::Arc;
use std::fmt;

/// Aborts a task, but cannot await it. Dropping it does nothing, and it keeps neither the task's
/// future nor its output alive.
///
/// ```
/// let task = tines::spawn(std::future::pending::<()>());
/// let abort_handle = task.abort_handle();
/// std::thread::spawn(move || abort_handle.abort());
/// assert!(tines::block_on(task).unwrap_err().is_cancelled());
/// ```
#[derive(Clone)]
pub struct AbortHandle {
    pub(super) id: TaskId,
    pub(super) link: Arc<TaskLink<TaskHeader>>,
}

impl AbortHandle {
    /// Like [`JoinHandle::abort`](crate::JoinHandle::abort).
    pub fn abort(&self) {
        // `notify` may free the header, so it runs after the access.
        self.link.with_header(TaskHeader::mark_aborted).into_iter().for_each(|notify| notify());
    }

    /// Whether the task has completed, panicked or been cancelled, and its future has been dropped.
    pub fn is_finished(&self) -> bool {
        self.link.with_header(TaskHeader::is_finished).unwrap_or(true)
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.id
    }
}

/// A panic in user code leaves the task's flags valid.
impl std::panic::UnwindSafe for AbortHandle {}
impl std::panic::RefUnwindSafe for AbortHandle {}

impl fmt::Debug for AbortHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AbortHandle").field("id", &self.id).finish()
    }
}
