//! Tasks that wait for each other through a bounded channel or a lock.
//!
//! Each function spawns its tasks at once, and returns a future that checks their result. The tasks
//! also finish if that future is dropped.

use std::sync::Arc;
use std::time::Duration;

use async_io::Timer;
use futures::StreamExt;
use futures::future::join_all;
use tines::{block_on_managed, spawn, spawn_blocking};

const MESSAGE_COUNT: usize = 8;

/// Spawns a producer that sends more messages than `capacity`. The future receives them.
pub fn start_producer(
    capacity: usize,
    is_blocking: bool,
) -> impl Future<Output = Result<(), String>> {
    let (sender, receiver) = async_channel::bounded(capacity);
    if is_blocking {
        spawn_blocking(move || {
            (0..MESSAGE_COUNT).try_for_each(|index| sender.send_blocking(index))
        });
    } else {
        spawn(async move {
            for index in 0..MESSAGE_COUNT {
                _ = sender.send(index).await;
            }
        });
    }
    async move {
        let received: Vec<_> = receiver.collect().await;
        match received.iter().copied().eq(0..MESSAGE_COUNT) {
            true => Ok(()),
            false => Err(format!("received {received:?} instead of 0..{MESSAGE_COUNT}")),
        }
    }
}

/// Spawns `task_count` tasks that all wait for one lock at once, and then each hold it for
/// `hold_time`. The future awaits them.
pub fn start_lock_contenders(
    task_count: usize,
    is_blocking: bool,
    hold_time: Duration,
) -> impl Future<Output = Result<(), String>> {
    let mutex = Arc::new(async_lock::Mutex::new(0));
    let first_guard = mutex.try_lock_arc();
    // The channel closes when every contender has started or has been cancelled.
    let (not_started, all_started) = async_channel::bounded::<()>(1);
    spawn(async move {
        _ = all_started.recv().await;
        drop(first_guard);
    });
    let spawn_contender = |not_started| {
        let mutex = mutex.clone();
        spawn(async move {
            drop(not_started);
            let mut count = match is_blocking {
                true => block_on_managed(|| mutex.lock_arc_blocking()),
                false => mutex.lock_arc().await,
            };
            Timer::after(hold_time).await;
            *count += 1;
        })
    };
    let tasks: Vec<_> = std::iter::repeat_n(not_started, task_count).map(spawn_contender).collect();
    async move {
        join_all(tasks).await;
        match mutex.try_lock().as_deref() {
            Some(&count) if count == task_count => Ok(()),
            count => Err(format!("the lock's count is {count:?} after {task_count} increments")),
        }
    }
}
