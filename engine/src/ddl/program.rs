//! A function that is bound to a program.
//!
//! The program is started once for each batch, so it need not flush its output. It reads a line of
//! tab-separated arguments for each row, and writes a line with each result. NULL is `\N`, and a
//! tab, a line break or a backslash within a value has a backslash escape.

use std::hash::{Hash, Hasher};

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use skep_formats::{RowCodec, class};
use skep_model::{Column, HiveType, Result, bail, error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::context::Context;
use crate::{Monitor, transform};

/// The most that a program may write for one batch.
const MAX_OUTPUT_BYTES: u64 = 1 << 30;

const LINE_FORMAT: [(&str, &str); 3] =
    [("field.delim", "\t"), ("escape.delim", "\\"), ("serialization.escape.crlf", "true")];

pub(super) struct Program {
    name: String,
    arguments: Vec<String>,
    parameters: Vec<Column>,
    returns: DataType,
    signature: Signature,
    input: RowCodec,
    output: RowCodec,
    time_zone: String,
    monitor: Monitor,
}

impl Program {
    pub fn new(
        context: &Context,
        name: &str,
        command: &str,
        parameters: &[Column],
        returns: &HiveType,
    ) -> Result<Self> {
        let properties = LINE_FORMAT.map(|(key, value)| (key.into(), value.into())).into();
        let codec = |columns: &[Column]| {
            RowCodec::new(class::LAZY_SIMPLE_SERDE, &properties, columns, &context.query)
        };
        Ok(Self {
            name: name.into(),
            arguments: transform::split_arguments(command),
            parameters: parameters.to_vec(),
            returns: returns.to_arrow(),
            signature: Signature::exact(
                parameters.iter().map(|p| p.ty.to_arrow()).collect(),
                Volatility::Stable,
            ),
            input: codec(parameters)?,
            output: codec(&[Column::new("result", returns.clone())])?,
            time_zone: context.query.time_zone.clone(),
            monitor: context.monitor.clone(),
        })
    }

    /// Any user may call the function, so the program gets none of the session's files or settings.
    async fn run(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let mut lines = Vec::new();
        self.input.encode(rows, &mut lines)?;
        replace_escapes(&mut lines, b'\t', b't');
        let Some((program, arguments)) = self.arguments.split_first() else {
            bail!(Invalid, "USING names no program")
        };
        let child = transform::clean_command(program, &self.time_zone)
            .args(arguments)
            .current_dir("/")
            .spawn();
        let mut child =
            child.map_err(|cause| error!(NotFound, "cannot start '{program}': {cause}"))?;
        let (mut stdin, stdout, stderr) = transform::pipes(&mut child)?;

        // A program that stops reading early is found out by its status or its count of lines.
        let feed = async move { Ok(stdin.write_all(&lines).await.is_ok()) };
        let read = async move {
            let mut answer = Vec::new();
            if stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut answer).await? as u64
                == MAX_OUTPUT_BYTES
            {
                bail!(Limit, "the program wrote {MAX_OUTPUT_BYTES} bytes for one batch");
            }
            Ok(answer)
        };
        let (_, mut answer, errors) = tokio::try_join!(feed, read, transform::tail(stderr))?;
        let status = child.wait().await?;
        if !status.success() {
            bail!(Data, "the program failed ({status}): {errors}");
        }
        replace_escapes(&mut answer, b't', b'\t');
        let results = self.output.decode(&answer)?;
        if results.num_rows() != rows.num_rows() {
            bail!(
                Data,
                "the program wrote {} lines for {} rows",
                results.num_rows(),
                rows.num_rows()
            );
        }
        Ok(results.column(0).clone())
    }
}

/// The SerDe escapes a tab as a backslash and a tab, at which a program would split the line.
fn replace_escapes(text: &mut [u8], from: u8, to: u8) {
    let mut is_escaped = false;
    for byte in text {
        if is_escaped && *byte == from {
            *byte = to;
        }
        is_escaped = !is_escaped && *byte == b'\\';
    }
}

impl ScalarUDFImpl for Program {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let arrays = call.args.into_iter().map(|arg| arg.into_array(call.number_rows));
        let options = RecordBatchOptions::new().with_row_count(Some(call.number_rows));
        let schema = Column::schema(&self.parameters);
        let rows = RecordBatch::try_new_with_options(
            schema,
            arrays.collect::<PlanResult<_>>()?,
            &options,
        )?;
        let run = self.monitor.unless_stopped(None, self.run(&rows));
        let results =
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(run));
        Ok(ColumnarValue::Array(results.map_err(|error| error.context(&self.name))?))
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Program").field(&self.arguments).finish()
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        (&self.arguments, &self.parameters, &self.returns)
            == (&other.arguments, &other.parameters, &other.returns)
    }
}

impl Eq for Program {}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.arguments.hash(state);
    }
}
