//! The command line.

use std::path::PathBuf;
use std::time::Duration;

pub const USAGE: &str = "\
usage: cargo bench -- [OPTION...] [FILTER...]

  FILTER       run only the rows whose id contains one of these
  --list       show the rows without running them
  --csv PATH   also write the rows to PATH
  --svg PATH   also draw them in PATH
  --seconds N  time to spend on each row (default 1); every row gets at least 5 rounds

The exit status is 1 if a row misses its target.";

#[derive(Default)]
pub struct Options {
    pub filters: Vec<String>,
    pub list: bool,
    pub help: bool,
    pub csv: Option<PathBuf>,
    pub svg: Option<PathBuf>,
    pub budget: Duration,
}

impl Options {
    pub fn parse(mut args: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self { budget: Duration::from_secs(1), ..Self::default() };
        while let Some(arg) = args.next() {
            // Cargo appends `--bench`, which must not pass for a missing value.
            let mut value = || args.next().filter(|value| !value.starts_with("--"));
            match arg.as_str() {
                "--bench" => {}
                "--list" => options.list = true,
                "--help" | "-h" => options.help = true,
                "--csv" => options.csv = Some(value().ok_or("--csv needs a path")?.into()),
                "--svg" => options.svg = Some(value().ok_or("--svg needs a path")?.into()),
                "--seconds" => {
                    options.budget = value()
                        .and_then(|text| Duration::try_from_secs_f64(text.parse().ok()?).ok())
                        .ok_or("--seconds needs a number that is not negative")?;
                }
                _ if arg.starts_with('-') => return Err(format!("unknown option {arg}")),
                _ => options.filters.push(arg),
            }
        }
        Ok(options)
    }
}
