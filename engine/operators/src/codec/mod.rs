//! Our operators as bytes, for `datafusion-proto` to carry to another process.
//!
//! Only a plan in its cluster form can go: one whose partitions share nothing in memory. An
//! operator is a [`Node`] in JSON, which names its expressions and schemas by their place in the
//! lists of the [`Message`] around it.

mod decode;
mod encode;

use std::ops::Range;

use datafusion_proto::protobuf;
pub use decode::{OpenFormat, decode};
pub use encode::encode;
use serde::{Deserialize, Serialize};

use crate::window::{Edge, Reduction};

#[derive(Clone, PartialEq, prost::Message)]
struct Message {
    #[prost(string, tag = 1)]
    node: String,
    #[prost(message, repeated, tag = 2)]
    exprs: Vec<protobuf::PhysicalExprNode>,
    #[prost(message, repeated, tag = 3)]
    schemas: Vec<protobuf::Schema>,
    #[prost(message, repeated, tag = 4)]
    windows: Vec<protobuf::PhysicalWindowExprNode>,
    #[prost(message, repeated, tag = 5)]
    files: Vec<protobuf::FileGroup>,
}

type ExprAt = usize;
type SchemaAt = usize;

#[derive(Serialize, Deserialize)]
enum Node {
    Scan {
        layout: String,
        store: String,
        kept: Vec<usize>,
        filters: Vec<ExprAt>,
        limit: Option<usize>,
    },
    Filter {
        condition: ExprAt,
        kept: Vec<usize>,
    },
    Project {
        lists: Vec<Vec<ExprAt>>,
        schema: SchemaAt,
    },
    Union {
        schema: SchemaAt,
        partitions: usize,
    },
    Join {
        kind: i32,
        keys: [Vec<ExprAt>; 2],
        nulls_equal: bool,
        residual: Option<(ExprAt, Columns)>,
        output: Columns,
    },
    Group {
        keys: Vec<usize>,
        calls: Vec<(Aggregate, Input)>,
        gives_states: bool,
        /// Rows of constants.
        certain_groups: Vec<Vec<ExprAt>>,
    },
    Sort {
        keys: Vec<SortKey>,
        grouped: usize,
        compacts: bool,
    },
    Top {
        partition_by: Vec<ExprAt>,
        order_by: Vec<SortKey>,
        count: usize,
    },
    Window {
        partition_by: Vec<ExprAt>,
        order_by: Vec<ExprAt>,
        calls: Vec<Window>,
        schema: SchemaAt,
    },
}

/// Some columns of a join's inputs, each as its side and its position there.
#[derive(Serialize, Deserialize)]
struct Columns {
    sources: Vec<(i32, usize)>,
    schema: SchemaAt,
}

#[derive(Serialize, Deserialize)]
struct SortKey {
    value: ExprAt,
    descending: bool,
    nulls_first: bool,
}

#[derive(Serialize, Deserialize)]
struct Aggregate {
    function: String,
    definition: Vec<u8>,
    name: String,
    args: Vec<ExprAt>,
    distinct: bool,
    ignores_nulls: bool,
}

#[derive(Serialize, Deserialize)]
enum Input {
    Values { filter: Option<ExprAt> },
    States(Range<usize>, SchemaAt),
}

#[derive(Serialize, Deserialize)]
enum Window {
    RowNumber,
    Rank,
    DenseRank,
    Shift { value: ExprAt, offset: i64, default: ExprAt },
    Total(Aggregate),
    Framed { value: ExprAt, frame: [Edge; 2], reduction: Reduction },
    Other(usize),
}
