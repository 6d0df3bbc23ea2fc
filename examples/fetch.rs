//! Makes many HTTP requests to a loopback server through `try_map`, on a fixed number of threads.
//!
//! `cargo run --release --example fetch -- [REQUESTS]`
//!
//! The client and the server share a pool without spares. The main thread runs tokio's reactor.

use std::convert::Infallible;
use std::time::Instant;

use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, header};
use hyper_util::rt::TokioIo;
use tines::Handle;
use tokio::net::{TcpListener, TcpStream};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Requests at once, and so connections.
const IN_FLIGHT: usize = 64;

/// Opens a connection, and spawns a server for it that answers `/NUMBER` with the number.
async fn connect(listener: &TcpListener) -> Result<SendRequest<String>> {
    let echo = async |request: Request<_>| {
        Ok::<_, Infallible>(Response::new(request.uri().path().replace('/', "")))
    };
    let client_socket = TokioIo::new(TcpStream::connect(listener.local_addr()?).await?);
    let server_socket = TokioIo::new(listener.accept().await?.0);
    tines::spawn(http1::Builder::new().serve_connection(server_socket, service_fn(echo)));
    let (client, connection) = handshake(client_socket).await?;
    tines::spawn(connection);
    Ok(client)
}

/// Opens `IN_FLIGHT` connections, or as many as the limit on file descriptors allows.
async fn connect_all() -> Result<Vec<SendRequest<String>>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut clients = vec![connect(&listener).await?];
    while clients.len() < IN_FLIGHT {
        match connect(&listener).await {
            Ok(client) => clients.push(client),
            Err(error) => {
                eprintln!("continuing with {} connections: {error}", clients.len());
                break;
            }
        }
    }
    Ok(clients)
}

async fn fetch(client: &mut SendRequest<String>, number: u64) -> Result<u64> {
    let request = Request::get(format!("/{number}")).header(header::HOST, "localhost");
    client.ready().await?;
    let response = client.send_request(request.body(String::new())?).await?;
    Ok(str::from_utf8(&response.collect().await?.to_bytes())?.parse()?)
}

/// The answers are in order. The first error would stop the requests that remain.
async fn fetch_all(clients: Vec<SendRequest<String>>, requests: u64) -> Result<Vec<u64>> {
    let limit = clients.len();
    let idle = std::sync::Mutex::new(clients);
    tines::try_map(0..requests, limit, async |number| {
        let mut client = idle.lock().unwrap().pop().expect("the limit leaves one for each request");
        let answer = fetch(&mut client, number).await;
        idle.lock().unwrap().push(client);
        answer
    })
    .await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let requests = std::env::args().nth(1).map_or(Ok(100_000), |text| text.parse());
    let requests = requests.map_err(|error| format!("REQUESTS: {error}"))?;
    tines::Pool::builder().max_spares(0).build_global()?;

    let clients = connect_all().await?;
    let connection_count = clients.len();

    let start = Instant::now();
    let answers = tines::spawn(fetch_all(clients, requests)).await??;
    let (elapsed, threads) = (start.elapsed(), Handle::global().metrics().threads);
    let right = answers.iter().zip(0..).filter(|&(&answer, number)| answer == number).count();
    println!("{right} of {requests} answers right in {elapsed:.1?}, {connection_count} at a time");
    println!("pool threads: {threads}");
    Ok(())
}
