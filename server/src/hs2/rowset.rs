//! Results as HiveServer2 sends them: `TTableSchema`, and `TRowSet` by column or by row.

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use bytes::{Buf, BufMut};
use skep_expr::Options;
use skep_expr::print::{self, Printer};
use skep_model::{Column, HiveType, Result};

use super::Version;
use super::thrift::{Struct, Value, put_bytes, put_field, wire_type};

/// The `TTypeId` of a type. Clients fail on ids from after their time, so those become STRING.
fn type_id(ty: &HiveType, version: Version) -> i32 {
    const STRING: i32 = 7;
    match ty {
        HiveType::Void | HiveType::Date | HiveType::Varchar(_) if version < Version::VARCHAR => {
            STRING
        }
        HiveType::Char(_) if version < Version::CHAR => STRING,
        HiveType::IntervalYearMonth | HiveType::IntervalDayTime if version < Version::INTERVALS => {
            STRING
        }
        HiveType::TimestampLocalTz if version < Version::LOCAL_TIME_ZONE => STRING,
        HiveType::Boolean => 0,
        HiveType::TinyInt => 1,
        HiveType::SmallInt => 2,
        HiveType::Int => 3,
        HiveType::BigInt => 4,
        HiveType::Float => 5,
        HiveType::Double => 6,
        HiveType::String => STRING,
        HiveType::Timestamp => 8,
        HiveType::Binary => 9,
        HiveType::Array(_) => 10,
        HiveType::Map(..) => 11,
        HiveType::Struct(_) => 12,
        HiveType::Union(_) => 13,
        HiveType::Decimal(..) => 15,
        HiveType::Void => 16,
        HiveType::Date => 17,
        HiveType::Varchar(_) => 18,
        HiveType::Char(_) => 19,
        HiveType::IntervalYearMonth => 20,
        HiveType::IntervalDayTime => 21,
        HiveType::TimestampLocalTz => 22,
    }
}

pub fn schema(columns: &[Column], version: Version) -> Struct {
    let describe = |(column, position): (&Column, i32)| {
        let sizes = match column.ty {
            HiveType::Decimal(precision, scale) => {
                vec![("precision", precision.into()), ("scale", scale.into())]
            }
            HiveType::Varchar(length) | HiveType::Char(length) => {
                vec![("characterMaximumLength", length as i32)]
            }
            _ => Vec::new(),
        };
        let qualifiers = (!sizes.is_empty()).then(|| {
            let entry = |(name, size): (&str, i32)| (name.into(), Struct::of(1, size).into());
            let entries = sizes.into_iter().map(entry).collect();
            Struct::of(1, Value::Map(wire_type::BYTES, wire_type::STRUCT, entries))
        });
        // Hive describes even a nested type as a primitive entry, and its clients rely on that.
        let primitive = Struct::of(1, type_id(&column.ty, version)).with_optional(2, qualifiers);
        Struct::of(1, column.name.as_str())
            .with(2, Struct::of(1, Value::structs([Struct::of(1, primitive)])))
            .with(3, position)
            .with_optional(4, column.comment.as_deref())
    };
    Struct::of(1, Value::structs(columns.iter().zip(1..).map(describe)))
}

/// One `TRowSet`, filled a batch at a time.
pub struct RowSet<'a> {
    columns: Vec<ColumnBuffer<'a>>,
    rows: usize,
}

struct ColumnBuffer<'a> {
    ty: &'a HiveType,
    values: Vec<u8>,
    /// A bit for each row, from the lowest bit of the first byte.
    nulls: Vec<u8>,
}

