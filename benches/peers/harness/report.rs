//! Writes rows as they finish: Markdown to standard output and, if asked, CSV to a file.
//! A chart follows at the end.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use super::race::{Outcome, Score};
use super::{Target, chart};

/// Each column's Markdown heading, its width on a terminal, and its CSV heading.
const COLUMNS: [(&str, usize, &str); 13] = [
    ("Row", 24, "id"),
    ("Speed-up", 8, "speed_up"),
    ("Target", 8, "target"),
    ("Met", 3, "met"),
    ("Unit", 6, "unit"),
    ("tines", 7, "tines"),
    ("CPU ms", 7, "tines_cpu_ms"),
    ("Best peer", 14, "best_peer"),
    ("Peer", 7, "peer"),
    ("CPU ms", 7, "peer_cpu_ms"),
    ("Others", 32, "others"),
    ("Details", 7, "details"),
    ("Work", 4, "work"),
];

type Cells<'a> = [&'a str; COLUMNS.len()];

pub struct Report {
    csv: Option<File>,
    svg: Option<File>,
    speed_ups: Vec<(String, f64)>,
    rows: usize,
    missed: Vec<String>,
    notes: Vec<String>,
}

impl Report {
    pub fn new(csv: Option<&Path>, svg: Option<&Path>) -> io::Result<Self> {
        let mut csv = csv.map(File::create).transpose()?;
        if let Some(csv) = &mut csv {
            write_csv(csv, COLUMNS.map(|(.., heading)| heading))?;
        }
        let svg = svg.map(File::create).transpose()?;
        Ok(Self { csv, svg, speed_ups: Vec::new(), rows: 0, missed: Vec::new(), notes: Vec::new() })
    }

    pub fn row(&mut self, id: &str, work: &str, target: Target, outcome: &Outcome) {
        let Outcome { figure, tines, best, others } = outcome;
        let (ours, speed_up, unit) = (tines.figure, outcome.speed_up(), figure.unit());
        let (target, met) = match target {
            Target::None => (String::new(), None),
            Target::SpeedUp(least) => (format!("{least:?}"), Some(speed_up >= least)),
            Target::AtMost(most) => (format!("≤ {most} {unit}"), Some(ours <= most)),
            Target::AtLeast(least) => (format!("≥ {least} {unit}"), Some(ours >= least)),
            Target::AtMostWithDetail(most, name, limit) => (
                format!("≤ {most} {unit}, ≤ {limit} {name}"),
                Some(ours <= most && tines.get_detail(name) <= limit),
            ),
            Target::AtMostOrPeer(most) => {
                (format!("≤ {most} {unit} or peer"), Some(ours <= most.max(best.figure)))
            }
            Target::AtMostAndSpeedUp(most, least) => {
                (format!("{least:?}, ≤ {most} {unit}"), Some(ours <= most && speed_up >= least))
            }
        };
        let others: Vec<_> = others.iter().map(describe).collect();
        let met = self.verdict(id, met);
        self.speed_ups.push((id.to_owned(), speed_up));
        self.write([
            id,
            &match (tines.is_cut_off, best.is_cut_off) {
                (false, false) => format!("{speed_up:.2}"),
                (false, true) => format!("≥ {}", number(speed_up)),
                (true, false) => format!("≤ {speed_up:.2}"),
                (true, true) => "unknown".to_owned(),
            },
            &target,
            met,
            unit,
            &format_figure(tines),
            &number(tines.cpu_ms),
            best.name,
            &format_figure(best),
            &number(best.cpu_ms),
            &others.join(", "),
            &format_details(tines, best),
            work,
        ]);
    }

    pub fn summary(&mut self, id: &str, work: &str, target: f64, speed_up: f64) {
        let met = self.verdict(id, Some(speed_up >= target));
        let (speed_up, target) = (format!("{speed_up:.2}"), format!("{target:?}"));
        self.write([id, &speed_up, &target, met, "", "", "", "", "", "", "", "", work]);
    }

    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0 && self.notes.is_empty()
    }

    /// Returns a failure if a row missed its target.
    pub fn finish(self) -> ExitCode {
        if let Some(svg) = self.svg {
            chart::write(svg, &self.speed_ups).expect("the SVG file is writable");
        }
        if !self.missed.is_empty() {
            println!("\nBelow target: {}.", self.missed.join(", "));
        }
        for note in &self.notes {
            println!("\n{note}");
        }
        if self.missed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn verdict(&mut self, id: &str, met: Option<bool>) -> &'static str {
        match met {
            None => "",
            Some(true) => "yes",
            Some(false) => {
                self.missed.push(format!("`{id}`"));
                "NO"
            }
        }
    }

    fn write(&mut self, cells: Cells) {
        if self.rows == 0 {
            print_markdown(COLUMNS.map(|(heading, ..)| heading));
            print_markdown(["---"; COLUMNS.len()]);
        }
        self.rows += 1;
        print_markdown(cells);
        if let Some(csv) = &mut self.csv {
            write_csv(csv, cells).expect("the CSV file is writable");
        }
    }
}

fn print_markdown(cells: Cells) {
    for (cell, (_, width, _)) in cells.iter().zip(COLUMNS) {
        print!("| {:width$} ", cell.replace('|', "\\|"));
    }
    println!("|");
}

fn write_csv(file: &mut File, cells: Cells) -> io::Result<()> {
    let quoted = cells.map(|cell| {
        if cell.contains([',', '"']) {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell.to_owned()
        }
    });
    writeln!(file, "{}", quoted.join(","))
}

fn describe(score: &Score) -> String {
    let text = format!("{} {}", score.name, format_figure(score));
    if score.counts { text } else { format!("({text})") }
}

fn format_figure(score: &Score) -> String {
    format!("{}{}", if score.is_cut_off { "≥ " } else { "" }, number(score.figure))
}

/// Formats each detail of `tines`, with the value of `peer` in parentheses.
fn format_details(tines: &Score, peer: &Score) -> String {
    let format_value =
        |value: f64| if value.fract() == 0.0 { value.to_string() } else { number(value) };
    let details = tines.details.iter().map(|&(name, value)| {
        format!("{name} {} ({})", format_value(value), format_value(peer.get_detail(name)))
    });
    details.collect::<Vec<_>>().join(", ")
}

/// At least three significant digits.
fn number(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
