//! The `checksum` example against `b3sum`, as whole processes on cached files.

use std::path::Path;
use std::process::Command;

use crate::harness::{Bench, Clock, Outcome, Race, Target};
use crate::pools::THREADS;
use crate::{example, files};

pub fn rows(bench: &mut Bench) {
    let (small, large) = ("checksum/small", "checksum/large");
    if !bench.picks(small) && !bench.picks(large) {
        return;
    }
    if cfg!(not(unix)) || Command::new("b3sum").arg("--version").output().is_err() {
        let reason = "it needs a Unix shell and b3sum (`cargo install b3sum`)";
        bench.skip(small, reason);
        bench.skip(large, reason);
        return;
    }
    let work = "`checksum` of 10,000 small files, against `find -print0 | xargs -0 b3sum`";
    bench.row(small, work, Target::SpeedUp(1.3), || {
        let mut pipeline = Command::new("sh");
        pipeline.args(["-c", "find . -type f -print0 | xargs -0 b3sum"]);
        race(files::small(50).path(), pipeline)
    });
    bench.row(large, "`checksum` of one cached file of 1 GiB", Target::SpeedUp(0.8), || {
        let mut b3sum = Command::new("b3sum");
        b3sum.arg("./large.bin");
        race(files::large().path(), b3sum)
    });
}

fn race(directory: &Path, mut b3sum: Command) -> Outcome {
    let mut checksum = Command::new(example::executable("checksum"));
    checksum.current_dir(directory).env("TINES_PARALLELISM", THREADS.to_string());
    b3sum.current_dir(directory).env("RAYON_NUM_THREADS", THREADS.to_string());
    Race::new(|clock| sorted_lines(&mut checksum, clock))
        .peer("b3sum", |clock| sorted_lines(&mut b3sum, clock))
        .run()
}

fn sorted_lines(command: &mut Command, clock: &mut Clock) -> Vec<String> {
    let output = clock.time(|| command.output()).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}
