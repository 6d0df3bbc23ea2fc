//! Stands in for `timeline.rs` without the feature `trace`.

use super::{Activity, CurrentTask};
use std::marker::PhantomData;

#[derive(Default)]
pub(crate) struct Recorder(());

#[derive(Default)]
pub(crate) struct Timeline(());

#[derive(Clone, Copy)]
pub(crate) struct Tracer<'a>(PhantomData<&'a Timeline>);

pub(crate) struct ActivityGuard<'a>(PhantomData<Tracer<'a>>);

impl<'a> Tracer<'a> {
    #[inline(always)]
    pub(crate) fn new(
        _: &'a Recorder,
        _: &'a Timeline,
        _: &'a CurrentTask,
        _thread_id: usize,
    ) -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub(crate) fn set_activity(self, _: Activity) {}

    #[inline(always)]
    pub(crate) fn enter_activity(self, _: Activity) -> ActivityGuard<'a> {
        ActivityGuard(PhantomData)
    }

    #[inline(always)]
    pub(crate) fn record_stolen_task(self) {}

    #[inline(always)]
    pub(crate) fn record_stall(self, _is_blocked: bool) {}
}
