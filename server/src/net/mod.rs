//! What the listeners share: accepting connections, encrypting them, and the limits on them.

mod port;
mod stream;
pub mod tls;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tracing::Instrument;

pub use port::{Peer, Port};
pub use stream::{StallTimer, Stream};

/// The largest message from a client that has logged in.
pub const MAX_MESSAGE: usize = 64 << 20;
/// The largest message from anyone else.
pub const MAX_LOGIN_MESSAGE: usize = 256 << 10;
/// How long a connection may stay open without logging in.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// Notices within two minutes that a client's machine has gone without a word.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(60))
    .with_interval(Duration::from_secs(10))
    .with_retries(6);

pub struct Listener {
    pub socket: TcpListener,
    pub port: Arc<Port>,
}

impl Listener {
    /// Serves each connection on a task of its own, so that its failure or panic ends nothing
    /// else. Dropping the future ends them all.
    pub async fn accept<F>(self, serve: impl Fn(Stream) -> F + Send + Sync + 'static)
    where
        F: Future<Output = io::Result<()>> + Send,
    {
        let (protocol, serve) = (self.port.protocol, Arc::new(serve));
        let mut connections = JoinSet::new();
        loop {
            let (socket, address) = match self.socket.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Usually the limit on open files, which an immediate retry would hit again.
                    tracing::warn!(protocol, %error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            while connections.try_join_next().is_some() {}
            let Some(peer) = self.port.greet(address) else { continue };
            let serve = serve.clone();
            let logged = async move {
                match converse(socket, peer, &*serve).await {
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                        tracing::info!(%error, "closed a connection that broke the protocol");
                    }
                    Err(error) => tracing::debug!(%error, "connection lost"),
                    Ok(()) => {}
                }
            };
            let span = tracing::info_span!("connection", protocol, peer = %address);
            connections.spawn(logged.instrument(span));
        }
    }
}

async fn converse<F: Future<Output = io::Result<()>>>(
    socket: TcpStream,
    peer: Arc<Peer>,
    serve: impl Fn(Stream) -> F,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let never_logged_in = async {
        tokio::time::sleep(LOGIN_TIMEOUT).await;
        !peer.is_admitted()
    };
    tokio::select! {
        result = async { serve(Stream::open(socket, peer.clone()).await?).await } => result,
        true = never_logged_in => Err(io::ErrorKind::TimedOut.into()),
        () = peer.unwanted.notified() => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

/// The error for input that breaks a protocol. It ends the connection.
pub fn malformed(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// Reads `length` bytes. Memory grows as they arrive, not on the sender's word.
pub async fn read_bytes(
    input: &mut (impl AsyncRead + Unpin),
    length: usize,
    limit: usize,
) -> io::Result<Vec<u8>> {
    if length > limit {
        return Err(malformed(format!("a message of {length} bytes is over the limit of {limit}")));
    }
    let mut bytes = Vec::with_capacity(length.min(64 << 10));
    if input.take(length as u64).read_to_end(&mut bytes).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}
