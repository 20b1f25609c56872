//! Hive's built-in functions.
