//! Runs a program on the current pool, and counts what it creates and drops.

use std::any::Any;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::thread;

use async_io::Timer;
use futures::FutureExt;
use futures::future::{BoxFuture, Either, select};
use tines::{Handle, JoinError, block_on, block_on_managed, fork_join, join, spawn};

use crate::common::{Counter, Flag, Gauge, Log, compute_for};
use crate::contention::{start_lock_contenders, start_producer};
use crate::program::{DISCARDED, Fallible, Group, Program, Step, combine};

/// What the run of one program has done.
#[derive(Clone)]
pub struct Accounting {
    /// Futures, outputs and panic payloads that have been made and not dropped.
    pub alive: Gauge,
    pub panics_thrown: Counter,
    pub panics_seen: Counter,
    /// Set just before the pool starts to cancel tasks.
    pub cancelling: Flag,
    pub faults: Log<String>,
}

/// A program's result. It owns a heap block, so that a sanitizer sees a second drop.
pub struct Output {
    /// `None` if a task that it needed was cancelled along with the pool.
    value: Option<u64>,
    _alive: Box<dyn Send>,
}

struct Payload {
    _alive: Box<dyn Send>,
}

impl Accounting {
    pub fn new() -> Self {
        Self {
            alive: Gauge::new(),
            panics_thrown: Counter::new(),
            panics_seen: Counter::new(),
            cancelling: Flag::new(),
            faults: Log::new(),
        }
    }

    pub fn see_panic(&self, payload: Box<dyn Any + Send>) {
        match payload.is::<Payload>() {
            true => _ = self.panics_seen.increment(),
            false => self.faults.push("a panic that the program did not throw".into()),
        }
    }

    /// Compares how `program` ended with its serial evaluation.
    pub fn check(&self, program: &Program, ending: thread::Result<Output>) {
        let actual = match ending {
            Ok(Output { value: None, .. }) if self.cancelling.is_set() => return,
            Ok(Output { value: None, .. }) => {
                return self.faults.push("a stray cancellation".into());
            }
            Ok(output) => output.value,
            Err(payload) => {
                self.see_panic(payload);
                None
            }
        };
        let expected = program.evaluate_serially();
        if actual != expected {
            self.faults.push(format!("{actual:?} instead of {expected:?} from {program:?}"));
        }
    }

    /// Turns what a handle resolved to into what running its program in place would have given.
    pub fn ending(&self, joined: Result<Output, JoinError>) -> thread::Result<Output> {
        joined.or_else(|error| match error.is_panic() {
            true => Err(error.into_panic()),
            false => Ok(self.output(None)),
        })
    }

    fn output(&self, value: Option<u64>) -> Output {
        Output { value, _alive: Box::new(self.alive.enter()) }
    }

    fn combined(&self, (left, right): (Output, Output)) -> Output {
        self.output(left.value.zip(right.value).map(|(left, right)| combine(left, right)))
    }

    fn folded(&self, outputs: Vec<Output>) -> Output {
        outputs.into_iter().fold(self.output(Some(0)), |sum, next| self.combined((sum, next)))
    }

