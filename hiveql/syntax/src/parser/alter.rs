//! ALTER.

use skep_model::{Properties, Result};

use super::Parser;
use super::expr::Precedence;
use super::statement::UNSUPPORTED_OBJECTS;
use crate::ast::{
    AlterDatabase, AlterTable, BinaryOp, ChangeColumn, ColumnPlace, Ddl, Msck, PartitionFilter,
    PartitionSpec,
};

impl Parser<'_> {
    pub(super) fn alter(&mut self) -> Result<Ddl> {
        self.refuse("ALTER ", UNSUPPORTED_OBJECTS)?;
        if self.eat_any(&["database", "schema"]) {
            return Ok(Ddl::AlterDatabase(self.identifier()?, self.database_action()?));
        }
        if self.eat("materialized view") {
            return self.alter_materialized_view();
        }
        if self.eat("index") {
            return self.alter_index();
        }
        let view = self.choose(&[("table", false), ("view", true)]);
        let view = view.ok_or_else(|| self.expected("TABLE, VIEW, DATABASE or INDEX"))?;
        let table = self.object_name()?;
        if view && (self.eat("as") || self.peek().is_any(&["select", "with"])) {
            return Ok(Ddl::RedefineView(table, self.written(Self::query)?));
        }
        if self.eat("recover partitions") {
            let msck = Msck { table, repair: true, add: true, drop: false, filters: Vec::new() };
            return Ok(Ddl::Msck(msck));
        }
        let mut partition = self.partition_spec()?;
        let action = self.table_action(&mut partition)?;
        Ok(Ddl::AlterTable { table, view, partition, action })
    }

    fn database_action(&mut self) -> Result<AlterDatabase> {
        self.expect("set")?;
        Ok(if self.eat("dbproperties") {
            AlterDatabase::SetProperties(self.properties()?)
        } else if self.eat("owner") {
            AlterDatabase::SetOwner(self.principal()?)
        } else if self.eat("location") {
            AlterDatabase::SetLocation(self.string()?)
        } else if self.eat("managedlocation") {
            AlterDatabase::SetManagedLocation(self.string()?)
        } else {
            return Err(self.expected("DBPROPERTIES, OWNER, LOCATION or MANAGEDLOCATION"));
        })
    }

    fn alter_materialized_view(&mut self) -> Result<Ddl> {
        let name = self.object_name()?;
        if self.eat("rebuild") {
            return Ok(Ddl::RebuildMaterializedView(name));
        }
        let enabled = self.choose(&[("enable rewrite", true), ("disable rewrite", false)]);
        let missing = || self.expected("REBUILD, ENABLE REWRITE or DISABLE REWRITE");
        Ok(Ddl::SetRewrite(name, enabled.ok_or_else(missing)?))
    }

    fn alter_index(&mut self) -> Result<Ddl> {
        let name = self.identifier()?;
        self.expect("on")?;
        let table = self.object_name()?;
        self.partition_spec()?;
        if self.after("set idxproperties", Self::properties)?.is_none() {
            self.expect("rebuild")?;
        }
        Ok(Ddl::AlterIndex { name, table })
    }

    fn table_action(&mut self, partition: &mut PartitionSpec) -> Result<AlterTable> {
        self.refuse(
            "ALTER TABLE ... ",
            &["enable", "disable", "execute", "convert to iceberg", "create", "set partition spec"],
        )?;
        let plain_actions = [
            ("not clustered", AlterTable::SetBuckets(None)),
            ("not sorted", AlterTable::NotSorted),
            ("not skewed", AlterTable::SetSkew(None)),
            ("not stored as directories", AlterTable::NotStoredAsDirectories),
            ("concatenate", AlterTable::Compact),
        ];
        if let Some(action) = self.choose(&plain_actions) {
            return Ok(action);
        }
        let unknown = self.expected("what to alter, such as ADD, DROP, RENAME, SET or CHANGE");
        Ok(match self.advance().text.to_ascii_lowercase().as_str() {
            "add" => self.add_action()?,
            "drop" => self.drop_action()?,
            "set" => self.set_action()?,
            "unset" => self.unset_action()?,
            "update" => self.update_action()?,
            "change" => self.change_column()?,
            "compact" => self.compact()?,
            "convert" => {
                self.expect("to acid")?;
                let acid = [("transactional", "true"), ("transactional_properties", "default")];
                let mut properties: Properties = acid.map(|(k, v)| (k.into(), v.into())).into();
                properties.extend(self.table_properties()?);
                AlterTable::SetProperties(properties)
            }
            "rename" => {
                self.expect("to")?;
                match partition.is_empty() {
                    true => AlterTable::Rename(self.object_name()?),
                    false => AlterTable::RenamePartition(self.required_partition_spec()?),
                }
            }
            "replace" => {
                self.expect("columns")?;
                let columns = self.parenthesized_list(Self::column)?;
                AlterTable::ReplaceColumns { columns, cascade: self.cascade() }
            }
            "partition" => {
                self.expect("column")?;
                AlterTable::ChangePartitionColumn(self.parenthesized(Self::column)?)
            }
            "exchange" => {
                let partition = self.required_partition_spec()?;
                self.expect("with table")?;
                AlterTable::ExchangePartition { partition, source: self.object_name()? }
            }
            "clustered" => {
                self.expect("by")?;
                AlterTable::SetBuckets(Some(self.buckets()?))
            }
            "into" => AlterTable::SetBucketCount(self.bucket_count()?),
            "skewed" => {
                self.expect("by")?;
                AlterTable::SetSkew(Some(self.skew()?))
            }
            "touch" | "archive" | "unarchive" => {
                partition.extend(self.partition_spec()?);
                AlterTable::Touch
            }
            _ => return Err(unknown),
        })
    }

    fn add_action(&mut self) -> Result<AlterTable> {
        if self.eat_any(&["columns", "column"]) {
            let columns = self.parenthesized_list(Self::column)?;
            return Ok(AlterTable::AddColumns { columns, cascade: self.cascade() });
        }
        if self.at("constraint") || self.at_table_constraint() {
            return self.table_constraint().map(AlterTable::AddConstraint);
        }
        let if_not_exists = self.eat("if not exists");
        let mut partitions = Vec::new();
        while partitions.is_empty() || self.at("partition") {
            let spec = self.required_partition_spec()?;
            partitions.push((spec, self.after("location", Self::string)?));
        }
        Ok(AlterTable::AddPartitions { if_not_exists, partitions })
    }

    fn drop_action(&mut self) -> Result<AlterTable> {
        if let Some(name) = self.after("constraint", Self::identifier)? {
            return Ok(AlterTable::DropConstraint(name));
        }
        if self.peek().is_any(&["column", "columns"]) {
            return Err(self.unsupported("DROP COLUMN").with_hint("use REPLACE COLUMNS"));
        }
        let if_exists = self.eat("if exists");
        let filters = self.list(|parser| {
            parser.expect("partition")?;
            parser.parenthesized_list(Self::partition_filter)
        })?;
        self.eat("ignore protection");
        Ok(AlterTable::DropPartitions { if_exists, filters, purge: self.eat("purge") })
    }

    pub(super) fn partition_filter(&mut self) -> Result<PartitionFilter> {
        let column = self.identifier()?;
        let op = match self.binary_op() {
            Some((op, Precedence::Equality | Precedence::Comparison))
                if op != BinaryOp::NullSafeEq =>
            {
                Some(op)
            }
            _ if self.at("like") => None,
            _ => return Err(self.expected("a comparison, such as = or <")),
        };
        self.advance();
        Ok(PartitionFilter { column, op, value: self.partition_value()? })
    }

    fn set_action(&mut self) -> Result<AlterTable> {
        Ok(if self.eat_any(&["tblproperties", "properties"]) {
            AlterTable::SetProperties(self.properties()?)
        } else if self.eat("serdeproperties") {
            AlterTable::SetSerdeProperties(self.properties()?)
        } else if self.eat("serde") {
            AlterTable::SetSerde { class: self.string()?, properties: self.serde_properties()? }
        } else if self.eat("fileformat") {
            AlterTable::SetFileFormat(self.file_format()?)
        } else if self.eat("location") {
            AlterTable::SetLocation(self.string()?)
        } else if self.eat("owner") {
            AlterTable::SetOwner(self.principal()?)
        } else if self.eat("skewed location") {
            self.parenthesized_list(Self::expr)?;
            AlterTable::SetSkewedLocations
        } else {
            let choices = "TBLPROPERTIES, SERDE, SERDEPROPERTIES, FILEFORMAT, LOCATION or OWNER";
            return Err(self.expected(choices));
        })
    }

    fn unset_action(&mut self) -> Result<AlterTable> {
        if self.eat("serdeproperties") {
            return self.parenthesized_list(Self::string).map(AlterTable::UnsetSerdeProperties);
        }
        self.expect("tblproperties")?;
        let if_exists = self.eat("if exists");
        Ok(AlterTable::UnsetProperties { keys: self.parenthesized_list(Self::string)?, if_exists })
    }

    fn update_action(&mut self) -> Result<AlterTable> {
        if self.eat("columns") {
            return Ok(AlterTable::UpdateColumns { cascade: self.cascade() });
        }
        self.expect("statistics")?;
        let column = self.eat_any(&["for column", "for"]).then(|| self.identifier()).transpose()?;
        self.expect("set")?;
        let values = self.properties()?;
        self.comment()?;
        Ok(AlterTable::UpdateStatistics { column, values })
    }

    fn change_column(&mut self) -> Result<AlterTable> {
        self.eat("column");
        let old_name = self.identifier()?;
        let mut constraints = Vec::new();
        let column = self.constrained_column(&mut constraints)?;
        let place = match self.eat("first") {
            true => Some(ColumnPlace::First),
            false => self.after("after", Self::identifier)?.map(ColumnPlace::After),
        };
        let cascade = self.cascade();
        Ok(AlterTable::ChangeColumn(ChangeColumn { old_name, column, constraints, place, cascade }))
    }

    /// Every kind of compaction merges small files at once, so its options change nothing.
    fn compact(&mut self) -> Result<AlterTable> {
        let unknown = self.expected("'major', 'minor' or 'rebalance'");
        if !["major", "minor", "rebalance"].contains(&self.string()?.to_lowercase().as_str()) {
            return Err(unknown);
        }
        self.after("clustered into", Self::bucket_count)?;
        self.eat("and wait");
        self.after("pool", Self::string)?;
        self.after("with overwrite tblproperties", Self::properties)?;
        self.after("order by", Self::order_items)?;
        Ok(AlterTable::Compact)
    }
}
