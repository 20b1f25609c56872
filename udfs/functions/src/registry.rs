//! The table of functions, and the checks that every call shares.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use skep_expr::Typed;
use skep_model::{QueryContext, Result, bail};

use crate::{aggregate, scalar, table, window};

/// The upper end of the arity of a function that takes any number of arguments.
pub(crate) const MANY: usize = usize::MAX;

/// Where a function may be called, and what its bound expression holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    /// Holds `Expr::AggregateFunction` nodes. It may also be called with OVER.
    Aggregate,
    /// Holds `Expr::WindowFunction` nodes with an empty specification, for the analyzer to fill.
    Window,
    /// Has the type `array<struct<...>>`: an element for each row, and a field for each column,
    /// with the column's default name.
    Table,
}

/// One key of `WITHIN GROUP (ORDER BY ...)`.
#[derive(Clone, Debug)]
pub struct SortKey {
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

/// What a query passes to a function. `count(*)` has no arguments.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub args: Vec<Typed>,
    pub distinct: bool,
    pub within_group: Vec<SortKey>,
    pub ignore_nulls: bool,
}

impl From<Vec<Typed>> for Call {
    fn from(args: Vec<Typed>) -> Self {
        Self { args, ..Self::default() }
    }
}

/// Checks the types of a call's arguments, whose number is known to be right, and builds it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Binder {
    Scalar(fn(Vec<Typed>, &QueryContext) -> Result<Typed>),
    Aggregate(fn(Call, &QueryContext) -> Result<Typed>),
    Window(fn(Call, &QueryContext) -> Result<Typed>),
    Table(fn(Vec<Typed>, &QueryContext) -> Result<Typed>),
}

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// Such as `substr(text, start[, length])`.
    pub usage: &'static str,
    /// One or two sentences.
    pub description: &'static str,
    arity: RangeInclusive<usize>,
    binder: Binder,
}

impl Function {
    /// The function's name is what comes before the parenthesis in `usage`.
    pub(crate) const fn new(
        usage: &'static str,
        description: &'static str,
        arity: RangeInclusive<usize>,
        binder: Binder,
    ) -> Self {
        let mut end = 0;
        while usage.as_bytes()[end] != b'(' {
            end += 1;
        }
        Self { name: usage.split_at(end).0, aliases: &[], usage, description, arity, binder }
    }

    pub(crate) const fn also(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    /// The name, then the aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    pub fn kind(&self) -> Kind {
        match self.binder {
            Binder::Scalar(_) => Kind::Scalar,
            Binder::Aggregate(_) => Kind::Aggregate,
            Binder::Window(_) => Kind::Window,
            Binder::Table(_) => Kind::Table,
        }
    }

    /// Builds a call. An error names the function, and has no position.
    pub fn bind(&self, call: impl Into<Call>, context: &QueryContext) -> Result<Typed> {
        let call = call.into();
        self.check_shape(&call)?;
        match self.binder {
            Binder::Scalar(bind) | Binder::Table(bind) => bind(call.args, context),
            Binder::Aggregate(bind) | Binder::Window(bind) => bind(call, context),
        }
        .map_err(|error| error.context(self.name))
    }

    fn check_shape(&self, call: &Call) -> Result<()> {
        let (name, kind) = (self.name, self.kind());
        if !self.arity.contains(&call.args.len()) {
            let expected = match (*self.arity.start(), *self.arity.end()) {
                (0, 0) => "no arguments".into(),
                (1, 1) => "1 argument".into(),
                (least, MANY) => format!("{least} or more arguments"),
                (least, most) if least == most => format!("{least} arguments"),
                (least, most) => format!("{least} to {most} arguments"),
            };
            bail!(Invalid, "{name} takes {expected}, not {}: {}", call.args.len(), self.usage);
        }
        if call.distinct && kind != Kind::Aggregate {
            bail!(Invalid, "DISTINCT needs an aggregate function, and {name} is not one");
        }
        if !call.within_group.is_empty() && !aggregate::takes_within_group(name) {
            bail!(Invalid, "{name} does not take WITHIN GROUP");
        }
        if call.ignore_nulls && kind != Kind::Window {
            bail!(Invalid, "{name} does not take IGNORE NULLS");
        }
        Ok(())
    }
}

/// Every function under its heading in the reference.
pub(crate) fn groups() -> impl Iterator<Item = (&'static str, &'static [Function])> {
    scalar::GROUPS.iter().copied().chain([
        ("Aggregate functions", aggregate::FUNCTIONS),
        ("Window functions", window::FUNCTIONS),
        ("Table functions", table::FUNCTIONS),
        ("PostgreSQL's functions", scalar::postgres::FUNCTIONS),
    ])
}

/// Every function once, in no particular order.
pub fn all() -> impl Iterator<Item = &'static Function> {
    groups().flat_map(|(_, functions)| functions)
}

/// Whether Hive has a built-in function of this name. The others give way to a user's own.
pub fn is_hives(name: &str) -> bool {
    lookup(name)
        .is_some_and(|it| !scalar::postgres::FUNCTIONS.iter().any(|own| own.name == it.name))
}

/// Finds a function by its name or an alias, in any case.
pub fn lookup(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
        all().flat_map(|function| function.names().map(move |name| (name, function))).collect()
    });
    BY_NAME.get(name.to_ascii_lowercase().as_str()).copied()
}

#[cfg(test)]
mod tests {
    use skep_expr::Udf;

    #[test]
    fn no_two_kernels_share_a_name() {
        let mut names: Vec<_> = Udf::all().map(|udf| udf.name()).collect();
        names.sort_unstable();
        let repeated: Vec<_> = names.array_windows().filter(|[a, b]| a == b).collect();
        assert!(names.contains(&"substr") && repeated.is_empty(), "{repeated:?}");
    }
}
