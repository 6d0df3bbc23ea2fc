//! Draws the speed-ups of a run: a lane for each area, and a dot for each row.

use std::io::{self, Write};

const LEFT: f64 = 90.0;
const PLOT_WIDTH: f64 = 720.0;
const TOP: f64 = 56.0;
const LANE_HEIGHT: f64 = 26.0;
/// The axis, in doublings. Rows beyond it are drawn at its ends.
const SLOWEST: i32 = -2;
const FASTEST: i32 = 5;
const AHEAD: &str = "#0072b2";
const BEHIND: &str = "#d55e00";

fn x_of(speed_up: f64) -> f64 {
    let doublings = speed_up.log2().clamp(SLOWEST.into(), FASTEST.into());
    LEFT + PLOT_WIDTH * (doublings - f64::from(SLOWEST)) / f64::from(FASTEST - SLOWEST)
}

/// `rows` are ids and speed-ups. An id begins with its area, and needs no escaping.
pub fn write(mut svg: impl Write, rows: &[(String, f64)]) -> io::Result<()> {
    let area_of = |id: &str| id.split('/').next().unwrap_or_default().to_owned();
    let mut areas = Vec::new();
    for area in rows.iter().map(|(id, _)| area_of(id)) {
        if !areas.contains(&area) {
            areas.push(area);
        }
    }
    let bottom = TOP + LANE_HEIGHT * areas.len() as f64;
    let (width, height) = (LEFT + PLOT_WIDTH + 30.0, bottom + 10.0);
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="{LEFT}" y="20">Speed-up of tines over the best peer, a dot for each row: <tspan fill="{BEHIND}">behind</tspan> or <tspan fill="{AHEAD}">ahead</tspan></text>"#
    )?;
    for doublings in SLOWEST..=FASTEST {
        let speed_up = 2f64.powi(doublings);
        let (x, y) = (x_of(speed_up), TOP - 8.0);
        let stroke = if doublings == 0 { "black" } else { "lightgray" };
        let more = match doublings {
            SLOWEST => "≤ ",
            FASTEST => "≥ ",
            _ => "",
        };
        writeln!(svg, r#"<path d="M{x:.1} {TOP}V{bottom}" stroke="{stroke}"/>"#)?;
        writeln!(svg, r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{more}{speed_up}×</text>"#)?;
    }
    for (lane, area) in areas.iter().enumerate() {
        let y = TOP + LANE_HEIGHT * (lane as f64 + 0.5);
        writeln!(svg, r#"<text x="10" y="{}">{area}</text>"#, y + 4.0)?;
        for (id, speed_up) in rows.iter().filter(|(id, _)| area_of(id) == *area) {
            let (x, fill) = (x_of(*speed_up), if *speed_up < 1.0 { BEHIND } else { AHEAD });
            writeln!(
                svg,
                r#"<circle cx="{x:.1}" cy="{y}" r="5" fill="{fill}" opacity=".6"><title>{id}: {speed_up:.2}</title></circle>"#
            )?;
        }
    }
    writeln!(svg, "</svg>")
}
