//! Computes once a value that several expressions of one list have in them.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{HashMap, Result};
use datafusion::logical_expr::Expr;

use crate::columns::Columns;
use crate::expression::{guards, size};
use crate::node::Definition;

/// Every part is hashed whole, which is too slow for larger expressions.
const MOST_PARTS: usize = 300;

/// Takes such values out of `definitions`, and gives those to be computed before.
pub(crate) fn common_values(
    definitions: &mut [Definition],
    columns: &mut Columns,
) -> Result<Vec<Definition>> {
    let is_small = |value: &Expr| size(value) <= MOST_PARTS;
    let mut counts: HashMap<&Expr, usize> = HashMap::new();
    for (_, value) in definitions.iter().filter(|(_, value)| is_small(value)) {
        value.apply(|part| {
            if matches!(part, Expr::Column(_) | Expr::Literal(..)) {
                return Ok(TreeNodeRecursion::Jump);
            }
            let count = *counts.entry(part).and_modify(|count| *count += 1).or_insert(1);
            Ok(if count > 1 || guards(part) {
                TreeNodeRecursion::Jump
            } else {
                TreeNodeRecursion::Continue
            })
        })?;
    }
    let repeated = counts.into_iter().filter(|&(part, count)| count > 1 && !part.is_volatile());
    let mut repeated: HashMap<_, _> = repeated.map(|(part, _)| (part.clone(), None)).collect();
    let mut earlier = Vec::new();
    if repeated.is_empty() {
        return Ok(earlier);
    }
    for (_, value) in definitions.iter_mut().filter(|(_, value)| is_small(value)) {
        let replaced = std::mem::take(value).transform_down(|part| {
            let Some(known) = repeated.get_mut(&part) else { return Ok(Transformed::no(part)) };
            let id = match *known {
                Some(id) => id,
                None => {
                    let id = *known.insert(columns.add_for("common", &part)?);
                    earlier.push((id, part));
                    id
                }
            };
            Ok(Transformed::yes(columns.expr(id)))
        });
        *value = replaced?.data;
    }
    Ok(earlier)
}
