//! Printing one statement's result: rows alone for a pipe, or tables and progress for a person.

use std::io::{self, Write, stdout};
use std::time::Instant;

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use skep_model::Column;

use crate::events::TextRows;

/// A long result is shown as several tables, so that it need not be held in memory.
const ROWS_PER_TABLE: usize = 1000;
const PROGRESS_STEPS: u64 = 1000;

pub struct Output {
    tables: bool,
    header: bool,
    columns: Vec<Column>,
    /// Rows that are waiting for their table.
    pending: Vec<Vec<String>>,
    row_count: u64,
    started: Instant,
    bar: Option<ProgressBar>,
}

impl Output {
    pub fn new(tables: bool, header: bool) -> Self {
        let (columns, pending) = Default::default();
        Self { tables, header, columns, pending, row_count: 0, started: Instant::now(), bar: None }
    }

    pub fn progress(&mut self, rows_read: u64, fraction: f64) {
        if !self.tables {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {msg}  {elapsed}");
            (ProgressBar::new(PROGRESS_STEPS))
                .with_style(style.expect("the template is valid"))
                .with_elapsed(self.started.elapsed())
        });
        bar.set_message(format!("{} rows read", HumanCount(rows_read)));
        bar.set_position((fraction * PROGRESS_STEPS as f64) as u64);
    }

    pub fn columns(&mut self, columns: Vec<Column>) -> io::Result<()> {
        self.columns = columns;
        if self.header && !self.tables {
            let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
            writeln!(stdout(), "{}", names.join("\t"))?;
        }
        Ok(())
    }

    pub fn rows(&mut self, rows: &TextRows) -> io::Result<()> {
        self.row_count += rows.rows().len() as u64;
        let mut text = String::new();
        for row in rows.rows() {
            let cells = row.cells().map(|cell| cell.unwrap_or("NULL"));
            if self.tables {
                self.pending.push(cells.map(harmless).collect());
                if self.pending.len() == ROWS_PER_TABLE {
                    self.print_table()?;
                }
            } else {
                cells.for_each(|cell| text.extend([cell, "\t"]));
                text.pop();
                text.push('\n');
            }
        }
        stdout().write_all(text.as_bytes())
    }

    fn print_table(&mut self) -> io::Result<()> {
        self.clear_progress();
        let mut table = Table::new();
        table
            .load_preset(presets::UTF8_FULL_CONDENSED)
            .set_style(comfy_table::TableComponent::VerticalLines, '│')
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_header(self.columns.iter().map(|column| harmless(&column.name)))
            .add_rows(self.pending.drain(..));
        for (shown, column) in table.column_iter_mut().zip(&self.columns) {
            if column.ty.is_numeric() {
                shown.set_cell_alignment(CellAlignment::Right);
            }
        }
        writeln!(stdout(), "{table}")
    }

    fn clear_progress(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    pub fn finish(mut self, rows_written: Option<u64>) -> io::Result<()> {
        self.clear_progress();
        if !self.tables {
            return Ok(());
        }
        let has_result = !self.columns.is_empty();
        if !self.pending.is_empty() || (has_result && self.row_count == 0) {
            self.print_table()?;
        }
        let rows =
            |count| format!("{} row{}", HumanCount(count), if count == 1 { "" } else { "s" });
        let summary = match rows_written {
            Some(count) => format!("{} written", rows(count)),
            None if has_result => rows(self.row_count),
            None => "OK".into(),
        };
        writeln!(stdout(), "{summary} ({:.3} s)", self.started.elapsed().as_secs_f64())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.clear_progress();
    }
}

/// Keeps data from moving the cursor or breaking a table's lines.
fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => shown.push_str("    "),
            _ if character.is_control() && character != '\n' => {
                shown.extend(character.escape_default())
            }
            _ => shown.push(character),
        }
    }
    shown
}
