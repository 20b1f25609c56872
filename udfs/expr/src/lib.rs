//! Hive's casts, coercions and operators, and Java's behaviour beneath them.
//!
//! The analyzer and the functions build [`Typed`] expressions here, with every cast explicit, so
//! that DataFusion runs them with no coercion of its own. The public modules work on values and
//! arrays, for kernels, file formats and front ends. This crate does no I/O.

mod pending;
mod rules;
mod typed;
mod udf;

pub use pending::*;
pub use rules::Rules;
pub use typed::Typed;
pub use udf::{Arg, Args, Kernel, Udf};
