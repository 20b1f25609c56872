//! From an operator to its message.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, ScalarValue, not_impl_err};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion_proto::physical_plan::to_proto::serialize_physical_window_expr;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use prost::Message as _;

use super::{Aggregate, Columns, ExprAt, Input, Message, Node, SchemaAt, SortKey, Window};
use crate::exec::{Exec, Operator, Plan, partition_count};
use crate::filter::Filter;
use crate::group::Group;
use crate::project::Project;
use crate::union::Union;
use crate::window::Top;
use crate::{CallInput, GroupCall, JoinSpec, ScanSource, SortSpec, WindowCall, WindowSpec};

/// One operator, without its inputs. `codec` encodes the functions that it calls.
pub fn encode(
    plan: &Plan,
    codec: &dyn PhysicalExtensionCodec,
    converter: &dyn PhysicalProtoConverterExtension,
) -> Result<Vec<u8>> {
    let mut encoder = Encoder { message: Message::default(), codec, converter };
    let node = serde_json::to_string(&encoder.node(plan)?);
    encoder.message.node = node.map_err(|error| DataFusionError::External(error.into()))?;
    Ok(encoder.message.encode_to_vec())
}

struct Encoder<'a> {
    message: Message,
    codec: &'a dyn PhysicalExtensionCodec,
    converter: &'a dyn PhysicalProtoConverterExtension,
}

