//! The commands that print a file's bytes.

use std::ops::Range;
use std::time::Duration;

use futures::TryStreamExt;
use skep_model::Result;

use super::commands::number;
use super::{Checksum, Item, Run, checksum};
use crate::ByteStream;

/// What `-head` and `-tail` print.
const GLIMPSE: u64 = 1024;

impl Run<'_> {
    async fn open(&mut self, item: &Item, range: Range<u64>) -> Result<ByteStream> {
        item.file()?;
        self.files.at(&item.location).read_range(&item.location, range).await
    }

    async fn print(&mut self, mut bytes: ByteStream) -> Result<()> {
        while let Some(piece) = bytes.try_next().await? {
            self.out.write_all(&piece)?;
        }
        Ok(())
    }

    pub(super) async fn print_range(&mut self, item: &Item, range: Range<u64>) -> Result<()> {
        let bytes = self.open(item, range).await?;
        self.print(bytes).await
    }

    pub(super) async fn text(&mut self, item: &Item) -> Result<()> {
        let bytes = self.open(item, 0..u64::MAX).await?;
        let text = (self.decompress)(item.location.name(), bytes);
        self.print(text).await.map_err(|error| error.context(format!("`{}'", item.shown)))
    }

    pub(super) async fn head(&mut self, item: &Item) -> Result<()> {
        self.print_range(item, 0..GLIMPSE).await
    }

    pub(super) async fn tail(&mut self, item: &Item) -> Result<()> {
        let pause = Duration::from_millis(self.flags.value("-s").map_or(Ok(5000), number)?);
        let mut range = item.size().saturating_sub(GLIMPSE)..item.size();
        loop {
            self.print_range(item, range.clone()).await?;
            if !self.flags.has("-f") {
                return Ok(());
            }
            self.out.flush()?;
            tokio::time::sleep(pause).await;
            let size = self.files.item(&item.location.to_string()).await?.file()?.size;
            range = range.end.min(size)..size;
        }
    }

    pub(super) async fn checksum(&mut self, item: &Item) -> Result<()> {
        let block_size = item.file()?.block_size;
        let Checksum { algorithm, text } = match item.location.is_outside() {
            true => Checksum { algorithm: "NONE".into(), text: String::new() },
            false => checksum(self.open(item, 0..u64::MAX).await?, block_size).await?,
        };
        let blocks =
            if self.flags.has("-v") { format!("\tBlockSize={block_size}") } else { "".into() };
        Ok(writeln!(self.out, "{}\t{algorithm}\t{text}{blocks}", item.shown)?)
    }
}
