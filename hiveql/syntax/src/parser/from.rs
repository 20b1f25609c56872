//! The FROM clause.

use skep_model::{Position, Result, error};

use super::Parser;
use super::call::{function, plain_call};
use super::expr::{binary, chain, node};
use super::query::{ascending, plain_query, plain_select};
use crate::ast::{
    BinaryOp, Expr, ExprKind, FromClause, Ident, Join, JoinConstraint, JoinKind, LateralView,
    QueryBody, Sample, SampleSize, SelectItem, Source, SourceKind, TableAlias,
};
use crate::lexer::Kind;

const JOINS: &[(&str, JoinKind)] = &[
    ("join", JoinKind::Inner),
    ("inner join", JoinKind::Inner),
    ("cross join", JoinKind::Inner),
    ("left join", JoinKind::Left),
    ("left outer join", JoinKind::Left),
    ("right join", JoinKind::Right),
    ("right outer join", JoinKind::Right),
    ("full join", JoinKind::Full),
    ("full outer join", JoinKind::Full),
    ("left semi join", JoinKind::LeftSemi),
    ("left anti join", JoinKind::LeftAnti),
    ("anti join", JoinKind::LeftAnti),
];

/// Hive's partitioned table functions that hand their rows on unchanged.
const IDENTITY_FUNCTIONS: &[&str] =
    &["noop", "noopwithmap", "noopstreaming", "noopwithmapstreaming"];

/// As in Hive, the most tables of one UNIQUEJOIN.
const MAX_UNIQUE_JOIN_TABLES: usize = 16;

