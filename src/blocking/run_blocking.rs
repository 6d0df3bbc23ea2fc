//! A managed call that first waits for capacity as a suspended future.

use super::managed::{BlockingPermit, run_user_call};
use crate::config::Priority;
use crate::policy::admission::Admission;
use crate::policy::constants::{MAX_MONITOR_INTERVAL, STANDSTILL_INTERVAL};
use crate::policy::queue_selection::QueueClass;
use crate::registry::Registry;
use crate::registry::call_sites::CallSites;
use crate::registry::transitions::try_acquire_blocking_permit;
use crate::scheduler::current;
use crate::scheduler::global::with_registry;
use crate::scheduler::preemption::poll_cooperative;
use crate::scheduler::schedule::create_uncounted_task;
use futures::channel::oneshot;
use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

/// Like [`block_on_managed`](crate::block_on_managed), but first waits for a spare without holding
/// a thread. It is the replacement for tokio's `spawn_blocking(f).await`, and `f` may borrow.
///
/// At most `max_spares` calls run at once: 256 if that is not set, and at least one. The rest start
/// in order, so they never take the pool's last running worker. `f` runs inside the future's
/// `poll`, on the polling thread. Dropping the future before then cancels the call.
///
/// ```
/// # tines::block_on(async {
/// let path = std::path::Path::new("Cargo.toml");
/// let text = tines::run_blocking(|| std::fs::read_to_string(path)).await?;
/// # assert!(!text.is_empty());
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn run_blocking<T>(f: impl FnOnce() -> T) -> impl Future<Output = T> {
    let site_index = CallSites::get_index(Location::caller());
    async move {
        poll_fn(poll_cooperative).await;
        // A nested call has its outer call's thread, and would deadlock if it waited for another.
        if current::with(|worker| {
            worker.is_some_and(|worker| worker.thread().call_sequence.current().is_some())
        }) {
            return f();
        }
        let registry = with_registry(Arc::clone);
        let mut permit = registry.blocking_semaphore.request();
        permit.wait().await;
        wait_for_other_thread(&registry).await;
        let _shared_permit = acquire_shared_permit(&registry).await;
        current::with(|worker| run_user_call(worker, site_index, f))
    }
}

/// Waits while managed calls, which take no permit, hold every thread but the polling one. Under
/// the default limit it gives up in the end, since they may wait for this call, and the pool can grow.
/// At a hard bound it does not wait for a joiner or a `block_on`, which may be waiting for this call.
fn wait_for_other_thread(registry: &Registry) -> impl Future<Output = ()> {
    let mut deadline = None;
    poll_fn(move |cx| {
        let is_pool_thread = current::with(|worker| {
            worker.is_some_and(|worker| {
                worker.is_in(registry) && !worker.thread().status.load().is_external()
            })
        });
        if !(is_pool_thread && registry.is_last_available_thread()) {
            return Poll::Ready(());
        }
        let (admission, now) = (registry.threads.admission(), Instant::now());
        let has_expired = now >= *deadline.get_or_insert(now + STANDSTILL_INTERVAL);
        let may_proceed = match admission.limits.is_hard_bound() {
            true => registry.threads.has_thread_waiting_for_pool(),
            false => has_expired,
        };
        if admission.counts.pool_threads == 1 || may_proceed {
            return Poll::Ready(());
        }
        registry.monitor.add_timer(now + MAX_MONITOR_INTERVAL, cx.waker().clone());
        Poll::Pending
    })
}

/// Waits behind the queued `spawn_blocking` calls. A pool that is cancelling has no permits to give.
async fn acquire_shared_permit(registry: &Arc<Registry>) -> Option<BlockingPermit<Arc<Registry>>> {
    if !registry.queues.find_nonempty().contains(QueueClass::Blocking)
        && try_acquire_blocking_permit(&**registry, Admission::blocking_call_limit)
    {
        return Some(BlockingPermit(registry.clone()));
    }
    let (sender, receiver) = oneshot::channel();
    let grant = create_uncounted_task(registry, Priority::Normal, |worker| {
        let has_permit = worker.local().has_blocking_permit.take();
        let _ = sender.send(has_permit.then(|| BlockingPermit(worker.registry_arc().clone())));
    });
    // No worker may be left to run the grant.
    let terminated = registry.terminated.listen();
    if registry.is_cancelling() {
        return None;
    }
    registry.inject_into(QueueClass::Blocking, grant);
    match futures::future::select(receiver, terminated).await {
        futures::future::Either::Left((permit, _)) => permit.ok().flatten(),
        futures::future::Either::Right(_) => None,
    }
}
