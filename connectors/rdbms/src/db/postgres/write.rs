//! Rows into PostgreSQL, by COPY in its text format.

use std::pin::pin;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{SinkExt, TryStreamExt};
use skep_model::{HiveType, Result};
use tokio_postgres::Client;

use super::{SQL, failed};
use crate::db::store::Origin;
use crate::db::{Field, Mode, Rows, Target};

/// Holds the rows of an update until they are all there.
const CHANGES: &str = "pg_temp.skep_changes";

fn copy_text(rows: &Rows, fields: &[Field]) -> Bytes {
    let is_special = |byte: &u8| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r');
    let is_plain = !rows.bytes.iter().fold(false, |found, byte| found | is_special(byte));
    let mut out = Vec::with_capacity(rows.bytes.len() + 3 * rows.len() * fields.len());
    for row in 0..rows.len() {
        for (column, field) in fields.iter().enumerate() {
            match rows.cell(row, column) {
                None => out.extend(br"\N"),
                Some(bytes) if matches!(field.ty, HiveType::Binary) => {
                    out.extend(br"\\x");
                    out.extend(hex::encode(bytes).bytes());
                }
                Some(text) if is_plain || !text.iter().any(is_special) => {
                    out.extend_from_slice(text)
                }
                Some(text) => text.iter().for_each(|byte| match is_special(byte) {
                    true => out.extend(byte.escape_ascii()),
                    false => out.push(*byte),
                }),
            }
            out.push(if column + 1 == fields.len() { b'\n' } else { b'\t' });
        }
    }
    out.into()
}

/// The line and the rest of a context such as `COPY t, line 3, column a: "x"`.
fn place_in_copy(cause: &tokio_postgres::Error) -> Option<(u64, &str)> {
    let (_, place) = cause.as_db_error()?.where_()?.split_once(", line ")?;
    let (line, rest) =
        place.split_at(place.find(|ch: char| !ch.is_ascii_digit()).unwrap_or(place.len()));
    Some((
        line.parse().ok()?,
        rest.strip_prefix(", ").and_then(|rest| rest.split(':').next()).unwrap_or(""),
    ))
}

pub(super) async fn copy_in(
    client: &Client,
    table: &str,
    fields: &[Field],
    mut input: BoxStream<'_, Result<Rows>>,
) -> Result<u64> {
    let copy = format!("COPY {table} ({}) FROM STDIN", SQL.names(fields));
    let mut sink = pin!(client.copy_in(&copy).await.map_err(failed)?);
    let (mut origins, mut sent): (Vec<(u64, Origin)>, _) = (Vec::new(), 0);
    while let Some(rows) = input.try_next().await? {
        origins.push((sent, rows.origin.clone()));
        sent += rows.len() as u64;
        if sink.send(copy_text(&rows, fields)).await.is_err() {
            break;
        }
    }
    let cause = match sink.finish().await {
        Ok(_) => return Ok(sent),
        Err(cause) => cause,
    };
    let place = place_in_copy(&cause).and_then(|(line, column)| {
        let (before, origin) = origins.iter().rfind(|(before, _)| *before < line)?;
        Some((origin, line - before - 1, column.to_owned()))
    });
    Err(match place {
        Some((origin, row, column)) if column.is_empty() => origin.blame(row, failed(cause)),
        Some((origin, row, column)) => origin.blame(row, failed(cause).context(column)),
        None => failed(cause).context(format!("After {sent} rows")),
    })
}

/// As if row by row: of two rows with one key, the later wins.
pub(super) async fn update(
    client: &Client,
    target: &Target,
    rows: BoxStream<'_, Result<Rows>>,
) -> Result<u64> {
    let (table, names) = (SQL.table(&target.table), SQL.names(&target.fields));
    let create = format!(
        "CREATE TABLE {CHANGES} AS SELECT {names} FROM {table} WITH NO DATA; \
         ALTER TABLE {CHANGES} ADD \"#row\" bigserial"
    );
    client.batch_execute(&create).await.map_err(failed)?;
    let count = copy_in(client, CHANGES, &target.fields, rows).await?;

    let each = |fields: Vec<&Field>, text: fn(String) -> String, separator| {
        let each = fields.into_iter().map(|field| text(SQL.name(&field.name)));
        each.collect::<Vec<_>>().join(separator)
    };
    let (keys, assigned) = (|| target.key_fields().collect(), target.assigned());
    let lacks_a_key = each(keys(), |key| format!("{key} IS NULL"), " OR ");
    let matches = each(keys(), |key| format!("t.{key} = c.{key}"), " AND ");
    let assigned = assigned.iter().map(|&at| &target.fields[at]).collect();
    let values = each(assigned, |name| format!("{name} = c.{name}"), ", ");
    let identity = format!("{}, CASE WHEN {lacks_a_key} THEN \"#row\" END", SQL.names(keys()));
    let latest = format!(
        "(SELECT DISTINCT ON ({identity}) * FROM {CHANGES} ORDER BY {identity}, \"#row\" DESC) c"
    );
    let mut sql =
        format!("ANALYZE {CHANGES}; UPDATE {table} t SET {values} FROM {latest} WHERE {matches};");
    if target.mode == Mode::Upsert {
        sql += &format!(
            "INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {latest} \
             WHERE NOT EXISTS (SELECT FROM {table} t WHERE {matches});"
        );
    }
    client.batch_execute(&format!("{sql} DROP TABLE {CHANGES}")).await.map_err(failed)?;
    Ok(count)
}
