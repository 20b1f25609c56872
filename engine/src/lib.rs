//! Sessions and the running of statements.
