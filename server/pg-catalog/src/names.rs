//! Objects' names as SQL writes them: the text forms of `regclass` and its kin.

use skep_model::{Result, error};

use crate::catalog::Catalog;
use crate::objects::Namespace;
use crate::relations::PG_CATALOG;
use crate::types::*;

/// A name, in quotes if it needs them.
pub fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && !skep_syntax::reserved_words().any(|word| word == name);
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The parts of a dotted name. Those without quotes are made lower case.
fn parts(text: &str) -> Vec<String> {
    let (mut parts, mut part, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut chars = text.trim().chars().peekable();
    while let Some(next) = chars.next() {
        match next {
            '"' if is_quoted && chars.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => part.push(next),
            '.' => parts.push(std::mem::take(&mut part)),
            _ => part.extend(next.to_lowercase()),
        }
    }
    parts.push(part);
    parts
}

impl Catalog<'_> {
    pub fn find_oid(&self, ty: Type, text: &str) -> Option<u32> {
        let mut parts = parts(text);
        let (name, schema) = (parts.pop()?, parts.pop());
        let mut schemas = match &schema {
            Some(schema) => vec![schema.as_str()],
            None => vec![PG_CATALOG, &self.session.database],
        }
        .into_iter();
        match ty {
            REGCLASS => schemas.find_map(|schema| self.class_named(schema, &name)).map(|it| it.oid),
            REGTYPE => Type::named(text).map(|ty| ty.0),
            REGNAMESPACE => self.namespace_named(&name).map(|it| it.oid),
            REGROLE => self.role_named(text).or(self.role_named(&name)).map(|it| it.oid),
            _ => schemas.find_map(|schema| {
                let mut procedures = self.procedures.iter();
                Some(
                    procedures
                        .find(|it| it.routine.name == name && it.namespace.name == schema)?
                        .oid,
                )
            }),
        }
    }

    pub fn oid_named(&self, ty: Type, text: &str) -> Result<u32> {
        text.parse().ok().or_else(|| self.find_oid(ty, text)).ok_or_else(|| match ty {
            REGCLASS => error!(UnknownTable, "relation \"{text}\" does not exist"),
            _ => error!(NotFound, "there is no {ty} \"{text}\""),
        })
    }

    pub fn name_of(&self, ty: Type, oid: u32) -> String {
        let qualified = |namespace: &Namespace, name| match self.is_on_path(namespace) {
            true => quote_ident(name),
            false => format!("{}.{}", quote_ident(&namespace.name), quote_ident(name)),
        };
        let name = match ty {
            _ if oid == 0 => Some("-".into()),
            REGCLASS => self.class(oid).map(|it| qualified(&it.namespace, &it.name)),
            REGTYPE => Some(Type(oid).to_string()),
            REGNAMESPACE => self.namespace(oid).map(|it| quote_ident(&it.name)),
            REGROLE => self.role(oid).map(|it| quote_ident(&it.account.name)),
            _ => self.procedure(oid).map(|it| qualified(&it.namespace, &it.routine.name)),
        };
        name.unwrap_or_else(|| oid.to_string())
    }
}
