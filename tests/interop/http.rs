//! hyper on the pool's executor and timer.

use std::convert::Infallible;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tines::hyper::{Executor, Timer};

use crate::common::*;

/// Both ends of a connection that needs no reactor.
fn pipe() -> [TokioIo<tokio::io::DuplexStream>; 2] {
    <[_; 2]>::from(tokio::io::duplex(4096)).map(TokioIo::new)
}

#[test]
fn the_streams_of_http2_are_concurrent_tasks_of_the_pool() {
    const STREAMS: usize = 10;
    run_cases(PARALLELISMS, |parallelism| {
        let pool = builder(parallelism).thread_name("web").build().unwrap();
        let [near, far] = pipe();
        let all_arrived = std::sync::Arc::new(async_lock::Barrier::new(STREAMS));
        let service = service_fn(move |_| {
            let all_arrived = all_arrived.clone();
            async move {
                all_arrived.wait().await;
                Ok::<_, Infallible>(Response::new(thread_name()))
            }
        });
        let server = http2::Builder::new(Executor::new(pool.handle()));
        pool.spawn(server.serve_connection(far, service));

        let bodies = pool.block_on(async {
            let handshake = hyper::client::conn::http2::handshake(Executor::current(), near);
            let (mut client, connection) = handshake.await.unwrap();
            tines::spawn(connection);
            let request = || Request::get("http://pipe/").body(String::new()).unwrap();
            let responses = [(); STREAMS].map(|()| client.send_request(request()));
            let bodies = responses.map(async |response| response.await?.collect().await);
            futures::future::try_join_all(bodies).await.unwrap()
        });
        assert!(bodies.into_iter().all(|body| body.to_bytes().starts_with(b"web-")));
    });
}

#[test]
fn the_timer_ends_a_connection_that_sends_no_header() {
    watchdog(|| {
        let [_silent, far] = pipe();
        let service = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
        let mut server = http1::Builder::new();
        server.timer(Timer).header_read_timeout(Duration::from_millis(5));
        assert!(
            spawn_and_wait(&build_pool(1), server.serve_connection(far, service))
                .unwrap_err()
                .is_timeout()
        );
    });
}
