//! Hadoop's file shell.
