//! How far an action has come, so that after a crash it repeats nothing.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use skep_extension::Rider;
use skep_metastore::Metastore;
use skep_model::Result;

use super::Context;
use crate::store;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// How many of its statements or operations have been committed.
    pub done: usize,
    /// Of a script up to there.
    pub checksum: u32,
    /// It has begun something that no commit covers.
    pub is_outside: bool,
}

/// Progress that is yet to be recorded.
#[derive(Clone)]
pub(super) struct Mark {
    metastore: Metastore,
    job: String,
    step: String,
    progress: Progress,
}

impl Context<'_> {
    pub(super) fn mark(&self, done: usize, checksum: u32) -> Mark {
        Mark {
            metastore: self.account.connection.metastore().clone(),
            job: self.attempt.job.id.clone(),
            step: self.attempt.step.clone(),
            progress: Progress { done, checksum, is_outside: false },
        }
    }

    /// From now on, a crash leaves the action's fate unknown.
    pub(super) async fn go_outside(&self) -> Result<()> {
        self.mark(0, 0).before_outside_effect().await
    }
}

impl Mark {
    pub async fn commit(&self) -> Result<()> {
        let transaction = self.metastore.begin().await?;
        store::progress(&self.job).put(&transaction, &self.step, &self.progress).await?;
        transaction.commit().await
    }
}

#[async_trait]
impl Rider for Mark {
    async fn before_outside_effect(&self) -> Result<()> {
        Self { progress: Progress { is_outside: true, ..self.progress }, ..self.clone() }
            .commit()
            .await
    }

    async fn apply(&self, transaction: &mut skep_fs::Transaction) -> Result<()> {
        store::progress(&self.job).put(transaction, &self.step, &self.progress).await
    }
}
