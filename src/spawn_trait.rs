//! A pool as the spawner of crates that are generic over their executor.

use crate::pool::Handle;
use futures::task::{FutureObj, Spawn, SpawnError};

/// It fails when the pool is shutting down and takes no more tasks from the caller.
///
/// ```
/// use futures::task::SpawnExt;
///
/// let answer = tines::Handle::current().spawn_with_handle(async { 42 })?;
/// assert_eq!(tines::block_on(answer), 42);
/// # Ok::<(), futures::task::SpawnError>(())
/// ```
impl Spawn for Handle {
    fn spawn_obj(&self, future: FutureObj<'static, ()>) -> Result<(), SpawnError> {
        if self.spawn(future).is_rejected() { Err(SpawnError::shutdown()) } else { Ok(()) }
    }

    fn status(&self) -> Result<(), SpawnError> {
        if self.registry.is_cancelling() { Err(SpawnError::shutdown()) } else { Ok(()) }
    }
}
