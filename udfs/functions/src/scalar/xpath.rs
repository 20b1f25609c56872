//! XPath 1.0 over XML text. No DTD is read, so a document cannot reach a file or expand entities.

use std::sync::LazyLock;

use arrow::array::{ArrayBuilder, StringViewBuilder};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use regex::Regex;
use skep_expr::{Args, Typed, Udf, assign, udf};
use skep_model::{Error, HiveType, QueryContext, Result, bail, error};
use sxd_document::dom::{ChildOfElement, ChildOfRoot, Element};
use sxd_xpath::nodeset::Node;
use sxd_xpath::{Context, Factory, Value, XPath};

use super::bind::Param::AsText;
use super::bind::call;
use super::kernel::{Lists, Prepared, booleans, texts, unary, values};
use super::scalar;
use crate::Function;

// The library recurses over both a path and a document.
const MAX_PATH_BYTES: usize = 1000;
const MAX_PATH_NESTING: usize = 20;
const MAX_XML_DEPTH: usize = 200;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "xpath(xml, path)",
        "The values of the text nodes and attributes that a path selects.",
        2..=2,
        |args, ctx| call(NODES, args, &[AsText], HiveType::array(HiveType::String), ctx),
    ),
    scalar(
        "xpath_string(xml, path)",
        "The text of the first node that a path selects.",
        2..=2,
        |args, ctx| call(STRING, args, &[AsText], HiveType::String, ctx),
    ),
    scalar(
        "xpath_boolean(xml, path)",
        "Whether a path is true, or selects a node.",
        2..=2,
        |args, ctx| call(BOOLEAN, args, &[AsText], HiveType::Boolean, ctx),
    ),
    scalar(
        "xpath_double(xml, path)",
        "A path's value as a double; NaN if it is no number.",
        2..=2,
        |args, ctx| number(HiveType::Double, args, ctx),
    )
    .also(&["xpath_number"]),
    scalar("xpath_float(xml, path)", "A path's value as a float.", 2..=2, |args, ctx| {
        number(HiveType::Float, args, ctx)
    }),
    scalar(
        "xpath_long(xml, path)",
        "A path's value as a bigint; 0 if it is no number.",
        2..=2,
        |args, ctx| number(HiveType::BigInt, args, ctx),
    ),
    scalar("xpath_int(xml, path)", "A path's value as an int.", 2..=2, |args, ctx| {
        number(HiveType::Int, args, ctx)
    }),
    scalar("xpath_short(xml, path)", "A path's value as a smallint.", 2..=2, |args, ctx| {
        number(HiveType::SmallInt, args, ctx)
    }),
];

fn number(ty: HiveType, args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let double = call(NUMBER, args, &[AsText], HiveType::Double, ctx)?;
    // Java's narrowing: NaN is 0, and a number out of range is the nearest int or long.
    let narrowed = match ty {
        HiveType::BigInt => TO_LONG.call([double], HiveType::BigInt),
        HiveType::Int | HiveType::SmallInt => TO_INT.call([double], HiveType::Int),
        _ => double,
    };
    assign(narrowed, &ty, ctx)
}

const TO_LONG: Udf = udf!("java_long", |args| unary::<Float64Type, Int64Type>(args, |x| x as i64));
const TO_INT: Udf = udf!("java_int", |args| unary::<Float64Type, Int32Type>(args, |x| x as i32));

/// `None` for a malformed path, which gives NULL.
fn compile(path: &str) -> Result<Option<XPath>> {
    let nesting = path.bytes().scan(0usize, |depth, byte| {
        *depth = match byte {
            b'(' | b'[' => *depth + 1,
            b')' | b']' => depth.saturating_sub(1),
            _ => *depth,
        };
        Some(*depth)
    });
    if path.len() > MAX_PATH_BYTES || nesting.max() > Some(MAX_PATH_NESTING) {
        bail!(
            Limit,
            "an XPath is over {MAX_PATH_BYTES} bytes or {MAX_PATH_NESTING} levels of brackets"
        );
    }
    Ok(Factory::new().build(path).ok().flatten())
}

