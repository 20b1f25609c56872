//! The rows to export: those of text files, of files that name their columns, or of a table.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use skep_expr::Zone;
use skep_extension::{Bound, Connection, Request};
use skep_model::{Column, HiveType, Result, bail, error};
use skep_syntax::{quote_name, quote_string};

use crate::db::{Class, Field, Rows, position};
use crate::decode::excerpt;
use crate::encode;
use crate::sqoop::files::Listing;
use crate::sqoop::report::Meter;
use crate::sqoop::{Run, import};
use crate::text::{Delimiters, Record, read_records};

type Chunks = BoxStream<'static, Result<Rows>>;

pub(super) struct Input {
    /// Those of the target that the rows have values for.
    pub fields: Vec<Field>,
    pub rows: Chunks,
    pub meter: Arc<Meter>,
}

pub(super) async fn open(run: &Run, mut fields: Vec<Field>, zone: Zone) -> Result<Input> {
    let Some(path) = run.flags.get("export-dir") else { return of_table(run, fields, zone).await };
    let listing = Listing::existing(&*run.connection, path).await?;
    let meter = Meter::new(&run.report, listing.files.iter().map(|file| file.size).sum());
    let (delimiters, mut parts) = (run.flags.delimiters(true)?, Vec::new());
    for (at, file) in listing.files.iter().enumerate() {
        let (name, contents) =
            (Arc::<str>::from(file.location.to_string()), listing.contents(file).await?);
        if contents.format == "text" {
            let lines = Lines {
                fields: fields.clone(),
                delimiters: delimiters.clone(),
                width: None,
                may_have_more: run.flags.has("columns"),
            };
            parts.push(listing.read_text(file, Some(meter.clone()), move |input, emit| {
                lines.read(input, name, emit)
            }));
            continue;
        }
        let (found, names) = matched(run, &fields, &contents.columns, &name, at == 0)?;
        fields = found;
        let request = Request::generated(format!("SELECT {names} FROM `#bound`.file"));
        let request =
            request.bind("file", Bound::Directory(contents.at(&file.location, &*run.connection)?));
        // The statement has its own snapshot, in which the file might be gone.
        let (connection, listed, meter) = (run.connection.clone(), file.clone(), meter.clone());
        let check = async move {
            meter.add(0, listed.size);
            let now = connection.file_system().snapshot().await?.status(&listed.location).await?;
            if now.is_none_or(|now| now.id != listed.id) {
                bail!(Conflict, "{} was changed while it was being exported", listed.location);
            }
            Ok(stream::empty())
        };
        parts.push(
            of_query(run.connection.clone(), request, name, fields.clone(), zone)
                .chain(check.try_flatten_stream())
                .boxed(),
        );
    }
    Ok(Input { fields, rows: stream::iter(parts).flatten().boxed(), meter })
}

async fn of_table(run: &Run, fields: Vec<Field>, zone: Zone) -> Result<Input> {
    let name = import::table_name(run, None)?;
    let table = import::quoted(&name);
    let columns = run
        .connection
        .request(Request::generated(format!("SELECT * FROM {table} LIMIT 0")))
        .await?
        .columns;
    let (fields, names) = matched(run, &fields, &columns, &name.to_string(), true)?;
    let partition = import::partition(&run.flags)?.into_iter();
    let filters = partition.filter_map(|(key, value)| {
        Some(format!(" AND {} = {}", quote_name(&key), quote_string(&value?)))
    });
    let request = Request::generated(format!(
        "SELECT {names} FROM {table} WHERE true{}",
        filters.collect::<String>()
    ));
    let rows =
        of_query(run.connection.clone(), request, name.to_string().into(), fields.clone(), zone);
    Ok(Input { fields, rows, meter: Meter::new(&run.report, 0) })
}

fn of_query(
    connection: Arc<dyn Connection>,
    mut request: Request,
    name: Arc<str>,
    fields: Vec<Field>,
    zone: Zone,
) -> Chunks {
    // Rows that are read once would only push others out of the cache.
    request.settings.insert("skep.cache".into(), "false".into());
    let rows = async move {
        let response = connection.request(request).await?;
        let types = response.columns.into_iter().map(|column| column.ty).collect();
        Ok(encode::rows(response.rows, name, types, fields, zone))
    };
    rows.try_flatten_stream().boxed()
}

