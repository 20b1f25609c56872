//! The tree that rewrites work on.
//!
//! No node chooses or orders columns: a node passes on whatever is read above it.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::UnnestOptions;
use datafusion::logical_expr::{Expr, SortExpr, Subquery, UserDefinedLogicalNode};
use skep_operators::Plan;

use crate::columns::{Columns, Id, Ids};

/// A column and its value.
pub(crate) type Definition = (Id, Expr);

/// The parts of a statement's plan. Each uses only those before it, and the last is the result.
pub(crate) struct Query {
    pub columns: Columns,
    pub parts: Vec<Part>,
}

pub(crate) struct Part {
    pub root: Node,
    pub outputs: Vec<Id>,
    pub role: Role,
}

pub(crate) enum Role {
    Result,
    /// Read by [`Op::Shared`] nodes, under this name.
    Shared(String),
    /// Expressions have this stand-in for its one value.
    Scalar(Subquery),
    Unused,
}

#[derive(Default)]
pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<Node>,
    /// An estimate of at least 1, once joins are ordered.
    pub rows: f64,
}

pub(crate) enum Op {
    Scan(Box<Scan>),
    Values {
        columns: Vec<Id>,
        rows: Vec<Vec<Expr>>,
    },
    /// Each of its own columns beside the part's.
    Shared {
        part: usize,
        columns: Vec<(Id, Id)>,
    },
    Filter(Vec<Expr>),
    /// Adds columns, each over the input's alone.
    Compute(Vec<Definition>),
    Join(Join),
    Aggregate(Aggregate),
    Window(Window),
    /// Gives at least the first `fetch` rows.
    Sort {
        keys: Vec<SortExpr>,
        fetch: Option<usize>,
    },
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    /// Passes its rows on. See [`skep_analyzer::Barrier`].
    Barrier,
    /// Each column beside its source in each input.
    Union(Vec<(Id, Vec<Id>)>),
    Unnest {
        list: Id,
        element: Id,
        options: UnnestOptions,
    },
    Custom {
        node: Arc<dyn UserDefinedLogicalNode>,
        reads: Vec<Id>,
        columns: Vec<Id>,
    },
}

impl Default for Op {
    fn default() -> Self {
        Self::Values { columns: vec![], rows: vec![] }
    }
}

pub(crate) struct Scan {
    pub table: Arc<dyn TableProvider>,
    /// Each beside its position in the table.
    pub columns: Vec<(Id, usize)>,
    pub filters: Vec<Expr>,
    pub fetch: Option<usize>,
    /// The table's own operator for `columns`. From then on `filters` has what that leaves to do.
    pub opened: Option<Plan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Full,
    Semi,
    Anti,
    /// Keeps each left row, with a column that tells whether it has a match.
    Mark(Id),
}

pub(crate) struct Join {
    pub kind: JoinKind,
    pub on: Vec<Expr>,
    /// Which input is held in memory.
    pub builds_left: bool,
}

/// The calls' arguments are columns or constants. A call that is a bare column merges its states.
pub(crate) struct Aggregate {
    pub gives_states: bool,
    pub keys: Vec<Id>,
    pub sets: Option<GroupingSets>,
    pub calls: Vec<Definition>,
}

pub(crate) struct GroupingSets {
    /// For each key, the column that has it, or NULL in the sets that lack it.
    pub keys: Vec<Id>,
    /// Each set's number, and whether it has each key.
    pub sets: Vec<(u64, Vec<bool>)>,
    pub number: Id,
}

pub(crate) struct Window {
    pub partition_by: Vec<Id>,
    pub order_by: Vec<SortExpr>,
    pub calls: Vec<Definition>,
    /// Rows of a greater rank are dropped above.
    pub top: Option<usize>,
}

impl Node {
    pub fn new(op: Op, inputs: Vec<Self>) -> Self {
        Self { op, inputs, rows: 1.0 }
    }

