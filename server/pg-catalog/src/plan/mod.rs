//! Binding: from sqlparser's tree to typed closures.
//!
//! Each source of rows gets a *slot*, which holds its current row while the query runs. The slots
//! that a piece of the query reads decide where a condition is tested, which equalities can use an
//! index, and what can be computed just once.

mod aggregate;
mod call;
mod cast;
mod expr;
mod from;
mod join;
mod operator;
mod query;
mod select;
mod window;

use std::collections::BTreeSet;
use std::rc::Rc;

use skep_model::{Error, Result, bail, error};
use sqlparser::ast::{self, Ident};

use crate::parse::position;
use crate::run::{Eval, Record, Row, Run, once};
use crate::types::{TEXT, TEXTS, Type, UNKNOWN};
use crate::value::Value;

pub(crate) use cast::{convert, to_text};

/// Tables, subqueries and select lists in one statement. It also bounds a join's recursion.
const MAX_SLOTS: usize = 4000;

type Slots = BTreeSet<usize>;
type Records = Rc<[Record]>;

#[derive(Clone)]
pub struct Plan {
    pub columns: Vec<(String, Type)>,
    pub rows: Eval<Records>,
}

#[derive(Clone)]
struct Typed {
    ty: Type,
    eval: Eval,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Constant,
    Parameter(usize),
    /// A slot, and a place in its row.
    Column(usize, usize),
    Computed,
}

impl Typed {
    fn new(ty: Type, eval: impl Fn(&mut Run) -> Result<Value> + 'static) -> Self {
        Self { ty, eval: Rc::new(eval), origin: Origin::Computed }
    }

    fn constant(ty: Type, value: impl Into<Value>) -> Self {
        let value = value.into();
        Self { origin: Origin::Constant, ..Self::new(ty, move |_| Ok(value.clone())) }
    }

    /// A value of the computed row in a slot.
    fn field(ty: Type, slot: usize, index: usize) -> Self {
        let read = move |run: &mut Run| match &run.slots[slot] {
            Row::Computed(values) => Ok(values[index].clone()),
            _ => Ok(Value::Null),
        };
        Self { origin: Origin::Column(slot, index), ..Self::new(ty, read) }
    }

    /// NULL stays NULL.
    fn map(self, ty: Type, map: impl Fn(&mut Run, Value) -> Result<Value> + 'static) -> Self {
        Self::new(ty, move |run| match (self.eval)(run)? {
            Value::Null => Ok(Value::Null),
            value => map(run, value),
        })
    }
}

fn evals(values: impl IntoIterator<Item = Typed>) -> Vec<Eval> {
    values.into_iter().map(|value| value.eval).collect()
}

#[derive(Clone)]
struct Column {
    table: String,
    name: String,
    value: Typed,
    /// One of the pair that USING joined, which is only reached through its table's name.
    is_merged: bool,
    /// `tableoid`, which `*` leaves out.
    is_system: bool,
}

/// What one SELECT's expressions can name.
#[derive(Default)]
struct Scope {
    columns: Vec<Column>,
    /// How many tables they are of.
    sources: usize,
    /// Present from the select list on.
    outputs: Option<select::Outputs>,
}

pub struct Binder {
    scopes: Vec<Scope>,
    ctes: Vec<query::Cte>,
    slot_count: usize,
    /// The slot of each column that has been bound so far.
    reads: Vec<usize>,
    parameters: Vec<Type>,
    reads_warehouse: bool,
}

impl Binder {
    pub fn new(parameters: Vec<Type>) -> Self {
        let (scopes, ctes, reads) = Default::default();
        Self { scopes, ctes, slot_count: 0, reads, parameters, reads_warehouse: false }
    }

