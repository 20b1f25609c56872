//! Signatures whose bodies are being written.
#![allow(unused_variables, dead_code, clippy::ptr_arg)]

use arrow::array::ArrayRef;
use skep_model::{HiveType, QueryContext, Result};

use crate::{Rules, Typed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Modulo,
    BitAnd,
    BitOr,
    BitXor,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Eq,
    NullSafeEq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalUnit {
    YearToMonth,
    DayToSecond,
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
}

/// What casts and printers need of a session. The default is Hive 4 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    pub rules: Rules,
    pub zone: Zone,
}
impl Options {
    pub fn of(ctx: &QueryContext) -> Result<Self> {
        todo!()
    }
    /// As one literal argument, which [`Self::from_arg`] reads in the kernel.
    pub fn to_arg(&self) -> Typed {
        todo!()
    }
    pub fn from_arg(args: &crate::Args, index: usize) -> Result<Self> {
        todo!()
    }
}

/// A Java time zone. The default is UTC. Prints as its id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    Named(chrono_tz::Tz),
    /** Seconds east of UTC. */
    Fixed(i32),
}
impl Default for Zone {
    fn default() -> Self {
        Self::Named(chrono_tz::UTC)
    }
}
impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
impl Zone {
    /// `US/Pacific`, `PST`, `GMT+8`, `+05:30`, `Z`...
    pub fn parse(id: &str) -> Option<Self> {
        todo!()
    }
    pub fn of(ctx: &QueryContext) -> Result<Self> {
        todo!()
    }
    /// Seconds east of UTC at an instant, in seconds from the epoch.
    pub fn offset_at(self, instant: i64) -> i32 {
        todo!()
    }
    /// Seconds east of UTC at a wall-clock time; in a gap or an overlap, the earlier offset.
    pub fn offset_at_local(self, local: i64) -> i32 {
        todo!()
    }
    /// Nanoseconds of an instant to nanoseconds of wall-clock time.
    pub fn to_local(self, instant: i128) -> i128 {
        todo!()
    }
    pub fn to_instant(self, local: i128) -> i128 {
        todo!()
    }
}

