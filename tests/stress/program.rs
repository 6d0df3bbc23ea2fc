//! Random programs, and what they compute when evaluated serially.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

/// The value of a step that caught a panic, or gave up on its inner program.
pub const DISCARDED: u64 = 7;

/// The most children of a group: enough to split unevenly, and to leave each a program of some size.
const WIDEST_GROUP: usize = 7;

#[derive(Debug)]
pub enum Program {
    Value(u64),
    Panic,
    Step(Step, Arc<Program>),
    Join(Arc<Program>, Arc<Program>),
    ForkJoin(Arc<Program>, Arc<Program>),
    Group(Group, Vec<Arc<Program>>),
    /// With an index, that child ends the call early, and every child catches its own panics.
    Fallible(Fallible, Option<usize>, Vec<Arc<Program>>),
}

/// A way to run any number of children to their ends.
#[derive(Clone, Copy, Debug)]
pub enum Group {
    JoinAll,
    ScopeOfClosures,
    ScopeOfFutures,
    ParCollect,
}

/// A way to run children of which one may cancel the others.
#[derive(Clone, Copy, Debug)]
pub enum Fallible {
    TryJoin,
    TryJoinAll,
    FirstOk,
    TryMap { limit: usize },
}

/// A way to run an inner program. The durations say how long to wait first, or at most.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Yield,
    Timer(Duration),
    Compute(Duration),
    SleepManaged(Duration),
    SleepUnannounced(Duration),
    InsideManaged,
    BlockOn,
    Spawn(Option<tines::Priority>),
    SpawnBlocking,
    SpawnCompute,
    Catch,
    Detach,
    Abort(Duration),
    Timeout(Duration),
    RunBlocking,
    /// Drains a bounded channel after the inner program, while its producer waits for capacity.
    Channel {
        capacity: usize,
        is_blocking: bool,
    },
    /// Runs the inner program while tasks wait for a lock, which each holds across a timer.
    Lock {
        task_count: usize,
        is_blocking: bool,
        hold_time: Duration,
    },
}

/// Neither commutative nor associative, so that results cannot swap places unnoticed.
pub fn combine(left: u64, right: u64) -> u64 {
    left.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(17) ^ right
}

impl Program {
    /// The result, or `None` if the program panics.
    pub fn evaluate_serially(&self) -> Option<u64> {
        match self {
            Self::Value(value) => Some(*value),
            Self::Panic => None,
            Self::Step(Step::Catch, inner) => Some(inner.evaluate_serially().unwrap_or(DISCARDED)),
            Self::Step(Step::Detach | Step::Abort(_) | Step::Timeout(_), _) => Some(DISCARDED),
            Self::Step(_, inner) => inner.evaluate_serially(),
            Self::Join(left, right) | Self::ForkJoin(left, right) => {
                Some(combine(left.evaluate_serially()?, right.evaluate_serially()?))
            }
            Self::Group(_, children) | Self::Fallible(_, None, children) => children
                .iter()
                .try_fold(0, |sum, next| Some(combine(sum, next.evaluate_serially()?))),
            Self::Fallible(_, Some(decider), children) => {
                Some(children[*decider].evaluate_serially().unwrap_or(DISCARDED))
            }
        }
    }
}

/// Makes programs that a correct pool always finishes.
pub struct Generator<'a> {
    pub random: &'a mut Rng,
    /// How many more `block_on`s and scopes of futures there may be. At the thread cap several can
    /// deadlock by design.
    pub waits_left: usize,
    /// Whether synchronous code may wait inside a call, which takes a second call to get out of.
    pub has_ample_spares: bool,
    /// Whether one more step may block more threads than a pool adds without a standstill.
    pub allows_standstill: bool,
    pub panic_percent: u32,
}

