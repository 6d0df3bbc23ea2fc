//! Parallel streams, async scopes and cancellation, beside tokio's tasks.

use std::fs::{self, File};
use std::future::pending;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use futures::{FutureExt, StreamExt, stream};
use tines::block_on_managed;
use tines::stream::ParallelStreamExt;

use crate::harness::{Bench, Outcome, Race, Target};
use crate::pools::{self, THREADS};
use crate::trees::{Spin, mix};

const ITEM_COUNT: u64 = 100_000;
const LIMIT: usize = 32;

pub fn rows(bench: &mut Bench) {
    let work = "`par_map`, 100,000 items of 2 µs in order, 32 at a time";
    bench.row("stream/2us", work, Target::SpeedUp(1.2), || {
        let spin = Spin::micros(2);
        compare_computing_streams(move |item| spin.run() ^ item)
    });
    bench.row("stream/empty", "the same with empty items", Target::SpeedUp(3.0), || {
        compare_computing_streams(|item| item)
    });
    let work = "the same with a cached file read in each, against `spawn_blocking`";
    bench.row("stream/read", work, Target::SpeedUp(3.0), compare_reading_streams);
    let work = "`par_for_each`, 100,000 items of 2 µs, against `buffer_unordered`";
    bench.row("stream/for-each", work, Target::None, compare_unordered_streams);
    let work = "`async_scope`, 100,000 children, against `JoinSet`";
    bench.row("stream/scope", work, Target::SpeedUp(3.0), compare_scopes);
    let work = "abort of a blocked child and a suspended one, until the handle resolves";
    bench.row("stream/cancel", work, Target::AtMost(5.0), compare_cancellations);
    let work = "`pipeline` of 256 MiB of text, against the same compressor on one thread";
    bench.row("stream/pipeline", work, Target::SpeedUp(1.85), compare_compressors);
}

/// Depends on the order of the outputs.
fn update_checksum(checksum: u64, output: u64) -> std::future::Ready<u64> {
    std::future::ready(checksum.rotate_left(1) ^ output)
}

/// `ours` maps an item in a parallel stage, and `theirs` spawns a tokio task for it.
fn compare_streams(
    ours: impl Fn(u64) -> u64 + Copy + Send + Sync + 'static,
    theirs: impl Fn(u64) -> tokio::task::JoinHandle<u64> + Copy + Send + 'static,
) -> Outcome {
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    Race::new(|_| {
        let stage = stream::iter(0..ITEM_COUNT).par_map(LIMIT, async move |item| ours(item));
        let checksum = stage.consume(|outputs| outputs.fold(0, update_checksum));
        pool.block_on(pool.spawn(checksum)).unwrap()
    })
    .peer("tokio", |_| {
        let outputs = stream::iter(0..ITEM_COUNT).map(theirs).buffered(LIMIT).map(Result::unwrap);
        tokio.block_on(tokio.spawn(outputs.fold(0, update_checksum))).unwrap()
    })
    .run()
}

fn compare_computing_streams(
    compute: impl Fn(u64) -> u64 + Copy + Send + Sync + 'static,
) -> Outcome {
    compare_streams(compute, move |item| tokio::spawn(async move { compute(item) }))
}

fn compare_unordered_streams() -> Outcome {
    let (pool, tokio, spin) = (pools::tines(THREADS), pools::tokio(THREADS), Spin::micros(2));
    let compute = move |_| async move { _ = spin.run() };
    let items = || stream::iter(0..ITEM_COUNT);
    Race::new(|_| pool.block_on(pool.spawn(items().par_for_each(LIMIT, compute))).unwrap())
        .peer("tokio", |_| {
            let tasks = items().map(move |item| tokio::spawn(compute(item)));
            let finished = tasks.buffer_unordered(LIMIT).for_each(async |task| task.unwrap());
            tokio.block_on(tokio.spawn(finished)).unwrap()
        })
        .run()
}

fn compare_reading_streams() -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let create_file = |index| {
        let path = directory.path().join(format!("{index}.bin"));
        fs::write(&path, vec![7; 1024 + index]).unwrap();
        path
    };
    let paths = &*(0..LIMIT).map(create_file).collect::<Vec<_>>().leak();
    let read = move |item: u64| fs::read(&paths[item as usize % LIMIT]).unwrap().len() as u64;
    compare_streams(
        move |item| block_on_managed(|| read(item)),
        move |item| tokio::task::spawn_blocking(move || read(item)),
    )
}

