//! Queries: WITH, SELECT, VALUES, set operations and the clauses that order and limit them.

use std::collections::HashSet;

use skep_model::{Column, HiveType, Position, Result, error};

use super::expr::{Precedence, node};
use super::{Parser, keywords};
use crate::ast::{
    Cte, Expr, ExprKind, FromClause, GroupBy, Grouping, Ident, LateralView, Literal, OrderItem,
    Query, QueryBody, Select, SelectItem, SetOperation, SetOperator, Source, SourceKind,
    TableAlias, Transform, WindowSpec,
};
use crate::lexer::{Kind, Token};

/// A SELECT counts as this many levels of a tree.
const SELECT_LEVELS: usize = 3;

const SET_OPERATORS: &[(&str, SetOperator)] = &[
    ("union", SetOperator::Union),
    ("intersect", SetOperator::Intersect),
    ("except", SetOperator::Except),
    ("minus", SetOperator::Except),
];

/// What can follow a query in parentheses, and cannot follow an operand or a table.
const QUERY_SEQUELS: &[&str] = &[
    ")",
    "union",
    "intersect",
    "except",
    "minus",
    "order",
    "sort",
    "distribute",
    "cluster",
    "limit",
];

/// For each token, whether it is a parenthesis that holds a query and nothing else. Settling this
/// in one pass spares the parser from backtracking over `((SELECT 1) + 2)` and its like.
pub(super) fn find_subqueries(tokens: &[Token]) -> Vec<bool> {
    let mut opens_query = vec![false; tokens.len()];
    let mut open = Vec::new();
    for (index, pair) in tokens.windows(2).enumerate() {
        let [token, next] = pair else { continue };
        if token.is("(") {
            let third = tokens.get(index + 2).unwrap_or(next);
            opens_query[index] = next.is_any(&["select", "with", "from"])
                || (next.is("values") && third.is("("))
                || (next.is_any(&["map", "reduce"]) && keywords::is_name(third));
            open.push(index);
        } else if token.is(")")
            && let Some(inner) = open.pop()
            && let Some(&outer) = open.last().filter(|outer| **outer + 1 == inner)
        {
            opens_query[outer] = opens_query[inner] && next.is_any(QUERY_SEQUELS);
        }
    }
    opens_query
}

pub(super) fn plain_query(body: QueryBody, position: Position) -> Query {
    Query {
        with: Vec::new(),
        body,
        order_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        limit: None,
        offset: None,
        position,
    }
}

pub(super) fn plain_select(items: Vec<SelectItem>, position: Position) -> Select {
    Select {
        distinct: false,
        items,
        transform: None,
        from: None,
        filter: None,
        group_by: None,
        having: None,
        windows: Vec::new(),
        qualify: None,
        position,
    }
}

