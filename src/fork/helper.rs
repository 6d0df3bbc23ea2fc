//! How the threads of a pool poll or drop the queued children of a join: the owner of its gate, and
//! the helpers that it requests.

use super::access_gate::Owner;
use super::child_set::{Children, PollResult};
use super::join_shared::{JoinOwner, JoinShared};
use crate::config::Priority;
use crate::context::cancel_token::CancelLevel;
use crate::context::index_set::{HeldIndices, Watcher};
use crate::context::task_context::TaskContext;
use crate::instrument::SpanCell;
use crate::registry::Registry;
use crate::registry::lifecycle::Phase;
use crate::registry::notify::{unpark_joiners, unpark_joiners_if_out_of_threads};
use crate::scheduler::current::{self, WorkerContext};
use crate::scheduler::fork::fork;
use crate::scheduler::join_wait::Siblings;
use crate::scheduler::preemption::should_yield;
use crate::scheduler::schedule::{create_internal_task, schedule_last};
use crate::scheduler::steal::{run_stolen_child, unpark_joiner};
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Instant;

pub(super) struct PoolOwner;

type SharedJoin = Arc<JoinShared<PoolOwner>>;

/// What a join shares with its helpers during one poll.
#[derive(Clone, Copy)]
pub(super) struct JoinRef<'a> {
    pub(super) registry: &'a Registry,
    pub(super) context: &'a TaskContext<'a>,
    pub(super) span: &'a SpanCell,
    pub(super) shared: &'a SharedJoin,
    pub(super) children: &'a dyn Children,
    /// Children arrive during the poll, as in an async scope.
    pub(super) is_dynamic: bool,
}

impl Owner for PoolOwner {
    type Ref<'a> = JoinRef<'a>;

    fn shorten<'a>(owner: JoinRef<'static>) -> JoinRef<'a> {
        owner
    }
}

impl JoinRef<'_> {
    fn is_cancelled(&self) -> bool {
        self.context.cancel_scope().get_level() == CancelLevel::Drop
    }

    /// While the tree yields, its queued children wait until this time.
    fn get_resume_time(&self) -> Option<Instant> {
        self.context.slice.yield_request().map(|request| request.deadline)
    }

    fn is_due(&self) -> bool {
        self.get_resume_time().is_none_or(|time| time <= Instant::now())
    }

    /// Polls the `ready_count` queued children in parallel. With `must_progress`, the first is polled
    /// even if the tree is yielding, so that every poll of a task advances.
    ///
    /// Returns true if it left a queued child for which no helper has been requested.
    #[inline]
    pub(super) fn poll_round(
        &self,
        worker: &WorkerContext<'_>,
        ready_count: usize,
        must_progress: bool,
    ) -> bool {
        match ready_count {
            0 => false,
            _ if self.is_dynamic => self.poll_until_idle(worker, ready_count, must_progress),
            _ if should_yield(worker) && !must_progress => true,
            1 => self.children.poll_next(false, &|| self.is_cancelled()) == PollResult::Requeued,
            _ => self.poll_halves(worker, ready_count, must_progress),
        }
    }

    /// Each leaf of the forks takes whichever child is first in the queue by then.
    #[inline(never)]
    fn poll_halves(
        &self,
        worker: &WorkerContext<'_>,
        ready_count: usize,
        must_progress: bool,
    ) -> bool {
        let poll_half = |worker: &WorkerContext<'_>, count, must_progress| {
            if self.poll_round(worker, count, must_progress) {
                self.request_helper();
            }
        };
        fork(
            worker,
            Some(self.shared),
            |worker| poll_half(worker, ready_count / 2, must_progress),
            |worker| poll_half(worker, ready_count.div_ceil(2), false),
        );
        false
    }

    /// Also polls the children that are queued meanwhile. It stops after `max_requeue_count` polls
    /// that requeue their child, so that `yield_now` reaches the executor.
    #[inline(never)]
    fn poll_until_idle(
        &self,
        worker: &WorkerContext<'_>,
        max_requeue_count: usize,
        mut must_progress: bool,
    ) -> bool {
        let mut requeue_count = 0;
        while requeue_count < max_requeue_count && (!should_yield(worker) || must_progress) {
            must_progress = false;
            match self.children.poll_next(true, &|| self.is_cancelled()) {
                PollResult::NotPolled => return false,
                PollResult::Polled => {}
                PollResult::Requeued => requeue_count += 1,
            }
        }
        true
    }

    /// Gets the queued children a helper, in case a sibling keeps this poll from ending.
    #[cold]
    fn request_helper(&self) {
        if self.is_cancelled() {
            self.shared.cancel();
        }
        self.shared.request_helper();
    }

    /// Only helpers drop children. A poll that no sibling delays ends first, and leaves its children
    /// to the join's destructor.
    fn help(&self, worker: &WorkerContext<'_>, ready_count: usize) {
        if !self.is_cancelled() {
            self.context.slice.expire_yield_request();
            if self.poll_round(worker, ready_count, false) {
                self.shared.request_helper();
            }
        }
        if self.is_cancelled() {
            self.shared.cancel();
        }
        self.children.drop_idle(&|| self.context.cancel_scope().mark_observed());
    }
}

