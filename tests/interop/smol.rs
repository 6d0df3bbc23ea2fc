//! The crates of smol and futures work unchanged.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use async_io::{Async, Timer};
use futures::channel::{mpsc, oneshot};
use futures::task::{Spawn, SpawnExt};
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use tines::join;

use crate::common::*;

#[test]
fn async_io_timers_and_sockets_work_in_children() {
    each_pool(|pool| {
        let received = spawn_and_wait(&pool, async {
            let listener = Async::<TcpListener>::bind(([127, 0, 0, 1], 0))?;
            let address = listener.get_ref().local_addr()?;
            let mut text = String::new();
            let serve = async || listener.accept().await?.0.read_to_string(&mut text).await;
            let send = async || {
                Timer::after(Duration::from_millis(1)).await;
                Async::<TcpStream>::connect(address).await?.write_all(b"hello").await
            };
            let (served, sent) = join(serve, send).await;
            served.and(sent).map(|()| text)
        });
        assert_eq!(received.unwrap(), "hello");
    });
}

#[test]
fn channels_carry_every_message_between_siblings() {
    each_pool(|pool| {
        let (first, from_first) = async_channel::bounded(1);
        let (second, from_second) = mpsc::channel(1);
        let (last, from_last) = oneshot::channel();
        let produce = async move {
            for number in 0..1000u32 {
                first.send(number).await.unwrap();
            }
        };
        let forward = from_first.map(Ok).forward(second);
        let consume = async move { last.send(from_second.collect::<Vec<_>>().await) };
        pool.spawn(join(produce, join(forward, consume)));
        assert_eq!(wait(from_last).unwrap(), Vec::from_iter(0..1000));
    });
}

#[test]
fn an_async_lock_excludes_across_suspensions_and_joins() {
    each_pool(|pool| {
        let total = async_lock::Mutex::new(0);
        let add = async || {
            for _ in 0..100 {
                let mut total = total.lock().await;
                let before = *total;
                tines::yield_now().await;
                *total = before + async_tree(4, &|| ()).await;
            }
        };
        pool.block_on(join(add, add));
        assert_eq!(total.into_inner(), 800);
    });
}

#[test]
fn a_handle_is_a_futures_spawner_until_its_pool_stops() {
    watchdog(|| {
        let pool = builder(1).thread_name("generic").build().unwrap();
        let handle = pool.handle();
        let spawner: &dyn Spawn = &handle;
        assert!(spawner.status().is_ok());
        assert_eq!(wait(spawner.spawn_with_handle(async { thread_name() }).unwrap()), "generic-0");
        drop(pool);
        assert!(spawner.status().unwrap_err().is_shutdown());
        assert!(spawner.spawn(async {}).unwrap_err().is_shutdown());
    });
}
