//! The commands that describe paths, other than `-ls`.

use std::io::{self, Write};

use chrono::DateTime;
use regex::Regex;
use skep_model::{ErrorKind, Result, bail, error};

use super::{Capacity, Item, Run, Summary};
use crate::permissions::mode_text;
use crate::{Need, glob};

/// The expression of `-find`, whose terms must all hold.
pub(super) struct Find(Vec<Term>);

enum Term {
    Name { pattern: Regex, lower_case: bool },
    Print(char),
}

impl Find {
    pub fn parse(mut words: &[String]) -> Result<Self> {
        let mut terms = Vec::new();
        while let Some(word) = words.split_off_first() {
            terms.push(match word.as_str() {
                "-a" | "-and" => continue,
                "-print" => Term::Print('\n'),
                "-print0" => Term::Print('\0'),
                "-name" | "-iname" => {
                    let pattern = words.split_off_first();
                    let pattern =
                        pattern.ok_or_else(|| error!(Syntax, "{word} needs a pattern"))?;
                    let lower_case = word == "-iname";
                    let pattern = if lower_case { pattern.to_lowercase() } else { pattern.clone() };
                    Term::Name { pattern: glob::matcher(&pattern)?, lower_case }
                }
                _ => bail!(Invalid, "Unexpected argument: {word}"),
            });
        }
        if !terms.iter().any(|term| matches!(term, Term::Print(_))) {
            terms.push(Term::Print('\n'));
        }
        Ok(Self(terms))
    }

