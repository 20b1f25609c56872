//! Macros, and functions that name a Java class.
//!
//! Skep runs no Java. An administrator *binds* a class's name to a SQL expression or a program,
//! and after that the `CREATE FUNCTION ... AS 'class'` of old scripts works unchanged.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_analyzer::{Macro, MacroBody};
use skep_metastore::Snapshot;
use skep_model::{Column, Error, HiveType, Properties, Quoting, Result, bail, error};
use skep_syntax::ast::{self, BindingBody, Expr, Ident, ObjectName};
use skep_syntax::{parse_expr, quote_string};

use super::program::Program;
use super::{Edit, absent, find_database, first_repeat};
use crate::context::Context;
use crate::environment::Environment;

/// The records that hold each permanent function's class, under `database.name`.
const FUNCTIONS: &str = "functions";
/// The records that hold each class's [`Binding`].
const BINDINGS: &str = "class bindings";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub parameters: Vec<Column>,
    pub returns: HiveType,
    pub body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Body {
    Expression { text: String, quoting: Quoting },
    Program { command: String },
}

pub(crate) async fn bindings(snapshot: &Snapshot) -> Result<Vec<(String, Binding)>> {
    snapshot.records(BINDINGS).await
}

/// The functions made by CREATE FUNCTION that a statement can call.
#[derive(Default)]
pub(crate) struct Functions {
    /// By name for the session's own, and by `database.name` for the rest.
    pub classes: Properties,
    bindings: BTreeMap<String, Binding>,
}

impl Functions {
    pub async fn fetch(context: &Context, snapshot: &Snapshot) -> Result<Self> {
        let mut classes: Properties = snapshot.records(FUNCTIONS).await?.into_iter().collect();
        classes.extend(context.session.state().functions.clone());
        let bindings = if classes.is_empty() { Vec::new() } else { bindings(snapshot).await? };
        Ok(Self { classes, bindings: bindings.into_iter().collect() })
    }

    /// Each one's name and parameters.
    pub fn signatures(&self) -> impl Iterator<Item = (&String, Vec<Column>)> {
        let parameters = |class| self.bindings.get(class).map(|it| it.parameters.clone());
        self.classes.iter().map(move |(name, class)| (name, parameters(class).unwrap_or_default()))
    }

    /// A temporary function hides a built-in one, which hides one of `database`.
    pub fn class_of(&self, name: &str, database: &str, in_session: bool) -> Option<&str> {
        let of_database = || match skep_functions::is_hives(name) {
            true => None,
            false => self.classes.get(&format!("{database}.{name}")),
        };
        let named = self.classes.get(name).filter(|_| in_session || name.contains('.'));
        named.or_else(of_database).map(String::as_str)
    }

    pub fn definition(
        &self,
        context: &Context,
        name: &str,
        database: &str,
        in_session: bool,
    ) -> Result<Option<Arc<Macro>>> {
        let Some(class) = self.class_of(name, database, in_session) else { return Ok(None) };
        let Binding { parameters, returns, body } =
            self.bindings.get(class).ok_or_else(|| unbound(class))?;
        let body = match body {
            Body::Expression { text, quoting } => MacroBody::Sql(parse_expr(text, *quoting)?),
            Body::Program { command } => {
                let program = Program::new(context, name, command, parameters, returns)?;
                MacroBody::Native(Arc::new(program.into()), returns.clone())
            }
        };
        Ok(Some(Arc::new(Macro { parameters: parameters.clone(), body })))
    }
}

pub(crate) fn unbound(class: &str) -> Error {
    let start = format!("CREATE BINDING {} (x STRING)", quote_string(class));
    error!(UnknownFunction, "Skep runs no Java, and the class {class} is not bound to a replacement")
        .with_hint(format!(
            "an administrator can run {start} AS <expression>, or {start} RETURNS STRING USING '<program>'"
        ))
}

/// The type of a body, which also checks it.
async fn result_type(context: &Context, parameters: &[Column], body: &Expr) -> Result<HiveType> {
    if let Some(name) = first_repeat(parameters.iter().map(|parameter| &parameter.name)) {
        bail!(Invalid, "The parameter {name} is named twice");
    }
    if let Some(table) = context.tables.first() {
        return Err(error!(Invalid, "A function's body cannot read a table").at(table.position));
    }
    Environment::fetch(context).await?.analyzer().expression_type(body, parameters)
}

pub(super) async fn create_macro(
    context: &Context,
    name: &Ident,
    parameters: &[Column],
    body: &Expr,
) -> Result<()> {
    result_type(context, parameters, body).await?;
    let definition = Macro { parameters: parameters.to_vec(), body: MacroBody::Sql(body.clone()) };
    let mut state = context.session.state_mut();
    state.functions.remove(&name.name);
    state.macros.insert(name.name.clone(), Arc::new(definition));
    Ok(())
}

