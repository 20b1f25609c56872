//! The parts of Java's library whose behaviour shows through Hive's functions.
//!
//! Each follows the documentation of the class that it names, in the locale `en_US`.

mod charset;
pub(crate) mod dates;
mod digits;
mod number_format;
pub(crate) mod printf;

pub(crate) use charset::Charset;
pub(crate) use digits::{Digits, Tie};
pub(crate) use number_format::NumberFormat;

/// `String.trim`, which removes control characters as well as spaces.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}
