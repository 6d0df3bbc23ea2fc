//! Task-local values.

use crate::scheduler::current;
use pin_project::{pin_project, pinned_drop};
use std::any::Any;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{error, fmt, ptr};

/// Declares [task-local values](LocalKey), whose types are `Send + Sync + 'static`.
///
/// ```
/// tines::task_local! {
///     /// The request that is being served.
///     static REQUEST: u64;
/// }
///
/// let seen = tines::block_on(REQUEST.scope(7, async {
///     tines::join(async || REQUEST.get(), async || REQUEST.with(|id| id + 1)).await
/// }));
/// assert_eq!(seen, (7, 8));
/// ```
#[macro_export]
macro_rules! task_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty);* $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::LocalKey<$type> =
            $crate::LocalKey::named(::core::stringify!($name));
    )*};
}

/// The key of a task-local value. [`task_local!`](crate::task_local) declares one.
///
/// A value is visible to the code in its scope and to that code's forks, on whichever thread they
/// run. Tasks that the code spawns do not see it, and neither does other work on the same thread.
/// Scopes nest, and work under any executor.
pub struct LocalKey<T> {
    /// It also gives each key a size, and so an address of its own.
    name: &'static str,
    value: PhantomData<fn(T) -> T>,
}

impl<T: Send + Sync + 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn named(name: &'static str) -> Self {
        Self { name, value: PhantomData }
    }

    /// Sets the value while `future` is polled, and while it is dropped.
    pub fn scope<F: Future>(&'static self, value: T, future: F) -> LocalScope<T, F> {
        LocalScope { key: self, future: Some(future), value }
    }

    /// Sets the value while `f` runs.
    ///
    /// ```
    /// tines::task_local! { static DEPTH: u8; }
    /// assert_eq!(DEPTH.sync_scope(3, || tines::fork_join(|| DEPTH.get(), || DEPTH.get())), (3, 3));
    /// ```
    pub fn sync_scope<R>(&'static self, value: T, f: impl FnOnce() -> R) -> R {
        current::bind(self.address(), &value, f)
    }

    /// Calls `f` with the value of the innermost scope.
    ///
    /// # Panics
    /// Outside any scope of this key.
    #[track_caller]
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        match self.try_with(f) {
            Ok(result) => result,
            Err(error) => panic!("{error}"),
        }
    }

    /// Like [`with`](Self::with), but gives an error outside any scope of this key.
    ///
    /// ```
    /// tines::task_local! { static USER: String; }
    /// assert!(USER.try_with(String::len).is_err());
    /// ```
    pub fn try_with<R>(&'static self, f: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        current::with_binding(|innermost| {
            let mut bindings = std::iter::successors(innermost, |binding| binding.outer);
            let binding = bindings.find(|binding| binding.key == self.address());
            let value = binding.and_then(|binding| (binding.value as &dyn Any).downcast_ref());
            value.map(f).ok_or(AccessError { name: self.name })
        })
    }

    /// A clone of the value.
    ///
    /// # Panics
    /// Outside any scope of this key.
    #[track_caller]
    pub fn get(&'static self) -> T
    where
        T: Clone,
    {
        self.with(T::clone)
    }

    /// A clone of the value, or an error outside any scope of this key.
    pub fn try_get(&'static self) -> Result<T, AccessError>
    where
        T: Clone,
    {
        self.try_with(T::clone)
    }

    fn address(&'static self) -> usize {
        ptr::from_ref(self).addr()
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalKey").field(&self.name).finish()
    }
}

/// The future of [`LocalKey::scope`].
#[pin_project(PinnedDrop)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct LocalScope<T: Send + Sync + 'static, F> {
    key: &'static LocalKey<T>,
    /// `None` only in the destructor.
    #[pin]
    future: Option<F>,
    value: T,
}

impl<T: Send + Sync + 'static, F: Future> Future for LocalScope<T, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let future = this.future.as_pin_mut().expect("the future lives as long as its scope");
        current::bind(this.key.address(), this.value, || future.poll(cx))
    }
}

#[pinned_drop]
impl<T: Send + Sync + 'static, F> PinnedDrop for LocalScope<T, F> {
    fn drop(self: Pin<&mut Self>) {
        let mut this = self.project();
        current::bind(this.key.address(), this.value, || this.future.set(None));
    }
}

impl<T: Send + Sync + 'static, F> fmt::Debug for LocalScope<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalScope").field("key", self.key).finish_non_exhaustive()
    }
}

/// A task-local value was read outside any of its scopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessError {
    name: &'static str,
}

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the task-local value {} is not set here", self.name)
    }
}

impl error::Error for AccessError {}
