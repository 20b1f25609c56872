//! SerDes: the meaning of the bytes of a record.
//!
//! Decoding goes a column at a time. A batch of records is cut into the cells of the wanted
//! columns, then each column is parsed in one loop; nested values are cut again, level by level.

mod binary;
mod charset;
mod csv;
mod delimited;
mod json;
mod regex;
mod separators;
mod text_values;
mod timestamp_formats;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use skep_model::{HiveType, Result, bail};

pub(crate) use self::delimited::separator;
pub use self::delimited::splitting_characters;
use self::{binary::LazyBinary, csv::OpenCsv, delimited::Delimited, json::Json, regex::Regex};
use crate::class;
use crate::settings::Settings;
use crate::values::Values;

/// Called with the output after each record has been appended to it.
pub(crate) type EndOfRecord<'a> = &'a mut dyn FnMut(&mut Vec<u8>);

/// A SerDe whose record is a row.
pub(crate) trait Serde: Debug + Send + Sync {
    /// One array for each of the `wanted` columns, which are in ascending order.
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>>;

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()>;

    /// Whether a record may hold any byte.
    fn is_binary(&self) -> bool {
        false
    }
}

/// A SerDe for RCFile, which keeps the cells of a row apart.
pub(crate) trait ColumnSerde: Debug + Send + Sync {
    fn decode_cells(&self, cells: &[&[u8]], ty: &HiveType) -> Result<ArrayRef>;

    fn encode_cell(&self, values: &Values, row: usize, out: &mut Vec<u8>) -> Result<()>;
}

pub(crate) fn resolve(serde: &str, settings: &Settings) -> Result<Arc<dyn Serde>> {
    let text: Arc<dyn Serde> = match serde {
        class::LAZY_SIMPLE_SERDE => Arc::new(Delimited::new(settings)?),
        class::MULTI_DELIMIT_SERDE | class::CONTRIB_MULTI_DELIMIT_SERDE => {
            Arc::new(Delimited::with_long_delimiter(settings)?)
        }
        class::CSV_SERDE => Arc::new(OpenCsv::new(settings)?),
        class::REGEX_SERDE => Arc::new(Regex::built_in(settings)?),
        class::CONTRIB_REGEX_SERDE => Arc::new(Regex::contrib(settings)?),
        // Hive does not apply `serialization.encoding` to these.
        class::JSON_SERDE | class::HCATALOG_JSON_SERDE => {
            return Ok(Arc::new(Json::new(settings)?));
        }
        class::LAZY_BINARY_SERDE => return Ok(Arc::new(LazyBinary::new(settings))),
        class::COLUMNAR_SERDE | class::BINARY_COLUMNAR_SERDE => {
            bail!(Invalid, "SerDe {serde} needs STORED AS RCFILE")
        }
        class::ORC_SERDE | class::PARQUET_SERDE | class::AVRO_SERDE => {
            bail!(Invalid, "SerDe {serde} needs its own format in STORED AS")
        }
        _ => bail!(Unsupported, "SerDe {serde} is not supported"),
    };
    charset::around(text, settings)
}

pub(crate) fn resolve_columnar(serde: &str, settings: &Settings) -> Result<Arc<dyn ColumnSerde>> {
    Ok(match serde {
        class::COLUMNAR_SERDE => Arc::new(Delimited::new(settings)?),
        class::BINARY_COLUMNAR_SERDE => Arc::new(LazyBinary::new(settings)),
        _ => bail!(Unsupported, "SerDe {serde} is not supported with RCFile"),
    })
}

/// Strings of bytes, end to end in one buffer.
#[derive(Default)]
pub(crate) struct Records {
    /// Whatever is appended here becomes the start of the next record.
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Records {
    #[inline]
    pub fn push(&mut self, record: &[u8]) {
        self.bytes.extend_from_slice(record);
        self.ends.push(self.bytes.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }
}
