//! The example `service`, run as a process and queried over loopback.

use std::process::Command;

use crate::common::*;
use crate::example::executable;
use crate::server::Server;

/// A request that computes for hours unless it is cancelled.
const ENDLESS_PATH: &str = "/primes/4000000000";
const LONG_TIMEOUT_MS: &str = "600000";

/// Sends a GET request, or a POST request if there is a `body`. Returns the status and the body.
fn send_request(server: &Server, path: &str, body: Option<&str>) -> (u16, String) {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let (client, url) = (config.build().new_agent(), format!("{}{path}", server.url));
    let response = match body {
        Some(body) => client.post(url).send(body),
        None => client.get(url).call(),
    };
    let mut response = response.unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

#[test]
fn service_answers_concurrent_clients_on_every_route() {
    let service = executable("service");
    run_cases(["1", "2", "8"], move |parallelism| {
        let mut command = Command::new(service);
        let server = Server::start(command.env("TINES_PARALLELISM", parallelism), LONG_TIMEOUT_MS);
        let check_routes = || {
            for (path, body, expected) in [
                ("/health", None, "ok\n"),
                ("/primes/0", None, "0\n"),
                ("/primes/100000", None, "9592\n"),
                ("/primes", Some("1 2 9\n97 4294967291"), "2 97 4294967291\n"),
                ("/primes", Some(""), "\n"),
                ("/users/42", None, "user-42\n"),
            ] {
                assert_eq!(send_request(&server, path, body), (200, expected.into()), "{path}");
            }
            for (path, body, expected_status) in [
                ("/users/10001", None, 404),
                ("/users/alice", None, 400),
                ("/primes/-1", None, 400),
                ("/primes", Some("2 three"), 400),
                ("/health", Some(""), 405),
                ("/", None, 404),
            ] {
                assert_eq!(send_request(&server, path, body).0, expected_status, "{path}");
            }
        };
        std::thread::scope(|clients| (0..4).for_each(|_| drop(clients.spawn(check_routes))));
    });
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    fn connect(server: &Server) -> TcpStream {
        TcpStream::connect(server.url.trim_start_matches("http://")).unwrap()
    }

    fn send_sigterm(server: &Server) {
        let script = format!("kill -TERM {}", server.process.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// The exit status is 0 only if the pool's shutdown finds no task that still computes.
    #[test]
    fn timeout_cancels_the_computation() {
        let service = executable("service");
        watchdog(move || {
            let mut server = Server::start(&mut Command::new(service), "50");
            assert_eq!(send_request(&server, ENDLESS_PATH, None).0, 503);
            send_sigterm(&server);
            assert!(server.process.wait().unwrap().success());
        });
    }

    #[test]
    fn sigterm_lets_a_request_in_progress_finish() {
        let service = executable("service");
        watchdog(move || {
            let mut server = Server::start(&mut Command::new(service), LONG_TIMEOUT_MS);
            let mut socket = connect(&server);
            let head = "POST /primes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3\r\n";
            write!(socket, "{head}Expect: 100-continue\r\n\r\n").unwrap();
            // The server sends this when the handler starts to read the body.
            let mut interim = *b"HTTP/1.1 100 Continue\r\n\r\n";
            socket.read_exact(&mut interim).unwrap();
            send_sigterm(&server);
            socket.write_all(b"4 5").unwrap();
            let response = std::io::read_to_string(socket).unwrap();
            assert!(response.starts_with("HTTP/1.1 200") && response.ends_with("\n5\n"));
            assert!(server.process.wait().unwrap().success());
        });
    }

    #[test]
    fn service_accepts_again_after_emfile() {
        const DESCRIPTOR_LIMIT: usize = 32;
        let mut command =
            crate::process::limit_descriptors(&executable("service"), DESCRIPTOR_LIMIT);
        watchdog(move || {
            let server = Server::start(&mut command, LONG_TIMEOUT_MS);
            let sockets: Vec<_> = (0..2 * DESCRIPTOR_LIMIT).map(|_| connect(&server)).collect();
            let last_descriptor =
                format!("/proc/{}/fd/{}", server.process.id(), DESCRIPTOR_LIMIT - 1);
            wait_until(|| std::fs::read_link(&last_descriptor).is_ok());
            drop(sockets);
            assert_eq!(send_request(&server, "/primes/100", None), (200, "25\n".into()));
        });
    }
}
