//! Scalar functions.

use crate::Function;

pub(crate) static GROUPS: &[(&str, &[Function])] = &[];
