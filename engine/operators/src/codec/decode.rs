//! From a message to its operator.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion_proto::physical_plan::from_proto::parse_physical_window_expr;
use datafusion_proto::physical_plan::{PhysicalPlanDecodeContext, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use prost::Message as _;

use super::{Aggregate, Columns, ExprAt, Input, Message, Node, SchemaAt, SortKey, Window};
use crate::exec::{Plan, partition_count};
use crate::{
    CallInput, GroupCall, GroupSpec, JoinSpec, ScanSource, SortSpec, WindowCall, WindowSpec,
};

/// Makes a source from the text that was given to [`ScanSource::with_layout`].
pub type OpenFormat<'a> = &'a dyn Fn(&str) -> Result<ScanSource>;

pub fn decode(
    bytes: &[u8],
    inputs: &[Plan],
    context: &PhysicalPlanDecodeContext,
    converter: &dyn PhysicalProtoConverterExtension,
    open: OpenFormat,
) -> Result<Plan> {
    let message = Message::decode(bytes).map_err(malformed)?;
    let node = serde_json::from_str(&message.node).map_err(malformed)?;
    Decoder { message, inputs, context, converter, open }.node(node)
}

fn malformed(cause: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a malformed operator: {cause}")
}

fn item<T>(list: &[T], at: usize) -> Result<&T> {
    list.get(at).ok_or_else(|| malformed("a part is missing"))
}

struct Decoder<'a> {
    message: Message,
    inputs: &'a [Plan],
    context: &'a PhysicalPlanDecodeContext<'a>,
    converter: &'a dyn PhysicalProtoConverterExtension,
    open: OpenFormat<'a>,
}

