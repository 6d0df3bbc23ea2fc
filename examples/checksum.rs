//! Prints the BLAKE3 hash of every regular file below each path, for `b3sum --check`.
//!
//! `cargo run --release --example checksum -- [PATH...]`
//!
//! A pipe or device is hashed if it is named as an argument, and skipped inside a directory.
//!
//! Lines are sorted by the bytes of the path. The format cannot spell a name that is not Unicode:
//! like `b3sum`, this prints U+FFFD there, and `b3sum --check` refuses that line. A carriage return
//! is not escaped, since b3sum 1.2 refuses that escape. Version 1.8 reads it too, except at the very
//! end of a name.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use async_lock::Semaphore;
use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use blake3::{Hash, Hasher};
use indicatif::{ProgressBar, ProgressStyle};
use tines::{block_on_managed, join};

/// The most that one thread hashes in one go: long enough to hide the cost of a join.
const LEAF_BYTES: u64 = 1 << 20;

/// The pool may run hundreds of blocking calls at once, more than a process may have files open.
static OPEN_FILES: Semaphore = Semaphore::new(32);

type Entry = (PathBuf, io::Result<Metadata>);
type Sum = (PathBuf, io::Result<Hash>);

fn main() -> ExitCode {
    let mut paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.is_empty() {
        paths.push(".".into());
    }

    // indicatif draws nothing unless standard error is a terminal.
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}");
    let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
    let roots = paths.iter().map(|path| entry(path.clone(), fs::metadata(path), &bar));
    let (streams, roots) = roots.partition(|(_, metadata)| metadata.as_ref().is_ok_and(is_stream));
    let (mut sums, stream_sums) =
        tines::block_on(join(walk(roots, &bar), async || hash_streams(streams)));
    sums.extend(stream_sums);
    bar.finish_and_clear();

    sums.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    match print(&sums) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("checksum: cannot write: {error}");
            ExitCode::FAILURE
        }
        _ if sums.iter().any(|(_, hash)| hash.is_err()) => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    }
}

/// Adds a file's size to the bar as soon as the file is found.
fn entry(path: PathBuf, metadata: io::Result<Metadata>, bar: &ProgressBar) -> Entry {
    let file = metadata.as_ref().ok().filter(|metadata| metadata.is_file());
    bar.inc_length(file.map_or(0, Metadata::len));
    (path, metadata)
}

fn is_stream(metadata: &Metadata) -> bool {
    !metadata.is_file() && !metadata.is_dir()
}

/// Reads each stream to its end, in argument order, since two paths may name the same stream.
fn hash_streams(streams: Vec<Entry>) -> Vec<Sum> {
    let hash_stream = |path: &Path| Ok(Hasher::new().update_reader(File::open(path)?)?.finalize());
    let hash_entry = |(path, _): Entry| {
        let hash = block_on_managed(|| hash_stream(&path));
        (path, hash)
    };
    streams.into_iter().map(hash_entry).collect()
}

// Rust cannot prove a recursive `async fn` to be `Send`, so recursion spells its return type out.
#[allow(clippy::manual_async_fn)]
fn walk(mut entries: Vec<Entry>, bar: &ProgressBar) -> impl Future<Output = Vec<Sum>> + Send {
    async move {
        while entries.len() == 1 {
            let (path, metadata) = entries.remove(0);
            let hash = match metadata {
                Ok(metadata) if metadata.is_dir() => match list(&path, bar).await {
                    Ok(children) => {
                        entries = children;
                        continue;
                    }
                    Err(error) => Err(error),
                },
                Ok(metadata) if metadata.is_file() => hash_file(&path, bar).await,
                Ok(_link_pipe_or_device) => continue,
                Err(error) => Err(error),
            };
            return vec![(path, hash)];
        }
        if entries.is_empty() {
            return Vec::new();
        }
        let rest = entries.split_off(entries.len() / 2);
        let (mut sums, more) = join(|| walk(entries, bar), || walk(rest, bar)).await;
        sums.extend(more);
        sums
    }
}

async fn list(directory: &Path, bar: &ProgressBar) -> io::Result<Vec<Entry>> {
    let _permit = OPEN_FILES.acquire().await;
    block_on_managed(|| {
        // `DirEntry::metadata` does not follow links.
        fs::read_dir(directory)?
            .map(|child| child.map(|child| entry(child.path(), child.metadata(), bar)))
            .collect()
    })
}

async fn hash_file(path: &Path, bar: &ProgressBar) -> io::Result<Hash> {
    let _permit = OPEN_FILES.acquire().await;
    let file = &block_on_managed(|| File::open(path))?;
    let len = block_on_managed(|| file.metadata())?.len();
    let start = Reader { file, offset: 0, bar };
    if len <= LEAF_BYTES {
        // Read to the end, since files such as those in /proc understate their length.
        return Ok(Hasher::new().update_reader(start)?.finalize());
    }
    let (left, right) = hash_halves(start, len).await?;
    Ok(hazmat::merge_subtrees_root(&left, &right, Mode::Hash))
}

/// Hashes, in parallel, the two subtrees that BLAKE3 splits the next `len` bytes into.
#[allow(clippy::manual_async_fn)]
fn hash_halves(
    start: Reader,
    len: u64,
) -> impl Future<Output = io::Result<(ChainingValue, ChainingValue)>> + Send {
    async move {
        let left_len = hazmat::left_subtree_len(len);
        let middle = Reader { offset: start.offset + left_len, ..start };
        let (left, right) =
            join(|| hash_subtree(start, left_len), || hash_subtree(middle, len - left_len)).await;
        Ok((left?, right?))
    }
}

async fn hash_subtree(start: Reader<'_>, len: u64) -> io::Result<ChainingValue> {
    if len > LEAF_BYTES {
        let (left, right) = hash_halves(start, len).await?;
        return Ok(hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash));
    }
    let mut hasher = Hasher::new();
    hasher.set_input_offset(start.offset);
    if hasher.update_reader(start.take(len))?.count() < len {
        return Err(io::Error::other("the file shrank while it was read"));
    }
    Ok(hasher.finalize_non_root())
}

/// Reads from a position of its own, so that many threads can share one open file.
#[derive(Clone, Copy)]
struct Reader<'a> {
    file: &'a File,
    offset: u64,
    bar: &'a ProgressBar,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let read_at = std::os::unix::fs::FileExt::read_at;
        #[cfg(windows)]
        let read_at = std::os::windows::fs::FileExt::seek_read;

        let count = block_on_managed(|| read_at(self.file, buffer, self.offset))?;
        self.offset += count as u64;
        self.bar.inc(count as u64);
        Ok(count)
    }
}

fn print(sums: &[Sum]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for (path, hash) in sums {
        let mut name = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        if name == "-" {
            name.insert_str(0, "./"); // b3sum takes a bare dash for standard input.
        }
        match hash {
            Ok(hash) if name.contains(['\\', '\n']) => {
                let name = name.replace('\\', r"\\").replace('\n', r"\n");
                writeln!(out, r"\{hash}  {name}")?;
            }
            Ok(hash) => writeln!(out, "{hash}  {name}")?,
            // A message that cannot be written must not cost the other lines.
            Err(error) => _ = writeln!(io::stderr(), "checksum: {name}: {error}"),
        }
    }
    out.flush()
}
