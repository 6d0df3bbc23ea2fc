//! Picks the rows that the command line asks for, runs them and reports.
//!
//! An area is a function that declares rows. A row's closure runs only if the row is picked:
//!
//! ```ignore
//! bench.row("par/sort", "sort, random", Target::SpeedUp(1.0), || {
//!     let (pool, rayon, input) = (pools::tines(THREADS), pools::rayon(THREADS), random());
//!     Race::new(|clock| {
//!         let mut items = input.clone();
//!         clock.time(|| pool.install(|| tines::par::sort(&mut items)));
//!         items
//!     })
//!     .peer("rayon", |clock| ..)
//!     .run()
//! });
//! ```

mod chart;
mod clock;
mod options;
mod race;
mod report;
mod resources;
mod watchdog;

use std::process::ExitCode;

pub use clock::Clock;
use options::Options;
pub use race::{Figure, Outcome, Race, quantile};
use report::Report;

/// What a row has to reach.
#[derive(Clone, Copy)]
pub enum Target {
    /// The row is only for information.
    None,
    /// At least this many times as good as the best peer that counts.
    SpeedUp(f64),
    /// A figure no higher than this.
    AtMost(f64),
    /// A figure no lower than this.
    AtLeast(f64),
    /// A figure no higher than the first number, and the named detail no higher than the second.
    AtMostWithDetail(f64, &'static str, f64),
    /// A figure no higher than this, or than the best peer's if that is higher.
    AtMostOrPeer(f64),
    /// A figure no higher than the first number, and a speed-up of at least the second.
    AtMostAndSpeedUp(f64, f64),
}

pub struct Bench {
    options: Options,
    report: Report,
}

impl Bench {
    /// Whether the command line asks for the row `id`.
    pub fn picks(&self, id: &str) -> bool {
        let filters = &self.options.filters;
        filters.is_empty() || filters.iter().any(|filter| id.contains(filter))
    }

    /// Runs and reports a row if it is picked, and returns its speed-up.
    pub fn row(
        &mut self,
        id: &str,
        work: &str,
        target: Target,
        race: impl FnOnce() -> Outcome,
    ) -> Option<f64> {
        if !self.picks(id) {
            return None;
        }
        if self.options.list {
            println!("{id:24} {work}");
            return None;
        }
        let outcome = race();
        self.report.row(id, work, target, &outcome);
        Some(outcome.speed_up())
    }

    /// Reports the geometric mean of some rows' speed-ups, if all of them ran.
    pub fn geometric_mean(&mut self, id: &str, work: &str, target: f64, rows: &[Option<f64>]) {
        let logs: Option<f64> = rows.iter().map(|row| row.map(f64::ln)).sum();
        if let Some(logs) = logs {
            let mean = (logs / rows.len() as f64).exp();
            self.report.summary(id, work, target, mean);
        }
    }

    /// Says below the table why the row `id` cannot run here, if it is picked.
    pub fn skip(&mut self, id: &str, reason: &str) {
        if self.picks(id) {
            self.report.note(format!("Skipped `{id}`: {reason}."));
        }
    }
}

pub fn run(areas: &[fn(&mut Bench)]) -> ExitCode {
    let options = match Options::parse(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(message) => {
            eprintln!("{message}\n\n{}", options::USAGE);
            return ExitCode::from(2);
        }
    };
    if options.help {
        println!("{}", options::USAGE);
        return ExitCode::SUCCESS;
    }
    // `cargo test --all-targets` comes here.
    if cfg!(debug_assertions) && options.filters.is_empty() && !options.list {
        println!("Nothing is timed in a debug build: use `cargo bench`.");
        return ExitCode::SUCCESS;
    }
    let report = match Report::new(options.csv.as_deref(), options.svg.as_deref()) {
        Ok(report) => report,
        Err(error) => {
            eprintln!("cannot write the CSV or SVG file: {error}");
            return ExitCode::FAILURE;
        }
    };
    race::set_budget(options.budget);
    let mut bench = Bench { options, report };
    for area in areas {
        area(&mut bench);
    }
    if bench.report.is_empty() && !bench.options.list {
        eprintln!("no row matches; --list shows them");
        return ExitCode::FAILURE;
    }
    bench.report.finish()
}