    /// In its result, an OID that is written as a name has become that name.
    pub fn statement(&mut self, query: &ast::Query) -> Result<Plan> {
        let plan = self.query(query)?;
        let shown = |(_, ty): &(String, Type)| match ty.element() {
            _ if ty.is_named_oid() => TEXT,
            Some(element) if element.is_named_oid() => TEXTS,
            _ => *ty,
        };
        let types: Vec<_> = plan.columns.iter().map(shown).collect();
        Ok(self.converted(plan, &types))
    }

    pub fn parameter_types(&self) -> Vec<Type> {
        self.parameters.iter().map(|ty| known(*ty)).collect()
    }

    pub fn reads_warehouse(&self) -> bool {
        self.reads_warehouse
    }

    pub fn slot_count(&self) -> usize {
        self.slot_count
    }

    fn new_slot(&mut self) -> Result<usize> {
        if self.slot_count == MAX_SLOTS {
            bail!(Limit, "The catalog query has too many tables and subqueries");
        }
        self.slot_count += 1;
        Ok(self.slot_count - 1)
    }

    /// Also gives the slots that the bound piece reads, other than its own.
    fn tracked<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Slots)> {
        let (start, own) = (self.reads.len(), self.slot_count);
        let bound = bind(self)?;
        let outer: Slots = self.reads.drain(start..).filter(|slot| *slot < own).collect();
        self.reads.extend(&outer);
        Ok((bound, outer))
    }

    /// Binds something that is computed only once, unless it reads a row from around it.
    fn shared<T: Clone + 'static>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<Eval<T>>,
    ) -> Result<Eval<T>> {
        let (eval, reads) = self.tracked(bind)?;
        Ok(if reads.is_empty() { once(eval) } else { eval })
    }

    /// Binds an expression that uses `value` more than once, and yet computes it once.
    fn reusing(
        &mut self,
        value: Typed,
        bind: impl FnOnce(&mut Self, Typed) -> Result<Typed>,
    ) -> Result<Typed> {
        if value.origin != Origin::Computed {
            return bind(self, value);
        }
        let slot = self.new_slot()?;
        let body = bind(self, Typed::field(value.ty, slot, 0))?;
        Ok(Typed::new(body.ty, move |run| {
            let row = Row::Computed(Rc::new([(value.eval)(run)?]));
            run.slots[slot] = row;
            (body.eval)(run)
        }))
    }

    fn scope(&mut self) -> &mut Scope {
        if self.scopes.is_empty() {
            self.scopes.push(Scope::default());
        }
        self.scopes.last_mut().expect("there is one now")
    }

    /// The innermost column of that name, and the depth of its scope.
    fn find_column(&self, table: Option<&str>, name: &str) -> Result<Option<(usize, Column)>> {
        for (depth, scope) in self.scopes.iter().enumerate().rev() {
            let mut found = scope.columns.iter().filter(|column| {
                column.name == name
                    && table.map_or(!column.is_merged, |table| column.table == table)
            });
            match (found.next(), found.next()) {
                (Some(column), None) => return Ok(Some((depth, column.clone()))),
                (Some(_), Some(_)) => bail!(Invalid, "column reference \"{name}\" is ambiguous"),
                _ => {}
            }
        }
        Ok(None)
    }

    fn read(&mut self, depth: usize, column: Column) -> Typed {
        if let Origin::Column(slot, _) = column.value.origin {
            self.reads.push(slot);
        }
        if let Some(outputs) = &mut self.scopes[depth].outputs {
            outputs.note_read(&column);
        }
        column.value
    }
}

/// What is still of unknown type in a result is text.
fn known(ty: Type) -> Type {
    if ty == UNKNOWN { TEXT } else { ty }
}

fn name_of(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_lowercase() }
}

fn name_parts(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident()).map(name_of).collect()
}

fn at(error: Error, ident: &Ident) -> Error {
    error.at(position(ident.span.start))
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    let what = what.to_string();
    let what = &what[..what.floor_char_boundary(80)];
    error!(Unsupported, "{what} is not supported in a query of the catalogs")
}
