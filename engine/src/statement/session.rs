//! Statements about the session itself: USE, SET, ADD FILE, BEGIN and the like.

use skep_fs::dfs;
use skep_model::secrets::redact_value;
use skep_model::{Quoting, Result, bail, error};
use skep_syntax::ast::{ResourceAction, Statement};

use crate::context::Context;
use crate::settings::{SETTINGS, TIME_ZONE};
use crate::transform;

/// The name of the statement's one column, if it returns rows.
pub(super) fn column<'a>(context: &Context, statement: &'a Statement) -> Option<&'a str> {
    match statement {
        Statement::ShowSetting(key) if context.quoting == Quoting::Standard => Some(key),
        Statement::ShowSetting(_) | Statement::ShowSettings { .. } => Some("set"),
        Statement::Resource { action: ResourceAction::List, .. } => Some("resource"),
        Statement::Dfs(_) => Some("DFS Output"),
        _ => None,
    }
}

/// Gives the values of the statement's [`column`].
pub(super) async fn run(context: &Context, statement: &Statement) -> Result<Vec<String>> {
    let session = &context.session;
    match statement {
        Statement::Empty => {}
        Statement::Use(database) => {
            session.use_database(&database.name).await.map_err(|e| e.at(database.position))?;
        }
        Statement::Set { key, value } => session.set(key, value)?,
        Statement::SetTimeZone(zone) => {
            session.set(TIME_ZONE, zone.as_deref().unwrap_or("LOCAL"))?
        }
        Statement::Reset(keys) => session.reset(keys),
        Statement::ShowSetting(key) => return Ok(vec![show_setting(context, key)?]),
        Statement::ShowSettings { all } => return Ok(show_settings(context, *all)),
        Statement::Resource { action, kind, paths } => {
            return transform::change_resources(context, *action, *kind, paths).await;
        }
        Statement::Dfs(arguments) => {
            let files = dfs::Direct::with_rights(context.fs().clone(), context.rights.clone());
            return dfs::run_statement(&files, skep_formats::plain_text, arguments).await;
        }
        Statement::Source(_) => {
            return Err(error!(Unsupported, "source is a command of clients")
                .with_hint("run the script with skep sql, or with !run in Beeline"));
        }
        Statement::Begin => session.begin_transaction(),
        Statement::Commit => session.end_transaction(false)?,
        Statement::Rollback => session.end_transaction(true)?,
        _ => bail!(Internal, "not a statement about the session"),
    }
    Ok(Vec::new())
}

fn show_setting(context: &Context, key: &str) -> Result<String> {
    let session = &context.session;
    let value = session.setting(key).or_else(|| session.setting(&format!("hivevar:{key}")));
    let value = value.map(|value| redact_value(key, &value).into_owned());
    Ok(match (context.quoting, value) {
        (Quoting::Standard, Some(value)) => value,
        (Quoting::Standard, None) => bail!(NotFound, "Setting {key} is undefined"),
        (_, Some(value)) => format!("{key}={value}"),
        (_, None) => format!("{key} is undefined"),
    })
}

fn show_settings(context: &Context, with_defaults: bool) -> Vec<String> {
    let state = context.session.state();
    let mut values = state.settings.as_ref().clone();
    for setting in SETTINGS.iter().filter(|_| with_defaults) {
        values.entry(setting.key.into()).or_insert_with(|| setting.default.into());
    }
    let all = values.iter().chain(&state.variables);
    all.map(|(key, value)| format!("{key}={}", redact_value(key, value))).collect()
}
