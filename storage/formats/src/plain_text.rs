//! A file's bytes as `dfs -text` prints them.

use std::io::{self, BufRead, Read};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use skep_fs::ByteStream;
use skep_model::{Result, bail};
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::compression::Codec;
use crate::containers::SEQUENCE_MAGIC;

const PIECE: u64 = 64 << 10;

/// Decompresses what the name says is compressed, or what starts as gzip does.
pub fn plain_text(name: &str, bytes: ByteStream) -> ByteStream {
    let (sender, mut receiver) = mpsc::channel(4);
    let input = SyncIoBridge::new(StreamReader::new(bytes.map_err(io::Error::other)));
    let name = name.to_owned();
    tokio::task::spawn_blocking(move || {
        if let Err(error) = decode(&name, input, &sender) {
            _ = sender.blocking_send(Err(error));
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

fn decode(
    name: &str,
    mut input: impl BufRead + Send,
    out: &mpsc::Sender<Result<Bytes>>,
) -> Result<()> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let codec = match &start[..] {
        [] => return Ok(()),
        [0x1f, 0x8b, ..] => Some(Codec::Gzip),
        SEQUENCE_MAGIC | b"Obj\x01" => {
            bail!(Unsupported, "-text does not read SequenceFile or Avro: query it as a table")
        }
        _ => Codec::of_file(name)?,
    };
    let input = start.as_slice().chain(input);
    let mut text: Box<dyn Read + Send> = match codec {
        Some(codec) => codec.reader(input)?,
        None => Box::new(input),
    };
    loop {
        let mut piece = Vec::new();
        text.by_ref().take(PIECE).read_to_end(&mut piece)?;
        if piece.is_empty() || out.blocking_send(Ok(piece.into())).is_err() {
            return Ok(());
        }
    }
}
