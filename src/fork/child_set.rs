//! The children of a join that have not finished. Children may be inserted at any time and from any
//! thread. Only the owner of the open gate and its helpers poll them.

use super::join_shared::{Action, JoinOwner, JoinShared};
use crate::panic::{self, Payload};
use crate::raw::child_waker::{WakerNode, with_node_context};
use crate::sync::{self, Mutex};
use slab::Slab;
use smallvec::SmallVec;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

pub(crate) trait ChildFuture: Future<Output: Send> + Send + Unpin {}

impl<C: Future<Output: Send> + Send + Unpin> ChildFuture for C {}

/// A [`ChildSet`] with its type erased. No method unwinds.
pub(crate) trait Children: Sync {
    /// Polls the next queued child, unless `is_cancelled` returns true after it was taken.
    /// `needs_helper` is as for [`JoinShared::take_child`].
    fn poll_next(&self, needs_helper: bool, is_cancelled: &dyn Fn() -> bool) -> PollResult;

    /// Drops the idle children of a cancelled join. `before_drop` runs before each.
    fn drop_idle(&self, before_drop: &dyn Fn());
}

#[derive(PartialEq)]
pub(crate) enum PollResult {
    /// No child is queued for a poll.
    NotPolled,
    /// The child finished or is idle.
    Polled,
    /// The child was woken during its poll, or is cancelled. The caller must see to its next turn.
    Requeued,
}

pub(crate) struct ChildSet<C: ChildFuture, O: JoinOwner> {
    pub(crate) shared: Arc<JoinShared<O>>,
    state: Mutex<State<C>>,
}

/// Those of a binary join need no allocation.
type Outputs<C> = SmallVec<<C as Future>::Output, 2>;

struct State<C: ChildFuture> {
    /// An entry is `None` while a thread polls or drops its child.
    entries: Slab<Option<ChildEntry<C>>>,
    outputs: Outputs<C>,
    /// With the positions of their children.
    poll_panics: Vec<(usize, Payload)>,
    /// Of the destructors of cancelled children.
    drop_panics: Vec<Payload>,
    /// A child was dropped unfinished, so the join cannot complete.
    is_incomplete: bool,
    is_closed: bool,
}

struct ChildEntry<C> {
    child: C,
    position: usize,
    node: sync::Arc<WakerNode>,
}

/// A child that is in the set, and not yet in the ready queue.
#[must_use = "the child is not polled until it is passed to `ChildSet::activate`"]
pub(crate) struct InsertedChild {
    key: usize,
    node: sync::Arc<WakerNode>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Progress {
    Pending,
    /// Every child has finished, and the set accepts no more.
    Finished,
    /// A cancellation has dropped children.
    Incomplete,
}

impl<C: ChildFuture, O: JoinOwner> ChildSet<C, O> {
    pub(crate) fn new() -> Self {
        let state = State {
            entries: Slab::with_capacity(2),
            outputs: SmallVec::new(),
            poll_panics: Vec::new(),
            drop_panics: Vec::new(),
            is_incomplete: false,
            is_closed: false,
        };
        Self { shared: JoinShared::new(), state: Mutex::new(state) }
    }

    /// Stores `child`, whose wakes reach `node`, or returns it if the set is closed. The lowest
    /// `position` wins among panics. It calls no foreign code, so the caller may hold a lock.
    pub(crate) fn insert(
        &self,
        position: usize,
        child: C,
        node: sync::Arc<WakerNode>,
    ) -> Result<InsertedChild, C> {
        let entry = ChildEntry { child, position, node: node.clone() };
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(entry.child);
        }
        let key = state.entries.insert(Some(entry));
        node.attach(self.shared.clone(), key);
        Ok(InsertedChild { key, node })
    }

    /// Lets a child be polled once its node is woken.
    pub(crate) fn activate(&self, child: InsertedChild) {
        self.shared.suspend_child(child.key, &child.node, true);
    }

    /// Does `insert` and `activate`. A closed set drops `child`.
    pub(crate) fn add(&self, position: usize, child: C, node: sync::Arc<WakerNode>) {
        if let Ok(child) = self.insert(position, child, node) {
            self.activate(child);
        }
    }

    /// Returns the outputs since the last call. Call it between polls.
    pub(crate) fn take_outputs(&self) -> (Outputs<C>, Progress) {
        let mut state = self.state.lock();
        let progress = if state.is_incomplete {
            Progress::Incomplete
        } else if state.entries.is_empty() {
            state.is_closed = true;
            Progress::Finished
        } else {
            Progress::Pending
        };
        (mem::take(&mut state.outputs), progress)
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.state.lock().is_incomplete
    }

