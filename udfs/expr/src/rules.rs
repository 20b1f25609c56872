//! The one table of the ways in which Hive 2, 3 and 4 answer differently.

use skep_model::{HiveVersion, QueryContext};

/// Declares each rule with its answer in Hive 2, 3 and 4, and Hive's own switch where it has one.
macro_rules! rules {
    ($($(#[$doc:meta])* $name:ident = $by_version:expr $(, $key:literal)?;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct Rules {
            $($(#[$doc])* pub $name: bool,)+
        }

        impl Rules {
            /// The settings that override a rule.
            pub const KEYS: &[&str] = &[$($($key,)?)+];

            pub fn of(ctx: &QueryContext) -> Self {
                let rules = Self::of_version(ctx.version);
                Self { $($name: {
                    let on = rules.$name;
                    $(let on = ctx.flag($key, on);)?
                    on
                },)+ }
            }

            pub fn of_version(version: HiveVersion) -> Self {
                Self { $($name: $by_version[version as usize],)+ }
            }

            /// The form in which rules travel to a kernel, as a literal argument.
            pub fn to_bits(self) -> i64 {
                [$(self.$name),+].iter().rev().fold(0, |bits, &on| bits << 1 | i64::from(on))
            }

            pub fn from_bits(bits: i64) -> Self {
                let mut flags = (0..).map(|bit| bits >> bit & 1 == 1);
                Self { $($name: flags.next() == Some(true),)+ }
            }
        }
    };
}

rules! {
    /// NULLs sort last in ascending order and first in descending order, not the reverse.
    nulls_last = [false, false, true], "hive.default.nulls.last";
    /// Casts between numbers and dates or timestamps are refused.
    strict_timestamp_conversion = [false, true, true], "hive.strict.timestamp.conversion";
    /// ORC, Parquet and Avro files are written in the calendar that is Julian before 1582.
    hybrid_calendar_files = [true, false, false];
    /// A column that an ORC file has no name for is looked for by position.
    orc_columns_by_position = [false, true, true];
    /// BINARY in a text file is Base64 even with spaces, URL digits or a wrong length.
    lenient_base64_files = [true, true, false];
    /// An integer cast to a timestamp counts seconds, not milliseconds.
    int_timestamp_in_seconds = [false, false, false], "hive.int.timestamp.conversion.in.seconds";
    /// Text with a day or month out of range, such as 30 February, rolls over instead of being NULL.
    lenient_dates = [true, true, false];
    /// A date's year has four digits, and a `T` or a zone makes a timestamp NULL.
    java_sql_dates = [true, false, false];
    /// Any text may follow a date, not only a time.
    text_after_date = [false, false, true];
    /// Text cast to an integer may have spaces around it.
    spaces_around_integers = [false, true, true];
    /// A timestamp is an instant in the session's zone, not in UTC, when it meets a number.
    zoned_timestamps = [true, false, false];
    /// So it is in a CAST to an integer, a float or a boolean.
    zoned_casts = [true, false, true];
    /// A timestamp too large for the integer type that it is cast to wraps instead of being NULL.
    timestamp_casts_wrap = [true, false, false];
    /// Before 1970, subtraction and `unix_timestamp` count a fraction of a second as a whole one.
    seconds_round_to_1970 = [true, false, false];
    /// `concat` gives `true` and `false` in lower case, unlike a cast.
    lower_case_booleans = [true, true, false];
    /// `upper`, `lower`, `concat` and masks of CHAR columns do not pad their result.
    unpadded_char_results = [true, false, false];
    /// BETWEEN compares with each bound apart, and is NULL if the lower is; `<=>` is NULL if its
    /// text cannot be converted; IN and `CASE x` compare text with other types as text.
    uncoerced_comparisons = [true, false, false];
    /// A numeric column `=` constant text that is no number is false, not NULL.
    bad_text_is_unequal = [true, true, false];
    /// A constant decimal in a query's result is shown without trailing zeros.
    trimmed_constants = [true, false, false];
    /// A numeric column's IN list leaves out text that is no number, instead of holding a NULL.
    in_list_skips_bad_text = [false, false, true];
    /// A decimal cast to text keeps the trailing zeros of its scale.
    padded_decimal_text = [false, true, true];
    /// Date patterns are `SimpleDateFormat`'s, unless `hive.datetime.formatter` is set.
    simple_date_patterns = [true, true, false];
    /// `hour`, `minute` and `second` give NULL for a date with no time, and read text leniently.
    hour_needs_time = [true, false, false];
    /// `asin` and `acos` give NaN, not NULL, outside their domain.
    inverse_trig_nan = [true, true, false];
    /// `mask_hash` is MD5, and `mask` counts a date's years from 1900.
    old_masks = [true, false, false];
    /// The variance of a sample of one is 0, not NULL.
    sample_of_one_is_zero = [true, false, false];
    /// The text `false`, `off`, `no` or `0` is false as a boolean; otherwise only empty text is.
    false_words = [false, true, true];
}

impl Default for Rules {
    fn default() -> Self {
        Self::of_version(HiveVersion::default())
    }
}
