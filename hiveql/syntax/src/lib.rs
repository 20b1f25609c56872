//! HiveQL text to statements.

pub mod ast;
