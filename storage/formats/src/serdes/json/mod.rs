//! `JsonSerDe`, Hive's and HCatalog's: an object on each line, whose keys name columns.

mod flat;
mod read;
mod write;

use arrow::array::{ArrayRef, RecordBatch};
use skep_model::{Result, bail};

use super::text_values::TextValues;
use super::{EndOfRecord, Serde};
use crate::settings::Settings;

#[derive(Debug)]
pub(super) struct Json {
    settings: Settings,
    text: TextValues,
    is_base64: bool,
    allows_unknown_keys: bool,
    /// Whether a STRING column takes an object or an array as its text.
    stringifies: bool,
}

impl Json {
    pub fn new(settings: &Settings) -> Result<Self> {
        let is_base64 = match settings.property("json.binary.format").unwrap_or("base64") {
            name if name.eq_ignore_ascii_case("base64") => true,
            name if name.eq_ignore_ascii_case("rawstring") => false,
            name => bail!(Invalid, "json.binary.format must be base64 or rawstring, not '{name}'"),
        };
        Ok(Self {
            settings: settings.clone(),
            text: TextValues::without_needing_time(settings)?,
            is_base64,
            allows_unknown_keys: settings.flag("text.ignore.extra.fields").unwrap_or(true),
            stringifies: settings.flag("json.stringify.complex.fields").unwrap_or(true),
        })
    }
}

impl Serde for Json {
    fn decode(&self, records: &[&[u8]], wanted: &[usize]) -> Result<Vec<ArrayRef>> {
        self.read_rows(records, wanted)
    }

    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) -> Result<()> {
        self.write_rows(batch, out, end);
        Ok(())
    }
}
