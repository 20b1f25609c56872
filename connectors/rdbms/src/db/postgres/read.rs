//! Rows out of PostgreSQL, by COPY in its text format.

use std::pin::pin;

use futures::TryStreamExt;
use skep_model::{Result, error};
use tokio_postgres::Client;

use super::failed;
use crate::decode::Feed;

pub(super) async fn copy_out(client: &Client, select: &str, mut feed: Feed) -> Result<()> {
    let copy = format!("COPY ({select}\n) TO STDOUT");
    let (mut lines, mut plain) = (pin!(client.copy_out(&copy).await.map_err(failed)?), Vec::new());
    // The server sends each row in a message of its own.
    while let Some(line) = lines.try_next().await.map_err(|cause| feed.broken(failed(cause)))? {
        read_row(&line, &mut feed, &mut plain)?;
        if feed.end_row()? {
            feed.send().await?;
        }
    }
    feed.send().await
}

/// A cell as COPY writes it, without its escapes.
fn unescape(cell: &[u8], out: &mut Vec<u8>) {
    let mut bytes = cell.iter().copied();
    while let Some(byte) = bytes.next() {
        out.push(match byte {
            b'\\' => match bytes.next().unwrap_or(byte) {
                b'b' => 8,
                b't' => b'\t',
                b'n' => b'\n',
                b'v' => 11,
                b'f' => 12,
                b'r' => b'\r',
                other => other,
            },
            _ => byte,
        });
    }
}

fn read_row(line: &[u8], feed: &mut Feed, plain: &mut Vec<u8>) -> Result<()> {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let (has_escapes, mut start) = (memchr::memchr(b'\\', line).is_some(), 0);
    for end in memchr::memchr_iter(b'\t', line).chain([line.len()]) {
        let cell = &line[std::mem::replace(&mut start, end + 1)..end];
        if !has_escapes {
            feed.push(Some(cell))?;
        } else if cell == br"\N" {
            feed.push(None)?;
        } else if feed.wants_bytes() {
            let bytes = hex::decode(cell.strip_prefix(br"\\x").unwrap_or(cell));
            feed.push(Some(
                &bytes.map_err(|cause| error!(Data, "A bytea is malformed: {cause}"))?,
            ))?;
        } else {
            plain.clear();
            unescape(cell, plain);
            feed.push(Some(plain))?;
        }
    }
    Ok(())
}
