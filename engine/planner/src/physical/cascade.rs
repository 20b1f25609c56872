//! Grouping sets of many rows: each set merges the groups of the smallest set that has its keys.

use std::sync::Arc;

use datafusion::common::Result;
use skep_operators::{self as operators, SharedPlan};

use super::Builder;
use super::aggregate::{Call, Gives, Stage};
use super::rows::Rows;
use crate::columns::Id;
use crate::estimate::groups;
use crate::node::GroupingSets;

/// The states of the groups of one set.
struct Grouped {
    keys: Vec<Id>,
    plan: Arc<SharedPlan>,
    columns: Vec<Id>,
    calls: Vec<(Id, Call)>,
    rows: f64,
}

impl Grouped {
    fn stage(&self, keys: Vec<Id>) -> Stage {
        let input = Rows { plan: self.plan.reader(), columns: self.columns.clone() };
        Stage { input, input_rows: self.rows, keys, calls: self.calls.clone() }
    }
}

impl Builder<'_> {
    fn grouped(&mut self, stage: Stage) -> Result<Grouped> {
        let (keys, rows) =
            (stage.keys.clone(), groups(&stage.keys, stage.input_rows, &self.columns));
        let (Rows { plan, columns }, calls) = self.group(stage, Gives::States, None)?;
        let plan = SharedPlan::new(format!("groups of {} keys", keys.len()), plan);
        Ok(Grouped { keys, plan, columns, calls, rows })
    }

    pub(super) fn cascade(&mut self, stage: Stage, sets: &GroupingSets) -> Result<Rows> {
        let (all_keys, results) =
            (stage.keys.clone(), Vec::from_iter(stage.calls.iter().map(|call| call.0)));
        let mut done = vec![self.grouped(stage)?];
        let (mut largest_first, mut branches) = (Vec::from_iter(&sets.sets), Vec::new());
        largest_first.sort_by_key(|(_, present)| present.iter().filter(|&&has| !has).count());
        for (number, present) in largest_first {
            let keys = all_keys.iter().zip(present).filter_map(|(&key, &has)| has.then_some(key));
            let keys: Vec<_> = keys.collect();
            let has_keys = |&at: &usize| keys.iter().all(|key| done[at].keys.contains(key));
            let mut source = (0..done.len()).rfind(has_keys).unwrap_or(0);
            if !done[source].keys.iter().all(|key| keys.contains(key)) {
                let fewer = self.grouped(done[source].stage(keys.clone()))?;
                source = done.len();
                done.push(fewer);
            }
            let (rows, _) = self.group(done[source].stage(keys), Gives::ResultOfEachRow, None)?;
            let mut list = self.set_columns(sets, &all_keys, *number, present)?;
            list.extend(self.unchanged(results.clone()));
            branches.push(self.project(rows, &[list])?);
        }
        let columns = branches[0].columns.clone();
        let plans = branches.into_iter().map(|rows| rows.plan).collect();
        Ok(Rows {
            plan: operators::union(plans, self.columns.schema(&columns), self.threads),
            columns,
        })
    }
}
