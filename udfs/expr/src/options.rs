//! The part of a session that kernels depend on.

use skep_model::{QueryContext, Result, error};

use crate::{Args, Rules, Typed, Zone};

/// What casts and printers need of a session. The default is Hive 4 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    pub rules: Rules,
    pub zone: Zone,
}

impl Options {
    pub fn of(ctx: &QueryContext) -> Result<Self> {
        Ok(Self { rules: Rules::of(ctx), zone: Zone::of(ctx)? })
    }

    /// As one literal argument, which [`Self::from_arg`] reads in the kernel.
    pub fn to_arg(&self) -> Typed {
        Typed::string(format!("{} {}", self.zone, self.rules.to_bits()))
    }

    pub fn from_arg(args: &Args, index: usize) -> Result<Self> {
        let read = || {
            let (zone, bits) = args.text(index).get(0)?.split_once(' ')?;
            Some(Self { rules: Rules::from_bits(bits.parse().ok()?), zone: Zone::parse(zone)? })
        };
        read().ok_or_else(|| error!(Internal, "argument {index} does not hold options"))
    }

    /// The zone in which a TIMESTAMP is taken for an instant.
    pub(crate) fn timestamp_zone(&self) -> Zone {
        if self.rules.zoned_timestamps { self.zone } else { Zone::default() }
    }
}
