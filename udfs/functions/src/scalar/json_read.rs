//! JSON text as a value of a declared type.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringViewBuilder};
use arrow::buffer::NullBuffer;
use skep_expr::{Options, Typed, Udf, cast_array, udf};
use skep_model::{HiveType, QueryContext, Result, bail};

use super::bind::Param::AsText;
use super::bind::constant_name;
use super::constructors::{make_maps, make_structs};
use super::json::document::{Document, Kind};
use super::kernel::Lists;
use super::scalar;
use crate::{Function, java};

pub(super) static FUNCTIONS: &[Function] = &[scalar(
    "json_read(json, type)",
    "JSON as a value of a type such as 'array<struct<id:int>>'. Fails if it does not fit.",
    2..=2,
    json_read,
)];

fn json_read(mut args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let ty: HiveType = constant_name(&args, 1, ctx)?.to_lowercase().parse()?;
    let json = AsText.convert(args.swap_remove(0), 0, ctx)?;
    Ok(JSON_READ.call([json, Typed::string(ty.to_string()), Options::of(ctx)?.to_arg()], ty))
}

/// A node of some row's document. `None` is NULL.
type Value<'a> = Option<(&'a Document<'a>, usize)>;

const JSON_READ: Udf = udf!("json_read", |args| {
    let json = args.text(0);
    let documents = (0..args.rows()).map(|row| {
        let Some(text) = json.get(row).filter(|text| !java::trim(text).is_empty()) else {
            return Ok(None);
        };
        let mut document = Document::default();
        if !document.read(text) {
            bail!(Data, "json_read: '{}' is not JSON", &text[..text.floor_char_boundary(100)]);
        }
        Ok(Some(document))
    });
    let documents = documents.collect::<Result<Vec<_>>>()?;
    let roots = documents.iter().map(|document| Some((document.as_ref()?, 0))).collect();
    column(roots, &args.text(1).value(0).parse()?, &Options::from_arg(args, 2)?)
});

fn column(mut values: Vec<Value>, ty: &HiveType, options: &Options) -> Result<ArrayRef> {
    for value in &mut values {
        let Some((document, node)) = *value else { continue };
        match (document.kind(node), ty) {
            (Kind::Null, _) => *value = None,
            (Kind::Array, HiveType::Array(_))
            | (Kind::Object, HiveType::Map(..) | HiveType::Struct(_)) => {}
            (Kind::Array | Kind::Object, _) if !ty.is_text() => {
                bail!(Data, "json_read: found an array or object for {ty}")
            }
            _ if ty.is_nested() => {
                bail!(Data, "json_read: found '{}' for {ty}", document.scalar(node))
            }
            _ => {}
        }
    }
    let nulls = Some(values.iter().map(Option::is_some).collect::<NullBuffer>());
    let children = || {
        let mut children = Vec::new();
        let lists = Lists::collect(values.len(), nulls.clone(), |row| {
            if let Some((document, node)) = values[row] {
                children.extend(document.children(node).map(|child| Some((document, child))));
            }
            Ok(children.len() / if matches!(ty, HiveType::Map(..)) { 2 } else { 1 })
        });
        lists.map(|lists| (lists, children))
    };
    match ty {
        HiveType::Array(element) => {
            let (lists, elements) = children()?;
            lists.of(column(elements, element, options)?)
        }
        HiveType::Map(key, value) => {
            let (lists, members) = children()?;
            let every_other = |first| members.iter().skip(first).step_by(2).copied().collect();
            make_maps(
                lists,
                column(every_other(0), key, options)?,
                column(every_other(1), value, options)?,
            )
        }
        HiveType::Struct(fields) => {
            let mut columns = vec![vec![None; values.len()]; fields.len()];
            for (row, value) in values.iter().enumerate() {
                let Some((document, node)) = *value else { continue };
                for (key, value) in document.members(node) {
                    let key = document.scalar(key).to_lowercase();
                    match fields.iter().position(|(name, _)| *name == key) {
                        Some(field) => columns[field][row] = Some((document, value)),
                        None => bail!(Data, "json_read: {ty} has no field {key}"),
                    }
                }
            }
            let columns = columns
                .into_iter()
                .zip(fields)
                .map(|(values, (_, ty))| column(values, ty, options));
            Ok(Arc::new(make_structs(&ty.to_arrow(), columns.collect::<Result<_>>()?, nulls)?))
        }
        HiveType::Union(_) => bail!(Unsupported, "json_read cannot make a union"),
        _ => primitives(&values, ty, options),
    }
}

fn primitives(values: &[Value], ty: &HiveType, options: &Options) -> Result<ArrayRef> {
    let (mut texts, mut text) = (StringViewBuilder::with_capacity(values.len()), String::new());
    for value in values {
        text.clear();
        texts.append_option(value.map(|(document, node)| {
            match document.kind(node) {
                Kind::Real if !ty.is_text() => text.push_str(&document.scalar(node)),
                _ => _ = document.write_result(node, &mut text),
            }
            &text
        }));
    }
    let texts = texts.finish();
    if *ty == HiveType::Boolean {
        let is_true = |text: Option<&str>| Some(text?.eq_ignore_ascii_case("true"));
        return Ok(Arc::new(texts.iter().map(is_true).collect::<BooleanArray>()));
    }
    cast_array(&(Arc::new(texts) as ArrayRef), &HiveType::String, ty, options)
}
