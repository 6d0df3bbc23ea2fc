//! Finds an example's executable, for the tests and the benchmark that run one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::SystemTime;

/// The caller's own, so that the library is not built again.
const FEATURES: [(&str, bool); 7] = [
    ("hyper", cfg!(feature = "hyper")),
    ("macros", cfg!(feature = "macros")),
    ("time", cfg!(feature = "time")),
    ("tokio", cfg!(feature = "tokio")),
    ("tower", cfg!(feature = "tower")),
    ("trace", cfg!(feature = "trace")),
    ("tracing", cfg!(feature = "tracing")),
];

/// The example `name` in the caller's profile. A plain `cargo test` has built it already, but
/// `cargo test --test ..` and `cargo bench` have not, so a missing or stale one is built here.
pub fn executable(name: &str) -> PathBuf {
    // Cargo replaces the file even when it has nothing to do, which must not race with a run.
    static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

    let caller = std::env::current_exe().unwrap().canonicalize().unwrap();
    // How deep the caller lies in its profile's directory is Cargo's own affair.
    let target_dir =
        Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap().canonicalize().unwrap();
    let profile_dir = caller.ancestors().find(|dir| dir.parent() == Some(&target_dir)).unwrap();
    let file = format!("examples/{name}{}", std::env::consts::EXE_SUFFIX);
    let executable = profile_dir.join(file);

    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = ["src".into(), format!("examples/{name}.rs"), format!("examples/{name}")];
    let edited = sources.iter().filter_map(|source| modified(&root.join(source))).max();
    let mut built = BUILT.lock().unwrap();
    if !built.contains(&executable) && modified(&executable) <= edited {
        let profile = profile_dir.file_name().unwrap().to_str().unwrap();
        let status = Command::new(env!("CARGO"))
            .current_dir(root)
            .args(["build", "--quiet", "--no-default-features", "--example", name, "--profile"])
            .arg(if profile == "debug" { "dev" } else { profile })
            .args(FEATURES.iter().filter(|(_, is_on)| *is_on).flat_map(|(name, _)| ["-F", name]))
            .arg("--target-dir")
            .arg(&target_dir)
            .status();
        assert!(status.unwrap().success(), "cannot build the example {name}");
        built.push(executable.clone());
    }
    executable
}

/// When a file, or any file below a directory, last changed.
fn modified(path: &Path) -> Option<SystemTime> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| modified(&entry.path())).max()?,
        Err(_) => fs::metadata(path).ok()?.modified().ok(),
    }
}
