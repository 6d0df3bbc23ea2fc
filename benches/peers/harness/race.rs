//! Runs the contenders of one row in turns and takes their medians.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::watchdog::run_watched;

/// Enough rounds for a median to shrug off two disturbed ones.
const MIN_ROUNDS: usize = 5;
/// More rounds than this no longer move a median.
const MAX_ROUNDS: usize = 101;

static BUDGET: OnceLock<Duration> = OnceLock::new();

pub(super) fn set_budget(budget: Duration) {
    BUDGET.get_or_init(|| budget);
}

/// What the contenders are compared on.
#[derive(Clone, Copy)]
pub enum Figure {
    WallTime,
    CpuTime,
    /// What they pass to `Clock::record`, in this unit; lower is better.
    Lower(&'static str),
    /// The same; higher is better.
    Higher(&'static str),
}

impl Figure {
    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::WallTime => "ms",
            Self::CpuTime => "CPU ms",
            Self::Lower(unit) | Self::Higher(unit) => unit,
        }
    }

    fn speed_up(self, ours: f64, theirs: f64) -> f64 {
        match self {
            Self::Higher(_) => ours / theirs,
            _ => theirs / ours,
        }
    }
}

type Run<'a, T> = Box<dyn FnMut(&mut Clock) -> T + 'a>;

struct Contender<'a, T> {
    name: &'static str,
    counts: bool,
    run: Run<'a, T>,
}

/// `tines` and its peers on one piece of work. All must return equal results in every round.
pub struct Race<'a, T> {
    figure: Figure,
    contenders: Vec<Contender<'a, T>>,
}

impl<'a, T: PartialEq> Race<'a, T> {
    pub fn new(tines: impl FnMut(&mut Clock) -> T + 'a) -> Self {
        let race = Self { figure: Figure::WallTime, contenders: Vec::new() };
        race.add("tines", false, Box::new(tines))
    }

    pub fn peer(self, name: &'static str, run: impl FnMut(&mut Clock) -> T + 'a) -> Self {
        self.add(name, true, Box::new(run))
    }

    /// Adds a contender that is shown, in brackets, but that the speed-up leaves out.
    pub fn aside(self, name: &'static str, run: impl FnMut(&mut Clock) -> T + 'a) -> Self {
        self.add(name, false, Box::new(run))
    }

    pub fn on(self, figure: Figure) -> Self {
        Self { figure, ..self }
    }

    fn add(mut self, name: &'static str, counts: bool, run: Run<'a, T>) -> Self {
        self.contenders.push(Contender { name, counts, run });
        self
    }

    pub fn run(mut self) -> Outcome {
        let roster: Vec<_> = self.contenders.iter().map(|c| (c.name, c.counts)).collect();
        let mut expected = None;
        rounds(self.figure, &roster, &mut |index| {
            let contender = &mut self.contenders[index];
            let (mut clock, mut whole) = (Clock::default(), Clock::default());
            let result = run_watched(contender.name, || whole.time(|| (contender.run)(&mut clock)));
            clock.times = clock.times.or(whole.times);
            match &expected {
                None => expected = Some(result),
                Some(first) => assert!(result == *first, "{} disagrees with tines", contender.name),
            }
            clock
        })
    }
}

fn rounds(
    figure: Figure,
    roster: &[(&'static str, bool)],
    run: &mut dyn FnMut(usize) -> Clock,
) -> Outcome {
    // An unrecorded round starts the threads and fills the caches.
    for index in 0..roster.len() {
        run(index);
    }
    let mut clocks: Vec<Vec<Clock>> = roster.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<usize> = (0..roster.len()).collect();
    let mut rng = fastrand::Rng::with_seed(0);
    let (start, budget) = (Instant::now(), *BUDGET.wait());
    for round in 0..MAX_ROUNDS {
        if round >= MIN_ROUNDS && start.elapsed() >= budget {
            break;
        }
        // Nobody always inherits the same contender's caches and heap.
        rng.shuffle(&mut order);
        for &index in &order {
            clocks[index].push(run(index));
        }
    }
    let mut scores = roster
        .iter()
        .zip(&clocks)
        .map(|(&(name, counts), clocks)| Score::from_rounds(name, counts, figure, clocks));
    let tines = scores.next().expect("tines is first");
    let mut others: Vec<_> = scores.collect();
    let lead = |peer: &Score| figure.speed_up(tines.figure, peer.figure);
    others.sort_by(|a, b| b.counts.cmp(&a.counts).then(lead(a).total_cmp(&lead(b))));
    assert!(others.first().is_some_and(|best| best.counts), "a race needs a peer");
    let best = others.remove(0);
    Outcome { figure, tines, best, others }
}

/// The sample that the fraction `q` of `samples` does not exceed.
pub fn quantile(samples: &mut [f64], q: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * q).round() as usize]
}

/// One contender's medians.
pub(super) struct Score {
    pub name: &'static str,
    pub counts: bool,
    pub figure: f64,
    pub cpu_ms: f64,
    pub details: Vec<(&'static str, f64)>,
    /// Whether `figure` is only a lower bound.
    pub is_cut_off: bool,
}

impl Score {
    fn from_rounds(name: &'static str, counts: bool, figure: Figure, clocks: &[Clock]) -> Self {
        let get_median = |get_value: &dyn Fn(&Clock) -> f64| {
            quantile(&mut clocks.iter().map(get_value).collect::<Vec<_>>(), 0.5)
        };
        let get_times = |clock: &Clock| clock.times.expect("every run is timed");
        let details = clocks[0].details.iter().enumerate();
        Self {
            name,
            counts,
            figure: get_median(&|clock| match figure {
                Figure::WallTime => get_times(clock).wall_ms,
                Figure::CpuTime => get_times(clock).cpu_ms,
                _ => clock.figure.expect("the contender records its figure"),
            }),
            cpu_ms: get_median(&|clock| get_times(clock).cpu_ms),
            details: details
                .map(|(index, &(name, _))| (name, get_median(&|clock| clock.details[index].1)))
                .collect(),
            is_cut_off: 2 * clocks.iter().filter(|clock| clock.is_cut_off).count() >= clocks.len(),
        }
    }

    pub fn get_detail(&self, name: &str) -> f64 {
        let detail = self.details.iter().find(|detail| detail.0 == name);
        detail.expect("the contender records the detail that its target names").1
    }
}

pub struct Outcome {
    pub(super) figure: Figure,
    pub(super) tines: Score,
    /// The best of the peers that count.
    pub(super) best: Score,
    pub(super) others: Vec<Score>,
}

impl Outcome {
    pub(super) fn speed_up(&self) -> f64 {
        self.figure.speed_up(self.tines.figure, self.best.figure)
    }
}
