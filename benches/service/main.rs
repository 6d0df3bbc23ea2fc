//! Loads the example `service` and its twin with wrk, alternately, and prints the medians.
//!
//! `cargo bench --features macros,tower --bench service -- [--rounds N] [--seconds N] [SCENARIO..]`

#[path = "../../tests/support/example.rs"]
mod example;
#[path = "../../tests/support/server.rs"]
mod server;
mod twin;

use std::error::Error;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use server::Server;

/// If this environment variable is set, the process is the twin server.
const TWIN_VARIABLE: &str = "TINES_BENCH_TWIN";
/// Long enough that neither server ever gives up on a request.
const TIMEOUT_MS: &str = "60000";

/// A path, and the number of connections that request it in a closed loop.
type Load = (&'static str, u32);

const HEALTH: &str = "/health";
const SHORT: &str = "/primes/5000";
const LONG: &str = "/primes/1000000";
const QUERY: &str = "/users/4711";

/// The loads of a scenario run at the same time.
const SCENARIOS: [(&str, &[Load]); 6] = [
    ("health", &[(HEALTH, 64)]),
    ("query", &[(QUERY, 64)]),
    ("short", &[(SHORT, 64)]),
    ("long", &[(LONG, 4)]),
    ("health-beside-long", &[(LONG, 4), (HEALTH, 1)]),
    ("short-behind-long", &[(LONG, 4), (SHORT, 1)]),
];

/// Requests a second, the median and 99th percentile in milliseconds, and the server's threads.
type Figures = [f64; 4];

fn start_wrk(server: &Server, (path, connections): Load, seconds: u32) -> Child {
    Command::new("wrk")
        .args(["--latency", "--timeout", "30s", "-t1"])
        .args([
            format!("-c{connections}"),
            format!("-d{seconds}s"),
            format!("{}{path}", server.url),
        ])
        .stdout(Stdio::piped())
        .spawn()
        .expect("wrk is installed")
}

fn find_field<'a>(report: &'a str, label: &str) -> Option<&'a str> {
    report.lines().find_map(|line| line.trim().strip_prefix(label)).map(str::trim)
}

fn parse_millis(text: &str) -> Option<f64> {
    let units = [("us", 1e-3), ("ms", 1.0), ("s", 1e3)];
    units
        .iter()
        .find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale))
}

/// NaN where there is no `/proc`.
fn count_threads(server: &Server) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.id()));
    status.ok().and_then(|text| find_field(&text, "Threads:")?.parse().ok()).unwrap_or(f64::NAN)
}

fn measure_server(is_twin: bool, loads: &[Load], seconds: u32) -> Vec<Figures> {
    let program =
        if is_twin { env::current_exe().unwrap() } else { example::executable("service") };
    let server = Server::start(Command::new(program).env(TWIN_VARIABLE, "1"), TIMEOUT_MS);
    let clients: Vec<_> = loads.iter().map(|&load| start_wrk(&server, load, seconds)).collect();
    let read_figures = |client: Child| {
        let report = String::from_utf8(client.wait_with_output().unwrap().stdout).unwrap();
        assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
        let rate = find_field(&report, "Requests/sec:").and_then(|text| text.parse().ok());
        let [median, tail] =
            ["50%", "99%"].map(|label| find_field(&report, label).and_then(parse_millis));
        [rate, median, tail, Some(count_threads(&server))].map(|figure| figure.expect(&report))
    };
    clients.into_iter().map(read_figures).collect()
}

fn run_scenario(scenario: &str, loads: &[Load], rounds: u32, seconds: u32) {
    let mut runs = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        for is_twin in [round % 2 == 1, round % 2 == 0] {
            runs[usize::from(is_twin)].push(measure_server(is_twin, loads, seconds));
        }
    }
    for (load_index, (path, connections)) in loads.iter().enumerate() {
        let [ours, twin]: [Figures; 2] = runs.each_ref().map(|runs| {
            std::array::from_fn(|figure| {
                let mut values: Vec<f64> = runs.iter().map(|run| run[load_index][figure]).collect();
                values.sort_by(f64::total_cmp);
                values[values.len() / 2]
            })
        });
        print!("| {scenario} | {connections} × `{path}` | {:.2}× ", ours[0] / twin[0]);
        for (figure, precision) in [0, 2, 2, 0].into_iter().enumerate() {
            print!("| {:.precision$} / {:.precision$} ", ours[figure], twin[figure]);
        }
        println!("|");
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    if env::var_os(TWIN_VARIABLE).is_some() {
        return twin::main();
    }
    let (mut rounds, mut seconds, mut filters) = (3, 2, Vec::new());
    let mut arguments = env::args().skip(1);
    // `cargo test --all-targets` runs this too, and does not pass `--bench`.
    let mut is_bench = false;
    while let Some(argument) = arguments.next() {
        let mut parse_number = || {
            let number = arguments.next().and_then(|text| text.parse().ok());
            number.filter(|&number: &u32| number > 0).ok_or(format!("{argument} needs a number"))
        };
        match argument.as_str() {
            "--bench" => is_bench = true,
            "--rounds" => rounds = parse_number()?,
            "--seconds" => seconds = parse_number()?,
            _ => filters.push(argument),
        }
    }
    let is_selected =
        |name: &str| filters.is_empty() || filters.iter().any(|filter| filter == name);
    let scenarios: Vec<_> = SCENARIOS.into_iter().filter(|(name, _)| is_selected(name)).collect();
    if !is_bench || scenarios.is_empty() {
        println!("scenarios: {}", SCENARIOS.map(|(name, _)| name).join(" "));
        return Ok(());
    }
    println!("Each pair is tines / tokio + rayon + `spawn_blocking`.\n");
    println!("| Scenario | Load | Throughput | Requests/s | Median, ms | 99%, ms | Threads |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    for (scenario, loads) in scenarios {
        run_scenario(scenario, loads, rounds, seconds);
    }
    Ok(())
}
