//! Times a parallel computation alone, and then beside SQLite queries on the same pool.
//!
//! `cargo run --release --example blocking -- [LIMIT]`
//!
//! There are more clients than workers, and they mostly wait: for the database's write lock, or
//! for the disk. They wait under `block_on_managed`, so spares keep the computation going.

use std::error::Error;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tines::{Handle, block_on_managed, fork_join};

const CLIENTS: u32 = 8;
/// SQLite's lock is not fair, so one client may wait for as long as the others write.
const LOCK_TIMEOUT: Duration = Duration::from_mins(10);
/// Numbers to test without forking again: at most about a millisecond of work.
const LEAF: u32 = 1000;

fn count_primes(numbers: Range<u32>) -> usize {
    let Range { start, end } = numbers;
    if end - start <= LEAF {
        let is_prime = |&n: &u32| n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
        return numbers.filter(is_prime).count();
    }
    let middle = start.midpoint(end);
    let (a, b) = fork_join(|| count_primes(start..middle), || count_primes(middle..end));
    a + b
}

fn time_primes(label: &str, limit: u32) {
    let start = Instant::now();
    let primes = count_primes(0..limit);
    println!("{label}: {primes} primes below {limit} in {:.1?}", start.elapsed());
}

/// Commits one row after another until `stop` is set, and says how many.
async fn client(id: u32, db: Connection, stop: Arc<AtomicBool>) -> rusqlite::Result<usize> {
    let mut written = 0;
    loop {
        // Each call may borrow the connection, which `spawn_blocking` would not allow.
        written += block_on_managed(|| db.execute("INSERT INTO visits VALUES (?1)", [id]))?;
        if stop.load(Ordering::Relaxed) {
            return Ok(written);
        }
        tines::yield_now().await;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let limit = std::env::args().nth(1).map_or(Ok(5_000_000), |text| text.parse());
    let limit = limit.map_err(|error| format!("LIMIT: {error}"))?;
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("visits.db");
    let db = Connection::open(&path)?;
    db.execute("CREATE TABLE visits (client INTEGER)", [])?;

    time_primes("alone", limit);

    let stop = Arc::new(AtomicBool::new(false));
    let mut clients = Vec::new();
    for id in 0..CLIENTS {
        let db = Connection::open(&path)?;
        db.busy_timeout(LOCK_TIMEOUT)?;
        clients.push(tines::spawn(client(id, db, stop.clone())));
    }
    time_primes("beside queries", limit);
    let spares = Handle::global().metrics().spares;
    stop.store(true, Ordering::Relaxed);

    let mut written = 0;
    for client in clients {
        written += tines::block_on(client)??;
    }
    let stored: i64 = db.query_row("SELECT count(*) FROM visits", [], |row| row.get(0))?;
    println!("{CLIENTS} clients wrote {written} rows, and the table holds {stored}");
    println!("spare threads: {spares}");
    Ok(())
}
