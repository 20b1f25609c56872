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
use crate::data_folder::{Announcement, Record};
use crate::net::tls::Identity;
use crate::net::{Listener, Port};
use crate::{Addresses, Config, hs2, http, pg};

/// What every front end works with.
pub struct Service {
    pub engine: Engine,
    pub authenticator: Authenticator,
    pub session_timeout: Duration,
    pub stall_timeout: Duration,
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
        let identity = config.tls.as_ref().map(Identity::read).transpose()?;
        if identity.is_none() && !config.bind.is_loopback() && !config.allow_plaintext {
            return Err(error!(
                Invalid,
                "on {}, passwords would cross the network in the clear", config.bind
            )
            .with_hint("give --tls-cert and --tls-key, or else --allow-plaintext"));
        }
        let engine = Engine::open(config.engine.clone(), extensions).await?;
        let metastore = engine.metastore();
        let lock = metastore.lock_server()?;
        let authenticator = Authenticator::new(&config, engine.clone())?;
        let listen = |protocol, number, application| {
            let (socket, address) = listen((config.bind, number).into(), protocol)?;
            let tls = identity.as_ref().map(|identity| identity.acceptor(application));
            Result::<_>::Ok((
                Listener { socket, port: Port::new(protocol, tls, &config).into() },
                address,
            ))
        };
        let (hs2, hs2_address) = listen("hs2", config.hs2_port, None)?;
        let (pg, pg_address) = listen("pg", config.pg_port, Some("postgresql"))?;
        let (http, http_address) = listen("http", config.http_port, Some("http/1.1"))?;
        let addresses = Addresses { hs2: hs2_address, pg: pg_address, http: http_address };
        auth::ensure_admin(metastore, config.admin_password.as_deref()).await?;
        let certificate = identity.map(|identity| hex::encode(identity.certificate));
        let announcement = Record { addresses, certificate }.announce(metastore.folder())?;

        engine.start_services();
        let service = Arc::new(Service {
            authenticator,
            stall_timeout: config.stall_timeout,
            session_timeout: config.session_timeout,
            engine: engine.clone(),
        });
        let mut listeners = JoinSet::new();
        listeners.spawn(hs2::serve(hs2, service.clone()));
        listeners.spawn(pg::serve(pg, service.clone()));
        listeners.spawn(http::serve(http, service.clone()));
        listeners.spawn(async move { service.authenticator.disconnect_dropped_users().await });
        Ok(Self { addresses, engine, listeners, announcement, _lock: lock })
    }

    /// Closes every connection, which cancels its statements, and then the warehouse.
    pub async fn stop(mut self) {
        drop(self.announcement);
        self.listeners.shutdown().await;
        self.engine.close().await;
    }
}

fn listen(address: SocketAddr, protocol: &str) -> Result<(TcpListener, SocketAddr)> {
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
            .with_hint(format!("choose another port with --{protocol}-port"))
    })
}
