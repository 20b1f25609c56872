//! Opening a warehouse and listening on the three ports.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use skep_engine::{Engine, Extension};
use skep_metastore::ServerLock;
use skep_model::{Result, error};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use crate::auth::{self, Authenticator};
use crate::data_folder::Announcement;
use crate::{Addresses, Config, hs2, http, pg};

/// What every front end works with.
pub struct Service {
    pub engine: Engine,
    pub authenticator: Authenticator,
    pub session_timeout: Duration,
}

/// A server that is ready for clients.
pub struct Server {
    pub addresses: Addresses,
    engine: Engine,
    listeners: JoinSet<()>,
    announcement: Announcement,
    _lock: ServerLock,
}

impl Server {
    pub async fn start(config: Config, extensions: Vec<Extension>) -> Result<Self> {
        let engine = Engine::open(config.engine, extensions).await?;
        let metastore = engine.metastore();
        let lock = metastore.lock_server()?;
        let (hs2, hs2_address) = listen((config.bind, config.hs2_port).into(), "--hs2-port")?;
        let (pg, pg_address) = listen((config.bind, config.pg_port).into(), "--pg-port")?;
        let (http, http_address) = listen((config.bind, config.http_port).into(), "--http-port")?;
        let addresses = Addresses { hs2: hs2_address, pg: pg_address, http: http_address };
        auth::ensure_admin(metastore, config.admin_password.as_deref()).await?;
        let announcement = addresses.announce(metastore.folder())?;

        engine.start_services();
        let service = Arc::new(Service {
            authenticator: Authenticator::new(config.auth, metastore.clone()),
            session_timeout: config.session_timeout,
            engine: engine.clone(),
        });
        let mut listeners = JoinSet::new();
        listeners.spawn(hs2::serve(hs2, service.clone()));
        listeners.spawn(pg::serve(pg, service.clone()));
        listeners.spawn(http::serve(http, service));
        Ok(Self { addresses, engine, listeners, announcement, _lock: lock })
    }

    /// Closes every connection, which cancels its statements, and then the warehouse.
    pub async fn stop(mut self) {
        drop(self.announcement);
        self.listeners.shutdown().await;
        self.engine.close().await;
    }
}

fn listen(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        // The usual backlog of 128 makes a burst of clients wait a second to try again.
        Ok((socket.listen(4096)?, bound))
    };
    listen().map_err(|cause: std::io::Error| {
        error!(Io, "cannot listen on {address}: {cause}")
            .with_hint(format!("choose another port with {flag}"))
    })
}
