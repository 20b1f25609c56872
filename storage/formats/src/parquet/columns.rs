//! Finds a table's columns in one file, and converts those of another type.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, FieldRef, Int64Type, Schema, SchemaRef, TimeUnit,
};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{self, lit};
use datafusion::physical_expr_adapter::{PhysicalExprAdapter, PhysicalExprAdapterFactory};
use skep_expr::Options;
use skep_expr::decimal::pow10;
use skep_expr::time::NANOS_PER_DAY;
use skep_model::{Column, HiveType, Result, bail};

use super::footer::Footer;
use super::{HIVE_TYPES, PROLEPTIC_DATES};
use crate::calendar::Clock;
use crate::evolution::{Matching, convert_leaf, reshape};
use crate::file::File;
use crate::scan::in_column;
use crate::settings::Settings;
use crate::{FooterCache, arrays};

/// The Julian day number of 1970-01-01.
pub(super) const EPOCH_JULIAN_DAY: i32 = 2_440_588;

/// One entry for each of the table's columns.
#[derive(Clone, Debug)]
pub(super) struct Columns(Arc<[Place]>);

#[derive(Debug)]
struct Place {
    column: Column,
    /// Its index and name in the file.
    stored: Option<(usize, String)>,
    conversion: Option<Conversion>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Conversion {
    options: Options,
    matching: Matching,
    dates: Clock,
    int96: Clock,
}

impl Conversion {
    fn of(footer: &Footer, settings: &Settings) -> Result<Self> {
        let flag = |key, default| settings.context.flag(key, default);
        let is_true = |key| footer.value(key).map(|value| value == "true");
        let created_by = footer.metadata.file_metadata().created_by();
        let is_from_java = created_by.is_some_and(|name| name.starts_with("parquet-mr"));
        let spark = footer.value("org.apache.spark.version");
        let spark_is_hybrid =
            |key| spark.map(|version| version.starts_with("2.") || footer.value(key).is_some());
        let labelled = is_true(PROLEPTIC_DATES).map(|is_proleptic| !is_proleptic);
        let dates_are_hybrid =
            labelled.or(spark_is_hybrid("org.apache.spark.legacyDateTime")).unwrap_or(
                is_from_java && !flag("hive.parquet.date.proleptic.gregorian.default", false),
            );
        // Hive's label is for dates alone: its INT96 days are always hybrid.
        let int96_is_hybrid = match is_from_java {
            true => spark_is_hybrid("org.apache.spark.legacyINT96").unwrap_or(true),
            false => labelled.unwrap_or(false),
        };
        // Hive stores instants. Impala and most others store the wall-clock time itself.
        let int96 = if is_from_java || !flag("hive.parquet.timestamp.skip.conversion", true) {
            let is_legacy = flag("hive.parquet.timestamp.legacy.conversion.enabled", true);
            Clock::labelled(
                int96_is_hybrid,
                |key| footer.value(key),
                settings.options.zone,
                is_legacy,
            )?
        } else {
            Clock::wall(int96_is_hybrid)
        };
        let matching = match settings.flag("parquet.column.index.access") {
            Some(true) => Matching::Position,
            _ => Matching::Name,
        };
        Ok(Self {
            options: settings.options,
            matching,
            dates: Clock::wall(dates_are_hybrid),
            int96,
        })
    }