impl Decoder<'_> {
    fn expr(&self, at: ExprAt, schema: &Schema) -> Result<PhysicalExprRef> {
        self.converter.proto_to_physical_expr(item(&self.message.exprs, at)?, schema, self.context)
    }

    fn exprs(&self, all: &[ExprAt], schema: &Schema) -> Result<Vec<PhysicalExprRef>> {
        all.iter().map(|&at| self.expr(at, schema)).collect()
    }

    fn constant(&self, at: ExprAt) -> Result<ScalarValue> {
        let expr = self.expr(at, &Schema::empty())?;
        let literal = expr.downcast_ref::<Literal>().ok_or_else(|| malformed("not a constant"))?;
        Ok(literal.value().clone())
    }

    fn schema(&self, at: SchemaAt) -> Result<SchemaRef> {
        Ok(Arc::new(item(&self.message.schemas, at)?.try_into()?))
    }

    fn sort_keys(&self, keys: Vec<SortKey>, schema: &Schema) -> Result<Vec<PhysicalSortExpr>> {
        let key = |SortKey { value, descending, nulls_first }| {
            Ok(PhysicalSortExpr::new(
                self.expr(value, schema)?,
                SortOptions { descending, nulls_first },
            ))
        };
        keys.into_iter().map(key).collect()
    }

    fn node(&self, node: Node) -> Result<Plan> {
        let input = || item(self.inputs, 0).cloned();
        let over =
            &self.inputs.first().map_or_else(|| Schema::empty().into(), |plan| plan.schema());
        Ok(match node {
            Node::Scan { layout, store, kept, filters, limit } => {
                let source = (self.open)(&layout)?.with_layout(layout);
                let filters = self.exprs(&filters, source.schema())?;
                let files = self.message.files.iter().map(TryInto::try_into);
                let config = FileScanConfigBuilder::new(
                    ObjectStoreUrl::parse(store)?,
                    Arc::new(source.refined(&kept, filters)),
                )
                .with_file_groups(files.collect::<Result<_>>()?)
                .with_limit(limit);
                DataSourceExec::from_data_source(config.build())
            }
            Node::Filter { condition, kept } => {
                crate::filter(input()?, self.expr(condition, over)?, kept)?
            }
            Node::Project { lists, schema } => {
                let lists = lists.iter().map(|list| self.exprs(list, over));
                crate::project(input()?, lists.collect::<Result<_>>()?, self.schema(schema)?)
            }
            Node::Union { schema, partitions } => {
                crate::union(self.inputs.to_vec(), self.schema(schema)?, partitions)
            }
            Node::Join { kind, keys: [build_keys, probe_keys], nulls_equal, residual, output } => {
                let (probe, (outputs, schema)) = (item(self.inputs, 1)?, self.columns(output)?);
                let residual = residual.map(|(condition, columns)| -> Result<_> {
                    let (sources, schema) = self.columns(columns)?;
                    Ok(JoinFilter::new(self.expr(condition, &schema)?, sources, schema))
                });
                let spec = JoinSpec {
                    kind: protobuf::JoinType::try_from(kind).map_err(malformed)?.into(),
                    build_keys: self.exprs(&build_keys, over)?,
                    probe_keys: self.exprs(&probe_keys, &probe.schema())?,
                    nulls_equal,
                    residual: residual.transpose()?,
                    outputs,
                    schema,
                    key_filters: vec![],
                    is_partitioned: true,
                };
                crate::join(input()?, Arc::clone(probe), spec)
            }
            Node::Group { keys, calls, gives_states, certain_groups } => {
                let calls = calls.into_iter().map(|call| self.group_call(call, over));
                let spec = GroupSpec {
                    calls: calls.collect::<Result<_>>()?,
                    certain_groups: self.rows(&certain_groups, over.project(&keys)?)?,
                    keys,
                    gives_states,
                    is_partitioned: true,
                    has_unique_keys: false,
                };
                crate::group(input()?, spec, partition_count(&input()?))?
            }
            Node::Sort { keys, grouped, compacts } => {
                let keys = LexOrdering::new(self.sort_keys(keys, over)?);
                let keys = keys.ok_or_else(|| malformed("a sort has no keys"))?;
                crate::sort(input()?, SortSpec { keys, grouped, compacts })
            }
            Node::Top { partition_by, order_by, count } => {
                let (partition_by, order_by) =
                    (self.exprs(&partition_by, over)?, self.sort_keys(order_by, over)?);
                crate::top_candidates(input()?, partition_by, order_by, count)
            }
            Node::Window { partition_by, order_by, calls, schema } => {
                let spec = WindowSpec {
                    partition_by: self.exprs(&partition_by, over)?,
                    order_by: self.exprs(&order_by, over)?,
                    calls: calls
                        .into_iter()
                        .map(|call| self.window(call, over))
                        .collect::<Result<_>>()?,
                };
                crate::window(input()?, spec, self.schema(schema)?)
            }
        })
    }

    fn columns(
        &self,
        Columns { sources, schema }: Columns,
    ) -> Result<(Vec<ColumnIndex>, SchemaRef)> {
        let source = |(side, index)| {
            Ok(ColumnIndex {
                index,
                side: protobuf::JoinSide::try_from(side).map_err(malformed)?.into(),
            })
        };
        Ok((sources.into_iter().map(source).collect::<Result<_>>()?, self.schema(schema)?))
    }

    fn aggregate(&self, call: Aggregate, over: &SchemaRef) -> Result<Arc<AggregateFunctionExpr>> {
        let function = self.context.codec().try_decode_udaf(&call.function, &call.definition)?;
        let function = AggregateExprBuilder::new(function, self.exprs(&call.args, over)?)
            .schema(Arc::clone(over))
            .alias(call.name)
            .with_distinct(call.distinct)
            .with_ignore_nulls(call.ignores_nulls);
        Ok(Arc::new(function.build()?))
    }

    fn group_call(&self, (call, input): (Aggregate, Input), over: &SchemaRef) -> Result<GroupCall> {
        Ok(match input {
            Input::Values { filter } => {
                let function = self.aggregate(call, over)?;
                let filter = filter.map(|at| self.expr(at, over)).transpose()?;
                GroupCall {
                    input: CallInput::Values { args: function.expressions(), filter },
                    function,
                }
            }
            Input::States(columns, over) => {
                let over = self.schema(over)?;
                GroupCall {
                    function: self.aggregate(call, &over)?,
                    input: CallInput::States(columns, over),
                }
            }
        })
    }

    fn rows(&self, rows: &[Vec<ExprAt>], schema: Schema) -> Result<Option<RecordBatch>> {
        if rows.is_empty() {
            return Ok(None);
        }
        let column = |at| {
            let cells = rows.iter().map(|row| self.constant(*item(row, at)?));
            ScalarValue::iter_to_array(cells.collect::<Result<Vec<_>>>()?)
        };
        let columns = (0..schema.fields().len()).map(column).collect::<Result<_>>()?;
        Ok(Some(RecordBatch::try_new(schema.into(), columns)?))
    }

    fn window(&self, call: Window, over: &SchemaRef) -> Result<WindowCall> {
        Ok(match call {
            Window::RowNumber => WindowCall::RowNumber,
            Window::Rank => WindowCall::Rank,
            Window::DenseRank => WindowCall::DenseRank,
            Window::Shift { value, offset, default } => WindowCall::Shift {
                value: self.expr(value, over)?,
                offset,
                default: self.constant(default)?,
            },
            Window::Total(call) => WindowCall::Total(self.aggregate(call, over)?),
            Window::Framed { value, frame, reduction } => {
                WindowCall::Framed { value: self.expr(value, over)?, frame, reduction }
            }
            Window::Other(at) => {
                let node = item(&self.message.windows, at)?;
                let call = parse_physical_window_expr(node, self.context, over, self.converter)?;
                WindowCall::Other { call, ignores_nulls: node.ignore_nulls }
            }
        })
    }
}
