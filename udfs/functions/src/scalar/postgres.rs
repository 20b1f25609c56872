//! PostgreSQL's functions that BI tools write, and that Hive lacks.

use arrow::datatypes::{Decimal128Type, Float64Type};
use skep_expr::time::{self, NANOS_PER_SECOND};
use skep_expr::{Typed, Udf, Zone, assign, udf};
use skep_model::{HiveType, QueryContext, Result, bail, error};

use super::bind::Param::{AsText, Long, Moment, Real};
use super::bind::{call, constant_text, convert, exactly, wrong_type};
use super::cast_format::element_at;
use super::kernel::{int, long, pieces, unary, values};
use super::scalar;
use crate::java::dates::{iso_week, iso_weekday};
use crate::registry::Binder;
use crate::{Call, Function, lookup};

pub(crate) static FUNCTIONS: &[Function] = &[
    scalar(
        "date_trunc(unit, timestamp)",
        "The start of the year, quarter, month, week, day, hour, minute or second.",
        2..=2,
        |args, ctx| {
            let unit = constant_text(&args, 0, ctx)?.unwrap_or("null".into()).to_lowercase();
            match lookup(&format!("floor_{}", unit.trim_end_matches('s'))) {
                Some(floor) => floor.bind(args[1..].to_vec(), ctx),
                None if unit == "null" => {
                    assign(Typed::null(HiveType::Void), &time_type(&args[1]), ctx)
                }
                None => bail!(Unsupported, "the unit '{unit}' is not supported"),
            }
        },
    ),
    scalar(
        "date_part(field, timestamp)",
        "As a DOUBLE: the year, quarter, month, week, day, hour, minute, second, milliseconds, \
         microseconds, dow (0 is Sunday), isodow, doy, isoyear, decade, century or epoch.",
        2..=2,
        date_part,
    ),
    scalar(
        "to_char(timestamp, template)",
        "A date or timestamp as text, by a template such as 'YYYY-MM-DD HH24:MI:SS.MS'.",
        2..=2,
        |args, ctx| {
            let template = constant_text(&args, 1, ctx)?;
            by_template(Moment.convert(args[0].clone(), 0, ctx)?, template, HiveType::String, ctx)
        },
    ),
    scalar(
        "to_timestamp(seconds | text, template)",
        "The instant that many seconds after 1970 began in UTC, or text read by a template.",
        1..=2,
        |args, ctx| match &args[..] {
            [text, _] => {
                by_template(text.clone(), constant_text(&args, 1, ctx)?, HiveType::Timestamp, ctx)
            }
            _ => call(FROM_SECONDS, args, &[Real], HiveType::TimestampLocalTz, ctx),
        },
    ),
    scalar("now()", "The instant at which the statement started.", 0..=0, |_, ctx| {
        let nanos = i128::from(ctx.now.timestamp_millis()) * 1_000_000;
        Ok(Typed::wide(nanos, HiveType::TimestampLocalTz))
    })
    .also(&["statement_timestamp"]),
    scalar(
        "timezone(zone, timestamp)",
        "`timestamp AT TIME ZONE zone`: an instant as the time in that zone, or a time there as an instant.",
        2..=2,
        |args, ctx| {
            let is_instant = args[1].ty == HiveType::TimestampLocalTz;
            let result = if is_instant { HiveType::Timestamp } else { HiveType::TimestampLocalTz };
            let Some(zone) = constant_text(&args, 0, ctx)? else { return Ok(Typed::null(result)) };
            let zone = Typed::string(Zone::id_from_postgres(&zone));
            Ok(match is_instant {
                true => TO_LOCAL.strict().call([args[1].clone(), zone], result),
                false => TO_INSTANT
                    .strict()
                    .call([Moment.convert(args[1].clone(), 1, ctx)?, zone], result),
            })
        },
    ),
    scalar(
        "split_part(text, delimiter, n)",
        "The nth field, from 1, or from the end if n is negative. Empty if there is none.",
        3..=3,
        |args, ctx| call(SPLIT_PART, args, &[AsText, AsText, Long], HiveType::String, ctx),
    ),
    scalar(
        "left(text, n)",
        "The first n characters, or all but the last -n.",
        2..=2,
        |args, ctx| call(LEFT, args, &[AsText, Long], HiveType::String, ctx),
    ),
    scalar(
        "right(text, n)",
        "The last n characters, or all but the first -n.",
        2..=2,
        |args, ctx| call(RIGHT, args, &[AsText, Long], HiveType::String, ctx),
    ),
    scalar("strpos(text, part)", "As `instr`.", 2..=2, |args, ctx| hive("instr", args, ctx)),
    scalar("btrim(text[, characters])", "As `trim`.", 1..=2, |args, ctx| hive("trim", args, ctx)),
    scalar("starts_with(text, prefix)", "Whether text starts with prefix.", 2..=2, |args, ctx| {
        hive("=", vec![hive("instr", convert(args, &[AsText], ctx)?, ctx)?, Typed::int(1)], ctx)
    }),
    scalar("random()", "As `rand`.", 0..=0, |args, ctx| hive("rand", args, ctx)),
    Function::new(
        "string_agg(text, separator)",
        "An aggregate: the values that are not NULL, joined in order of arrival.",
        2..=2,
        Binder::Aggregate(|mut call, ctx| {
            let separator = constant_text(&call.args, 1, ctx)?.unwrap_or_default();
            call.args = vec![AsText.convert(call.args.swap_remove(0), 0, ctx)?];
            hive(
                "array_join",
                vec![hive("collect_list", call, ctx)?, Typed::string(separator)],
                ctx,
            )
        }),
    ),
    Function::new(
        "bool_and(condition)",
        "An aggregate: whether every value that is not NULL is true.",
        1..=1,
        Binder::Aggregate(|call, ctx| of_booleans("min", call, ctx)),
    )
    .also(&["every"]),
    Function::new(
        "bool_or(condition)",
        "An aggregate: whether any value is true.",
        1..=1,
        Binder::Aggregate(|call, ctx| of_booleans("max", call, ctx)),
    ),
];

