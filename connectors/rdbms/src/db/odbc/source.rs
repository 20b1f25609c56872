//! From the JDBC URLs of SQL Server, Oracle, DB2 and Teradata to ODBC's connection strings.

use skep_model::{Result, bail, error};

use crate::db::Login;
use crate::db::url::host_and_port;

#[derive(Clone)]
pub(crate) struct DataSource {
    /// A part of the name of the driver to use. `None` if the text names one itself.
    pub(super) vendor: Option<&'static str>,
    pub(super) text: String,
}

/// One attribute. In braces, no value can start another.
pub(super) fn attribute(key: &str, value: &str) -> String {
    match value.contains([';', '{', '}']) || value.trim() != value {
        true => format!("{key}={{{}}};", value.replace('}', "}}")),
        false => format!("{key}={value};"),
    }
}

/// JDBC's parameters under ODBC's names. Those that both name alike pass as they are.
fn translated(key: &str, value: &str) -> String {
    let word = match value.to_ascii_lowercase().as_str() {
        "true" => "yes",
        "false" => "no",
        _ => value,
    };
    match key.trim().to_ascii_lowercase().as_str() {
        "user" | "username" => attribute("UID", value),
        "password" => attribute("PWD", value),
        "databasename" => attribute("Database", value),
        "integratedsecurity" => attribute("Trusted_Connection", word),
        "sslconnection" if word == "yes" => attribute("Security", "SSL"),
        "dbs_port" => attribute("TDMSTPortNumber", value),
        "logmech" => attribute("MechanismName", value),
        "charset" => attribute("CharacterSet", value),
        "encrypt" | "trustservercertificate" => attribute(key, word),
        _ => attribute(key, value),
    }
}

impl DataSource {
    /// `rest` follows `jdbc:SCHEME:`.
    pub(in crate::db) fn of(scheme: &str, rest: &str, login: &Login) -> Result<Self> {
        let split = |text, at| str::split_once(text, at).unwrap_or((text, ""));
        let place = rest.trim_start_matches("//");
        let (vendor, mut text, parameters) = match scheme {
            "odbc" if rest.contains('=') => {
                (None, format!("{};", rest.trim_end_matches(';')), Vec::new())
            }
            "odbc" => (None, attribute("DSN", rest), Vec::new()),
            "sqlserver" => {
                let (server, parameters) = split(place, ';');
                let text = attribute("Server", &server.replace(':', ","));
                (Some("SQL Server"), text, parameters.split(';').collect())
            }
            "oracle" => {
                let Some((account, place)) = split(rest, ':').1.rsplit_once('@') else {
                    bail!(Invalid, "an Oracle URL looks like jdbc:oracle:thin:@host:1521/service");
                };
                let mut text = match place.split(':').collect::<Vec<_>>()[..] {
                    [host, port, sid] if !place.contains('/') => attribute(
                        "DBQ",
                        &format!(
                            "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST={host})(PORT={port}))(CONNECT_DATA=(SID={sid})))"
                        ),
                    ),
                    _ => attribute("DBQ", place),
                };
                if let Some((user, password)) = account.split_once('/') {
                    text += &(attribute("UID", user) + &attribute("PWD", password));
                }
                (Some("Oracle"), text, Vec::new())
            }
            "db2" => {
                let (server, path) = split(place, '/');
                let ((host, port), (database, parameters)) =
                    (host_and_port(server, 50_000)?, split(path, ':'));
                let text = attribute("Hostname", host) + &attribute("Database", database);
                (
                    Some("DB2"),
                    format!("{text}Port={port};Protocol=TCPIP;"),
                    parameters.split(';').collect(),
                )
            }
            "teradata" => {
                let (host, parameters) = split(place, '/');
                (Some("Teradata"), attribute("DBCName", host), parameters.split(',').collect())
            }
            _ => {
                return Err(error!(Unsupported, "there is no driver for {scheme}").with_hint(
                    "a database that has an ODBC driver can be reached as jdbc:odbc:DSN",
                ));
            }
        };
        // Of two values for one attribute, ODBC takes the first.
        let account = [("UID", &login.user), ("PWD", &login.password)].into_iter();
        let account = account.filter_map(|(key, value)| Some(attribute(key, value.as_ref()?)));
        text.insert_str(0, &account.collect::<String>());
        let parameters = parameters.into_iter().filter_map(|pair| pair.split_once('='));
        let more = login.parameters.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        text.extend(parameters.chain(more).map(|(key, value)| translated(key, value)));
        Ok(Self { vendor, text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_url_becomes_a_connection_string() {
        for (scheme, rest, text) in [
            (
                "sqlserver",
                "//db:1433;databaseName=shop;encrypt=true",
                "Server=db,1433;Database=shop;encrypt=yes;",
            ),
            ("oracle", "thin:@//db:1521/shop", "DBQ=//db:1521/shop;"),
            (
                "oracle",
                "thin:@db:1:XE",
                "DBQ=(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=db)(PORT=1))(CONNECT_DATA=(SID=XE)));",
            ),
            (
                "db2",
                "//db/shop:currentSchema=A;",
                "Hostname=db;Database=shop;Port=50000;Protocol=TCPIP;currentSchema=A;",
            ),
            (
                "teradata",
                "//db/DATABASE=shop,LOGMECH=LDAP",
                "DBCName=db;DATABASE=shop;MechanismName=LDAP;",
            ),
            ("odbc", "shop", "DSN=shop;"),
        ] {
            let login = Login { password: Some("a};b".into()), ..Login::default() };
            assert_eq!(
                DataSource::of(scheme, rest, &login).unwrap().text,
                format!("PWD={{a}}}};b}};{text}")
            );
        }
    }
}
