//! HiveServer2: the `TCLIService` Thrift service, in protocol versions 6 and up.
//!
//! Field ids are those of `service-rpc/if/TCLIService.thrift` in Apache Hive.

mod calls;
mod metadata;
mod operation;
mod rowset;
mod session;
pub mod thrift;
mod transport;

use std::io;
use std::sync::Arc;

use crate::net::{Listener, MAX_LOGIN_MESSAGE, MAX_MESSAGE, Stream, malformed};
use crate::server::Service;
use crate::sessions::Sessions;
use calls::Connection;
use session::HiveSession;
use thrift::{Message, MessageKind, Struct};
use transport::Transport;

/// The type of a `TApplicationException`.
const UNKNOWN_METHOD: i32 = 1;

pub async fn serve(listener: Listener, service: Arc<Service>) {
    let sessions = Arc::new(Sessions::default());
    let (expiring, timeout) = (sessions.clone(), service.session_timeout);
    tokio::join!(
        listener.accept(move |socket| serve_connection(socket, service.clone(), sessions.clone())),
        expiring.expire(timeout, HiveSession::is_busy),
    );
}

async fn serve_connection(
    socket: Stream,
    service: Arc<Service>,
    sessions: Arc<Sessions<HiveSession>>,
) -> io::Result<()> {
    let peer = socket.peer.clone();
    let (mut transport, user) = Transport::accept(socket, &service.authenticator).await?;
    let mut connection = Connection::new(service, sessions, peer, user);
    loop {
        let limit = if connection.is_logged_in() { MAX_MESSAGE } else { MAX_LOGIN_MESSAGE };
        let request = transport.read(limit).await?;
        let Some(Message { kind, method, sequence, body }) = request else { return Ok(()) };
        if kind != MessageKind::Call {
            return Err(malformed("a Thrift message that is not a call"));
        }
        let no_arguments = Struct::default();
        let call = connection.call(&method, body.child(1).unwrap_or(&no_arguments));
        let (kind, body) = match transport.while_connected(call).await? {
            Some(response) => (MessageKind::Reply, Struct::of(0, response)),
            // Clients try Impala's calls first, and fall back on this answer.
            None => (
                MessageKind::Exception,
                Struct::of(1, format!("Invalid method name: '{method}'")).with(2, UNKNOWN_METHOD),
            ),
        };
        transport.write(&Message { kind, method, sequence, body }).await?;
    }
}
