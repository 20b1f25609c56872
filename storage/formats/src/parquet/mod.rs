//! Parquet, through DataFusion's reader and parquet-rs's writer.
//!
//! The reader is shown a footer edited to suit it ([`footer`]). A column whose stored type is
//! already the table's then runs as in stock DataFusion; any other is converted ([`columns`]).

mod columns;
mod footer;
mod source;
mod writer;

use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::table_schema::TableSchema;
use skep_model::{Column, Result};

use self::columns::Columns;
pub(crate) use self::columns::stored_columns;
use self::footer::Footer;
use crate::FooterCache;
use crate::file::File;
use crate::settings::Settings;
use crate::writer::Encoder;

/// Keys of a footer's metadata.
const PROLEPTIC_DATES: &str = "writer.date.proleptic";
/// The Hive types of a file that Skep wrote, whose CHAR and VARCHAR values need no second check.
const HIVE_TYPES: &str = "skep.types";

#[derive(Clone, Debug)]
pub(crate) struct Parquet {
    settings: Settings,
}

impl Parquet {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone() }
    }

    pub fn source(
        &self,
        columns: &[Column],
        schema: TableSchema,
        footers: &FooterCache,
    ) -> Arc<dyn FileSource> {
        Arc::new(source::Source::new(&self.settings, columns, schema, footers))
    }

    pub async fn statistics(
        &self,
        file: &File,
        columns: &[Column],
        footers: &FooterCache,
    ) -> Result<Statistics> {
        let footer = Footer::load(file, footers).await?;
        let stored = Columns::new(&footer, columns, &self.settings)?;
        let schema = Column::schema(columns);
        let mut statistics =
            DFParquetMetadata::statistics_from_parquet_metadata(&footer.metadata, &schema)?;
        for (index, statistics) in statistics.column_statistics.iter_mut().enumerate() {
            if !stored.has_usable_statistics(index) {
                *statistics = ColumnStatistics::new_unknown();
            }
            let lacks_a_range = footer.lacks_a_range(&columns[index].name);
            for bound in [&mut statistics.min_value, &mut statistics.max_value] {
                if bound.get_value().is_some_and(ScalarValue::is_null) || lacks_a_range {
                    *bound = Precision::Absent;
                }
            }
        }
        Ok(statistics)
    }

    pub fn encoder(&self) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(writer::Writer::new(&self.settings)?))
    }
}
