//! The contenders' pools. Each row builds its own, so that none inherits another's threads.

use std::sync::Once;

/// How many threads compute, for every contender.
pub const THREADS: usize = 2;

/// The default of `tines`, which tokio gets too.
const SPARES: usize = 256;

pub fn tines(threads: usize) -> tines::Pool {
    let builder = tines::Pool::builder().parallelism(threads);
    builder.build().expect("tines starts")
}

/// Gives the global pool `THREADS` workers, for rows that call free functions from outside.
pub fn configure_global() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let builder = tines::Pool::builder().parallelism(THREADS);
        builder.build_global().expect("no row has used the global pool");
    });
}

pub fn rayon(threads: usize) -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
    builder.build().expect("rayon starts")
}

/// Without the I/O and timer drivers, which would only slow it down here.
pub fn tokio(threads: usize) -> tokio::runtime::Runtime {
    configure_tokio(threads).build().expect("tokio starts")
}

pub fn tokio_with_timers(threads: usize) -> tokio::runtime::Runtime {
    configure_tokio(threads).enable_time().build().expect("tokio starts")
}

fn configure_tokio(threads: usize) -> tokio::runtime::Builder {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(threads).max_blocking_threads(SPARES);
    builder
}

pub fn chili(threads: usize) -> chili::ThreadPool {
    chili::ThreadPool::with_config(chili::Config {
        thread_count: threads.try_into().ok(),
        ..chili::Config::default()
    })
}

/// The threads of forte's pool, which has to be a static.
pub struct Forte(&'static forte::ThreadPool);

impl Forte {
    /// Gives `None` for more threads than forte has room for beside a caller.
    pub fn start(threads: usize) -> Option<Self> {
        static POOL: forte::ThreadPool = forte::ThreadPool::new();
        (threads < 32).then(|| {
            assert_eq!(POOL.resize_to(threads), threads);
            Self(&POOL)
        })
    }

    pub fn pool(&self) -> &'static forte::ThreadPool {
        self.0
    }
}

impl Drop for Forte {
    fn drop(&mut self) {
        self.0.depopulate();
    }
}
