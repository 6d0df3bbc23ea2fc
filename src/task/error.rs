//! Why a task gave no result.

use crate::panic::{self, Payload};
use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{error, fmt, io};

/// Why a task gave no result: it panicked, or was cancelled.
///
/// ```
/// let error = tines::block_on(tines::spawn(async { panic!("no") })).unwrap_err();
/// assert_eq!(error.to_string(), "task panicked: no");
/// ```
pub struct JoinError(Option<Box<Cause>>);

/// Absent for a plain cancellation.
enum Cause {
    /// The mutex only makes the error `Sync`.
    Panic(Mutex<Payload>),
    NoWorker(String),
}

impl JoinError {
    pub(super) fn cancelled() -> Self {
        Self(None)
    }

    pub(super) fn panicked(payload: Payload) -> Self {
        Self(Some(Box::new(Cause::Panic(Mutex::new(payload)))))
    }

    pub(super) fn no_worker(refusal: String) -> Self {
        Self(Some(Box::new(Cause::NoWorker(refusal))))
    }

    /// The task was dropped unfinished: it was aborted, its pool stopped, or no thread could be
    /// started to run it.
    pub fn is_cancelled(&self) -> bool {
        !self.is_panic()
    }

    /// The task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0.as_deref(), Some(Cause::Panic(_)))
    }

    /// The panic's payload, for [`std::panic::resume_unwind`].
    ///
    /// # Panics
    /// If the task did not panic.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send> {
        match self.try_into_panic() {
            Ok(payload) => payload,
            Err(error) => panic!("into_panic called, but the {error}"),
        }
    }

    /// The panic's payload, or the error back if the task did not panic.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, Self> {
        match self.0.map(|cause| *cause) {
            Some(Cause::Panic(payload)) => {
                Ok(payload.into_inner().unwrap_or_else(PoisonError::into_inner))
            }
            other => Err(Self(other.map(Box::new))),
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_deref() {
            None => f.write_str("task was cancelled"),
            Some(Cause::NoWorker(refusal)) => {
                write!(f, "task was cancelled, since no worker thread could be started: {refusal}")
            }
            Some(Cause::Panic(payload)) => {
                match panic::message(&**payload.lock().unwrap_or_else(PoisonError::into_inner)) {
                    Some(message) => write!(f, "task panicked: {message}"),
                    None => f.write_str("task panicked"),
                }
            }
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl error::Error for JoinError {}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        Self::other(error)
    }
}
