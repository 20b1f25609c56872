//! The Hadoop SQL stack in one binary.
