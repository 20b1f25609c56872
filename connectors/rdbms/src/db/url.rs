//! JDBC URLs.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use skep_model::{Properties, Result, bail, error, secrets};

use super::odbc::DataSource;
use super::tls::{Check, Tls};

/// All that it takes to connect. It has no `Debug`, so that it is never logged.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Login {
    pub url: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// More of the URL's parameters.
    pub parameters: Properties,
    /// The database to use if the URL names none.
    pub database: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Address {
    Postgres(Server),
    MySql(Server),
    Sqlite(PathBuf),
    Odbc(DataSource),
}

#[derive(Clone, Default)]
pub(crate) struct Server {
    pub host: String,
    pub port: u16,
    pub database: String,
    pub user: String,
    pub password: Option<String>,
    pub tls: Tls,
    /// PostgreSQL's search path.
    pub schema: Option<String>,
    /// PostgreSQL's `options`, or MySQL's `sessionVariables`.
    pub settings: Option<String>,
    /// Whether MySQL's TINYINT(1) is a number, and not a BOOLEAN.
    pub counts_in_tinyint: bool,
    pub zero_dates: ZeroDates,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum ZeroDates {
    #[default]
    Kept,
    Null,
    /// They become 0001-01-01.
    Rounded,
}

/// Parameters that tune a Java driver, or correct for its clock or its character set.
const WITHOUT_EFFECT: &str = "allowmultiqueries allowpublickeyretrieval applicationname \
    autoreconnect autoreconnectforpools binarytransfer cacheprepstmts characterencoding \
    charactersetresults charset connectioncollation connectiontimezone connecttimeout \
    createdatabaseifnotexist defaultfetchsize defaultrowfetchsize donttrackopenresources \
    failoverreadonly interactiveclient jdbccomplianttruncation loggerlevel logintimeout \
    maxreconnects nettimeoutforstreamingresults nullcatalogmeanscurrent preparethreshold \
    prepstmtcachesize prepstmtcachesqllimit rewritebatchedinserts rewritebatchedstatements \
    servertimezone sockettimeout stringtype tcpkeepalive transformedbitisboolean usecompression \
    usecursorfetch usejdbccomplianttimezoneshift uselegacydatetimecode useoldaliasmetadatabehavior \
    useserverprepstmts usetimezone useunicode yearisdatetype";

impl Address {
    pub fn of(login: &Login) -> Result<Self> {
        let shown = secrets::redact(&login.url);
        let parts = login.url.trim().strip_prefix("jdbc:").and_then(|rest| rest.split_once(':'));
        let Some((scheme, rest)) = parts else {
            return Err(error!(Invalid, "{shown} is not a JDBC URL")
                .with_hint("one looks like jdbc:mysql://host:3306/database"));
        };
        let address = match scheme.to_ascii_lowercase().as_str() {
            "postgresql" => Server::of(rest, 5432, login).map(Self::Postgres),
            "mysql" | "mariadb" => Server::of(rest, 3306, login).map(Self::MySql),
            "sqlite" if rest.is_empty() || rest.starts_with(':') || rest.contains('?') => {
                Err(error!(Invalid, "give the path of a file, and no parameters"))
            }
            "sqlite" => Ok(Self::Sqlite(rest.strip_prefix("file:").unwrap_or(rest).into())),
            other => DataSource::of(other, rest, login).map(Self::Odbc),
        };
        address.map_err(|error| error.context(shown))
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// Splits `host`, `host:port` or `[::1]:port`.
pub(super) fn host_and_port(text: &str, default_port: u16) -> Result<(&str, u16)> {
    if text.contains([',', '@', '/']) {
        bail!(Unsupported, "give one host, with no login before it");
    }
    let (host, port) = match text.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => {
            (host, port.parse().map_err(|_| error!(Invalid, "the port is not a number"))?)
        }
        None => (text, default_port),
    };
    Ok((if host.is_empty() { "localhost" } else { host.trim_matches(['[', ']']) }, port))
}

impl Server {
    fn of(rest: &str, default_port: u16, login: &Login) -> Result<Self> {
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = match place.strip_prefix("//") {
            Some(place) => place.split_once('/').unwrap_or((place, "")),
            None if place.contains("//") => bail!(Unsupported, "failover URLs are not supported"),
            None => ("", place),
        };
        let (host, port) = host_and_port(authority, default_port)?;
        let mut server =
            Self { host: host.into(), port, database: decoded(database), ..Self::default() };
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "true")));
        let pairs = pairs.map(|(key, value)| (key.to_owned(), decoded(value)));
        // In order of name, so that `useSSL` comes before `verifyServerCertificate`.
        for (key, value) in pairs.chain(login.parameters.clone()).collect::<Properties>() {
            server.set(&key, value)?;
        }
        if server.database.is_empty() {
            server.database = login.database.clone().unwrap_or_default();
        }
        server.user = login.user.clone().unwrap_or(server.user);
        server.password = login.password.clone().or(server.password);
        Ok(server)
    }

    fn set(&mut self, key: &str, value: String) -> Result<()> {
        let (name, word) =
            (key.to_ascii_lowercase(), value.to_ascii_lowercase().replace(['_', '-'], ""));
        match (name.as_str(), word.as_str()) {
            ("user", _) => self.user = value,
            ("password", _) => self.password = Some(value),
            ("currentschema", _) => self.schema = Some(value),
            ("options" | "sessionvariables", _) => self.settings = Some(value),
            ("tinyint1isbit", "true" | "false") => self.counts_in_tinyint = word == "false",
            ("zerodatetimebehavior", "converttonull") => self.zero_dates = ZeroDates::Null,
            ("zerodatetimebehavior", "round") => self.zero_dates = ZeroDates::Rounded,
            ("zerodatetimebehavior", "exception") => self.zero_dates = ZeroDates::Kept,
            ("sslrootcert" | "serversslcert", _) => self.tls.authority = Some(value.into()),
            ("sslmode", "disable" | "disabled") => self.tls.check = Check::Off,
            ("sslmode", "allow" | "prefer" | "preferred") => self.tls.check = Check::IfOffered,
            ("sslmode", "require" | "required" | "trust") => self.tls.check = Check::Encrypted,
            ("sslmode", "verifyca") => self.tls.check = Check::Authority,
            ("sslmode", "verifyfull" | "verifyidentity") | ("ssl", "true") => {
                self.tls.check = Check::Host
            }
            ("usessl", "false") if self.tls.check == Check::IfOffered => {
                self.tls.check = Check::Off
            }
            ("usessl" | "requiressl", "true") => {
                self.tls.check = self.tls.check.max(Check::Encrypted)
            }
            ("verifyservercertificate", "true") => {
                self.tls.check = self.tls.check.max(Check::Authority)
            }
            ("ssl" | "usessl" | "requiressl" | "verifyservercertificate", "false") => {}
            _ if WITHOUT_EFFECT.split(' ').any(|known| known == name) => {}
            _ => {
                let value = secrets::redact_value(key, &value);
                bail!(Unsupported, "the parameter {key}={value} is not supported")
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(url: &str) -> Result<Server> {
        match Address::of(&Login { url: url.into(), ..Login::default() })? {
            Address::Postgres(server) | Address::MySql(server) => Ok(server),
            _ => panic!("{url} has no native driver"),
        }
    }

    #[test]
    fn urls_give_their_parts() {
        let mysql = server("jdbc:mysql://db/shop?user=a&password=p%26q&useUnicode=true").unwrap();
        assert_eq!((&*mysql.host, mysql.port, &*mysql.database), ("db", 3306, "shop"));
        assert_eq!((&*mysql.user, mysql.password.as_deref()), ("a", Some("p&q")));
        let postgres = server("jdbc:postgresql://[::1]:6/a%20b?ssl=true").unwrap();
        assert_eq!((&*postgres.host, postgres.port, &*postgres.database), ("::1", 6, "a b"));
        assert_eq!(postgres.tls.check, Check::Host);
        assert_eq!(server("jdbc:postgresql:shop").unwrap().host, "localhost");
        let checked = server("jdbc:mysql://db?verifyServerCertificate=true&useSSL=true").unwrap();
        assert_eq!(checked.tls.check, Check::Authority);
    }

    #[test]
    fn a_bad_url_is_named_without_its_password() {
        for url in [
            "mysql://db/shop?password=hunter2",
            "jdbc:mysql://db:port/shop?password=hunter2",
            "jdbc:mysql://db/shop?password=hunter2&trustCertificateKeyStorePassword=hunter2",
            "jdbc:mysql://a:hunter2@db/shop",
            "jdbc:hsqldb:hsql://db/shop;password=hunter2",
        ] {
            let message = server(url).err().unwrap().to_string();
            assert!(message.contains("db") && !message.contains("hunter2"), "{message}");
        }
    }
}