    pub fn run(&self, program: &Arc<Program>) -> BoxFuture<'static, Output> {
        let (accounting, program, alive) = (self.clone(), program.clone(), self.alive.enter());
        Box::pin(async move {
            let _alive = alive;
            match &*program {
                Program::Value(value) => accounting.output(Some(*value)),
                Program::Panic => {
                    accounting.panics_thrown.increment();
                    resume_unwind(Box::new(Payload { _alive: Box::new(accounting.alive.enter()) }))
                }
                Program::Step(step, inner) => accounting.step(*step, inner).await,
                Program::Join(left, right) => {
                    accounting.combined(join(accounting.run(left), || accounting.run(right)).await)
                }
                Program::ForkJoin(left, right) => {
                    accounting.combined(fork_join(accounting.call(left), accounting.call(right)))
                }
                Program::Group(group, children) => {
                    accounting.folded(accounting.group(*group, children).await)
                }
                Program::Fallible(call, decider, children) => {
                    let outputs = accounting.fallible(*call, *decider, children).await;
                    outputs.map_or_else(|decisive| decisive, |all| accounting.folded(all))
                }
            }
        })
    }

    fn call(&self, program: &Arc<Program>) -> impl FnOnce() -> Output + Send + use<> {
        let future = self.run(program);
        || future.now_or_never().expect("a synchronous program suspended")
    }

    async fn group(&self, group: Group, children: &[Arc<Program>]) -> Vec<Output> {
        match group {
            Group::JoinAll => tines::join_all(children.iter().map(|child| self.run(child))).await,
            Group::ParCollect => {
                tines::par::collect(children, |part| part.map(|child| self.call(child)()))
            }
            Group::ScopeOfClosures | Group::ScopeOfFutures => {
                let mut outputs: Vec<_> = children.iter().map(|_| None).collect();
                tines::scope(|scope| {
                    for (output, child) in outputs.iter_mut().zip(children) {
                        match group {
                            Group::ScopeOfClosures => {
                                scope.spawn(|| *output = Some(self.call(child)()))
                            }
                            _ => {
                                scope.spawn_future(async { *output = Some(self.run(child).await) })
                            }
                        }
                    }
                });
                outputs
                    .into_iter()
                    .map(|output| output.unwrap_or_else(|| self.output(None)))
                    .collect()
            }
        }
    }

    /// Gives every child's output, or as an error that of the `decider`.
    async fn fallible(
        &self,
        call: Fallible,
        decider: Option<usize>,
        children: &[Arc<Program>],
    ) -> Result<Vec<Output>, Output> {
        let attempt = |index: usize| async move {
            let child = &children[index];
            match decider {
                None => Ok(self.run(child).await),
                Some(decider) if decider == index => {
                    Err(self.step_in_place(Step::Catch, child).await)
                }
                Some(_) => {
                    self.check(child, AssertUnwindSafe(self.run(child)).catch_unwind().await);
                    Ok(self.output(Some(DISCARDED)))
                }
            }
        };
        let indices = 0..children.len();
        match call {
            Fallible::TryJoin => {
                tines::try_join(attempt(0), || attempt(1)).await.map(|(a, b)| vec![a, b])
            }
            Fallible::TryJoinAll => tines::try_join_all(indices.map(attempt)).await,
            Fallible::FirstOk => {
                flip(tines::first_ok(indices.map(|index| attempt(index).map(flip))).await)
            }
            Fallible::TryMap { limit } => tines::try_map(indices, limit, attempt).await,
        }
    }

    async fn step(&self, step: Step, inner: &Arc<Program>) -> Output {
        let task = match step {
            Step::Spawn(None) => spawn(self.run(inner)),
            Step::Spawn(Some(priority)) => {
                Handle::current().task().priority(priority).spawn(self.run(inner))
            }
            Step::SpawnBlocking => tines::spawn_blocking(self.call(inner)),
            Step::SpawnCompute => tines::spawn_compute(self.call(inner)),
            _ => return self.step_in_place(step, inner).await,
        };
        self.ending(task.await).unwrap_or_else(|payload| resume_unwind(payload))
    }

    /// Runs `inner` and then `check`, which may fail only if the pool has cancelled its tasks.
    async fn run_beside(
        &self,
        inner: &Arc<Program>,
        check: impl Future<Output = Result<(), String>>,
    ) -> Output {
        let output = self.run(inner).await;
        if let Err(fault) = check.await
            && !self.cancelling.is_set()
        {
            self.faults.push(fault);
        }
        output
    }

    async fn step_in_place(&self, step: Step, inner: &Arc<Program>) -> Output {
        let caught = || AssertUnwindSafe(self.run(inner)).catch_unwind();
        let discarded = || self.output(Some(DISCARDED));
        match step {
            Step::Yield => tines::yield_now().await,
            Step::Timer(pause) => _ = Timer::after(pause).await,
            Step::Compute(pause) => compute_for(pause),
            Step::SleepManaged(pause) => block_on_managed(|| thread::sleep(pause)),
            Step::SleepUnannounced(pause) => thread::sleep(pause),
            Step::InsideManaged => return block_on_managed(self.call(inner)),
            Step::RunBlocking => return tines::run_blocking(self.call(inner)).await,
            Step::Channel { capacity, is_blocking } => {
                return self.run_beside(inner, start_producer(capacity, is_blocking)).await;
            }
            Step::Lock { task_count, is_blocking, hold_time } => {
                let contenders = start_lock_contenders(task_count, is_blocking, hold_time);
                return self.run_beside(inner, contenders).await;
            }
            Step::BlockOn => return block_on(self.run(inner)),
            Step::Catch => {
                return caught().await.unwrap_or_else(|payload| {
                    self.see_panic(payload);
                    discarded()
                });
            }
            Step::Detach => {
                drop(spawn(self.run(inner)));
                return discarded();
            }
            Step::Abort(pause) => {
                let task = spawn(self.run(inner)).abort_on_drop();
                Timer::after(pause).await;
                task.abort();
                match task.await {
                    Err(error) if error.is_cancelled() => {}
                    joined => self.check(inner, self.ending(joined)),
                }
                return discarded();
            }
            Step::Timeout(limit) => {
                if let Either::Left((ending, _)) = select(pin!(caught()), Timer::after(limit)).await
                {
                    self.check(inner, ending);
                }
                return discarded();
            }
            Step::Spawn(_) | Step::SpawnBlocking | Step::SpawnCompute => unreachable!(),
        }
        self.run(inner).await
    }
}

fn flip<T, E>(result: Result<T, E>) -> Result<E, T> {
    result.map_or_else(Ok, Err)
}
