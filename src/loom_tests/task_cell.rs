//! Each task in a `TaskCell` goes to exactly one thread, which sees what the owner wrote before.

use super::{NonAtomicCounter, explore_both_orders, spawn};
use crate::raw::task_cell::TaskCell;
use std::sync::Arc;

/// A task's metadata is its index in `payloads`.
struct Model {
    cell: TaskCell<usize>,
    payloads: [NonAtomicCounter; 2],
}

impl Model {
    /// Runs the task on the spot if the cell is full.
    fn put(&self, index: usize) {
        let builder = async_task::Builder::new().metadata(index);
        let (task, handle) = builder.spawn(|_| async {}, drop);
        handle.detach();
        self.payloads[index].increment();
        if self.cell.try_put(task).is_err() {
            self.payloads[index].increment();
        }
    }

    fn take(self: &Arc<Self>) {
        if let Some(task) = self.cell.take() {
            self.payloads[*task.metadata()].increment();
        }
    }
}

#[test]
fn each_task_is_taken_once() {
    explore_both_orders(3, || {
        let model = Arc::new(Model { cell: TaskCell::new(), payloads: Default::default() });
        let thieves = [(); 2].map(|()| spawn(&model, Model::take));
        model.put(0);
        model.put(1);
        model.take();
        thieves.into_iter().for_each(|thief| thief.join().unwrap());
        assert_eq!(model.payloads.each_ref().map(NonAtomicCounter::get), [2, 2]);
    });
}
