//! Seconds from 1970, time zones, and dates read and printed by a pattern.

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, Int64Type};
use skep_expr::{Args, Options, Rules, Typed, Udf, Zone, assign, parse, time, udf};
use skep_model::{ErrorKind, HiveType, QueryContext, Result, bail};

use super::bind::Param::{AsText, Long, Moment, Primitive, Text};
use super::bind::{convert, exactly, is_temporal, wrong_type};
use super::kernel::{Prepared, int, long, texts, unary, values};
use super::scalar;
use crate::Function;
use crate::java::dates::{Calendar, DatePattern, Dialect, Resolver};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "from_unixtime(seconds[, pattern])",
        "Seconds from 1970 as text in the session's zone, by default as yyyy-MM-dd HH:mm:ss.",
        1..=2,
        |args, ctx| {
            let mut args = convert(args, &[Long, Text], ctx)?;
            if args.len() == 1 {
                args.push(default_pattern(dialect(ctx)?));
            }
            with_settings(FROM_UNIXTIME, args, HiveType::String, ctx)
        },
    ),
    scalar(
        "unix_timestamp([time[, pattern]])",
        "As to_unix_timestamp. With no arguments, the second in which the statement started.",
        0..=2,
        |args, ctx| match args.len() {
            0 => Ok(Typed::bigint(ctx.now.timestamp())),
            _ => to_unix_timestamp(args, ctx),
        },
    ),
    scalar(
        "to_unix_timestamp(time[, pattern])",
        "The seconds from 1970 to a date, timestamp or text in the session's zone. NULL if the \
         text does not fit the pattern.",
        1..=2,
        to_unix_timestamp,
    ),
    scalar(
        "date_format(time, pattern)",
        "A date, timestamp or text, printed by a Java pattern such as 'yyyy-MM-dd'.",
        2..=2,
        |args, ctx| {
            with_settings(DATE_FORMAT, convert(args, &[Moment, Text], ctx)?, HiveType::String, ctx)
        },
    ),
    scalar(
        "from_utc_timestamp(timestamp, zone)",
        "The time in a zone when it is that time in UTC. An unknown zone is taken as UTC.",
        2..=2,
        |args, ctx| move_zone(FROM_UTC, args, ctx),
    ),
    scalar(
        "to_utc_timestamp(timestamp, zone)",
        "The time in UTC when it is that time in a zone. An unknown zone is taken as UTC.",
        2..=2,
        |args, ctx| move_zone(TO_UTC, args, ctx),
    ),
    scalar(
        "to_epoch_milli(timestamp)",
        "The milliseconds from 1970. A timestamp with no zone is taken to be in UTC.",
        1..=1,
        |args, _| match &args[0].ty {
            HiveType::Timestamp | HiveType::TimestampLocalTz => {
                Ok(EPOCH_MILLI.call(args, HiveType::BigInt))
            }
            HiveType::Void => Ok(Typed::null(HiveType::BigInt)),
            other => Err(wrong_type(0, "a timestamp", other)),
        },
    ),
];

const FORMATTER_KEY: &str = "hive.datetime.formatter";
const RESOLVER_KEY: &str = "hive.datetime.formatter.resolver.style";

/// A kernel is told its dialect by a place in this list.
const DIALECTS: [(&str, Dialect); 4] = [
    ("SIMPLE", Dialect::Simple(Calendar::Hybrid)),
    ("STRICT", Dialect::DateTime(Resolver::Strict)),
    ("SMART", Dialect::DateTime(Resolver::Smart)),
    ("LENIENT", Dialect::DateTime(Resolver::Lenient)),
];

/// The session's place in [`DIALECTS`].
fn dialect(ctx: &QueryContext) -> Result<usize> {
    let by_version = if Rules::of(ctx).simple_date_patterns { "SIMPLE" } else { "DATETIME" };
    match ctx.setting(FORMATTER_KEY).unwrap_or(by_version).to_ascii_uppercase().as_str() {
        "SIMPLE" => return Ok(0),
        "DATETIME" => {}
        other => bail!(Invalid, "{FORMATTER_KEY} must be DATETIME or SIMPLE, not {other}"),
    }
    let style = ctx.setting(RESOLVER_KEY).unwrap_or("SMART");
    match DIALECTS.iter().rposition(|(name, _)| name.eq_ignore_ascii_case(style)) {
        Some(place @ 1..) => Ok(place),
        _ => bail!(Invalid, "{RESOLVER_KEY} must be STRICT, SMART or LENIENT, not {style}"),
    }
}

fn default_pattern(dialect: usize) -> Typed {
    Typed::string(match DIALECTS[dialect].1 {
        Dialect::Simple(_) => "yyyy-MM-dd HH:mm:ss",
        Dialect::DateTime(_) => "uuuu-MM-dd HH:mm:ss",
    })
}

/// Calls a kernel that takes a value and a pattern, and then what [`settings`] reads.
fn with_settings(udf: Udf, args: Vec<Typed>, ty: HiveType, ctx: &QueryContext) -> Result<Typed> {
    let settings = [Typed::int(dialect(ctx)? as i32), Options::of(ctx)?.to_arg()];
    Ok(udf.strict().call(args.into_iter().chain(settings), ty))
}

fn settings(args: &Args) -> Result<(Dialect, Options)> {
    Ok((DIALECTS[int(args, 2).value(0) as usize].1, Options::from_arg(args, 3)?))
}

