//! The deprecated names for building a pool.

#![allow(deprecated)]

use std::any::Any;
use std::error::Error;

use crate::builder::ThreadPoolBuilder;
use crate::thread_pool::ThreadPool;

/// The former name of [`ThreadPoolBuilder`].
#[deprecated(note = "replaced by `ThreadPoolBuilder`")]
#[derive(Debug, Default)]
pub struct Configuration(ThreadPoolBuilder);

macro_rules! forward_setters {
    ($(fn $name:ident$([$($generics:tt)*])?($($argument:ident: $type:ty)?);)*) => {$(
        #[doc = concat!("See [`ThreadPoolBuilder::", stringify!($name), "`].")]
        pub fn $name$(<$($generics)*>)?(self $(, $argument: $type)?) -> Self {
            Self(self.0.$name($($argument)?))
        }
    )*};
}

impl Configuration {
    /// See [`ThreadPoolBuilder::new`].
    pub fn new() -> Self {
        Self::default()
    }

    /// See [`ThreadPoolBuilder::build`].
    pub fn build(self) -> Result<ThreadPool, Box<dyn Error + 'static>> {
        Ok(self.0.build()?)
    }

    forward_setters! {
        fn thread_name[F: FnMut(usize) -> String + 'static](closure: F);
        fn num_threads(num_threads: usize);
        fn panic_handler[H: Fn(Box<dyn Any + Send>) + Send + Sync + 'static](panic_handler: H);
        fn stack_size(stack_size: usize);
        fn breadth_first();
        fn start_handler[H: Fn(usize) + Send + Sync + 'static](start_handler: H);
        fn exit_handler[H: Fn(usize) + Send + Sync + 'static](exit_handler: H);
    }
}

impl ThreadPool {
    /// See [`ThreadPoolBuilder::build`].
    #[deprecated(note = "replaced by `ThreadPoolBuilder::build`")]
    pub fn new(configuration: Configuration) -> Result<Self, Box<dyn Error>> {
        configuration.build()
    }
}

/// See [`ThreadPoolBuilder::build_global`].
#[deprecated(note = "replaced by `ThreadPoolBuilder::build_global`")]
pub fn initialize(config: Configuration) -> Result<(), Box<dyn Error>> {
    Ok(config.0.build_global()?)
}
