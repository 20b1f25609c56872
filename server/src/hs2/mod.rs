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

use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout_at};

use crate::net::{self, LOGIN_TIMEOUT, MAX_LOGIN_MESSAGE, MAX_MESSAGE, malformed};
use crate::server::Service;
use crate::sessions::Sessions;
use calls::Connection;
use session::HiveSession;
use thrift::{Message, MessageKind, Struct};
use transport::Transport;

/// The type of a `TApplicationException`.
const UNKNOWN_METHOD: i32 = 1;

pub async fn serve(listener: TcpListener, service: Arc<Service>) {
    let sessions = Arc::new(Sessions::default());
    let serve = |socket| serve_connection(socket, service.clone(), sessions.clone());
    tokio::join!(
        net::accept(listener, "hs2", serve),
        sessions.expire(service.session_timeout, HiveSession::is_busy),
    );
}

async fn serve_connection(
    socket: TcpStream,
    service: Arc<Service>,
    sessions: Arc<Sessions<HiveSession>>,
) -> io::Result<()> {
    let login_deadline = Instant::now() + LOGIN_TIMEOUT;
    let (mut transport, user) =
        timeout_at(login_deadline, Transport::accept(socket, &service.authenticator)).await??;
    let mut connection = Connection::new(service, sessions, user);
    loop {
        let request = if connection.is_logged_in() {
            transport.read(MAX_MESSAGE).await?
        } else {
            timeout_at(login_deadline, transport.read(MAX_LOGIN_MESSAGE)).await??
        };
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
