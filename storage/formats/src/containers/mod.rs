//! Files of records, to which a SerDe gives meaning.

mod lines;
mod text;

pub(crate) use lines::Lines;
pub(crate) use text::TextFile;
