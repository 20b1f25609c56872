//! Seeded random rows, heavy in edge values, runs and NULLs.

use arrow::array::{Array, ArrayRef, Int8Array, RecordBatch};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use skep_expr::decimal::pow10;
use skep_expr::time::{NANOS_PER_DAY, days_from_civil};
use skep_model::{Column, HiveType};

use crate::arrays;

pub(super) struct Generator {
    random: StdRng,
    /// What strings are made of.
    pub alphabet: &'static [&'static str],
    /// Timestamps are multiples of this.
    pub tick: i128,
    /// Text cannot tell `[""]` from `[]`, nor `[NULL]` from NULL.
    pub is_for_text: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let alphabet = &[
            "a",
            "b",
            " ",
            "é",
            "日本",
            "😀",
            "\\N",
            "\u{1}",
            "\u{2}",
            "\n",
            "\r",
            "\"",
            "0123456789",
        ];
        Self { random: StdRng::seed_from_u64(seed), alphabet, tick: 1, is_for_text: false }
    }

    pub fn batch(&mut self, columns: &[Column], rows: usize) -> RecordBatch {
        // Sliced, since writers must honour offsets.
        let arrays = columns.iter().map(|it| self.array(&it.ty, rows + 3, true).slice(3, rows));
        RecordBatch::try_new(Column::schema(columns), arrays.collect()).unwrap()
    }

    pub fn cuts(&mut self, length: usize) -> Vec<u64> {
        let mut cuts: Vec<_> =
            (0..3).map(|_| self.random.random_range(0..=length as u64)).collect();
        cuts.sort();
        cuts
    }

    fn numbers(&mut self, rows: usize, min: i128, max: i128, edges: &[i128]) -> Vec<i128> {
        let mut values = Vec::new();
        while values.len() < rows {
            let first = match self.random.random_range(0..4) {
                0 => *[&[min, max, 0, -1], edges].concat().choose(&mut self.random).unwrap(),
                _ => {
                    self.random.random_range(min..=max) >> self.random.random_range(0..=max.ilog2())
                }
            };
            let step = self.random.random_range(-2..=2);
            let count =
                *[1, 1, 1, 1, 2, 3, 9, 20, 1 + rows as i128 / 20].choose(&mut self.random).unwrap();
            values.extend((0..count).map(|index| (first + step * index).clamp(min, max)));
        }
        values.truncate(rows);
        values
    }

    fn text(&mut self) -> String {
        let pieces = self.random.random_range(usize::from(self.is_for_text)..5);
        (0..pieces).map(|_| *self.alphabet.choose(&mut self.random).unwrap()).collect()
    }

    fn array(&mut self, ty: &HiveType, rows: usize, may_be_null: bool) -> ArrayRef {
        let share =
            if may_be_null { *[0.0, 0.1, 0.1, 0.9].choose(&mut self.random).unwrap() } else { 0.0 };
        let nulls: NullBuffer = (0..rows).map(|_| !self.random.random_bool(share)).collect();
        arrays::spread(self.values(ty, rows - nulls.null_count()), Some(&nulls)).unwrap()
    }

    fn values(&mut self, ty: &HiveType, rows: usize) -> ArrayRef {
        macro_rules! numbers {
            ($arrow:ty, $min:expr, $max:expr, $edges:expr, $make:expr) => {{
                let values = self.numbers(rows, $min.into(), $max.into(), $edges);
                arrays::primitives::<$arrow>(ty, values.into_iter().map($make).map(Some))
            }};
        }
        let (first_day, last_day) = (days_from_civil(1, 1, 1), days_from_civil(9999, 12, 31));
        let float = |number: i128| match number {
            0 => -0.0,
            -1 => f64::NAN,
            7 => f64::INFINITY,
            _ => number as f64 / 7.0,
        };
        match ty {
            HiveType::Boolean => {
                arrays::booleans(self.numbers(rows, 0, 1, &[]).iter().map(|it| Some(*it == 1)))
            }
            HiveType::TinyInt => numbers!(Int8Type, i8::MIN, i8::MAX, &[], |it| it as i8),
            HiveType::SmallInt => numbers!(Int16Type, i16::MIN, i16::MAX, &[], |it| it as i16),
            HiveType::Int => numbers!(Int32Type, i32::MIN, i32::MAX, &[], |it| it as i32),
            HiveType::BigInt => numbers!(Int64Type, i64::MIN, i64::MAX, &[], |it| it as i64),
            HiveType::Float => {
                numbers!(Float32Type, i64::MIN, i64::MAX, &[7], |it| float(it) as f32)
            }
            HiveType::Double => numbers!(Float64Type, i64::MIN, i64::MAX, &[7], float),
            HiveType::Decimal(digits, _) => {
                numbers!(Decimal128Type, 1 - pow10(*digits), pow10(*digits) - 1, &[], |it| it)
            }
            HiveType::Date => {
                numbers!(Date32Type, first_day, last_day, &[-141_430], |it| it as i32)
            }
            HiveType::Timestamp | HiveType::TimestampLocalTz => {
                let [min, end] =
                    [first_day, last_day + 1].map(|day| i128::from(day) * NANOS_PER_DAY);
                let tick = self.tick;
                let edges = &[-500_000_000, -1_500_000_000, 1_000_000_000];
                numbers!(Decimal128Type, min, end - 1, edges, |it| it - it.rem_euclid(tick))
            }
            HiveType::Binary => {
                let value = |_| {
                    Some(Vec::from_iter(
                        (0..self.random.random_range(1..6)).map(|_| self.random.random::<u8>()),
                    ))
                };
                arrays::binaries((0..rows).map(value)).unwrap()
            }
            HiveType::Array(element) => {
                let offsets = self.offsets(rows);
                let elements = self.array(element, offsets[rows] as usize, !self.is_for_text);
                arrays::list(offsets, elements, None).unwrap()
            }
            HiveType::Map(key, value) => {
                let offsets = self.offsets(rows);
                let count = offsets[rows] as usize;
                let entries = [self.array(key, count, false), self.array(value, count, true)];
                arrays::map(offsets, entries, None, arrays::Repeated::First).unwrap()
            }
            HiveType::Struct(fields) => {
                let fields = fields.iter().map(|(_, ty)| self.array(ty, rows, true)).collect();
                arrays::structs(ty, fields, None, rows).unwrap()
            }
            HiveType::Union(choices) => {
                let tags = self.numbers(rows, 0, choices.len() as i128 - 1, &[]);
                let choice = |(ty, own)| {
                    let chosen: NullBuffer = tags.iter().map(|&tag| tag == own).collect();
                    arrays::spread(self.values(ty, rows - chosen.null_count()), Some(&chosen))
                        .unwrap()
                };
                let choices = choices.iter().zip(0..).map(choice).collect();
                arrays::unions(
                    ty,
                    Int8Array::from_iter_values(tags.iter().map(|&it| it as i8)),
                    choices,
                )
                .unwrap()
            }
            _ if ty.is_text() => {
                let is_distinct = self.random.random_bool(0.3);
                let text = |row: usize| {
                    Some(self.text() + &if is_distinct { row.to_string() } else { String::new() })
                };
                arrays::strings(ty, (0..rows).map(text))
            }
            _ => unreachable!("{ty}"),
        }
    }

    fn offsets(&mut self, rows: usize) -> OffsetBuffer<i32> {
        OffsetBuffer::from_lengths(Vec::from_iter(
            (0..rows).map(|_| self.random.random_range(0..4)),
        ))
    }
}
