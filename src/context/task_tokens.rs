//! The cancel tokens of one shard of tasks. Few tasks need one, so they are not in the task header.

use super::cancel_token::CancelToken;
use crate::sync::{Acquire, AtomicBool, Mutex, Release};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Tasks are identified by the addresses of their headers.
#[derive(Default)]
pub(super) struct TaskTokens {
    tokens: Mutex<BTreeMap<usize, Arc<CancelToken>>>,
    /// The pool has cancelled every task.
    is_cancelled: AtomicBool,
}

impl TaskTokens {
    #[inline]
    pub(super) fn is_cancelled(&self) -> bool {
        // Pairs with the store in `cancel_all`.
        self.is_cancelled.load(Acquire)
    }

    /// The lock orders this with `cancel` and `cancel_all`: a cancellation either finds the token,
    /// or is visible to the caller when this returns.
    pub(super) fn get_or_insert(&self, task_address: usize) -> Arc<CancelToken> {
        self.tokens.lock().entry(task_address).or_default().clone()
    }

    #[cold]
    pub(super) fn remove(&self, task_address: usize) {
        self.tokens.lock().remove(&task_address);
    }

    pub(super) fn get(&self, task_address: usize) -> Option<Arc<CancelToken>> {
        self.tokens.lock().get(&task_address).cloned()
    }

    pub(super) fn cancel_all(&self) {
        // Pairs with the load in `is_cancelled`.
        self.is_cancelled.store(true, Release);
        let tokens: Vec<_> = self.tokens.lock().values().cloned().collect();
        tokens.iter().for_each(|token| token.cancel());
    }
}
