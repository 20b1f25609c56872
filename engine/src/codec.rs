//! Plans as bytes: functions go by name, and a scan by all that decides how its files are read.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err, not_impl_datafusion_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::ArrowType;
use prost::Message;
use skep_expr::Udf;
use skep_operators::{Plan, codec};

use crate::Engine;
use crate::scan::Layout;

pub(crate) struct PlanCodec(pub Engine);

impl PlanCodec {
    /// The plan as another process would get it.
    pub fn round_trip(&self, plan: Plan, context: &TaskContext) -> Result<Plan> {
        let bytes = physical_plan_to_bytes_with_extension_codec(plan, self)?;
        physical_plan_from_bytes_with_extension_codec(&bytes, context, self)
    }
}

impl fmt::Debug for PlanCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PlanCodec")
    }
}

fn write_type(ty: &DataType, out: &mut Vec<u8>) -> Result<()> {
    out.extend(ArrowType::try_from(ty)?.encode_to_vec());
    Ok(())
}

fn read_type(bytes: &[u8]) -> Result<DataType> {
    let ty = ArrowType::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
    Ok((&ty).try_into()?)
}

fn known<T>(function: Option<T>, name: &str) -> Result<T> {
    function.ok_or_else(|| not_impl_datafusion_err!("this build has no function {name}"))
}

impl PhysicalExtensionCodec for PlanCodec {
    fn try_encode(
        &self,
        plan: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        out.extend(codec::encode(&plan, self, converter)?);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let open = |layout: &str| Ok(Layout::parse(layout)?.source(&self.0)?.1);
        codec::decode(
            bytes,
            inputs,
            &PhysicalPlanDecodeContext::new(context, self),
            converter,
            &open,
        )
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        let Some((traits, result)) = Udf::describe(function) else {
            return not_impl_err!("{} has no cluster form", function.name());
        };
        out.push(traits);
        write_type(result, out)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let (&traits, result) = known(bytes.split_first(), name)?;
        known(Udf::restore(name, traits, read_type(result)?), name)
    }

    /// DataFusion's own need no more than their name.
    fn try_encode_udaf(&self, function: &AggregateUDF, out: &mut Vec<u8>) -> Result<()> {
        skep_functions::aggregate_result(function).map_or(Ok(()), |result| write_type(result, out))
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        let function = match bytes {
            [] => all_default_aggregate_functions().into_iter().find(|f| f.name() == name),
            result => skep_functions::restore_aggregate(name, read_type(result)?),
        };
        known(function, name)
    }

    fn try_decode_udwf(&self, name: &str, _: &[u8]) -> Result<Arc<WindowUDF>> {
        known(all_default_window_functions().into_iter().find(|f| f.name() == name), name)
    }
}
