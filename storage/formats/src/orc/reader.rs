//! Reads the stripes and row groups of one file that a scan may want.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use orc_rust::proto::{CalendarKind, StripeInformation};
use skep_expr::Options;
use skep_model::{Column, Result};

use super::acid::{self, Changes, Events};
use super::column_reader::{ColumnReader, RowIndexes, Stripe, Times};
use super::conversion::convert;
use super::statistics;
use super::tail::{Node, Tail};
use crate::arrays::spread;
use crate::evolution::Matching;
use crate::file::File;
use crate::scan::{Decoder, Request};
use crate::settings::Settings;

/// Where a table's columns are in one file.
pub(super) struct Layout {
    pub tail: Arc<Tail>,
    pub times: Times,
    /// Whether the file holds a transactional table's events, each around a row.
    pub is_acid: bool,
    places: Vec<Option<usize>>,
    /// For the fields of structs.
    matching: Matching,
}

impl Layout {
    pub fn new(tail: Arc<Tail>, columns: &[Column], settings: &Settings) -> Self {
        let is_acid = acid::holds_events(&tail.root);
        let names = if is_acid { &tail.root.children[acid::ROW] } else { &tail.root }.names();
        let is_placeholder =
            |name: &&str| name.strip_prefix("_col").is_some_and(|it| it.parse::<u32>().is_ok());
        let is_unnamed = names.iter().all(is_placeholder);
        let matching = match settings.flag("orc.force.positional.evolution") {
            _ if is_unnamed => Matching::Position,
            Some(true) => Matching::Position,
            None if settings.options.rules.orc_columns_by_position => Matching::NameThenPosition,
            _ => Matching::Name,
        };
        let wanted: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let places = matching.places(&wanted, &names);
        let is_hybrid = match tail.footer.calendar() {
            CalendarKind::UnknownCalendar => {
                tail.is_from_java()
                    && settings.flag("orc.proleptic.gregorian.default") != Some(true)
            }
            stated => stated == CalendarKind::JulianGregorian,
        };
        let times =
            Times { is_hybrid, is_from_java: tail.is_from_java(), zone: settings.options.zone };
        Self { tail, times, is_acid, places, matching }
    }

    /// What holds one of the table's columns.
    pub fn node(&self, column: usize) -> Option<&Node> {
        let root = &self.tail.root;
        let row = if self.is_acid { &root.children[acid::ROW] } else { root };
        row.children.get((*self.places.get(column)?)?)
    }
}

pub(super) struct Reader {
    file: File,
    request: Request,
    layout: Layout,
    options: Options,
    changes: Option<Arc<Changes>>,
    stripes: std::vec::IntoIter<StripeInformation>,
    current: Current,
}

#[derive(Default)]
struct Current {
    /// One for each projected column that the file has.
    readers: Vec<ColumnReader>,
    events: Option<Events>,
    indexes: RowIndexes,
    /// The rows still to read. Each range starts at a row group.
    wanted: VecDeque<Range<usize>>,
    next_row: usize,
}

impl Reader {
    pub fn new(file: File, request: Request, settings: &Settings) -> Result<Self> {
        let layout = Layout::new(Tail::load(&file, &request.footers)?, &request.columns, settings);
        let tail = &layout.tail;
        let mut is_wanted = vec![true; tail.footer.stripes.len()];
        if request.has_predicate() && !tail.stripe_statistics.is_empty() {
            let columns = request.predicate_columns();
            let stripes = tail.footer.stripes.iter().zip(&tail.stripe_statistics);
            let stripes = stripes.map(|(stripe, stored)| {
                let rows = stripe.number_of_rows() as usize;
                statistics::of_part(&layout, &request.columns, &columns, rows, |id| {
                    stored.col_stats.get(id)
                })
            });
            is_wanted = request.may_match(stripes.collect());
        }
        let stripes = tail.footer.stripes.iter().zip(is_wanted);
        let stripes =
            stripes.filter(|(it, is_wanted)| *is_wanted && request.range.contains(&it.offset()));
        let stripes: Vec<_> = stripes.map(|(stripe, _)| stripe.clone()).collect();
        Ok(Self {
            changes: acid::changes_to(&file, &request, layout.is_acid)?,
            file,
            request,
            layout,
            options: settings.options,
            stripes: stripes.into_iter(),
            current: Current::default(),
        })
    }

