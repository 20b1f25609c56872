//! What a server's operator says about actions.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use skep_model::{Properties, Result, bail, error};
use skep_oozie::action::Kind;

use crate::actions::Mailer;

/// The `[workflow]` table of the configuration file.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// Such as `smtps://user:password@host`.
    pub smtp: Option<String>,
    pub mail_from: Option<String>,
    /// The command that each kind of action is handed to, with any first arguments.
    pub commands: BTreeMap<String, String>,
    /// Variables for every program, such as `JAVA_HOME`.
    pub environment: Properties,
}

/// Lets an action's programs call `hive`, `hdfs` and the like as the job's user.
pub trait Launcher: Send + Sync {
    /// Puts those commands into the folder `bin`.
    fn admit(&self, user: &str, bin: &Path) -> Result<Box<dyn Pass>>;
}

/// A login that ends when this is dropped.
pub trait Pass: Send + Sync {
    fn environment(&self) -> Properties;
}

impl Config {
    pub fn check(&self) -> Result<()> {
        for name in self.commands.keys() {
            match Kind::named(name).filter(|kind| kind.usual_command().is_some()) {
                Some(kind) => _ = self.command(kind)?,
                None => bail!(
                    Invalid,
                    "commands are for java, spark, pig, ssh and map-reduce, not {name}"
                ),
            }
        }
        self.smtp.as_ref().map(|_| Mailer::new(self)).transpose().map(drop)
    }

    pub(crate) fn command(&self, kind: Kind) -> Result<Vec<String>> {
        let (name, usual) = (kind.name(), kind.usual_command().unwrap_or_default());
        let command = self.commands.get(name).ok_or_else(|| {
            error!(Unsupported, "<{name}> needs an outside command")
                .with_hint(format!("start the server with --action-command {name}={usual}"))
        })?;
        let words = shlex::split(command).filter(|words| !words.is_empty());
        words
            .ok_or_else(|| error!(Invalid, "the command for {name} is empty, or has an open quote"))
    }

    /// Fails if a server with this configuration could not run such an action.
    pub fn supports(&self, kind: Kind) -> Result<()> {
        match kind {
            Kind::Email => Mailer::new(self).map(drop),
            _ if kind.usual_command().is_some() => self.command(kind).map(drop),
            _ => Ok(()),
        }
    }
}
