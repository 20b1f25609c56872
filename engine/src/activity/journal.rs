//! Records in the order they happened: a file of JSON lines for each day.
//!
//! They are not in the metastore, since a query that only reads should not wait for a commit. Each
//! line is one `write` in append mode, so processes need no lock and a killed one loses nothing.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use chrono::{Days, NaiveDate, Utc};
use parking_lot::Mutex;
use serde::Serialize;

pub(crate) struct Journal {
    folder: PathBuf,
    kept_for: Days,
    today: Mutex<Option<(NaiveDate, File)>>,
}

impl Journal {
    pub fn new(folder: PathBuf, days: u64) -> Self {
        Self { folder, kept_for: Days::new(days), today: Mutex::default() }
    }

    /// A failure is logged: a full disk must not stop the statements that would free it.
    pub fn append(&self, record: &impl Serialize) {
        if let Err(error) = self.write(record) {
            tracing::error!(folder = %self.folder.display(), %error, "a record is lost");
        }
    }

    fn write(&self, record: &impl Serialize) -> io::Result<()> {
        // The break comes first, so that a torn line does not spoil the next one.
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, record)?;
        let (date, mut today) = (Utc::now().date_naive(), self.today.lock());
        let (_, file) = match &mut *today {
            Some(open) if open.0 == date => open,
            stale => stale.insert((date, self.start_day(date)?)),
        };
        file.write_all(&line)
    }

    fn start_day(&self, date: NaiveDate) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let oldest = self.path(date - self.kept_for);
        for expired in self.files()?.iter().filter(|path| **path < oldest) {
            _ = fs::remove_file(expired);
        }
        File::options().append(true).create(true).open(self.path(date))
    }

    fn path(&self, date: NaiveDate) -> PathBuf {
        self.folder.join(format!("{date}.jsonl"))
    }

    /// Oldest first.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
        };
        files.sort();
        Ok(files)
    }
}
