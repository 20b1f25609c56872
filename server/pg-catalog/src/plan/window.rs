//! Window functions, over the default frame.

use std::collections::HashMap;

use skep_model::Result;
use sqlparser::ast::{self, WindowType};

use super::aggregate::{Aggregate, SortKey, compare};
use super::{Binder, Typed, evals, unsupported};
use crate::run::{Eval, Record, Row, Run};
use crate::types::INT8;
use crate::value::Value;

enum Kind {
    RowNumber,
    Rank,
    DenseRank,
    Aggregate(Aggregate),
}

pub struct Window {
    kind: Kind,
    partition_by: Vec<Eval>,
    sorted_by: Vec<Eval>,
    order: Vec<SortKey>,
}

impl Window {
    /// A value for each of `rows`.
    pub fn over(&self, run: &mut Run, slots: &[usize], rows: &[Vec<Row>]) -> Result<Vec<Value>> {
        let mut partitions = HashMap::<Record, Vec<(Record, usize)>>::new();
        for (index, row) in rows.iter().enumerate() {
            run.load(slots, row)?;
            let member = (run.record(&self.sorted_by)?, index);
            partitions.entry(run.record(&self.partition_by)?).or_default().push(member);
        }
        let mut values = vec![Value::Null; rows.len()];
        for mut members in partitions.into_values() {
            members.sort_by(|left, right| compare(&self.order, &left.0, &right.0));
            let mut frame = Vec::new();
            for (group, peers) in members.chunk_by(|left, right| left.0 == right.0).enumerate() {
                let before = frame.len();
                frame.extend(peers.iter().map(|(_, index)| rows[*index].clone()));
                let shared = match &self.kind {
                    Kind::RowNumber => None,
                    Kind::Rank => Some((before + 1).into()),
                    Kind::DenseRank => Some((group + 1).into()),
                    Kind::Aggregate(aggregate) => Some(aggregate.over(run, slots, &frame)?),
                };
                for (number, (_, index)) in (before + 1..).zip(peers) {
                    values[*index] = shared.clone().unwrap_or(number.into());
                }
            }
        }
        Ok(values)
    }
}

impl Binder {
    pub(super) fn window_call(
        &mut self,
        name: &str,
        function: &ast::Function,
        list: &ast::FunctionArgumentList,
        window: &WindowType,
    ) -> Result<Typed> {
        let WindowType::WindowSpec(
            spec @ ast::WindowSpec { window_name: None, window_frame: None, .. },
        ) = window
        else {
            return Err(unsupported("A named window, or a frame,"));
        };
        let before = self.outputs("window functions")?.late_calls();
        let kind = match (name, list.args.len()) {
            ("row_number", 0) => Kind::RowNumber,
            ("rank", 0) => Kind::Rank,
            ("dense_rank", 0) => Kind::DenseRank,
            _ => Kind::Aggregate(self.aggregate(name, function, list)?),
        };
        let ty = if let Kind::Aggregate(aggregate) = &kind { aggregate.ty } else { INT8 };
        let (partition_by, mut sorted_by) = (evals(self.exprs(&spec.partition_by)?), Vec::new());
        let order = self.sort_inputs(&spec.order_by, &mut sorted_by)?;
        let outputs = self.outputs("window functions")?;
        if outputs.late_calls() != before {
            return Err(unsupported("A window or a set within a window"));
        }
        let (slot, index) =
            outputs.windows.add(Window { kind, partition_by, sorted_by: evals(sorted_by), order });
        Ok(self.output(ty, slot, index))
    }
}