pub(super) fn ascending(expr: Expr) -> OrderItem {
    OrderItem { expr, descending: false, nulls_first: None }
}

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        self.nested(1, |parser| {
            let position = parser.position();
            let with = parser.ctes()?;
            let first = parser.query_term()?;
            parser.finish_query(with, first, position)
        })
    }

    pub(super) fn at_subquery(&self) -> bool {
        self.opens_query[self.state.next]
    }

    pub(super) fn subquery(&mut self) -> Result<Box<Query>> {
        self.parenthesized(Self::query).map(Box::new)
    }

    pub(super) fn ctes(&mut self) -> Result<Vec<Cte>> {
        if self.at("with recursive") && !self.look(2).is_any(&["as", "("]) {
            return Err(self.unsupported("WITH RECURSIVE"));
        }
        let cte = |parser: &mut Self| {
            let alias =
                TableAlias { name: parser.identifier()?, columns: parser.optional_names()? };
            parser.expect("as")?;
            Ok(Cte { alias, query: *parser.nested(1, Self::subquery)? })
        };
        Ok(self.after("with", |parser| parser.list(cte))?.unwrap_or_default())
    }

    /// Reads the set operations and the closing clauses that follow a query's first term.
    pub(super) fn finish_query(
        &mut self,
        with: Vec<Cte>,
        mut body: QueryBody,
        position: Position,
    ) -> Result<Query> {
        let mut operations = Vec::new();
        loop {
            let position = self.position();
            let Some(operator) = self.choose(SET_OPERATORS) else { break };
            let all = self.choose(&[("all", true), ("distinct", false)]).unwrap_or(false);
            operations.push(SetOperation { operator, all, right: self.query_term()?, position });
        }
        if !operations.is_empty() {
            body = QueryBody::SetOperations(Box::new(body), operations);
        }
        let mut query = self.closing_clauses(body, position)?;
        if SET_OPERATORS.iter().any(|(word, _)| self.at(word)) {
            let message = "ORDER BY, SORT BY and LIMIT cannot come before a set operator";
            return Err(self.syntax_error(message).with_hint("put the SELECT in parentheses"));
        }
        query.with = with;
        Ok(query)
    }

    pub(super) fn query_term(&mut self) -> Result<QueryBody> {
        if self.at("(") {
            return Ok(QueryBody::Nested(self.subquery()?));
        }
        self.nested(SELECT_LEVELS, |parser| {
            if parser.at("values") {
                return parser.values().map(QueryBody::Values);
            }
            if parser.eat("from") {
                let from = parser.joined_sources()?;
                return parser.select_after(from);
            }
            let mut select = parser.select_list()?;
            select.from = parser.after("from", Self::joined_sources)?;
            parser.select_clauses(&mut select)?;
            Ok(QueryBody::Select(Box::new(select)))
        })
    }

    /// The rest of `FROM x SELECT ...`. Its closing clauses are its own, even within a UNION.
    pub(super) fn select_after(&mut self, mut from: FromClause) -> Result<QueryBody> {
        let (lateral_views, mut query) = self.select_without_from()?;
        if !lateral_views.is_empty() {
            let kind = SourceKind::Joins(Box::new(from));
            from = FromClause { first: Source { kind, alias: None, lateral_views }, joins: vec![] };
        }
        if let QueryBody::Select(select) = &mut query.body {
            select.from = Some(from);
        }
        Ok(QueryBody::Nested(Box::new(query)))
    }

    /// A SELECT whose FROM came first.
    pub(super) fn select_without_from(&mut self) -> Result<(Vec<LateralView>, Query)> {
        let mut select = self.select_list()?;
        let lateral_views = self.lateral_views()?;
        self.select_clauses(&mut select)?;
        let position = select.position;
        Ok((lateral_views, self.closing_clauses(QueryBody::Select(Box::new(select)), position)?))
    }

    pub(super) fn values(&mut self) -> Result<Vec<Vec<SelectItem>>> {
        self.expect("values")?;
        self.list(|parser| {
            parser.parenthesized_list(|parser| {
                let expr = parser.expr_or_default()?;
                Ok(SelectItem { expr, aliases: parser.optional_alias()?.into_iter().collect() })
            })
        })
    }

    fn select_list(&mut self) -> Result<Select> {
        let mut select = plain_select(Vec::new(), self.position());
        let inputs = if self.eat_any(&["map", "reduce"]) {
            self.list(Self::expr_or_star)?
        } else if self.eat("select transform (") {
            let inputs = self.list(Self::expr_or_star)?;
            self.expect(")")?;
            inputs
        } else {
            self.expect("select")?;
            self.refuse("", &["distinct on"])?;
            select.distinct = self.choose(&[("distinct", true), ("all", false)]).unwrap_or(false);
            select.items = self.list(Self::select_item)?;
            return Ok(select);
        };
        select.items =
            inputs.into_iter().map(|expr| SelectItem { expr, aliases: vec![] }).collect();
        select.transform = Some(Box::new(self.transform()?));
        Ok(select)
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        let expr = self.expr_or_star()?;
        let aliases = if let ExprKind::Star(qualifier) = &expr.kind {
            self.state.has_star |= qualifier.is_empty();
            Vec::new()
        } else if self.at("as (") {
            self.advance();
            self.parenthesized_list(Self::identifier)?
        } else {
            self.optional_alias()?.into_iter().collect()
        };
        Ok(SelectItem { expr, aliases })
    }

    fn transform(&mut self) -> Result<Transform> {
        let input_format = self.row_format()?;
        let record_writer = self.after("recordwriter", Self::string)?;
        self.expect("using")?;
        let command = self.string()?;
        let mut names = HashSet::new();
        let column = |parser: &mut Self| {
            let Ident { name, position } = parser.identifier()?;
            if !names.insert(name.clone()) {
                return Err(error!(Invalid, "column '{name}' is defined twice").at(position));
            }
            let ty = if parser.at_type() { parser.data_type()? } else { HiveType::String };
            Ok(Column { name, ty, comment: parser.comment()? })
        };
        let columns = self.after("as", |parser| match parser.at("(") {
            true => parser.parenthesized_list(column),
            false => parser.list(column),
        })?;
        Ok(Transform {
            command,
            input_format,
            record_writer,
            columns: columns.unwrap_or_default(),
            output_format: self.row_format()?,
            record_reader: self.after("recordreader", Self::string)?,
        })
    }

    fn at_type(&self) -> bool {
        self.at("map <")
            || (keywords::is_bare_alias(&self.peek(), &self.look(1))
                && !self.peek().is_any(&["row", "recordreader"]))
    }

    fn select_clauses(&mut self, select: &mut Select) -> Result<()> {
        select.filter = self.after("where", Self::expr)?;
        select.group_by = self.after("group by", Self::group_by)?;
        select.having = self.after("having", Self::expr)?;
        select.windows = self.window_clause()?;
        select.qualify = self.after("qualify", Self::expr)?;
        Ok(())
    }

    fn window_clause(&mut self) -> Result<Vec<(Ident, WindowSpec)>> {
        let definition = |parser: &mut Self| {
            let name = parser.identifier()?;
            parser.expect("as")?;
            Ok((name, parser.window()?))
        };
        Ok(self.after("window", |parser| parser.list(definition))?.unwrap_or_default())
    }

    fn group_by(&mut self) -> Result<GroupBy> {
        let kinds = [("rollup", Grouping::Rollup), ("cube", Grouping::Cube)];
        if self.look(1).is("(")
            && let Some(grouping) = self.choose(&kinds)
        {
            return Ok(GroupBy { keys: self.parenthesized_list(Self::expr)?, grouping });
        }
        let has_keys = !self.eat("( )") && !self.at("grouping sets");
        let keys = if has_keys { self.keys()? } else { Vec::new() };
        let grouping = if self.eat("with") {
            self.choose(&kinds).ok_or_else(|| self.expected("ROLLUP or CUBE"))?
        } else if self.eat("grouping sets") {
            Grouping::Sets(self.parenthesized_list(|parser| match parser.eat("( )") {
                true => Ok(Vec::new()),
                false if parser.at_enclosed_list(true) => parser.parenthesized_list(Self::expr),
                false => Ok(vec![parser.expr()?]),
            })?)
        } else {
            Grouping::Plain
        };
        Ok(GroupBy { keys, grouping })
    }

    /// Whether the next parenthesis holds a list of keys, as in `SORT BY (a, b DESC)`, and is not
    /// the start of an expression.
    fn at_enclosed_list(&self, before_comma: bool) -> bool {
        if !self.at("(") || self.at_subquery() {
            return false;
        }
        let (mut depth, mut is_list) = (0usize, false);
        for (ahead, token) in self.tokens[self.state.next..].iter().enumerate() {
            depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
            is_list |= depth == 1 && token.is_any(&[",", "asc", "desc"]);
            if depth == 0 {
                let next = self.look(ahead + 1);
                let goes_on = match next.kind {
                    Kind::Symbol if next.is(",") => !before_comma,
                    Kind::Symbol => !next.is_any(&[")", ";"]),
                    _ => next.is_any(&["in", "not", "is", "asc", "desc", "nulls"]),
                };
                return is_list && !goes_on;
            }
        }
        false
    }

    fn key_list<T>(&mut self, key: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at_enclosed_list(false) { self.parenthesized_list(key) } else { self.list(key) }
    }

    fn keys(&mut self) -> Result<Vec<Expr>> {
        self.key_list(Self::expr)
    }

    pub(super) fn order_items(&mut self) -> Result<Vec<OrderItem>> {
        self.key_list(|parser| {
            let expr = parser.expr()?;
            let (descending, nulls_first) = parser.direction();
            Ok(OrderItem { expr, descending, nulls_first })
        })
    }

    /// Whether a key is descending, and whether its NULLs come first.
    pub(super) fn direction(&mut self) -> (bool, Option<bool>) {
        let descending = self.choose(&[("desc", true), ("asc", false)]).unwrap_or(false);
        (descending, self.choose(&[("nulls first", true), ("nulls last", false)]))
    }

    /// The keys that divide rows and those that order each part, in any of their spellings.
    pub(super) fn partitioning(&mut self) -> Result<(Vec<Expr>, Vec<OrderItem>)> {
        if self.eat("cluster by") {
            let start = self.mark();
            let keys = self.keys()?;
            self.allow_copies(start, self.mark(), 1)?;
            return Ok((keys.clone(), keys.into_iter().map(ascending).collect()));
        }
        let divided = self.eat_any(&["partition by", "distribute by"]);
        let keys = if divided { self.keys()? } else { Vec::new() };
        let ordered = self.eat_any(&["order by", "sort by"]);
        Ok((keys, if ordered { self.order_items()? } else { Vec::new() }))
    }

    fn closing_clauses(&mut self, body: QueryBody, position: Position) -> Result<Query> {
        let mut query = plain_query(body, position);
        query.order_by = self.after("order by", Self::order_items)?.unwrap_or_default();
        if self.peek().is_any(&["cluster", "distribute", "sort"]) {
            if !query.order_by.is_empty() {
                let other = self.peek().text.to_uppercase();
                return Err(self.syntax_error(&format!("ORDER BY cannot be used with {other} BY")));
            }
            (query.distribute_by, query.sort_by) = self.partitioning()?;
            if self.peek().is_any(&["cluster", "distribute", "sort"]) {
                let message = "a query takes CLUSTER BY alone, or DISTRIBUTE BY and then SORT BY";
                return Err(self.syntax_error(message));
            }
        }
        // Older versions of Hive put WINDOW after the sort.
        if let QueryBody::Select(select) = &mut query.body {
            select.windows.extend(self.window_clause()?);
        }
        self.limit(&mut query)?;
        Ok(query)
    }

    fn limit(&mut self, query: &mut Query) -> Result<()> {
        let offset = |parser: &mut Self| {
            let count = parser.after("offset", Self::expr)?;
            let _ = count.is_some() && parser.eat_any(&["rows", "row"]);
            Ok::<_, skep_model::Error>(count)
        };
        query.offset = offset(self)?;
        if self.eat_any(&["fetch first", "fetch next"]) {
            let one = node(ExprKind::Literal(Literal::Number("1".into())), self.position());
            let is_one = self.peek().is_any(&["row", "rows"]);
            query.limit = Some(if is_one { one } else { self.expr_above(Precedence::BitXor)? });
            self.eat_any(&["rows", "row"]);
            return self.expect("only");
        }
        if !self.eat("limit all") {
            query.limit = self.after("limit", Self::expr)?;
        }
        if query.offset.is_none() {
            query.offset = match query.limit.is_some() && self.eat(",") {
                true => query.limit.replace(self.expr()?),
                false => offset(self)?,
            };
        }
        Ok(())
    }
}
