//! A trace in a few plain lines.

use super::Trace;
use super::lane::State;
use std::time::Duration;

/// A run is serial if, while any thread works, fewer than this many do on average.
const SERIAL_OVERLAP: f64 = 1.1;
/// A run is starved of work below this share of what it could have used.
const STARVED_SHARE: f64 = 0.5;

/// Over the part of the trace that is complete.
pub(super) struct Load {
    pub(super) utilisation: f64,
    /// The share of the time in which some thread worked.
    active: f64,
    /// How many threads worked then, on average.
    overlap: f64,
    blocked: Duration,
}

impl Load {
    pub(super) fn of(trace: &Trace) -> Self {
        let window = trace.complete_for;
        let spans = |wanted: fn(State) -> bool| {
            let stretches = trace.lanes.iter().flat_map(|lane| &lane.stretches);
            (stretches.filter(move |stretch| wanted(stretch.state)))
                .map(|stretch| (stretch.start.min(window), stretch.end.min(window)))
        };
        let mut work: Vec<_> = spans(State::is_work).collect();
        work.sort_unstable();
        let [mut total, mut covered, mut reached] = [Duration::ZERO; 3];
        for (start, end) in work {
            total += end - start;
            covered += end.saturating_sub(start.max(reached));
            reached = end.max(reached);
        }
        let ratio =
            |a: Duration, b: Duration| if b.is_zero() { 0.0 } else { a.div_duration_f64(b) };
        Self {
            utilisation: ratio(total, window) / trace.parallelism as f64,
            active: ratio(covered, window),
            overlap: ratio(total, covered),
            blocked: spans(|state| state == State::Blocked).map(|(start, end)| end - start).sum(),
        }
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub(super) fn headline(trace: &Trace, load: &Load) -> String {
    format!(
        "{:.1?} on {} and {}: utilisation {}, {}, {}, {:.1?} blocked",
        trace.duration,
        count(trace.parallelism as u64, "slot"),
        count(trace.lanes.len() as u64, "thread"),
        percent(load.utilisation),
        count(trace.steals, "steal"),
        count(trace.helps, "help"),
        load.blocked,
    )
}

/// A sentence for each thing that is amiss.
pub(super) fn remarks(trace: &Trace, load: &Load) -> Vec<String> {
    let is_serial = load.overlap > 0.0 && load.overlap < SERIAL_OVERLAP;
    let used = if is_serial { load.active } else { load.utilisation };
    let mut remarks = Vec::new();
    if is_serial {
        remarks.push("The run was serial: one thread worked at a time.".into());
    }
    if trace.saturations > 0 {
        let calls = count(trace.saturations, "blocking call");
        remarks.push(format!("The run was starved of threads: {calls} found no spare."));
    }
    if used < STARVED_SHARE && !trace.complete_for.is_zero() {
        let what = if is_serial { "no thread worked" } else { "slots were unused" };
        let share = percent(1.0 - used);
        remarks.push(format!("The run was starved of work: {what} for {share} of the time."));
    }
    if trace.dropped > 0 {
        remarks.push(format!(
            "Full buffers dropped {}; utilisation and blocked time are of the first {:.1?}.",
            count(trace.dropped, "event"),
            trace.complete_for
        ));
    }
    remarks
}

pub(super) fn text(trace: &Trace) -> String {
    let load = Load::of(trace);
    [vec![headline(trace, &load)], remarks(trace, &load)].concat().join("\n")
}

#[cfg(test)]
mod tests {
    use super::super::lane::{Lane, Stretch};
    use super::*;

    /// 100 ms on two slots, with a lane for each span of milliseconds.
    fn trace(work: &[(u64, u64)]) -> Trace {
        let lane = |&(start, end)| {
            let (start, end) = (Duration::from_millis(start), Duration::from_millis(end));
            let stretches = vec![Stretch { start, end, state: State::Running, task: None }];
            Lane { name: String::new(), stretches }
        };
        let duration = Duration::from_millis(100);
        Trace {
            name: String::new(),
            parallelism: 2,
            duration,
            complete_for: duration,
            lanes: work.iter().map(lane).collect(),
            dropped: 0,
            steals: 1,
            helps: 0,
            saturations: 0,
        }
    }

    fn remarks_on(trace: &Trace) -> Vec<String> {
        remarks(trace, &Load::of(trace))
    }

    #[test]
    fn a_full_run_gets_only_its_figures() {
        assert_eq!(
            text(&trace(&[(0, 100), (10, 90)])),
            "100.0ms on 2 slots and 2 threads: utilisation 90%, 1 steal, 0 helps, 0.0ns blocked"
        );
    }

    #[test]
    fn threads_that_take_turns_are_serial() {
        let remarks = remarks_on(&trace(&[(0, 50), (49, 95)]));
        assert_eq!(remarks, ["The run was serial: one thread worked at a time."]);
    }

    #[test]
    fn a_short_parallel_burst_is_starved_of_work() {
        let remarks = remarks_on(&trace(&[(0, 20), (0, 20)]));
        assert_eq!(
            remarks,
            ["The run was starved of work: slots were unused for 80% of the time."]
        );
    }

    #[test]
    fn figures_stop_at_the_first_dropped_event() {
        let complete_for = Duration::from_millis(20);
        let trace = Trace { complete_for, dropped: 5, ..trace(&[(0, 20), (0, 100)]) };
        assert_eq!(trace.utilisation(), 1.0);
    }
}
