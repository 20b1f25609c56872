//! The transactional metastore.
