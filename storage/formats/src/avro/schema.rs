//! Avro schemas, and the Hive types that they stand for.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Value as Json, json};
use skep_model::{Column, Error, HiveType, MAX_PRECISION, Result, bail, error};

/// A short schema can name one type many times, so these hold for it once it is written out.
const MAX_DEPTH: usize = 64;
const MAX_TYPES: usize = 100_000;

#[derive(Debug)]
pub(super) struct Schema {
    pub kind: Kind,
    /// That of a record, an enum or a fixed, without its namespace.
    pub name: Option<String>,
    /// The type that Hive gives it.
    pub ty: HiveType,
    /// The scale of a decimal, or how many digits of a second a timestamp has.
    pub scale: Option<u8>,
    depth: usize,
    size: usize,
}

#[derive(Debug)]
pub(super) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<String>),
    Array(Arc<Schema>),
    Map(Arc<Schema>),
    Record(Vec<Field>),
    Union(Vec<Arc<Schema>>),
}

#[derive(Debug)]
pub(super) struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub schema: Arc<Schema>,
    pub default: Option<Json>,
    pub doc: Option<String>,
}

fn invalid(why: impl std::fmt::Display) -> Error {
    error!(Invalid, "invalid Avro schema: {why}")
}

impl Schema {
    /// The schema of a table or a file, which must be a record.
    pub fn parse(text: &[u8]) -> Result<Arc<Self>> {
        // As in Java, text after the schema is ignored.
        let json = serde_json::Deserializer::from_slice(text).into_iter::<Json>().next();
        let json = json.ok_or_else(|| invalid("it is empty"))?.map_err(invalid)?;
        let schema = Parser::default().parse(&json, "")?;
        match schema.kind {
            Kind::Record(_) => Ok(schema),
            _ => Err(invalid("it is not a record")),
        }
    }

    pub fn fields(&self) -> &[Field] {
        if let Kind::Record(fields) = &self.kind { fields } else { &[] }
    }

    /// The branches of a union that are not null, with their indexes. Any other type is its own.
    pub fn choices(&self) -> Vec<(usize, &Self)> {
        let Kind::Union(branches) = &self.kind else { return vec![(0, self)] };
        let branches = branches.iter().map(AsRef::as_ref).enumerate();
        branches.filter(|(_, branch): &(_, &Self)| !matches!(branch.kind, Kind::Null)).collect()
    }

    fn new(kind: Kind, name: Option<String>, json: &Json) -> Result<Arc<Self>> {
        let children: Vec<_> = match &kind {
            Kind::Array(child) | Kind::Map(child) => vec![child],
            Kind::Record(fields) => fields.iter().map(|field| &field.schema).collect(),
            Kind::Union(branches) => branches.iter().collect(),
            _ => Vec::new(),
        };
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
        if depth > MAX_DEPTH || size > MAX_TYPES {
            bail!(Limit, "an Avro schema may nest {MAX_DEPTH} deep and hold {MAX_TYPES} types");
        }
        // Some writers quote these numbers.
        let number = |key: &str| json[key].as_u64().or_else(|| json[key].as_str()?.parse().ok());
        let logical = json["logicalType"].as_str().unwrap_or_default().to_ascii_lowercase();
        let within = |key, range: RangeInclusive<u64>| {
            let number = Some(number(key).unwrap_or(0)).filter(|number| range.contains(number));
            number.ok_or_else(|| invalid(format_args!("\"{key}\" is out of range in {json}")))
        };
        let scale = match logical.trim_start_matches("local-") {
            "decimal" => u8::try_from(number("scale").unwrap_or(0)).ok().filter(|&it| it <= 38),
            "timestamp-millis" => Some(3),
            "timestamp-micros" => Some(6),
            "timestamp-nanos" => Some(9),
            _ => None,
        };
        let ty = match (&kind, logical.as_str()) {
            (Kind::Null, _) => HiveType::Void,
            (Kind::Boolean, _) => HiveType::Boolean,
            (Kind::Int, "date") => HiveType::Date,
            (Kind::Int, _) => HiveType::Int,
            (Kind::Long, "timestamp-millis") => HiveType::Timestamp,
            (Kind::Long, _) => HiveType::BigInt,
            (Kind::Float, _) => HiveType::Float,
            (Kind::Double, _) => HiveType::Double,
            (Kind::Bytes, "decimal") => {
                let precision = within("precision", 1..=MAX_PRECISION.into())?;
                HiveType::Decimal(precision as u8, within("scale", 0..=precision)? as u8)
            }
            (Kind::Bytes | Kind::Fixed(_), _) => HiveType::Binary,
            (Kind::String, "char") => HiveType::Char(within("maxLength", 1..=255)? as u32),
            (Kind::String, "varchar") => HiveType::Varchar(within("maxLength", 1..=65535)? as u32),
            (Kind::String | Kind::Enum(_), _) => HiveType::String,
            (Kind::Array(items), _) => HiveType::array(items.ty.clone()),
            (Kind::Map(values), _) => HiveType::map(HiveType::String, values.ty.clone()),
            (Kind::Record(fields), _) => HiveType::Struct(
                fields.iter().map(|it| (it.name.to_lowercase(), it.schema.ty.clone())).collect(),
            ),
            (Kind::Union(branches), _) => {
                let types = branches.iter().map(|branch| branch.ty.clone());
                let mut types: Vec<_> = types.filter(|ty| *ty != HiveType::Void).collect();
                match types.len() {
                    0 | 1 => types.pop().unwrap_or(HiveType::Void),
                    2..128 => HiveType::Union(types),
                    _ => bail!(Limit, "an Avro union may have 127 branches"),
                }
            }
        };
        Ok(Arc::new(Self { kind, name, ty, scale, depth, size }))
    }
}

