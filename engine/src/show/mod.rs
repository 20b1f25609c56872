//! SHOW and DESCRIBE.

use datafusion::arrow::array::RecordBatch;
use skep_model::{Column, Result, bail};
use skep_syntax::ast::Show;

use crate::context::Context;

pub(crate) async fn run(_: &Context, _: &Show) -> Result<(Vec<Column>, RecordBatch)> {
    bail!(Unsupported, "SHOW")
}

pub(crate) fn columns(_: &Show) -> Vec<Column> {
    Vec::new()
}
