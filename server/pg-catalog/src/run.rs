//! The state of a running query, and the limits on its work.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex::Regex;
use skep_model::{Result, bail, error};

use crate::catalog::Catalog;
use crate::value::Value;

/// Rows visited.
const MAX_STEPS: usize = 100_000_000;
/// All the rows and values that a query makes, whether or not it keeps them.
const MAX_BYTES: usize = 1 << 30;
const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_KEPT_PATTERNS: usize = 32;

/// A bound expression or query.
pub type Eval<T = Value> = Rc<dyn Fn(&mut Run) -> Result<T>>;

pub type Record = Rc<[Value]>;

/// The current row of one source in a FROM clause.
#[derive(Clone, Default)]
pub enum Row {
    /// The side of an outer join that had no match.
    #[default]
    Missing,
    /// A row of a catalog.
    Numbered(usize),
    Computed(Record),
}

/// A call of `set_config`.
pub struct Assignment {
    pub name: String,
    pub value: String,
    /// Whether it lasts only to the end of the transaction.
    pub is_local: bool,
}

pub struct Run<'a> {
    pub catalog: &'a Catalog<'a>,
    pub parameters: &'a [Option<String>],
    /// One for each source in the statement, so a subquery reads an outer row as it does its own.
    pub slots: Vec<Row>,
    pub assignments: Vec<Assignment>,
    patterns: HashMap<String, Rc<Regex>>,
    steps: usize,
    bytes: usize,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Run<'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        parameters: &'a [Option<String>],
        slot_count: usize,
        is_cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        let (slots, (assignments, patterns)) = (vec![Row::Missing; slot_count], Default::default());
        Self { catalog, parameters, slots, assignments, patterns, steps: 0, bytes: 0, is_cancelled }
    }

    /// Makes `rows` the current ones of their sources.
    pub fn load(&mut self, slots: &[usize], rows: &[Row]) -> Result<()> {
        for (slot, row) in slots.iter().zip(rows) {
            self.slots[*slot] = row.clone();
        }
        self.steps += 1;
        if self.steps > MAX_STEPS {
            bail!(Limit, "The catalog query visits more than {MAX_STEPS} rows");
        }
        self.spend(0)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES {
            bail!(Limit, "The catalog query makes more than {} GiB of values", MAX_BYTES >> 30);
        }
        if (self.is_cancelled)() {
            bail!(Cancelled, "Query was cancelled");
        }
        Ok(())
    }

    /// Counts a new value against the limit.
    pub fn made(&mut self, value: Value) -> Result<Value> {
        self.spend(value.size() - size_of::<Value>()).map(|()| value)
    }

    pub fn values(&mut self, evals: &[Eval]) -> Result<Vec<Value>> {
        evals.iter().map(|eval| eval(self)).collect()
    }

    /// As [`Self::values`], for values that will be kept.
    pub fn record(&mut self, evals: &[Eval]) -> Result<Record> {
        let values = self.values(evals)?;
        self.spend(values.iter().map(Value::size).sum::<usize>() + size_of::<Row>())?;
        Ok(values.into())
    }

    pub fn regex(&mut self, pattern: &str) -> Result<Rc<Regex>> {
        if let Some(known) = self.patterns.get(pattern) {
            return Ok(known.clone());
        }
        let regex = (regex::RegexBuilder::new(pattern).dot_matches_new_line(true))
            .size_limit(MAX_PATTERN_BYTES)
            .build()
            .map_err(|cause| error!(Data, "invalid regular expression: {cause}"))?;
        if self.patterns.len() == MAX_KEPT_PATTERNS {
            self.patterns.clear();
        }
        Ok(self.patterns.entry(pattern.into()).or_insert(Rc::new(regex)).clone())
    }
}

/// Computes `eval` once, when it is first needed.
pub fn once<T: Clone + 'static>(eval: Eval<T>) -> Eval<T> {
    let known = OnceCell::<T>::new();
    Rc::new(move |run| match known.get() {
        Some(value) => Ok(value.clone()),
        None => eval(run).map(|value| known.get_or_init(|| value).clone()),
    })
}
