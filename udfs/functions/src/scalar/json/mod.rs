//! Picking values out of JSON text.

pub(super) mod document;

use document::{Document, Kind};
use skep_expr::{Typed, Udf, udf};
use skep_model::HiveType;

use super::bind::Param::AsText;
use super::bind::call;
use super::kernel::{Prepared, texts};
use super::scalar;
use crate::Function;

pub(super) static FUNCTIONS: &[Function] = &[scalar(
    "get_json_object(json, path)",
    "The value at a path such as `$.items[0].id` or `$.items[*].id`, as text. NULL if there is \
     none, or if the JSON is malformed.",
    2..=2,
    |args, ctx| call(GET_JSON_OBJECT, args, &[AsText], HiveType::String, ctx),
)];

enum Step<'a> {
    Key(&'a str),
    /// Subscripts in a row. `None` is `[*]`.
    Elements(Vec<Option<usize>>),
}

struct Path<'a> {
    /// `None` takes an array or an object.
    root: Option<Kind>,
    steps: Vec<Step<'a>>,
}

impl<'a> Path<'a> {
    /// `None` for a path that can match nothing.
    fn parse(path: &'a str) -> Option<Self> {
        let rest = path.strip_prefix('$')?;
        if rest.is_empty() {
            return Some(Self { root: None, steps: Vec::new() });
        }
        let rest = rest.strip_prefix('.').or(rest.starts_with('[').then_some(rest))?;
        let root = if rest.starts_with('[') { Kind::Array } else { Kind::Object };
        let mut steps = Vec::new();
        for (index, segment) in rest.split('.').enumerate() {
            if index > 0 || root == Kind::Object {
                // Hive ends a key at any other character, and ignores what follows.
                let in_key = |c: char| {
                    c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "_-:".contains(c)
                };
                let key = &segment[..segment.find(|c| !in_key(c)).unwrap_or(segment.len())];
                steps.push((!key.is_empty()).then_some(Step::Key(key))?);
            }
            let subscripts =
                segment.split('[').skip(1).filter_map(|part| match part.split_once(']')?.0 {
                    "*" => Some(None),
                    digits if digits.starts_with('+') => None,
                    digits => digits.parse().ok().map(Some),
                });
            let subscripts: Vec<_> = subscripts.collect();
            steps.extend((!subscripts.is_empty()).then_some(Step::Elements(subscripts)));
        }
        Some(Self { root: Some(root), steps })
    }
}

/// What a path has reached: one node, or an array made of several.
#[derive(Default)]
struct Selection {
    nodes: Vec<usize>,
    is_array: bool,
    spare: Vec<usize>,
}

impl Selection {
    /// Returns false if nothing is left.
    fn follow(&mut self, path: &Path, document: &Document) -> bool {
        self.nodes.clear();
        self.nodes.push(0);
        self.is_array = false;
        let root = document.kind(0);
        path.root.map_or(matches!(root, Kind::Array | Kind::Object), |kind| kind == root)
            && path.steps.iter().all(|step| {
                match step {
                    Step::Key(key) => self.take_key(key, document),
                    Step::Elements(subscripts) => self.take_elements(subscripts, document),
                }
                !self.nodes.is_empty()
            })
    }

    /// Replaces each node with those that `find` adds.
    fn replace(&mut self, find: impl Fn(usize, &mut Vec<usize>)) {
        self.spare.clear();
        self.nodes.iter().for_each(|&node| find(node, &mut self.spare));
        std::mem::swap(&mut self.nodes, &mut self.spare);
    }

    /// In an array, takes the key of each object, and joins the results that are arrays.
    fn take_key(&mut self, key: &str, document: &Document) {
        if !self.is_array && document.kind(self.nodes[0]) == Kind::Array {
            self.replace(|array, found| found.extend(document.children(array)));
            self.is_array = true;
        }
        let flatten = self.is_array;
        self.replace(|object, found| match document.member(object, key) {
            Some(value) if flatten && document.kind(value) == Kind::Array => {
                found.extend(document.children(value));
            }
            value => found.extend(value.filter(|&value| document.kind(value) != Kind::Null)),
        });
    }

    fn take_elements(&mut self, mut subscripts: &[Option<usize>], document: &Document) {
        if self.is_array {
            if let Some(index) = subscripts[0] {
                let chosen = self.nodes.get(index).copied();
                self.nodes.clear();
                self.nodes.extend(chosen);
            }
            subscripts = &subscripts[1..];
        }
        for subscript in subscripts {
            self.replace(|node, found| match subscript {
                _ if document.kind(node) != Kind::Array => {}
                Some(index) => found.extend(document.children(node).nth(*index)),
                None => found.extend(document.children(node)),
            });
        }
        self.is_array = self.nodes.len() > 1;
    }
}

const GET_JSON_OBJECT: Udf = udf!("get_json_object", |args| {
    let json = args.text(0);
    let mut path = Prepared::new(args.text(1), |path| Ok(Path::parse(path)));
    let (mut document, mut selection) = (Document::default(), Selection::default());
    texts(args, |row, out| {
        let Some(path) = path.get(row)? else { return Ok(false) };
        if !document.read(json.value(row)) || !selection.follow(path, &document) {
            return Ok(false);
        } else if !selection.is_array {
            return Ok(document.write_result(selection.nodes[0], out));
        }
        document.write_array(selection.nodes.iter().copied(), out);
        Ok(true)
    })
})
.costly();

/// One column of `json_tuple`. Both arguments are STRING.
pub(crate) fn top_level_field(json: Typed, key: Typed) -> Typed {
    const JSON_FIELD: Udf = udf!("json_field", |args| {
        let (json, key, mut document) = (args.text(0), args.text(1), Document::default());
        texts(args, |row, out| {
            let value = document.read(json.value(row)).then(|| document.member(0, key.value(row)));
            Ok(value.flatten().is_some_and(|value| document.write_result(value, out)))
        })
    });
    JSON_FIELD.call([json, key], HiveType::String)
}