impl<'a> RowSet<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        let buffer = |column: &'a Column| ColumnBuffer {
            ty: &column.ty,
            values: Vec::new(),
            nulls: Vec::new(),
        };
        Self { columns: columns.iter().map(buffer).collect(), rows: 0 }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.values.len()).sum()
    }

    pub fn push(&mut self, batch: &RecordBatch, options: &Options) -> Result<()> {
        for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
            column.push_values(array, options)?;
            column.nulls.resize((self.rows + array.len()).div_ceil(8), 0);
            if let Some(nulls) = array.logical_nulls() {
                for row in (!nulls.inner()).set_indices().map(|row| self.rows + row) {
                    column.nulls[row / 8] |= 1 << (row % 8);
                }
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    pub fn finish(self, first_row: usize, version: Version) -> Struct {
        let (count, set) = (self.rows, Struct::of(1, first_row as i64));
        if version < Version::COLUMNS {
            return set.with(2, self.by_row());
        }
        let column = |column: ColumnBuffer| {
            let (field, element, _) = column.encoding();
            let field = if *column.ty == HiveType::Binary { 8 } else { field };
            let values = Value::Packed { element, count, bytes: column.values };
            Struct::of(field, Struct::of(1, values).with(2, column.nulls))
        };
        set.with(2, Value::structs([]))
            .with(3, Value::structs(self.columns.into_iter().map(column)))
    }

    /// A `TRow` is a list of unions, each around a struct that holds the value, or is empty.
    fn by_row(&self) -> Value {
        let mut unread: Vec<_> = self.columns.iter().map(|column| &column.values[..]).collect();
        let mut bytes = Vec::new();
        for row in 0..self.rows {
            put_field(&mut bytes, wire_type::LIST, 1);
            bytes.put_u8(wire_type::STRUCT);
            bytes.put_u32(self.columns.len() as u32);
            for (column, unread) in self.columns.iter().zip(&mut unread) {
                let (field, element, width) = column.encoding();
                let width = width.unwrap_or_else(|| 4 + { *unread }.get_u32() as usize);
                put_field(&mut bytes, wire_type::STRUCT, field);
                if column.nulls[row / 8] >> (row % 8) & 1 == 0 {
                    put_field(&mut bytes, element, 1);
                    bytes.put_slice(&unread[..width]);
                }
                unread.advance(width);
                bytes.put_bytes(wire_type::STOP, 2);
            }
            bytes.put_u8(wire_type::STOP);
        }
        Value::Packed { element: wire_type::STRUCT, count: self.rows, bytes }
    }
}

impl ColumnBuffer<'_> {
    /// The field of `TColumnValue` that the values go in, their type, and their width if fixed.
    fn encoding(&self) -> (i16, u8, Option<usize>) {
        match self.ty {
            HiveType::Boolean => (1, wire_type::BOOL, Some(1)),
            HiveType::TinyInt => (2, wire_type::I8, Some(1)),
            HiveType::SmallInt => (3, wire_type::I16, Some(2)),
            HiveType::Int => (4, wire_type::I32, Some(4)),
            HiveType::BigInt => (5, wire_type::I64, Some(8)),
            HiveType::Float | HiveType::Double => (6, wire_type::DOUBLE, Some(8)),
            _ => (7, wire_type::BYTES, None),
        }
    }

    fn push_values(&mut self, array: &dyn Array, options: &Options) -> Result<()> {
        let out = &mut self.values;
        match self.ty {
            HiveType::Boolean => out.extend(array.as_boolean().values().iter().map(u8::from)),
            HiveType::TinyInt => fixed::<Int8Type, _>(array, out, i8::to_be_bytes),
            HiveType::SmallInt => fixed::<Int16Type, _>(array, out, i16::to_be_bytes),
            HiveType::Int => fixed::<Int32Type, _>(array, out, i32::to_be_bytes),
            HiveType::BigInt => fixed::<Int64Type, _>(array, out, i64::to_be_bytes),
            HiveType::Double => fixed::<Float64Type, _>(array, out, f64::to_be_bytes),
            HiveType::Float => {
                // Hive widens a float by way of its digits, so that 1.1 stays 1.1.
                let mut digits = String::new();
                fixed::<Float32Type, _>(array, out, |value| {
                    digits.clear();
                    print::float(value, &mut digits);
                    digits.parse().unwrap_or(f64::from(value)).to_be_bytes()
                });
            }
            HiveType::Binary => {
                let values = array.as_binary::<i32>();
                values.iter().for_each(|value| put_bytes(out, value.unwrap_or_default()));
            }
            ty => {
                let printer = Printer::new(array, ty, options)?;
                for row in 0..array.len() {
                    out.put_u32(0);
                    let start = out.len();
                    printer.write(row, out);
                    let length = (out.len() - start) as u32;
                    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
                }
            }
        }
        Ok(())
    }
}

fn fixed<T: ArrowPrimitiveType, const N: usize>(
    array: &dyn Array,
    out: &mut Vec<u8>,
    encode: impl FnMut(T::Native) -> [u8; N],
) {
    out.extend(array.as_primitive::<T>().values().iter().copied().flat_map(encode));
}
