//! MSCK: comparing a table's partitions with its directories.

use std::collections::HashSet;

use skep_fs::{Location, Snapshot, is_hidden};
use skep_metastore::PartitionValues;
use skep_model::{Result, Table, error, partition_part};
use skep_syntax::ast::Msck;

use super::Edit;
use super::selection::{Selection, typed_value};
use super::table::directory;
use crate::context::Context;
use crate::partitions;

const PATH_VALIDATION: &str = "hive.msck.path.validation";

pub(super) async fn run(context: &Context, msck: &Msck) -> Result<()> {
    let edit = Edit::begin(context).await?;
    let table = edit.table(&msck.table).await?;
    let selection = Selection::filtered(context, &table, &msck.filters)?;
    let found = partition_directories(context, edit.transaction.view(), &table).await?;
    let known = edit.transaction.partitions(&table.name, &[]).await?;
    let report = |what: &str, values: &[Option<String>]| {
        let name = edit.partition_name(&table, values);
        context.monitor.log(format!("{what}: {}:{name}", table.name.name));
    };

    let mut known_values: HashSet<_> = known.iter().map(|known| known.values.clone()).collect();
    let known_locations: HashSet<_> = known.iter().map(|known| &known.location).collect();
    let mut added = Vec::new();
    for (values, location) in found {
        let location = location.to_string();
        if selection.matches(&values)?
            && !known_locations.contains(&location)
            && known_values.insert(values.clone())
        {
            let adds = msck.repair && msck.add;
            report(
                if adds { "Repair: Added partition" } else { "Partition not in metastore" },
                &values,
            );
            let partition =
                skep_model::Partition { location, ..edit.new_partition(&table, values)? };
            added.extend(adds.then_some(partition));
        }
    }
    edit.transaction.put_partitions(&table.name, &added).await?;

    for partition in &known {
        if selection.matches(&partition.values)?
            && edit.transaction.view().status(&partition.location.parse()?).await?.is_none()
        {
            if msck.repair && msck.drop {
                edit.transaction.drop_partitions(&table.name, &partition.values).await?;
                edit.forget_statistics(&table, std::slice::from_ref(partition)).await?;
                report("Repair: Dropped partition", &partition.values);
            } else {
                report("Partition missing from the file system", &partition.values);
            }
        }
    }
    edit.commit().await
}

/// The directories beneath a table's that are named as its partitions would be.
async fn partition_directories(
    context: &Context,
    snapshot: &Snapshot,
    table: &Table,
) -> Result<Vec<(PartitionValues, Location)>> {
    let mut level = vec![(Vec::new(), directory(table)?)];
    let is_strict = context.query.setting(PATH_VALIDATION).is_none_or(|mode| mode == "throw");
    for column in &table.partition_columns {
        for (values, parent) in std::mem::take(&mut level) {
            for child in snapshot.list(&parent).await? {
                let location = child.location.clone();
                let part = partition_part(location.name()).filter(|(name, _)| *name == column.name);
                if !child.is_directory() || (part.is_none() && is_hidden(location.name())) {
                    continue;
                }
                let value = match part.map(|(_, text)| text).filter(|text| !text.is_empty()) {
                    Some(text) if text == partitions::default_name(&context.query) => None,
                    Some(text) if !typed_value(context, &column.ty, &text)?.is_null() => Some(text),
                    _ if is_strict => {
                        let (name, ty) = (&column.name, &column.ty);
                        return Err(error!(Invalid, "{location} is not named {name}=<{ty}>")
                            .with_hint(format!("SET {PATH_VALIDATION}=skip to pass over it")));
                    }
                    _ => continue,
                };
                level.push(([&values[..], &[value]].concat(), location));
            }
        }
    }
    level.retain(|(values, _)| !values.is_empty());
    Ok(level)
}