/// The fields that `columns` has values for, and the list that selects those. Only the first of
/// an export's files may lack some, which are then left to their defaults.
fn matched(
    run: &Run,
    fields: &[Field],
    columns: &[Column],
    source: &str,
    is_first: bool,
) -> Result<(Vec<Field>, String)> {
    let names = || columns.iter().map(|column| &column.name);
    // Old ORC files have no names of their own.
    let is_unnamed = names().all(|name| name.starts_with("_col")) && columns.len() == fields.len();
    let (mut found, mut selected) = (Vec::new(), Vec::new());
    for (at, field) in fields.iter().enumerate() {
        let place = position(names(), &field.name)
            .or_else(|| position(names(), &import::avro_name(&field.name)));
        match place.or(is_unnamed.then_some(at)) {
            Some(place) => selected.push(&columns[place].name),
            None if is_first && !run.flags.has("columns") => {
                run.note(format!(
                    "{source} has no column {}, which is left to its default.",
                    field.name
                ));
                continue;
            }
            None => bail!(UnknownColumn, "{source} has no column {}", field.name),
        }
        found.push(field.clone());
    }
    let left_out: Vec<_> = names().filter(|name| !selected.contains(name)).cloned().collect();
    if found.is_empty() {
        bail!(
            UnknownColumn,
            "The table has none of the columns of {source}: {}",
            left_out.join(", ")
        );
    }
    if is_first && !left_out.is_empty() && !run.flags.has("columns") {
        run.note(format!("The table has no column for {} of {source}.", left_out.join(", ")));
    }
    Ok((found, selected.into_iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")))
}

/// Turns the records of one text file into rows.
struct Lines {
    fields: Vec<Field>,
    delimiters: Delimiters,
    /// Whether the file may have fields after those that are exported.
    may_have_more: bool,
    /// How many its first record had. All must have as many.
    width: Option<usize>,
}

impl Lines {
    fn read(
        mut self,
        input: &mut dyn std::io::Read,
        name: Arc<str>,
        emit: &dyn Fn(Rows) -> Result<()>,
    ) -> Result<()> {
        let (mut rows, delimiters) = (Rows::new(name, self.fields.len()), self.delimiters.clone());
        let read = read_records(input, &delimiters, |record| {
            self.push(&record, &mut rows)?;
            if rows.is_full() { emit(rows.take()) } else { Ok(()) }
        });
        read.map_err(|error| rows.origin.blame(rows.len() as u64, error))?;
        emit(rows)
    }

    fn push(&mut self, record: &Record, rows: &mut Rows) -> Result<()> {
        let (count, wanted) = (record.fields().len(), self.fields.len());
        let is_blank = count == 1 && record.raw.trim().is_empty();
        if is_blank && (wanted > 1 || self.fields[0].class == Class::Value) {
            return Ok(());
        }
        let has_trailing_delimiter =
            count == wanted + 1 && record.fields().next_back().is_some_and(<[u8]>::is_empty);
        let is_possible =
            count == wanted || has_trailing_delimiter || (count > wanted && self.may_have_more);
        if !is_possible || *self.width.get_or_insert(count) != count {
            let (expected, line) = (self.width.unwrap_or(wanted), excerpt(record.raw.as_bytes()));
            let remedy = match count < wanted {
                true => format!("its fields are cut at {}: see --input-fields-terminated-by, and --columns", excerpt(self.delimiters.field.as_bytes())),
                false => "if values hold the delimiter, give --input-optionally-enclosed-by or --input-escaped-by".into(),
            };
            return Err(error!(Data, "{line} has {count} fields, not {expected}").with_hint(remedy));
        }
        for (text, field) in record.fields().zip(&self.fields) {
            let is_binary = matches!(field.ty, HiveType::Binary);
            let is_null = text == self.delimiters.null_of(field).as_bytes()
                || (text.is_empty() && field.class == Class::Value && !is_binary);
            match text {
                _ if is_null => {}
                br"\N" if field.class == Class::Value => {
                    return Err(error!(
                        Data,
                        r"column {} has \N, which is Hive's NULL", field.name
                    )
                    .with_hint(r"give --input-null-string '\\N' --input-null-non-string '\\N'"));
                }
                _ if is_binary => {
                    let bytes = hex::decode(Vec::from_iter(
                        text.iter().copied().filter(|&byte| byte != b' '),
                    ));
                    rows.bytes.extend(bytes.map_err(|_| {
                        error!(
                            Data,
                            "column {} has {}, which is not hexadecimal",
                            field.name,
                            excerpt(text)
                        )
                    })?);
                }
                _ => encode::put_text(text, field, &mut rows.bytes),
            }
            rows.end_cell(!is_null);
        }
        Ok(())
    }
}
