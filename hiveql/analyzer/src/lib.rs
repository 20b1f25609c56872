//! HiveQL statements to typed logical plans.
