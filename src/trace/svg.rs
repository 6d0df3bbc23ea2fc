//! A trace as a picture. Each column of pixels shows the shares of the states in its time, so the
//! file's size does not follow the number of events, and brief states still show.

use super::Trace;
use super::lane::{Lane, State};
use super::summary::{self, Load};
use std::io::{self, Write};
use std::time::Duration;

// Lengths, in pixels.
const COLUMNS: usize = 800;
const MARGIN: usize = 16;
const LINE: usize = 18;
const LANE_HEIGHT: usize = 20;
const LANE_PITCH: usize = 26;
const LEGEND_PITCH: usize = 104;
const SWATCH: usize = 12;
/// A generous width for a character of a thread's name.
const CHARACTER: usize = 8;
const MOST_TICKS: u128 = 10;

/// Work is in cool colours and blocking in a warm one, which colour-blind readers can tell apart.
fn colour(state: State) -> &'static str {
    match state {
        State::Running => "#1f6fb2",
        State::Stolen => "#6cc0ee",
        State::Helping => "#1a9e77",
        State::Blocked => "#e8862a",
        State::Searching => "#9aa0a6",
        State::Parked => "#e4e6e9",
    }
}

pub(super) fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let load = Load::of(trace);
    let remarks = summary::remarks(trace, &load);
    let longest_name = trace.lanes.iter().map(|lane| lane.name.chars().count()).max();
    let left = 2 * MARGIN + CHARACTER * longest_name.unwrap_or(0);
    let top = 2 * MARGIN + LINE * (1 + remarks.len());
    let bottom = top + LANE_PITCH * trace.lanes.len();
    let (width, height) = (left + COLUMNS + 2 * MARGIN, bottom + 3 * LINE + MARGIN);

    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
    writeln!(out, r#"viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#)?;
    rect(out, (0, 0), (width, height), "#fff")?;
    let headline = summary::headline(trace, &load);
    text(out, (MARGIN, MARGIN + SWATCH), r#" font-weight="bold""#, &headline)?;
    for (remark, line) in remarks.iter().zip(1..) {
        text(out, (MARGIN, MARGIN + SWATCH + line * LINE), "", remark)?;
    }
    axis(out, trace.duration, left, top, bottom)?;
    for (lane, y) in trace.lanes.iter().zip((top..).step_by(LANE_PITCH)) {
        text(
            out,
            (left - MARGIN / 2, y + LANE_HEIGHT * 3 / 4),
            r#" text-anchor="end""#,
            &lane.name,
        )?;
        bars(out, &columns(lane, trace.duration), left, y)?;
    }
    for (state, x) in State::ALL.into_iter().zip((left..).step_by(LEGEND_PITCH)) {
        let y = bottom + 2 * LINE;
        rect(out, (x, y), (SWATCH, SWATCH), colour(state))?;
        text(out, (x + SWATCH * 3 / 2, y + SWATCH - 2), "", state.name())?;
    }
    writeln!(out, "</svg>")
}

/// The height at which each state's bar ends, when they are stacked in order.
type Column = [usize; State::ALL.len()];

fn columns(lane: &Lane, duration: Duration) -> Vec<Column> {
    let position = |time: Duration| time.div_duration_f64(duration) * COLUMNS as f64;
    let mut shares = vec![[0.0; State::ALL.len()]; COLUMNS];
    for stretch in &lane.stretches {
        let (start, end) = (position(stretch.start), position(stretch.end));
        for (share, x) in shares.iter_mut().zip(0..end.ceil() as u32).skip(start as usize) {
            share[stretch.state as usize] += end.min(f64::from(x + 1)) - start.max(f64::from(x));
        }
    }
    let stack = |shares: [f64; State::ALL.len()]| {
        let mut sum = 0.0;
        shares.map(|share| {
            sum += share;
            (sum * LANE_HEIGHT as f64).round() as usize
        })
    };
    shares.into_iter().map(stack).collect()
}

fn bars(out: &mut dyn Write, columns: &[Column], mut x: usize, top: usize) -> io::Result<()> {
    for run in columns.chunk_by(Column::eq) {
        let mut below = 0;
        for (state, height) in State::ALL.into_iter().zip(run[0]) {
            if height > below {
                let corner = (x, top + LANE_HEIGHT - height);
                rect(out, corner, (run.len(), height - below), colour(state))?;
            }
            below = height;
        }
        x += run.len();
    }
    Ok(())
}

fn axis(
    out: &mut dyn Write,
    duration: Duration,
    left: usize,
    top: usize,
    bottom: usize,
) -> io::Result<()> {
    let nanos = duration.as_nanos().max(1);
    let mut round_steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u128.pow(power)));
    let step = round_steps.find(|step| step * MOST_TICKS >= nanos).expect("the steps never end");
    for tick in (0..=nanos / step).map(|index| index * step) {
        let x = left + (tick * COLUMNS as u128 / nanos) as usize;
        rect(out, (x, top), (1, bottom - top), "#ccc")?;
        let label =
            if tick == 0 { "0".into() } else { format!("{:?}", Duration::from_nanos(tick as u64)) };
        text(out, (x, bottom + SWATCH + 2), r##" text-anchor="middle" fill="#555""##, &label)?;
    }
    Ok(())
}

type Pair = (usize, usize);

fn rect(out: &mut dyn Write, (x, y): Pair, (width, height): Pair, fill: &str) -> io::Result<()> {
    writeln!(out, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#)
}

fn text(out: &mut dyn Write, (x, y): Pair, attributes: &str, content: &str) -> io::Result<()> {
    write!(out, r#"<text x="{x}" y="{y}"{attributes}>"#)?;
    for character in content.chars() {
        match character {
            '<' => write!(out, "&lt;")?,
            '>' => write!(out, "&gt;")?,
            '&' => write!(out, "&amp;")?,
            '"' => write!(out, "&quot;")?,
            // XML has no way to write most of these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => write!(out, "{}", char::REPLACEMENT_CHARACTER)?,
            _ => write!(out, "{character}")?,
        }
    }
    writeln!(out, "</text>")
}
