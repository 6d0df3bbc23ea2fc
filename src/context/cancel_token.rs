//! Cancel tokens: heap nodes that push a cancellation to the joins that must react while their
//! threads are blocked. They mirror the [flags](super::cancel_flag) that somebody subscribes to.

use crate::raw::lazy_arc::LazyArc;
use crate::sync::{Acquire, AtomicU8, Mutex, Relaxed, Release, SeqCst, fence};
use slab::Slab;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

/// What a cancellation requires of the code beneath it. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CancelLevel {
    None,
    /// `is_cancelled` returns true. Joins run to completion, since a `block_on` waits for them.
    Report,
    /// Joins also yield. They keep their children, since their caller may poll them again.
    Yield,
    /// The cancelled scope will drop the joins, so they drop idle children and resume none.
    Drop,
}

/// The cancellations that have reached some of their tokens and not all.
static PROPAGATION_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Whether a token may lag behind the flags above it.
pub(super) fn is_propagating() -> bool {
    // Pairs with the decrement in `raise_level`.
    PROPAGATION_COUNT.load(Acquire) > 0
}

pub(crate) trait CancelListener: Send + Sync {
    /// Runs when the token reaches [`CancelLevel::Drop`], on any thread and outside its lock. It
    /// may run shortly after the subscription was dropped.
    fn on_cancel(self: Arc<Self>);
}

#[derive(Clone)]
enum Subscriber {
    Listener(Arc<dyn CancelListener>),
    /// A nested token, and the highest level that it inherits.
    Token(Arc<CancelToken>, CancelLevel),
}

#[derive(Default)]
pub(crate) struct CancelToken {
    /// A [`CancelLevel`]. It only rises, and is written under the lock.
    level: AtomicU8,
    subscribers: Mutex<Slab<Subscriber>>,
}

impl CancelToken {
    pub(crate) fn get_level(&self) -> CancelLevel {
        const LEVELS: [CancelLevel; 4] =
            [CancelLevel::None, CancelLevel::Report, CancelLevel::Yield, CancelLevel::Drop];
        // Pairs with the store in `raise_own_level`.
        LEVELS[usize::from(self.level.load(Acquire))]
    }

    pub(crate) fn cancel(&self) {
        self.raise_level(CancelLevel::Drop);
    }

    /// Iterative, since tokens nest deeper than the cancelling thread's stack allows.
    fn raise_level(&self, level: CancelLevel) {
        let (mut pending, mut listeners) = (Vec::new(), Vec::new());
        // The store of each new level publishes this.
        PROPAGATION_COUNT.fetch_add(1, Relaxed);
        self.raise_own_level(level, &mut pending);
        while let Some((subscriber, level)) = pending.pop() {
            match subscriber {
                Subscriber::Token(token, max_level) => {
                    token.raise_own_level(level.min(max_level), &mut pending);
                }
                Subscriber::Listener(listener) if level == CancelLevel::Drop => {
                    listeners.push(listener)
                }
                Subscriber::Listener(_) => {}
            }
        }
        // Pairs with the load in `is_propagating`.
        PROPAGATION_COUNT.fetch_sub(1, Release);
        listeners.into_iter().for_each(CancelListener::on_cancel);
    }

    fn raise_own_level(&self, level: CancelLevel, pending: &mut Vec<(Subscriber, CancelLevel)>) {
        let subscribers = self.subscribers.lock();
        if level > self.get_level() {
            // Pairs with the load in `get_level`.
            self.level.store(level as u8, Release);
            pending.extend(subscribers.iter().map(|(_, subscriber)| (subscriber.clone(), level)));
        }
    }

    /// `listener` is not called for an earlier cancellation, so check
    /// [`Subscription::is_cancelled`] afterwards.
    pub(crate) fn add_listener(self: Arc<Self>, listener: Arc<dyn CancelListener>) -> Subscription {
        self.subscribe(Subscriber::Listener(listener))
    }

    /// Makes `child` inherit this token's level, up to `max_level`.
    fn add_child(self: Arc<Self>, child: &Arc<Self>, max_level: CancelLevel) -> Subscription {
        let subscription = self.subscribe(Subscriber::Token(child.clone(), max_level));
        let inherited_level = subscription.token.get_level().min(max_level);
        if inherited_level > CancelLevel::None {
            child.raise_level(inherited_level);
        }
        subscription
    }

    fn subscribe(self: Arc<Self>, subscriber: Subscriber) -> Subscription {
        let key = self.subscribers.lock().insert(subscriber);
        Subscription { token: self, key }
    }
}

/// Unsubscribes when it is dropped.
pub(crate) struct Subscription {
    token: Arc<CancelToken>,
    key: usize,
}

impl Subscription {
    /// Whether the token has reached [`CancelLevel::Drop`].
    pub(crate) fn is_cancelled(&self) -> bool {
        self.token.get_level() == CancelLevel::Drop
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // The binding drops the subscriber after the lock is released.
        let _subscriber = self.token.subscribers.lock().remove(self.key);
    }
}

/// The token of a flag. It costs one store until somebody needs it.
pub(super) struct LazyToken(LazyArc<(Arc<CancelToken>, [Option<Subscription>; 2])>);

impl Default for LazyToken {
    #[inline(always)]
    fn default() -> Self {
        Self(LazyArc::new())
    }
}

impl LazyToken {
    pub(super) fn get(&self) -> Option<Arc<CancelToken>> {
        self.0.get().map(|token| token.0.clone())
    }

    /// `get_parents` gives the tokens to inherit from, each with a maximum level. `is_cancelled`
    /// reads the state that is written before [`cancel`](Self::cancel).
    pub(super) fn get_or_create(
        &self,
        get_parents: impl FnOnce() -> [Option<(Arc<CancelToken>, CancelLevel)>; 2],
        is_cancelled: impl FnOnce() -> bool,
    ) -> Arc<CancelToken> {
        let create_token = || {
            let token = Arc::<CancelToken>::default();
            let subscribe =
                |(parent, max_level): (Arc<CancelToken>, _)| parent.add_child(&token, max_level);
            let subscriptions = get_parents().map(|parent| parent.map(subscribe));
            (token, subscriptions)
        };
        let token = self.0.get_or_init(create_token).0.clone();
        // Pairs with the fence in `cancel`: at least one of the two cancels the token.
        fence(SeqCst);
        if is_cancelled() {
            token.cancel();
        }
        token
    }

    /// Call after recording the cancellation.
    pub(super) fn cancel(&self) {
        // Pairs with the fence in `get_or_create`.
        fence(SeqCst);
        self.get().inspect(|token| token.cancel());
    }
}
