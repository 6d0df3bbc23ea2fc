//! Ends the run if a contender hangs, and names it.

use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};
use std::{process, thread};

/// Several times the longest round of any row.
const TIMEOUT: Duration = Duration::from_secs(90);

static CURRENT_ROUND: Mutex<Option<(&str, Instant)>> = Mutex::new(None);

/// Runs `round`, which belongs to `contender`.
pub(super) fn run_watched<T>(contender: &'static str, round: impl FnOnce() -> T) -> T {
    static START: Once = Once::new();
    START.call_once(|| drop(thread::spawn(check_rounds)));
    *CURRENT_ROUND.lock().unwrap() = Some((contender, Instant::now()));
    let result = round();
    *CURRENT_ROUND.lock().unwrap() = None;
    result
}

fn check_rounds() {
    loop {
        thread::sleep(TIMEOUT / 9);
        if let Some((contender, start)) = *CURRENT_ROUND.lock().unwrap()
            && start.elapsed() > TIMEOUT
        {
            eprintln!("a round of {contender} in the next row has not returned in {TIMEOUT:?}");
            process::exit(3);
        }
    }
}
