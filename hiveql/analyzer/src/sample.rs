//! TABLESAMPLE.

use skep_expr::{ArithmeticOp, CompareOp, Typed};
use skep_model::{Result, Table, bail};
use skep_syntax::ast;

use crate::analyzer::Planner;
use crate::bind::{Binder, Clause};
use crate::plan;
use crate::scope::{Rows, Scope};

impl Planner<'_> {
    /// Samples by count or by bucket. A sample by size is the business of the table's scan.
    pub fn sample(&self, rows: Rows, table: Option<&Table>, sample: &ast::Sample) -> Result<Rows> {
        let plan = match sample {
            ast::Sample::Rows(count) => {
                plan::limit(rows.plan, None, Some(i64::try_from(*count).unwrap_or(i64::MAX)))
            }
            ast::Sample::Bucket { bucket, buckets, keys } => {
                let in_bucket = self.in_bucket(&rows.scope, table, *bucket, *buckets, keys)?;
                plan::filter(rows.plan, vec![in_bucket.expr])?
            }
            ast::Sample::Size(_) => rows.plan,
        };
        Ok(Rows { plan, scope: rows.scope })
    }

    fn in_bucket(
        &self,
        scope: &Scope,
        table: Option<&Table>,
        bucket: u32,
        buckets: u32,
        keys: &[ast::Expr],
    ) -> Result<Typed> {
        let (Ok(bucket), Ok(buckets)) = (i32::try_from(bucket), i32::try_from(buckets)) else {
            bail!(Limit, "a sample can have at most {} buckets", i32::MAX);
        };
        let mut binder = Binder::new(*self, scope, Clause::Constant);
        let mut keys = keys.iter().map(|key| binder.bind(key)).collect::<Result<Vec<_>>>()?;
        if keys.is_empty() {
            let Some(bucketed) = table.and_then(|table| table.buckets.as_ref()) else {
                bail!(Invalid, "TABLESAMPLE needs ON, because the table has no buckets");
            };
            for name in &bucketed.columns {
                if let Some(column) = scope.find(&[], name)? {
                    keys.push(column.readable()?.value.clone());
                }
            }
        }
        let version = table.and_then(|table| table.properties.get("bucketing_version"));
        let hash =
            if version.is_some_and(|version| version == "2") { "murmur_hash" } else { "hash" };
        let apply =
            |op, left, right| skep_expr::arithmetic(op, left, Typed::int(right), self.context);
        let positive = apply(ArithmeticOp::BitAnd, self.call(hash, keys)?, i32::MAX)?;
        let index = apply(ArithmeticOp::Modulo, positive, buckets)?;
        skep_expr::compare(CompareOp::Eq, index, Typed::int(bucket - 1), self.context)
    }
}
