//! ADD, DELETE and LIST of files and jars.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use skep_fs::{FileStatus, Location};
use skep_model::{Result, bail, error};
use skep_syntax::ast::{ResourceAction, ResourceKind};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::context::Context;

#[derive(Default)]
pub(crate) struct Resources {
    /// Holds a copy of each added file. Programs run in it.
    folder: Option<TempDir>,
    /// The path that each was added by, under its name in the folder.
    files: BTreeMap<String, String>,
    /// Only remembered: old scripts add the jars of SerDes that Skep has built in.
    jars: Vec<String>,
}

pub(super) fn folder(context: &Context) -> Result<PathBuf> {
    let resources = &mut context.session.state_mut().resources;
    let folder = match &resources.folder {
        Some(folder) => folder,
        None => resources.folder.insert(context.engine().scratch().new_folder()?),
    };
    Ok(folder.path().to_owned())
}

/// Gives the paths that LIST shows. DELETE with no paths takes all of the kind.
pub(crate) async fn change_resources(
    context: &Context,
    action: ResourceAction,
    kind: ResourceKind,
    paths: &[String],
) -> Result<Vec<String>> {
    use {ResourceAction::*, ResourceKind::*};
    let is_named = |path: &String| paths.is_empty() || paths.contains(path);
    if (action, kind) == (Add, File) {
        for path in paths {
            add_file(context, path).await?;
        }
        return Ok(Vec::new());
    }
    let resources = &mut context.session.state_mut().resources;
    match (action, kind) {
        (Add, Archive) => {
            return Err(error!(Unsupported, "ADD ARCHIVE is not supported")
                .with_hint("unpack it, and give its folder to ADD FILE"));
        }
        (Add, _) => {
            resources.jars.retain(|jar| !paths.contains(jar));
            resources.jars.extend_from_slice(paths);
            context.monitor.log("Skep runs no Java: an added jar is remembered, and not read");
        }
        (Delete, Jar) => resources.jars.retain(|jar| !is_named(jar)),
        (Delete, File) => {
            for (name, _) in resources.files.extract_if(.., |_, path| is_named(path)) {
                resources.folder.iter().for_each(|folder| remove(&folder.path().join(&name)));
            }
        }
        (List, Jar) => return Ok(resources.jars.iter().filter(|p| is_named(p)).cloned().collect()),
        (List, File) => {
            return Ok(resources.files.values().filter(|p| is_named(p)).cloned().collect());
        }
        (Delete | List, Archive) => {}
    }
    Ok(Vec::new())
}

/// As in Hive, a path without a scheme is local.
async fn add_file(context: &Context, path: &str) -> Result<()> {
    let source = match path.starts_with("hdfs:") {
        true => context.locate(path)?,
        false => context.locate_local(path).await?,
    };
    let snapshot = context.snapshot().await?;
    if !context.has_caller_files() || path.starts_with("hdfs:") {
        context.check_read(&snapshot, &source).await?;
    }
    let mut entries: Vec<_> = snapshot.status(&source).await?.into_iter().collect();
    let (Some(parent), false) = (source.parent(), entries.is_empty()) else {
        bail!(NotFound, "{path} does not exist");
    };
    entries.extend(snapshot.list_recursive(&source).await?);
    drop(snapshot);

    let folder = folder(context)?;
    remove(&folder.join(source.name()));
    for entry in &entries {
        copy(context, entry, &parent, &folder).await?;
    }
    context.session.state_mut().resources.files.insert(source.name().into(), path.into());
    Ok(())
}

async fn copy(context: &Context, entry: &FileStatus, from: &Location, to: &Path) -> Result<()> {
    let target = to.join(entry.location.relative_to(from).unwrap_or(entry.location.name()));
    if entry.is_directory() {
        return Ok(tokio::fs::create_dir_all(target).await?);
    }
    let mut file =
        tokio::fs::File::options().write(true).create_new(true).mode(0o700).open(target).await?;
    let mut pieces = context.fs().read(entry)?;
    while let Some(piece) = pieces.try_next().await? {
        file.write_all(&piece).await?;
    }
    Ok(file.flush().await?)
}

fn remove(path: &Path) {
    _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
}
