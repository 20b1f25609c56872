//! Records in the order they happened, as JSON lines in files that are named for their day.
//!
//! They are not in the metastore, since a query that only reads should not wait for a commit. Each
//! line is one `write` in append mode, so processes need no lock and a killed one loses nothing.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use chrono::{Days, NaiveDate, Utc};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

const FILE_BYTES: u64 = 64 << 20;

pub(crate) struct Journal {
    folder: PathBuf,
    kept_for: Days,
    /// The oldest files go early if there would be more than this in all.
    most_bytes: u64,
    open: Mutex<Option<Open>>,
}

struct Open {
    file: File,
    date: NaiveDate,
    bytes: u64,
}

impl Journal {
    pub fn new(folder: PathBuf, days: u64, most_bytes: u64) -> Self {
        Self { folder, kept_for: Days::new(days), most_bytes, open: Mutex::default() }
    }

    /// A failure is logged: a full disk must not stop the statements that would free it.
    pub fn append(&self, record: &impl Serialize) {
        if let Err(error) = self.write(record, Utc::now().date_naive()) {
            tracing::error!(folder = %self.folder.display(), %error, "a record is lost");
        }
    }

    fn write(&self, record: &impl Serialize, date: NaiveDate) -> io::Result<()> {
        // The break comes first, so that a torn line does not spoil the next one.
        let mut line = Vec::with_capacity(1024);
        line.push(b'\n');
        serde_json::to_writer(&mut line, record)?;
        let mut open = self.open.lock();
        let open = match &mut *open {
            Some(open) if open.date == date && open.bytes < FILE_BYTES => open,
            stale => stale.insert(self.start_file(date)?),
        };
        open.bytes += line.len() as u64;
        open.file.write_all(&line)
    }

    fn start_file(&self, date: NaiveDate) -> io::Result<Open> {
        let size = |path: &PathBuf| fs::metadata(path).map_or(0, |file| file.len());
        let path = |date: NaiveDate, part: u32| self.folder.join(format!("{date}.{part:05}.jsonl"));
        fs::create_dir_all(&self.folder)?;
        let (files, oldest) = (self.files()?, path(date - self.kept_for, 0));
        let mut kept = FILE_BYTES;
        for file in files.iter().rev() {
            kept += size(file);
            if *file < oldest || kept > self.most_bytes {
                _ = fs::remove_file(file);
            }
        }
        let is_next = |path: &PathBuf| Some(path) >= files.last() && size(path) < FILE_BYTES;
        let next = (0..100_000).map(|part| path(date, part)).find(is_next);
        let next = next.unwrap_or_else(|| path(date, 0));
        let file = File::options().append(true).create(true).open(&next)?;
        Ok(Open { file, date, bytes: size(&next) })
    }

    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
        };
        files.sort();
        Ok(files)
    }

    /// Gives each record to `take`, oldest first, for as long as that returns true.
    pub fn read(&self, mut take: impl FnMut(Value) -> bool) -> io::Result<()> {
        for path in self.files()? {
            let file = match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            for line in BufReader::new(file).split(b'\n') {
                if serde_json::from_slice(&line?).is_ok_and(|record| !take(record)) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(journal: &Journal) -> Vec<Value> {
        let mut records = Vec::new();
        let take = |record| {
            records.push(record);
            true
        };
        journal.read(take).unwrap();
        records
    }

    #[test]
    fn records_outlive_a_torn_line_and_go_when_they_are_old() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Journal::new(folder.path().join("log"), 2, u64::MAX);
        let day = |day| NaiveDate::from_ymd_opt(2030, 1, day).unwrap();
        let journal = open();
        journal.write(&"first", day(1)).unwrap();
        journal.open.lock().as_mut().unwrap().file.write_all(b"\n\"tor").unwrap();
        open().write(&"second", day(1)).unwrap();
        journal.write(&"third", day(3)).unwrap();
        assert_eq!(records(&journal), ["first", "second", "third"]);
        journal.write(&"fourth", day(4)).unwrap();
        assert_eq!(records(&journal), ["third", "fourth"]);
    }
}