    fn stride(&self) -> usize {
        self.layout.tail.footer.row_index_stride() as usize
    }

    fn open(&self, information: &StripeInformation) -> Result<Current> {
        let Self { file, request, layout, .. } = self;
        let rows = information.number_of_rows() as usize;
        let mut current = Current {
            wanted: VecDeque::from_iter((rows > 0).then_some(0..rows)),
            ..Current::default()
        };
        let nodes: Vec<_> = request.projection.iter().filter_map(|&it| layout.node(it)).collect();
        if rows == 0 || (nodes.is_empty() && !layout.is_acid) {
            return Ok(current);
        }
        let mut stripe = Stripe::open(file, &layout.tail, information)?;
        let columns = request.predicate_columns();
        if !layout.is_acid && !columns.is_empty() && (1..rows).contains(&self.stride()) {
            let tested = columns.iter().filter_map(|&column| layout.node(column));
            stripe.fetch(file, &nodes.iter().copied().chain(tested).collect::<Vec<_>>(), true)?;
            current.indexes = stripe.row_indexes()?;
            let groups = rows.div_ceil(self.stride());
            let is_indexed =
                |id| current.indexes.get(&id).is_some_and(|it| it.entry.len() == groups);
            if nodes.iter().all(|node| (node.id..node.end).all(is_indexed)) {
                current.wanted = self.wanted_rows(rows, &columns, &current.indexes);
            }
        }
        if current.wanted.is_empty() {
            return Ok(current);
        }
        stripe.fetch(file, &nodes, false)?;
        if layout.is_acid {
            current.events = Some(Events::open(file, &layout.tail, &mut stripe, layout.times)?);
        }
        let readers = nodes.iter().map(|node| ColumnReader::new(node, &stripe, layout.times));
        Ok(Current { readers: readers.collect::<Result<_>>()?, ..current })
    }

    fn wanted_rows(
        &self,
        rows: usize,
        columns: &[usize],
        indexes: &RowIndexes,
    ) -> VecDeque<Range<usize>> {
        let groups =
            (0..rows).step_by(self.stride()).map(|start| start..rows.min(start + self.stride()));
        let statistics = groups.clone().enumerate().map(|(group, rows)| {
            let stored = |id| indexes.get(&id)?.entry.get(group)?.statistics.as_ref();
            statistics::of_part(&self.layout, &self.request.columns, columns, rows.len(), stored)
        });
        let mut wanted = VecDeque::<Range<usize>>::new();
        for (group, may_match) in groups.zip(self.request.may_match(statistics.collect())) {
            match wanted.back_mut() {
                _ if !may_match => {}
                Some(last) if last.end == group.start => last.end = group.end,
                _ => wanted.push_back(group),
            }
        }
        wanted
    }
}

impl Decoder for Reader {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let mut wanted = loop {
            if let Some(wanted) = self.current.wanted.pop_front() {
                break wanted;
            }
            let Some(stripe) = self.stripes.next() else { return Ok(None) };
            self.current = Current::default();
            self.current = self.open(&stripe)?;
        };
        let stride = self.stride();
        let Self { request, layout, current, .. } = self;
        if wanted.start != current.next_row {
            for reader in &mut current.readers {
                reader.seek(&current.indexes, wanted.start / stride)?;
            }
        }
        let rows = wanted.len().min(request.batch_size);
        wanted.start += rows;
        current.next_row = wanted.start;
        if !wanted.is_empty() {
            current.wanted.push_front(wanted);
        }

        let events = current.events.as_mut().map(|events| events.read(rows)).transpose()?;
        let has_row = events.as_ref().and_then(|events| events.has_row.as_ref());
        let stored_rows = rows - has_row.map_or(0, |nulls| nulls.null_count());
        let mut readers = current.readers.iter_mut();
        let batch = request.batch(rows, |index, column| {
            let Some(node) = layout.node(index) else { return Ok(None) };
            let Some(reader) = readers.next() else { return Ok(None) };
            let array = spread(reader.read(stored_rows)?, has_row)?;
            convert(array, &node.ty, &column.ty, layout.matching, &self.options).map(Some)
        })?;
        Ok(Some(match events {
            Some(events) => filter_record_batch(&batch, &events.live(self.changes.as_deref()))?,
            None => batch,
        }))
    }
}
