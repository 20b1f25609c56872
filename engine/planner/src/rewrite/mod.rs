//! Rewrites that need no estimates.

mod common_values;
mod join_filters;
mod known_totals;
mod prune;
mod push_filters;
mod sharing;

pub(crate) use common_values::common_values;
pub(crate) use known_totals::use_known_totals;
pub(crate) use prune::prune;
pub(crate) use push_filters::push_filters;
pub(crate) use sharing::Sharing;