/// To be called before the parser, whose time grows with the square of the depth.
fn check_depth(xml: &str) -> Result<()> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        let markup = r#"(?s)<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>|<(?:"[^"]*"|'[^']*'|[^>"'])*>"#;
        Regex::new(markup).expect("the pattern is valid")
    });
    if xml.len() < MAX_XML_DEPTH * "<a>".len() {
        return Ok(());
    }
    let mut depth = 0usize;
    for tag in MARKUP.find_iter(xml) {
        match tag.as_str().as_bytes() {
            [_, b'/', ..] => depth = depth.saturating_sub(1),
            [_, b'!' | b'?', ..] | [.., b'/', _] => {}
            _ if depth == MAX_XML_DEPTH => bail!(Limit, "XML is nested over {MAX_XML_DEPTH} deep"),
            _ => depth += 1,
        }
    }
    Ok(())
}

/// Hive's parser knows no namespaces, so a path finds an element by its local name alone.
fn drop_namespaces(element: Element) {
    if element.name().namespace_uri().is_some() {
        element.set_name(element.name().local_part());
    }
    element.children().into_iter().filter_map(ChildOfElement::element).for_each(drop_namespaces);
}

/// Evaluates a row's path on its document, and hands the value to a reader. `None` is NULL.
struct Evaluator<'a> {
    args: &'a Args,
    path: Prepared<'a, Option<XPath>, Compile>,
}

type Compile = fn(&str) -> Result<Option<XPath>>;

impl<'a> Evaluator<'a> {
    fn new(args: &'a Args) -> Self {
        Self { args, path: Prepared::new(args.text(1), compile) }
    }

    fn run<T>(&mut self, row: usize, read: impl FnOnce(Value) -> T) -> Result<Option<T>> {
        let (xml, source) = (self.args.text(0).value(row), self.args.text(1).value(row));
        let Some(path) = self.path.get(row)?.as_ref().filter(|_| !xml.is_empty()) else {
            return Ok(None);
        };
        check_depth(xml)?;
        let package = sxd_document::parser::parse(xml).map_err(|cause| {
            error!(Data, "XML '{}' is malformed: {cause}", &xml[..xml.floor_char_boundary(100)])
        })?;
        let root = package.as_document().root();
        root.children().into_iter().filter_map(ChildOfRoot::element).for_each(drop_namespaces);
        // The library panics on a prefix that has no namespace. With one, the name matches nothing.
        let mut context = Context::new();
        for before_colon in source.split(':').rev().skip(1) {
            let in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
            let name = &before_colon[before_colon.trim_end_matches(in_name).len()..];
            context.set_namespace(
                name.trim_start_matches(|c: char| c.is_ascii_digit() || "-.".contains(c)),
                "unbound",
            );
        }
        let value = path.evaluate(&context, root);
        Ok(Some(read(value.map_err(|cause| error!(Data, "XPath '{source}' failed: {cause}"))?)))
    }
}

const STRING: Udf = udf!("xpath_string", |args| {
    let mut evaluator = Evaluator::new(args);
    texts(args, |row, out| Ok(evaluator.run(row, |value| *out = value.into_string())?.is_some()))
});

const BOOLEAN: Udf = udf!("xpath_boolean", |args| {
    let mut evaluator = Evaluator::new(args);
    booleans(args, |row| evaluator.run(row, |value| value.boolean()))
});

const NUMBER: Udf = udf!("xpath_number", |args| {
    let mut evaluator = Evaluator::new(args);
    values::<Float64Type>(args, |row| evaluator.run(row, |value| value.number()))
});

const NODES: Udf = udf!("xpath", |args| {
    let (mut evaluator, mut found) = (Evaluator::new(args), StringViewBuilder::new());
    let lists = Lists::collect(args.rows(), args.nulls(), |row| {
        let read = evaluator.run(row, |value| {
            let Value::Nodeset(nodes) = value else {
                bail!(Data, "XPath '{}' does not select nodes", args.text(1).value(row));
            };
            let has_value = |node: &Node| !matches!(node, Node::Root(_) | Node::Element(_));
            found.extend(
                nodes
                    .document_order()
                    .into_iter()
                    .filter(has_value)
                    .map(|node| Some(node.string_value())),
            );
            Ok::<_, Error>(())
        });
        read?.transpose().map(|_| found.len())
    })?;
    lists.of(ArrayBuilder::finish(&mut found))
});
