//! `tines::tower`.

use std::convert::Infallible;
use std::future::pending;
use std::io::Write;

use axum::routing::get;
use tines::tower::SpawnLayer;
use tines::{Handle, block_on_managed, is_cancelled, join};
use tower::{Layer, ServiceExt, service_fn};

use crate::common::*;

#[test]
fn inner_future_runs_on_the_pool_and_returns_its_result() {
    watchdog(|| {
        let pool = builder(2).thread_name("handlers").build().unwrap();
        let inner = service_fn(async |fails| if fails { Err(7) } else { Ok(thread_name()) });
        for layer in [SpawnLayer::new(pool.handle()), pool.install(SpawnLayer::current)] {
            assert!(wait(layer.layer(inner).oneshot(false)).unwrap().starts_with("handlers-"));
            assert_eq!(wait(layer.layer(inner).oneshot(true)), Err(7));
        }
    });
}

fn call_panicking_service(pool: Handle) -> Box<dyn std::any::Any + Send> {
    let inner = service_fn(async |()| {
        panic_with_label("handler");
        Ok::<(), Infallible>(())
    });
    panic_of(|| wait(SpawnLayer::new(pool).layer(inner).oneshot(())))
}

#[test]
fn handler_panic_resumes_in_the_caller() {
    each_pool(|pool| assert_eq!(label_of(call_panicking_service(pool.handle())), "handler"));
}

#[test]
fn request_after_shutdown_panics_with_the_cause() {
    watchdog(|| {
        let stopped = build_pool(1).handle();
        let message = call_panicking_service(stopped).downcast::<&str>().unwrap();
        assert!(message.contains("shut down"), "{message}");
    });
}

#[test]
fn client_disconnect_cancels_the_whole_tree() {
    each_pool(|pool| {
        let (started, drops) = (Counter::new(), Counter::new());
        let handler = {
            let (started, drops) = (started.clone(), drops.clone());
            move || async move {
                let enter = || (drops.on_drop(), started.increment());
                let suspend = async || {
                    let _guard = enter();
                    pending::<()>().await;
                };
                let block = async || {
                    let _guard = enter();
                    block_on_managed(|| wait_until(is_cancelled));
                };
                join(suspend, block).await;
            }
        };
        let route = get(handler).layer(SpawnLayer::new(pool.handle()));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        runtime.spawn(axum::serve(listener, axum::Router::new().route("/", route)).into_future());

        client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        wait_until(|| started.get() == 2);
        drop(client);
        wait(pool.quiescent());
        assert_eq!(drops.get(), 2);
    });
}

#[test]
#[cfg(feature = "tracing")]
fn inner_future_runs_in_the_span_of_the_call() {
    use tracing::{Instrument, Span, info_span};
    in_own_process(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let inner =
            service_fn(async |()| Span::current().metadata().map(|span| span.name()).ok_or(()));
        let response = SpawnLayer::current().layer(inner).oneshot(());
        assert_eq!(wait(response.instrument(info_span!("request"))), Ok("request"));
    });
}
