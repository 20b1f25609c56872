//! Fits an aggregate of ours to DataFusion's traits, for groups, single results and windows.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;
use skep_expr::Typed;
use skep_model::{HiveType, list_field};

use super::collector::{Collector, Finish};
use super::summary::Summaries;

/// An aggregate of one value, whose NULLs are skipped, and any number of constants. Each is listed
/// with `inventory::submit!`, so that a plan from another process finds it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Udaf {
    pub name: &'static str,
    pub method: Method,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Method {
    /// Keeps a small summary of each group.
    Summarize(fn(Setup) -> Box<dyn Summaries>),
    /// Keeps all of each group's values.
    Collect(Finish),
}

/// What a call was bound with.
#[derive(Clone, Debug)]
pub(super) struct Setup {
    pub input: DataType,
    pub result: DataType,
    /// The arguments after the first.
    pub constants: Vec<ScalarValue>,
}

impl Udaf {
    /// `constants` must be literals.
    pub fn call(
        self,
        value: Typed,
        constants: impl IntoIterator<Item = Typed>,
        distinct: bool,
        ty: HiveType,
    ) -> Typed {
        debug_assert!(restore_aggregate(self.name, DataType::Null).is_some(), "it is not listed");
        let args = std::iter::once(value).chain(constants).map(|arg| arg.expr).collect();
        aggregate_node(self.function(ty.to_arrow()), args, distinct, ty)
    }

    fn function(self, result: DataType) -> Arc<AggregateUDF> {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(Instance { udaf: self, result, signature }.into())
    }
}

inventory::collect!(Udaf);

/// What [`restore_aggregate`] needs beside the name, unless `function` is DataFusion's.
pub fn aggregate_result(function: &AggregateUDF) -> Option<&DataType> {
    function.inner().downcast_ref::<Instance>().map(|instance| &instance.result)
}

pub fn restore_aggregate(name: &str, result: DataType) -> Option<Arc<AggregateUDF>> {
    inventory::iter::<Udaf>
        .into_iter()
        .find(|udaf| udaf.name == name)
        .map(|udaf| udaf.function(result))
}

pub(super) fn aggregate_node(
    function: Arc<AggregateUDF>,
    args: Vec<Expr>,
    distinct: bool,
    ty: HiveType,
) -> Typed {
    let call = AggregateFunction::new_udf(function, args, distinct, None, vec![], None);
    Typed::new(Expr::AggregateFunction(call), ty)
}

#[derive(Debug)]
struct Instance {
    udaf: Udaf,
    result: DataType,
    signature: Signature,
}

impl PartialEq for Instance {
    fn eq(&self, other: &Self) -> bool {
        self.udaf.name == other.udaf.name && self.result == other.result
    }
}

impl Eq for Instance {}

impl Hash for Instance {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.udaf.name.hash(state);
    }
}

impl Instance {
    fn setup(&self, args: &AccumulatorArgs) -> Setup {
        let constants = args.exprs[1..].iter().filter_map(|arg| arg.downcast_ref::<Literal>());
        Setup {
            input: args.expr_fields[0].data_type().clone(),
            result: self.result.clone(),
            constants: constants.map(|literal| literal.value().clone()).collect(),
        }
    }

    fn summaries(&self, args: &AccumulatorArgs) -> Option<Box<dyn Summaries>> {
        match self.udaf.method {
            Method::Summarize(start) if !args.is_distinct => Some(start(self.setup(args))),
            _ => None,
        }
    }

    fn collector(&self, args: &AccumulatorArgs) -> Collector {
        Collector::new(self.udaf.method, self.setup(args), args.is_distinct)
    }
}

impl AggregateUDFImpl for Instance {
    fn name(&self) -> &str {
        self.udaf.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let state = match self.udaf.method {
            Method::Summarize(_) if !args.is_distinct => DataType::LargeBinary,
            _ => DataType::List(list_field(args.input_fields[0].data_type().clone())),
        };
        Ok(vec![Arc::new(Field::new(format!("{}[state]", args.name), state, true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match self.summaries(&args) {
            Some(summaries) => summaries,
            None => Box::new(self.collector(&args)),
        })
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match self.summaries(&args) {
            Some(summaries) => summaries.single(false),
            None => Box::new(self.collector(&args)),
        })
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match self.summaries(&args) {
            Some(summaries) => summaries.single(true),
            None => Box::new(Recomputed { empty: self.collector(&args), frame: VecDeque::new() }),
        })
    }

    /// The result for an empty frame.
    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        Ok(match data_type {
            DataType::List(element) if self.udaf.name == super::COLLECT.name => {
                ScalarValue::List(ScalarValue::new_list_nullable(&[], element.data_type()))
            }
            _ => ScalarValue::try_from(data_type)?,
        })
    }
}

/// Collects a sliding frame anew for each row.
struct Recomputed {
    empty: Collector,
    frame: VecDeque<ArrayRef>,
}

impl fmt::Debug for Recomputed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recomputed")
    }
}

impl Accumulator for Recomputed {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.frame.push_back(values[0].clone());
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut leaving = values[0].len();
        while let Some(first) = self.frame.pop_front() {
            if first.len() > leaving {
                self.frame.push_front(first.slice(leaving, first.len() - leaving));
                break;
            }
            leaving -= first.len();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let parts: Vec<_> = self.frame.iter().map(AsRef::as_ref).collect();
        let frame = if parts.is_empty() {
            new_empty_array(self.empty.input_type())
        } else {
            concat(&parts)?
        };
        let mut collector = self.empty.emptied();
        Accumulator::update_batch(&mut collector, std::slice::from_ref(&frame))?;
        self.frame = [frame].into();
        Accumulator::evaluate(&mut collector)
    }

    fn size(&self) -> usize {
        self.frame.iter().map(|part| part.get_array_memory_size()).sum()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a sliding frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
