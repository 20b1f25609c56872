//! Readers and writers of Hive's file formats.
