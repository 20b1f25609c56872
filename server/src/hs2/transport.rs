//! How Thrift messages travel on HiveServer2's own port: bare (NOSASL), or in frames after a SASL
//! login, which Kerberos may sign or encrypt.

use std::io;

use bytes::BufMut;
use tokio::io::{AsyncBufReadExt, AsyncRead};

use super::sasl::{self, SecurityLayer, read_frame};
use super::thrift::{Limits, Message};
use crate::auth::{Authenticator, User};
use crate::net::Stream;

/// Far more than any request holds: the largest is a map of settings.
const MAX_VALUES: usize = 20_000;

pub struct Transport {
    socket: Stream,
    framing: Framing,
}

enum Framing {
    Bare,
    Frames,
    Wrapped(SecurityLayer),
}

/// Reads a message of at most `bytes`.
pub async fn decode(
    input: &mut (impl AsyncRead + Unpin + Send),
    bytes: usize,
) -> io::Result<Message> {
    Message::read(input, Limits { bytes, values: MAX_VALUES }).await
}

impl Transport {
    /// Tells the transports apart by the first byte, and gives the user if SASL has named one.
    pub async fn accept(
        mut socket: Stream,
        authenticator: &Authenticator,
    ) -> io::Result<(Self, Option<User>)> {
        if socket.fill_buf().await?.first() != Some(&sasl::START) {
            return Ok((Self { socket, framing: Framing::Bare }, None));
        }
        let (user, layer) = sasl::log_in(&mut socket, authenticator).await?;
        Ok((Self { socket, framing: layer.map_or(Framing::Frames, Framing::Wrapped) }, Some(user)))
    }

    /// The next message of at most `limit` bytes, or `None` once the client has left.
    pub async fn read(&mut self, limit: usize) -> io::Result<Option<Message>> {
        let Self { socket, framing } = self;
        if socket.fill_buf().await?.is_empty() {
            return Ok(None);
        }
        let patience = socket.peer.port.stall_timeout;
        let rest = async {
            let frame = match framing {
                Framing::Bare => return decode(socket, limit).await,
                Framing::Frames => read_frame(socket, limit).await?,
                Framing::Wrapped(layer) => layer.unwrap(&read_frame(socket, limit).await?)?,
            };
            decode(&mut &frame[..], limit).await
        };
        tokio::time::timeout(patience, rest).await?.map(Some)
    }

    pub async fn write(&mut self, message: &Message) -> io::Result<()> {
        let mut bytes = Vec::new();
        bytes.put_u32(0);
        message.encode(&mut bytes);
        let length = i32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
        bytes[..4].copy_from_slice(&length.to_be_bytes());
        match &mut self.framing {
            Framing::Bare => self.socket.send(&bytes[4..]).await,
            Framing::Frames => self.socket.send(&bytes).await,
            Framing::Wrapped(layer) => self.socket.send(&layer.frames(&bytes[4..])?).await,
        }
    }

    pub async fn while_connected<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        self.socket.while_connected(work).await
    }
}
