//! The syntax tree. Names are lower case, and strings have their escapes resolved.

mod expr;
mod query;

pub use expr::*;
pub use query::*;
