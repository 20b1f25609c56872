//! A session's settings and variables, by the names that SET and `${...}` give them.

use std::borrow::Cow;
use std::sync::Arc;

use skep_model::secrets::{HIDDEN, is_secret_key};
use skep_model::{Quoting, Result, bail};

use super::{Session, State};
use crate::{settings, variables};

/// What the name in a SET or a `${...}` refers to.
enum Key<'a> {
    Variable(String),
    Environment(&'a str),
    /// PostgreSQL's drivers quote values by this, so it always tells the truth.
    ConformingStrings,
    Setting(&'a str),
}

impl<'a> Key<'a> {
    fn of(key: &'a str) -> Self {
        match key.split_once(':') {
            Some(("hivevar" | "system", _)) => Self::Variable(key.into()),
            Some(("env", name)) => Self::Environment(name),
            Some(("hiveconf" | "metaconf", name)) => Self::Setting(name),
            _ if key == "standard_conforming_strings" => Self::ConformingStrings,
            _ => Self::Setting(key),
        }
    }
}

impl Session {
    /// Does what `SET key=value` does, with no substitution in the value. The key may start with
    /// `hivevar:`, `hiveconf:` or `system:`.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        match Key::of(key) {
            Key::Variable(name) => _ = self.state_mut().variables.insert(name, value.into()),
            Key::Environment(_) => bail!(Invalid, "env:* variables cannot be set"),
            Key::ConformingStrings => {
                if self.setting(key).is_none_or(|truth| !truth.eq_ignore_ascii_case(value)) {
                    bail!(Unsupported, "{key} follows {}: set that instead", settings::QUOTING);
                }
            }
            Key::Setting(key) => {
                settings::check(key, value)?;
                Arc::make_mut(&mut self.state_mut().settings).insert(key.into(), value.into());
            }
        }
        Ok(())
    }

    /// What `SET key` shows: the value that has been set, or else the default.
    pub fn setting(&self, key: &str) -> Option<String> {
        let state = self.state();
        let value = match Key::of(key) {
            Key::Setting(settings::TIME_ZONE) => Some(settings::time_zone(&state.settings)),
            key => self.look_up(&state, key),
        };
        value.map(str::to_owned)
    }

    fn look_up<'a>(&'a self, state: &'a State, key: Key) -> Option<&'a str> {
        match key {
            Key::Variable(name) => state.variables.get(&name).map(String::as_str),
            Key::Environment(name) => state.environment.get(name).map(String::as_str),
            Key::ConformingStrings => match settings::quoting(&state.settings) {
                Quoting::Standard => Some("on"),
                Quoting::Hive | Quoting::HiveQuotedNames => Some("off"),
            },
            Key::Setting(key) => match self.overlay.get(key) {
                Some(value) => Some(value),
                None if self.is_servers_secret(state, key) => Some(HIDDEN),
                None => settings::value(&state.settings, key),
            },
        }
    }

    /// Whether a setting holds a secret that came from the server's configuration.
    pub(crate) fn is_servers_secret(&self, state: &State, key: &str) -> bool {
        let configured = self.shared.initial_settings.get(key);
        configured.is_some() && configured == state.settings.get(key) && is_secret_key(key)
    }

    /// Puts `keys` back as they were when the session began, or with none, every setting.
    pub fn reset(&self, keys: &[String]) {
        let mut state = self.state_mut();
        if keys.is_empty() {
            state.settings = self.shared.initial_settings.clone();
        }
        for key in keys {
            match Key::of(key) {
                Key::Variable(name) => _ = state.variables.remove(&name),
                Key::Setting(key) => {
                    let settings = Arc::make_mut(&mut state.settings);
                    match self.shared.initial_settings.get(key) {
                        Some(value) => settings.insert(key.into(), value.clone()),
                        None => settings.remove(key),
                    };
                }
                Key::Environment(_) | Key::ConformingStrings => {}
            }
        }
    }

    /// The text with its variables replaced, as [`Self::execute`] would read it.
    pub fn substitute<'t>(&self, text: &'t str) -> Result<Cow<'t, str>> {
        let state = self.state();
        let settings = self.settings(&state);
        if settings::quoting(&settings) == Quoting::Standard
            || !settings::flag(&settings, "hive.variable.substitute")
        {
            return Ok(text.into());
        }
        let depth = settings::count(&settings, "hive.variable.substitute.depth");
        variables::substitute(text, depth, |name| match Key::of(name) {
            Key::Setting(_) | Key::ConformingStrings if !name.starts_with("hiveconf:") => {
                self.look_up(&state, Key::Variable(format!("hivevar:{name}")))
            }
            key => self.look_up(&state, key),
        })
    }
}
