//! The time that schedules go by.

use std::time::Duration;

use skep_oozie::time::Time;
use tokio::sync::watch;

/// Milliseconds from the epoch.
pub(crate) type Millis = i64;

/// A timer does not notice that the system's clock was set, or that the machine slept.
const LONGEST_SLEEP: Millis = 300_000;

/// The system's clock by default.
#[derive(Clone, Default)]
pub struct Clock(Option<watch::Sender<Millis>>);

impl Clock {
    /// A clock that moves only when it is [set](Self::set).
    pub fn stopped_at(time: Time) -> Self {
        Self(Some(watch::Sender::new(time * 1000)))
    }

    pub fn set(&self, time: Time) {
        if let Some(manual) = &self.0 {
            manual.send_replace(time * 1000);
        }
    }

    pub(crate) fn now(&self) -> Millis {
        self.0.as_ref().map_or_else(|| chrono::Utc::now().timestamp_millis(), |now| *now.borrow())
    }

    /// `None` never comes.
    pub(crate) async fn reach(&self, deadline: Option<Millis>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        if let Some(manual) = &self.0 {
            _ = manual.subscribe().wait_for(|now| *now >= deadline).await;
        }
        while let left @ 1.. = deadline - self.now() {
            tokio::time::sleep(Duration::from_millis(left.min(LONGEST_SLEEP) as u64)).await;
        }
    }
}
