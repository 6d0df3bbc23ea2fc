//! Feature `tracing`: carries the joiner's span to the threads that run its children.
//!
//! Only a thread itself can ask for its span, and a fork may be stolen at any moment, so every fork
//! asks. Without a subscriber that is one load.

use crate::panic;
use crate::raw::cold_box::ColdBox;
use crate::sync::Mutex;
use tracing::dispatcher::{self, DefaultGuard};
use tracing::level_filters::LevelFilter;
use tracing::span::EnteredSpan;

/// Ends the search for entered spans under a subscriber that ignores `exit`.
const MOST_HIDDEN_SPANS: usize = 1024;

/// One word, so that a fork without a span stays small.
#[derive(Default)]
pub(crate) struct Span(Option<ColdBox<tracing::Span>>);

#[inline(always)]
fn has_subscriber() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// A subscriber that panics loses its span, and must not take a join's bookkeeping with it.
#[cold]
#[inline(never)]
fn ask(span: impl FnOnce() -> tracing::Span) -> Span {
    let span = panic::catch(span).ok().filter(|span| !span.is_disabled());
    Span(span.map(|span| ColdBox::new(Box::new(span))))
}

impl Span {
    #[inline(always)]
    pub(crate) fn current() -> Self {
        if has_subscriber() { ask(tracing::Span::current) } else { Self(None) }
    }

    #[inline]
    pub(crate) fn in_scope<R>(&self, f: impl FnOnce() -> R) -> R {
        let _entered = self.0.as_deref().map(Entered::new);
        f()
    }

    /// Leaves this thread's spans until the result is dropped, so that it can run unrelated work.
    pub(crate) fn hide_all() -> Hidden {
        let spans =
            std::iter::from_fn(|| Some(*Self::current().0?.into_inner())).take(MOST_HIDDEN_SPANS);
        let exit = |span: &tracing::Span| {
            let _ = panic::catch(|| span.with_subscriber(|(id, subscriber)| subscriber.exit(id)));
        };
        Hidden(spans.inspect(exit).collect())
    }
}

struct Entered(Option<(EnteredSpan, Option<DefaultGuard>)>);

impl Entered {
    fn new(span: &tracing::Span) -> Self {
        let enter = || {
            // The joiner's subscriber may be a default of its thread alone.
            let default =
                span.with_subscriber(|(_, subscriber)| dispatcher::set_default(subscriber));
            (span.clone().entered(), default)
        };
        Self(panic::catch(enter).ok())
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let _ = panic::catch(|| drop(self.0.take()));
    }
}

/// Innermost first.
pub(crate) struct Hidden(Vec<tracing::Span>);

impl Drop for Hidden {
    fn drop(&mut self) {
        for span in self.0.iter().rev() {
            let _ = panic::catch(|| span.with_subscriber(|(id, subscriber)| subscriber.enter(id)));
        }
    }
}

/// The span of a join's poll in progress, for the workers that poll its woken children.
#[derive(Default)]
pub(crate) struct SpanCell(Mutex<Span>);

impl SpanCell {
    #[inline]
    pub(crate) fn capture(&self) {
        self.set(Span::current);
    }

    #[inline]
    pub(crate) fn clear(&self) {
        self.set(Span::default);
    }

    pub(crate) fn get(&self) -> Span {
        self.0.lock().0.as_deref().map_or(Span(None), |span| ask(|| span.clone()))
    }

    #[inline]
    fn set(&self, span: fn() -> Span) {
        if has_subscriber() {
            let mut span = span();
            std::mem::swap(&mut *self.0.lock(), &mut span);
        }
    }
}
