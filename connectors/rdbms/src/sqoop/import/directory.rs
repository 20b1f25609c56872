//! An import into a directory.

use skep_extension::{Bound, Directory, PathAccess, Request};
use skep_formats::class;
use skep_model::{Column, Result, bail};

use super::finish::{Finish, already_exists};
use super::incremental::Mode;
use super::shape::{Form, Shaper};
use super::source::Source;
use super::{Plan, layout, numbered_columns, types};
use crate::sqoop::files::{Contents, Listing};
use crate::sqoop::merge::{self, Layout};
use crate::sqoop::{Flags, Run};

const PREFIX: &str = "part-m-";

/// The files of a directory that is to be written.
pub(in crate::sqoop) struct Output {
    pub contents: Contents,
    /// `None` unless they are text.
    pub layout: Option<Layout>,
    /// The columns by which rows are merged.
    pub keys: Vec<usize>,
}

impl Output {
    /// The columns under which such files are read for a merge.
    pub fn readable(&self) -> Vec<Column> {
        let lower = |column: &Column| Column::new(column.name.to_lowercase(), column.ty.clone());
        if self.layout.is_some() {
            merge::line_and_key()
        } else {
            self.contents.columns.iter().map(lower).collect()
        }
    }

    /// The statement that lays `source`, which has the columns `new`, over `old`.
    pub fn merging(&self, new: &[Column]) -> String {
        let (source, old) = (
            merge::numbered("`#bound`.source", new),
            merge::numbered("`#bound`.old", &self.readable()),
        );
        let rows = match self.layout {
            Some(_) => {
                format!("SELECT c0 FROM ({}) lines_kept", merge::latest(&source, &old, 2, &[1]))
            }
            None => merge::latest(&source, &old, new.len(), &self.keys),
        };
        format!("INSERT OVERWRITE TABLE `#bound`.target {rows}")
    }

    /// Gives a request its table `target`, and the settings to write it with.
    pub fn writing(
        &self,
        run: &Run,
        mut request: Request,
        target: &Listing,
        (prefix, first): (&str, usize),
    ) -> Result<Request> {
        let Contents { format, columns } = &self.contents;
        let mut directory = Directory {
            path: target.location.to_string(),
            columns: columns.clone(),
            format: skep_formats::stored_as(
                if *format == "text" { "textfile" } else { format },
                &run.connection.context(),
            )?,
            file_names: Some((prefix.into(), first)),
            ..Directory::default()
        };
        let mut settings = run.flags.settings(format)?;
        match &self.layout {
            Some(layout) => {
                // Each line is the one value of its row, and is written as it is.
                directory.columns = merge::line_and_key()[..1].into();
                directory.format.serde = class::LAZY_SIMPLE_SERDE.into();
                directory
                    .properties
                    .insert("line.delim".into(), layout.delimiters.line.to_string());
            }
            None => {
                settings.insert("hive.output.file.extension".into(), format!(".{format}"));
                settings.entry("parquet.compression".into()).or_insert("snappy".into());
            }
        }
        settings.append(&mut request.settings);
        Ok(Request { settings, ..request }.bind("target", Bound::Directory(directory)))
    }
}

pub(super) fn path(flags: &Flags, table: Option<&str>) -> Result<String> {
    let Some(table) = table.filter(|_| !flags.has("target-dir")) else {
        return flags.required("target-dir").map(String::from);
    };
    // Whoever names the source's tables must not choose where their files go.
    if table.contains(['/', ':']) || table.starts_with('.') {
        bail!(Invalid, "Table {table} cannot name a directory: give --target-dir");
    }
    Ok(flags.get("warehouse-dir").map_or(table.into(), |parent| format!("{parent}/{table}")))
}

/// As Sqoop makes a name that Avro allows.
pub(in crate::sqoop) fn avro_name(name: &str) -> String {
    let word = name.replace(|ch: char| !ch.is_ascii_alphanumeric(), "_");
    if word.starts_with(|ch: char| ch.is_ascii_digit()) { format!("_{word}") } else { word }
}

pub(super) async fn plan(run: &Run, source: &Source, keys: Vec<usize>) -> Result<Plan> {
    let (flags, connection) = (&run.flags, &*run.connection);
    let target =
        Listing::of(connection, &path(flags, source.name.as_deref())?, PathAccess::Write).await?;
    let format = flags.format()?.unwrap_or("text");
    let types = types::of(run, source, if format == "text" { "lines" } else { format })?;
    let text = if format == "text" { Some(layout(run, source)?) } else { None };
    let name = |name: &str| if format == "avro" { avro_name(name) } else { name.to_owned() };
    let columns = source
        .fields
        .iter()
        .zip(&types)
        .map(|(field, ty)| Column::new(name(&field.name), ty.clone()));
    let contents =
        Contents { format, columns: if text.is_some() { Vec::new() } else { columns.collect() } };
    let output =
        Output { contents, layout: text.clone().map(|(_, layout)| layout), keys: keys.clone() };

    let (merges, location) = (target.exists && !keys.is_empty(), target.location.clone());
    let appends =
        !merges && (flags.has("append") || matches!(Mode::of(flags)?, Some(Mode::Append(_))));
    let complete = Some((location.clone(), connection.file_system().clone()));
    let insert = |mode| {
        Request::generated(format!(
            "INSERT {mode} TABLE `#bound`.target SELECT * FROM `#bound`.source"
        ))
    };
    let (request, finish) = if merges {
        let new = if text.is_some() { merge::line_and_key() } else { numbered_columns(&types) };
        connection.locate(&location.to_string(), PathAccess::Read).await?;
        let old = merge::rows_of(&target, &output, connection).await?;
        let unchanged = Some((location, target.lease.clone()));
        (
            Request::generated(output.merging(&new)).bind("old", old),
            Finish { unchanged, complete, ..Finish::default() },
        )
    } else if appends {
        (insert("INTO"), Finish::default())
    } else if flags.has("delete-target-dir") {
        (insert("OVERWRITE"), Finish { complete, ..Finish::default() })
    } else if target.exists {
        let choices = if flags.has("incremental") { "--merge-key" } else { "--delete-target-dir" };
        return Err(already_exists(&location).with_hint(format!("give {choices} or --append")));
    } else {
        (insert("OVERWRITE"), Finish::of_new_directory(&target, connection)?)
    };
    let number = |name: &str| {
        name.strip_prefix(PREFIX)?.split(['.', '_']).next()?.parse::<usize>().ok()?.checked_add(1)
    };
    let first = target
        .files
        .iter()
        .filter(|_| appends)
        .filter_map(|file| number(file.location.name()))
        .max();
    let form = output
        .layout
        .clone()
        .map_or(Form::Typed, |layout| Form::Lines { delimiters: layout.delimiters, keyed: merges });
    Ok(Plan {
        request: output.writing(run, request, &target, (PREFIX, first.unwrap_or(0)))?,
        shaper: Shaper::new(flags, &source.fields, keys, form),
        finish: Finish { layout: text, ..finish },
        types,
        afterwards: Vec::new(),
        undo: None,
    })
}
