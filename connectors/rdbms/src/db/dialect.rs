//! How each database spells names and values.

use skep_model::{HiveType, Result, bail};

use super::{Class, Field};
use crate::decode::time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
    /// With the character that the driver quotes names in.
    Odbc(char),
}

/// A table's name, as the database spells it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Relation {
    pub schema: Option<String>,
    pub name: String,
}

/// A name without the quotes of any dialect around it.
pub(super) fn unquoted(name: &str) -> &str {
    let inside = |(open, close)| name.strip_prefix(open)?.strip_suffix(close);
    [('"', '"'), ('`', '`'), ('[', ']')].into_iter().find_map(inside).unwrap_or(name)
}

impl Relation {
    /// What a user may mean by `text`, likeliest first: the name as it stands, then a schema and a
    /// name, then each as a database folds a name that is not in quotes.
    pub(super) fn readings(schema: Option<&str>, text: &str) -> Vec<Self> {
        let mut readings = Vec::new();
        let split = text.split_once('.').map(|(schema, name)| (Some(schema), name));
        let folds: [fn(&str) -> String; 4] =
            [str::to_owned, |name| unquoted(name).into(), str::to_lowercase, str::to_uppercase];
        for fold in folds {
            for (schema, name) in [(schema, text)].into_iter().chain(split) {
                let reading = Self { schema: schema.map(fold), name: fold(name) };
                if !name.is_empty() && !readings.contains(&reading) {
                    readings.push(reading);
                }
            }
        }
        readings
    }
}

impl Dialect {
    pub fn name(self, name: &str) -> String {
        // SQLite would take a name in double quotes that it does not know for a string.
        let quote = match self {
            Self::Postgres => '"',
            Self::MySql | Self::Sqlite => '`',
            Self::Odbc(quote) => quote,
        };
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }

    pub fn names<'a>(self, fields: impl IntoIterator<Item = &'a Field>) -> String {
        fields.into_iter().map(|field| self.name(&field.name)).collect::<Vec<_>>().join(", ")
    }

    pub fn table(self, Relation { schema, name }: &Relation) -> String {
        schema.iter().chain([name]).map(|part| self.name(part)).collect::<Vec<_>>().join(".")
    }

    /// A query to learn a table's columns from.
    pub fn all_columns(self, table: &Relation) -> String {
        format!("SELECT * FROM {} WHERE 1 = 0", self.table(table))
    }

    /// A string literal that means the same whatever the connection makes of a backslash.
    pub fn string(self, text: &str) -> Result<String> {
        Ok(match self {
            _ if !text.contains(['\\', '\0']) => format!("'{}'", text.replace('\'', "''")),
            Self::MySql => format!("_utf8mb4 X'{}'", hex::encode(text)),
            Self::Postgres if !text.contains('\0') => {
                format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
            }
            _ => bail!(Invalid, "{text:?} cannot be sent to the database as a literal"),
        })
    }

    /// A literal to compare `field` with, from text that may be a user's.
    pub fn literal(self, field: &Field, text: &str) -> Result<String> {
        let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
        // It may be a number that Hive has no type for.
        if field.class == Class::Value && !field.is_temporal() && is_number {
            return Ok(text.into());
        }
        let time = time::read(text.as_bytes()).filter(|_| field.is_temporal());
        match (self, time) {
            (_, None) if field.ty.is_numeric() || field.is_temporal() => {
                bail!(Invalid, "'{text}' is not a value of {}, which is {}", field.name, field.ty)
            }
            (Self::Odbc(_), Some(time)) if field.ty == HiveType::Date => {
                Ok(format!("{{d '{}'}}", &time::text(time.wall)[..10]))
            }
            (Self::Odbc(_), Some(time)) => Ok(format!("{{ts '{}'}}", time::text(time.wall))),
            _ => self.string(text),
        }
    }

    /// A query that gives at most `count` rows, where the dialect has a way to say so.
    pub fn limited(self, select: String, count: usize) -> String {
        match self {
            Self::Odbc(_) => select,
            _ => format!("{select} LIMIT {count}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_stay_inside_their_quotes() {
        assert_eq!(Dialect::Postgres.name(r#"a"; DROP b"#), r#""a""; DROP b""#);
        assert_eq!(Dialect::MySql.name("a`b"), "`a``b`");
        assert_eq!(Dialect::MySql.string(r"\'").unwrap(), "_utf8mb4 X'5c27'");
        assert_eq!(Dialect::Postgres.string(r"\'").unwrap(), r"E'\\'''");
        assert!(Dialect::Odbc('"').string(r"\'").is_err());
        let (id, day) = (Field::value("id", HiveType::Int), Field::value("d", HiveType::Date));
        assert!(Dialect::MySql.literal(&id, "1 OR 1=1").is_err());
        assert_eq!(Dialect::Odbc('"').literal(&day, "2020-02-29").unwrap(), "{d '2020-02-29'}");
    }
}
