//! The same rayon programs over `crates/rayon-core` and over the original core.
//!
//! One process can link only one core, so ours runs in a child: that crate's example `workloads`.

mod programs;

use std::cell::LazyCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::harness::{Bench, Figure, Race, Target};
use crate::pools::THREADS;

/// The name, the work and the target speed-up of each program.
const PROGRAMS: [(&str, &str, f64); 10] = [
    ("small-sum-outside", "5,000 sums of 1,000 integers, from outside the pool", 10.0),
    ("small-sum-inside", "the same, from inside", 3.0),
    ("fib", "fib(30) by `rayon::join`", 2.5),
    ("queens", "10 queens by nested `par_iter`", 2.0),
    ("scope", "`scope` with 10,000 spawns", 1.2),
    ("sum", "sum of 8M integers", 0.95),
    ("collect", "map 8M integers", 0.95),
    ("sort", "`par_sort` of 2M integers", 0.95),
    ("sort-unstable", "`par_sort_unstable` of 2M integers", 0.95),
    ("bridge", "`par_bridge` over 20,000 hashes", 0.95),
];

pub fn rows(bench: &mut Bench) {
    let mut contenders = LazyCell::new(|| {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(THREADS);
        // The checks of other rows may have started the global pool.
        assert!(builder.build_global().is_ok() || rayon::current_num_threads() == THREADS);
        (Server::start(), programs::Runner::new())
    });
    for pool in ["global", "built"] {
        for (name, work, speed_up) in PROGRAMS {
            let program = format!("{pool}/{name}");
            // An outside caller cannot take part in a built pool.
            let target = match &*program {
                "built/small-sum-outside" => Target::None,
                _ => Target::SpeedUp(speed_up),
            };
            bench.row(&format!("rayon-core/{program}"), work, target, || {
                let (server, original) = &mut *contenders;
                Race::new(|clock| {
                    let (result, seconds) = server.run_program(&program);
                    clock.record(seconds * 1e3);
                    result
                })
                .peer("rayon", |clock| {
                    let (result, duration) = original.run_program(&program);
                    clock.record(duration.as_secs_f64() * 1e3);
                    result
                })
                .on(Figure::Lower("ms"))
                .run()
            });
        }
    }
}

struct Server {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Server {
    fn start() -> Self {
        let root = env!("CARGO_MANIFEST_DIR");
        let mut child = Command::new(env!("CARGO"))
            .args(["run", "--quiet", "--release", "--example", "workloads", "--target-dir"])
            .arg(format!("{root}/target"))
            .current_dir(format!("{root}/crates/rayon-core"))
            .env("TINES_PARALLELISM", THREADS.to_string())
            .env_remove("RAYON_NUM_THREADS")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cargo starts in crates/rayon-core");
        Self { replies: BufReader::new(child.stdout.take().expect("stdout is piped")), child }
    }

    /// Returns the program's result and its time in seconds.
    fn run_program(&mut self, program: &str) -> (u64, f64) {
        let (requests, mut reply) =
            (self.child.stdin.as_mut().expect("stdin is piped"), String::new());
        writeln!(requests, "{program}").expect("the example `workloads` is running");
        self.replies.read_line(&mut reply).expect("the reply is text");
        let parse_reply =
            |(result, seconds): (&str, &str)| result.parse().ok().zip(seconds.parse().ok());
        reply.trim().split_once(' ').and_then(parse_reply).expect("the reply is RESULT SECONDS")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This closes its standard input first, which ends it.
        _ = self.child.wait();
    }
}
