//! What loom cannot run, rebuilt from its primitives with no stronger promises than the original's.

/// event-listener, for one listener at a time.
pub(crate) mod event {
    use loom::sync::{Condvar, Mutex};
    use std::time::Instant;

    pub(crate) struct Event {
        /// `None` while nobody listens: a notification is then lost.
        is_notified: Mutex<Option<bool>>,
        changed: Condvar,
    }

    impl Event {
        pub(crate) fn new() -> Self {
            Self { is_notified: Mutex::new(None), changed: Condvar::new() }
        }

        pub(crate) fn listen(&self) -> impl Listener {
            let earlier = self.is_notified.lock().unwrap().replace(false);
            assert_eq!(earlier, None, "two threads listen at once");
            Listening(self)
        }

        pub(crate) fn notify(&self, _count: usize) {
            if let Some(is_notified) = &mut *self.is_notified.lock().unwrap() {
                *is_notified = true;
                self.changed.notify_one();
            }
        }
    }

    pub(crate) trait Listener: Sized {
        fn wait(self);

        /// Loom has no clock, so every deadline has passed.
        fn wait_deadline(self, _deadline: Instant) -> Option<()> {
            None
        }
    }

    struct Listening<'a>(&'a Event);

    impl Listener for Listening<'_> {
        fn wait(self) {
            let mut is_notified = self.0.is_notified.lock().unwrap();
            while *is_notified == Some(false) {
                is_notified = self.0.changed.wait(is_notified).unwrap();
            }
        }
    }

    impl Drop for Listening<'_> {
        fn drop(&mut self) {
            // After loom has reported a deadlock, its locks must be left alone.
            if !std::thread::panicking() {
                *self.0.is_notified.lock().unwrap() = None;
            }
        }
    }

    macro_rules! listener {
        ($event:expr => $name:ident) => {
            let $name = $event.listen();
        };
    }
    pub(crate) use listener;
}

/// `membarrier`. Both sides update one word, so that one of them happens before the other.
///
/// A `SeqCst` fence would not do for the light side: it would also pair with plain fences, and hide
/// a missing heavy one.
pub(crate) mod fence {
    use crate::sync::{AcqRel, AtomicUsize, SeqCst, fence};
    use std::cell::Cell;

    loom::lazy_static! {
        static ref SYNC_WORD: AtomicUsize = AtomicUsize::new(0);
    }

    thread_local! {
        /// All the threads of one model share a thread of the system, and so this.
        static IS_AVAILABLE: Cell<bool> = const { Cell::new(false) };
    }

    /// Call before a model starts its threads.
    #[cfg(test)]
    pub(crate) fn set_asymmetric(is_available: bool) {
        IS_AVAILABLE.set(is_available);
        // Whichever thread makes the word synchronises with all that use it.
        let _ = &*SYNC_WORD;
    }

    pub(crate) fn is_asymmetric() -> bool {
        IS_AVAILABLE.get()
    }

    pub(crate) fn light() {
        if is_asymmetric() {
            SYNC_WORD.fetch_add(1, AcqRel);
        }
    }

    #[must_use]
    pub(crate) fn heavy() -> bool {
        if is_asymmetric() {
            fence(SeqCst);
            SYNC_WORD.fetch_add(1, AcqRel);
            fence(SeqCst);
        }
        is_asymmetric()
    }
}