impl Generator<'_> {
    /// A program of at most `size` nodes. Unless it `may_suspend`, it is done in one poll.
    pub fn program(&mut self, size: usize, may_suspend: bool) -> Arc<Program> {
        Arc::new(if size <= 1 {
            match self.random.u32(0..100) < self.panic_percent {
                true => Program::Panic,
                false => Program::Value(self.random.u64(..)),
            }
        } else if size > 2 && self.random.u8(..5) == 0 {
            self.group(size, may_suspend)
        } else if size > 2 && self.random.bool() {
            let left = self.random.usize(1..size - 1);
            let is_async = may_suspend && self.random.u8(0..4) > 0;
            let [left, right] = [left, size - 1 - left].map(|size| self.program(size, is_async));
            match is_async {
                true => Program::Join(left, right),
                false => Program::ForkJoin(left, right),
            }
        } else {
            self.step(size, may_suspend)
        })
    }

    fn group(&mut self, size: usize, may_suspend: bool) -> Program {
        let width = self.random.usize(1..size.min(WIDEST_GROUP + 1));
        let (group, children_may_suspend) = match self.random.u8(..if may_suspend { 9 } else { 3 })
        {
            0 => (Group::ParCollect, false),
            1 if self.waits_left > 0 => {
                self.waits_left -= 1;
                (Group::ScopeOfFutures, true)
            }
            1 | 2 => (Group::ScopeOfClosures, false),
            3 | 4 => (Group::JoinAll, true),
            5 => return self.fallible(Fallible::TryJoin, 2, size),
            6 => return self.fallible(Fallible::TryJoinAll, width, size),
            7 => return self.fallible(Fallible::FirstOk, width, size),
            _ => {
                let limit = self.random.usize(1..=width);
                return self.fallible(Fallible::TryMap { limit }, width, size);
            }
        };
        Program::Group(group, self.children(width, size, children_may_suspend))
    }

    fn fallible(&mut self, call: Fallible, width: usize, size: usize) -> Program {
        let decider = self.random.bool().then(|| self.random.usize(..width));
        Program::Fallible(call, decider, self.children(width, size, true))
    }

    fn children(&mut self, width: usize, size: usize, may_suspend: bool) -> Vec<Arc<Program>> {
        let mut sizes = vec![1; width];
        (width..size - 1).for_each(|_| sizes[self.random.usize(..width)] += 1);
        sizes.into_iter().map(|size| self.program(size, may_suspend)).collect()
    }

    fn step(&mut self, size: usize, may_suspend: bool) -> Program {
        use tines::Priority::{High, Low, Normal};
        let longest_micros = [0, 20, 20, 200][self.random.usize(..4)];
        let pause = Duration::from_micros(self.random.u64(0..=longest_micros));
        let priority = [None, None, Some(High), Some(Normal), Some(Low)][self.random.usize(..5)];
        let is_blocking = self.has_ample_spares && self.random.bool();
        let (step, inner_may_suspend) = match self.random.u8(..if may_suspend { 21 } else { 8 }) {
            0 => (Step::Compute(pause), may_suspend),
            1 => (Step::SleepManaged(pause), may_suspend),
            2 => (Step::SleepUnannounced(pause), may_suspend),
            3 => (Step::InsideManaged, false),
            4 => (Step::Detach, true),
            5 | 6 if self.waits_left > 0 => {
                self.waits_left -= 1;
                (Step::BlockOn, true)
            }
            5..=7 => (Step::Catch, may_suspend),
            8 | 9 => (Step::Yield, true),
            10 => (Step::Timer(pause), true),
            11..=13 => (Step::Spawn(priority), true),
            14 => (Step::SpawnBlocking, false),
            15 => (Step::SpawnCompute, false),
            16 => (Step::Abort(pause), true),
            17 => (Step::Timeout(pause), true),
            18 => (Step::RunBlocking, false),
            19 => (Step::Channel { capacity: self.random.usize(1..4), is_blocking }, true),
            _ if std::mem::take(&mut self.allows_standstill) => {
                let task_count = self.random.usize(280..350);
                (Step::Lock { task_count, is_blocking: true, hold_time: Duration::ZERO }, true)
            }
            _ => {
                let task_count = self.random.usize(1..4);
                (Step::Lock { task_count, is_blocking, hold_time: pause }, true)
            }
        };
        let is_call = matches!(
            step,
            Step::SpawnBlocking | Step::SpawnCompute | Step::InsideManaged | Step::RunBlocking
        );
        let held_back = if is_call && !self.has_ample_spares { self.waits_left } else { 0 };
        self.waits_left -= held_back;
        let inner = self.program(size - 1, inner_may_suspend);
        self.waits_left += held_back;
        Program::Step(step, inner)
    }
}
