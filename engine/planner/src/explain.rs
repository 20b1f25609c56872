//! A plan as text.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::human_readable_size;
use datafusion::physical_plan::displayable;
use skep_operators::{PEAK_MEMORY, Plan};

use crate::Planned;

pub(crate) fn address(plan: &Plan) -> usize {
    Arc::as_ptr(plan).addr()
}

impl Planned {
    /// A line for each operator, with what was measured of it if the plan `has_run`.
    pub fn lines(&self, has_run: bool) -> Vec<String> {
        let (mut lines, mut pending) = (Vec::new(), vec![(&self.plan, 0)]);
        while let Some((plan, depth)) = pending.pop() {
            pending.extend(plan.children().into_iter().rev().map(|input| (input, depth + 2)));
            let mut figures = String::new();
            if let Some(rows) = self.estimates.get(&address(plan)) {
                _ = write!(figures, " estimate={rows:.0}");
            }
            if let Some(metrics) = plan.metrics().filter(|_| has_run) {
                let named = |name| metrics.sum_by_name(name).map(|value| value.as_usize());
                let nanos = named("time_elapsed_processing").or(metrics.elapsed_compute());
                let time = Duration::from_nanos(nanos.unwrap_or(0) as u64);
                _ = write!(figures, " rows={} time={time:.1?}", metrics.output_rows().unwrap_or(0));
                for (name, bytes) in
                    [("memory", named(PEAK_MEMORY)), ("spilled", metrics.spilled_bytes())]
                {
                    if let Some(bytes @ 1..) = bytes {
                        _ = write!(figures, " {name}={}", human_readable_size(bytes));
                    }
                }
            }
            let operator = displayable(plan.as_ref()).one_line().to_string();
            let mut line = format!("{:depth$}{}", "", operator.trim_end());
            if !figures.is_empty() {
                _ = write!(line, " ({})", figures.trim_start());
            }
            lines.push(line);
        }
        lines
    }
}