    pub fn print(&self, item: &Item, out: &mut dyn Write) -> io::Result<()> {
        for term in &self.0 {
            match term {
                Term::Print(end) => write!(out, "{}{end}", item.shown)?,
                Term::Name { pattern, lower_case } => {
                    let name = item.location.name();
                    if !pattern.is_match(&if *lower_case {
                        name.to_lowercase()
                    } else {
                        name.into()
                    }) {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Run<'_> {
    pub(super) fn size_text(&self, size: u64) -> String {
        if self.flags.has("-h") { human(size) } else { size.to_string() }
    }

    async fn summary(&mut self, item: &Item) -> Result<Summary> {
        self.files.at(&item.location).summary(&item.location).await
    }

    pub(super) async fn test(&mut self, pattern: &str) -> Result<()> {
        let flag = match self.flags.0[..] {
            [] => bail!(Syntax, "No test flag given"),
            [(flag, _)] => flag,
            _ => bail!(Syntax, "Only one test flag is allowed"),
        };
        let items = self.files.glob(pattern).await?;
        self.failed = items.is_empty();
        for item in items {
            self.failed |= !match flag {
                "-d" => item.is_directory(),
                "-f" => !item.is_directory(),
                "-s" => item.size() > 0,
                "-z" => item.size() == 0,
                "-r" | "-w" => {
                    let need = if flag == "-r" { Need::Read } else { Need::Write };
                    match self.files.at(&item.location).check(&item.location, need).await {
                        Err(error) if error.kind == ErrorKind::Permission => false,
                        other => other.map(|()| true)?,
                    }
                }
                _ => true,
            };
        }
        Ok(())
    }

    pub(super) fn stat(&mut self, item: &Item, format: &str) -> Result<()> {
        let status = item.existing()?;
        let time = |millis| {
            let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
            time.format("%Y-%m-%d %H:%M:%S").to_string()
        };
        let (mut line, mut chars) = (String::new(), format.chars());
        while let Some(c) = chars.next() {
            line += &match chars.by_ref().take((c == '%').into()).next() {
                Some('a') => format!("{:o}", status.mode),
                Some('A') => mode_text(status.mode, false)[1..].into(),
                Some('b') => status.size.to_string(),
                Some('F') => if item.is_directory() { "directory" } else { "regular file" }.into(),
                Some('g') => status.group.clone(),
                Some('n') => item.location.name().into(),
                Some('o') => status.block_size.to_string(),
                Some('r') => status.replication.to_string(),
                Some('u') => status.owner.clone(),
                Some('x') => time(status.accessed),
                Some('X') => status.accessed.to_string(),
                Some('y') => time(status.modified),
                Some('Y') => status.modified.to_string(),
                other => other.unwrap_or(c).into(),
            };
        }
        Ok(writeln!(self.out, "{line}")?)
    }

    pub(super) async fn disk_usage(&mut self, paths: &[String]) -> Result<()> {
        let header = ["SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"];
        let mut rows = Vec::from_iter(self.flags.has("-v").then(|| header.map(String::from)));
        for named in self.expand(paths).await {
            let is_opened = named.is_directory() && !self.flags.has("-s");
            for item in if is_opened { self.children(&named).await } else { vec![named] } {
                let sizes = match item.file() {
                    Ok(file) => Ok([file.size, file.size * u64::from(file.replication)]),
                    Err(_) => self.summary(&item).await.map(|it| [it.usage.bytes, it.usage.space]),
                };
                if let Some([bytes, space]) = self.report(sizes) {
                    rows.push([self.size_text(bytes), self.size_text(space), item.shown]);
                }
            }
        }
        Ok(print_table(self.out, &rows, false)?)
    }

    pub(super) async fn disk_free(&mut self, paths: &[String]) -> Result<()> {
        let mut rows = vec![["Filesystem", "Size", "Used", "Available", "Use%"].map(String::from)];
        let root = ["/".into()];
        for item in self.expand(if paths.is_empty() { &root } else { paths }).await {
            let capacity = self.files.at(&item.location).capacity(&item.location).await;
            if let Some(Capacity { size, used, available }) = self.report(capacity) {
                let share = format!("{:.0}%", 100.0 * used as f64 / size.max(1) as f64);
                let [size, used, available] = [size, used, available].map(|n| self.size_text(n));
                rows.push([item.location.root().to_string(), size, used, available, share]);
            }
        }
        Ok(print_table(self.out, &rows, true)?)
    }

    pub(super) fn count_header(&mut self) -> Result<()> {
        if self.flags.has("-v") {
            let quotas = ["QUOTA", "REM_QUOTA", "SPACE_QUOTA", "REM_SPACE_QUOTA"].map(String::from);
            let counts = ["DIR_COUNT", "FILE_COUNT", "CONTENT_SIZE"].map(String::from);
            self.count_line(quotas, counts, "PATHNAME")?;
        }
        Ok(())
    }

    pub(super) async fn count(&mut self, item: &Item) -> Result<()> {
        let Summary { usage, quota } = self.summary(item).await?;
        let standing = |limit: Option<u64>, used: u64| match limit {
            None => ["none".into(), "inf".into()],
            Some(limit) => {
                let sign = if used > limit { "-" } else { "" };
                [self.size_text(limit), format!("{sign}{}", self.size_text(limit.abs_diff(used)))]
            }
        };
        let [names, names_left] = standing(quota.names, usage.directories + usage.files);
        let [space, space_left] = standing(quota.space, usage.space);
        let counts = [usage.directories, usage.files, usage.bytes].map(|n| self.size_text(n));
        self.count_line([names, names_left, space, space_left], counts, &item.shown)
    }

    fn count_line(&mut self, quotas: [String; 4], counts: [String; 3], path: &str) -> Result<()> {
        if self.flags.has("-q") || self.flags.has("-u") {
            let [names, names_left, space, space_left] = quotas;
            write!(self.out, "{names:>12} {names_left:>15} {space:>15} {space_left:>15} ")?;
        }
        if !self.flags.has("-u") {
            let [directories, files, bytes] = counts;
            write!(self.out, "{directories:>12} {files:>12} {bytes:>18} ")?;
        }
        Ok(writeln!(self.out, "{path}")?)
    }
}

/// With `figures_right`, all columns but the first are aligned to the right.
fn print_table<const N: usize>(
    out: &mut dyn Write,
    rows: &[[String; N]],
    figures_right: bool,
) -> io::Result<()> {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in rows {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
            1.. if figures_right => format!("{text:>width$}"),
            _ if column + 1 == N => text.clone(),
            _ => format!("{text:<width$}"),
        };
        let cells: Vec<_> = row.iter().zip(&widths).enumerate().map(cell).collect();
        writeln!(out, "{}", cells.join("  "))?;
    }
    Ok(())
}

/// Hadoop's short sizes: `1023`, `1 K`, `1.5 M`.
fn human(size: u64) -> String {
    let units = if size < 1024 { "" } else { "KMGTPE" };
    for (power, unit) in (1..).zip(units.chars()) {
        let scale = 1u128 << (10 * power);
        let tenths = (u128::from(size) * 10 + scale / 2) / scale;
        match u128::from(size) % scale {
            _ if tenths >= 10240 => {}
            0 => return format!("{} {unit}", tenths / 10),
            _ => return format!("{}.{} {unit}", tenths / 10, tenths % 10),
        }
    }
    size.to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_sizes() {
        let sizes = [0, 1023, 1024, 1025, 1_536_000, (1 << 20) - 1, 3 << 30, u64::MAX];
        let short = ["0", "1023", "1 K", "1.0 K", "1.5 M", "1.0 M", "3 G", "16.0 E"];
        assert_eq!(sizes.map(super::human), short);
    }
}
