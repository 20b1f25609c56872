//! Choosing partitions by their values, before any is listed.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown};
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_expr::execution_props::ExecutionProps;
use skep_analyzer::strict_check;
use skep_expr::Typed;
use skep_model::{HiveVersion, Partition, Result};

use super::FileTable;
use crate::partitions;

impl FileTable {
    pub(super) fn pushdown(&self, filter: &Expr) -> TableProviderFilterPushDown {
        if self.table.partition_columns.is_empty() {
            TableProviderFilterPushDown::Unsupported
        } else if self.is_on_partitions(filter) {
            TableProviderFilterPushDown::Exact
        } else if self.implied_filter(filter).is_some() {
            TableProviderFilterPushDown::Inexact
        } else {
            TableProviderFilterPushDown::Unsupported
        }
    }

    /// Whether a partition's values alone decide `filter`.
    fn is_on_partitions(&self, filter: &Expr) -> bool {
        let needs_more = |node: &Expr| match node {
            Expr::Column(column) => {
                self.table.partition_columns.iter().all(|known| known.name != column.name)
            }
            Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::OuterReferenceColumn(..) => true,
            _ => node.is_volatile_node(),
        };
        filter.exists(|node| Ok(needs_more(node))).is_ok_and(|found| !found)
    }

    /// A filter on partitions that holds wherever `filter` does: `day = 1 OR day = 2` for
    /// `day = 1 AND a OR day = 2 AND b`.
    #[recursive::recursive]
    fn implied_filter(&self, filter: &Expr) -> Option<Expr> {
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                conjunction([left, right].into_iter().filter_map(|side| self.implied_filter(side)))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                Some(self.implied_filter(left)?.or(self.implied_filter(right)?))
            }
            _ => self.is_on_partitions(filter).then(|| filter.clone()),
        }
    }

    /// The default partition of a text column reads as its name, yet Hive takes it for NULL when
    /// it chooses partitions. Hive 2 then finds that the rows' values are not NULL after all.
    fn with_default_as_null(&self, filter: Expr) -> Result<Expr> {
        let query = &self.context.query;
        let is_text_column = |expr: &Expr| {
            let mut columns = self.table.partition_columns.iter();
            expr.try_as_col().is_some_and(|c| columns.any(|p| p.name == c.name && p.ty.is_text()))
        };
        let default = || Typed::string(partitions::default_name(query)).expr;
        let rewritten = filter.transform_up(|node| {
            Ok(match node {
                Expr::IsNotNull(value) if is_text_column(&value) => {
                    Transformed::yes(value.not_eq(default()))
                }
                Expr::IsNull(value)
                    if is_text_column(&value) && query.version > HiveVersion::V2 =>
                {
                    Transformed::yes((*value).eq(default()))
                }
                other => Transformed::no(other),
            })
        });
        Ok(rewritten?.data)
    }

    /// In strict mode, a query must choose among the partitions of each table that has them.
    pub(super) fn check_pruned(&self, filters: &[Expr]) -> Result<()> {
        let mut implied = filters.iter().filter_map(|filter| self.implied_filter(filter));
        if self.table.partition_columns.is_empty()
            || self.only.is_some()
            || implied.any(|filter| filter.any_column_refs())
        {
            return Ok(());
        }
        let what = format_args!("reading {} without a partition filter", self.table.name);
        strict_check(&self.context.query, "hive.strict.checks.no.partition.filter", what)
    }

    pub(super) async fn prune(&self, filters: &[Expr]) -> Result<Vec<Partition>> {
        let name = &self.table.name;
        let filter = conjunction(filters.iter().filter_map(|filter| self.implied_filter(filter)));
        let Some(filter) = filter else { return self.snapshot.partitions(name, &[]).await };

        let index = self.partition_index().await?;
        let filter = create_physical_expr(
            &self.with_default_as_null(unnormalize_col(filter))?,
            &DFSchema::try_from(index.typed.schema())?,
            &ExecutionProps::new(),
            &Default::default(),
        )?;
        let passed = filter.evaluate(&index.typed)?.into_array(index.values.len())?;
        let Some(passed) = passed.as_boolean_opt() else { return Ok(Vec::new()) };
        let rows = passed.values().set_indices().filter(|&row| passed.is_valid(row));
        let wanted: Vec<_> = rows.map(|row| index.values[row].clone()).collect();
        self.snapshot.partitions_by_values(name, &wanted).await
    }
}