fn operator<T: Operator>(plan: &Plan) -> Option<&T> {
    plan.downcast_ref::<Exec<T>>().map(|exec| exec.operator.as_ref())
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl Encoder<'_> {
    fn expr(&mut self, expr: &PhysicalExprRef) -> Result<ExprAt> {
        Ok(push(&mut self.message.exprs, self.converter.physical_expr_to_proto(expr, self.codec)?))
    }

    fn exprs(&mut self, exprs: &[PhysicalExprRef]) -> Result<Vec<ExprAt>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn schema(&mut self, schema: &Schema) -> Result<SchemaAt> {
        let (known, schema) = (&mut self.message.schemas, schema.try_into()?);
        Ok(known.iter().position(|other| *other == schema).unwrap_or_else(|| push(known, schema)))
    }

    fn sort_keys(&mut self, keys: &[PhysicalSortExpr]) -> Result<Vec<SortKey>> {
        let key = |PhysicalSortExpr { expr, options }: &_| {
            let (descending, nulls_first) = (options.descending, options.nulls_first);
            Ok(SortKey { value: self.expr(expr)?, descending, nulls_first })
        };
        keys.iter().map(key).collect()
    }

    fn node(&mut self, plan: &Plan) -> Result<Node> {
        let scan = plan.downcast_ref::<DataSourceExec>().and_then(|s| s.downcast_to_file_source());
        Ok(if let Some((config, source)) = scan {
            self.scan(config, source)?
        } else if let Some(Filter { condition, kept }) = operator(plan) {
            Node::Filter { condition: self.expr(condition)?, kept: kept.clone() }
        } else if let Some(Project { lists }) = operator(plan) {
            let lists = lists.iter().map(|list| self.exprs(list)).collect::<Result<_>>()?;
            Node::Project { lists, schema: self.schema(&plan.schema())? }
        } else if operator::<Union>(plan).is_some() {
            Node::Union { schema: self.schema(&plan.schema())?, partitions: partition_count(plan) }
        } else if let Some(join @ JoinSpec { is_partitioned: true, .. }) = operator(plan) {
            self.join(join)?
        } else if let Some(group) = operator::<Group>(plan).filter(|g| g.spec.is_partitioned) {
            let calls = group.spec.calls.iter().map(|call| self.group_call(call));
            Node::Group {
                calls: calls.collect::<Result<_>>()?,
                keys: group.spec.keys.clone(),
                gives_states: group.spec.gives_states,
                certain_groups: group
                    .spec
                    .certain_groups
                    .as_ref()
                    .map_or(Ok(vec![]), |g| self.rows(g))?,
            }
        } else if let Some(&SortSpec { ref keys, grouped, compacts }) = operator(plan) {
            Node::Sort { keys: self.sort_keys(keys)?, grouped, compacts }
        } else if let Some(&Top { ref partition_by, ref order_by, count }) = operator(plan) {
            Node::Top {
                partition_by: self.exprs(partition_by)?,
                order_by: self.sort_keys(order_by)?,
                count,
            }
        } else if let Some(WindowSpec { partition_by, order_by, calls }) = operator(plan) {
            Node::Window {
                partition_by: self.exprs(partition_by)?,
                order_by: self.exprs(order_by)?,
                calls: calls.iter().map(|call| self.window(call)).collect::<Result<_>>()?,
                schema: self.schema(&plan.schema())?,
            }
        } else {
            return not_impl_err!("{} has no cluster form", plan.name());
        })
    }

    fn scan(&mut self, config: &FileScanConfig, source: &ScanSource) -> Result<Node> {
        let mut files = config.file_groups.iter().flat_map(|group| group.iter());
        if files.any(|file| !file.extensions.is_empty()) {
            return not_impl_err!("a scan of Hive's delete deltas has no cluster form");
        }
        let Some((layout, kept, filters)) = source.cluster_form() else {
            return not_impl_err!("the scan is not in its cluster form");
        };
        for group in &config.file_groups {
            self.message.files.push(group.try_into()?);
        }
        let (store, limit) = (config.object_store_url.to_string(), config.limit);
        Ok(Node::Scan { layout: layout.into(), store, kept, filters: self.exprs(filters)?, limit })
    }

    fn columns(&mut self, sources: &[ColumnIndex], schema: &Schema) -> Result<Columns> {
        let source = |at: &ColumnIndex| (protobuf::JoinSide::from(at.side).into(), at.index);
        Ok(Columns { sources: sources.iter().map(source).collect(), schema: self.schema(schema)? })
    }

    fn join(&mut self, join: &JoinSpec) -> Result<Node> {
        let residual = join.residual.as_ref().map(|filter| -> Result<_> {
            let columns = self.columns(filter.column_indices(), filter.schema())?;
            Ok((self.expr(filter.expression())?, columns))
        });
        Ok(Node::Join {
            residual: residual.transpose()?,
            kind: protobuf::JoinType::from(join.kind).into(),
            keys: [self.exprs(&join.build_keys)?, self.exprs(&join.probe_keys)?],
            nulls_equal: join.nulls_equal,
            output: self.columns(&join.outputs, &join.schema)?,
        })
    }

    fn aggregate(&mut self, call: &AggregateFunctionExpr) -> Result<Aggregate> {
        let mut definition = Vec::new();
        self.codec.try_encode_udaf(call.fun(), &mut definition)?;
        Ok(Aggregate {
            function: call.fun().name().into(),
            definition,
            name: call.name().into(),
            args: self.exprs(&call.expressions())?,
            distinct: call.is_distinct(),
            ignores_nulls: call.ignore_nulls(),
        })
    }

    fn group_call(
        &mut self,
        GroupCall { function, input }: &GroupCall,
    ) -> Result<(Aggregate, Input)> {
        let input = match input {
            CallInput::Values { filter, .. } => {
                Input::Values { filter: filter.as_ref().map(|f| self.expr(f)).transpose()? }
            }
            CallInput::States(columns, over) => Input::States(columns.clone(), self.schema(over)?),
        };
        Ok((self.aggregate(function)?, input))
    }

    fn rows(&mut self, rows: &RecordBatch) -> Result<Vec<Vec<ExprAt>>> {
        let row = |row| {
            let cell = |column| self.expr(&lit(ScalarValue::try_from_array(column, row)?));
            rows.columns().iter().map(AsRef::as_ref).map(cell).collect()
        };
        (0..rows.num_rows()).map(row).collect()
    }

    fn window(&mut self, call: &WindowCall) -> Result<Window> {
        Ok(match call {
            WindowCall::RowNumber => Window::RowNumber,
            WindowCall::Rank => Window::Rank,
            WindowCall::DenseRank => Window::DenseRank,
            &WindowCall::Shift { ref value, offset, ref default } => Window::Shift {
                value: self.expr(value)?,
                offset,
                default: self.expr(&lit(default.clone()))?,
            },
            WindowCall::Total(function) => Window::Total(self.aggregate(function)?),
            &WindowCall::Framed { ref value, frame, reduction } => {
                Window::Framed { value: self.expr(value)?, frame, reduction }
            }
            WindowCall::Other { call, ignores_nulls } => {
                let mut node = serialize_physical_window_expr(call, self.codec, self.converter)?;
                node.ignore_nulls = *ignores_nulls;
                Window::Other(push(&mut self.message.windows, node))
            }
        })
    }
}
