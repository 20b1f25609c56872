//! What happens to rows between the database and the INSERT: cleaning their text, checking that
//! their file can hold it, and for Sqoop's own text files, joining each row into a line.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use skep_expr::print::Printer;
use skep_expr::{Options, TextWriter};
use skep_model::{Column, Error, HiveType, Result, error};

use super::numbered_columns;
use crate::db::{Class, Field};
use crate::decode::excerpt;
use crate::sqoop::{Flags, merge};
use crate::text::Delimiters;

#[derive(Clone, Default)]
pub(super) struct Shaper {
    fields: Vec<Field>,
    /// The columns that may not be NULL.
    keys: Vec<usize>,
    /// What takes the place of each `\n`, `\r` and `\001` in text.
    replacement: Option<String>,
    form: Form,
    /// For each column, how many of its values would be read back as NULL.
    lookalikes: Arc<[AtomicU64]>,
    subject: String,
    types: Vec<HiveType>,
    before: usize,
}

#[derive(Clone, Default)]
pub(super) enum Form {
    /// The file can hold any value.
    #[default]
    Typed,
    /// A table of Hive's text.
    Text(TextRules),
    /// Lines, each with its key if `keyed`.
    Lines { delimiters: Delimiters, keyed: bool },
}

#[derive(Clone)]
pub(super) struct TextRules {
    /// What no value may hold.
    pub forbidden: Vec<String>,
    /// The table's mark of a NULL.
    pub null: String,
    /// What a NULL is to become in a column of strings, and in another that is kept as text.
    pub in_place_of_null: [Option<String>; 2],
}

impl Shaper {
    pub fn new(flags: &Flags, fields: &[Field], keys: Vec<usize>, form: Form) -> Self {
        let replacement =
            flags.get("hive-delims-replacement").or(flags.get("hive-drop-import-delims"));
        // Sqoop cleans only what it writes as text, or through HCatalog.
        let replacement = replacement.filter(|_| {
            flags.has("hcatalog-table")
                || !(flags.has("as-parquetfile") || flags.has("as-avrodatafile"))
        });
        let lookalikes = fields.iter().map(|_| 0.into()).collect();
        Self {
            fields: fields.into(),
            keys,
            replacement: replacement.map(String::from),
            form,
            lookalikes,
            ..Self::default()
        }
    }

    /// For one stream, whose columns are of `types`.
    pub fn reading(self, subject: &str, types: &[HiveType]) -> Self {
        Self { subject: subject.into(), types: types.into(), ..self }
    }

    /// What [`Self::shape`] makes of columns of `types`.
    pub fn columns(&self, types: &[HiveType]) -> Vec<Column> {
        match self.form {
            Form::Lines { keyed, .. } => merge::line_and_key()[..1 + usize::from(keyed)].into(),
            _ => numbered_columns(types),
        }
    }

    pub fn lookalikes(&self) -> Vec<String> {
        let counts =
            self.fields.iter().zip(self.lookalikes.iter().map(|count| count.load(Relaxed)));
        let warning = |(field, count): (&Field, _)| {
            format!(
                "Warning: {count} values of {} are the text that stands for NULL, and will be read as NULL.",
                field.name
            )
        };
        counts.filter(|(_, count)| *count > 0).map(warning).collect()
    }

