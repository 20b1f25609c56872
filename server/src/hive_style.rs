//! Column labels and error lines in the form that scripts and tools expect of Hive.

use skep_model::{Column, Error, ErrorKind, QueryContext};

/// Names columns `table.column`, where Hive does.
pub fn labelled(
    mut columns: Vec<Column>,
    qualifiers: &[Option<String>],
    context: &QueryContext,
) -> Vec<Column> {
    if context.flag("hive.resultset.use.unique.column.names", true) {
        for (column, qualifier) in columns.iter_mut().zip(qualifiers) {
            if let Some(qualifier) = qualifier {
                column.name = format!("{qualifier}.{}", column.name);
            }
        }
    }
    columns
}

/// Hive's class of exception for this error, and its vendor code.
fn classify(error: &Error) -> (&'static str, i32) {
    const SEMANTIC: &str = "SemanticException ";
    match error.kind {
        ErrorKind::Syntax => ("ParseException ", 40000),
        ErrorKind::UnknownTable => (SEMANTIC, 10001),
        ErrorKind::UnknownColumn => (SEMANTIC, 10004),
        ErrorKind::UnknownFunction => (SEMANTIC, 10011),
        ErrorKind::UnknownDatabase => (SEMANTIC, 10072),
        ErrorKind::Invalid | ErrorKind::TypeMismatch => (SEMANTIC, 40000),
        _ => ("", 1),
    }
}

pub fn error_code(error: &Error) -> i32 {
    classify(error).1
}

/// Tools such as SQLAlchemy tell errors apart by these words.
pub fn error_line(error: &Error) -> String {
    format!("FAILED: {}{error}", classify(error).0)
}
