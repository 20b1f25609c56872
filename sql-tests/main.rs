//! Tests that drive the `skep` binary from outside. See README.md in this folder.

mod abandoned;
mod access;
mod activity;
mod bad_input;
mod clients;
mod dbt;
mod dfs_command;
mod differential;
mod durability;
mod extension;
mod formats;
mod fs_shell;
mod generated_queries;
mod hs2;
mod isolation;
mod logins;
mod memory;
mod pg;
mod retail;
mod serve;
mod sessions;
mod slt;
mod sql_command;
mod support;
mod writers;
