//! Values that other libraries attach to a pool, at most one of each type.

use crate::sync::Mutex;
use std::any::Any;

#[derive(Default)]
pub(crate) struct ExtensionMap {
    values: boxcar::Vec<Box<dyn Any + Send + Sync>>,
    insert_lock: Mutex<()>,
}

impl ExtensionMap {
    #[inline]
    pub(crate) fn get_or_init<T: Any + Send + Sync>(&self, init: impl FnOnce() -> T) -> &T {
        let find_value = || self.values.iter().find_map(|(_, value)| value.downcast_ref());
        find_value().unwrap_or_else(|| {
            // User code, including the destructor of an unused value, runs outside the lock.
            let mut new_value = Some(init());
            let _lock = self.insert_lock.lock();
            if find_value().is_none() {
                self.values.push(Box::new(new_value.take().expect("it was just created")));
            }
            find_value().expect("a value has been inserted")
        })
    }
}
