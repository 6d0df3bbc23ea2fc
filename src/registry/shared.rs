//! One pool's shared state, and the queries that scan it for work.

use super::call_sites::CallSites;
use super::extension_map::ExtensionMap;
use super::global_queues::{AtomicClassSet, GlobalQueues, classify};
use super::lifecycle::{Lifecycle, Phase};
use super::monitor_signal::MonitorSignal;
use super::notify::{Pool, notify_new_work};
use super::semaphore::Semaphore;
use super::thread_handles::ThreadHandles;
use super::thread_state::ThreadState;
use super::thread_status::{Counter, State};
use super::thread_table::ThreadTable;
use crate::config::{self, Config, DEFAULT_MAX_SPARES};
use crate::context::owned_tasks::OwnedTasks;
use crate::context::task_header::{Runnable, TaskHeader};
use crate::instrument::Recorder;
use crate::policy::admission::{Admission, WorkKind};
use crate::policy::queue_selection::{ClassSet, QueueClass};
use crate::sync::Mutex;
use crate::sys::affinity::Affinity;
use crate::sys::fence;
use crossbeam_utils::CachePadded;
use event_listener::Event;
use slab::Slab;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{self, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, Weak};
use std::task::Waker;
use std::time::Duration;

/// Reading a container's limits is slow, and this only tunes spinning and sharding.
static CORE_COUNT: LazyLock<usize> = LazyLock::new(config::get_core_count);

pub(crate) struct Registry {
    pub(crate) config: Config,
    pub(crate) threads: ThreadTable,
    pub(crate) queues: GlobalQueues,
    pub(crate) lifecycle: Lifecycle,
    /// A power of two of shards.
    pub(crate) owned_tasks: Box<[Arc<OwnedTasks>]>,
    /// Polls in progress that would yield to short work.
    pub(crate) preemptible_poll_count: CachePadded<AtomicUsize>,
    pub(crate) queued_internal_task_count: CachePadded<AtomicUsize>,
    pub(crate) blocking_start_count: CachePadded<AtomicU64>,
    /// The fork classes that may have work. Busy workers scan for forks only on this hint.
    pub(crate) fork_hints: AtomicClassSet,
    /// The searcher that is parked with a timeout. An injected task ends that park early.
    pub(crate) parked_searcher_id: AtomicUsize,
    /// Bounds the `run_blocking` calls.
    pub(crate) blocking_semaphore: CachePadded<Semaphore>,
    pub(crate) call_sites: CallSites,
    pub(crate) saturation_count: CachePadded<AtomicU64>,
    pub(crate) stall_count: AtomicU64,
    pub(crate) recorder: Recorder,
    pub(crate) monitor: MonitorSignal,
    pub(crate) handles: ThreadHandles,
    /// That of the thread that built the pool.
    pub(crate) affinity: Affinity,
    /// How many wait for the last task to finish, and the wakers of those that are futures.
    pub(crate) quiescence_waiter_count: AtomicUsize,
    pub(crate) quiescence_waiters: Mutex<Slab<Option<Waker>>>,
    pub(crate) terminated: Event,
    pub(crate) extensions: ExtensionMap,
    this: Weak<Self>,
    /// Provided by the scheduler, which is in a higher layer.
    start_worker: fn(&Arc<Self>, usize),
}

impl Registry {
    pub(crate) const NO_THREAD: usize = usize::MAX;

