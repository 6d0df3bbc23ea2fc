//! A blocking connection pool, as a synchronous database driver has.

use std::sync::{Arc, Condvar, Mutex};

use super::OnDrop;

/// The number of free connections. Clones share their state.
#[derive(Clone)]
pub struct ConnectionPool(Arc<(Mutex<usize>, Condvar)>);

impl ConnectionPool {
    pub fn new(connection_count: usize) -> Self {
        Self(Arc::new((Mutex::new(connection_count), Condvar::new())))
    }

    /// Blocks until a connection is free. Dropping the result releases the connection.
    pub fn acquire_connection(&self) -> impl Send + use<> {
        let (free_count, released) = &*self.0;
        *released.wait_while(free_count.lock().unwrap(), |count| *count == 0).unwrap() -= 1;
        let state = self.0.clone();
        OnDrop::new(move || {
            *state.0.lock().unwrap() += 1;
            state.1.notify_one();
        })
    }
}
