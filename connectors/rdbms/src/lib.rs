//! Sqoop's job: import from and export to relational databases.