impl Parser<'_> {
    pub(super) fn joined_sources(&mut self) -> Result<FromClause> {
        if self.eat("uniquejoin") {
            return self.unique_join();
        }
        let mut from = FromClause { first: self.source()?, joins: Vec::new() };
        loop {
            let position = self.position();
            self.refuse("", &["natural"])?;
            let is_comma = self.eat(",");
            let kind = if is_comma { Some(JoinKind::Inner) } else { self.choose(JOINS) };
            let Some(kind) = kind else { return Ok(from) };
            let source = self.source()?;
            let constraint = if is_comma {
                JoinConstraint::None
            } else if self.eat("on") {
                JoinConstraint::On(self.expr()?)
            } else if self.eat("using") {
                JoinConstraint::Using(self.parenthesized_list(Self::identifier)?)
            } else {
                JoinConstraint::None
            };
            from.joins.push(Join { kind, source, constraint, position });
        }
    }

    pub(super) fn source(&mut self) -> Result<Source> {
        let position = self.position();
        let kind = if self.at_subquery() {
            SourceKind::Query(self.subquery()?)
        } else if self.at("(") {
            let joins = self.nested(1, |parser| parser.parenthesized(Self::joined_sources))?;
            SourceKind::Joins(Box::new(joins))
        } else if self.eat("table") {
            SourceKind::Query(self.subquery()?)
        } else if self.look(1).is("(") && self.look(2).is("on") {
            return self.nested(3, Self::partitioned_function);
        } else if self.look(1).is("(") && !self.look(3).is("=") {
            SourceKind::Function(Box::new(self.call()?), position)
        } else {
            return self.table_source(true);
        };
        Ok(Source { kind, alias: self.table_alias()?, lateral_views: self.lateral_views()? })
    }

    fn table_source(&mut self, may_name_columns: bool) -> Result<Source> {
        self.refuse("a subquery after ", &["lateral"])?;
        let name = self.table_name()?;
        if self.at("(") && self.look(1).kind == Kind::String {
            return Err(self.unsupported("setting a table's properties in FROM"));
        }
        self.refuse("", &["for system_time", "for system_version"])?;
        let mut sample = self.after("tablesample", Self::sample)?;
        let alias = match may_name_columns {
            true => self.table_alias()?,
            false => self.optional_alias()?.map(|name| TableAlias { name, columns: Vec::new() }),
        };
        if sample.is_none() {
            sample = self.after("tablesample", Self::sample)?;
        }
        let kind = SourceKind::Table(name, sample);
        Ok(Source { kind, alias, lateral_views: self.lateral_views()? })
    }

    fn table_alias(&mut self) -> Result<Option<TableAlias>> {
        let Some(name) = self.optional_alias()? else { return Ok(None) };
        Ok(Some(TableAlias { name, columns: self.optional_names()? }))
    }

    fn sample(&mut self) -> Result<Sample> {
        self.parenthesized(|parser| {
            if parser.eat("bucket") {
                return parser.bucket_sample();
            }
            if parser.look(1).is("percent") {
                let position = parser.position();
                let percent = parser.number()?;
                parser.advance();
                if !(0.0..=100.0).contains(&percent) {
                    return Err(error!(Invalid, "a sample cannot exceed 100 percent").at(position));
                }
                return Ok(Sample::Size(SampleSize::Percent(percent)));
            }
            if parser.peek().kind == Kind::Number {
                let rows = parser.number()?;
                parser.expect("rows")?;
                return Ok(Sample::Rows(rows));
            }
            let bytes = byte_count(parser.peek().text);
            let bytes = bytes.ok_or_else(|| parser.expected("a sample's size"))?;
            parser.advance();
            Ok(Sample::Size(SampleSize::Bytes(bytes)))
        })
    }

    fn bucket_sample(&mut self) -> Result<Sample> {
        let position = self.position();
        let bucket = self.number()?;
        self.expect("out of")?;
        let buckets = self.number()?;
        if !(1..=buckets).contains(&bucket) {
            return Err(error!(Invalid, "there is no bucket {bucket} of {buckets}").at(position));
        }
        let keys = self.after("on", |parser| parser.list(Self::expr))?.unwrap_or_default();
        Ok(Sample::Bucket { bucket, buckets, keys })
    }

    pub(super) fn lateral_views(&mut self) -> Result<Vec<LateralView>> {
        let mut views = Vec::new();
        loop {
            let position = self.position();
            views.push(if self.eat_any(&["lateral view", ", lateral view"]) {
                self.lateral_view(position)?
            } else if self.eat_any(&["lateral table", ", lateral table"]) {
                self.lateral_values(position)?
            } else {
                return Ok(views);
            });
        }
    }

    fn lateral_view(&mut self, position: Position) -> Result<LateralView> {
        let outer = self.eat("outer");
        let function = self.call()?;
        // Before Hive 1.2, `table` was not reserved.
        let name = if self.at("table as") { self.any_name()? } else { self.identifier()? };
        let mut columns: Vec<_> = self.after("as", Self::identifier)?.into_iter().collect();
        // A comma may also start another view, or join a subquery.
        while !columns.is_empty() && !self.look(1).is_any(&["lateral", "("]) && self.eat(",") {
            columns.push(self.identifier()?);
        }
        Ok(LateralView { outer, function, alias: TableAlias { name, columns }, position })
    }

    /// `LATERAL TABLE(VALUES ...)` is `inline` of an array of its rows.
    fn lateral_values(&mut self, position: Position) -> Result<LateralView> {
        let rows = self.parenthesized(Self::values)?.into_iter().map(|row| {
            function("struct", row.into_iter().map(|item| item.expr).collect(), position)
        });
        let inline = plain_call("inline", vec![function("array", rows.collect(), position)]);
        let alias = self.table_alias()?.ok_or_else(|| self.expected("an alias"))?;
        Ok(LateralView { outer: false, function: inline, alias, position })
    }

    /// `noop(ON source PARTITION BY ... ORDER BY ...)` is a subquery that sorts its source.
    fn partitioned_function(&mut self) -> Result<Source> {
        let name = self.peek();
        if !name.is_any(IDENTITY_FUNCTIONS) {
            return Err(self.unsupported(&format!("the partitioned table function {}", name.text)));
        }
        self.advance();
        self.expect("( on")?;
        let star = node(ExprKind::Star(Vec::new()), name.position);
        let items = vec![SelectItem { expr: star, aliases: Vec::new() }];
        let mut select = plain_select(items, name.position);
        select.from = Some(FromClause { first: self.source()?, joins: Vec::new() });
        let mut query = plain_query(QueryBody::Select(Box::new(select)), name.position);
        let start = self.mark();
        let (keys, order) = self.partitioning()?;
        self.allow_copies(start, self.mark(), 1)?;
        query.sort_by = keys.iter().cloned().map(ascending).chain(order).collect();
        query.distribute_by = keys;
        self.expect(")")?;
        let alias = self.table_alias()?.unwrap_or_else(|| {
            let name = Ident { name: format!("_ptf{}", name.offset), position: name.position };
            TableAlias { name, columns: Vec::new() }
        });
        let kind = SourceKind::Query(Box::new(query));
        Ok(Source { kind, alias: Some(alias), lateral_views: self.lateral_views()? })
    }

    /// A UNIQUEJOIN keeps a key that any PRESERVE table has, or else that all tables have. That is
    /// a full join of the preserved tables, and then a left join of each other one.
    fn unique_join(&mut self) -> Result<FromClause> {
        let (position, start) = (self.position(), self.mark());
        let mut tables = self.list(|parser| {
            let preserved = parser.eat("preserve");
            Ok((preserved, parser.table_source(false)?, parser.parenthesized_list(Self::expr)?))
        })?;
        if tables.len() > MAX_UNIQUE_JOIN_TABLES {
            let error = error!(Limit, "a UNIQUEJOIN has over {MAX_UNIQUE_JOIN_TABLES} tables");
            return Err(error.at(position));
        }
        self.allow_copies(start, self.mark(), tables.len())?;
        if !tables.is_sorted_by_key(|(preserved, ..)| !preserved) {
            tables.sort_by_key(|(preserved, ..)| !preserved);
            self.state.reordered_join = Some(position);
        }

        let (any_preserved, first, keys) = tables.remove(0);
        let mut known_keys: Vec<Vec<Expr>> = keys.into_iter().map(|key| vec![key]).collect();
        let mut joins = Vec::new();
        for (preserved, source, keys) in tables {
            if keys.len() != known_keys.len() {
                let error = error!(Invalid, "the tables of a UNIQUEJOIN need equally many keys");
                return Err(error.at(position));
            }
            let matches = known_keys.iter_mut().zip(keys).map(|(known, key)| {
                let left = function("coalesce", known.clone(), position);
                known.extend(preserved.then(|| key.clone()));
                binary(left, BinaryOp::Eq, key, position)
            });
            let constraint = JoinConstraint::On(chain(ExprKind::And, matches.collect(), position));
            let kind = match (preserved, any_preserved) {
                (true, _) => JoinKind::Full,
                (false, true) => JoinKind::Left,
                (false, false) => JoinKind::Inner,
            };
            joins.push(Join { kind, source, constraint, position });
        }
        Ok(FromClause { first, joins })
    }
}

/// `100B`, `8K`, `64M` or `1G`.
fn byte_count(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let power = "bkmg".find(&unit.to_ascii_lowercase())?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
