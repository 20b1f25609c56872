//! HiveServer2: the `TCLIService` Thrift service, on its own port and over HTTP.
//!
//! Field ids are those of `service-rpc/if/TCLIService.thrift` in Apache Hive.

mod calls;
mod cursor;
mod metadata;
mod operation;
mod rowset;
mod sasl;
mod session;
mod status;
pub mod thrift;
mod transport;

use std::io;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Router};
use bytes::Bytes;
use skep_model::error;

use crate::auth::User;
use crate::http::ApiResult;
use crate::net::{Listener, MAX_LOGIN_MESSAGE, MAX_MESSAGE, Peer, Stream};
use crate::server::Service;
use crate::sessions::Sessions;
use calls::{Connection, Login};
use session::HiveSession;
use transport::{Transport, decode};

pub const HTTP_PATH: &str = "/cliservice";

/// A `TProtocolVersion`, counted from 1 as its names are. Each constant is the first to have
/// what it is named for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Version(i32);

impl Version {
    const VARCHAR: Self = Self(3);
    const CHAR: Self = Self(4);
    const COLUMNS: Self = Self(6);
    const INTERVALS: Self = Self(8);
    const TIME_OUTS: Self = Self(9);
    const LOCAL_TIME_ZONE: Self = Self(11);
    const NEWEST: Self = Self(11);

    fn agreed_with(client: Option<i64>) -> Self {
        client.map_or(Self::NEWEST, |number| {
            Self(number.clamp(0, Self::NEWEST.number().into()) as i32 + 1)
        })
    }

    /// As it is sent.
    fn number(self) -> i32 {
        self.0 - 1
    }
}

/// The sessions of one port. Clones are the same server.
#[derive(Clone)]
pub struct HiveServer {
    service: Arc<Service>,
    sessions: Arc<Sessions<HiveSession>>,
}

pub async fn serve(listener: Listener, service: Arc<Service>) {
    let server = HiveServer::new(service);
    let accepting = server.clone();
    tokio::join!(listener.accept(move |socket| accepting.clone().converse(socket)), server.sweep());
}

impl HiveServer {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, sessions: Arc::default() }
    }

    /// The HTTP transport, to be put behind a login.
    pub fn routes(&self) -> Router {
        (Router::new().route(HTTP_PATH, post(answer_post)))
            .route(&format!("{HTTP_PATH}/"), post(answer_post))
            .layer(DefaultBodyLimit::max(MAX_MESSAGE))
            .with_state(self.clone())
    }

    /// Ends, for ever, the sessions and operations that their clients have left.
    pub async fn sweep(&self) {
        let Service { session_timeout, stall_timeout, .. } = *self.service;
        tokio::join!(
            self.sessions.expire(session_timeout, HiveSession::is_busy),
            self.sessions.patrol(stall_timeout, |session| session.give_up_after(stall_timeout)),
        );
    }

    async fn converse(self, socket: Stream) -> io::Result<()> {
        let peer = socket.peer.clone();
        let (mut transport, user) = Transport::accept(socket, &self.service.authenticator).await?;
        let login = if user.is_some() { Login::Sasl } else { Login::NoSasl };
        let mut connection = Connection::new(self, peer, login, user);
        loop {
            let limit = if connection.is_logged_in() { MAX_MESSAGE } else { MAX_LOGIN_MESSAGE };
            let Some(request) = transport.read(limit).await? else { return Ok(()) };
            let response = transport.while_connected(connection.answer(request)).await??;
            transport.write(&response).await?;
        }
    }
}

async fn answer_post(
    State(server): State<HiveServer>,
    Extension(peer): Extension<Arc<Peer>>,
    Extension(user): Extension<User>,
    body: Bytes,
) -> ApiResult<impl IntoResponse> {
    let mut connection = Connection::new(server, peer, Login::Http, Some(user));
    let response = async { connection.answer(decode(&mut &body[..], MAX_MESSAGE).await?).await };
    let response = response.await.map_err(|cause| error!(Invalid, "Not a Thrift call: {cause}"))?;
    let mut bytes = Vec::new();
    response.encode(&mut bytes);
    Ok(([(header::CONTENT_TYPE, "application/x-thrift")], bytes))
}
