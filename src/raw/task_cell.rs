//! A cell for one runnable, which its owner fills and any thread may take.

use crate::sync::{Acquire, AtomicPtr, Relaxed, Release};
use async_task::Runnable;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

pub(crate) struct TaskCell<M>(AtomicPtr<()>, PhantomData<Runnable<M>>);

impl<M> TaskCell<M> {
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.load(Relaxed).is_null()
    }

    /// Returns `task` if the cell is full. Two threads that call it at once may leak a task.
    #[inline]
    pub(crate) fn try_put(&self, task: Runnable<M>) -> Result<(), Runnable<M>> {
        if !self.is_empty() {
            return Err(task);
        }
        // Pairs with the swap in `take`.
        self.0.store(task.into_raw().as_ptr(), Release);
        Ok(())
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<Runnable<M>> {
        if self.is_empty() {
            return None;
        }
        // Pairs with the store in `try_put`.
        let task = NonNull::new(self.0.swap(ptr::null_mut(), Acquire))?;
        // SAFETY: the pointer came from `into_raw`, and the swap gives it to one thread.
        Some(unsafe { Runnable::from_raw(task) })
    }
}

impl<M> Drop for TaskCell<M> {
    fn drop(&mut self) {
        self.take();
    }
}
