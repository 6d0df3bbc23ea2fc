//! An axum service whose connections stay on tokio, and whose computation and SQLite queries run on
//! one pool.
//!
//! `cargo run --release --features macros,tower --example service -- [PORT] [TIMEOUT_MS]`
//!
//! | Request | Response |
//! |---|---|
//! | `GET /health` | `ok` |
//! | `GET /primes/LIMIT` | the number of primes below `LIMIT` |
//! | `POST /primes` | the primes among the numbers in the body |
//! | `GET /users/ID` | a name from the database |
//!
//! A timeout or a disconnected client cancels the request's computation. Ctrl-C or SIGTERM stops
//! the server after the requests in progress.

#[path = "service/database.rs"]
mod database;
#[path = "service/primes.rs"]
mod primes;
#[path = "service/startup.rs"]
mod startup;

use std::error::Error;
use std::num::ParseIntError;
use std::ops::Range;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use database::Database;
use tines::tower::SpawnLayer;
use tines::{Pool, block_on_managed, join, par};
use tower_http::timeout::TimeoutLayer;

/// At each join, a long request can yield to a short one, and can be cancelled.
#[tines::recursive]
async fn count_primes(numbers: Range<u32>) -> usize {
    let Some((low, high)) = primes::split_range(&numbers) else {
        return primes::count_serially(numbers);
    };
    let (low, high) = join(count_primes(low), count_primes(high)).await;
    low + high
}

async fn get_prime_count(Path(limit): Path<u32>) -> String {
    format!("{}\n", count_primes(0..limit).await)
}

/// The parallel parts borrow the request's body.
async fn filter_primes(body: String) -> Result<String, (StatusCode, String)> {
    let words: Vec<&str> = body.split_whitespace().collect();
    let numbers: Result<Vec<u32>, ParseIntError> = words.iter().map(|word| word.parse()).collect();
    let numbers = numbers.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    let primes = par::collect((&words[..], &numbers[..]), |part| {
        part.filter(|&(_, &number)| primes::is_prime(number)).map(|(word, _)| *word)
    });
    Ok(primes.join(" ") + "\n")
}

async fn get_user(
    State(database): State<Arc<Database>>,
    Path(id): Path<u32>,
) -> Result<String, StatusCode> {
    block_on_managed(|| database.get_user_name(id))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (port, timeout) = startup::parse_arguments()?;
    let pool = Pool::builder().build()?;
    let app = Router::new()
        .route("/primes/{limit}", get(get_prime_count))
        .route("/primes", post(filter_primes))
        .route("/users/{id}", get(get_user))
        // The routes above run on the pool, and those below on tokio.
        .route_layer(SpawnLayer::new(pool.handle()))
        .route("/health", get(async || "ok\n"))
        .layer(TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, timeout))
        .with_state(Arc::new(Database::create()?));

    let shutdown_signal = startup::listen_for_shutdown()?;
    // `axum::serve` retries after `accept` fails, as it does when file descriptors run out.
    axum::serve(startup::bind_port(port).await?, app)
        .with_graceful_shutdown(shutdown_signal)
        .await?;
    Ok(pool.shutdown(std::time::Duration::from_secs(30))?)
}
