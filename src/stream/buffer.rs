//! The outputs of one stage that the next has not taken, and the accounting of its limit.

use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OutputOrder {
    Input,
    Completion,
}

pub(super) struct ReorderBuffer<T> {
    order: OutputOrder,
    limit: usize,
    /// In input order, an entry is `None` while its call is running.
    entries: VecDeque<Option<T>>,
    /// The index of the item at the front of `entries`. Indices wrap.
    front_index: usize,
    running_count: usize,
    /// If present, outputs move here in order, and count against the limit only while they run.
    collected: Option<Vec<T>>,
}

impl<T> ReorderBuffer<T> {
    pub(super) fn new(limit: usize, order: OutputOrder) -> Self {
        let entries = VecDeque::new();
        Self { order, limit, entries, front_index: 0, running_count: 0, collected: None }
    }

    /// Creates a buffer that collects every output in input order.
    pub(super) fn new_collecting(limit: usize) -> Self {
        // Zero-sized outputs are indistinguishable, so they need no memory for reordering.
        let order = if size_of::<T>() == 0 { OutputOrder::Completion } else { OutputOrder::Input };
        Self { collected: Some(Vec::new()), ..Self::new(limit, order) }
    }

    pub(super) fn has_capacity(&self) -> bool {
        let used_count = match self.order {
            _ if self.collected.is_some() => self.running_count,
            OutputOrder::Input => self.entries.len(),
            OutputOrder::Completion => self.running_count + self.entries.len(),
        };
        used_count < self.limit
    }

    pub(super) fn has_output(&self) -> bool {
        matches!(self.entries.front(), Some(Some(_)))
    }

    pub(super) fn has_running_calls(&self) -> bool {
        self.running_count > 0
    }

    /// Counts an item as taken. Returns its index.
    pub(super) fn reserve_index(&mut self) -> usize {
        self.running_count += 1;
        let index = self.front_index.wrapping_add(self.entries.len());
        if self.order == OutputOrder::Input {
            self.entries.push_back(None);
        }
        index
    }

    pub(super) fn store_output(&mut self, index: usize, output: T) {
        self.running_count -= 1;
        match self.order {
            OutputOrder::Input => self.entries[index.wrapping_sub(self.front_index)] = Some(output),
            OutputOrder::Completion => self.entries.push_back(Some(output)),
        }
        if let Some(mut collected) = self.collected.take() {
            collected.extend(std::iter::from_fn(|| self.pop_output()));
            self.collected = Some(collected);
        }
    }

    pub(super) fn pop_output(&mut self) -> Option<T> {
        let output = self.entries.pop_front_if(|entry| entry.is_some())?;
        self.front_index = self.front_index.wrapping_add(1);
        output
    }

    pub(super) fn take_collected(&mut self) -> Vec<T> {
        self.collected.take().unwrap_or_default()
    }
}