/// `None` for a malformed pattern, which makes these functions NULL.
fn pattern_or_null(pattern: &str, dialect: Dialect) -> Result<Option<DatePattern>> {
    match DatePattern::new(pattern, dialect) {
        Err(error) if error.kind == ErrorKind::Data => Ok(None),
        result => result.map(Some),
    }
}

const FROM_UNIXTIME: Udf = udf!("from_unixtime", |args| {
    let (seconds, (dialect, options)) = (long(args, 0), settings(args)?);
    let mut pattern = Prepared::new(args.text(1), |pattern| DatePattern::new(pattern, dialect));
    texts(args, |row, out| Ok(pattern.get(row)?.print(seconds.value(row), 0, options.zone, out)))
})
.costly();

const DATE_FORMAT: Udf = udf!("date_format", |args| {
    let (local, (mut dialect, options)) = (args.primitive::<Decimal128Type>(0), settings(args)?);
    // Hive 2 holds its timestamps on the same calendar that it prints them by, so no day moves.
    if let (Dialect::Simple(calendar), true) = (&mut dialect, options.rules.zoned_timestamps) {
        *calendar = Calendar::Gregorian;
    }
    let mut pattern = Prepared::new(args.text(1), |pattern| pattern_or_null(pattern, dialect));
    texts(args, |row, out| {
        let (local, nanos) = time::split_seconds(local.value(row));
        let instant = local - i64::from(options.zone.offset_at_local(local));
        Ok(pattern
            .get(row)?
            .as_ref()
            .is_some_and(|pattern| pattern.print(instant, nanos, options.zone, out)))
    })
})
.costly();

fn to_unix_timestamp(mut args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let options = Options::of(ctx)?.to_arg();
    match &args[0].ty {
        ty if is_temporal(ty) => {
            let instant = assign(args.swap_remove(0), &HiveType::TimestampLocalTz, ctx)?;
            let udf =
                if Rules::of(ctx).seconds_round_to_1970 { OLD_EPOCH_SECOND } else { EPOCH_SECOND };
            return Ok(udf.strict().call([instant], HiveType::BigInt));
        }
        ty if ty.is_text() || *ty == HiveType::Void => args = convert(args, &[Text], ctx)?,
        other => return Err(wrong_type(0, "a date, a timestamp or text", other)),
    }
    match (args.len(), dialect(ctx)?) {
        (1, simple @ 0) => args.push(default_pattern(simple)),
        (1, _) => return Ok(READ_PLAIN.strict().call([args.remove(0), options], HiveType::BigInt)),
        _ => {}
    }
    with_settings(READ, args, HiveType::BigInt, ctx)
}

const READ: Udf = udf!("to_unix_timestamp", |args| {
    let (text, (dialect, options)) = (args.text(0), settings(args)?);
    let mut pattern = Prepared::new(args.text(1), |pattern| pattern_or_null(pattern, dialect));
    values::<Int64Type>(args, |row| {
        Ok(pattern
            .get(row)?
            .as_ref()
            .and_then(|pattern| pattern.parse(text.value(row), options.zone)))
    })
})
.costly();

const READ_PLAIN: Udf = udf!("plain_to_unix_timestamp", |args| {
    let (text, Options { rules, zone }) = (args.text(0), Options::from_arg(args, 1)?);
    Ok(args.build_primitive::<Int64Type>(|row| {
        let local = time::split_seconds(parse::timestamp(text.get(row)?.as_bytes(), rules)?).0;
        Some(local - i64::from(zone.offset_at_local(local)))
    }))
})
.costly();

const EPOCH_SECOND: Udf = udf!("to_epoch_second", |args| {
    unary::<Decimal128Type, Int64Type>(args, |nanos| time::split_seconds(nanos).0)
});

const OLD_EPOCH_SECOND: Udf = udf!("to_epoch_second_toward_1970", |args| {
    let seconds = |nanos| time::split_seconds(time::with_seconds_toward_1970(nanos)).0;
    unary::<Decimal128Type, Int64Type>(args, seconds)
});

pub(super) const EPOCH_MILLI: Udf = udf!("to_epoch_milli", |args| {
    unary::<Decimal128Type, Int64Type>(args, |nanos| nanos.div_euclid(1_000_000) as i64)
});

fn move_zone(udf: Udf, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let [time, zone] = exactly(convert(args, &[Primitive, AsText], ctx)?);
    Ok(udf.strict().call([assign(time, &HiveType::Timestamp, ctx)?, zone], HiveType::Timestamp))
}

/// As `java.util.TimeZone`, which knows offsets only after `GMT`, and takes what it does not know
/// for GMT.
fn zone_or_utc(id: &str) -> Zone {
    let is_other_offset = id.trim_start_matches(['U', 'T', 'C']).starts_with(['+', '-']);
    Zone::parse(id).filter(|_| !is_other_offset).unwrap_or(Zone::Fixed(0))
}

fn in_zones(args: &Args, convert: fn(Zone, i128) -> i128) -> Result<ArrayRef> {
    let time = args.primitive::<Decimal128Type>(0);
    let mut zone = Prepared::new(args.text(1), |id| Ok(zone_or_utc(id)));
    values::<Decimal128Type>(args, |row| Ok(Some(convert(*zone.get(row)?, time.value(row)))))
}

const FROM_UTC: Udf = udf!("from_utc_timestamp", |args| in_zones(args, Zone::to_local)).costly();
const TO_UTC: Udf = udf!("to_utc_timestamp", |args| in_zones(args, Zone::to_instant)).costly();
