//! INSERT OVERWRITE [LOCAL] DIRECTORY, which writes as to a table that is in no catalog.

use std::sync::Arc;

use skep_fs::{Location, Snapshot};
use skep_model::{Column, Result, Table, TableName};
use skep_syntax::ast::Directory;
use tempfile::TempDir;

use super::sink::Sink;
use super::staged::Owner;
use crate::access::local_path;
use crate::context::Context;
use crate::{CallerFiles, ddl};

/// Files that go to the caller of `skep sql` once they are committed.
pub(super) struct Delivery {
    files: Arc<dyn CallerFiles>,
    staged: TempDir,
    path: String,
}

impl Delivery {
    pub async fn deliver(self) -> Result<()> {
        self.files.deliver(self.staged.path(), &self.path).await
    }
}

pub(super) async fn sink(
    context: &Context,
    snapshot: &Snapshot,
    target: &Directory,
    columns: Vec<Column>,
) -> Result<(Sink, Option<Delivery>)> {
    let (location, delivery) = match &context.session.options().files {
        _ if !target.local => (context.locate(&target.path)?, None),
        None => (context.locate_on_server(&target.path)?, None),
        Some(files) => {
            // No location may lie in the data folder, so this cannot be in its scratch folder.
            let staged = tempfile::Builder::new().prefix("skep-").tempdir()?;
            let location = Location::outside(&staged.path().to_string_lossy());
            let path = local_path(&target.path)?.to_owned();
            (location, Some(Delivery { files: files.clone(), staged, path }))
        }
    };
    if delivery.is_none() {
        context.check_write(snapshot, &location).await?;
    }
    let named = |(index, column): (usize, Column)| Column::new(format!("_col{index}"), column.ty);
    let table = Table {
        name: TableName::new("directory", &target.path),
        columns: columns.into_iter().enumerate().map(named).collect(),
        location: Some(location.into()),
        format: ddl::storage_format(&target.format, "textfile", &context.query)?,
        ..Table::default()
    };
    Ok((Sink::overwriting(context, snapshot, Arc::new(table), Owner::Nobody).await?, delivery))
}
