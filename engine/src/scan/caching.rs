//! Which scans go through the column cache, and under what name.

use std::fmt::Write;

use skep_expr::Options;
use skep_model::Result;
use skep_operators::Caching;

use super::{Directory, FileTable};

/// Words of the settings that readers of files heed.
const READER_SETTINGS: [&str; 6] = ["parquet", "orc", "avro", "rcfile", "serial", "lazysimple"];

impl FileTable {
    /// For directories that have one layout. Outside files are never cached, since nothing tells
    /// for sure that one has not changed; nor are tables whose schema is in a file of its own.
    pub(super) fn caching(&self, directories: &[Directory]) -> Result<Option<Caching>> {
        let (query, layout) = (&self.context.query, &directories[0].partition);
        let mut files = directories.iter().flat_map(|directory| &directory.files);
        if !query.flag("skep.cache", true)
            || files.any(|file| file.location.is_outside())
            || skep_formats::avro_schema_url(&layout.format, &self.table.properties).is_some()
        {
            return Ok(None);
        }
        let columns = (&layout.columns, &self.table.columns);
        let mut reading = format!("{:?}{columns:?}{:?}", layout.format, Options::of(query)?);
        let settings = query.settings.iter();
        let settings = settings.filter(|(key, _)| READER_SETTINGS.iter().any(|w| key.contains(w)));
        for pair in self.table.properties.iter().chain(settings) {
            let _ = write!(reading, "{pair:?}");
        }
        Ok(Some(Caching::new(self.context.engine().cache(), &reading)))
    }
}
