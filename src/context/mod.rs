//! What running code knows about the task that it runs for.

pub(crate) mod cancel_flag;
pub(crate) mod cancel_token;
pub(crate) mod index_set;
pub(crate) mod owned_tasks;
pub(crate) mod slice;
pub(crate) mod task_context;
#[allow(unsafe_code)]
pub(crate) mod task_header;
#[allow(unsafe_code)]
pub(crate) mod task_link;
mod task_tokens;
