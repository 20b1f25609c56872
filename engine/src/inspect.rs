//! What can be told of a statement without a warehouse, for `skep check`.

use skep_formats::Format;
use skep_model::{Error, ErrorKind, QueryContext, Result};
use skep_syntax::ast::CreateTable;

use crate::{ddl, settings};

/// Fails as `SET key=value` would.
pub fn check_setting(key: &str, value: &str) -> Result<()> {
    settings::check(key, value)
}

pub fn is_known_setting(key: &str) -> bool {
    settings::find(key).is_some()
}

/// Fails if Skep cannot read files of this table's SerDe and input format.
pub fn check_format(create: &CreateTable) -> Result<()> {
    let context = QueryContext::default();
    let storage = ddl::storage_format(&create.format, "textfile", &context)?;
    match Format::resolve(&storage, &create.properties, &create.columns, &context) {
        Err(error) if error.kind == ErrorKind::Unsupported => Err(error),
        _ => Ok(()),
    }
}

/// The error of a CREATE FUNCTION whose class has no binding.
pub fn unbound_class(class: &str) -> Error {
    ddl::unbound(class)
}
