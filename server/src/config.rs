//! What a server is started with.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    /// Every login needs its user's password
    #[default]
    Password,
    /// Anyone is whoever they say they are, as in Hive's NONE mode
    Trust,
}

#[derive(Clone)]
pub struct Config {
    pub engine: skep_engine::Config,
    pub bind: IpAddr,
    /// For each port, 0 picks a free one.
    pub hs2_port: u16,
    pub pg_port: u16,
    pub http_port: u16,
    pub auth: AuthMode,
    /// Without one, `admin` keeps its password, or gets a random one on the first start.
    pub admin_password: Option<String>,
    /// How long a HiveServer2 or HTTP session may be idle.
    pub session_timeout: Duration,
}

impl Config {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            engine: skep_engine::Config::new(data),
            bind: Ipv4Addr::LOCALHOST.into(),
            hs2_port: 10000,
            pg_port: 15432,
            http_port: 8888,
            auth: AuthMode::default(),
            admin_password: None,
            session_timeout: Duration::from_secs(4 * 3600),
        }
    }
}
