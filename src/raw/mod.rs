//! The unsafe building blocks. Nothing here knows the pool.

pub(crate) mod assert_send;
pub(crate) mod cached_arc;
pub(crate) mod child_waker;
pub(crate) mod cold_box;
pub(crate) mod fork_stack;
pub(crate) mod frame;
pub(crate) mod frame_cache;
pub(crate) mod inline_hint;
pub(crate) mod lazy_arc;
pub(crate) mod merge;
#[cfg(feature = "macros")]
pub mod recursive;
pub(crate) mod slice_ptr;
pub(crate) mod task_cell;
pub(crate) mod vec_builder;
pub(crate) mod vec_part;
