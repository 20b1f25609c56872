//! The statistics that the writer keeps of a row group, a stripe and a file.

use orc_rust::proto;
use skep_expr::print;
use skep_model::HiveType;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(super) enum Bound {
    /// An integer, a decimal's digits, days or nanoseconds.
    Whole(i128),
    Float(f64),
    Text(String),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Summary {
    values: u64,
    has_null: bool,
    pub range: Option<[Bound; 2]>,
    /// The bytes of strings, or the number of true booleans.
    pub total: u64,
}

impl Summary {
    pub fn new(values: usize, rows: usize) -> Self {
        Self { values: values as u64, has_null: values < rows, ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        self.values += other.values;
        self.has_null |= other.has_null;
        self.total += other.total;
        match (&mut self.range, &other.range) {
            (Some([min, max]), Some([low, high])) => {
                if low < min {
                    *min = low.clone();
                }
                if high > max {
                    *max = high.clone();
                }
            }
            (None, range) => self.range = range.clone(),
            (Some(_), None) => {}
        }
    }

    pub fn to_proto(&self, ty: &HiveType) -> proto::ColumnStatistics {
        let mut stored = proto::ColumnStatistics {
            number_of_values: Some(self.values),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        let bounds = [0, 1].map(|side| self.range.as_ref().map(|range| &range[side]));
        let whole =
            bounds.map(|bound| if let Bound::Whole(it) = bound? { Some(*it) } else { None });
        let sum = Some(self.total as i64);
        match ty {
            HiveType::Boolean => {
                stored.bucket_statistics =
                    Some(proto::BucketStatistics { count: vec![self.total] });
            }
            HiveType::Binary => stored.binary_statistics = Some(proto::BinaryStatistics { sum }),
            ty if ty.is_integer() => {
                let [minimum, maximum] = whole.map(|it| Some(it? as i64));
                stored.int_statistics =
                    Some(proto::IntegerStatistics { minimum, maximum, sum: None });
            }
            HiveType::Date => {
                let [minimum, maximum] = whole.map(|it| Some(it? as i32));
                stored.date_statistics = Some(proto::DateStatistics { minimum, maximum });
            }
            HiveType::Float | HiveType::Double => {
                let [minimum, maximum] =
                    bounds.map(|it| if let Bound::Float(it) = it? { Some(*it) } else { None });
                stored.double_statistics =
                    Some(proto::DoubleStatistics { minimum, maximum, sum: None });
            }
            HiveType::Decimal(_, scale) => {
                let [minimum, maximum] = whole.map(|digits| {
                    let mut text = String::new();
                    print::decimal_trimmed(digits?, *scale, &mut text);
                    Some(text)
                });
                stored.decimal_statistics =
                    Some(proto::DecimalStatistics { minimum, maximum, sum: None });
            }
            ty if ty.is_text() => {
                let [minimum, maximum] = bounds
                    .map(|it| if let Bound::Text(it) = it? { Some(it.clone()) } else { None });
                stored.string_statistics =
                    Some(proto::StringStatistics { minimum, maximum, sum, ..Default::default() });
            }
            HiveType::Timestamp | HiveType::TimestampLocalTz => {
                let [minimum, maximum] = whole.map(|it| Some(it?.div_euclid(1_000_000) as i64));
                // One more than the nanoseconds after the millisecond.
                let [minimum_nanos, maximum_nanos] =
                    whole.map(|it| Some(it?.rem_euclid(1_000_000) as i32 + 1));
                stored.timestamp_statistics = Some(proto::TimestampStatistics {
                    minimum,
                    maximum,
                    minimum_utc: minimum,
                    maximum_utc: maximum,
                    minimum_nanos,
                    maximum_nanos,
                });
            }
            _ => {}
        }
        stored
    }
}
