//! ORC, as <https://orc.apache.org/specification/ORCv1/> has it.
//!
//! orc-rust gives the definitions of the metadata. Its decoders are not used: they allocate what a
//! damaged length tells them to, which ends the process, and they refuse invalid UTF-8, zones such
//! as `GMT+08:00` and NULL map keys, all of which Hive writes.

pub(crate) mod acid;
mod column_reader;
mod column_writer;
mod conversion;
mod reader;
mod runs;
mod statistics;
mod stream;
mod summary;
mod tail;
mod writer;

use datafusion::common::Statistics;
use skep_model::{Column, Result};

use self::reader::{Layout, Reader};
use self::tail::Tail;
use crate::FooterCache;
use crate::file::{File, decode};
use crate::scan::{Container, Decoder, Request};
use crate::settings::Settings;
use crate::writer::Encoder;

/// Timestamps count seconds from 2015-01-01 00:00:00 in the writer's zone.
const TIMESTAMP_BASE: i64 = 1_420_070_400;

#[derive(Debug)]
pub(crate) struct Orc {
    settings: Settings,
}

impl Orc {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone() }
    }

    pub async fn statistics(
        &self,
        file: File,
        columns: &[Column],
        footers: &FooterCache,
    ) -> Result<Statistics> {
        let tail = Tail::fetch(file, footers).await?;
        Ok(statistics::of_file(&Layout::new(tail, columns, &self.settings), columns))
    }
}

pub(crate) async fn stored_columns(file: File, footers: &FooterCache) -> Result<Vec<Column>> {
    let root = &Tail::fetch(file, footers).await?.root;
    let columns = root.names().into_iter().zip(&root.children);
    Ok(columns.map(|(name, node)| Column::new(name.to_lowercase(), node.ty.clone())).collect())
}

impl Tail {
    async fn fetch(file: File, footers: &FooterCache) -> Result<std::sync::Arc<Self>> {
        let footers = footers.clone();
        match footers.get(&file.meta) {
            Some(tail) => Ok(tail),
            None => decode(move || Self::load(&file, &footers)).await,
        }
    }
}

impl Container for Orc {
    fn name(&self) -> &'static str {
        "orc"
    }

    fn decoder(&self, file: File, request: Request) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(Reader::new(file, request, &self.settings)?))
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(writer::Writer::new(&self.settings)?))
    }
}
