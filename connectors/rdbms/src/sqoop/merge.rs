//! Laying newer rows over older ones by a key: the tool `merge`, and the same step of an import.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewBuilder};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use skep_extension::{Bound, Connection, PathAccess, Request};
use skep_model::{Column, Result, bail, error};
use skep_syntax::quote_name;

use super::Run;
use super::files::{Contents, Listing};
use super::import::{Finish, Output};
use super::job::key_of;
use crate::db::position;
use crate::decode::{BATCH_BYTES, BATCH_ROWS};
use crate::listing;
use crate::text::{Delimiters, read_records};

pub(super) const LAYOUTS: &str = "sqoop.classes";

/// What Sqoop's generated class knows of a text file.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layout {
    pub names: Vec<String>,
    pub delimiters: Delimiters,
}

/// A query of the columns `c0`, `c1`...: one row for each key, which is `new`'s if it has one.
/// Both queries have `width` columns, and those of `new` have these names.
pub(super) fn latest(new: &str, old: &str, width: usize, keys: &[usize]) -> String {
    let names = |places: &[usize], separator| {
        places.iter().map(|at| format!("c{at}")).collect::<Vec<_>>().join(separator)
    };
    let all = names(&Vec::from_iter(0..width), ", ");
    format!(
        "SELECT {all} FROM (SELECT {all}, row_number() OVER (PARTITION BY {} ORDER BY age) AS place FROM \
         (SELECT n.*, 0 AS age FROM ({new}) n UNION ALL SELECT o.*, 1 AS age FROM ({old}) o) both_ages) ranked \
         WHERE place = 1 OR {} IS NULL",
        names(keys, ", "),
        names(keys, " IS NULL OR "),
    )
}

/// A query of a table's columns, under the names that [`latest`] expects.
pub(super) fn numbered<'a>(table: &str, columns: impl IntoIterator<Item = &'a Column>) -> String {
    let each = columns
        .into_iter()
        .enumerate()
        .map(|(at, column)| format!("{} AS c{at}", quote_name(&column.name)));
    format!("SELECT {} FROM {table}", each.collect::<Vec<_>>().join(", "))
}

/// The columns in which text is merged.
pub(super) fn line_and_key() -> Vec<Column> {
    listing::texts(&["c0", "c1"])
}

/// Adds one part to the key of a line.
pub(super) fn extend_key(key: &mut String, part: &str) {
    key.extend([part, "\0"]);
}

/// The rows of a directory, for a merge: text as lines with their keys.
pub(super) async fn rows_of(
    listing: &Listing,
    Output { contents, layout, keys }: &Output,
    connection: &dyn Connection,
) -> Result<Bound> {
    for file in listing.files.iter().filter(|file| file.size > 0) {
        let Contents { format, columns } = listing.contents(file).await?;
        if format != contents.format {
            bail!(
                Invalid,
                "{} is {format}, and the newer rows are {}",
                file.location,
                contents.format
            );
        }
        let is_kept = |old: &&Column| {
            contents
                .columns
                .iter()
                .any(|new| new.name.to_lowercase() == old.name && new.ty == old.ty)
        };
        if let Some(Column { name, ty, .. }) = columns.iter().find(|old| !is_kept(old)) {
            return Err(error!(
                TypeMismatch,
                "{} has a column {name} {ty}, and the newer rows do not", file.location
            )
            .with_hint("give its type with --map-column-hive, or import all the rows afresh"));
        }
    }
    let Some(layout) = layout else {
        return contents.at(&listing.location, connection).map(Bound::Directory);
    };
    let files = listing.files.iter().map(|file| {
        let (layout, keys, name) = (layout.clone(), keys.to_vec(), file.location.to_string());
        listing.read_text(file, None, move |input, emit| {
            let mut rows = 0;
            keyed_lines(input, &layout, &keys, &mut rows, emit)
                .map_err(|error| error.context(format!("Row {} of {name}", rows + 1)))
        })
    });
    let lines = stream::iter(files.collect::<Vec<_>>()).flatten().boxed();
    Ok(Bound::Rows { columns: line_and_key(), streams: vec![lines] })
}