pub fn number_literal(text: &str) -> Result<Typed> {
    todo!()
}
pub fn typed_literal(ty: &HiveType, text: &str, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
pub fn interval(value: Typed, unit: IntervalUnit) -> Result<Typed> {
    todo!()
}
/// An explicit CAST. A no-op if the type is `ty` already. Also converts nested types of like shape.
pub fn cast(value: Typed, ty: &HiveType, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
/// The conversion on insert, and of a function's argument: `cast` without the strict checks.
pub fn assign(value: Typed, ty: &HiveType, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
pub fn cast_array(
    array: &ArrayRef,
    from: &HiveType,
    to: &HiveType,
    options: &Options,
) -> Result<ArrayRef> {
    todo!()
}
/// Whether Hive passes a `from` where a function wants a `to`.
pub fn implicitly_convertible(from: &HiveType, to: &HiveType) -> bool {
    todo!()
}
/// For CASE, `coalesce`, `if`, `array`. Convert the values with `assign`.
pub fn common_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    todo!()
}
pub fn union_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    todo!()
}
pub fn comparison_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    todo!()
}
/// Converts all `values` to their `common_type`; `what` names the construct in an error.
pub fn unify(what: &str, values: Vec<Typed>, ctx: &QueryContext) -> Result<(Vec<Typed>, HiveType)> {
    todo!()
}
/// Both sides in one Arrow type, on which DataFusion's `=` and `<` give Hive's answer.
pub fn comparable(left: Typed, right: Typed, ctx: &QueryContext) -> Result<(Typed, Typed)> {
    todo!()
}
pub fn arithmetic(
    op: ArithmeticOp,
    left: Typed,
    right: Typed,
    ctx: &QueryContext,
) -> Result<Typed> {
    todo!()
}
pub fn negate(value: Typed, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
pub fn bit_not(value: Typed) -> Result<Typed> {
    todo!()
}
pub fn compare(op: CompareOp, left: Typed, right: Typed, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
pub fn between(value: Typed, low: Typed, high: Typed, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
/// A tuple is a value made by `make_struct`.
pub fn in_list(value: Typed, list: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
pub fn like(value: Typed, pattern: Typed, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
pub fn case(
    operand: Option<Typed>,
    branches: Vec<(Typed, Typed)>,
    otherwise: Option<Typed>,
    ctx: &QueryContext,
) -> Result<Typed> {
    todo!()
}
/// A value as the BOOLEAN that WHERE, AND or WHEN needs.
pub fn condition(value: Typed) -> Result<Typed> {
    todo!()
}
/// Of a struct, or of each struct in an array.
pub fn field(value: Typed, name: &str) -> Result<Typed> {
    todo!()
}
pub fn subscript(value: Typed, index: Typed, ctx: &QueryContext) -> Result<Typed> {
    todo!()
}
/// For `struct` and `named_struct`: comparisons and `field` see through it.
pub fn make_struct(fields: Vec<(String, Typed)>) -> Typed {
    todo!()
}
/// The same value, in the one form of those that Hive takes for equal (zeros, NaNs).
pub fn grouping_key(value: Typed) -> Typed {
    todo!()
}

/// Values from text, as Hive's text SerDe and casts read them. `None` is NULL.
pub mod parse {
    use crate::{Rules, Zone};
    /// `true` or `false` in any case.
    pub fn boolean(text: &[u8]) -> Option<bool> {
        todo!()
    }
    /// Drops a fraction. No spaces.
    pub fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
        todo!()
    }
    pub fn float(text: &[u8]) -> Option<f32> {
        todo!()
    }
    pub fn double(text: &[u8]) -> Option<f64> {
        todo!()
    }
    /// Unscaled digits, rounded half up.
    pub fn decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
        todo!()
    }
    pub fn date(text: &[u8], rules: Rules) -> Option<i32> {
        todo!()
    }
    pub fn timestamp(text: &[u8], rules: Rules) -> Option<i128> {
        todo!()
    }
    /// `zone` is for text that names none.
    pub fn timestamp_local_tz(text: &[u8], zone: Zone) -> Option<i128> {
        todo!()
    }
    pub fn interval_year_month(text: &[u8]) -> Option<i32> {
        todo!()
    }
    pub fn interval_day_time(text: &[u8]) -> Option<i128> {
        todo!()
    }
    /// The first `length` characters.
    pub fn varchar(text: &str, length: u32) -> &str {
        todo!()
    }
    /// The first `length` characters, without trailing spaces.
    pub fn char(text: &str, length: u32) -> &str {
        todo!()
    }
}

/// Values as text, as Hive prints them.
pub mod print {
    use super::*;
    /// `String` or `Vec<u8>`.
    pub trait Sink {
        fn put(&mut self, text: &str);
    }
    impl Sink for String {
        fn put(&mut self, text: &str) {
            self.push_str(text)
        }
    }
    impl Sink for Vec<u8> {
        fn put(&mut self, text: &str) {
            self.extend_from_slice(text.as_bytes())
        }
    }
    pub fn integer(value: i64, out: &mut impl Sink) {
        todo!()
    }
    pub fn float(value: f32, out: &mut impl Sink) {
        todo!()
    }
    pub fn double(value: f64, out: &mut impl Sink) {
        todo!()
    }
    /// With all `scale` digits of fraction.
    pub fn decimal(value: i128, scale: u8, out: &mut impl Sink) {
        todo!()
    }
    /// Without trailing zeros.
    pub fn decimal_trimmed(value: i128, scale: u8, out: &mut impl Sink) {
        todo!()
    }
    pub fn date(days: i32, out: &mut impl Sink) {
        todo!()
    }
    pub fn timestamp(nanos: i128, out: &mut impl Sink) {
        todo!()
    }
    pub fn timestamp_local_tz(nanos: i128, zone: Zone, out: &mut impl Sink) {
        todo!()
    }
    pub fn interval_year_month(months: i32, out: &mut impl Sink) {
        todo!()
    }
    pub fn interval_day_time(nanos: i128, out: &mut impl Sink) {
        todo!()
    }
    /// Padded with spaces to `length` characters.
    pub fn char(text: &str, length: u32, out: &mut impl Sink) {
        todo!()
    }

    /// Prints the rows of one array as Hive's CLI and HiveServer2 do: nested values as JSON, CHAR
    /// padded, BINARY as (lossy) UTF-8.
    pub struct Printer<'a>(&'a ());
    impl<'a> Printer<'a> {
        pub fn new(
            array: &'a dyn arrow::array::Array,
            ty: &HiveType,
            options: &Options,
        ) -> Result<Self> {
            todo!()
        }
        /// Appends the row's text. For NULL, appends nothing and returns false.
        pub fn write(&self, row: usize, out: &mut impl Sink) -> bool {
            todo!()
        }
    }
    /// All rows, as [`Printer`] prints them.
    pub fn array(
        array: &dyn arrow::array::Array,
        ty: &HiveType,
        options: &Options,
    ) -> Result<arrow::array::StringViewArray> {
        todo!()
    }
}

/// The proleptic Gregorian calendar, on days and nanoseconds from 1970-01-01.
pub mod time {
    pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
    pub const SECONDS_PER_DAY: i64 = 86_400;
    pub const NANOS_PER_DAY: i128 = NANOS_PER_SECOND * SECONDS_PER_DAY as i128;
    /// A day past the month's end rolls over.
    pub fn days_from_civil(year: i32, month: u32, day: u32) -> i32 {
        todo!()
    }
    /// Year, month from 1, day from 1.
    pub fn civil_from_days(days: i32) -> (i32, u32, u32) {
        todo!()
    }
    pub fn days_in_month(year: i32, month: u32) -> u32 {
        todo!()
    }
    /// Keeps the day of the month, or takes the last if the month is too short.
    pub fn add_months(days: i32, months: i32) -> Option<i32> {
        todo!()
    }
    /// Whole seconds, rounded down, and the nanoseconds after them.
    pub fn split_seconds(nanos: i128) -> (i64, u32) {
        todo!()
    }
    /// Days, and nanoseconds into the day.
    pub fn split_days(nanos: i128) -> (i32, i64) {
        todo!()
    }
    pub fn from_seconds(seconds: i64, nanos: u32) -> i128 {
        todo!()
    }
    pub fn from_days(days: i32) -> i128 {
        todo!()
    }
    pub fn to_naive(nanos: i128) -> Option<chrono::NaiveDateTime> {
        todo!()
    }
    pub fn from_naive(time: chrono::NaiveDateTime) -> i128 {
        todo!()
    }
}

/// Hive's decimal arithmetic on unscaled digits.
pub mod decimal {
    use super::*;
    /// For exponents up to 38.
    pub fn pow10(exponent: u8) -> i128 {
        todo!()
    }
    pub fn fits(value: i128, precision: u8) -> bool {
        todo!()
    }
    /// Rounds half away from zero.
    pub fn divide_rounded(dividend: i128, divisor: i128) -> i128 {
        todo!()
    }
    pub fn rescale(value: i128, from_scale: u8, precision: u8, scale: u8) -> Option<i128> {
        todo!()
    }
    pub fn to_double(value: i128, scale: u8) -> f64 {
        todo!()
    }
    /// By the double's shortest decimal digits, as Java's `BigDecimal.valueOf` does.
    pub fn from_double(value: f64, precision: u8, scale: u8) -> Option<i128> {
        todo!()
    }
    /// The precision and scale that Hive gives `ty` when it meets a decimal.
    pub fn shape_of(ty: &HiveType) -> (u8, u8) {
        todo!()
    }
}

/// Hive's hash codes.
pub mod hash {
    use super::*;
    /// `hash()` is version 1; `murmur_hash()` is version 2.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Bucketing {
        V1,
        V2,
    }
    /// One code for each row of `columns`.
    pub fn hash_rows(
        columns: &[(&dyn arrow::array::Array, &HiveType)],
        rows: usize,
        version: Bucketing,
    ) -> Result<Vec<i32>> {
        todo!()
    }
    /// The same, as an INT expression.
    pub fn hash(values: Vec<Typed>, version: Bucketing) -> Typed {
        todo!()
    }
    pub fn bucket_of(hash: i32, buckets: u32) -> u32 {
        todo!()
    }
}

/// A `java.util.regex.Pattern`. Matching fails only if backtracking passes its limit.
#[derive(Debug)]
pub struct JavaRegex(());
/// The byte range of each group of a match, from group 0.
pub type Groups = Vec<Option<std::ops::Range<usize>>>;
impl JavaRegex {
    /// Cached by thread, so a kernel may call this for each batch or row.
    pub fn new(pattern: &str) -> Result<std::sync::Arc<Self>> {
        todo!()
    }
    /// A pattern that must match all of the text, as `Matcher.matches` asks.
    pub fn whole(pattern: &str) -> Result<std::sync::Arc<Self>> {
        todo!()
    }
    /// Not counting group 0.
    pub fn group_count(&self) -> usize {
        todo!()
    }
    pub fn group_index(&self, name: &str) -> Option<usize> {
        todo!()
    }
    pub fn is_match(&self, text: &str) -> Result<bool> {
        todo!()
    }
    /// The first match that starts at or after byte `start`.
    pub fn find_at(&self, text: &str, start: usize) -> Result<Option<std::ops::Range<usize>>> {
        todo!()
    }
    /// As `find_at`, filling `groups`, which can be used again.
    pub fn captures_at(&self, text: &str, start: usize, groups: &mut Groups) -> Result<bool> {
        todo!()
    }
}
