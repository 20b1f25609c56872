//! Keeping blocks safe: the scrub, checkpoints, backups, and the collection of garbage.
//!
//! A server does its share in the background. Without one, each command does as it ends.

mod backup;
mod bundle;
mod checkpoint;
mod collect;
mod fsck;
mod restore;
mod scrub;

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use skep_model::Result;

pub(crate) use self::backup::BACKUP;
pub use self::backup::{Backup, BackupOptions};
pub use self::fsck::Report;
pub use self::scrub::{Health, Scrub};
use crate::FileSystem;
use crate::block::shards;

const TICK: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
/// How often all copies are counted, besides whenever a volume comes or goes.
const COUNT_INTERVAL: Duration = Duration::from_secs(3600);

/// Logs a failure, and tells whether there was none.
fn succeeded<T>(job: &str, result: Result<T>) -> bool {
    result.inspect_err(|error| tracing::warn!(%error, "could not {job}")).is_ok()
}

async fn pause(after_success: bool) {
    tokio::time::sleep(if after_success { TICK } else { PAUSE_AFTER_FAILURE }).await;
}

impl FileSystem {
    /// A server's background task.
    pub async fn keep_up_forever(self) {
        self.0.is_served.store(true, Ordering::Relaxed);
        let collect = async {
            loop {
                pause(succeeded("collect unused blocks", self.collect().await)).await;
            }
        };
        let checkpoint = async {
            loop {
                pause(succeeded("write a checkpoint", self.checkpoint_if_due(false).await)).await;
            }
        };
        let scrub = async {
            let mut counted = None;
            loop {
                pause(succeeded("scrub blocks", self.scrub_what_is_due(&mut counted).await)).await;
            }
        };
        tokio::join!(collect, checkpoint, scrub);
    }

    /// `counted` is when all copies were last counted, and which volumes worked then.
    async fn scrub_what_is_due(&self, counted: &mut Option<(Instant, Vec<String>)>) -> Result<()> {
        self.repair_requested().await?;
        if self.0.volumes.current()?.len() > 1 {
            let working = self.volumes().await?.into_iter().filter(|it| it.failure.is_none());
            let working: Vec<_> = working.map(|volume| volume.name).collect();
            if counted
                .as_ref()
                .is_none_or(|(at, then)| *then != working || at.elapsed() > COUNT_INTERVAL)
            {
                self.scrub(Scrub::REPAIR, shards()).await?.log();
                *counted = Some((Instant::now(), working));
            }
        }
        self.verify_next_shard().await
    }

    /// Does what is due and closes the metastore. Ending without it loses nothing.
    pub async fn close(&self) {
        let is_served = self.0.is_served.load(Ordering::Relaxed);
        self.empty_trash_or_warn().await;
        if !is_served {
            succeeded("repair blocks", self.repair_requested().await);
        }
        succeeded("write a checkpoint", self.checkpoint_if_due(is_served).await);
        succeeded("collect unused blocks", self.collect().await);
        self.metastore().close().await;
    }
}
