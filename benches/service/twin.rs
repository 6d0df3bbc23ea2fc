//! The measured routes of the example `service` on tokio, rayon and `spawn_blocking`, each with its
//! default settings.

#[path = "../../examples/service/database.rs"]
mod database;
#[path = "../../examples/service/primes.rs"]
mod primes;
#[path = "../../examples/service/startup.rs"]
mod startup;

use std::error::Error;
use std::ops::Range;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use database::Database;
use tokio::sync::oneshot;
use tower_http::timeout::TimeoutLayer;

fn count_primes(numbers: Range<u32>) -> usize {
    let Some((low, high)) = primes::split_range(&numbers) else {
        return primes::count_serially(numbers);
    };
    let (low, high) = rayon::join(|| count_primes(low), || count_primes(high));
    low + high
}

async fn get_prime_count(Path(limit): Path<u32>) -> Result<String, StatusCode> {
    let (sender, receiver) = oneshot::channel();
    rayon::spawn(move || _ = sender.send(format!("{}\n", count_primes(0..limit))));
    receiver.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn get_user(
    State(database): State<Arc<Database>>,
    Path(id): Path<u32>,
) -> Result<String, StatusCode> {
    let query = tokio::task::spawn_blocking(move || database.get_user_name(id));
    query.await.unwrap_or(Err(StatusCode::INTERNAL_SERVER_ERROR))
}

#[tokio::main]
pub async fn main() -> Result<(), Box<dyn Error>> {
    let (port, timeout) = startup::parse_arguments()?;
    let app = Router::new()
        .route("/primes/{limit}", get(get_prime_count))
        .route("/users/{id}", get(get_user))
        .route("/health", get(async || "ok\n"))
        .layer(TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, timeout))
        .with_state(Arc::new(Database::create()?));
    let shutdown_signal = startup::listen_for_shutdown()?;
    let server = axum::serve(startup::bind_port(port).await?, app);
    Ok(server.with_graceful_shutdown(shutdown_signal).await?)
}
