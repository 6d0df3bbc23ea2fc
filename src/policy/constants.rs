//! Every tuning value of the scheduler, each with the benchmark row or test that justifies it.

use std::time::Duration;

// Queue selection.

/// How long a worker serves one queue class before it selects again. `fairness/timers`.
pub(crate) const TURN_LENGTH: Duration = Duration::from_micros(100);
/// The most polls in one turn. It amortizes the turn's clock read. `minimal/yields`.
pub(crate) const MAX_TURN_POLLS: u32 = 128;
/// After this many woken tasks in a row, the next goes to the back of the FIFO. `task/messages`.
pub(crate) const MAX_NEXT_TASK_STREAK: u32 = 8;
/// The fewest newest-first polls of a worker's deque between two visits to its oldest task. Each
/// visit expands another subtree, so a shorter interval keeps more tasks of a tree alive.
/// `tree_of_slow_tasks_is_traversed_depth_first` in `tests/pool/time_sharing.rs`.
pub(crate) const OLDEST_SPAWN_INTERVAL: u32 = 32;
/// The ratio between the time shares of adjacent priorities. `fairness/high-tree`.
pub(crate) const PRIORITY_RATIO: u32 = 16;
/// How long work runs before a newly ready class of the next lower priority starts to get its
/// share. `fairness/high-tree`.
pub(crate) const PRIORITY_LEAD: Duration = Duration::from_millis(8);
/// A worker's queue overflows into a global queue at this length, because a crossbeam deque keeps
/// its largest buffer. `tenfold/spawn`.
pub(crate) const LOCAL_QUEUE_CAPACITY: usize = 1 << 15;

// Searching.

/// A lone task or a fork is stolen only after it has waited this long. One that its owner takes
/// sooner is too small to gain from another core. `task/chain`, `fork/fib12`. A worker that follows
/// an outside producer lets a batch accumulate for four times as long, and `block_on` keeps its
/// slot this long. `task/outside`, `task/round-trip`.
pub(crate) const STEAL_DELAY: Duration = Duration::from_micros(2);
/// A thief takes a batch from a queue of this length. Shorter queues are usually trees, whose
/// oldest task is most of the work. `task/spawn`.
pub(crate) const MIN_BATCH_STEAL_LENGTH: usize = 32;
/// The longest spin before a park, and the timeout of the last searcher's park while other workers
/// keep starting tasks. `task/round-trip`, `task/chain`.
pub(crate) const MAX_SPIN: Duration = Duration::from_micros(64);

// Time slices.

/// Work that runs this long in one poll is long work. `latency/async-p99`.
pub(crate) const TIME_SLICE: Duration = Duration::from_millis(2);
/// The bounds of a long task's slice while nothing else waits. The maximum also bounds how long
/// children that have yielded wait for a sibling. `join/fib32`, `latency/abort`.
pub(crate) const MIN_UNCONTENDED_SLICE: Duration = Duration::from_millis(8);
pub(crate) const MAX_UNCONTENDED_SLICE: Duration = Duration::from_millis(50);
/// A join tree runs this many times longer than its last yield took. `latency/async-leaves`.
pub(crate) const RUN_TO_YIELD_RATIO: u32 = 16;
/// Resuming more nested joins than this takes a noticeable part of a slice, and so lengthens it.
/// That keeps the million-deep chains of `tests/pool/join_depth.rs` linear in time.
pub(crate) const MAX_SHALLOW_DEPTH: u32 = 64;

// Blocking calls.

/// A call site whose calls sleep this long on average releases its slot up front. `block/50us`.
pub(crate) const SLOW_CALL: Duration = Duration::from_micros(20);
/// The window of that moving average, in calls. `block/mix-often`.
pub(crate) const CALL_AVERAGE_WINDOW: u32 = 16;
/// One in this many calls of a site that does not sleep is timed. `call/managed`.
pub(crate) const CALL_SAMPLE_INTERVAL: usize = 128;
/// The same for a site that is predicted to sleep. `block/mix-often`.
pub(crate) const BLOCKING_SAMPLE_INTERVAL: u32 = 4;

// The monitor.

/// The interval after a retake. `block/mix-rare`.
pub(crate) const MIN_MONITOR_INTERVAL: Duration = Duration::from_micros(50);
/// The longest interval while blocking calls or async joins are active. `latency/async-p99`.
pub(crate) const ALERT_MONITOR_INTERVAL: Duration = Duration::from_millis(1);
/// The longest interval while any thread runs. `task/trickle`.
pub(crate) const MAX_MONITOR_INTERVAL: Duration = Duration::from_millis(10);
/// Consecutive samples that must find a thread asleep. Fewer would mistake a page fault for
/// blocking. `block/unannounced`.
pub(crate) const ASLEEP_SAMPLE_COUNT: u32 = 3;
/// The CPU time after which a poll is a stall, and the first of the doubling injection delays.
/// `block/unannounced`.
pub(crate) const LONG_POLL: Duration = Duration::from_millis(15);
/// Queued work without any progress for this long is a standstill. `threads/run-blocking-queue`.
pub(crate) const STANDSTILL_INTERVAL: Duration = Duration::from_millis(250);
/// Queued work is starved if it has had no thread for this long, whatever else makes progress.
pub(crate) const STARVATION_TIMEOUT: Duration = Duration::from_millis(900);