fn hive(name: &str, call: impl Into<Call>, ctx: &QueryContext) -> Result<Typed> {
    lookup(name).ok_or_else(|| error!(Internal, "there is no function {name}"))?.bind(call, ctx)
}

fn of_booleans(extreme: &str, call: Call, ctx: &QueryContext) -> Result<Typed> {
    match &call.args[0].ty {
        HiveType::Boolean => hive(extreme, call, ctx),
        other => Err(wrong_type(0, "a boolean", other)),
    }
}

fn time_type(value: &Typed) -> HiveType {
    if value.ty == HiveType::TimestampLocalTz { value.ty.clone() } else { HiveType::Timestamp }
}

/// A field of a time, from its day and the nanoseconds into it.
type Part = fn(i32, i64) -> f64;

const PARTS: &[(&str, Part)] = &[
    ("second", |_, nanos| (nanos % 60_000_000_000) as f64 / 1e9),
    ("millisecond", |_, nanos| (nanos % 60_000_000_000) as f64 / 1e6),
    ("microsecond", |_, nanos| (nanos % 60_000_000_000 / 1000) as f64),
    ("dow", |days, _| (iso_weekday(days) % 7).into()),
    ("isodow", |days, _| iso_weekday(days).into()),
    ("doy", |days, _| {
        (days - time::days_from_civil(time::civil_from_days(days).0, 1, 1) + 1).into()
    }),
    ("isoyear", |days, _| iso_week(days).0.into()),
    ("decade", |days, _| time::civil_from_days(days).0.div_euclid(10).into()),
    ("century", |days, _| (time::civil_from_days(days).0 + 99).div_euclid(100).into()),
];

fn date_part(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let field = constant_text(&args, 0, ctx)?.map(|field| field.to_lowercase());
    let (Some(field), [_, value]) = (field, exactly(args)) else {
        return Ok(Typed::null(HiveType::Double));
    };
    let is_count = matches!(value.ty, HiveType::TimestampLocalTz | HiveType::IntervalDayTime);
    let part = match field.trim_end_matches('s') {
        "epoch" if is_count => EPOCH.strict().call([value], HiveType::Double),
        "epoch" => call(EPOCH, vec![value], &[Moment], HiveType::Double, ctx)?,
        "week" => hive("weekofyear", vec![value], ctx)?,
        name @ ("year" | "quarter" | "month" | "day" | "hour" | "minute") => {
            hive(name, vec![value], ctx)?
        }
        name => {
            let index = PARTS.iter().position(|(known, _)| *known == name);
            let index =
                index.ok_or_else(|| error!(Unsupported, "the field '{field}' is not supported"))?;
            PART.strict()
                .call([Moment.convert(value, 1, ctx)?, Typed::int(index as i32)], HiveType::Double)
        }
    };
    assign(part, &HiveType::Double, ctx)
}

const PART: Udf = udf!("date_part", |args| {
    let (_, part) = PARTS[int(args, 1).value(0) as usize];
    unary::<Decimal128Type, Float64Type>(args, |nanos| {
        let (days, nanos) = time::split_days(nanos);
        part(days, nanos)
    })
});

const EPOCH: Udf = udf!("epoch_seconds", |args| {
    unary::<Decimal128Type, Float64Type>(args, |nanos| {
        let (seconds, nanos) = time::split_seconds(nanos);
        seconds as f64 + f64::from(nanos) / 1e9
    })
});

