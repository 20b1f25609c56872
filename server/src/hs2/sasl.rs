//! SASL logins: PLAIN (RFC 4616) and GSSAPI (RFC 4752).
//!
//! The handshake is specified in `doc/specs/thrift-sasl-spec.txt` of Apache Thrift.

use std::io;

use skep_model::{Result, bail};
use tokio::io::AsyncReadExt;

use super::thrift::put_bytes;
use crate::auth::gss::Context;
use crate::auth::{Authenticator, Protection, User};
use crate::net::{MAX_LOGIN_MESSAGE, Stream, malformed, read_bytes};

pub const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const COMPLETE: u8 = 5;

/// More than Kerberos adds to a message that it wraps.
const WRAPPING: usize = 128;

/// Signs or encrypts what follows a Kerberos login.
pub struct SecurityLayer {
    context: Context,
    encrypts: bool,
    /// The most that the client takes in one frame, before it is wrapped.
    chunk: usize,
}

impl SecurityLayer {
    pub fn unwrap(&mut self, frame: &[u8]) -> io::Result<Vec<u8>> {
        self.context.unwrap(frame, self.encrypts).map_err(malformed)
    }

    pub fn frames(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        let mut frames = Vec::new();
        for chunk in message.chunks(self.chunk) {
            put_bytes(&mut frames, &self.context.wrap(chunk, self.encrypts).map_err(malformed)?);
        }
        Ok(frames)
    }
}

/// Why a handshake ended.
enum Failure {
    Connection(io::Error),
    Refused(skep_model::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

impl From<skep_model::Error> for Failure {
    fn from(error: skep_model::Error) -> Self {
        Self::Refused(error)
    }
}

type Login = (User, Option<SecurityLayer>);

pub async fn log_in(socket: &mut Stream, authenticator: &Authenticator) -> io::Result<Login> {
    match negotiate(socket, authenticator).await {
        Ok(login) => send(socket, COMPLETE, &[]).await.map(|()| login),
        Err(Failure::Connection(error)) => Err(error),
        Err(Failure::Refused(error)) => {
            send(socket, BAD, error.to_string().as_bytes()).await?;
            Err(io::Error::new(io::ErrorKind::PermissionDenied, error))
        }
    }
}

async fn negotiate(socket: &mut Stream, authenticator: &Authenticator) -> Result<Login, Failure> {
    let mechanism = receive(socket).await?;
    // Clients send their credentials unasked. Left unread, they would reset the connection
    // before a refusal could arrive.
    let response = receive(socket).await?;
    match &*String::from_utf8_lossy(&mechanism) {
        "PLAIN" => {
            let parts: Vec<_> = str::from_utf8(&response).map_err(malformed)?.split('\0').collect();
            let &[identity, name, password] = &parts[..] else {
                bail!(Authentication, "malformed SASL PLAIN credentials");
            };
            if !identity.is_empty() && identity != name {
                bail!(Authentication, "To act as another user, set hive.server2.proxy.user");
            }
            Ok((authenticator.log_in(&socket.peer, name, password).await?, None))
        }
        "GSSAPI" => gssapi(socket, authenticator, response).await,
        other => bail!(Unsupported, "SASL {other:.32} is not supported: use PLAIN or GSSAPI"),
    }
}

async fn gssapi(
    socket: &mut Stream,
    authenticator: &Authenticator,
    ticket: Vec<u8>,
) -> Result<Login, Failure> {
    let mut accepted = authenticator.accept_ticket(&socket.peer, ticket).await?;
    if !accepted.reply.is_empty() {
        send(socket, OK, &accepted.reply).await?;
        receive(socket).await?;
    }
    // An offer and its answer are each a byte of protections, and three of the longest frame.
    let least = authenticator.kerberos().map(|kerberos| kerberos.config.qop).unwrap_or_default();
    let mut offered = vec![Protection::None, Protection::Signed, Protection::Encrypted];
    offered.retain(|protection| *protection >= least);
    let offer = [offered.iter().map(|protection| *protection as u8).sum(), 0xff, 0xff, 0xff];
    send(socket, OK, &accepted.context.wrap(&offer, false)?).await?;
    let answer = accepted.context.unwrap(&receive(socket).await?, false)?;
    let (&[choice, high, middle, low], identity) =
        answer.split_first_chunk().ok_or_else(|| malformed("a short GSSAPI answer"))?;
    let Some(protection) = offered.into_iter().find(|offer| *offer as u8 == choice) else {
        bail!(Authentication, "The client chose a protection (QOP) that was not offered");
    };
    let identity = str::from_utf8(identity).map_err(malformed)?;
    let claimed = Some(identity).filter(|identity| !identity.is_empty());
    let user = authenticator.log_in_as_principal(&socket.peer, &accepted, claimed).await?;
    let longest = u32::from_be_bytes([0, high, middle, low]) as usize;
    let layer = (protection != Protection::None).then(|| SecurityLayer {
        context: accepted.context,
        encrypts: protection == Protection::Encrypted,
        chunk: longest.saturating_sub(WRAPPING).max(WRAPPING),
    });
    Ok((user, layer))
}

async fn receive(socket: &mut Stream) -> io::Result<Vec<u8>> {
    match socket.read_u8().await? {
        START | OK | COMPLETE => read_frame(socket, MAX_LOGIN_MESSAGE).await,
        status => Err(malformed(format!("the client ended its SASL login with status {status}"))),
    }
}

async fn send(socket: &mut Stream, status: u8, payload: &[u8]) -> io::Result<()> {
    let mut bytes = vec![status];
    put_bytes(&mut bytes, payload);
    socket.send(&bytes).await
}

pub async fn read_frame(socket: &mut Stream, limit: usize) -> io::Result<Vec<u8>> {
    let length = socket.read_u32().await? as usize;
    read_bytes(socket, length, limit).await
}
