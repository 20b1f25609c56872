//! How Thrift messages travel: bare (NOSASL), or in frames after a SASL PLAIN login.
//!
//! The handshake is specified in `doc/specs/thrift-sasl-spec.txt` of Apache Thrift.

use std::io;

use bytes::BufMut;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use super::thrift::{Limits, Message, put_bytes};
use crate::auth::{Authenticator, User};
use crate::net::{MAX_LOGIN_MESSAGE, Stream, malformed, read_bytes};

const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const COMPLETE: u8 = 5;

/// Far more than any request holds: the largest is a map of settings.
const MAX_VALUES: usize = 20_000;

pub struct Transport {
    socket: Stream,
    framed: bool,
}

impl Transport {
    /// Tells the transports apart by the first byte, and gives the user if SASL has named one.
    pub async fn accept(
        mut socket: Stream,
        authenticator: &Authenticator,
    ) -> io::Result<(Self, Option<User>)> {
        let framed = socket.fill_buf().await?.first() == Some(&START);
        let mut transport = Self { socket, framed };
        let user = if framed { Some(transport.log_in(authenticator).await?) } else { None };
        Ok((transport, user))
    }

    async fn log_in(&mut self, authenticator: &Authenticator) -> io::Result<User> {
        let (_, mechanism) = self.read_negotiation().await?;
        // Clients send their credentials unasked. Left unread, they would reset the connection
        // before a refusal could arrive.
        let (status, response) = self.read_negotiation().await?;
        if mechanism != b"PLAIN" {
            let mechanism = String::from_utf8_lossy(&mechanism);
            return self.refuse(format!("SASL {mechanism} is not supported: use PLAIN")).await;
        }
        let parts: Vec<&str> = str::from_utf8(&response).map_err(malformed)?.split('\0').collect();
        let (OK | COMPLETE, [_, name, password]) = (status, &parts[..]) else {
            return self.refuse("malformed SASL PLAIN credentials".into()).await;
        };
        let peer = &self.socket.peer;
        let login = async {
            peer.check_encryption()?;
            let user = authenticator.log_in(name, password).await?;
            peer.admit().map(|()| user)
        };
        match login.await {
            Ok(user) => self.write_negotiation(COMPLETE, "").await.map(|()| user),
            Err(error) => self.refuse(error.to_string()).await,
        }
    }

    async fn refuse<T>(&mut self, reason: String) -> io::Result<T> {
        self.write_negotiation(BAD, &reason).await?;
        Err(io::Error::new(io::ErrorKind::PermissionDenied, reason))
    }

    async fn read_negotiation(&mut self) -> io::Result<(u8, Vec<u8>)> {
        let status = self.socket.read_u8().await?;
        Ok((status, self.read_frame(MAX_LOGIN_MESSAGE).await?))
    }

    async fn write_negotiation(&mut self, status: u8, payload: &str) -> io::Result<()> {
        let mut bytes = vec![status];
        put_bytes(&mut bytes, payload.as_bytes());
        self.socket.send(&bytes).await
    }

    async fn read_frame(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let length = self.socket.read_u32().await? as usize;
        read_bytes(&mut self.socket, length, limit).await
    }

    /// The next message of at most `limit` bytes, or `None` once the client has left.
    pub async fn read(&mut self, limit: usize) -> io::Result<Option<Message>> {
        if self.socket.fill_buf().await?.is_empty() {
            return Ok(None);
        }
        let limits = Limits { bytes: limit, values: MAX_VALUES };
        if self.framed {
            let frame = self.read_frame(limit).await?;
            Message::read(&mut &frame[..], limits).await.map(Some)
        } else {
            Message::read(&mut self.socket, limits).await.map(Some)
        }
    }

    pub async fn write(&mut self, message: &Message) -> io::Result<()> {
        let mut bytes = Vec::new();
        bytes.put_u32(0);
        message.encode(&mut bytes);
        let length = i32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
        bytes[..4].copy_from_slice(&length.to_be_bytes());
        self.socket.send(&bytes[if self.framed { 0 } else { 4 }..]).await
    }

    pub async fn while_connected<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        self.socket.while_connected(work).await
    }
}
