//! The memory limit.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, human_readable_size, resources_err};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

use crate::ColumnCache;

/// Queries take memory first come, first served, and the cache has what they leave.
#[derive(Debug)]
pub struct Pool {
    limit: usize,
    reserved: AtomicUsize,
    cache: Arc<ColumnCache>,
}

impl Pool {
    pub fn new(limit: usize, cache: Arc<ColumnCache>) -> Self {
        cache.set_room(limit);
        Self { limit, reserved: AtomicUsize::new(0), cache }
    }

    /// An operator that can spill stops short of the limit once it is large, so that small ones,
    /// and those that cannot spill, still find memory.
    fn ceiling(&self, reservation: &MemoryReservation, additional: usize) -> usize {
        let is_large = reservation.size() + additional > self.limit / 128;
        if reservation.consumer().can_spill() && is_large { self.limit / 4 * 3 } else { self.limit }
    }

    fn changed_to(&self, reserved: usize) {
        self.cache.set_room(self.limit.saturating_sub(reserved));
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "memory limit of {}", human_readable_size(self.limit))
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "skep"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.changed_to(self.reserved.fetch_add(additional, Relaxed) + additional);
    }

    fn shrink(&self, _: &MemoryReservation, shrink: usize) {
        self.changed_to(self.reserved.fetch_sub(shrink, Relaxed) - shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let ceiling = self.ceiling(reservation, additional);
        let grown =
            |reserved: usize| reserved.checked_add(additional).filter(|&sum| sum <= ceiling);
        match self.reserved.fetch_update(Relaxed, Relaxed, grown) {
            Ok(before) => {
                self.changed_to(before + additional);
                Ok(())
            }
            Err(reserved) => resources_err!(
                "{} holds {} and needs {} more, but queries already use {} under the {self}",
                reservation.consumer().name(),
                human_readable_size(reservation.size()),
                human_readable_size(additional),
                human_readable_size(reserved)
            ),
        }
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
