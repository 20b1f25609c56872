//! Facts of the session and the statement. Each is bound to a literal.

use skep_expr::{Typed, Zone, time};
use skep_model::{HiveType, HiveVersion, QueryContext, Result, error};

use super::constructors::make_array;
use super::scalar;
use crate::Function;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar("current_database()", "The session's database.", 0..=0, |_, ctx| {
        Ok(Typed::string(&ctx.database))
    })
    .also(&["current_schema"]),
    scalar("current_catalog()", "Always `hive`.", 0..=0, |_, _| Ok(Typed::string("hive"))),
    scalar("current_user()", "The session's user.", 0..=0, |_, ctx| Ok(Typed::string(&ctx.user)))
        .also(&["logged_in_user"]),
    scalar(
        "current_groups()",
        "The user's roles, and groups in the directory.",
        0..=0,
        |_, ctx| make_array(ctx.groups.iter().map(Typed::string).collect(), ctx),
    ),
    scalar(
        "current_date()",
        "The date on which the statement started, in the session's zone.",
        0..=0,
        |_, ctx| Ok(Typed::date(time::split_days(local_now(ctx)?).0)),
    ),
    scalar(
        "current_timestamp()",
        "The time at which the statement started, in the session's zone.",
        0..=0,
        |_, ctx| Ok(Typed::wide(local_now(ctx)?, HiveType::Timestamp)),
    ),
    scalar(
        "version()",
        "The version of Hive whose answers the session gives, then Skep's as the revision.",
        0..=0,
        |_, ctx| Ok(Typed::string(format!("{} r{SKEP}", hive_version(ctx)))),
    ),
    scalar("buildversion()", "As version, in other words.", 0..=0, |_, ctx| {
        Ok(Typed::string(format!("{} from {SKEP}", hive_version(ctx))))
    }),
    scalar("typeof(value)", "The name of a value's type.", 1..=1, |args, _| {
        Ok(Typed::string(args[0].ty.to_string()))
    }),
    scalar(
        "in_file(text, file)",
        "Not supported: load the file into a table, and use IN.",
        2..=2,
        |_, _| {
            Err(error!(Unsupported, "a function cannot read files")
                .with_hint("load the file into a table t, and write `text IN (SELECT * FROM t)`"))
        },
    ),
];

const SKEP: &str = concat!("skep-", env!("CARGO_PKG_VERSION"));

fn hive_version(ctx: &QueryContext) -> &'static str {
    match ctx.version {
        HiveVersion::V2 => "2.3.9",
        HiveVersion::V3 => "3.1.3",
        HiveVersion::V4 => "4.0.1",
    }
}

/// To the millisecond, as Java's clock has it.
fn local_now(ctx: &QueryContext) -> Result<i128> {
    Ok(Zone::of(ctx)?.to_local(i128::from(ctx.now.timestamp_millis()) * 1_000_000))
}
