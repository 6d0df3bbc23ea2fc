//! A time limit on a future. It is a cancellation scope, so it also fires while its poll is stuck.

use super::sleep::{Sleep, add_saturating, sleep_until};
use crate::context::cancel_flag::CancelSource;
use crate::context::cancel_token::CancelToken;
use crate::scheduler::cancellation::run_cancellable;
use crate::scheduler::preemption::poll_cooperative;
use async_io::Timer;
use pin_project::pin_project;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::{Duration, Instant};
use std::{error, fmt, io, mem};

/// A poll that starts after the deadline may run this long before it is cancelled, so that a future
/// which is ready wins over the timer.
const LATE_POLL_ALLOWANCE: Duration = Duration::from_millis(2);

/// Cancels `future` when `duration` has passed since this call.
///
/// At the deadline, [`is_cancelled`](crate::is_cancelled) turns true inside `future`, and its
/// [joins](crate::join()) drop their idle children, even while another child blocks or computes.
/// Running code is not interrupted, and the timeout resolves after it has returned.
///
/// The result is [`Elapsed`] if `future` is unfinished, or saw the cancellation. Otherwise it keeps
/// its output, however late. A future without a destructor, such as `&mut F`, only borrows its work
/// and is not cancelled, so that the caller can await it again.
///
/// ```
/// use std::time::Duration;
/// use tines::time::timeout;
///
/// let search = async { while !tines::is_cancelled() {} };
/// assert!(tines::block_on(timeout(Duration::from_millis(1), search)).is_err());
/// assert_eq!(tines::block_on(timeout(Duration::ZERO, async { 1 })), Ok(1));
/// ```
pub fn timeout<F: IntoFuture>(duration: Duration, future: F) -> Timeout<F::IntoFuture> {
    timeout_at(add_saturating(Instant::now(), duration), future)
}

/// Like [`timeout`], with an absolute `deadline`.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let deadline = Instant::now() + Duration::from_millis(1);
/// let never = std::future::pending::<()>();
/// assert!(tines::block_on(tines::time::timeout_at(deadline, never)).is_err());
/// ```
pub fn timeout_at<F: IntoFuture>(deadline: Instant, future: F) -> Timeout<F::IntoFuture> {
    let sleep = sleep_until(deadline);
    Timeout { future: future.into_future(), sleep, deadline: Deadline::new(deadline) }
}

/// The future of [`timeout`] and [`timeout_at`].
#[pin_project(project = TimeoutProjection)]
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Timeout<F> {
    #[pin]
    future: F,
    /// Wakes the caller.
    sleep: Sleep,
    deadline: Deadline,
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(poll_cooperative(cx));
        let TimeoutProjection { future, sleep, deadline } = self.project();
        let (polled, is_observed) = if mem::needs_drop::<F>() {
            let now = Instant::now();
            if now >= deadline.time {
                *deadline = Deadline::new(now + LATE_POLL_ALLOWANCE);
            }
            run_cancellable(deadline, cx.waker(), || future.poll(cx))
        } else {
            (future.poll(cx), false)
        };
        match polled {
            Poll::Ready(_) if is_observed && deadline.is_cancelled() => {
                Poll::Ready(Err(Elapsed(())))
            }
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            // `sleep` is a yield point too, and `future` may have used up the budget.
            Poll::Pending if sleep.is_elapsed() => Poll::Ready(Err(Elapsed(()))),
            Poll::Pending => Pin::new(sleep).poll(cx).map(|()| Err(Elapsed(()))),
        }
    }
}

/// Checks read the clock. Only a join that needs a notification starts the timer.
struct Deadline {
    time: Instant,
    timer: OnceLock<Box<(Arc<CancelToken>, Timer)>>,
}

impl Deadline {
    fn new(time: Instant) -> Self {
        Self { time, timer: OnceLock::new() }
    }
}

impl CancelSource for Deadline {
    fn is_cancelled(&self) -> bool {
        Instant::now() >= self.time
    }

    fn get_token(&self) -> Arc<CancelToken> {
        let start_timer = || {
            let (token, mut timer) = (Arc::<CancelToken>::default(), Timer::at(self.time));
            let waker = Waker::from(Arc::new(CancelOnWake(token.clone())));
            if Pin::new(&mut timer).poll(&mut Context::from_waker(&waker)).is_ready() {
                token.cancel();
            }
            Box::new((token, timer))
        };
        self.timer.get_or_init(start_timer).0.clone()
    }
}

impl fmt::Debug for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.time.fmt(f)
    }
}

/// The reactor wakes a timer's waker only at its deadline.
struct CancelOnWake(Arc<CancelToken>);

impl Wake for CancelOnWake {
    fn wake(self: Arc<Self>) {
        self.0.cancel();
    }
}

/// The time of a [`timeout`] ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elapsed(());

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time limit has passed")
    }
}

impl error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(elapsed: Elapsed) -> Self {
        Self::new(io::ErrorKind::TimedOut, elapsed)
    }
}