fn keyed_lines(
    input: &mut dyn std::io::Read,
    Layout { names, delimiters }: &Layout,
    keys: &[usize],
    rows: &mut usize,
    emit: &dyn Fn(RecordBatch) -> Result<()>,
) -> Result<()> {
    let send = |[lines, keys]: &mut [StringViewBuilder; 2]| {
        emit(RecordBatch::try_new(
            Column::schema(&line_and_key()),
            vec![Arc::new(lines.finish()), Arc::new(keys.finish())],
        )?)
    };
    let (mut columns, mut key, mut bytes) =
        ([StringViewBuilder::new(), StringViewBuilder::new()], String::new(), 0);
    read_records(input, delimiters, |record| {
        match record.fields().len() {
            count if count == names.len() => {}
            _ if record.raw.is_empty() => return Ok(()),
            count => bail!(Data, "it has {count} fields, and the newer rows have {}", names.len()),
        }
        let mut has_key = true;
        key.clear();
        for part in
            keys.iter().filter_map(|&at| record.fields().nth(at)).map(String::from_utf8_lossy)
        {
            has_key &= part != delimiters.null_string && part != delimiters.null_other;
            extend_key(&mut key, &part);
        }
        columns[0].append_value(record.raw);
        columns[1].append_option(has_key.then_some(&key));
        (*rows, bytes) = (*rows + 1, bytes + record.raw.len());
        if rows.is_multiple_of(BATCH_ROWS) || bytes > BATCH_BYTES {
            bytes = 0;
            send(&mut columns)?;
        }
        Ok(())
    })?;
    send(&mut columns)
}

async fn layout(run: &Run) -> Result<Layout> {
    let class = run.flags.required("class-name")?;
    let key = key_of(&run.connection.context().user, class.rsplit('.').next().unwrap_or(class));
    let layout = run.connection.metastore().snapshot().await?.record(LAYOUTS, &key).await?;
    layout.ok_or_else(|| {
        error!(NotFound, "The columns of class {class} are not known").with_hint(
            "an import or sqoop codegen records them, under its --class-name or its table's name",
        )
    })
}

pub(super) async fn run(run: &Run) -> Result<u64> {
    let (flags, connection) = (&run.flags, &*run.connection);
    let new = Listing::existing(connection, flags.required("new-data")?).await?;
    let old = Listing::existing(connection, flags.required("onto")?).await?;
    let target = Listing::of(connection, flags.required("target-dir")?, PathAccess::Write).await?;
    let contents = match new.files.first().or(old.files.first()) {
        Some(file) => new.contents(file).await?,
        None => Contents { format: "text", columns: Vec::new() },
    };
    let layout = if contents.format == "text" { Some(layout(run).await?) } else { None };
    let names = layout.as_ref().map_or_else(
        || contents.columns.iter().map(|it| it.name.clone()).collect(),
        |it| it.names.clone(),
    );
    let key = |key| {
        position(names.iter(), key)
            .ok_or_else(|| error!(UnknownColumn, "--merge-key: there is no column {key}"))
    };
    let keys = flags.list("merge-key").into_iter().map(key).collect::<Result<Vec<_>>>()?;

    let output = Output { contents, layout, keys };
    let mut request = Request::generated(output.merging(&output.readable()));
    for (name, listing) in [("source", &new), ("old", &old)] {
        request = request.bind(name, rows_of(listing, &output, connection).await?);
    }
    let finish = Finish::of_new_directory(&target, connection)?;
    let written = connection
        .request(output.writing(run, request, &target, ("part-r-", 0))?.carrying(finish))
        .await?;
    let rows = written.rows_written.unwrap_or(0);
    run.note(format!("Merged into {rows} records."));
    Ok(rows)
}
