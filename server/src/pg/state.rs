//! Transactions and parameters, which drivers set and reset as they pool connections.
//!
//! Each statement commits by itself. So a transaction only bounds the life of cursors and of
//! `SET LOCAL`, and may forbid writes; and a rollback that would have work to do fails.

use std::sync::Arc;

use skep_engine::Session;
use skep_model::secrets::redact_value;
use skep_model::{Properties, error};

use super::command::Modes;
use super::connection::Connection;
use super::error::{Failure, Report, Result, check_room};
use super::settings::{self, READ_ONLY, on_or_off};

const TRANSACTION_READ_ONLY: &str = "transaction_read_only";
const SEARCH_PATH: &str = "search_path";

/// The session as the client had it once it had logged in, to which RESET goes back.
pub struct Baseline {
    settings: Arc<Properties>,
    database: String,
}

impl Baseline {
    pub fn of(session: &Session) -> Self {
        let context = session.query_context();
        Self { settings: context.settings, database: context.database }
    }
}

#[derive(Default)]
pub struct Transaction {
    read_only: Option<bool>,
    /// Each with the number of statements that had committed before it.
    savepoints: Vec<(String, usize)>,
    /// What `SET LOCAL` has replaced. `None` is the default.
    hidden: Vec<(String, Option<String>)>,
}

impl Connection<'_> {
    pub fn is_read_only(&self) -> bool {
        self.transaction
            .read_only
            .unwrap_or_else(|| self.session.setting(READ_ONLY).is_some_and(|it| it == "on"))
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        match name {
            TRANSACTION_READ_ONLY => Some(on_or_off(self.is_read_only()).into()),
            _ => settings::get(&self.session, name),
        }
    }

    /// PostgreSQL's parameters, and the engine's that have been set.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let own =
            settings::names().map(|name| (name.into(), self.parameter(name).unwrap_or_default()));
        let settings = self.session.query_context().settings;
        let others = settings.iter().filter(|(key, _)| settings::canonical(key).is_none());
        own.chain(others.map(|(key, value)| (key.clone(), redact_value(key, value).into())))
            .collect()
    }

    pub async fn set(&mut self, name: &str, value: &str, is_local: bool) -> Result<()> {
        if settings::canonical(name) == Some(TRANSACTION_READ_ONLY) {
            self.transaction.read_only = Some(settings::flag(name, value)?);
            return Ok(());
        }
        let (old, hidden) = (settings::get(&self.session, name), &mut self.transaction.hidden);
        settings::set(&self.session, name, value).await?;
        let earlier =
            hidden.iter().position(|(known, _)| settings::key(known) == settings::key(name));
        match earlier {
            None if is_local => hidden.push((name.into(), old)),
            Some(index) if !is_local => _ = hidden.remove(index),
            _ => {}
        }
        Ok(())
    }

    /// With no names, resets every parameter.
    pub async fn reset(&mut self, names: &[String]) -> Result<()> {
        let keys: Vec<_> = names.iter().map(|name| settings::key(name).to_owned()).collect();
        let is_reset = |key: &str| keys.is_empty() || keys.iter().any(|it| it == key);
        self.transaction.hidden.retain(|(name, _)| !is_reset(settings::key(name)));
        self.session.reset(&keys);
        for (key, value) in self.baseline.settings.iter().filter(|(key, _)| is_reset(key)) {
            self.session.set(key, value)?;
        }
        // Hive's RESET leaves the database alone.
        if is_reset(SEARCH_PATH) && self.session.quoting() == skep_model::Quoting::Standard {
            self.session.use_database(&self.baseline.database).await?;
        }
        Ok(())
    }

    /// `for_session` makes them those of later transactions.
    pub fn set_modes(&mut self, modes: Modes, for_session: bool) -> Result<()> {
        match modes.read_only {
            Some(read_only) if for_session => self.session.set(READ_ONLY, on_or_off(read_only))?,
            read_only => self.transaction.read_only = read_only.or(self.transaction.read_only),
        }
        if modes.repeatable {
            let warning =
                "The isolation level is READ COMMITTED: each statement has its own snapshot";
            self.wire.put(Report::new("01000", warning).notice())?;
        }
        Ok(())
    }

    /// Once no transaction is open, drops what lasts only as long as one.
    pub async fn settle(&mut self) -> Result<()> {
        if self.session.in_transaction() {
            return Ok(());
        }
        self.portals.retain(|_, portal| portal.is_held);
        for (name, old) in std::mem::take(&mut self.transaction).hidden {
            match old {
                Some(value) => settings::set(&self.session, &name, &value).await?,
                None => self.session.reset(&[name]),
            }
        }
        Ok(())
    }

    pub fn savepoint(&mut self, name: String) -> Result<()> {
        check_room(self.transaction.savepoints.len(), "savepoints")?;
        let commits = self.session.commits_since_begin();
        self.transaction.savepoints.push((name, commits));
        Ok(())
    }

    /// Forgets the savepoints after `name`, and that one too unless the client rolls back to it.
    pub fn return_to(&mut self, name: &str, is_rollback: bool) -> Result<()> {
        let savepoints = &mut self.transaction.savepoints;
        let Some(index) = savepoints.iter().rposition(|(known, _)| known == name) else {
            return Err(Failure::new("3B001", format!("savepoint \"{name}\" does not exist")));
        };
        let committed = self.session.commits_since_begin() - savepoints[index].1;
        savepoints.truncate(index + usize::from(is_rollback));
        if is_rollback && committed > 0 {
            return Err(error!(
                Unsupported,
                "Nothing was rolled back: each statement commits by itself, \
                 and {committed} have done so since the savepoint {name}"
            )
            .into());
        }
        Ok(())
    }
}
