//! A port's rules, and the standing of each connection to it.
//!
//! A connection counts towards the port's limit from its login on, so that strangers cannot use
//! up the room of users. Until then it counts towards a limit for its own address.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use skep_model::{Result, bail, error};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use crate::Config;

/// Connections from one address that have yet to log in.
const MAX_STRANGERS: usize = 1024;

pub struct Port {
    pub protocol: &'static str,
    pub(super) tls: Option<TlsAcceptor>,
    allow_plaintext: bool,
    max_connections: usize,
    pub stall_timeout: Duration,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    admitted: usize,
    strangers: HashMap<IpAddr, usize>,
}

impl Counts {
    fn forget_stranger(&mut self, address: IpAddr) {
        match self.strangers.get_mut(&address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.strangers.remove(&address),
        }
    }
}

impl Port {
    pub fn new(protocol: &'static str, tls: Option<TlsAcceptor>, config: &Config) -> Self {
        let &Config { allow_plaintext, max_connections, stall_timeout, .. } = config;
        let counts = Mutex::default();
        Self { protocol, tls, allow_plaintext, max_connections, stall_timeout, counts }
    }

    /// `None` if the address already has too many connections that have not logged in.
    pub(super) fn greet(self: &Arc<Self>, address: SocketAddr) -> Option<Arc<Peer>> {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let mut counts = self.counts.lock();
        let strangers = counts.strangers.entry(address.ip()).or_default();
        if *strangers == MAX_STRANGERS {
            return None;
        }
        *strangers += 1;
        let (encrypted, user, unwanted) = Default::default();
        Some(Arc::new(Peer { address, port: self.clone(), encrypted, user, unwanted }))
    }
}

/// The other end of one connection.
pub struct Peer {
    pub address: SocketAddr,
    pub port: Arc<Port>,
    pub(super) encrypted: AtomicBool,
    /// The last to have logged in.
    user: Mutex<Option<String>>,
    pub(super) unwanted: Notify,
}

impl Peer {
    pub fn is_encrypted(&self) -> bool {
        self.encrypted.load(Ordering::Relaxed)
    }

    pub fn is_admitted(&self) -> bool {
        self.user.lock().is_some()
    }

    pub fn disconnect(&self) {
        self.unwanted.notify_one();
    }

    /// Fails if the connection is too open to log in over.
    pub fn check_encryption(&self) -> Result<()> {
        if self.port.tls.is_some() && !self.port.allow_plaintext && !self.is_encrypted() {
            bail!(Authentication, "This server takes logins over TLS only");
        }
        Ok(())
    }

    /// Counts a connection that has logged in, if the port has room for it. Tells whether the
    /// user is new to the connection.
    pub fn admit(&self, name: &str) -> Result<bool> {
        let mut user = self.user.lock();
        if user.is_none() {
            let (mut counts, limit) = (self.port.counts.lock(), self.port.max_connections);
            if counts.admitted == limit {
                return Err(error!(Busy, "Too many connections: this port's limit is {limit}")
                    .with_hint("close some, or raise the server's --max-connections"));
            }
            counts.admitted += 1;
            counts.forget_stranger(self.address.ip());
        }
        Ok(user.replace(name.into()).as_deref() != Some(name))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let mut counts = self.port.counts.lock();
        if self.is_admitted() {
            counts.admitted -= 1;
        } else {
            counts.forget_stranger(self.address.ip());
        }
    }
}
