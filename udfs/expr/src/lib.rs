//! Hive's casts, coercions and operators, and Java's behaviour beneath them.
