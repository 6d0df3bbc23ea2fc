//! On whose behalf a stretch of one thread's stack runs.
//!
//! A poll of a task begins a root context. A thief derives its context from that of the fork that it
//! took, so contexts form a tree across threads in which each parent outlives its children.

use super::cancel_flag::{CancelFlag, CancelScope, CancelSource};
use super::index_set::LimitScope;
use super::slice::Slice;
use super::task_header::{TaskHeader, TaskKind};
use crate::config::Priority;
use crate::instrument::Runtime;
use crate::sync::latch::Latch;
use std::any::Any;
use std::iter;
use std::task::Waker;

/// What forks inherit, and what stays visible under `block_on` and in other pools.
#[derive(Clone, Copy, Default)]
pub(crate) struct InheritedState<'a> {
    pub(crate) task: Option<&'a TaskHeader>,
    /// That of the nearest join or timeout that can cancel this code.
    pub(crate) cancel_flag: Option<&'a CancelFlag<'a>>,
}

impl InheritedState<'_> {
    #[inline]
    pub(crate) fn priority(&self) -> Priority {
        self.task.map_or(Priority::Normal, |task| task.priority)
    }

    pub(crate) fn is_compute(&self) -> bool {
        self.task.is_some_and(|task| task.kind == TaskKind::Compute)
    }
}

/// One value in the list of task-local values.
pub(crate) struct LocalBinding<'a> {
    pub(crate) key: usize,
    pub(crate) value: &'a (dyn Any + Sync),
    pub(crate) outer: Option<&'a LocalBinding<'a>>,
}

/// What a task's root context lacks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extensions<'a> {
    /// The joiner's context and latch, if this context runs a child for another thread.
    pub(crate) parent: Option<(&'a TaskContext<'a>, &'a Latch)>,
    /// The innermost task-local value.
    pub(crate) binding: Option<&'a LocalBinding<'a>>,
    /// The innermost concurrency limit.
    pub(crate) limit: Option<&'a LimitScope<'a>>,
    /// That of an outside caller. A task has its own in its header.
    pub(crate) runtime: Option<&'a Runtime>,
}

#[derive(Clone, Copy)]
pub(crate) struct TaskContext<'a> {
    pub(crate) inherited: InheritedState<'a>,
    pub(crate) slice: &'a Slice,
    /// The waker with which the slice's root future is being polled.
    pub(crate) root_waker: Option<&'a Waker>,
    /// `None` means the default, and costs a task's poll one store.
    extensions: Option<Extensions<'a>>,
}

impl<'a> TaskContext<'a> {
    #[inline]
    pub(crate) fn root(slice: &'a Slice, inherited: InheritedState<'a>) -> Self {
        Self { inherited, slice, root_waker: None, extensions: None }
    }

    #[inline]
    pub(crate) fn with_slice(self, slice: &'a Slice, root_waker: Option<&'a Waker>) -> Self {
        Self { slice, root_waker, ..self }
    }

    #[inline]
    pub(crate) fn with_extensions(self, extensions: Extensions<'a>) -> Self {
        Self { extensions: Some(extensions), ..self }
    }

    #[inline]
    pub(crate) fn extensions(&self) -> Extensions<'a> {
        self.extensions.unwrap_or_default()
    }

    /// The context of a child that runs on another thread while this one waits on `latch`.
    pub(crate) fn derive_child(&'a self, latch: &'a Latch) -> Self {
        self.with_extensions(Extensions { parent: Some((self, latch)), ..self.extensions() })
    }

    /// The runtime that a thief has to enter.
    pub(crate) fn runtime(&self) -> Option<&'a Runtime> {
        self.extensions().runtime.or(self.inherited.task.map(|task| &task.runtime))
    }

    /// The latches of all the joins that wait for this context, nearest first.
    pub(crate) fn latches(&self) -> impl Iterator<Item = &'a Latch> + use<'a> {
        iter::successors(self.extensions().parent, |(parent, _)| parent.extensions().parent)
            .map(|(_, latch)| latch)
    }

    #[inline]
    pub(crate) fn cancel_scope(&self) -> CancelScope<'a> {
        let task = self.inherited.task.map(|task| task as &dyn CancelSource);
        CancelScope { flag: self.inherited.cancel_flag, task }
    }
}
