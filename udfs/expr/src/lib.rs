//! Hive's casts, coercions and operators, and Java's behaviour beneath them.
//!
//! The analyzer and the functions build [`Typed`] expressions here, with every cast explicit, so
//! that DataFusion runs them with no coercion of its own. The public modules work on values and
//! arrays, for kernels, file formats and front ends. This crate does no I/O.

mod access;
mod arithmetic;
mod cast;
mod choose;
mod coerce;
mod compare;
pub mod decimal;
pub mod hash;
mod java_regex;
mod literal;
mod logic;
mod options;
pub mod parse;
pub mod print;
mod repeats;
mod rules;
mod text_writer;
pub mod time;
mod typed;
mod udf;
mod zone;

pub use access::{field, make_struct, subscript, tuple_fields};
pub use arithmetic::{ArithmeticOp, arithmetic, bit_not, negate};
pub use cast::{assign, cast, cast_array, cast_rows, is_castable};
pub use choose::choose;
pub use coerce::{common_type, comparison_type, implicitly_convertible, unify, union_type};
pub use compare::{
    CompareOp, between, canonical, comparable, compare, grouping_key, in_list, like, order,
};
#[doc(hidden)]
pub use inventory;
pub use java_regex::{Groups, JavaRegex};
pub use literal::{IntervalUnit, interval, number_literal, typed_literal};
pub use logic::{balanced, case, condition};
pub use options::Options;
pub use rules::Rules;
pub use text_writer::{INLINE_BYTES, TextWriter};
pub use typed::{Typed, constant_value};
pub use udf::{Arg, Args, Kernel, Udf};
pub use zone::Zone;
