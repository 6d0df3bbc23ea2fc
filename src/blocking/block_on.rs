//! Running a future to its end on the calling thread.

use crate::policy::time_slice::SliceHistory;
use crate::raw::child_waker::{LazyWaker, Parent, create_waker};
use crate::registry::Registry;
use crate::scheduler::block_wait::{wait_for_wake, yield_slot};
use crate::scheduler::current::WorkerContext;
use crate::scheduler::enter::enter;
use crate::scheduler::global::with_worker;
use crate::scheduler::preemption::{ParentContext, poll_with_slice};
use crate::sync::parker::Parker;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// Runs a future on the calling thread, in the current pool, and returns its output.
///
/// The future may borrow and need not be `Send`. The caller takes part in the pool while it polls,
/// and releases its slot while it waits, so `block_on` nests and may be called in a task.
///
/// ```
/// let words = ["one", "pool"];
/// let lengths = tines::block_on(tines::join(async { words[0].len() }, async { words[1].len() }));
/// assert_eq!(lengths, (3, 4));
/// ```
#[inline]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let future = pin!(future);
    with_worker(|worker| run_to_completion(worker, future))
}

pub(crate) fn block_on_in<F: Future>(registry: &Arc<Registry>, future: Pin<&mut F>) -> F::Output {
    enter(registry, |worker| run_to_completion(worker, future))
}

#[inline]
fn run_to_completion<F: Future>(worker: &WorkerContext<'_>, mut future: Pin<&mut F>) -> F::Output {
    let mut output = None;
    poll_until_ready(worker, &mut |cx| future.as_mut().poll(cx).map(|ready| output = Some(ready)));
    output.expect("`poll_until_ready` returns when the future is ready")
}

fn poll_until_ready(
    worker: &WorkerContext<'_>,
    poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>,
) {
    let mut history = SliceHistory::default();
    let mut poll_once = |history: &mut SliceHistory, cx: &mut Context<'_>| {
        poll_with_slice(worker, ParentContext::Current, history, cx, &mut *poll)
    };
    let Err(node) = LazyWaker::poll(|cx| poll_once(&mut history, cx)) else { return };
    node.attach(worker.thread().parker.clone(), 0);
    let waker = create_waker(node.clone());
    loop {
        if node.suspend().is_some() {
            yield_slot(worker, history.is_long());
        } else {
            wait_for_wake(worker, || node.is_woken());
        }
        node.resume();
        if poll_once(&mut history, &mut Context::from_waker(&waker)).is_ready() {
            return;
        }
    }
}

impl Parent for Parker {
    fn child_woken(self: Arc<Self>, _: usize) -> Option<Waker> {
        self.unpark();
        None
    }
}