/// Helps the join, if it is still inside `poll`.
fn run_as_helper(worker: &WorkerContext<'_>, shared: &SharedJoin, is_requested: bool) {
    let registry = worker.registry();
    let is_same_pool = |join: JoinRef<'_>| worker.is_in(join.registry);
    let owner_id =
        shared.run_helper(worker.thread().id, is_requested, is_same_pool, |join, ready_count| {
            let watch_join = || Some(Watcher::new(shared, |shared| shared.request_helper()));
            let mut indices = HeldIndices::default();
            if !indices.try_acquire(join.context.extensions().limit, &watch_join) {
                // A parked joiner holds an index already, and polls its siblings.
                return unpark_joiners(&registry.threads);
            }
            run_stolen_child(worker, join.context, shared.get_latch(), |worker| {
                // A subscriber that panics must not keep this helper from leaving.
                let help = || join.help(worker, ready_count);
                registry.config.panics.guard(|| join.span.get().in_scope(help));
            });
        });
    if let Some(owner_id) = owner_id {
        unpark_joiner(registry, owner_id);
    }
}

pub(super) struct HelperRequest {
    registry: Arc<Registry>,
    priority: Priority,
    resume_time: Option<Instant>,
}

impl JoinOwner for PoolOwner {
    type Request = HelperRequest;

    fn create_request(join: JoinRef<'_>, is_cancelled: bool) -> Option<(HelperRequest, bool)> {
        // A pool that has terminated has no workers, so the owner polls its children itself.
        let registry = (!join.registry.lifecycle.has_reached(Phase::Terminated))
            .then(|| join.registry.to_arc())?;
        let resume_time = if is_cancelled { None } else { join.get_resume_time() };
        let priority = join.context.inherited.priority();
        Some((HelperRequest { registry, priority, resume_time }, resume_time.is_some()))
    }

    fn send_request(request: HelperRequest, shared: SharedJoin) {
        let HelperRequest { registry, priority, resume_time } = request;
        let Some(resume_time) = resume_time else {
            return spawn_helper(&registry, priority, shared);
        };
        let delayed = DelayedRequest { shared, registry: Arc::downgrade(&registry), priority };
        registry.monitor.add_timer(resume_time, Arc::new(delayed).into());
    }

    fn unpark_if_unserved(join: JoinRef<'_>) {
        unpark_joiners_if_out_of_threads(&join.registry.threads);
    }
}

fn spawn_helper(registry: &Registry, priority: Priority, shared: SharedJoin) {
    let task = create_internal_task(registry, priority, move |worker| {
        run_as_helper(worker, &shared, true)
    });
    // It goes behind other tasks, or a child that keeps yielding would starve them.
    current::with(|worker| match worker.filter(|worker| worker.is_in(registry)) {
        Some(worker) => schedule_last(worker, task),
        None => registry.inject(task, false),
    });
    unpark_joiners_if_out_of_threads(&registry.threads);
}

struct DelayedRequest {
    shared: SharedJoin,
    registry: Weak<Registry>,
    priority: Priority,
}

impl Wake for DelayedRequest {
    fn wake(self: Arc<Self>) {
        if let Some(registry) = self.registry.upgrade()
            && self.shared.claim_delayed_request(|join| std::ptr::eq(join.registry, &*registry))
        {
            spawn_helper(&registry, self.priority, self.shared.clone());
        }
    }
}

/// A thread that waits for a thief or a helper of a join helps that join meanwhile.
impl Siblings for SharedJoin {
    fn are_ready(&self) -> bool {
        self.check_for_work(|join| join.is_due())
    }

    fn poll(&self, worker: &WorkerContext<'_>) {
        if self.are_ready() {
            run_as_helper(worker, self, false);
        }
    }
}
