//! SerDes: the meaning of the bytes of a record.
//!
//! Decoding goes a column at a time. A batch of records is cut into the cells of the wanted
//! columns, then each column is parsed in one loop; nested values are cut again, level by level.

mod delimited;
mod text_values;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use skep_model::{Result, bail};

pub(crate) use delimited::{Delimited, separator};

use crate::class;
use crate::settings::Settings;

/// Called with the output after each record has been appended to it.
pub(crate) type EndOfRecord<'a> = &'a mut dyn FnMut(&mut Vec<u8>);

pub(crate) trait Serde: Debug + Send + Sync {
    /// One array for each of the `wanted` columns, which are in ascending order.
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>>;

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()>;
}

pub(crate) fn resolve(serde: &str, settings: &Settings) -> Result<Arc<dyn Serde>> {
    Ok(match serde {
        class::LAZY_SIMPLE_SERDE => Arc::new(Delimited::new(settings)?),
        class::MULTI_DELIMIT_SERDE | class::CONTRIB_MULTI_DELIMIT_SERDE => {
            Arc::new(Delimited::with_long_delimiter(settings)?)
        }
        _ => bail!(Unsupported, "SerDe {serde} is not supported"),
    })
}
