//! The arguments of `hadoop distcp`.

use std::num::NonZeroUsize;

use skep_model::{Result, bail, error};

use crate::dfs::arguments::Properties;

const USAGE: &str = "distcp [-update | -overwrite] [-delete] [-skipcrccheck] [-i] [-p[rbugpt]] \
    [-m N] [-bandwidth MB] SOURCE... TARGET";
const USUAL_PARALLELISM: usize = 8;
const MOST_PARALLELISM: usize = 32;

#[derive(Default)]
pub(super) struct Options<'a> {
    pub properties: Properties,
    pub update: bool,
    pub overwrite: bool,
    pub delete: bool,
    pub skips_contents: bool,
    pub ignores_failures: bool,
    /// The letters of `-p`.
    pub preserved: String,
    pub parallelism: usize,
    /// Bytes a second, for each file that is being copied.
    pub bandwidth: Option<f64>,
    pub sources: Vec<&'a str>,
    pub target: &'a str,
}

impl<'a> Options<'a> {
    pub fn parse(args: &'a [String]) -> Result<Self> {
        Self::read(args).map_err(|e| e.with_hint(format!("the usage is {USAGE}")))
    }

    fn read(mut args: &'a [String]) -> Result<Self> {
        let properties = Properties::take(&mut args)?;
        let mut options = Self { properties, parallelism: USUAL_PARALLELISM, ..Self::default() };
        let mut words = args.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| error!(Syntax, "{word} needs a value"));
            let no_number = || error!(Syntax, "{word} takes a number above 0");
            match word.strip_prefix("--").or(word.strip_prefix('-')) {
                None => options.sources.push(word),
                Some("update") => options.update = true,
                Some("overwrite") => options.overwrite = true,
                Some("delete") => options.delete = true,
                Some("skipcrccheck") => options.skips_contents = true,
                Some("i") => options.ignores_failures = true,
                Some("m") => {
                    let maps: NonZeroUsize = value()?.parse().map_err(|_| no_number())?;
                    options.parallelism = maps.get().min(MOST_PARALLELISM);
                }
                Some("bandwidth") => {
                    let megabytes = value()?.parse::<f64>().ok().filter(|rate| *rate >= 0.001);
                    options.bandwidth = Some(megabytes.ok_or_else(no_number)? * f64::from(1 << 20));
                }
                // These only steer MapReduce, or how a file gets its bytes.
                Some("strategy" | "numListstatusThreads" | "copybuffersize") => _ = value()?,
                Some("direct" | "append" | "useiterator") => {}
                Some("p") => options.preserved.push_str("rbugpt"),
                // There is one kind of checksum, so `c` is always kept.
                Some(flag)
                    if flag.starts_with('p') && flag.chars().all(|c| "rbugptc".contains(c)) =>
                {
                    options.preserved.push_str(&flag[1..]);
                }
                Some(_) => {
                    bail!(Syntax, "{} is not supported", word.split('=').next().unwrap_or(word))
                }
            }
        }
        options.target = options.sources.pop().unwrap_or_default();
        match options {
            Self { ref sources, .. } if sources.is_empty() => {
                bail!(Syntax, "a source and a target are needed")
            }
            Self { update: true, overwrite: true, .. } => {
                bail!(Syntax, "-update and -overwrite exclude each other")
            }
            Self { delete: true, update: false, overwrite: false, .. } => {
                bail!(Syntax, "-delete needs -update or -overwrite")
            }
            _ => Ok(options),
        }
    }

    pub fn preserves(&self, letter: char) -> bool {
        self.preserved.contains(letter)
    }
}
