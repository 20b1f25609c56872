//! What the listeners share: accepting connections, and reading no more than a limit.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tracing::Instrument;

/// The largest message from a client that has logged in.
pub const MAX_MESSAGE: usize = 64 << 20;
/// The largest message from anyone else.
pub const MAX_LOGIN_MESSAGE: usize = 256 << 10;
/// How long a connection may stay open without logging in.
pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves each connection on a task of its own, so that its failure or panic ends nothing else.
/// Dropping the future ends them all.
pub async fn accept<F>(listener: TcpListener, protocol: &str, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Usually the limit on open files, which an immediate retry would only hit again.
                tracing::warn!(protocol, %error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        while connections.try_join_next().is_some() {}
        if socket.set_nodelay(true).is_err() {
            continue;
        }
        let connection = serve(socket);
        let logged = async move {
            match connection.await {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::info!(%error, "closed a connection that broke the protocol");
                }
                Err(error) => tracing::debug!(%error, "connection lost"),
                Ok(()) => {}
            }
        };
        connections.spawn(logged.instrument(tracing::info_span!("connection", protocol, %peer)));
    }
}

/// Must come before an HTTP client is built: reqwest has no cryptography of its own.
#[expect(deprecated, reason = "the post-quantum provider needs a far longer build")]
pub fn install_tls_provider() {
    _ = rustls::crypto::ring::default_provider().install_default();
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

/// Waits for `work`, unless the peer hangs up first with nothing more to say.
pub async fn while_connected<T>(
    socket: &BufReader<TcpStream>,
    work: impl Future<Output = T>,
) -> io::Result<T> {
    let hung_up = async {
        socket.buffer().is_empty() && !matches!(socket.get_ref().peek(&mut [0]).await, Ok(1..))
    };
    tokio::select! {
        biased;
        done = work => Ok(done),
        true = hung_up => Err(io::ErrorKind::ConnectionAborted.into()),
    }
}
