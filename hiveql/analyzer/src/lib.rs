//! HiveQL statements to typed DataFusion logical plans.
//!
//! The engine parses a statement, fetches the tables that it names into an [`Environment`], and
//! hands both to an [`Analyzer`]. The analyzer resolves names, checks types, makes every Hive cast
//! explicit and turns subqueries into joins. It does no I/O. What operators and functions mean is
//! up to `skep-expr` and `skep-functions`.
//!
//! Every column that a plan computes gets a name that is unique in its statement, such as
//! `total#7`. So a query may repeat a name, and an expression means the same wherever it is moved.

mod access;
mod analyzer;
mod bind;
mod change;
mod environment;
mod from;
mod guard;
mod insert;
mod join;
mod lateral;
mod nodes;
mod order;
mod parameter;
mod plan;
mod query;
mod sample;
mod scope;
mod select;
mod set_operation;
mod shared;
mod strict;
mod subquery;
mod values;

pub use analyzer::{Analyzed, Analyzer};
pub use change::{Change, FILE_NAME_COLUMN};
pub use environment::{Allowance, Constraints, Environment, Macro, MacroBody, Relation};
pub use insert::{AnalyzedInsert, Target};
pub use nodes::{Barrier, KeepOrder, Transform};
pub use parameter::Parameter;
pub use query::MOST_REPEATED_NODES;
pub use strict::strict_check;
