//! Writes rows as JSON objects.

use arrow::array::RecordBatch;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use skep_expr::print;
use skep_model::HiveType;

use super::Json;
use crate::arrays::utf8;
use crate::serdes::EndOfRecord;
use crate::values::{Value, Values};

#[inline]
fn quote(text: &str, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Writes `items` between two brackets, with commas.
#[inline]
fn enclose<T>(
    [open, close]: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(*open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(*close);
}

impl Json {
    pub(super) fn write_rows(&self, batch: &RecordBatch, out: &mut Vec<u8>, end: EndOfRecord) {
        let columns = &self.settings.columns;
        let keys = columns.iter().map(|it| format!("{}:", serde_json::Value::from(&*it.name)));
        let columns: Vec<_> = keys.zip(Values::of_batch(batch, columns)).collect();
        for row in 0..batch.num_rows() {
            enclose(b"{}", &columns, out, |(key, values), out| {
                out.extend_from_slice(key.as_bytes());
                self.write(values, row, out);
            });
            end(out);
        }
    }

    fn write(&self, values: &Values, row: usize, out: &mut Vec<u8>) {
        match (values.get(row), values.ty) {
            (Value::Null, _) => out.extend(b"null"),
            (Value::Decimal(digits, scale), _) => print::decimal_trimmed(digits, scale, out),
            (Value::Boolean(_) | Value::Integer(_), ty) => {
                self.text.print(values.get(row), ty, out)
            }
            (Value::Float(value), _) if value.is_finite() => print::float(value, out),
            (Value::Double(value), _) if value.is_finite() => print::double(value, out),
            (Value::Text(text), HiveType::Char(length)) => {
                quote(&format!("{text:0$}", *length as usize), out);
            }
            (Value::Text(text), _) => quote(text, out),
            (Value::Binary(bytes), _) if self.is_base64 => quote(&STANDARD.encode(bytes), out),
            (Value::Binary(bytes), _) => quote(&utf8(bytes), out),
            (Value::List(elements, rows), _) => {
                enclose(b"[]", rows, out, |row, out| self.write(elements, row, out));
            }
            (Value::Map([keys, values], rows), _) => enclose(b"{}", rows, out, |row, out| {
                let start = out.len();
                self.write(keys, row, out);
                if out[start] != b'"' {
                    let key = out.split_off(start);
                    quote(&utf8(&key), out);
                }
                out.push(b':');
                self.write(values, row, out);
            }),
            (Value::Struct(fields), HiveType::Struct(types)) => {
                enclose(b"{}", fields.iter().zip(types), out, |(field, (name, _)), out| {
                    quote(name, out);
                    out.push(b':');
                    self.write(field, row, out);
                });
            }
            (Value::Union(tag, choice), _) => {
                out.extend(format!("{{\"{tag}\":").bytes());
                self.write(choice, row, out);
                out.push(b'}');
            }
            (value, ty) => {
                out.push(b'"');
                self.text.print(value, ty, out);
                out.push(b'"');
            }
        }
    }
}
