//! All policy on panics: where one goes when nobody is there to receive it.

use std::any::Any;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

pub(crate) type Payload = Box<dyn Any + Send>;

/// The pool keeps its own state whole across a panic; the user's is the user's to judge, as with
/// a thread.
#[inline(always)]
pub(crate) fn catch<T>(f: impl FnOnce() -> T) -> Result<T, Payload> {
    panic::catch_unwind(AssertUnwindSafe(f))
}

/// Stands across code that cannot unwind, where memory safety depends on that. Forget it after.
pub(crate) struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// The text of a `panic!`, if the payload is one.
pub(crate) fn message(payload: &(dyn Any + Send)) -> Option<&str> {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}

/// A pool's `panic_handler`, or else standard error.
#[derive(Clone, Default)]
pub(crate) struct PanicSink(Option<Arc<dyn Fn(Payload) + Send + Sync>>);

impl PanicSink {
    pub(crate) fn new(handler: impl Fn(Payload) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(handler)))
    }

    /// Runs user code that has nobody to unwind to.
    #[inline]
    pub(crate) fn guard(&self, f: impl FnOnce()) {
        if let Err(payload) = catch(f) {
            self.report(payload);
        }
    }

    /// Goes on with the first panic, unless another is under way, and reports the rest.
    #[inline]
    pub(crate) fn rethrow_first(&self, payloads: Vec<Payload>, is_unwinding: bool) {
        if payloads.is_empty() {
            return;
        }
        let mut payloads = payloads.into_iter();
        let first = if is_unwinding { None } else { payloads.next() };
        payloads.for_each(|payload| self.report(payload));
        if let Some(payload) = first {
            panic::resume_unwind(payload);
        }
    }

    /// Never unwinds, whatever the handler and the payload's destructor do.
    #[cold]
    pub(crate) fn report(&self, payload: Payload) {
        let handled = catch(|| match &self.0 {
            Some(handler) => handler(payload),
            None => print(payload),
        });
        if let Err(Err(last)) = handled.map_err(|next| catch(|| print(next))) {
            // Payloads that panic as they are dropped could go on for ever.
            std::mem::forget(last);
        }
    }
}

fn print(payload: Payload) {
    let text = message(&*payload).unwrap_or("(a payload that is not text)");
    // A closed standard error must not become one more panic.
    let _ = writeln!(std::io::stderr(), "tines: a panic that nobody awaits: {text}");
}
