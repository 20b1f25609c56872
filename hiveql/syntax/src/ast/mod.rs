//! The syntax tree. Names are lower case, and strings have their escapes resolved.

mod control;
mod ddl;
mod expr;
mod query;
mod statement;

pub use control::*;
pub use ddl::*;
pub use expr::*;
pub use query::*;
pub use statement::*;
