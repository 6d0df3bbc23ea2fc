//! Generated files for the rows that read some.

use std::fs;
use std::io::Write;

use tempfile::TempDir;

/// A tree of 200 directories, two levels deep, each with `per_directory` files of up to 16 KiB.
pub fn small(per_directory: usize) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(0);
    let mut contents = [0; 16 << 10];
    for index in 0..200 {
        let directory = root.path().join(format!("{}/{index}", index % 10));
        fs::create_dir_all(&directory).unwrap();
        for file in 0..per_directory {
            let contents = &mut contents[..rng.usize(..=16 << 10)];
            rng.fill(contents);
            fs::write(directory.join(format!("{file}.bin")), contents).unwrap();
        }
    }
    root
}

/// A directory with one file, `large.bin`, of 1 GiB.
pub fn large() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let mut file = fs::File::create(root.path().join("large.bin")).unwrap();
    let mut rng = fastrand::Rng::with_seed(0);
    let mut mebibyte = vec![0; 1 << 20];
    for _ in 0..1024 {
        rng.fill(&mut mebibyte);
        file.write_all(&mebibyte).unwrap();
    }
    // Otherwise the kernel writes it out while the rounds run.
    file.sync_all().unwrap();
    root
}
