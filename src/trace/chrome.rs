//! A trace in Chrome's JSON format.
//!
//! It is written by hand because linking serde_json changes type inference in the user's crate.

use super::Trace;
use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

const PROCESS: u32 = 1;

pub(super) fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let (dropped, summary) = (trace.dropped, quoted(trace.summary()));
    write!(out, r#"{{"otherData":{{"dropped_events":{dropped},"summary":{summary}}},"#)?;
    writeln!(out, r#""displayTimeUnit":"ms","traceEvents":["#)?;
    label(out, "process_name", PROCESS, &trace.name)?;
    // A thread with the id of its process would be taken for the main one.
    for (lane, thread) in trace.lanes.iter().zip(PROCESS + 1..) {
        writeln!(out, ",")?;
        label(out, "thread_name", thread, &lane.name)?;
        for stretch in &lane.stretches {
            let (name, start) = (stretch.state.name(), micros(stretch.start));
            let length = micros(stretch.end - stretch.start);
            writeln!(out, ",")?;
            write!(out, r#"{{"ph":"X","pid":{PROCESS},"tid":{thread},"cat":"tines","#)?;
            write!(out, r#""name":"{name}","ts":{start},"dur":{length}"#)?;
            if let Some(task) = &stretch.task {
                let (id, spawned_at) = (task.id, quoted(task.spawned_at));
                write!(out, r#","args":{{"task_id":{id},"spawned_at":{spawned_at}"#)?;
                if let Some(name) = &task.name {
                    write!(out, r#","task_name":{}"#, quoted(name))?;
                }
                write!(out, "}}")?;
            }
            write!(out, "}}")?;
        }
    }
    writeln!(out, "\n]}}")
}

fn label(out: &mut dyn Write, kind: &str, thread: u32, name: &str) -> io::Result<()> {
    write!(out, r#"{{"ph":"M","pid":{PROCESS},"tid":{thread},"name":"{kind}","#)?;
    write!(out, r#""args":{{"name":{}}}}}"#, quoted(name))
}

fn quoted(text: impl Display) -> String {
    let mut json = String::from('"');
    for character in text.to_string().chars() {
        match character {
            '"' | '\\' => json.extend(['\\', character]),
            '\0'..' ' => json += &format!("\\u{:04x}", u32::from(character)),
            _ => json.push(character),
        }
    }
    json + "\""
}

/// Exact, so that no slice overlaps the next by a rounding error.
fn micros(time: Duration) -> String {
    format!("{}.{:03}", time.as_micros(), time.subsec_nanos() % 1000)
}
