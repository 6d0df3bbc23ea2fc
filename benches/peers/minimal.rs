//! A pool of 1 against the smallest executor that async-task and crossbeam-deque allow.
//!
//! The reference has one thread and no fairness, cancellation, panic handling or metrics. The ratio
//! is therefore the cost of all that `tines` does around a poll.

use std::cell::{Cell, OnceCell};
use std::sync::mpsc;
use std::thread;

use async_task::{Runnable, ScheduleInfo, Task, WithInfo};
use crossbeam_deque::Worker;

use crate::executors::{Executor, Job, Workload};
use crate::harness::{Bench, Race, Target};
use crate::pools;
use crate::tasks::{Chain, Fib, Messages, Spawn, Yield};

/// At most 1.3 times the reference's time.
const MIN_MEAN_SPEED_UP: f64 = 0.77;

pub fn rows(bench: &mut Bench) {
    let speed_ups = [
        add_row(bench, "tree", "fib(25), a spawned task per call", Fib(25)),
        add_row(bench, "batch", "10 × 10,000 tasks from a task", Spawn(10_000)),
        add_row(bench, "chain", "a chain of 100,000 tasks", Chain(100_000)),
        add_row(bench, "yields", "200 tasks × 2,000 yields", Yield { tasks: 200, times: 2000 }),
        add_row(bench, "messages", "100 pairs × 500 round trips", Messages { pairs: 100 }),
    ];
    let work = "geometric mean of the five rows above";
    bench.geometric_mean("minimal/mean", work, MIN_MEAN_SPEED_UP, &speed_ups);
}

fn add_row(bench: &mut Bench, id: &str, work: &str, workload: impl Workload) -> Option<f64> {
    bench.row(&format!("minimal/{id}"), &format!("pool of 1: {work}"), Target::None, || {
        let (pool, minimal) = (pools::tines(1), MinimalExecutor::start());
        Race::new(|clock| workload.run(&pool, clock))
            .peer("minimal", |clock| workload.run(&minimal, clock))
            .run()
    })
}

struct RunQueues {
    next_task: Cell<Option<Runnable>>,
    ready: Worker<Runnable>,
    yielded: Worker<Runnable>,
}

impl RunQueues {
    fn pop(&self) -> Option<Runnable> {
        self.next_task.take().or_else(|| self.ready.pop()).or_else(|| self.yielded.pop())
    }
}

thread_local! {
    static RUN_QUEUES: OnceCell<RunQueues> = const { OnceCell::new() };
}

fn schedule_task(runnable: Runnable, info: ScheduleInfo) {
    RUN_QUEUES.with(|queues| {
        let queues = queues.get().expect("only the executor's thread wakes its tasks");
        if info.woken_while_running {
            queues.yielded.push(runnable);
        } else if let Some(previous) = queues.next_task.replace(Some(runnable)) {
            queues.ready.push(previous);
        }
    });
}

/// The sender of root tasks. The thread exits when this is dropped.
struct MinimalExecutor(mpsc::Sender<Runnable>);

impl MinimalExecutor {
    fn start() -> Self {
        let (sender, roots) = mpsc::channel();
        let run_tasks = |queues: &OnceCell<RunQueues>| {
            let queues = queues.get_or_init(|| RunQueues {
                next_task: Cell::new(None),
                ready: Worker::new_lifo(),
                yielded: Worker::new_fifo(),
            });
            for root in roots {
                queues.next_task.set(Some(root));
                while let Some(runnable) = queues.pop() {
                    runnable.run();
                }
            }
        };
        thread::spawn(|| RUN_QUEUES.with(run_tasks));
        Self(sender)
    }
}

impl Executor for MinimalExecutor {
    type Task<T: Send + 'static> = Task<T>;

    fn spawn<T: Send + 'static>(job: impl Job<T>) -> Task<T> {
        let (runnable, task) = async_task::spawn(job, WithInfo(schedule_task));
        runnable.schedule();
        task
    }

    fn spawn_outside<T: Send + 'static>(&self, job: impl Job<T>) -> Task<T> {
        let (runnable, task) = async_task::spawn(job, WithInfo(schedule_task));
        self.0.send(runnable).expect("the executor's thread is running");
        task
    }

    fn detach<T: Send + 'static>(task: Task<T>) {
        task.detach();
    }
}
