//! The parts of dates and timestamps, and arithmetic on days and months.

use std::sync::LazyLock;

use arrow::array::ArrayRef;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, Int32Type, IntervalYearMonthType,
};
use skep_expr::time::{self, NANOS_PER_DAY, NANOS_PER_SECOND, SECONDS_PER_DAY};
use skep_expr::{Args, Rules, Typed, Udf, Zone, assign, parse, print, udf};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::bind::Param::{Day, Int, Moment, Text};
use super::bind::{call, constant_text, convert, exactly, with_defaults, wrong_type};
use super::kernel::{Prepared, int, long, texts, total, unary, values};
use super::rounding::round_double;
use super::scalar;
use crate::Function;
use crate::java::dates::{Calendar, DatePattern, Dialect, WEEKDAYS, iso_week, iso_weekday};
use crate::java::{self, Tie};

/// A table entry for a number that is read from a date.
macro_rules! date_part {
    ($name:literal, $description:literal, $part:expr) => {
        scalar(concat!($name, "(date)"), $description, 1..=1, |args, ctx| {
            let udf = udf!($name, |args| unary::<Date32Type, Int32Type>(args, $part));
            match interval_part($name, &args[0]) {
                Some(part) => Ok(part),
                None => call(udf, args, &[Day], HiveType::Int, ctx),
            }
        })
    };
}

/// A table entry for a part of the time of day, which has `$count` values of `$seconds` each.
macro_rules! time_part {
    ($name:literal, $description:literal, $seconds:literal, $count:literal) => {
        scalar(concat!($name, "(timestamp)"), $description, 1..=1, |args, ctx| {
            let udf = udf!($name, |args| {
                unary::<Decimal128Type, Int32Type>(args, |nanos| {
                    (time::split_days(nanos).1 / (NANOS_PER_SECOND as i64 * $seconds) % $count)
                        as i32
                })
            });
            match interval_part($name, &args[0]) {
                Some(part) => Ok(part),
                None => Ok(udf.strict().call([time_of_day(args, ctx)?], HiveType::Int)),
            }
        })
    };
}

