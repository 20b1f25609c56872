//! Scalar functions, a file for each family.
//!
//! A file lists its functions, then gives each a binder, which runs once for a call in a
//! statement, and a kernel, which runs for each batch. [`bind`] and [`kernel`] hold what they share.

mod arrays;
mod bind;
mod calendar;
mod cast_format;
pub(crate) mod conditional;
pub(crate) mod constructors;
mod digest;
mod encoding;
mod formatting;
pub(crate) mod json;
mod json_read;
pub(crate) mod kernel;
mod mask;
mod math;
mod operators;
pub(crate) mod patterns;
pub(crate) mod postgres;
pub(crate) mod random;
mod reflect;
mod rounding;
mod search;
mod sentences;
mod session;
#[cfg(test)]
mod tests;
mod text;
mod unix_time;
pub(crate) mod url;
mod xpath;

use std::ops::RangeInclusive;

use skep_expr::Typed;
use skep_model::{QueryContext, Result};

use crate::Function;
use crate::registry::Binder;

/// The headings of the reference, and the tables under each.
pub(crate) static GROUPS: &[(&str, &[Function])] = &[
    ("Text", text::FUNCTIONS),
    ("Text", search::FUNCTIONS),
    ("Text", sentences::FUNCTIONS),
    ("Text", formatting::FUNCTIONS),
    ("Regular expressions", patterns::FUNCTIONS),
    ("URLs, JSON and XML", url::FUNCTIONS),
    ("URLs, JSON and XML", json::FUNCTIONS),
    ("URLs, JSON and XML", json_read::FUNCTIONS),
    ("URLs, JSON and XML", xpath::FUNCTIONS),
    ("Numbers", math::FUNCTIONS),
    ("Numbers", rounding::FUNCTIONS),
    ("Numbers", random::FUNCTIONS),
    ("Dates and times", calendar::FUNCTIONS),
    ("Dates and times", unix_time::FUNCTIONS),
    ("Dates and times", cast_format::FUNCTIONS),
    ("Conditions", conditional::FUNCTIONS),
    ("Arrays, maps, structs and unions", constructors::FUNCTIONS),
    ("Arrays, maps, structs and unions", arrays::FUNCTIONS),
    ("Encodings, hashes and ciphers", encoding::FUNCTIONS),
    ("Encodings, hashes and ciphers", digest::FUNCTIONS),
    ("Masks", mask::FUNCTIONS),
    ("The session", session::FUNCTIONS),
    ("Java methods", reflect::FUNCTIONS),
    ("Operators as functions", operators::FUNCTIONS),
];

const fn scalar(
    usage: &'static str,
    description: &'static str,
    arity: RangeInclusive<usize>,
    bind: fn(Vec<Typed>, &QueryContext) -> Result<Typed>,
) -> Function {
    Function::new(usage, description, arity, Binder::Scalar(bind))
}
