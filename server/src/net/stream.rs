//! One client's connection, plain or encrypted.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};
use tokio_rustls::server::TlsStream;

use super::{Peer, malformed};

/// The first byte of a TLS handshake. No message of the three protocols starts with it.
const HANDSHAKE: u8 = 22;
/// A fatal `handshake_failure` alert.
const NO_TLS_ALERT: [u8; 7] = [21, 3, 3, 0, 2, 2, 40];
/// How often to look for a hang-up behind bytes that have not been read.
const HANG_UP_CHECK: Duration = Duration::from_millis(200);

/// Reads are buffered. A write fails once the client has taken nothing for the port's stall timeout.
pub struct Stream {
    /// `None` during a TLS handshake, and after one that failed.
    socket: Option<Socket>,
    pub peer: Arc<Peer>,
    writes: StallTimer,
}

enum Socket {
    Plain(BufReader<TcpStream>),
    Tls(Box<TlsStream<TcpStream>>),
}

trait Io: AsyncBufRead + AsyncWrite + Unpin {}
impl<T: AsyncBufRead + AsyncWrite + Unpin> Io for T {}

impl Stream {
    /// Waits for the client's first byte, and shakes hands if that begins TLS.
    pub(super) async fn open(socket: TcpStream, peer: Arc<Peer>) -> io::Result<Self> {
        let mut first = [0];
        socket.peek(&mut first).await?;
        let socket = Some(Socket::Plain(BufReader::new(socket)));
        let mut stream = Self { socket, writes: StallTimer::new(peer.port.stall_timeout), peer };
        if first == [HANDSHAKE] {
            stream.start_tls().await?;
        }
        Ok(stream)
    }

    pub fn can_start_tls(&self) -> bool {
        self.peer.port.tls.is_some() && !self.peer.is_encrypted()
    }

    pub async fn start_tls(&mut self) -> io::Result<()> {
        let Some(acceptor) = self.peer.port.tls.clone() else {
            self.send(&NO_TLS_ALERT).await?;
            return Err(malformed("the client wants TLS, and the server has no --tls-cert"));
        };
        match self.socket.take() {
            // Bytes that came in the clear must not pass for encrypted ones.
            Some(Socket::Plain(plain)) if plain.buffer().is_empty() => {
                self.socket = Some(Socket::Tls(acceptor.accept(plain.into_inner()).await?.into()));
                self.peer.encrypted.store(true, Ordering::Relaxed);
                Ok(())
            }
            _ => Err(malformed("data before the TLS handshake")),
        }
    }

    /// Returns once the operating system has all the bytes.
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes).await?;
        self.flush().await
    }

    /// Waits for `work`, unless the client hangs up first.
    pub async fn while_connected<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let tcp = match self.socket.as_ref().ok_or(io::ErrorKind::NotConnected)? {
            Socket::Plain(plain) => plain.get_ref(),
            Socket::Tls(tls) => tls.get_ref().0,
        };
        let hung_up = async {
            while tcp.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
                sleep(HANG_UP_CHECK).await;
            }
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = hung_up => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    fn io(&mut self) -> io::Result<Pin<&mut dyn Io>> {
        Ok(Pin::new(match self.socket.as_mut().ok_or(io::ErrorKind::NotConnected)? {
            Socket::Plain(plain) => plain,
            Socket::Tls(tls) => tls,
        }))
    }
}

/// Fails an operation that makes no progress for too long.
pub struct StallTimer {
    timeout: Duration,
    running: Option<Pin<Box<Sleep>>>,
}

impl StallTimer {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, running: None }
    }

    pub fn watch<T>(
        &mut self,
        cx: &mut Context<'_>,
        attempt: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if attempt.is_ready() {
            self.running = None;
            return attempt;
        }
        ready!(self.running.get_or_insert_with(|| Box::pin(sleep(self.timeout))).as_mut().poll(cx));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client has stalled")))
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.io()?.poll_read(cx, buffer)
    }
}

impl AsyncBufRead for Stream {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.get_mut().io()?.poll_fill_buf(cx)
    }

    fn consume(mut self: Pin<&mut Self>, length: usize) {
        if let Ok(io) = self.io() {
            io.consume(length);
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = self.io()?.poll_write(cx, bytes);
        self.writes.watch(cx, write)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A plain socket's flush does nothing, so its success is no sign that the client reads.
        match self.io()?.poll_flush(cx) {
            Poll::Pending => self.writes.watch(cx, Poll::Pending),
            flushed if self.peer.is_encrypted() => self.writes.watch(cx, flushed),
            flushed => flushed,
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shutdown = self.io()?.poll_shutdown(cx);
        self.writes.watch(cx, shutdown)
    }
}