fn compare_scopes() -> Outcome {
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    Race::new(|_| {
        let sum = tines::async_scope(async |scope| {
            let handles: Vec<_> = (0..ITEM_COUNT).map(|n| scope.spawn(async move { n })).collect();
            let mut sum = 0;
            for handle in handles {
                sum += handle.await;
            }
            sum
        });
        pool.block_on(pool.spawn(sum)).unwrap()
    })
    .peer("tokio", |_| {
        let sum = async {
            let (mut set, mut sum) = (tokio::task::JoinSet::new(), 0);
            (0..ITEM_COUNT).for_each(|n| drop(set.spawn(async move { n })));
            while let Some(n) = set.join_next().await {
                sum += n.unwrap();
            }
            sum
        };
        tokio.block_on(tokio.spawn(sum)).unwrap()
    })
    .run()
}

/// The blocked child receives from a channel whose sender the suspended child owns.
fn compare_cancellations() -> Outcome {
    /// Long enough for the blocked child to sleep and for the other threads to park.
    const SETUP_DELAY: Duration = Duration::from_millis(20);
    let (pool, tokio) = (pools::tines(THREADS), pools::tokio(THREADS));
    let create_children = || {
        let (sender, receiver) = mpsc::channel::<()>();
        (pending::<()>().map(move |()| drop(sender)), move || receiver.recv().is_err())
    };
    Race::new(|clock| {
        let (suspended, receive) = create_children();
        let task = pool.spawn(tines::join(suspended, async || block_on_managed(receive)));
        std::thread::sleep(SETUP_DELAY);
        clock.time(|| {
            task.abort();
            futures::executor::block_on(task).unwrap_err().is_cancelled()
        })
    })
    .peer("tokio", |clock| {
        let (suspended, receive) = create_children();
        let (task, blocked) = (tokio.spawn(suspended), tokio.spawn_blocking(receive));
        std::thread::sleep(SETUP_DELAY);
        clock.time(|| {
            task.abort();
            futures::executor::block_on(blocked).unwrap()
        })
    })
    .run()
}

/// Writes lines of words whose frequencies are skewed, as in prose.
fn generate_text(path: &Path, byte_count: usize) {
    let (mut file, mut random) =
        (BufWriter::new(File::create(path).unwrap()), fastrand::Rng::with_seed(0));
    let create_word = |index| format!("{:x} ", mix(index) >> (20 + index % 10 * 4));
    let words: Vec<_> = (0..4096).map(create_word).collect();
    let mut written_count = 0;
    while written_count < byte_count {
        let word = &words[(random.f64().powi(4) * words.len() as f64) as usize];
        let word = if random.u8(..12) == 0 { "\n" } else { word };
        file.write_all(word.as_bytes()).unwrap();
        written_count += word.len();
    }
    file.into_inner().unwrap().sync_all().unwrap();
}

/// The peer makes the same gzip members as the example, in a plain loop.
fn compare_compressors() -> Outcome {
    const BLOCK_SIZE: u64 = 256 << 10;
    let directory = tempfile::tempdir().unwrap();
    let [input_path, output_path] = ["input", "output.gz"].map(|name| directory.path().join(name));
    generate_text(&input_path, 256 << 20);
    let mut pipeline = Command::new(crate::example::executable("pipeline"));
    pipeline.arg(&input_path).env("TINES_PARALLELISM", THREADS.to_string()).stdin(Stdio::null());
    let get_output_size = || fs::metadata(&output_path).unwrap().len();
    Race::new(|clock| {
        pipeline.stdout(File::create(&output_path).unwrap());
        assert!(clock.time(|| pipeline.status()).unwrap().success());
        get_output_size()
    })
    .peer("one thread", |clock| {
        let (input, mut output) =
            (File::open(&input_path).unwrap(), File::create(&output_path).unwrap());
        let mut block = Vec::new();
        clock.time(|| {
            loop {
                block.clear();
                let length = (&input).take(BLOCK_SIZE).read_to_end(&mut block).unwrap();
                let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
                encoder.write_all(&block).unwrap();
                output.write_all(&encoder.finish().unwrap()).unwrap();
                if (length as u64) < BLOCK_SIZE {
                    break;
                }
            }
        });
        get_output_size()
    })
    .run()
}