    pub fn shape(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut arrays = batch.columns().to_vec();
        for &key in &self.keys {
            if let Some(row) = (0..batch.num_rows()).find(|&row| arrays[key].is_null(row)) {
                return Err(self.blame(&batch, row, key, "is NULL, so it cannot be the merge key"));
            }
        }
        for (at, array) in arrays.iter_mut().enumerate() {
            let Some(texts) = array.as_string_view_opt() else { continue };
            let texts = self.cleaned(texts, &self.fields[at]);
            if let Form::Text(rules) = &self.form {
                self.check(&batch, at, &texts, rules)?;
            }
            *array = Arc::new(texts);
        }
        if let Form::Lines { delimiters, keyed } = &self.form {
            arrays = self.lines(&batch, &arrays, delimiters, *keyed)?;
        }
        self.before += batch.num_rows();
        Ok(RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)))?)
    }

    fn cleaned(&self, texts: &StringViewArray, field: &Field) -> StringViewArray {
        let for_null = match &self.form {
            Form::Text(rules) => {
                rules.in_place_of_null[usize::from(field.class == Class::Value)].as_deref()
            }
            _ => None,
        };
        if self.replacement.is_none() && for_null.is_none() {
            return texts.clone();
        }
        const DELIMITERS: [char; 3] = ['\n', '\r', '\x01'];
        let clean = |text| match (text, &self.replacement) {
            (Some::<&str>(text), Some(with)) if text.contains(DELIMITERS) => {
                Some(Cow::Owned(text.replace(DELIMITERS, with)))
            }
            _ => text.or(for_null).map(Cow::Borrowed),
        };
        texts.iter().map(clean).collect()
    }

    fn check(
        &self,
        batch: &RecordBatch,
        column: usize,
        texts: &StringViewArray,
        rules: &TextRules,
    ) -> Result<()> {
        let mut starts = [false; 256];
        rules
            .forbidden
            .iter()
            .filter_map(|text| text.bytes().next())
            .for_each(|byte| starts[usize::from(byte)] = true);
        for (row, text) in texts.iter().enumerate() {
            let Some(text) = text else { continue };
            if text.bytes().any(|byte| starts[usize::from(byte)])
                && let Some(found) = rules.forbidden.iter().find(|it| text.contains(*it))
            {
                let remedy = "give --hive-drop-import-delims, or use a table of Parquet or ORC";
                return Err(self.breaks(batch, row, column, found).with_hint(remedy));
            }
            if text == rules.null {
                self.lookalikes[column].fetch_add(1, Relaxed);
            }
        }
        Ok(())
    }

    fn lines(
        &self,
        batch: &RecordBatch,
        arrays: &[ArrayRef],
        delimiters: &Delimiters,
        keyed: bool,
    ) -> Result<Vec<ArrayRef>> {
        let cells = arrays.iter().zip(&self.types).map(|(array, ty)| as_text(array, ty));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let (mut lines, mut keys) =
            (TextWriter::new(batch.num_rows()), TextWriter::new(batch.num_rows()));
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            text.clear();
            for (at, (cells, field)) in cells.iter().zip(&self.fields).enumerate() {
                text.push_str(if at == 0 { "" } else { &delimiters.field });
                let null = delimiters.null_of(field);
                if cells.is_null(row) {
                    delimiters.put_plain(null, &mut text);
                    continue;
                }
                if cells.value(row) == null {
                    self.lookalikes[at].fetch_add(1, Relaxed);
                }
                delimiters.put(cells.value(row), &mut text).map_err(|found| {
                    let remedy = "give --escaped-by, --hive-drop-import-delims or another delimiter, or use --as-parquetfile";
                    self.breaks(batch, row, at, &found.to_string()).with_hint(remedy)
                })?;
            }
            lines.push(&text);
            lines.end_row();
            text.clear();
            self.keys.iter().for_each(|&key| merge::extend_key(&mut text, cells[key].value(row)));
            keys.push(&text);
            keys.end_row();
        }
        Ok([lines.finish(None)].into_iter().chain(keyed.then(|| keys.finish(None))).collect())
    }

    fn breaks(&self, batch: &RecordBatch, row: usize, column: usize, found: &str) -> Error {
        self.blame(
            batch,
            row,
            column,
            &format!("holds {}, which would break its row", excerpt(found.as_bytes())),
        )
    }

    fn blame(&self, batch: &RecordBatch, row: usize, column: usize, fault: &str) -> Error {
        let mut first = Vec::new();
        let printer = Printer::new(batch.column(0), &self.types[0], &Options::default());
        if !printer.is_ok_and(|printer| printer.write(row, &mut first)) {
            first.extend(b"NULL");
        }
        let (number, key, name) =
            (self.before + row + 1, &self.fields[0].name, &self.fields[column].name);
        error!(
            Data,
            "Row {number} of {}, where {key} is {}: column {name} {fault}",
            self.subject,
            excerpt(&first)
        )
    }
}

/// Sqoop writes bytes as pairs of hexadecimal digits, with a blank between them.
fn as_text(array: &ArrayRef, ty: &HiveType) -> Result<StringViewArray> {
    let spaced =
        |bytes: &[u8]| bytes.iter().map(|byte| hex::encode([*byte])).collect::<Vec<_>>().join(" ");
    match ty {
        HiveType::String => Ok(array.as_string_view().clone()),
        HiveType::Binary => {
            Ok(array.as_binary::<i32>().iter().map(|bytes| bytes.map(spaced)).collect())
        }
        _ => skep_expr::print::array(array, ty, &Options::default()),
    }
}
