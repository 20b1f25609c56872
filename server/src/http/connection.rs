//! One connection's requests, and the time that its client has to send each.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

use crate::net::{StallTimer, Stream};

/// Gives handlers an `Extension<Arc<Peer>>`, and a `ConnectInfo<SocketAddr>`.
pub async fn serve(stream: Stream, router: Router) -> io::Result<()> {
    let (peer, router) = (stream.peer.clone(), TowerToHyperService::new(router));
    let timeout = peer.port.stall_timeout;
    let service = service_fn(move |request: Request<Incoming>| {
        let mut request = request.map(|body| TimedBody::new(body, timeout));
        request.extensions_mut().insert(ConnectInfo(peer.address));
        request.extensions_mut().insert(peer.clone());
        router.call(request)
    });
    (http1::Builder::new().timer(TokioTimer::new()).header_read_timeout(timeout))
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}

/// Fails when the client stops sending it.
struct TimedBody {
    body: Incoming,
    timer: StallTimer,
}

impl TimedBody {
    fn new(body: Incoming, timeout: Duration) -> Self {
        Self { body, timer: StallTimer::new(timeout) }
    }
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        let frame = frame.map(|frame| frame.transpose().map_err(io::Error::other));
        Poll::Ready(ready!(self.timer.watch(cx, frame)).transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