#[derive(Default)]
struct Parser {
    /// By full name. A type is `None` while its own definition is being read.
    named: HashMap<String, Option<Arc<Schema>>>,
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn required<'a, T>(json: &'a Json, key: &str, get: fn(&'a Json) -> Option<T>) -> Result<T> {
    get(&json[key]).ok_or_else(|| invalid(format_args!("\"{key}\" is missing or wrong in {json}")))
}

fn strings(json: &Json) -> Option<Vec<String>> {
    json.as_array()?.iter().map(|item| item.as_str().map(String::from)).collect()
}

impl Parser {
    fn parse(&mut self, json: &Json, namespace: &str) -> Result<Arc<Schema>> {
        let name = match json {
            Json::Array(branches) if branches.iter().any(Json::is_array) => {
                return Err(invalid("a union holds a union"));
            }
            Json::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace));
                return Schema::new(Kind::Union(branches.collect::<Result<_>>()?), None, json);
            }
            Json::String(name) => name,
            _ => required(json, "type", Json::as_str)?,
        };
        let kind = match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            "array" => Kind::Array(self.parse(&json["items"], namespace)?),
            "map" => Kind::Map(self.parse(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" => return self.define(name, json, namespace),
            _ => {
                let found = self.named.get(&qualified(name, namespace)).or(self.named.get(name));
                let found = found.ok_or_else(|| invalid(format_args!("type {name} is unknown")))?;
                let recursive = || error!(Unsupported, "Avro type {name} holds itself");
                return found.clone().ok_or_else(recursive);
            }
        };
        Schema::new(kind, None, json)
    }

    fn define(&mut self, kind: &str, json: &Json, namespace: &str) -> Result<Arc<Schema>> {
        let namespace = json["namespace"].as_str().unwrap_or(namespace);
        let full_name = qualified(required(json, "name", Json::as_str)?, namespace);
        let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", &full_name));
        self.named.insert(full_name.clone(), None);
        let field = |json: &Json| {
            Ok(Field {
                name: required(json, "name", Json::as_str)?.into(),
                aliases: strings(&json["aliases"]).unwrap_or_default(),
                schema: self.parse(
                    required(json, "type", |it| Some(it).filter(|it| !it.is_null()))?,
                    namespace,
                )?,
                default: json.get("default").cloned(),
                doc: json["doc"].as_str().map(String::from),
            })
        };
        let kind = match kind {
            "enum" => Kind::Enum(required(json, "symbols", strings)?),
            "fixed" => Kind::Fixed(required(json, "size", Json::as_u64)? as usize),
            _ => {
                let fields = required(json, "fields", Json::as_array)?;
                Kind::Record(fields.iter().map(field).collect::<Result<_>>()?)
            }
        };
        let schema = Schema::new(kind, Some(name.into()), json)?;
        self.named.insert(full_name, Some(schema.clone()));
        Ok(schema)
    }
}

/// The schema that Hive makes up for a table that has none. Every value in it may be null.
pub(super) fn text_of(columns: &[Column]) -> Result<String> {
    let mut records = 0;
    let fields = columns.iter().map(|Column { name, ty, comment }| {
        let mut field = field_of(name, ty, &mut records)?;
        if let Some(comment) = comment {
            field["doc"] = comment.as_str().into();
        }
        Ok(field)
    });
    let fields = fields.collect::<Result<Vec<_>>>()?;
    Ok(json!({"type": "record", "name": "baseRecord", "fields": fields}).to_string())
}

fn field_of(name: &str, ty: &HiveType, records: &mut usize) -> Result<Json> {
    let is_word = name.chars().all(|character| character.is_alphanumeric() || character == '_');
    if !is_word || name.starts_with(char::is_numeric) {
        bail!(Invalid, "Avro does not allow the name {name}");
    }
    Ok(json!({"name": name, "type": nullable(ty, records)?, "default": null}))
}

fn nullable(ty: &HiveType, records: &mut usize) -> Result<Json> {
    let choices =
        if let HiveType::Union(choices) = ty { choices } else { std::slice::from_ref(ty) };
    let mut branches = vec![json!("null")];
    for choice in choices {
        let branch = match choice {
            HiveType::Void => json!("null"),
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => json!("int"),
            HiveType::BigInt => json!("long"),
            HiveType::Binary => json!("bytes"),
            HiveType::Boolean | HiveType::Float | HiveType::Double | HiveType::String => {
                json!(choice.to_string())
            }
            HiveType::Decimal(precision, scale) => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            HiveType::Char(length) => {
                json!({"type": "string", "logicalType": "char", "maxLength": length})
            }
            HiveType::Varchar(length) => {
                json!({"type": "string", "logicalType": "varchar", "maxLength": length})
            }
            HiveType::Date => json!({"type": "int", "logicalType": "date"}),
            HiveType::Timestamp => json!({"type": "long", "logicalType": "timestamp-millis"}),
            HiveType::Array(element) => {
                json!({"type": "array", "items": nullable(element, records)?})
            }
            HiveType::Map(key, value) if **key == HiveType::String => {
                json!({"type": "map", "values": nullable(value, records)?})
            }
            HiveType::Struct(fields) => {
                let fields = fields.iter().map(|(name, ty)| field_of(name, ty, records));
                let fields = fields.collect::<Result<Vec<_>>>()?;
                // Java finds a record in a union by its name, so these are the ones that Hive gives.
                *records += 1;
                json!({"type": "record", "name": format!("record_{}", *records - 1), "fields": fields})
            }
            _ => bail!(Unsupported, "Avro cannot hold values of type {choice}"),
        };
        if !branches.contains(&branch) {
            branches.push(branch);
        }
    }
    Ok(branches.into())
}
