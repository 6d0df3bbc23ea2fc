//! Records a pool that computes and blocks, and draws what each thread did.
//!
//! `cargo run --release --features trace --example timeline -- [timeline.svg]`
//!
//! Beside the picture it writes a `.json` file of the same name, which Perfetto opens.

use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::Duration;

use tines::{Pool, block_on_managed, fork_join};

/// Stands for a read from a slow disk.
const READ: Duration = Duration::from_millis(9);

fn fib(n: u32) -> u64 {
    if n < 2 { n.into() } else { fib(n - 1) + fib(n - 2) }
}

/// The right side is the larger, so the joiner finishes first and helps its thief.
fn lopsided(n: u32) -> u64 {
    if n < 25 {
        return fib(black_box(n));
    }
    let (a, b) = fork_join(|| lopsided(n - 2), || lopsided(n - 1));
    a + b
}

fn read_and_compute(n: u32) -> u64 {
    block_on_managed(|| std::thread::sleep(READ));
    lopsided(n)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(std::env::args_os().nth(1).unwrap_or("timeline.svg".into()));
    let pool = Pool::builder().parallelism(2).build()?;
    let recording = pool.record();
    pool.block_on(async {
        // One tree on two threads; then tasks that block, and spares that stand in for them.
        lopsided(34);
        let readers = [31, 32, 31].map(|n| tines::spawn(async move { read_and_compute(n) }));
        tines::spawn(async { lopsided(33) }).await?;
        futures::future::try_join_all(readers).await
    })?;
    let trace = recording.finish();

    let create =
        |path: PathBuf| File::create(&path).map_err(|e| format!("{}: {e}", path.display()));
    trace.write_chrome_json(create(path.with_extension("json"))?)?;
    trace.write_svg(create(path)?)?;
    println!("{}", trace.summary());
    Ok(())
}