pub(super) fn drop_macro(context: &Context, name: &Ident, if_exists: bool) -> Result<()> {
    let dropped = context.session.state_mut().macros.remove(&name.name).is_some();
    unless_dropped(context, dropped, if_exists, &name.name).map_err(|error| error.at(name.position))
}

fn unless_dropped(context: &Context, dropped: bool, if_exists: bool, name: &str) -> Result<()> {
    match dropped {
        true => Ok(()),
        false if !name.contains('.') && skep_functions::is_hives(name) => {
            bail!(Invalid, "The built-in function {name} cannot be dropped")
        }
        false => absent(context, if_exists, error!(UnknownFunction, "Invalid function {name}")),
    }
}

fn temporary_name(name: &ObjectName) -> Result<&String> {
    match name.database {
        Some(_) => Err(error!(Invalid, "A temporary function has no database").at(name.position)),
        None => Ok(&name.name),
    }
}

pub(super) async fn create(
    context: &Context,
    name: &ObjectName,
    temporary: bool,
    class: &str,
) -> Result<()> {
    if context.snapshot().await?.record::<Binding>(BINDINGS, class).await?.is_none() {
        return Err(unbound(class).at(name.position));
    }
    if temporary {
        let mut state = context.session.state_mut();
        state.macros.remove(temporary_name(name)?);
        state.functions.insert(name.name.clone(), class.into());
        return Ok(());
    }
    let (edit, name) = (Edit::begin(context).await?, name.resolve(&context.query.database));
    find_database(&edit.transaction, &name.database).await?;
    context.require_create(&name)?;
    if edit.transaction.record::<String>(FUNCTIONS, &name.to_string()).await?.is_some() {
        bail!(AlreadyExists, "Function {name} already exists");
    }
    edit.transaction.put_record(FUNCTIONS, &name.to_string(), &class).await?;
    edit.commit().await
}

pub(super) async fn drop(
    context: &Context,
    name: &ObjectName,
    temporary: bool,
    if_exists: bool,
) -> Result<()> {
    if temporary {
        let dropped = context.session.state_mut().functions.remove(temporary_name(name)?).is_some();
        return unless_dropped(context, dropped, if_exists, &name.name);
    }
    let resolved = name.resolve(&context.query.database);
    let key = resolved.to_string();
    let edit = Edit::begin(context).await?;
    let dropped = edit.transaction.delete_record(FUNCTIONS, &key).await?;
    if dropped {
        context.require_database_owner(&resolved.database)?;
    }
    unless_dropped(
        context,
        dropped,
        if_exists,
        if name.database.is_some() { &key } else { &name.name },
    )?;
    edit.commit().await
}

pub(super) async fn bind(context: &Context, binding: &ast::Binding) -> Result<()> {
    let ast::Binding { class, or_replace, parameters, body } = binding;
    context.note_object(class);
    context.rights.require_admin("binding a class")?;
    let (returns, body) = match body {
        BindingBody::Expression(expr) => {
            let body = Body::Expression { text: expr.text.clone(), quoting: context.quoting };
            (result_type(context, parameters, &expr.tree).await?, body)
        }
        BindingBody::Program { returns, command } => {
            (returns.clone(), Body::Program { command: command.clone() })
        }
    };
    let edit = Edit::begin(context).await?;
    if !or_replace && edit.transaction.record::<Binding>(BINDINGS, class).await?.is_some() {
        return Err(
            error!(AlreadyExists, "The class {class} is already bound").with_hint("add OR REPLACE")
        );
    }
    let binding = Binding { parameters: parameters.clone(), returns, body };
    edit.transaction.put_record(BINDINGS, class, &binding).await?;
    edit.commit().await
}

pub(super) async fn unbind(context: &Context, class: &str, if_exists: bool) -> Result<()> {
    context.note_object(class);
    context.rights.require_admin("unbinding a class")?;
    let edit = Edit::begin(context).await?;
    if !edit.transaction.delete_record(BINDINGS, class).await? && !if_exists {
        bail!(NotFound, "The class {class} is not bound");
    }
    edit.commit().await
}

impl Edit<'_> {
    /// The keys of a database's functions.
    pub(super) async fn functions_of(&self, database: &str) -> Result<Vec<String>> {
        let keys =
            self.transaction.records::<String>(FUNCTIONS).await?.into_iter().map(|(key, _)| key);
        Ok(keys.filter(|key| key.split('.').next() == Some(database)).collect())
    }

    pub(super) async fn drop_functions(&self, keys: &[String]) -> Result<()> {
        for key in keys {
            self.transaction.delete_record(FUNCTIONS, key).await?;
        }
        Ok(())
    }
}
