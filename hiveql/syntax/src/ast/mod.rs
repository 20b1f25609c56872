//! The syntax tree. Names are lower case, and strings have their escapes resolved.

mod ddl;
mod expr;
mod query;
mod statement;

pub use ddl::*;
pub use expr::*;
pub use query::*;
pub use statement::*;