    pub(crate) fn new(config: Config, start_worker: fn(&Arc<Self>, usize)) -> Arc<Self> {
        // Registering for the heavy fence is quickest while the process has one thread.
        fence::is_asymmetric();
        let shard_count = (2 * config.parallelism.min(*CORE_COUNT)).next_power_of_two();
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            threads: ThreadTable::new(config.parallelism, config.max_spares, config.order),
            queues: GlobalQueues::new(),
            lifecycle: Lifecycle::new(),
            owned_tasks: (0..shard_count)
                .map(|_| Arc::new(OwnedTasks::new(this.clone(), config.panics.clone())))
                .collect(),
            preemptible_poll_count: Default::default(),
            queued_internal_task_count: Default::default(),
            blocking_start_count: Default::default(),
            fork_hints: Default::default(),
            parked_searcher_id: AtomicUsize::new(Self::NO_THREAD),
            blocking_semaphore: Semaphore::new(
                config.max_spares.unwrap_or(DEFAULT_MAX_SPARES).max(1),
            )
            .into(),
            call_sites: CallSites::new(),
            saturation_count: Default::default(),
            stall_count: Default::default(),
            recorder: Recorder::default(),
            monitor: MonitorSignal::new(),
            handles: ThreadHandles::default(),
            affinity: Affinity::of_current_thread(),
            quiescence_waiter_count: Default::default(),
            quiescence_waiters: Mutex::default(),
            terminated: Event::new(),
            extensions: ExtensionMap::default(),
            this: this.clone(),
            start_worker,
            config,
        })
    }

    /// The monitor keeps a pool alive for as long as it has a live task.
    pub(crate) fn of_task(task: &TaskHeader) -> Option<Arc<Self>> {
        task.owner.registry.upgrade()?.downcast().ok()
    }

    #[inline]
    pub(crate) fn owns(&self, task: &TaskHeader) -> bool {
        task.owner.registry_address == ptr::from_ref(self).addr()
    }

    pub(crate) fn to_arc(&self) -> Arc<Self> {
        self.this.upgrade().expect("a borrowed registry is alive")
    }

    #[inline]
    pub(crate) fn get_shard(&self, index: usize) -> &Arc<OwnedTasks> {
        &self.owned_tasks[index & (self.owned_tasks.len() - 1)]
    }

    #[inline]
    pub(crate) fn is_cancelling(&self) -> bool {
        self.lifecycle.has_reached(Phase::Cancelling)
    }

    pub(crate) fn count_live_tasks(&self) -> usize {
        let state = self.threads.lock();
        self.lifecycle.count_live_tasks(|statistic| self.threads.sum(&state, statistic) as usize)
    }

    /// Spinning pays only while a core is idle, and the awaited thread has another.
    pub(crate) fn limit_spin(&self, requested: Duration) -> Duration {
        let counts = &self.threads.counts;
        let is_oversubscribed = *CORE_COUNT == 1
            || counts.get(Counter::Searching) > *CORE_COUNT / 2
            || counts.get(Counter::Computing) >= *CORE_COUNT;
        if is_oversubscribed { Duration::ZERO } else { requested }
    }

    /// Cancelled calls never start, so they need no permit.
    #[inline]
    pub(crate) fn get_work_kind(&self, class: QueueClass) -> WorkKind {
        match class {
            _ if self.is_cancelling() => WorkKind::AsyncTask,
            QueueClass::Blocking => WorkKind::BlockingTask,
            _ if ClassSet::COMPUTE.contains(class) => WorkKind::ComputeTask,
            _ => WorkKind::AsyncTask,
        }
    }

    /// Pushes a task to the global queue of its class.
    pub(crate) fn inject(&self, task: Runnable, has_yielded: bool) {
        self.inject_into(classify(task.metadata(), has_yielded), task);
    }

    pub(crate) fn inject_into(&self, class: QueueClass, task: Runnable) {
        self.queues.push(class, task);
        notify_new_work(self, self.get_work_kind(class));
        self.notify_monitor();
        let searcher_id = self.parked_searcher_id.load(Relaxed);
        if searcher_id != Self::NO_THREAD {
            self.threads.get(searcher_id).parker.unpark();
        }
        let is_short = ClassSet::SHORT.contains(class) || class == QueueClass::Blocking;
        if is_short && self.preemptible_poll_count.load(Relaxed) > 0 {
            self.request_yield_checks();
        }
    }

    /// Makes every running join tree ask whether to yield, at its next join.
    pub(crate) fn request_yield_checks(&self) {
        self.threads.listed().for_each(ThreadState::request_yield_check);
    }

    /// The global classes that have tasks which may start.
    #[inline]
    pub(crate) fn find_admitted_classes(&self, get_admission: impl Fn() -> Admission) -> ClassSet {
        let mut classes = self.queues.find_nonempty();
        for class in classes.without(ClassSet::SHORT | ClassSet::PREEMPTED).iter() {
            classes.set(class, get_admission().admits(self.get_work_kind(class)));
        }
        classes
    }

    pub(crate) fn has_local_tasks(&self) -> bool {
        self.threads.listed().any(|thread| !thread.queues.is_empty())
    }

    /// Whether a blocking call on this pool thread would leave no thread for other work.
    pub(crate) fn is_last_available_thread(&self) -> bool {
        let is_unretaken_call = |thread: &&ThreadState| {
            let status = thread.status.load();
            thread.call_sequence.current().is_some()
                && !status.is_external()
                && status.state().runs_user_code()
        };
        self.threads
            .admission()
            .is_last_available_thread(|| self.threads.listed().filter(is_unretaken_call).count())
    }

    /// Whether any task is queued, admitted or not.
    pub(crate) fn has_queued_tasks(&self) -> bool {
        self.queues.find_nonempty() != ClassSet::EMPTY || self.has_local_tasks()
    }

    /// The kind of a fork that `admission` lets a worker steal from `victim`.
    pub(crate) fn classify_fork(victim: &ThreadState, admission: &Admission) -> Option<WorkKind> {
        let is_blocked = || victim.status.load().is(State::Blocked);
        let kind = victim.has_stealable_forks().then(|| match is_blocked() {
            true => WorkKind::BlockedFork,
            false => WorkKind::Fork,
        });
        kind.filter(|&kind| admission.admits(kind))
    }

    /// After this, each fork is either visible or takes the slow path of its push, which notifies.
    pub(crate) fn arm_fork_stacks(&self) {
        let needs_heavy_fence =
            self.threads.listed().fold(false, |any, thread| any | thread.forks.arm());
        // Pairs with the fence that follows a push. If the heavy fence fails, the owner's next
        // push switches its stack to real fences.
        if !(needs_heavy_fence && fence::heavy()) {
            atomic::fence(SeqCst);
        }
    }
}

impl Pool for Registry {
    #[inline]
    fn threads(&self) -> &ThreadTable {
        &self.threads
    }

    fn find_pending_work(&self, admission: &Admission) -> Option<WorkKind> {
        let find_fork =
            || self.threads.listed().find_map(|victim| Self::classify_fork(victim, admission));
        // Global queues first: see `RemoteQueues::is_empty`.
        let class = self.find_admitted_classes(|| *admission).iter().next();
        (class.map(|class| self.get_work_kind(class)))
            .or_else(|| self.has_local_tasks().then_some(WorkKind::AsyncTask))
            .or_else(find_fork)
            .or_else(|| {
                admission.admits(WorkKind::Fork).then(|| self.arm_fork_stacks())?;
                find_fork()
            })
    }

    fn release_local_tasks(&self, thread: &ThreadState) {
        // A deque operation may run, and unwind from, another crate's deferred destructor.
        while !thread.queues.is_empty() {
            self.config.panics.guard(|| {
                let task = thread.queues.steal();
                task.into_iter().for_each(|task| self.queues.push(QueueClass::Overflow, task));
            });
        }
    }

    fn start_thread(&self, id: usize) {
        (self.start_worker)(&self.to_arc(), id);
    }

    #[inline]
    fn notify_monitor(&self) {
        self.monitor.notify_activity();
    }
}
