//! Tests that drive the `skep` binary from outside. See README.md in this folder.

mod bad_input;
mod clients;
mod hs2;
mod isolation;
mod pg;
mod serve;
mod slt;
mod sql_command;
mod support;
