//! The steps of a journal in remote locations. All of them may be taken twice, from the first on.

use std::mem::discriminant;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use skep_model::Result;

use super::RemoteVersion;
use crate::Location;
use crate::stores::{PARALLEL_CALLS, Stores};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RemoteStep {
    MakeDirectory(Location),
    /// Over whatever file is at `to`. Only a staged file has no version.
    Move {
        from: Location,
        to: Location,
        version: Option<RemoteVersion>,
    },
    RemoveFile(Location, Option<RemoteVersion>),
    /// If it is empty.
    RemoveDirectory(Location),
}

impl RemoteStep {
    pub fn locations(&self) -> Vec<&Location> {
        match self {
            Self::MakeDirectory(at) | Self::RemoveFile(at, _) | Self::RemoveDirectory(at) => {
                vec![at]
            }
            Self::Move { from, to, .. } => vec![from, to],
        }
    }

    async fn take(&self, stores: &Stores) -> Result<()> {
        let is_there = async |file, version: &Option<RemoteVersion>| {
            let found = stores.status(file).await?.filter(|object| !object.is_directory);
            let found = found.map(|object| RemoteVersion::of(file, &object));
            Result::<_>::Ok(found.is_some() && (version.is_none() || found == *version))
        };
        match self {
            Self::MakeDirectory(directory) => stores.mkdir(directory).await,
            Self::Move { from, to, version } if is_there(from, version).await? => {
                stores.rename(from, to).await
            }
            Self::RemoveFile(file, version) if is_there(file, version).await? => {
                stores.remove(file).await
            }
            Self::RemoveDirectory(directory)
                if stores.status(directory).await?.is_some_and(|it| it.is_directory)
                    && stores.list(directory).await?.is_empty() =>
            {
                stores.remove_directory(directory).await
            }
            _ => Ok(()),
        }
    }
}

/// Neighbouring steps of one kind are taken at once, but a directory goes after those in it.
pub(crate) async fn take_all(stores: &Stores, steps: &[RemoteStep]) -> Result<()> {
    let go_together = |a: &RemoteStep, b: &RemoteStep| {
        discriminant(a) == discriminant(b) && !matches!(a, RemoteStep::RemoveDirectory(_))
    };
    for run in steps.chunk_by(go_together) {
        let taken = stream::iter(run).map(|step| step.take(stores));
        taken.buffer_unordered(PARALLEL_CALLS).try_collect::<()>().await?;
    }
    Ok(())
}
