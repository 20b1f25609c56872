//! A scrub that is asked for, and tells which files are at risk.

use std::collections::BTreeSet;

use skep_metastore::Spans;
use skep_model::Result;

use super::{Health, Scrub};
use crate::block::shards;
use crate::transaction::not_found;
use crate::{FileSystem, Location, VolumeStatus};

#[derive(Clone, Debug)]
pub struct Report {
    pub volumes: Vec<VolumeStatus>,
    pub files: u64,
    pub health: Health,
    /// The paths of files that have a block with no good copy.
    pub lost: Vec<String>,
    /// Those that can be read, but have too few copies or a damaged one.
    pub weak: Vec<String>,
}

impl FileSystem {
    /// Checks the blocks of the files from `path` down, snapshots included.
    pub async fn fsck(&self, path: &str, options: Scrub) -> Result<Report> {
        let root = Location::in_namespace(path);
        let health = if root.parent().is_none() {
            self.scrub(options, shards()).await?
        } else {
            let mut segments = BTreeSet::new();
            self.visit_files(&root, |_, ids| segments.extend(ids)).await?;
            self.scrub_segments(options, &segments).await?
        };
        let (mut files, mut lost, mut weak) = (0, Vec::new(), Vec::new());
        self.visit_files(&root, |path, ids| {
            files += 1;
            if ids.iter().any(|id| health.lost_segments.contains(id)) {
                lost.push(path);
            } else if ids.iter().any(|id| health.weak_segments.contains(id)) {
                weak.push(path);
            }
        })
        .await?;
        Ok(Report { volumes: self.volumes().await?, files, health, lost, weak })
    }

    /// Gives each file's path and the ids of its segments.
    async fn visit_files(
        &self,
        root: &Location,
        mut visit: impl FnMut(String, Vec<String>) + Send,
    ) -> Result<()> {
        let snapshot = self.metastore().snapshot().await?;
        let mut trees = vec![snapshot.entry(root.path()).await?.ok_or_else(|| not_found(root))?];
        trees.extend(snapshot.snapshot_directories(root.path()).await?);
        for tree in trees {
            let visited = snapshot.visit_tree(&tree.path, |entry| {
                if let Some(file) = entry.file {
                    let Spans(spans) = file.spans.parse()?;
                    visit(entry.path, spans.into_iter().map(|span| span.segment.id).collect());
                }
                Ok(())
            });
            visited.await?;
        }
        Ok(())
    }
}
