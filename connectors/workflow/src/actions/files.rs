//! `<fs>`, and the `<prepare>` of other actions.

use futures::{StreamExt, stream};
use skep_fs::dfs::{Backend, Change, Tree, expand};
use skep_fs::{Attributes, FileStatus, Location};
use skep_model::{Result, bail, error};
use skep_oozie::PartitionUri;
use skep_oozie::xml::Element;

use super::{Context, Outcome};

/// In place of a checksum, says that the next operation is a move that may have been made.
const MOVING: u32 = 1;

/// Only a move does harm when it is repeated, so progress is recorded around those alone.
pub(super) async fn run(context: &Context<'_>) -> Result<Outcome> {
    let resumed = context.resumed;
    for (index, operation) in context.body.children.iter().enumerate().skip(resumed.done) {
        let is_move = operation.name == "move";
        if is_move {
            context.mark(index, MOVING).commit().await?;
        }
        apply(context, operation, index == resumed.done && resumed.checksum == MOVING).await?;
        if is_move {
            context.mark(index + 1, 0).commit().await?;
        }
    }
    Ok(Outcome::default())
}

pub(super) async fn apply(
    context: &Context<'_>,
    operation: &Element,
    is_resumed: bool,
) -> Result<()> {
    let applied = Operation { context, element: operation }.apply(is_resumed).await;
    Ok(applied.map_err(|e| operation.place.fault(e))?)
}

struct Operation<'a> {
    context: &'a Context<'a>,
    element: &'a Element,
}

impl Operation<'_> {
    /// A path without a scheme is on the action's `<name-node>`, which may be an object store.
    fn uri(&self, attribute: &str) -> Result<String> {
        let (path, plan) = (self.element.get(attribute), &self.context.attempt.plan);
        let name_node = plan.body.text_of("name-node").or(plan.global.text_of("name-node"));
        match name_node.filter(|node| node.contains("://") && !node.starts_with("hdfs:")) {
            Some(node) if path.starts_with('/') => {
                Ok(format!("{}{path}", node.trim_end_matches('/')))
            }
            _ if path.starts_with('/') || path.contains(":/") => Ok(path.into()),
            _ => bail!(Invalid, "the path '{path}' cannot be relative"),
        }
    }

    async fn location(&self, attribute: &str) -> Result<Location> {
        self.context.account.locate(&self.uri(attribute)?).await
    }

    async fn matches(&self, attribute: &str, may_be_none: bool) -> Result<Vec<FileStatus>> {
        let pattern = self.location(attribute).await?;
        let found = expand(&self.context.account.files, &pattern).await?;
        if found.is_empty() && !may_be_none {
            bail!(NotFound, "{pattern} does not exist");
        }
        Ok(found)
    }

    async fn apply(&self, is_resumed: bool) -> Result<()> {
        let (element, files) = (self.element, &self.context.account.files);
        match element.name.as_str() {
            "delete"
                if element.get("skip-trash") == "false"
                    && !PartitionUri::is_one(element.get("path")) =>
            {
                for found in self.matches("path", true).await? {
                    files.change(&found.location, Change::Discard).await?;
                }
                Ok(())
            }
            "delete" => self.context.account.remove(&self.uri("path")?).await,
            "mkdir" => files.mkdir(&self.location("path").await?).await,
            "touchz" => {
                let file = self.location("path").await?;
                if files
                    .status(&file)
                    .await?
                    .is_some_and(|status| status.is_directory() || status.size > 0)
                {
                    bail!(AlreadyExists, "{file} exists, and is not an empty file");
                }
                files.write(&file, true, stream::empty().boxed()).await
            }
            "move" => {
                let (sources, target) =
                    (self.matches("source", is_resumed).await?, self.location("target").await?);
                let is_folder =
                    files.status(&target).await?.is_some_and(|status| status.is_directory());
                if sources.len() > 1 && !is_folder {
                    bail!(
                        Invalid,
                        "several files cannot be moved to {target}, which is not a directory"
                    );
                }
                for FileStatus { location, .. } in sources {
                    files
                        .rename(
                            &location,
                            &if is_folder { target.join(location.name()) } else { target.clone() },
                        )
                        .await?;
                }
                Ok(())
            }
            "chmod" => {
                self.set(Attributes {
                    mode: Some(mode(element.get("permissions"))?),
                    ..<_>::default()
                })
                .await
            }
            "chgrp" => {
                self.set(Attributes { group: Some(element.get("group").into()), ..<_>::default() })
                    .await
            }
            "setrep" => {
                let factor = element.get("replication-factor");
                let factor = factor
                    .parse()
                    .map_err(|_| error!(Invalid, "'{factor}' is not a replication factor"))?;
                self.set(Attributes { replication: Some(factor), ..<_>::default() }).await
            }
            // These are settings.
            _ => Ok(()),
        }
    }

    /// On each match, on what is directly in it unless `dir-files` is false, and deeper if `<recursive>`.
    async fn set(&self, attributes: Attributes) -> Result<()> {
        let files = &self.context.account.files;
        let deepest = match (self.element.get("dir-files"), self.element.child("recursive")) {
            ("false", _) => 0,
            (_, None) => 1,
            _ => usize::MAX,
        };
        let mut pending: Vec<_> =
            self.matches("path", false).await?.into_iter().map(|status| (status, 0)).collect();
        while let Some((status, depth)) = pending.pop() {
            if status.is_directory() && depth < deepest {
                pending.extend(
                    files.list(&status.location).await?.into_iter().map(|entry| (entry, depth + 1)),
                );
            }
            files.change(&status.location, Change::Set(attributes.clone())).await?;
        }
        Ok(())
    }
}

/// Reads `755` or `-rwxr-xr-x`.
fn mode(text: &str) -> Result<u16> {
    let symbolic =
        text.as_bytes().split_first().filter(|(_, bits)| bits.len() == 9).and_then(|(_, bits)| {
            let bit = |(given, letter): (&u8, &u8)| {
                (given == letter || *given == b'-').then_some(u16::from(given == letter))
            };
            bits.iter().zip(b"rwxrwxrwx").try_fold(0, |mode, pair| Some(mode << 1 | bit(pair)?))
        });
    (symbolic.or_else(|| u16::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o1777)))
        .ok_or_else(|| error!(Invalid, "'{text}' is not a permission such as 755 or -rwxr-xr-x"))
}
