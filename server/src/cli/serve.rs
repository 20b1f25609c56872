//! `skep serve`.

use std::io::{IsTerminal, stderr};
use std::net::IpAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use skep_model::{Properties, Result, bail, error};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::target::default_data_folder;
use crate::local_files::read_text;
use crate::{Addresses, AuthMode, Config, KerberosConfig, LdapConfig, Server, TlsFiles};

/// rustls warns each time that a Java client says goodbye.
const LOG_FILTER: &str = "warn,skep=info,rustls=error";
const LEAST_MEMORY: ByteSize = ByteSize::mb(16);

/// The flags, and the keys of the configuration file.
#[derive(Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Args {
    /// The data folder [default: $SKEP_DATA, or ~/.skep]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<IpAddr>,
    /// HiveServer2's port; 0 picks a free one [default: 10000]
    #[arg(long, value_name = "PORT")]
    hs2_port: Option<u16>,
    /// The port for PostgreSQL's clients [default: 15432]
    #[arg(long, value_name = "PORT")]
    pg_port: Option<u16>,
    /// The HTTP port [default: 8888]
    #[arg(long, value_name = "PORT")]
    http_port: Option<u16>,
    /// The server's certificate chain in PEM form, which turns TLS on for every port
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM form [default: in the certificate's file]
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Take logins without TLS, even with a certificate or from other machines
    #[arg(long)]
    allow_plaintext: bool,
    /// The connections that each port admits [default: 1000]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZeroUsize>,
    /// How clients log in [default: password]
    #[arg(long)]
    auth: Option<AuthMode>,
    /// The memory that queries and the cache share, such as 8GB [default: half of all]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// The threads that run queries [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How long a HiveServer2 or HTTP session may be idle [default: 14400]
    #[arg(long, value_name = "SECONDS")]
    session_timeout: Option<NonZeroU64>,
    /// How long a result waits for a client that does not take it [default: 1800]
    #[arg(long, value_name = "SECONDS")]
    stall_timeout: Option<NonZeroU64>,
    /// An old name node whose hdfs:// addresses mean this warehouse's files
    #[arg(long = "name-node", value_name = "HOST[:PORT]")]
    name_nodes: Vec<String>,
    /// A setting that every session starts with
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::key_value)]
    #[serde(skip)]
    hiveconf: Vec<(String, String)>,
    #[command(flatten)]
    #[serde(skip)]
    actions: super::oozie::ActionArgs,
    #[arg(skip)]
    workflow: skep_workflow::Config,
    #[arg(skip)]
    settings: toml::Table,
    #[arg(skip)]
    ldap: Option<LdapConfig>,
    #[arg(skip)]
    kerberos: Option<KerberosConfig>,
    /// A TOML file of these options, and of LDAP's and Kerberos's; flags override it
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let filter = EnvFilter::try_from_env("SKEP_LOG").unwrap_or_else(|_| LOG_FILTER.into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    log.with_writer(stderr).with_ansi(stderr().is_terminal()).init();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let config = args.into_config()?;
    // The usual 1,024 open files are fewer than the ports admit connections.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let data = config.engine.data.display().to_string();
    crate::memory::release_above(config.engine.memory);
    let (passes, folder) = (config.passes.clone(), std::path::absolute(&config.engine.data)?);
    let issuer = std::sync::Arc::new(crate::passes::Issuer { passes, data: folder });
    let extensions = super::extensions(config.workflow.clone(), Some(issuer))?;
    let server = Server::start(config, extensions).await?;
    let Addresses { hs2, pg, http } = server.addresses;
    tracing::info!(%data, %hs2, %pg, %http, "ready");
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    server.stop().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn read(path: &Path) -> Result<Self> {
        let mut file: Self = toml::from_str(&read_text(path)?)
            .map_err(|cause| error!(Invalid, "{}: {cause}", path.display()))?;
        let mut paths = vec![&mut file.data, &mut file.tls_cert, &mut file.tls_key];
        if let Some(ldap) = &mut file.ldap {
            paths.extend([&mut ldap.ca_file, &mut ldap.bind_password_file]);
        }
        let keytab = file.kerberos.as_mut().map(|kerberos| &mut kerberos.keytab);
        for named in paths.into_iter().flatten().chain(keytab) {
            *named = path.with_file_name("").join(&named);
        }
        Ok(file)
    }

    fn into_config(self) -> Result<Config> {
        let file = self.config.as_deref().map(Self::read).transpose()?.unwrap_or_default();
        let mut config = Config::new(self.data.or(file.data).map_or_else(default_data_folder, Ok)?);
        config.bind = self.bind.or(file.bind).unwrap_or(config.bind);
        config.hs2_port = self.hs2_port.or(file.hs2_port).unwrap_or(config.hs2_port);
        config.pg_port = self.pg_port.or(file.pg_port).unwrap_or(config.pg_port);
        config.http_port = self.http_port.or(file.http_port).unwrap_or(config.http_port);
        config.tls = match (self.tls_cert.or(file.tls_cert), self.tls_key.or(file.tls_key)) {
            (Some(certificate), key) => {
                Some(TlsFiles { key: key.unwrap_or(certificate.clone()), certificate })
            }
            (None, Some(_)) => bail!(Invalid, "--tls-key needs --tls-cert"),
            (None, None) => None,
        };
        config.allow_plaintext = self.allow_plaintext || file.allow_plaintext;
        let max_connections = self.max_connections.or(file.max_connections);
        config.max_connections = max_connections.map_or(config.max_connections, usize::from);
        config.auth = self.auth.or(file.auth).unwrap_or(config.auth);
        (config.ldap, config.kerberos) = (file.ldap, file.kerberos);
        config.workflow = self.actions.over(file.workflow);
        config.admin_password = std::env::var("SKEP_ADMIN_PASSWORD").ok();
        if let Some(seconds) = self.session_timeout.or(file.session_timeout) {
            config.session_timeout = Duration::from_secs(seconds.get());
        }
        if let Some(seconds) = self.stall_timeout.or(file.stall_timeout) {
            config.stall_timeout = Duration::from_secs(seconds.get());
        }
        let engine = &mut config.engine;
        engine.threads = self.threads.or(file.threads).map_or(engine.threads, usize::from);
        if let Some(memory) = self.memory.or(file.memory) {
            engine.memory = match memory.parse::<ByteSize>() {
                Ok(size) if size >= LEAST_MEMORY => size.as_u64() as usize,
                _ => bail!(Invalid, "memory '{memory}' is not a size of 16MB or more, such as 8GB"),
            };
        }
        engine.name_nodes = [file.name_nodes, self.name_nodes].concat();
        flatten("", file.settings, &mut engine.settings);
        engine.settings.extend(self.hiveconf);
        Ok(config)
    }
}

/// TOML reads an unquoted `hive.exec.parallel` as nested tables.
fn flatten(prefix: &str, table: toml::Table, settings: &mut Properties) {
    for (key, value) in table {
        let key = format!("{prefix}{key}");
        match value {
            toml::Value::Table(inner) => flatten(&format!("{key}."), inner, settings),
            toml::Value::String(text) => _ = settings.insert(key, text),
            other => _ = settings.insert(key, other.to_string()),
        }
    }
}
