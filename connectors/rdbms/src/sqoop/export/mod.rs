//! `export`: files or a table into a database, in one of its transactions.

mod input;

use futures::{StreamExt, TryStreamExt};
use skep_model::{Result, bail, error};

use super::job::Saved;
use super::runs::Entry;
use super::{Flags, Run, import};
use crate::db::{self, Link, Mode, Relation, Target};

fn mode(flags: &Flags) -> Result<Mode> {
    Ok(match flags.get("update-mode").map(str::to_lowercase).as_deref() {
        None | Some("updateonly" | "allowinsert") if flags.list("update-key").is_empty() => {
            Mode::Insert
        }
        None | Some("updateonly") => Mode::Update,
        Some("allowinsert") => Mode::Upsert,
        Some(other) => bail!(Invalid, "--update-mode is updateonly or allowinsert, not '{other}'"),
    })
}

pub(super) fn check(flags: &Flags) -> Result<()> {
    flags.required("table")?;
    flags.need(&["table"], &["export-dir", "hcatalog-table"])?;
    flags.need(&["clear-staging-table"], &["staging-table"])?;
    flags.one_of(&["export-dir", "hcatalog-table"])?;
    flags.one_of(&["staging-table", "update-key"])?;
    flags.one_of(&["validate", "update-key"])?;
    import::partition(flags)?;
    mode(flags).map(drop)
}

pub(super) async fn run(run: &Run, job: Option<&Saved>) -> Result<u64> {
    let source = match run.flags.get("export-dir") {
        Some(path) => path.into(),
        None => import::table_name(run, None)?.to_string(),
    };
    let entry = Entry::start(run, job, &source, run.flags.required("table")?).await?;
    let outcome = export(run).await;
    entry.end(run, outcome).await
}

async fn export(run: &Run) -> Result<u64> {
    let (flags, database) = (&run.flags, run.database().await?);
    let mut link = database.connect().await?;
    let (table, mut fields) = link.table(flags.schema()?, flags.required("table")?).await?;
    if flags.has("columns") {
        let field = |name| Ok(fields[db::find(&fields, name)?].clone());
        fields = flags.list("columns").into_iter().map(field).collect::<Result<_>>()?;
    }
    if fields.is_empty() {
        bail!(Invalid, "There is no column to export");
    }
    let input::Input { fields, rows, meter } = input::open(run, fields, database.zone).await?;
    let keys = flags.list("update-key").into_iter().map(|name| db::find(&fields, name));
    let keys = keys.collect::<Result<_>>().map_err(|error| error.context("--update-key"))?;
    let mut target = Target { table: table.clone(), fields, mode: mode(flags)?, keys };
    if let Some(staging) = flags.get("staging-table") {
        target.table = link.table(flags.schema()?, staging).await?.0;
        if target.table == table {
            bail!(Invalid, "--staging-table cannot be the table itself");
        }
    }
    let (dialect, is_staged) = (link.dialect(), target.table != table);
    let (name, staging) = (dialect.table(&table), dialect.table(&target.table));

    link.begin().await?;
    if flags.has("clear-staging-table") {
        link.query(&format!("DELETE FROM {staging}")).await?;
    } else if is_staged && count(&mut *link, &target.table).await? > 0 {
        return Err(error!(Invalid, "Staging table {staging} is not empty")
            .with_hint("give --clear-staging-table"));
    }
    let before = if flags.has("validate") { Some(count(&mut *link, &table).await?) } else { None };
    let counted = meter.clone();
    let written = link
        .store(&target, rows.inspect_ok(move |rows| counted.add(rows.len(), 0)).boxed())
        .await?;
    if is_staged {
        let names = dialect.names(&target.fields);
        link.query(&format!("INSERT INTO {name} ({names}) SELECT {names} FROM {staging}")).await?;
        link.query(&format!("DELETE FROM {staging}")).await?;
    }
    if let Some(before) = before {
        let added = count(&mut *link, &table).await?.saturating_sub(before);
        if added != written {
            bail!(
                Data,
                "Validation failed: {written} rows were sent, and the table has {added} more"
            );
        }
        run.note("Data successfully validated");
    }
    link.commit().await?;
    meter.finish("Exported");
    Ok(written)
}

async fn count(link: &mut dyn Link, table: &Relation) -> Result<u64> {
    link.count(&format!("SELECT COUNT(*) FROM {}", link.dialect().table(table))).await
}
