//! Stands in for `span.rs` without the feature `tracing`.

pub(crate) struct Span;

impl Span {
    #[inline(always)]
    pub(crate) fn current() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn in_scope<R>(&self, f: impl FnOnce() -> R) -> R {
        f()
    }

    #[inline(always)]
    pub(crate) fn hide_all() -> Self {
        Self
    }
}

#[derive(Default)]
pub(crate) struct SpanCell(());

impl SpanCell {
    #[inline(always)]
    pub(crate) fn capture(&self) {}

    #[inline(always)]
    pub(crate) fn clear(&self) {}

    #[inline(always)]
    pub(crate) fn get(&self) -> Span {
        Span
    }
}
