//! What a server is started with.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::auth::{KerberosConfig, LdapConfig};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    /// Every login needs its user's password, or a Kerberos ticket
    #[default]
    Password,
    /// Anyone is whoever they say they are, as in Hive's NONE mode
    Trust,
}

/// Two PEM files, which may be the same one.
#[derive(Clone)]
pub struct TlsFiles {
    /// The server's certificate, then those of the authorities between it and a root.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone)]
pub struct Config {
    pub engine: skep_engine::Config,
    pub bind: IpAddr,
    /// For each port, 0 picks a free one.
    pub hs2_port: u16,
    pub pg_port: u16,
    pub http_port: u16,
    pub tls: Option<TlsFiles>,
    /// Takes logins without TLS although there is a certificate, or although `bind` is not loopback.
    pub allow_plaintext: bool,
    /// On each port, of connections that have logged in.
    pub max_connections: usize,
    pub auth: AuthMode,
    pub workflow: skep_workflow::Config,
    /// The logins of running actions' programs.
    pub passes: crate::Passes,
    /// Checks the passwords of users who have none of their own.
    pub ldap: Option<LdapConfig>,
    pub kerberos: Option<KerberosConfig>,
    /// Without one, `admin` keeps its password, or gets a random one on the first start.
    pub admin_password: Option<String>,
    /// How long a HiveServer2 or HTTP session may be idle.
    pub session_timeout: Duration,
    /// How long to wait for a client that neither takes its result nor sends the rest of a message.
    pub stall_timeout: Duration,
}

impl Config {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            engine: skep_engine::Config::new(data),
            bind: Ipv4Addr::LOCALHOST.into(),
            hs2_port: 10000,
            pg_port: 15432,
            http_port: 8888,
            tls: None,
            allow_plaintext: false,
            max_connections: 1000,
            auth: AuthMode::default(),
            workflow: <_>::default(),
            passes: <_>::default(),
            ldap: None,
            kerberos: None,
            admin_password: None,
            session_timeout: Duration::from_secs(4 * 3600),
            stall_timeout: Duration::from_secs(1800),
        }
    }
}
