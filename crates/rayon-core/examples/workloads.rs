//! Runs the rayon programs of the `rayon-core` benchmark rows over this crate, on request.
//!
//! Each line of standard input names a program. The reply is its result and its time in seconds.

#[path = "../../../benches/peers/rayon_core/programs.rs"]
mod programs;
#[path = "../../../benches/peers/queens.rs"]
mod queens;

use std::io;

fn main() -> io::Result<()> {
    let runner = programs::Runner::new();
    for name in io::stdin().lines() {
        let (result, duration) = runner.run_program(&name?);
        println!("{result} {}", duration.as_secs_f64());
    }
    Ok(())
}
