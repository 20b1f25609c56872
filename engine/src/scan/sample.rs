//! TABLESAMPLE by percent or size. As in Hive, it takes whole files until it has enough.

use skep_syntax::ast::SampleSize;

use super::{Directory, FileTable};

impl FileTable {
    pub fn sampled(&self, size: SampleSize) -> Self {
        Self { sample: Some(size), ..Self::new(&self.context, &self.snapshot, self.table.clone()) }
    }
}

pub(super) fn keep_first(directories: &mut Vec<Directory>, size: SampleSize) {
    let mut wanted = match size {
        SampleSize::Bytes(bytes) => bytes,
        SampleSize::Percent(percent) => {
            let total: u64 = directories.iter().flat_map(|d| &d.files).map(|f| f.size).sum();
            (total as f64 * percent / 100.0).ceil() as u64
        }
    };
    directories.retain_mut(|directory| {
        directory.files.retain(|file| {
            let is_wanted = wanted > 0;
            wanted = wanted.saturating_sub(file.size);
            is_wanted
        });
        !directory.files.is_empty()
    });
}
