//! Random queries that have exactly one right answer.
//!
//! Every table and every subquery in FROM has the columns `i` and `j` (integers), `d` (a decimal)
//! and `s` (text), so that any can stand in for any other.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub const SMALL_TABLES: [&str; 4] = ["a", "b", "c", "none"];
pub const LARGE_TABLE: &str = "large";

const COLUMNS: [(&str, Kind); 4] =
    [("i", Kind::Integer), ("j", Kind::Integer), ("d", Kind::Decimal), ("s", Kind::Text)];
const COMPARISONS: [&str; 7] = ["=", "=", "<>", "<", "<=", ">", ">="];
const JOINS: [&str; 7] = ["INNER", "INNER", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Decimal,
    Text,
}

pub struct Generator {
    random: StdRng,
    aliases: usize,
    /// What FROM may name.
    tables: Vec<String>,
    /// One use of the large table makes a plan parallel; two could make it slow.
    may_use_large: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed);
        Self { random, aliases: 0, tables: Vec::new(), may_use_large: false }
    }

    /// The VALUES of a small table.
    pub fn rows(&mut self) -> String {
        let mut row = || COLUMNS.map(|(_, kind)| self.constant_or_null(kind)).join(", ");
        (0..9).map(|_| format!("({})", row())).collect::<Vec<_>>().join(", ")
    }

    /// With `large`, the query may read the large table, and sums its rows up.
    pub fn statement(&mut self, large: bool) -> String {
        self.tables = SMALL_TABLES.iter().chain(&SMALL_TABLES[..3]).map(|&t| t.into()).collect();
        (self.aliases, self.may_use_large) = (0, large);
        let mut with = String::new();
        if self.chance(25) {
            let may_use_large = std::mem::take(&mut self.may_use_large);
            with = format!("WITH shared AS ({}) ", self.query(1));
            self.tables.extend(vec!["shared".to_owned(); 8]);
            self.may_use_large = may_use_large;
        }
        let query = self.query(2);
        match large {
            true => format!(
                "{with}SELECT s, count(*), sum(i), sum(j), sum(d) FROM ({query}) q GROUP BY s"
            ),
            false => format!("{with}{query}"),
        }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).expect("there is a choice").clone()
    }

    fn any_kind(&mut self) -> Kind {
        self.pick(&COLUMNS).1
    }

    fn constant(&mut self, kind: Kind) -> String {
        let number = self.random.random_range(0..5);
        match kind {
            Kind::Integer => number.to_string(),
            Kind::Decimal => format!("{number}.{}", self.pick(&["00", "50"])),
            Kind::Text => format!("'s{number}'"),
        }
    }

    fn constant_or_null(&mut self, kind: Kind) -> String {
        if self.chance(20) { "NULL".into() } else { self.constant(kind) }
    }

    fn column(&mut self, scope: &[String], kind: Kind) -> String {
        let columns: Vec<_> = COLUMNS.iter().filter(|column| column.1 == kind).collect();
        format!("{}.{}", self.pick(scope), self.pick(&columns).0)
    }

    fn value(&mut self, scope: &[String], kind: Kind, depth: u32) -> String {
        let column = self.column(scope, kind);
        if depth == 0 || self.chance(65) {
            return column;
        }
        let other = self.operand(scope, kind, depth - 1);
        match self.random.random_range(0..6) {
            0 => format!("coalesce({column}, {other})"),
            1 => format!("CASE WHEN {} THEN {other} END", self.condition(scope, depth - 1)),
            2 => format!(
                "CASE WHEN {} THEN {column} ELSE {other} END",
                self.condition(scope, depth - 1)
            ),
            3 => self.scalar_subquery(scope, kind, depth - 1),
            _ if kind == Kind::Text => format!("nullif({column}, {other})"),
            _ => format!("({column} {} {other})", self.pick(&["+", "-"])),
        }
    }

    fn operand(&mut self, scope: &[String], kind: Kind, depth: u32) -> String {
        if self.chance(40) { self.constant(kind) } else { self.value(scope, kind, depth) }
    }

    fn condition(&mut self, scope: &[String], depth: u32) -> String {
        let kind = self.any_kind();
        let value = self.value(scope, kind, depth);
        let (not, op) = (self.pick(&["", "NOT "]), self.pick(&COMPARISONS));
        let test = match self.random.random_range(0..if depth == 0 { 6 } else { 13 }) {
            0..=2 => format!("{value} {op} {}", self.operand(scope, kind, depth)),
            3 => format!("{value} IS {not}NULL"),
            4 => {
                let (first, second) = (self.constant(kind), self.constant_or_null(kind));
                format!("{value} {not}IN ({first}, {second})")
            }
            5 => format!("{value} IS {not}DISTINCT FROM {}", self.operand(scope, kind, 0)),
            6..=8 => {
                let [a, b] = [(); 2].map(|()| self.condition(scope, depth - 1));
                format!("{not}({a} {} {b})", self.pick(&["AND", "OR"]))
            }
            9 => format!("{not}EXISTS {}", self.subquery(scope, kind, "", depth - 1)),
            10 | 11 => format!("{value} {not}IN {}", self.subquery(scope, kind, "", depth - 1)),
            _ => {
                let quantifier = self.pick(&["ANY", "ALL"]);
                format!("{value} {op} {quantifier} {}", self.subquery(scope, kind, "", depth - 1))
            }
        };
        format!("({test})")
    }

    fn scalar_subquery(&mut self, scope: &[String], kind: Kind, depth: u32) -> String {
        let function = self.aggregate_function(kind);
        self.subquery(scope, kind, function, depth)
    }

    /// Selects `function` of one column, and is often correlated.
    fn subquery(&mut self, outer: &[String], kind: Kind, function: &str, depth: u32) -> String {
        // Each row of the large table could run this against all of another.
        let may_use_large = std::mem::take(&mut self.may_use_large);
        let (source, alias) = self.source(depth);
        self.may_use_large = may_use_large;
        let own = [alias];
        let filter = match self.random.random_range(0..4) {
            0 => self.condition(&own, depth),
            1 => self.condition(&[outer, &own].concat(), depth),
            _ => self.link(outer, &own, depth),
        };
        format!("(SELECT {function}({}) FROM {source} WHERE {filter})", self.column(&own, kind))
    }

    /// A condition between two sides, most often an equality.
    fn link(&mut self, left: &[String], right: &[String], depth: u32) -> String {
        let kind = self.any_kind();
        let op = self.pick(&["=", "=", "=", "=", "IS NOT DISTINCT FROM", "<"]);
        let link = format!("({} {op} {})", self.column(left, kind), self.column(right, kind));
        match self.chance(35) {
            true => format!("{link} AND {}", self.condition(&[left, right].concat(), depth)),
            false => link,
        }
    }

    fn source(&mut self, depth: u32) -> (String, String) {
        self.aliases += 1;
        let alias = format!("t{}", self.aliases);
        let source = if depth > 0 && self.chance(35) {
            format!("({})", self.query(depth - 1))
        } else if self.may_use_large && self.chance(60) {
            self.may_use_large = false;
            LARGE_TABLE.into()
        } else {
            self.pick(&self.tables.clone())
        };
        (format!("{source} {alias}"), alias)
    }

    /// FROM and WHERE, and the aliases that they bring in.
    fn rows_clauses(&mut self, depth: u32) -> (String, Vec<String>) {
        let (first, alias) = self.source(depth);
        let (mut text, mut scope) = (format!("FROM {first}"), vec![alias]);
        for _ in 0..self.random.random_range(0..=depth) {
            let (join, (source, alias)) = (self.pick(&JOINS), self.source(depth));
            let on = self.link(&scope, std::slice::from_ref(&alias), 0);
            text += &format!(" {join} JOIN {source} ON {on}");
            if !join.contains(' ') {
                scope.push(alias);
            }
        }
        if self.chance(60) {
            text += &format!(" WHERE {}", self.condition(&scope, depth.max(1)));
        }
        (text, scope)
    }

    fn aggregate_function(&mut self, kind: Kind) -> &'static str {
        match kind {
            Kind::Integer => self.pick(&["min", "max", "sum", "count"]),
            Kind::Decimal => self.pick(&["min", "max", "sum"]),
            Kind::Text => self.pick(&["min", "max"]),
        }
    }

    fn query(&mut self, depth: u32) -> String {
        if depth > 0 && self.chance(15) {
            let operator = self.pick(&["UNION", "UNION", "INTERSECT", "EXCEPT"]);
            let all = self.pick(&["", " ALL"]);
            let [left, right] = [(); 2].map(|()| self.query(depth - 1));
            return format!("({left}) {operator}{all} ({right})");
        }
        let (rows, scope) = self.rows_clauses(depth);
        let (values, grouping) = match self.random.random_range(0..10) {
            0..=2 => self.grouped(&scope),
            3 | 4 => (COLUMNS.map(|(_, kind)| self.window_call(&scope, kind)), String::new()),
            _ => (COLUMNS.map(|(_, kind)| self.value(&scope, kind, depth.min(1))), String::new()),
        };
        let items = values.iter().zip(COLUMNS).map(|(value, (name, _))| format!("{value} {name}"));
        let (distinct, items) = (if self.chance(15) { "DISTINCT " } else { "" }, items);
        let mut text =
            format!("SELECT {distinct}{} {rows}{grouping}", items.collect::<Vec<_>>().join(", "));
        if self.chance(15) {
            let keys = ["1", "4", "2", "3"].map(|key| self.order_key(key)).join(", ");
            let (offset, count) = (self.random.random_range(0..3), self.random.random_range(1..9));
            text += &format!(" ORDER BY {keys} LIMIT {count} OFFSET {offset}");
        }
        text
    }

    fn order_key(&mut self, key: &str) -> String {
        format!("{key} {} NULLS {}", self.pick(&["ASC", "DESC"]), self.pick(&["FIRST", "LAST"]))
    }

    /// A select list, with its GROUP BY and HAVING.
    fn grouped(&mut self, scope: &[String]) -> ([String; 4], String) {
        let mut values = COLUMNS.map(|(_, kind)| {
            let (function, distinct) = (self.aggregate_function(kind), self.chance(30));
            let distinct = if distinct { "DISTINCT " } else { "" };
            format!("{function}({distinct}{})", self.value(scope, kind, 1))
        });
        let (number, text) = (self.column(scope, Kind::Integer), self.column(scope, Kind::Text));
        let mut clauses = match self.random.random_range(0..7) {
            0 => return (values, String::new()),
            1 | 2 => format!(" GROUP BY {number}"),
            form => {
                values[3].clone_from(&text);
                match form {
                    3 => format!(" GROUP BY {number}, {text}"),
                    4 => format!(" GROUP BY ROLLUP ({number}, {text})"),
                    5 => format!(" GROUP BY CUBE ({number}, {text})"),
                    _ => format!(" GROUP BY GROUPING SETS (({number}), ({text}))"),
                }
            }
        };
        if self.chance(20) {
            values[1] = format!("grouping({number})");
        }
        if self.chance(30) {
            let tested = self.pick(&["count(*)", &number]);
            let (op, bound) = (self.pick(&COMPARISONS), self.constant(Kind::Integer));
            clauses += &format!(" HAVING {tested} {op} {bound}");
        }
        values[0] = number;
        (values, clauses)
    }

    /// A column, or a window call whose value does not depend on the order of tied rows.
    fn window_call(&mut self, scope: &[String], kind: Kind) -> String {
        let column = self.column(scope, kind);
        if self.chance(55) {
            return column;
        }
        let (by, key) = (self.any_kind(), self.column(scope, Kind::Integer));
        let partition = format!("PARTITION BY {}", self.column(scope, by));
        let (partition, order) = (self.pick(&[&partition, &partition, ""]), self.order_key(&key));
        if kind == Kind::Integer && self.chance(40) {
            let function = self.pick(&["rank", "dense_rank"]);
            return format!("{function}() OVER ({partition} ORDER BY {order})");
        }
        let frame = self.pick(&[
            "",
            "RANGE BETWEEN 1 PRECEDING AND 2 FOLLOWING",
            "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
        ]);
        let function = self.aggregate_function(kind);
        format!("{function}({column}) OVER ({partition} ORDER BY {order} {frame})")
    }
}
