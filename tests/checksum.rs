//! The `checksum` example, run as a process on generated files.
#![cfg(unix)]

#[path = "support/example.rs"]
mod example;
#[path = "support/process.rs"]
mod process;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use process::{Finished, finish};
use tempfile::TempDir;

const MIB: usize = 1 << 20;

/// A directory to run the example in.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: impl AsRef<Path>) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    /// Writes `len` seeded bytes and returns their hash, computed serially.
    fn write(&self, name: impl AsRef<Path>, len: usize) -> blake3::Hash {
        let mut contents = vec![0; len];
        fastrand::Rng::with_seed(len as u64).fill(&mut contents);
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &contents).unwrap();
        blake3::hash(&contents)
    }

    /// The same, returning the line that the example should print.
    fn add(&self, name: &str, len: usize) -> String {
        format!("{}  {name}\n", self.write(name, len))
    }

    /// A shell that runs `script` with the example as `$0`.
    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).arg(example::executable("checksum"));
        shell.current_dir(&self.0).env("TINES_PARALLELISM", "2");
        shell
    }

    fn checksum(&self, paths: &[&str]) -> Finished {
        finish(self.shell(r#"exec "$0" "$@""#).args(paths))
    }
}

#[test]
fn walks_the_current_directory_by_default_and_sorts_by_bytes() {
    let files = Files::new();
    let names = ["./.hidden", "./B", "./a.txt", "./a/b/c", "./a/z", "./b"];
    let expected: String = names.iter().zip(0..).map(|(name, len)| files.add(name, len)).collect();
    fs::create_dir(files.path("empty")).unwrap();
    assert_eq!(files.checksum(&[]).success(), expected);
}

#[test]
fn sorts_across_arguments() {
    let files = Files::new();
    let expected = files.add("a/x", 1) + &files.add("b", 2) + &files.add("c/x", 3);
    files.write("not-asked-for", 4);
    assert_eq!(files.checksum(&["c", "b", "a"]).success(), expected);
}

#[test]
fn an_empty_directory_prints_nothing() {
    assert_eq!(Files::new().checksum(&[]).success(), "");
}

#[test]
fn subtrees_give_the_serial_hash_at_every_boundary() {
    let files = Files::new();
    let lens = [0, 1, 1024, 1025, 65_536, MIB, MIB + 1, 2 * MIB, 2 * MIB + 1, 5 * MIB - 1023];
    let expected = lens.map(|len| files.add(&format!("./{len:08}"), len)).concat();
    for threads in ["1", "2", "8"] {
        let run = finish(files.shell(r#"exec "$0""#).env("TINES_PARALLELISM", threads));
        assert_eq!(run.success(), expected);
    }
}

#[test]
fn odd_names_are_escaped_as_b3sum_expects() {
    let files = Files::new();
    let names = [
        (" two  spaces ", "", " two  spaces "),
        ("-", "", "./-"),
        ("--help", "", "--help"),
        ("back\\slash", "\\", r"back\\slash"),
        ("new\nline", "\\", r"new\nline"),
        ("re\rturn", "", "re\rturn"),
        ("tab\t*'\"", "", "tab\t*'\""),
        ("日本語", "", "日本語"),
    ];
    let line = |(name, mark, printed)| format!("{mark}{}  {printed}\n", files.write(name, 5));
    let expected = names.map(line).concat();
    assert_eq!(files.checksum(&names.map(|(name, ..)| name)).success(), expected);
}

#[test]
fn b3sum_accepts_the_output_where_it_is_installed() {
    if Command::new("b3sum").arg("--version").output().is_err() {
        return println!("skipped: b3sum is not installed");
    }
    let files = Files::new();
    let names = [" a  b ", "-", "*c", r"d\n", "e\nf", "g\rh", "i\r\nj", "k/l\tm", "日本語"];
    (names.iter().zip(0..)).for_each(|(name, len)| _ = files.write(name, len));
    files.write("large", 3 * MIB + 1);
    let checked = finish(&mut files.shell(r#""$0" * | b3sum --check"#)).success();
    assert_eq!(checked.matches(": OK\n").count(), names.len() + 1, "{checked}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_unicode_is_printed_as_b3sum_prints_it() {
    use std::os::unix::ffi::OsStrExt;

    let files = Files::new();
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9");
    let expected = format!("{}  caf\u{fffd}\n", files.write(name, 5));
    assert_eq!(finish(files.shell(r#"exec "$0" "$1""#).arg(name)).success(), expected);
}

#[test]
fn follows_links_only_when_they_are_arguments() {
    let files = Files::new();
    let hash = files.write("dir/file", 9);
    for (target, link) in
        [("dir/file", "to-file"), ("dir", "to-dir"), ("..", "dir/loop"), ("gone", "broken")]
    {
        symlink(target, files.path(link)).unwrap();
    }
    assert_eq!(files.checksum(&[]).success(), format!("{hash}  ./dir/file\n"));
    assert_eq!(
        files.checksum(&["to-file", "to-dir"]).success(),
        format!("{hash}  to-dir/file\n{hash}  to-file\n")
    );
}

#[test]
fn skips_pipes_and_sockets_inside_directory() {
    let files = Files::new();
    let expected = files.add("./file", 3);
    let _socket = UnixListener::bind(files.path("socket")).unwrap();
    let run = finish(&mut files.shell(r#"mkfifo pipe && exec "$0" ."#));
    assert_eq!(run.success(), expected);
}

#[test]
fn hashes_pipes_and_devices_named_as_arguments() {
    let files = Files::new();
    let (hash, empty) = (files.write("file", MIB + 1), blake3::hash(b""));
    let script = r#"mkfifo pipe; cat file > pipe &
        cat file | "$0" /dev/stdin pipe /dev/null file /dev/stdin"#;
    let expected = format!(
        "{empty}  /dev/null\n{hash}  /dev/stdin\n{empty}  /dev/stdin\n{hash}  file\n{hash}  pipe\n"
    );
    assert_eq!(finish(&mut files.shell(script)).success(), expected);
}

#[test]
fn socket_named_as_argument_is_an_error() {
    let files = Files::new();
    let _socket = UnixListener::bind(files.path("socket")).unwrap();
    let run = files.checksum(&["socket"]);
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.starts_with("checksum: socket: "), "{}", run.stderr);
}

#[test]
fn a_missing_path_is_named_and_the_rest_is_hashed() {
    let files = Files::new();
    let expected = files.add("a", 1) + &files.add("z", 2);
    let run = files.checksum(&["a", "missing", "z"]);
    assert_eq!((run.code, run.stdout), (Some(1), expected));
    assert!(run.stderr.starts_with("checksum: missing: "), "{}", run.stderr);
    assert_eq!(run.stderr.lines().count(), 1);
}

#[test]
fn unreadable_paths_are_named_and_the_rest_is_hashed() {
    use std::os::unix::process::CommandExt;
    const NOBODY: u32 = 65534;

    let files = Files::new();
    let expected = files.add("tree/open", 1);
    files.write("tree/closed-dir/file", 2);
    files.write("tree/closed-file", 3);
    let chmod =
        |name, mode| fs::set_permissions(files.path(name), Permissions::from_mode(mode)).unwrap();
    chmod("tree/closed-dir", 0o000);
    chmod("tree/closed-file", 0o000);

    let mut shell = files.shell(r#"exec "$0" tree"#);
    // Root may read anything, so it runs a copy of the example as another user.
    if File::open(files.path("tree/closed-file")).is_ok() {
        finish(&mut files.shell(r#"cp "$0" copy && chmod a+rx . copy tree tree/open"#)).success();
        shell = files.shell("exec ./copy tree");
        shell.uid(NOBODY).gid(NOBODY);
    }
    let run = finish(&mut shell);
    chmod("tree/closed-dir", 0o700);

    assert_eq!((run.code, run.stdout), (Some(1), expected));
    let named: Vec<_> = run.stderr.lines().map(|line| line.split(": ").nth(1)).collect();
    assert_eq!(named, [Some("tree/closed-dir"), Some("tree/closed-file")]);
}

#[test]
fn works_with_few_file_descriptors_and_many_workers() {
    let files = Files::new();
    let small = (0..600).map(|i| files.add(&format!("./{:03}/{i:03}", i / 3), i));
    let mut expected: String = small.collect();
    // A file that outlasts a time slice stays open while its joins yield to other files.
    let hash = files.write("large000", 32 * MIB);
    for i in 0..48 {
        let name = format!("./large{i:03}");
        if i > 0 {
            fs::hard_link(files.path("large000"), files.path(&name)).unwrap();
        }
        expected += &format!("{hash}  {name}\n");
    }
    // Just above the example's own bound, and well below the 64 that it has to work under.
    let mut shell = files.shell(r#"ulimit -n 40 && exec "$0""#);
    assert_eq!(finish(shell.env("TINES_PARALLELISM", "64")).success(), expected);
}

#[test]
fn walks_a_deep_tree() {
    let files = Files::new();
    let mut lines: Vec<_> =
        (0..300).map(|depth| files.add(&format!("./{}f", "d/".repeat(depth)), 1)).collect();
    lines.reverse();
    assert_eq!(files.checksum(&[]).success(), lines.concat());
}

#[test]
#[cfg(target_os = "linux")]
fn memory_stays_far_below_the_size_of_a_file() {
    use std::io::Read;
    const LEN: usize = 256 * MIB;

    let files = Files::new();
    File::create(files.path("sparse")).unwrap().set_len(LEN as u64).unwrap();
    // More output than a pipe holds keeps the process alive once it has hashed everything.
    let empty = "e".repeat(200);
    files.write(&empty, 0);
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut shell = files.shell(r#"exec "$0" sparse "$@""#);
    let child = shell.args([&empty; 5000]).stdout(writer).spawn().unwrap();
    drop(shell);

    let status_file = format!("/proc/{}/status", child.id());
    let watcher = std::thread::spawn(move || {
        reader.read_exact(&mut [0]).unwrap();
        fs::read_to_string(status_file).unwrap()
    });
    assert_eq!(process::wait(child), Some(0));
    let status = watcher.join().unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_kib: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(peak_kib * 1024 < LEN / 2, "peak of {peak_kib} KiB");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let files = Files::new();
    files.write("file", 1);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let errors = File::create(files.path("errors")).unwrap();
    let child = files.shell(r#"exec "$0" file"#).stdout(writer).stderr(errors).spawn();
    assert_eq!(process::wait(child.unwrap()), Some(0));
    assert_eq!(fs::read_to_string(files.path("errors")).unwrap(), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let files = Files::new();
    files.write("file", 1);
    let run = finish(&mut files.shell(r#"exec "$0" > /dev/full"#));
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.contains("cannot write"), "{}", run.stderr);
}

#[test]
fn the_rest_is_hashed_when_nobody_reads_the_errors() {
    let files = Files::new();
    let expected = files.add("z", 1);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let child = files.shell(r#"exec "$0" missing z > sums"#).stderr(writer).spawn();
    assert_eq!(process::wait(child.unwrap()), Some(1));
    assert_eq!(fs::read_to_string(files.path("sums")).unwrap(), expected);
}

/// Every other test shows that there is none without a terminal.
#[test]
#[cfg(target_os = "linux")]
fn a_progress_bar_shows_on_a_terminal() {
    if Command::new("script").arg("--version").output().is_err() {
        return println!("skipped: script, which makes a terminal, is not installed");
    }
    let files = Files::new();
    let expected = files.add("file", 3);
    let script = r#"ln -s "$0" link && script -qec './link file > sums' /dev/null < /dev/null"#;
    let screen = finish(files.shell(script).env("TERM", "xterm")).success();
    assert!(screen.contains(" B/3 B"), "{screen:?}");
    assert_eq!(fs::read_to_string(files.path("sums")).unwrap(), expected);
}