    pub(crate) fn mark_incomplete(&self) {
        self.state.lock().is_incomplete = true;
    }

    /// Returns the panics of the children's polls, by position.
    #[inline]
    pub(crate) fn take_panics(&self) -> Vec<Payload> {
        let mut panics = mem::take(&mut self.state.lock().poll_panics);
        if panics.is_empty() {
            return Vec::new();
        }
        panics.sort_by_key(|&(position, _)| position);
        panics.into_iter().map(|(_, payload)| payload).collect()
    }

    /// Closes the set and drops its contents, between polls. Returns the destructors' panics.
    pub(crate) fn clear(&self) -> Vec<Payload> {
        let waker_panic = panic::catch(|| self.shared.unregister_waker()).err();
        let mut state = self.state.lock();
        state.is_closed = true;
        let (entries, outputs) = (mem::take(&mut state.entries), mem::take(&mut state.outputs));
        let mut panics = mem::take(&mut state.drop_panics);
        drop(state);
        panics.extend(waker_panic);
        // One by one, since a second panic in drop glue would abort.
        panics.extend(entries.into_iter().filter_map(|entry| panic::catch(|| drop(entry)).err()));
        panics.extend(outputs.into_iter().filter_map(|output| panic::catch(|| drop(output)).err()));
        panics
    }

    /// Not inlined, to reduce the stack frame of `poll_next`.
    #[inline(never)]
    fn take_entry(
        &self,
        needs_helper: bool,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(usize, ChildEntry<C>), PollResult> {
        let key =
            self.shared.take_child(Action::Poll, needs_helper).ok_or(PollResult::NotPolled)?;
        let entry = self.state.lock().entries[key].take().expect("a queued child is in the set");
        entry.node.resume();
        // After `resume`, so that a wake by code that saw the cancellation resumes nothing.
        if is_cancelled() {
            self.shared.cancel();
            return Err(self.store_pending(key, entry));
        }
        Ok((key, entry))
    }

    fn store_pending(&self, key: usize, entry: ChildEntry<C>) -> PollResult {
        let node = entry.node.clone();
        self.state.lock().entries[key] = Some(entry);
        let is_queued = self.shared.suspend_child(key, &node, false);
        if is_queued { PollResult::Requeued } else { PollResult::Polled }
    }

    /// Reinserts child `key` on `Pending`, and otherwise records its output or panic. Not inlined,
    /// to reduce the stack frame of `poll_next`.
    #[inline(never)]
    fn store_poll_result(
        &self,
        key: usize,
        entry: ChildEntry<C>,
        polled: Result<Poll<C::Output>, Payload>,
    ) -> PollResult {
        let result = match polled {
            Ok(Poll::Pending) => return self.store_pending(key, entry),
            Ok(Poll::Ready(output)) => Ok(output),
            Err(payload) => Err(payload),
        };
        let position = entry.position;
        let dropped = panic::catch(|| drop(entry));
        let mut state = self.state.lock();
        state.entries.remove(key);
        match result {
            Ok(output) => state.outputs.push(output),
            Err(payload) => state.poll_panics.push((position, payload)),
        }
        state.poll_panics.extend(dropped.err().map(|payload| (position, payload)));
        PollResult::Polled
    }
}

impl<C: ChildFuture, O: JoinOwner> Children for ChildSet<C, O> {
    fn poll_next(&self, needs_helper: bool, is_cancelled: &dyn Fn() -> bool) -> PollResult {
        let (key, mut entry) = match self.take_entry(needs_helper, is_cancelled) {
            Ok(taken) => taken,
            Err(result) => return result,
        };
        let ChildEntry { child, node, .. } = &mut entry;
        let polled = panic::catch(|| with_node_context(node, |cx| Pin::new(child).poll(cx)));
        self.store_poll_result(key, entry, polled)
    }

    fn drop_idle(&self, before_drop: &dyn Fn()) {
        // A destructor may block until another idle child is dropped, so the rest need a helper.
        while let Some(key) = self.shared.take_child(Action::Drop, true) {
            before_drop();
            let mut state = self.state.lock();
            state.is_incomplete = true;
            let entry = state.entries.remove(key);
            drop(state);
            if let Err(payload) = panic::catch(|| drop(entry)) {
                self.state.lock().drop_panics.push(payload);
            }
        }
    }
}
