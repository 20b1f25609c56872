//! Frames and client messages of PostgreSQL's protocol, version 3.0.
//!
//! <https://www.postgresql.org/docs/current/protocol-message-formats.html>
//!
//! The `pgwire` crate encodes what the server sends. Its decoders are not used: they accept a
//! gigabyte before login, panic on a short message and replace invalid UTF-8 without a word.

use std::io;

use bytes::BytesMut;
use pgwire::messages::Message;
use tokio::io::AsyncReadExt;

use crate::net::{MAX_LOGIN_MESSAGE, Stream, malformed, read_bytes};

/// Output is sent when this much has gathered. A full socket then holds the query back.
const SEND_AT: usize = 64 << 10;

pub struct Wire {
    pub socket: Stream,
    pub output: Vec<u8>,
}

impl Wire {
    pub fn new(socket: Stream) -> Self {
        Self { socket, output: Vec::new() }
    }

    /// Reads one of the first messages of a connection, which have no type byte.
    pub async fn read_startup(&mut self) -> io::Result<Vec<u8>> {
        self.read_body(MAX_LOGIN_MESSAGE).await
    }

    pub async fn read(&mut self, limit: usize) -> io::Result<(u8, Vec<u8>)> {
        Ok((self.read_tag().await?, self.read_body(limit).await?))
    }

    /// Nothing is lost if the future is dropped.
    pub async fn read_tag(&mut self) -> io::Result<u8> {
        self.socket.read_u8().await
    }

    pub async fn read_body(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let length = (self.socket.read_u32().await? as usize).checked_sub(4);
        let length = length.ok_or_else(|| malformed("a message shorter than its length field"))?;
        let timeout = self.socket.peer.port.stall_timeout;
        tokio::time::timeout(timeout, read_bytes(&mut self.socket, length, limit)).await?
    }

    pub fn put(&mut self, message: impl Message) -> io::Result<()> {
        let mut encoded = BytesMut::new();
        message.encode(&mut encoded)?;
        self.output.extend_from_slice(&encoded);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= SEND_AT
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.socket.send(&self.output).await?;
        self.output.clear();
        Ok(())
    }

    pub async fn while_connected<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        self.socket.while_connected(work).await
    }
}

/// Reads the fields of one message's body in turn.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, length: usize) -> io::Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| malformed("a message ends within a field"))
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("N bytes were taken"))
    }

    pub fn u8(&mut self) -> io::Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> io::Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Bytes up to a zero byte.
    pub fn terminated(&mut self) -> io::Result<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == 0).unwrap_or(self.0.len());
        Ok(&self.take(length + 1)?[..length])
    }

    pub fn name(&mut self) -> io::Result<&'a str> {
        str::from_utf8(self.terminated()?).map_err(malformed)
    }

    /// Bytes after their length, which is -1 for NULL.
    pub fn value(&mut self) -> io::Result<Option<&'a [u8]>> {
        match self.u32()? {
            u32::MAX => Ok(None),
            length => self.take(length as usize).map(Some),
        }
    }

    /// Items after their count.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.u16()?).map(|_| item(self)).collect()
    }

    fn formats(&mut self) -> io::Result<Formats> {
        let format = |fields: &mut Self| match fields.u16()? {
            0 => Ok(Format::Text),
            1 => Ok(Format::Binary),
            other => Err(malformed(format!("unknown format code {other}"))),
        };
        self.list(format).map(Formats)
    }

    fn object(&mut self) -> io::Result<Object<'a>> {
        match self.u8()? {
            b'S' => self.name().map(Object::Statement),
            b'P' => self.name().map(Object::Portal),
            other => Err(malformed(format!("unknown kind of object {other:#04x}"))),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

/// No formats (all is text), one for all values, or one for each.
#[derive(Clone, Debug, Default)]
pub struct Formats(Vec<Format>);

impl Formats {
    pub fn all(format: Format) -> Self {
        Self(vec![format])
    }

    pub fn fit(&self, values: usize) -> bool {
        self.0.len() <= 1 || self.0.len() == values
    }

    pub fn of(&self, index: usize) -> Format {
        self.0.get(index).or(self.0.first()).copied().unwrap_or(Format::Text)
    }
}

pub enum Object<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

pub struct Bind<'a> {
    pub portal: &'a str,
    pub statement: &'a str,
    pub parameter_formats: Formats,
    pub parameters: Vec<Option<&'a [u8]>>,
    pub result_formats: Formats,
}

/// What a client sends once it has logged in.
pub enum Request<'a> {
    Query(&'a [u8]),
    Parse {
        name: &'a str,
        sql: &'a [u8],
        types: Vec<u32>,
    },
    Bind(Bind<'a>),
    Describe(Object<'a>),
    Execute {
        portal: &'a str,
        max_rows: u32,
    },
    Close(Object<'a>),
    /// The whole body is data.
    CopyData,
    CopyDone,
    CopyFail(&'a [u8]),
    Flush,
    Sync,
    Terminate,
}

impl<'a> Request<'a> {
    pub fn decode(tag: u8, body: &'a [u8]) -> io::Result<Self> {
        let fields = &mut Fields(body);
        let request = match tag {
            b'Q' => Self::Query(fields.terminated()?),
            b'P' => Self::Parse {
                name: fields.name()?,
                sql: fields.terminated()?,
                types: fields.list(Fields::u32)?,
            },
            b'B' => Self::Bind(Bind {
                portal: fields.name()?,
                statement: fields.name()?,
                parameter_formats: fields.formats()?,
                parameters: fields.list(Fields::value)?,
                result_formats: fields.formats()?,
            }),
            b'D' => Self::Describe(fields.object()?),
            b'E' => Self::Execute { portal: fields.name()?, max_rows: fields.u32()? },
            b'C' => Self::Close(fields.object()?),
            b'd' => return Ok(Self::CopyData),
            b'c' => Self::CopyDone,
            b'f' => Self::CopyFail(fields.terminated()?),
            b'H' => Self::Flush,
            b'S' => Self::Sync,
            b'X' => Self::Terminate,
            other => return Err(malformed(format!("unknown type of message {other:#04x}"))),
        };
        match fields.0 {
            [] => Ok(request),
            _ => Err(malformed("a message is longer than its fields")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_or_padded_message_is_malformed() {
        let bind = b"p\0s\0\0\x01\0\x01\0\x02\0\0\0\x01x\xff\xff\xff\xff\0\0\0";
        let (whole, padded) = (&bind[..bind.len() - 1], &bind[..]);
        let Ok(Request::Bind(decoded)) = Request::decode(b'B', whole) else { panic!("a Bind") };
        assert_eq!(decoded.parameters, [Some(&b"x"[..]), None]);
        assert_eq!(decoded.parameter_formats.of(1), Format::Binary);
        assert!(Request::decode(b'B', padded).is_err());
        assert!((0..whole.len()).all(|cut| Request::decode(b'B', &whole[..cut]).is_err()));
    }
}