/// A table entry for rounding a timestamp down.
macro_rules! floor_to {
    ($unit:literal, $floor:expr) => {
        scalar(
            concat!("floor_", $unit, "(timestamp)"),
            concat!("The start of the ", $unit, ". Also `FLOOR(timestamp TO ", $unit, ")`."),
            1..=1,
            |args, ctx| {
                let udf = udf!(concat!("floor_", $unit), |args| unary::<
                    Decimal128Type,
                    Decimal128Type,
                >(args, $floor));
                floor(udf, args, ctx)
            },
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    date_part!("year", "The year, or an interval's years.", |days| {
        let year = time::civil_from_days(days).0;
        year.max(1 - year)
    }),
    date_part!("quarter", "The quarter, from 1 to 4.", |days| {
        time::civil_from_days(days).1.div_ceil(3) as i32
    }),
    date_part!("month", "The month, from 1 to 12.", |days| time::civil_from_days(days).1 as i32),
    date_part!("day", "The day of the month.", |days| time::civil_from_days(days).2 as i32)
        .also(&["dayofmonth"]),
    date_part!("dayofweek", "From 1 for Sunday to 7 for Saturday.", |days| iso_weekday(days) % 7
        + 1),
    date_part!("weekofyear", "The ISO week, from 1 to 53.", |days| iso_week(days).1),
    time_part!("hour", "The hour, from 0 to 23.", 3600, 24),
    time_part!("minute", "The minute of the hour.", 60, 60),
    time_part!("second", "The whole second of the minute.", 1, 60),
    scalar(
        "to_date(timestamp)",
        "The date of a timestamp, or at the start of text.",
        1..=1,
        |mut args, ctx| leading_date(args.remove(0), ctx),
    ),
    scalar("date_add(date, days)", "The date that many days later.", 2..=2, |args, ctx| {
        shift_days(DATE_ADD, args, ctx)
    }),
    scalar("date_sub(date, days)", "The date that many days earlier.", 2..=2, |args, ctx| {
        shift_days(DATE_SUB, args, ctx)
    }),
    scalar(
        "datediff(end, start)",
        "The days from start to end, whatever the times.",
        2..=2,
        |args, ctx| call(DATEDIFF, args, &[Day], HiveType::Int, ctx),
    ),
    scalar(
        "add_months(date, months[, pattern])",
        "The date that many months later, as text. A month's last day stays the last.",
        2..=3,
        |args, ctx| {
            let pattern = if args.len() == 3 { constant_text(&args, 2, ctx)? } else { None };
            let mut args = convert(args, &[Moment, Int, Text], ctx)?;
            args.truncate(2);
            args.push(Typed::string(pattern.as_deref().unwrap_or("yyyy-MM-dd")));
            Ok(ADD_MONTHS.call(args, HiveType::String))
        },
    ),
    scalar(
        "months_between(end, start[, rounded])",
        "The months from start to end, with a fraction in 31-day months unless both are the same \
         or the last day of a month. Rounded to 8 places by default.",
        2..=3,
        |args, ctx| {
            let [end, start, rounded] = exactly(with_defaults(args, 3, [Typed::boolean(true)]));
            if rounded.ty != HiveType::Boolean {
                return Err(wrong_type(2, "a boolean", &rounded.ty));
            }
            let times = convert(vec![end, start], &[Moment], ctx)?;
            Ok(MONTHS_BETWEEN.call(times.into_iter().chain([rounded]), HiveType::Double))
        },
    ),
    scalar("last_day(date)", "The last day of the month, as text.", 1..=1, |args, ctx| {
        call(LAST_DAY, args, &[Day], HiveType::String, ctx)
    }),
    scalar(
        "next_day(date, weekday)",
        "The next date on a weekday such as 'TU', 'Tue' or 'Tuesday', as text.",
        2..=2,
        |args, ctx| call(NEXT_DAY, args, &[Day, Text], HiveType::String, ctx),
    ),
    floor_to!("year", |nanos| floor_days(nanos, |days| first_of_months(days, 12))),
    floor_to!("quarter", |nanos| floor_days(nanos, |days| first_of_months(days, 3))),
    floor_to!("month", |nanos| floor_days(nanos, |days| first_of_months(days, 1))),
    floor_to!("week", |nanos| floor_days(nanos, |days| days.saturating_sub(iso_weekday(days) - 1))),
    floor_to!("day", |nanos| floor_days(nanos, |days| days)),
    floor_to!("hour", floor_seconds::<3600>),
    floor_to!("minute", floor_seconds::<60>),
    floor_to!("second", floor_seconds::<1>),
    scalar(
        "tumbling_window(timestamp, interval[, origin])",
        "The start of the window that holds a timestamp, when windows of that length follow one \
         another from origin, or from 1970.",
        2..=3,
        |args, ctx| {
            let [at, length, origin] = exactly(with_defaults(args, 3, [Typed::date(0)]));
            if length.ty != HiveType::IntervalDayTime {
                return Err(wrong_type(1, "a day-time interval", &length.ty));
            }
            let args = [Moment.convert(at, 0, ctx)?, length, Moment.convert(origin, 2, ctx)?];
            Ok(TUMBLING_WINDOW.call(args, HiveType::Timestamp))
        },
    ),
    scalar(
        "datetime_legacy_hybrid_calendar(date_or_timestamp)",
        "The same day as the Julian calendar wrote it before 1582, to mend data from Hive 2.",
        1..=1,
        |args, ctx| match args[0].ty.clone() {
            ty @ (HiveType::Date | HiveType::Timestamp | HiveType::Void) => {
                assign(call(HYBRID, args, &[Moment], HiveType::Timestamp, ctx)?, &ty, ctx)
            }
            other => Err(wrong_type(0, "a date or a timestamp", &other)),
        },
    ),
];

/// Reads the start of text as Hive 2's functions do, by the first pattern that fits.
fn read_leniently(patterns: &[DatePattern], text: &str) -> Option<i64> {
    patterns.iter().find_map(|pattern| pattern.parse(text, Zone::Fixed(0)))
}

/// A date, a date and a time, and a time.
static PLAIN: LazyLock<[DatePattern; 3]> = LazyLock::new(|| {
    ["yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss", "HH:mm:ss"].map(|pattern| {
        DatePattern::new(pattern, Dialect::Simple(Calendar::Gregorian))
            .expect("the pattern is valid")
    })
});

/// The date that text starts with, whatever follows it.
fn date_at_start(text: &str, rules: Rules) -> Option<i32> {
    parse::date(text.as_bytes(), rules).or_else(|| {
        if rules.lenient_dates {
            return Some(read_leniently(&PLAIN[..1], text)?.div_euclid(SECONDS_PER_DAY) as i32);
        }
        let text = java::trim(text);
        let day = text.match_indices('-').nth(1)?.0 + 1;
        let end = day + text[day..].bytes().take_while(u8::is_ascii_digit).count();
        parse::date(&text.as_bytes()[..end], rules)
    })
}

fn rules_arg(ctx: &QueryContext) -> Typed {
    Typed::bigint(Rules::of(ctx).to_bits())
}

/// Reads each row of the first argument, by the rules in the second.
fn read_text<T: ArrowPrimitiveType>(
    args: &Args,
    read: impl Fn(&str, Rules) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let (text, rules) = (args.text(0), Rules::from_bits(long(args, 1).value(0)));
    Ok(args.build_primitive::<T>(|row| read(text.get(row)?, rules)))
}

const LEADING_DATE: Udf =
    udf!("leading_date", |args| read_text::<Date32Type>(args, date_at_start)).costly();

const LENIENT_TIMESTAMP: Udf = udf!("lenient_timestamp", |args| {
    read_text::<Decimal128Type>(args, |text, rules| {
        parse::timestamp(text.as_bytes(), rules)
            .or_else(|| date_at_start(text, rules).map(time::from_days))
    })
})
.costly();

const TIME_OF_DAY: Udf = udf!("time_of_day", |args| {
    read_text::<Decimal128Type>(args, |text, rules| {
        if rules.hour_needs_time {
            return Some(time::from_seconds(read_leniently(&PLAIN[1..], text)?, 0));
        }
        parse::timestamp(text.as_bytes(), rules).or_else(|| {
            parse::timestamp(format!("1970-01-01T{}", java::trim(text)).as_bytes(), rules)
        })
    })
});

/// Text as the date that most functions make of it.
pub(super) fn text_to_date(text: Typed, ctx: &QueryContext) -> Result<Typed> {
    if Rules::of(ctx).lenient_dates {
        leading_date(text, ctx)
    } else {
        assign(text, &HiveType::Date, ctx)
    }
}

/// Text as the timestamp that most functions make of it.
pub(super) fn text_to_timestamp(text: Typed, ctx: &QueryContext) -> Result<Typed> {
    if Rules::of(ctx).lenient_dates {
        return Ok(LENIENT_TIMESTAMP
            .strict()
            .call([text, rules_arg(ctx)], HiveType::Timestamp)
            .folded());
    }
    assign(text, &HiveType::Timestamp, ctx)
}

fn leading_date(value: Typed, ctx: &QueryContext) -> Result<Typed> {
    if value.ty.is_text() {
        return Ok(LEADING_DATE.strict().call([value, rules_arg(ctx)], HiveType::Date).folded());
    }
    Day.convert(value, 0, ctx)
}

fn time_of_day(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    match exactly(args) {
        [text] if text.ty.is_text() => {
            Ok(TIME_OF_DAY.call([text, rules_arg(ctx)], HiveType::Timestamp))
        }
        [date] if date.ty == HiveType::Date && Rules::of(ctx).hour_needs_time => {
            Ok(Typed::null(HiveType::Timestamp))
        }
        [other] => Moment.convert(other, 0, ctx),
    }
}

/// The named part of an interval, with the interval's sign, if `value` is one that has that part.
fn interval_part(name: &str, value: &Typed) -> Option<Typed> {
    const SECOND: i64 = NANOS_PER_SECOND as i64;
    let (udf, size, count) = match (&value.ty, name) {
        (HiveType::IntervalYearMonth, "year") => (MONTHS_PART, 12, i64::MAX),
        (HiveType::IntervalYearMonth, "month") => (MONTHS_PART, 1, 12),
        (HiveType::IntervalDayTime, "day") => (NANOS_PART, NANOS_PER_DAY as i64, i64::MAX),
        (HiveType::IntervalDayTime, "hour") => (NANOS_PART, 3600 * SECOND, 24),
        (HiveType::IntervalDayTime, "minute") => (NANOS_PART, 60 * SECOND, 60),
        (HiveType::IntervalDayTime, "second") => (NANOS_PART, SECOND, 60),
        _ => return None,
    };
    Some(
        udf.strict()
            .call([value.clone(), Typed::bigint(size), Typed::bigint(count)], HiveType::Int),
    )
}

fn whole_units<T: ArrowPrimitiveType<Native: Into<i128>>>(args: &Args) -> Result<ArrayRef> {
    let [size, count] = [1, 2].map(|index| i128::from(long(args, index).value(0)));
    unary::<T, Int32Type>(args, |length| (length.into() / size % count) as i32)
}

const MONTHS_PART: Udf = udf!("months_part", whole_units::<IntervalYearMonthType>);
const NANOS_PART: Udf = udf!("nanos_part", whole_units::<Decimal128Type>);

fn shift_days(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let [date, days] = exactly(args);
    Ok(udf.strict().call([leading_date(date, ctx)?, Int.convert(days, 1, ctx)?], HiveType::Date))
}

fn add_days(args: &Args, add: impl Fn(i32, i32) -> i32) -> Result<ArrayRef> {
    let (date, days) = (args.primitive::<Date32Type>(0), int(args, 1));
    match days.constant() {
        Some(days) => unary::<Date32Type, Date32Type>(args, |date| add(date, days)),
        None => total::<Date32Type>(args, |row| add(date.value(row), days.value(row))),
    }
}

const DATE_ADD: Udf = udf!("date_add", |args| add_days(args, i32::wrapping_add));
const DATE_SUB: Udf = udf!("date_sub", |args| add_days(args, i32::wrapping_sub));

const DATEDIFF: Udf =
    udf!("datediff", |args| Ok(args.zip::<Date32Type, Int32Type>(i32::wrapping_sub)));

fn last_of_month(days: i32) -> i32 {
    let (year, month, day) = time::civil_from_days(days);
    days.saturating_add((time::days_in_month(year, month) - day) as i32)
}

/// The first day of the period of `months` months, counted from January, that holds a day.
fn first_of_months(days: i32, months: u32) -> i32 {
    let (year, month, _) = time::civil_from_days(days);
    time::days_from_civil(year, month - (month - 1) % months, 1)
}

const ADD_MONTHS: Udf = udf!("add_months", |args| {
    let (start, months) = (args.primitive::<Decimal128Type>(0), int(args, 1));
    let pattern = DatePattern::new(args.text(2).value(0), Dialect::Simple(Calendar::Gregorian))?;
    texts(args, |row, out| {
        let (day, time_of_day) = time::split_days(start.value(row));
        let Some(moved) = time::add_months(day, months.value(row)) else { return Ok(false) };
        let moved = if day == last_of_month(day) { last_of_month(moved) } else { moved };
        let (seconds, nanos) =
            time::split_seconds(time::from_days(moved) + i128::from(time_of_day));
        Ok(pattern.print(seconds, nanos, Zone::Fixed(0), out))
    })
})
.costly();

const MONTHS_BETWEEN: Udf = udf!("months_between", |args| {
    let (times, rounded) =
        ([0, 1].map(|index| args.primitive::<Decimal128Type>(index)), args.boolean(2));
    values::<Float64Type>(args, |row| {
        let [end, start] = times.map(|time| {
            let (days, nanos) = time::split_days(time.value(row));
            let (year, month, day) = time::civil_from_days(days);
            let second_of_month =
                i64::from(day) * SECONDS_PER_DAY + nanos / NANOS_PER_SECOND as i64;
            (
                year * 12 + month as i32,
                day,
                day == time::days_in_month(year, month),
                second_of_month,
            )
        });
        let whole = f64::from(end.0 - start.0);
        if end.1 == start.1 || end.2 && start.2 {
            return Ok(Some(whole));
        }
        let months = whole + (end.3 - start.3) as f64 / (31 * SECONDS_PER_DAY) as f64;
        Ok(Some(if rounded.value(row) { round_double(months, 8, Tie::Up) } else { months }))
    })
});

/// For the functions that give a date as text.
fn date_texts(
    args: &Args,
    mut day: impl FnMut(usize, i32) -> Result<Option<i32>>,
) -> Result<ArrayRef> {
    let date = args.primitive::<Date32Type>(0);
    texts(args, |row, out| {
        Ok(day(row, date.value(row))?.map(|days| print::date(days, out)).is_some())
    })
}

const LAST_DAY: Udf =
    udf!("last_day", |args| date_texts(args, |_, days| Ok(Some(last_of_month(days))))).costly();

const NEXT_DAY: Udf = udf!("next_day", |args| {
    let mut weekday = Prepared::new(args.text(1), |name: &str| {
        let is_named = |full: &&str| {
            [&full[..2], &full[..3], full].iter().any(|form| form.eq_ignore_ascii_case(name))
        };
        Ok(WEEKDAYS.iter().position(is_named).map(|index| index as i32 + 1))
    });
    date_texts(args, |row, days| {
        Ok(weekday
            .get(row)?
            .and_then(|next| days.checked_add((next - iso_weekday(days) + 6) % 7 + 1)))
    })
})
.costly();

/// `trunc`, for a date.
pub(super) fn first_day(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let [date, unit] = exactly(args);
    Ok(FIRST_DAY.call([leading_date(date, ctx)?, unit], HiveType::String))
}

const FIRST_DAY: Udf = udf!("first_day", |args| {
    let unit = args.text(1);
    date_texts(args, |row, days| {
        Ok(match unit.value(row) {
            "MONTH" | "MON" | "MM" => Some(first_of_months(days, 1)),
            "QUARTER" | "Q" => Some(first_of_months(days, 3)),
            "YEAR" | "YYYY" | "YY" => Some(first_of_months(days, 12)),
            _ => None,
        })
    })
})
.costly();

fn floor(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let zoned = args[0].ty == HiveType::TimestampLocalTz;
    let floor = call(udf, args, &[Moment], HiveType::Timestamp, ctx)?;
    if zoned { assign(floor, &HiveType::TimestampLocalTz, ctx) } else { Ok(floor) }
}

fn floor_days(nanos: i128, floor: impl Fn(i32) -> i32) -> i128 {
    time::from_days(floor(time::split_days(nanos).0))
}

fn floor_seconds<const SECONDS: i64>(nanos: i128) -> i128 {
    time::from_seconds(time::split_seconds(nanos).0.div_euclid(SECONDS) * SECONDS, 0)
}

const TUMBLING_WINDOW: Udf = udf!("tumbling_window", |args| {
    let columns = [0, 1, 2].map(|index| args.primitive::<Decimal128Type>(index));
    values::<Decimal128Type>(args, |row| {
        let [at, length, origin] = columns.map(|column| column.value(row));
        if length <= 0 {
            bail!(Data, "tumbling_window: the interval must be longer than zero");
        }
        Ok(Some(at - (at - origin).rem_euclid(length)))
    })
});

const HYBRID: Udf = udf!("datetime_legacy_hybrid_calendar", |args| {
    unary::<Decimal128Type, Decimal128Type>(args, |nanos| {
        let (days, time_of_day) = time::split_days(nanos);
        let (year, month, day) = Calendar::Hybrid.civil(days);
        time::from_days(time::days_from_civil(year, month, day)) + i128::from(time_of_day)
    })
});
