//! Middleware that runs the requests of a tower service on a pool. Needs the feature `tower`.
//!
//! ```
//! use axum::{Router, routing::post};
//! use tines::tower::SpawnLayer;
//!
//! async fn sort_lines(text: String) -> String {
//!     let mut lines: Vec<_> = text.lines().collect();
//!     tines::par::sort(&mut lines);
//!     lines.join("\n")
//! }
//!
//! let app: Router = Router::new().route("/sort", post(sort_lines).layer(SpawnLayer::current()));
//! ```

use crate::{Handle, JoinHandle};
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tower_layer::Layer;
use tower_service::Service;

/// Runs each future of the inner service as a task, so that it may compute and block.
///
/// Dropping the response future aborts the task and all its joins. A server does that when the
/// client disconnects, and an outer timeout layer does it at its deadline.
///
/// The inner service's `poll_ready` and `call` run on the caller. With the feature `tracing`, the
/// task runs in the span that is current during `call`.
#[derive(Clone, Debug)]
pub struct SpawnLayer {
    pool: Handle,
}

impl SpawnLayer {
    /// For the pool of `handle`.
    pub fn new(handle: Handle) -> Self {
        Self { pool: handle }
    }

    /// For the pool that runs the caller, or else the global pool.
    pub fn current() -> Self {
        Self::new(Handle::current())
    }
}

impl<S> Layer<S> for SpawnLayer {
    type Service = SpawnService<S>;

    fn layer(&self, inner: S) -> SpawnService<S> {
        SpawnService { inner, pool: self.pool.clone() }
    }
}

/// The service that [`SpawnLayer`] makes.
#[derive(Clone, Debug)]
pub struct SpawnService<S> {
    inner: S,
    pool: Handle,
}

impl<S, Request> Service<Request> for SpawnService<S>
where
    S: Service<Request, Future: Send + 'static, Response: Send + 'static, Error: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let future = self.inner.call(request);
        #[cfg(feature = "tracing")]
        let future = tracing::Instrument::in_current_span(future);
        ResponseFuture { task: self.pool.spawn(future).abort_on_drop() }
    }
}

/// The future of [`SpawnService`]. Dropping it aborts the request's task.
///
/// # Panics
/// A panic of the inner future resumes here, where an outer layer can catch it. Polling also panics
/// if the pool has shut down, since the inner service's error type cannot express that.
#[derive(Debug)]
#[must_use = "dropping the future aborts the request"]
pub struct ResponseFuture<T> {
    task: JoinHandle<T>,
}

impl<T> Future for ResponseFuture<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        match ready!(Pin::new(&mut self.task).poll(cx)) {
            Ok(output) => Poll::Ready(output),
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            Err(_) => panic!("the pool of a SpawnLayer shut down before the request completed"),
        }
    }
}
