//! A parallel gzip: `pipeline [FILE] > FILE.gz`. Without `FILE`, or with `-`, it reads standard input.
//!
//! It reads blocks, compresses them in parallel and writes them in order, in constant memory. Each
//! block becomes one gzip member, and `gzip -d` concatenates the members.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use flate2::{Compression, write::GzEncoder};
use futures::StreamExt;
use tines::stream::{ParallelStreamExt, from_blocking_iter};
use tines::{Handle, block_on_managed};

/// Each member starts with an empty dictionary, so smaller blocks compress worse.
const BLOCK_SIZE: usize = 256 << 10;

/// Enough to keep the workers busy while one block is slow.
const BLOCKS_PER_WORKER: usize = 4;

enum Failure {
    Read(io::Error),
    Write(io::Error),
}

/// Gives at least one block, since an empty file is not valid gzip. A short block is the last.
fn read_blocks(mut input: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let mut is_finished = false;
    std::iter::from_fn(move || {
        if is_finished {
            return None;
        }
        let mut block = Vec::with_capacity(BLOCK_SIZE);
        let result = input.by_ref().take(BLOCK_SIZE as u64).read_to_end(&mut block);
        is_finished = !matches!(result, Ok(BLOCK_SIZE));
        Some(result.map(|_| block))
    })
}

fn compress_block(block: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::with_capacity(block.len() / 2), Compression::default());
    encoder.write_all(block).and_then(|()| encoder.finish()).expect("a vector accepts every write")
}

async fn compress(input: impl Read + Send, mut output: impl Write + Send) -> Result<(), Failure> {
    let limit = BLOCKS_PER_WORKER * Handle::current().parallelism();
    from_blocking_iter(read_blocks(input))
        .par_map(limit, async |block| block.map(|block| compress_block(&block)))
        .consume(async |mut members| {
            while let Some(member) = members.next().await {
                let member = member.map_err(Failure::Read)?;
                let write_member = || output.write_all(&member).and_then(|()| output.flush());
                block_on_managed(write_member).map_err(Failure::Write)?;
            }
            Ok(())
        })
        .await
}

fn compress_to_stdout(path: &Path) -> Result<(), Failure> {
    let input: Box<dyn Read + Send> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(Failure::Read)?),
    };
    tines::block_on(compress(input, io::stdout()))
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let path = match &arguments[..] {
        [] => Path::new("-"),
        [path] => Path::new(path),
        _ => {
            eprintln!("usage: pipeline [FILE] > FILE.gz");
            return ExitCode::FAILURE;
        }
    };
    match compress_to_stdout(path) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Write(error)) if error.kind() == ErrorKind::BrokenPipe => {
            return ExitCode::SUCCESS;
        }
        Err(Failure::Write(error)) => eprintln!("pipeline: cannot write the output: {error}"),
        Err(Failure::Read(error)) => eprintln!("pipeline: cannot read {}: {error}", path.display()),
    }
    ExitCode::FAILURE
}
