//! Runs calls written as text, such as `substr('abc', 2)`, for the tests.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::ident;
use datafusion::physical_expr::create_physical_expr;
use datafusion::physical_expr::execution_props::ExecutionProps;
use proptest::test_runner::{Config, RngSeed};
use skep_expr::{Options, Typed, cast, number_literal, print};
use skep_model::{HiveType, QueryContext, Result};

use crate::lookup;

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// The rows of a call that reads columns. Each column is NULL in the middle one.
const ROWS: usize = 3;

/// The printed result in each row. The first `columns` literals are read from columns instead.
pub(crate) fn evaluate(call: &str, columns: usize, ctx: &QueryContext) -> Result<Vec<String>> {
    let mut reader = Reader { rest: call, ctx, most_columns: columns, columns: Vec::new() };
    let call = reader.value()?;
    assert_eq!(reader.rest, "");
    let field = |(index, column): (usize, &ArrayRef)| {
        Field::new(format!("c{index}"), column.data_type().clone(), true)
    };
    let schema = Schema::new(reader.columns.iter().enumerate().map(field).collect::<Vec<_>>());
    let options = RecordBatchOptions::new().with_row_count(Some(ROWS));
    let batch = RecordBatch::try_new_with_options(Arc::new(schema), reader.columns, &options)?;
    printed(&call, &batch, ctx)
}

/// The result of `call` in each row of `batch`.
pub(crate) fn printed(
    call: &Typed,
    batch: &RecordBatch,
    ctx: &QueryContext,
) -> Result<Vec<String>> {
    let (schema, properties) = (DFSchema::try_from(batch.schema())?, ExecutionProps::new());
    let rows = batch.num_rows();
    let physical = create_physical_expr(&call.expr, &schema, &properties, &Default::default())?;
    let result = physical.evaluate(batch)?.into_array(rows)?;
    result.to_data().validate_full()?;
    assert_eq!((result.len(), result.data_type()), (rows, &call.ty.to_arrow()));
    let printed = print::array(&result, &call.ty, &Options::of(ctx)?)?;
    Ok(printed.iter().map(|text| text.unwrap_or("NULL").to_owned()).collect())
}

/// Text as a literal that [`evaluate`] reads.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

struct Reader<'a> {
    rest: &'a str,
    ctx: &'a QueryContext,
    most_columns: usize,
    columns: Vec<ArrayRef>,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn take_until(&mut self, stops: &[char]) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(stops).unwrap_or(self.rest.len()));
        taken
    }

    fn value(&mut self) -> Result<Typed> {
        if self.eat("'") {
            let text = self.text();
            return self.literal(Typed::string(text));
        }
        let word = self.take_until(&['(', ')', ',', ' ']);
        if !self.eat("(") {
            return self.literal(match word {
                "null" => Typed::null(HiveType::Void),
                "true" | "false" => Typed::boolean(word == "true"),
                number => match number.strip_prefix('-') {
                    Some(size) => {
                        skep_expr::negate(number_literal(&size.to_uppercase())?, self.ctx)?.folded()
                    }
                    None => number_literal(&number.to_uppercase())?,
                },
            });
        } else if word == "cast" {
            let value = self.value()?;
            assert!(self.eat(" as "));
            let mut name = self.take_until(&[')']).to_owned();
            if name.contains('(') && self.eat(")") {
                name.push(')');
            }
            assert!(self.eat(")"));
            return cast(value, &name.parse()?, self.ctx);
        }
        let mut args = Vec::new();
        while !self.eat(")") {
            assert!(args.is_empty() || self.eat(", "), "at {}", self.rest);
            args.push(self.value()?);
        }
        lookup(word).unwrap_or_else(|| panic!("no function {word}")).bind(args, self.ctx)
    }

    fn text(&mut self) -> String {
        let mut text = self.take_until(&['\'', '\\']).to_owned();
        while !self.eat("'") {
            text.push(match self.rest.as_bytes()[1] {
                b'n' => '\n',
                b't' => '\t',
                other => other.into(),
            });
            self.rest = &self.rest[2..];
            text.push_str(self.take_until(&['\'', '\\']));
        }
        text
    }

    fn literal(&mut self, literal: Typed) -> Result<Typed> {
        let Some(value) = literal.as_literal().filter(|_| self.columns.len() < self.most_columns)
        else {
            return Ok(literal);
        };
        let null = ScalarValue::try_new_null(&value.data_type())?;
        // A slice, so that a kernel that ignores an array's offset is caught.
        let column = ScalarValue::iter_to_array([&null, value, &null, value].map(Clone::clone))?;
        self.columns.push(column.slice(1, ROWS));
        Ok(Typed::new(ident(format!("c{}", self.columns.len() - 1)), literal.ty))
    }
}