    pub fn over(self, op: Op) -> Self {
        Self { op, rows: self.rows, inputs: vec![self] }
    }

    pub fn filtered(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() { self } else { self.over(Op::Filter(conditions)) }
    }

    pub fn computing(self, definitions: Vec<Definition>) -> Self {
        if definitions.is_empty() { self } else { self.over(Op::Compute(definitions)) }
    }

    pub fn join(kind: JoinKind, on: Vec<Expr>, left: Self, right: Self) -> Self {
        Self::new(Op::Join(Join { kind, on, builds_left: false }), vec![left, right])
    }

    pub fn is_empty(&self) -> bool {
        matches!(&self.op, Op::Values { rows, .. } if rows.is_empty())
    }

    /// The columns that nodes above may read.
    pub fn visible(&self) -> Ids {
        let (mut ids, mut pending) = (Ids::new(), vec![self]);
        while let Some(Self { op, inputs, .. }) = pending.pop() {
            let defined =
                |definitions: &[Definition]| Vec::from_iter(definitions.iter().map(|d| d.0));
            let (own, passed_on) = match op {
                Op::Scan(scan) => (scan.columns.iter().map(|column| column.0).collect(), 0),
                Op::Values { columns, .. } | Op::Custom { columns, .. } => (columns.clone(), 0),
                Op::Shared { columns, .. } => (columns.iter().map(|column| column.0).collect(), 0),
                Op::Filter(_) | Op::Sort { .. } | Op::Limit { .. } | Op::Barrier => (vec![], 1),
                Op::Compute(calls) | Op::Window(Window { calls, .. }) => (defined(calls), 1),
                Op::Join(Join { kind: JoinKind::Semi | JoinKind::Anti, .. }) => (vec![], 1),
                Op::Join(Join { kind: JoinKind::Mark(mark), .. }) => (vec![*mark], 1),
                Op::Join(_) => (vec![], 2),
                Op::Aggregate(aggregate) => {
                    ([aggregate.groups(), defined(&aggregate.calls)].concat(), 0)
                }
                Op::Union(columns) => (columns.iter().map(|column| column.0).collect(), 0),
                Op::Unnest { element, .. } => (vec![*element], 1),
            };
            ids.extend(own);
            pending.extend(&inputs[..passed_on]);
        }
        ids
    }

    /// This node and all beneath it.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(&node.inputs)))
    }
}

impl Aggregate {
    /// The output's columns that tell its rows apart.
    pub fn groups(&self) -> Vec<Id> {
        match &self.sets {
            Some(sets) => sets.keys.iter().copied().chain([sets.number]).collect(),
            None => self.keys.clone(),
        }
    }
}

impl Op {
    pub fn expressions(&self) -> Vec<&Expr> {
        fn values(definitions: &[Definition]) -> impl Iterator<Item = &Expr> {
            definitions.iter().map(|(_, value)| value)
        }
        match self {
            Self::Scan(scan) => scan.filters.iter().collect(),
            Self::Values { rows, .. } => rows.iter().flatten().collect(),
            Self::Filter(conditions) | Self::Join(Join { on: conditions, .. }) => {
                conditions.iter().collect()
            }
            Self::Compute(calls)
            | Self::Aggregate(Aggregate { calls, .. })
            | Self::Window(Window { calls, .. }) => values(calls).collect(),
            Self::Sort { keys, .. } => keys.iter().map(|key| &key.expr).collect(),
            _ => vec![],
        }
    }

    /// The columns that it reads itself.
    pub fn reads(&self) -> Vec<Id> {
        let mut ids = match self {
            Self::Aggregate(aggregate) => aggregate.keys.clone(),
            Self::Union(columns) => columns.iter().flat_map(|column| &column.1).copied().collect(),
            Self::Unnest { list, .. } => vec![*list],
            Self::Custom { reads, .. } => reads.clone(),
            _ => vec![],
        };
        self.expressions().into_iter().for_each(|expr| ids.extend(crate::expression::reads(expr)));
        ids
    }
}
