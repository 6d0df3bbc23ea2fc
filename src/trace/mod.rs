//! Feature `trace`: timelines of what a pool's threads do.

mod chrome;
mod lane;
mod summary;
mod svg;

use crate::instrument::timeline::EventBuffer;
use crate::{Handle, Metrics, WorkerMetrics};
use lane::Lane;
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Events for each thread: 50,000 polls, in about 5 MB.
const DEFAULT_CAPACITY: usize = 100_000;

impl Handle {
    /// Starts to record what the pool's threads do. Needs the feature `trace`.
    ///
    /// Each thread keeps its first 100,000 events and counts the rest as
    /// [dropped](Trace::dropped). A poll, a stolen fork, a blocking call and a sleep are two events
    /// each; a fork that nobody steals is none. Recordings may overlap.
    ///
    /// ```
    /// let pool = tines::Pool::builder().parallelism(2).build()?;
    /// let recording = pool.record();
    /// pool.install(|| tines::par::sort(&mut [3, 1, 2]));
    /// let trace = recording.finish();
    ///
    /// println!("{}", trace.summary());
    /// trace.write_svg(std::io::sink())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn record(&self) -> Recording {
        self.record_with_capacity(DEFAULT_CAPACITY)
    }

    /// Like [`record`](Self::record), with room for so many events for each thread. Buffers grow
    /// as they fill.
    pub fn record_with_capacity(&self, events: usize) -> Recording {
        let (before, began) = (self.metrics(), Instant::now());
        let timelines = self
            .registry
            .threads
            .all()
            .map(|thread| (thread.id, &thread.timeline, &thread.current_task));
        let buffer = self.registry.recorder.start(timelines, events);
        Recording { pool: self.clone(), buffer, began, before }
    }
}

/// A recording in progress, from [`Handle::record`]. Dropping it discards what it has gathered.
#[must_use = "dropping a recording ends it"]
pub struct Recording {
    pool: Handle,
    buffer: Arc<EventBuffer>,
    began: Instant,
    before: Metrics,
}

impl Recording {
    /// Stops recording. Work in progress is cut off at this moment.
    pub fn finish(self) -> Trace {
        let pool = &self.pool.registry;
        pool.recorder.stop(&self.buffer);
        let (ended, after) = (Instant::now(), self.pool.metrics());
        let growth = |counter: fn(&WorkerMetrics) -> u64| {
            let total = |metrics: &Metrics| metrics.workers.iter().map(counter).sum::<u64>();
            total(&after) - total(&self.before)
        };
        let mut trace = Trace {
            name: pool.config.thread_name.clone(),
            parallelism: pool.config.parallelism,
            duration: ended - self.began,
            complete_for: ended - self.began,
            lanes: Vec::new(),
            dropped: 0,
            steals: growth(|worker| worker.steals),
            helps: growth(|worker| worker.helps),
            saturations: after.saturations - self.before.saturations,
        };
        let mut lanes = lane::Lanes::new(self.began, &trace.name);
        for (id, log) in self.buffer.take_logs() {
            let until = log.full_at.unwrap_or(ended);
            trace.dropped += log.dropped;
            trace.complete_for = trace.complete_for.min(until - self.began);
            let own_thread =
                pool.threads.all().nth(id).filter(|thread| !thread.status.load().is_external());
            let name = own_thread.map_or("caller".into(), |thread| thread.name.lock().clone());
            lanes.add(&log.events, until, &name);
        }
        trace.lanes = lanes.finish();
        trace
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.pool.registry.recorder.stop(&self.buffer);
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").field("pool", &self.pool).finish_non_exhaustive()
    }
}

/// What a pool's threads did during a [`Recording`].
#[derive(Clone)]
pub struct Trace {
    name: String,
    parallelism: usize,
    duration: Duration,
    /// Until the first event was dropped.
    complete_for: Duration,
    lanes: Vec<Lane>,
    dropped: u64,
    steals: u64,
    helps: u64,
    saturations: u64,
}

impl Trace {
    /// How long the recording ran.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// How many events found their thread's buffer full. Such a thread's lane ends early.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The share of the pool's `parallelism` that ran work, up to the first dropped event. Threads
    /// that compute without a slot can take it above 1.
    pub fn utilisation(&self) -> f64 {
        summary::Load::of(self).utilisation
    }

    /// A few lines on utilisation and steals, which say so if the run was serial or starved.
    pub fn summary(&self) -> impl fmt::Display + use<> {
        summary::text(self)
    }

    /// Writes Chrome's trace format, which Perfetto opens: a track for each thread, and a slice for
    /// each activity with the place where its task was spawned.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_chrome_json(&self, out: impl Write) -> io::Result<()> {
        self.write_buffered(out, chrome::write)
    }

    /// Writes a self-contained picture, with a lane for each thread and a legend.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_svg(&self, out: impl Write) -> io::Result<()> {
        self.write_buffered(out, svg::write)
    }

    fn write_buffered(
        &self,
        out: impl Write,
        write: fn(&Self, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        write(self, &mut out)?;
        out.flush()
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace")
            .field("duration", &self.duration)
            .field("threads", &self.lanes.len())
            .field("dropped", &self.dropped)
            .finish_non_exhaustive()
    }
}