const FROM_SECONDS: Udf = udf!("from_epoch_seconds", |args| {
    let seconds = args.primitive::<Float64Type>(0);
    values::<Decimal128Type>(args, |row| {
        let seconds = Some(seconds.value(row)).filter(|seconds| seconds.abs() < 1e15);
        let nanos = |it: f64| {
            it.trunc() as i128 * NANOS_PER_SECOND + (it.fract() * 1e6).round() as i128 * 1000
        };
        Ok(seconds.map(nanos).and_then(time::in_range))
    })
});

fn shift(args: &skep_expr::Args, shift: fn(Zone, i128) -> i128) -> Result<arrow::array::ArrayRef> {
    let (time, id) = (args.primitive::<Decimal128Type>(0), args.text(1).value(0));
    let zone = Zone::parse(id).ok_or_else(|| error!(Invalid, "unknown time zone '{id}'"))?;
    values::<Decimal128Type>(args, |row| Ok(Some(shift(zone, time.value(row)))))
}

const TO_LOCAL: Udf = udf!("instant_in_zone", |args| shift(args, Zone::to_local));
const TO_INSTANT: Udf = udf!("time_in_zone", |args| shift(args, Zone::to_instant));

fn by_template(
    value: Typed,
    template: Option<String>,
    ty: HiveType,
    ctx: &QueryContext,
) -> Result<Typed> {
    let Some(template) = template else { return Ok(Typed::null(ty)) };
    let template = Typed::string(standard_template(&template)?);
    Ok(hive("cast_format", vec![value, template, Typed::null(ty)], ctx)?.folded())
}

/// PostgreSQL's template as SQL:2016's, which `cast_format` reads.
fn standard_template(mut rest: &str) -> Result<String> {
    const RENAMED: &[(&str, &str)] = &[
        ("MS", "FF3"),
        ("ID", "FMID"),
        ("FMID", "FMID"),
        ("US", "FF6"),
        ("SSSSS", "SSSSS"),
        ("SSSS", "SSSSS"),
        ("FM", "FM"),
        ("FX", "FX"),
    ];
    const MISSING: &[&str] =
        &["TZ", "OF", "TH", "TM", "CC", "RM", "J", "IDDD", "Y,YYY", "AD", "BC", "A.D.", "B.C."];
    let mut template = String::new();
    while let Some(first) = rest.chars().next() {
        let is_next = |name: &str| rest.starts_with(name) || rest.starts_with(&name.to_lowercase());
        if let Some(name) = MISSING.iter().find(|name| is_next(name)) {
            bail!(Unsupported, "{name} in a template is not supported");
        }
        let renamed = RENAMED.iter().find(|(name, _)| is_next(name));
        let (length, piece) = match (renamed, element_at(rest), first) {
            (Some((name, standard)), ..) => (name.len(), standard.to_string()),
            (_, Some(element), _) => (element.len(), element.into()),
            (.., '"') => {
                let inside = rest[1..].split('"').next().unwrap_or_default();
                (rest.len().min(inside.len() + 2), format!("\"{inside}\""))
            }
            (.., '-' | ':' | ' ' | '.' | '/' | ',') => (1, first.into()),
            _ => (first.len_utf8(), format!("\"{first}\"")),
        };
        template += &piece;
        rest = &rest[length..];
    }
    Ok(template)
}

const SPLIT_PART: Udf = udf!("split_part", |args| {
    let (delimiter, number) = (args.text(1), long(args, 2));
    pieces(args, |row, text| {
        let (delimiter, number) = (delimiter.value(row), number.value(row));
        let skipped = number.unsigned_abs().saturating_sub(1) as usize;
        let part = match number {
            0 => bail!(Data, "split_part: the field's position must not be zero"),
            _ if delimiter.is_empty() => Some(text).filter(|_| skipped == 0),
            1.. => text.split(delimiter).nth(skipped),
            _ => text.rsplit(delimiter).nth(skipped),
        };
        Ok(Some(part.unwrap_or_default()))
    })
});

/// The place after `count` characters, or before the last `-count`.
fn cut(text: &str, count: i64) -> usize {
    let mut starts = text.char_indices().map(|(start, _)| start);
    match count {
        0.. => starts.nth(count as usize).unwrap_or(text.len()),
        _ => starts.nth_back(count.unsigned_abs() as usize - 1).unwrap_or(0),
    }
}

const LEFT: Udf = udf!("left", |args| {
    let count = long(args, 1);
    pieces(args, |row, text| Ok(Some(&text[..cut(text, count.value(row))])))
});

const RIGHT: Udf = udf!("right", |args| {
    let count = long(args, 1);
    pieces(args, |row, text| match count.value(row) {
        0 => Ok(Some("")),
        count => Ok(Some(&text[cut(text, count.saturating_neg())..])),
    })
});
