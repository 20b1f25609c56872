//! The file system: a namespace over immutable, checksummed blocks.
