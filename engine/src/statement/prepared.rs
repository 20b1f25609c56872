//! PREPARE and EXECUTE. The session keeps the text, and each EXECUTE plans it anew.

use std::collections::btree_map::Entry;

use skep_model::{Result, error};
use skep_syntax::Parsed;
use skep_syntax::ast::{Expr, Ident};

use crate::Session;
use crate::context::Context;

pub(super) fn define(
    context: &Context,
    Ident { name, position }: &Ident,
    text: &str,
) -> Result<()> {
    let mut state = context.session.state_mut();
    let Entry::Vacant(entry) = state.prepared.entry(name.clone()) else {
        return Err(error!(Invalid, "a statement is already prepared as {name}").at(*position));
    };
    entry.insert((text.into(), context.quoting));
    Ok(())
}

pub(super) fn statement(
    session: &Session,
    Ident { name, position }: &Ident,
    arguments: &[Expr],
) -> Result<Parsed> {
    let state = session.state();
    let parsed = match state.prepared.get(name) {
        Some((text, quoting)) => skep_syntax::parse_prepared(text, *quoting, arguments),
        None => Err(error!(NotFound, "no statement is prepared as {name}")),
    };
    parsed.map_err(|error| error.at(*position))
}
