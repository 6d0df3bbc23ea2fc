//! The command line, the socket and the signals of the service.

use std::error::Error;
use std::io;
use std::time::Duration;

use tokio::net::TcpListener;

/// Returns `PORT` and `TIMEOUT_MS`, whose defaults are 3000 and 10 seconds.
pub fn parse_arguments() -> Result<(u16, Duration), String> {
    let mut arguments = std::env::args().skip(1);
    let port = arguments.next().map_or(Ok(3000), |text| text.parse());
    let timeout = arguments.next().map_or(Ok(10_000), |text| text.parse());
    Ok((
        port.map_err(|error| format!("PORT: {error}"))?,
        Duration::from_millis(timeout.map_err(|error| format!("TIMEOUT_MS: {error}"))?),
    ))
}

/// Listens on loopback, and prints the URL.
pub async fn bind_port(port: u16) -> Result<TcpListener, Box<dyn Error>> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let listener = listener.map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(listener)
}

/// Installs the signal handlers now, and returns a future that resolves at Ctrl-C or SIGTERM.
#[cfg(unix)]
pub fn listen_for_shutdown() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Installs the signal handler now, and returns a future that resolves at Ctrl-C.
#[cfg(windows)]
pub fn listen_for_shutdown() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
