//! Timers, messages, blocking calls and a join tree share one pool.
//!
//! Each activity repeats one operation. A row's figure is that operation's 99th percentile, and its
//! *share* is the rate that it reached, as a percentage of the most that it could reach alone.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use futures_lite::future::block_on;
use tokio::sync::oneshot;

use crate::executors::{Executor, Unwrap};
use crate::forkers::Rayon;
use crate::harness::{Bench, Clock, Figure, Race, Target, quantile};
use crate::load::{StopFlag, run_on_rayon};
use crate::pools::{self, THREADS};
use crate::trees::{BalancedTree, Spin, sum, sum_async};

const DURATION: Duration = Duration::from_millis(400);
const TIMER_PERIOD: Duration = Duration::from_millis(10);
const CALL_DURATION: Duration = Duration::from_millis(1);
/// The work of one message, and of one leaf.
const WORK_MICROS: u64 = 20;
const LEAF_COUNT: u32 = 200;

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Timers,
    Messages,
    Blocking,
    Tree,
}

impl Activity {
    const ALL: [Self; 4] = [Self::Timers, Self::Messages, Self::Blocking, Self::Tree];

    fn get_task_count(self) -> u32 {
        match self {
            Self::Timers => 100,
            Self::Messages => 4,
            Self::Blocking => 8,
            Self::Tree => 1,
        }
    }

    /// The interval between operations if nothing else ran, and the pool cost nothing.
    fn get_ideal_interval(self) -> Duration {
        let work_interval = Duration::from_micros(WORK_MICROS) / THREADS as u32;
        match self {
            Self::Timers => TIMER_PERIOD / self.get_task_count(),
            Self::Messages => work_interval,
            Self::Blocking => CALL_DURATION / self.get_task_count(),
            Self::Tree => work_interval * LEAF_COUNT,
        }
    }
}

pub fn rows(bench: &mut Bench) {
    let descriptions = [
        ("timers", "100 tasks loop on a timer of 10 ms"),
        ("messages", "4 clients each send requests of 20 µs to a server task"),
        ("blocking", "8 tasks loop on a blocking call of 1 ms"),
        ("tree", "a task loops on a join tree of 200 leaves of 20 µs"),
    ];
    for (reported, (id, work)) in Activity::ALL.into_iter().zip(descriptions) {
        let work = format!("beside the other three, {work}: 99th percentile");
        bench.row(&format!("mixed/{id}"), &work, Target::None, || {
            let (pool, tokio) = (pools::tines(THREADS), pools::tokio_with_timers(THREADS));
            let rayon = Arc::new(pools::rayon(THREADS));
            Race::new(|clock| run_activities(&pool, reported, clock, create_tines_operation))
                .peer("tokio + rayon", |clock| {
                    run_activities(&tokio, reported, clock, |activity| {
                        create_tokio_operation(activity, rayon.clone())
                    })
                })
                .on(Figure::Lower("ms"))
                .run()
        });
    }
}

type Operation = Box<dyn FnMut() -> BoxFuture<'static, ()> + Send>;

fn create_tree() -> BalancedTree {
    BalancedTree { leaf_count: LEAF_COUNT, leaf_work: Spin::micros(WORK_MICROS) }
}

fn create_tines_operation(activity: Activity) -> Operation {
    match activity {
        Activity::Timers => Box::new(|| async_io::Timer::after(TIMER_PERIOD).map(drop).boxed()),
        Activity::Messages => create_client::<tines::Pool>(),
        Activity::Blocking => {
            Box::new(|| tines::run_blocking(|| thread::sleep(CALL_DURATION)).boxed())
        }
        Activity::Tree => Box::new(|| sum_async(create_tree()).map(drop).boxed()),
    }
}

fn create_tokio_operation(activity: Activity, rayon: Arc<rayon::ThreadPool>) -> Operation {
    match activity {
        Activity::Timers => Box::new(|| tokio::time::sleep(TIMER_PERIOD).boxed()),
        Activity::Messages => create_client::<tokio::runtime::Runtime>(),
        Activity::Blocking => Box::new(|| {
            Unwrap(tokio::task::spawn_blocking(|| thread::sleep(CALL_DURATION))).boxed()
        }),
        Activity::Tree => Box::new(move || {
            run_on_rayon(&rayon, || sum::<Rayon, _>((), create_tree())).map(drop).boxed()
        }),
    }
}

/// The first request spawns the client's server, which exits when the client is dropped.
fn create_client<E: Executor>() -> Operation {
    let (sender, receiver) = tokio::sync::mpsc::unbounded_channel::<oneshot::Sender<u64>>();
    let (mut receiver, work) = (Some(receiver), Spin::micros(WORK_MICROS));
    Box::new(move || {
        if let Some(mut requests) = receiver.take() {
            E::detach(E::spawn(async move {
                while let Some(reply) = requests.recv().await {
                    reply.send(work.run()).unwrap();
                }
            }));
        }
        let (reply, response) = oneshot::channel();
        sender.send(reply).unwrap();
        Unwrap(response).map(drop).boxed()
    })
}

fn run_activities(
    executor: &impl Executor,
    reported: Activity,
    clock: &mut Clock,
    create_operation: impl Fn(Activity) -> Operation,
) {
    let (stop, start) = (StopFlag::default(), Instant::now());
    let spawn_loop = |activity| {
        let (stop, mut operation) = (stop.clone(), create_operation(activity));
        executor.spawn_outside(async move {
            let (mut latencies_ms, mut last_end) = (Vec::new(), Instant::now());
            while latencies_ms.is_empty() || !stop.is_set() {
                operation().await;
                let start = std::mem::replace(&mut last_end, Instant::now());
                latencies_ms.push((last_end - start).as_secs_f64() * 1e3);
            }
            if activity == reported { latencies_ms } else { Vec::new() }
        })
    };
    let repeat = |activity: Activity| (0..activity.get_task_count()).map(move |_| activity);
    let tasks: Vec<_> = Activity::ALL.into_iter().flat_map(repeat).map(spawn_loop).collect();
    thread::sleep(DURATION);
    stop.set();
    let elapsed = start.elapsed();
    let mut latencies_ms = block_on(join_all(tasks)).concat();
    let ideal_count = elapsed.div_duration_f64(reported.get_ideal_interval());
    clock.record_detail("share %", 100.0 * latencies_ms.len() as f64 / ideal_count);
    clock.record(quantile(&mut latencies_ms, 0.99));
}
