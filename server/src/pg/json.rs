//! Nested values as strict JSON.
//!
//! Hive's own text is not that: it leaves map keys, NaN and binary values unquoted, and a client
//! that parses a `json` column would fail on it.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int8Type;
use skep_expr::Options;
use skep_expr::print::Printer;
use skep_model::{HiveType, Result};

pub struct JsonPrinter<'a> {
    array: &'a dyn Array,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Null,
    /// A boolean or a number.
    Bare(Printer<'a>),
    Quoted(Printer<'a>),
    Array(&'a [i32], Box<JsonPrinter<'a>>),
    Map(&'a [i32], Printer<'a>, Box<JsonPrinter<'a>>),
    Struct(Vec<(&'a str, JsonPrinter<'a>)>),
    Union(&'a [i8], Vec<JsonPrinter<'a>>),
}

impl<'a> JsonPrinter<'a> {
    pub fn new(array: &'a dyn Array, ty: &'a HiveType, options: &'a Options) -> Result<Self> {
        let child = |array: &'a dyn Array, ty| Self::new(array, ty, options);
        let shape = match ty {
            HiveType::Void => Shape::Null,
            HiveType::Array(element) => {
                let list = array.as_list::<i32>();
                Shape::Array(list.value_offsets(), child(list.values(), element)?.into())
            }
            HiveType::Map(key, value) => {
                let map = array.as_map();
                let keys = Printer::new(map.keys(), key, options)?;
                Shape::Map(map.value_offsets(), keys, child(map.values(), value)?.into())
            }
            HiveType::Struct(fields) => Shape::Struct(
                (fields.iter().zip(array.as_struct().columns()))
                    .map(|((name, ty), column)| Ok((name.as_str(), child(column, ty)?)))
                    .collect::<Result<_>>()?,
            ),
            HiveType::Union(choices) => {
                let columns = array.as_struct().columns();
                let choices = choices.iter().zip(&columns[1..]);
                Shape::Union(
                    columns[0].as_primitive::<Int8Type>().values(),
                    choices.map(|(ty, column)| child(column, ty)).collect::<Result<_>>()?,
                )
            }
            _ if ty.is_numeric() || *ty == HiveType::Boolean => {
                Shape::Bare(Printer::new(array, ty, options)?)
            }
            _ => Shape::Quoted(Printer::new(array, ty, options)?),
        };
        Ok(Self { array, shape })
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>, scratch: &mut String) {
        let within = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.shape {
            Shape::Null => out.extend(b"null"),
            _ if self.array.is_null(row) => out.extend(b"null"),
            Shape::Bare(printer) => {
                scratch.clear();
                printer.write_json(row, scratch);
                match scratch.as_str() {
                    special @ ("NaN" | "Infinity" | "-Infinity") => quote(special, out),
                    text => out.extend(text.as_bytes()),
                }
            }
            Shape::Quoted(printer) => quote(print(printer, row, scratch), out),
            Shape::Array(offsets, elements) => {
                enclose(b"[]", within(offsets), out, |i, out| elements.write(i, out, scratch));
            }
            Shape::Map(offsets, keys, values) => enclose(b"{}", within(offsets), out, |i, out| {
                key(print(keys, i, scratch), out);
                values.write(i, out, scratch);
            }),
            Shape::Struct(fields) => enclose(b"{}", 0..fields.len(), out, |i, out| {
                key(fields[i].0, out);
                fields[i].1.write(row, out, scratch);
            }),
            Shape::Union(tags, choices) => enclose(b"{}", 0..1, out, |_, out| {
                key(&tags[row].to_string(), out);
                match choices.get(tags[row] as usize) {
                    Some(choice) => choice.write(row, out, scratch),
                    None => out.extend(b"null"),
                }
            }),
        }
    }
}

fn print<'s>(printer: &Printer, row: usize, scratch: &'s mut String) -> &'s str {
    scratch.clear();
    printer.write(row, scratch);
    scratch
}

fn quote(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}

fn key(text: &str, out: &mut Vec<u8>) {
    quote(text, out);
    out.push(b':');
}

fn enclose(
    [open, close]: &[u8; 2],
    items: Range<usize>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) {
    out.push(*open);
    for item in items.clone() {
        if item > items.start {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(*close);
}
