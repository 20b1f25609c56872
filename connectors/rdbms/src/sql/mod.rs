//! A database's tables in HiveQL: connectors, remote databases and `JdbcStorageHandler`.
//!
//! The right to reach a database is checked when a connector or a table is defined. Its login is
//! then sealed together with what it may be used for, so those whom the owner grants the table to
//! need no such right, and cannot turn the login to another table or host.

mod connector;
mod handler;
mod pushdown;
mod remote;
mod scan;
mod statement;

pub(crate) use connector::password_of_connector;
pub(crate) use handler::JdbcHandler;
pub(crate) use remote::RemoteDatabases;
pub(crate) use statement::statements;

// Hive's properties.
const USER: &str = "hive.sql.dbcp.username";
const PASSWORD: &str = "hive.sql.dbcp.password";
const SCHEMA: &str = "hive.sql.schema";
/// Holds what is sealed. Its name keeps SHOW and DESCRIBE from printing it.
const TOKEN: &str = "skep.sql.token";

/// Refuses the other ways that Hive has to give a password.
fn check_properties(properties: &skep_model::Properties) -> skep_model::Result<()> {
    match properties.keys().find(|key| key.starts_with(&format!("{PASSWORD}."))) {
        Some(key) => Err(skep_model::error!(Unsupported, "{key} is not supported")
            .with_hint(format!("give {PASSWORD}, which is stored encrypted"))),
        None => Ok(()),
    }
}
