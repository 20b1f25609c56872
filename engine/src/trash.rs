//! Whose trash gets the files that a statement drops or overwrites.

use skep_model::{ADMIN, Privilege, Table};

use crate::context::Context;
use crate::temporary;

/// `None` if they go for good, as Hive has it for temporary tables and under these properties.
pub(crate) fn keeper<'a>(context: &'a Context, table: &Table) -> Option<&'a str> {
    let is_purged = ["auto.purge", "skip.trash"].iter().any(|property| table.flag(property));
    // The trash must not show users rows that they could not read in the table.
    let may_read = context.rights.require_whole(&[Privilege::Select], table, "").is_ok();
    let user = if may_read { &context.query.user } else { ADMIN };
    (!is_purged && !temporary::is_hidden(&table.name.database)).then_some(user)
}