    fn leaf(&self, array: &ArrayRef, to: &HiveType) -> Result<ArrayRef> {
        let is_instant = *to == HiveType::TimestampLocalTz;
        let time_type = if is_instant { to } else { &HiveType::Timestamp };
        let hive: ArrayRef = match array.data_type() {
            DataType::FixedSizeBinary(12) if *to != HiveType::Binary => {
                let clock = if is_instant { Clock::wall(self.int96.is_hybrid) } else { self.int96 };
                let times = array.as_fixed_size_binary().iter();
                let times = times.map(|bytes| Some(clock.timestamp(int96(bytes?)?)));
                arrays::primitives::<Decimal128Type>(time_type, times)
            }
            DataType::Timestamp(unit, zone) if !to.is_numeric() => {
                let scale = nanos_per(*unit);
                let clock = match zone {
                    Some(_) if !is_instant => Clock::zoned(false, self.options.zone, false),
                    _ => Clock::wall(false),
                };
                let times = cast(array, &DataType::Int64)?;
                let times = (times.as_primitive::<Int64Type>())
                    .unary::<_, Decimal128Type>(|time| clock.timestamp(i128::from(time) * scale));
                Arc::new(times.with_data_type(time_type.to_arrow()))
            }
            DataType::Date32 => {
                let dates = array.as_primitive::<Date32Type>();
                Arc::new(dates.unary::<_, Date32Type>(|days| self.dates.date(days)))
            }
            // In lower case, unlike CAST.
            DataType::Boolean if to.is_text() => {
                let words = array.as_boolean().iter().map(|value| Some(value?.to_string()));
                return Ok(arrays::strings(to, words));
            }
            DataType::Binary if to.is_text() => {
                return Ok(arrays::strings(to, array.as_binary::<i32>().iter()));
            }
            // DataFusion makes views of bytes that are not marked as text, and checks nothing.
            DataType::Utf8View if to.is_text() => {
                let bytes = array.as_string_view().clone().to_binary_view();
                return Ok(match bytes.clone().to_string_view() {
                    Ok(texts) if *to == HiveType::String => Arc::new(texts),
                    _ => arrays::strings(to, bytes.iter()),
                });
            }
            &DataType::Decimal128(_, scale) if to.is_integer() => {
                let one = pow10(scale as u8);
                let whole = |digits| i64::try_from(digits / one).ok().filter(|_| digits % one == 0);
                Arc::new(array.as_primitive::<Decimal128Type>().unary_opt::<_, Int64Type>(whole))
            }
            stored => cast(array, &nearest_type(stored))?,
        };
        convert_leaf(&hive, to, &self.options)
    }
}

pub(super) fn nanos_per(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Nanoseconds into a day, then the day's Julian number.
#[inline]
fn int96(bytes: &[u8]) -> Option<i128> {
    let nanos = i64::from_le_bytes(*bytes.first_chunk()?);
    let day = i128::from(i32::from_le_bytes(*bytes.last_chunk()?));
    Some((day - i128::from(EPOCH_JULIAN_DAY)) * NANOS_PER_DAY + i128::from(nanos))
}

/// The type in which Hive reads one that it lacks. An unsigned number too large for it is NULL.
fn nearest_type(stored: &DataType) -> DataType {
    match stored {
        DataType::Utf8 => DataType::Utf8View,
        DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::UInt32 | DataType::Time32(_) => DataType::Int32,
        DataType::UInt64 | DataType::Time64(_) | DataType::Timestamp(..) => DataType::Int64,
        DataType::Float16 => DataType::Float32,
        DataType::Decimal256(precision, scale) => {
            DataType::Decimal128(*precision.min(&38), *scale.min(&38))
        }
        other => other.clone(),
    }
}

pub(crate) async fn stored_columns(file: &File, footers: &FooterCache) -> Result<Vec<Column>> {
    let footer = Footer::load(file, footers).await?;
    let written = written_types(&footer);
    let column = |(index, field): (usize, &FieldRef)| {
        let ty = match (written.get(index), field.data_type()) {
            (Some(ty), _) => ty.clone(),
            (_, DataType::Timestamp(_, Some(_))) => HiveType::TimestampLocalTz,
            (_, DataType::Timestamp(..) | DataType::FixedSizeBinary(12)) => HiveType::Timestamp,
            (_, DataType::UInt8 | DataType::UInt16 | DataType::UInt32) => HiveType::BigInt,
            (_, stored)
                if nearest_type(stored) == DataType::Int64 && *stored != DataType::Int64 =>
            {
                bail!(Unsupported, "column {} of type {stored} has no Hive type", field.name())
            }
            (_, stored) => HiveType::from_arrow(&nearest_type(stored))
                .map_err(|error| in_column(error, field.name()))?,
        };
        Ok(Column::new(field.name(), ty))
    };
    footer.schema.fields().iter().enumerate().map(column).collect()
}

/// Empty unless Skep wrote the file.
fn written_types(footer: &Footer) -> Vec<HiveType> {
    match footer.value(HIVE_TYPES).map(str::parse) {
        Some(Ok(HiveType::Union(types))) => types,
        _ => Vec::new(),
    }
}

impl Columns {
    pub fn new(footer: &Footer, columns: &[Column], settings: &Settings) -> Result<Self> {
        let conversion = Conversion::of(footer, settings)?;
        let fields = footer.schema.fields();
        let wanted: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        let written = written_types(footer);
        let place = |(column, index): (&Column, Option<usize>)| {
            let is_ready = |&index: &usize| match (&column.ty, fields[index].data_type()) {
                _ if conversion.dates.is_hybrid && footer.has_ancient_dates[index] => false,
                // DataFusion reads text straight into views if the names are the same.
                (ty, DataType::Utf8) if ty.is_text() => {
                    names[index] == column.name
                        && (*ty == HiveType::String || written.get(index) == Some(ty))
                }
                (ty, stored) => !ty.is_nested() && *stored == ty.to_arrow(),
            };
            Place {
                column: column.clone(),
                stored: index.map(|index| (index, names[index].into())),
                conversion: index.filter(is_ready).is_none().then_some(conversion),
            }
        };
        let places = conversion.matching.places(&wanted, &names);
        Ok(Self(columns.iter().zip(places).map(place).collect()))
    }

    /// Whether the footer's statistics under the column's name are true of what a scan gives.
    pub fn has_usable_statistics(&self, index: usize) -> bool {
        let Place { column, stored, conversion } = &self.0[index];
        conversion.is_none() && stored.as_ref().is_some_and(|(_, name)| *name == column.name)
    }
}

impl PhysicalExprAdapterFactory for Columns {
    fn create(&self, _: SchemaRef, _: SchemaRef) -> DataFusionResult<Arc<dyn PhysicalExprAdapter>> {
        Ok(Arc::new(self.clone()))
    }
}

impl PhysicalExprAdapter for Columns {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> DataFusionResult<Arc<dyn PhysicalExpr>> {
        expr.transform_up(|expr| {
            let place = expr.downcast_ref::<expressions::Column>().and_then(|wanted| {
                let is_wanted = |place: &&Place| place.column.name == wanted.name();
                self.0
                    .get(wanted.index())
                    .filter(is_wanted)
                    .or_else(|| self.0.iter().find(is_wanted))
            });
            let Some(Place { column, stored, conversion }) = place else {
                return Ok(Transformed::no(expr));
            };
            let Some((index, name)) = stored else {
                return Ok(Transformed::yes(lit(ScalarValue::try_new_null(
                    &column.ty.to_arrow(),
                )?)));
            };
            let stored = Arc::new(expressions::Column::new(name, *index));
            Ok(Transformed::yes(match *conversion {
                Some(conversion) => Arc::new(ReadAs { stored, column: column.clone(), conversion }),
                None => stored as Arc<dyn PhysicalExpr>,
            }))
        })
        .data()
    }
}

/// A stored column as the table's.
#[derive(Clone, Debug)]
struct ReadAs {
    stored: Arc<dyn PhysicalExpr>,
    column: Column,
    conversion: Conversion,
}

impl PartialEq for ReadAs {
    fn eq(&self, other: &Self) -> bool {
        self.stored.eq(&other.stored)
            && (&self.column, self.conversion) == (&other.column, other.conversion)
    }
}

impl Eq for ReadAs {}

impl Hash for ReadAs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.stored.hash(state);
        self.column.ty.hash(state);
    }
}

impl fmt::Display for ReadAs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "read_as({}, {})", self.stored, self.column.ty)
    }
}

impl PhysicalExpr for ReadAs {
    fn data_type(&self, _: &Schema) -> DataFusionResult<DataType> {
        Ok(self.column.ty.to_arrow())
    }

    fn nullable(&self, _: &Schema) -> DataFusionResult<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> DataFusionResult<ColumnarValue> {
        let Self { column, conversion, .. } = self;
        let stored = self.stored.evaluate(batch)?.into_array(batch.num_rows())?;
        let leaf = |array: &ArrayRef, to: &HiveType| conversion.leaf(array, to);
        let array = reshape(&stored, &column.ty, conversion.matching, &leaf);
        Ok(array.map_err(|error| in_column(error, &column.name))?.into())
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.stored]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> DataFusionResult<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { stored: children.remove(0), ..self.as_ref().clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
