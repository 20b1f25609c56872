//! All that decides how the bytes of some files become rows.

use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_expr::Options;
use skep_formats::Format;
use skep_model::{Column, HiveVersion, Properties, QueryContext, Result, StorageFormat, error};
use skep_operators::{Caching, ScanSource};

use super::{Directory, FileTable, properties_of};
use crate::Engine;

/// Words of the settings that readers of files heed.
const READER_SETTINGS: [&str; 6] = ["parquet", "orc", "avro", "rcfile", "serial", "lazysimple"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Layout {
    format: StorageFormat,
    properties: Properties,
    /// The columns that the files were written with, and the table's.
    stored: Vec<Column>,
    columns: Vec<Column>,
    file_constants: Vec<Column>,
    version: HiveVersion,
    time_zone: String,
    settings: Arc<Properties>,
    is_cached: bool,
}

impl FileTable {
    /// For directories that have one layout. Outside files are never cached, since nothing tells
    /// for sure that one has not changed.
    pub(super) async fn layout(&self, directories: &[Directory]) -> Result<Layout> {
        let (query, first) = (&self.context.query, &directories[0].partition);
        let properties = properties_of(&self.context, &self.snapshot, &self.table, &first.format);
        let properties = properties.await?.into_owned();
        let mut files = directories.iter().flat_map(|directory| &directory.files);
        Ok(Layout {
            format: first.format.clone(),
            properties,
            stored: first.columns.clone(),
            columns: self.table.columns.clone(),
            file_constants: self.file_constants.clone(),
            version: query.version,
            time_zone: query.time_zone.clone(),
            settings: Arc::clone(&query.settings),
            is_cached: query.flag("skep.cache", true) && !files.any(|f| f.location.is_outside()),
        })
    }
}

impl Layout {
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|cause| error!(Internal, "a malformed scan: {cause}"))
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("all keys are strings")
    }

    pub fn source(&self, engine: &Engine) -> Result<(Format, ScanSource)> {
        let query = QueryContext {
            version: self.version,
            time_zone: self.time_zone.clone(),
            settings: Arc::clone(&self.settings),
            ..QueryContext::default()
        };
        let format = Format::resolve(&self.format, &self.properties, &self.stored, &query)?;
        let source = format.source(&self.columns, &self.file_constants, engine.footers());
        let reading = self.is_cached.then(|| self.reading(&query)).transpose()?;
        let caching = reading.map(|reading| Caching::new(engine.cache(), &reading));
        Ok((format, ScanSource::new(source, caching)))
    }

    /// What the cache knows the layout by.
    fn reading(&self, query: &QueryContext) -> Result<String> {
        let Self { format, stored, columns, .. } = self;
        let mut reading = format!("{format:?}{stored:?}{columns:?}{:?}", Options::of(query)?);
        let settings = self.settings.iter();
        let settings = settings.filter(|(key, _)| READER_SETTINGS.iter().any(|w| key.contains(w)));
        for pair in self.properties.iter().chain(settings) {
            let _ = write!(reading, "{pair:?}");
        }
        Ok(reading)
    }
}
