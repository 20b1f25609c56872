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
    limit: AtomicUsize,
    reserved: AtomicUsize,
    scope: Scope,
}

#[derive(Debug)]
enum Scope {
    Whole(Arc<ColumnCache>),
    /// What it reserves counts in the whole as well.
    Share {
        whole: Arc<Pool>,
        queue: String,
    },
}

impl Pool {
    pub fn new(limit: usize, cache: Arc<ColumnCache>) -> Self {
        cache.set_room(limit);
        Self { limit: limit.into(), reserved: 0.into(), scope: Scope::Whole(cache) }
    }

    /// A queue's part of `whole`, which is all of it until [`Self::set_percent`].
    pub fn share_of(whole: Arc<Self>, queue: &str) -> Self {
        let limit = whole.limit().into();
        Self { limit, reserved: 0.into(), scope: Scope::Share { whole, queue: queue.into() } }
    }

    pub fn set_percent(&self, percent: u8) {
        if let Scope::Share { whole, .. } = &self.scope {
            self.limit.store((whole.limit() as u128 * u128::from(percent) / 100) as usize, Relaxed);
        }
    }

    fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    fn whole(&self) -> Option<&Self> {
        if let Scope::Share { whole, .. } = &self.scope { Some(whole) } else { None }
    }

    /// An operator that can spill stops short of the limit once it is large, so that small ones,
    /// and those that cannot spill, still find memory.
    fn ceiling(&self, reservation: &MemoryReservation, additional: usize) -> usize {
        let limit = self.limit();
        let is_large = reservation.size() + additional > limit / 128;
        if reservation.consumer().can_spill() && is_large { limit / 4 * 3 } else { limit }
    }

    fn changed_to(&self, reserved: usize) {
        if let Scope::Whole(cache) = &self.scope {
            cache.set_room(self.limit().saturating_sub(reserved));
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "memory limit of {}", human_readable_size(self.limit()))?;
        match &self.scope {
            Scope::Share { queue, .. } => write!(f, " of queue {queue}"),
            Scope::Whole(_) => Ok(()),
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "skep"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        for pool in self.whole().into_iter().chain([self]) {
            pool.changed_to(pool.reserved.fetch_add(additional, Relaxed) + additional);
        }
    }

    fn shrink(&self, _: &MemoryReservation, shrink: usize) {
        for pool in self.whole().into_iter().chain([self]) {
            pool.changed_to(pool.reserved.fetch_sub(shrink, Relaxed) - shrink);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.whole().map_or(Ok(()), |whole| whole.try_grow(reservation, additional))?;
        let ceiling = self.ceiling(reservation, additional);
        let grown =
            |reserved: usize| reserved.checked_add(additional).filter(|&sum| sum <= ceiling);
        match self.reserved.fetch_update(Relaxed, Relaxed, grown) {
            Ok(before) => {
                self.changed_to(before + additional);
                Ok(())
            }
            Err(reserved) => {
                self.whole().inspect(|whole| whole.shrink(reservation, additional));
                resources_err!(
                    "{} holds {} and needs {} more, but queries already use {} under the {self}",
                    reservation.consumer().name(),
                    human_readable_size(reservation.size()),
                    human_readable_size(additional),
                    human_readable_size(reserved)
                )
            }
        }
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit())
    }
}
