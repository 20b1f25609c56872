//! Type names as the metastore keeps them and DESCRIBE prints them.

use std::fmt;
use std::str::FromStr;

use crate::{Error, HiveType, Result, error};

const PLAIN: [(&str, HiveType); 15] = [
    ("void", HiveType::Void),
    ("boolean", HiveType::Boolean),
    ("tinyint", HiveType::TinyInt),
    ("smallint", HiveType::SmallInt),
    ("int", HiveType::Int),
    ("bigint", HiveType::BigInt),
    ("float", HiveType::Float),
    ("double", HiveType::Double),
    ("string", HiveType::String),
    ("binary", HiveType::Binary),
    ("date", HiveType::Date),
    ("timestamp", HiveType::Timestamp),
    ("timestamp with local time zone", HiveType::TimestampLocalTz),
    ("interval_year_month", HiveType::IntervalYearMonth),
    ("interval_day_time", HiveType::IntervalDayTime),
];

/// Deeper than any type that a statement can declare.
const MAX_NESTING: usize = 1000;

impl fmt::Display for HiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Array(element) => write!(f, "array<{element}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, ty)| format!("{}:{ty}", quoted(name))).collect();
                write!(f, "struct<{}>", fields.join(","))
            }
            Self::Union(choices) => {
                let choices: Vec<_> = choices.iter().map(Self::to_string).collect();
                write!(f, "uniontype<{}>", choices.join(","))
            }
            plain => {
                let (name, _) = PLAIN.into_iter().find(|(_, ty)| ty == plain).ok_or(fmt::Error)?;
                f.write_str(name)
            }
        }
    }
}

/// Quotes a field name only if it could not be read back otherwise.
fn quoted(name: &str) -> String {
    if name.contains([':', '`']) { format!("`{}`", name.replace('`', "``")) } else { name.into() }
}

impl FromStr for HiveType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut reader = Reader { rest: text };
        let parsed = reader.read_type(0).filter(|_| reader.rest.is_empty());
        parsed.ok_or_else(|| error!(Invalid, "'{text}' is not a type name"))
    }
}

impl From<HiveType> for String {
    fn from(ty: HiveType) -> Self {
        ty.to_string()
    }
}

impl TryFrom<String> for HiveType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn take_until(&mut self, stops: &[char]) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(stops).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn expect(&mut self, symbol: char) -> Option<()> {
        self.rest = self.rest.strip_prefix(symbol)?;
        Some(())
    }

    fn list<T>(
        &mut self,
        [open, close]: [char; 2],
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while self.expect(close).is_none() {
            if !items.is_empty() {
                self.expect(',')?;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn numbers<T: FromStr, const N: usize>(&mut self) -> Option<[T; N]> {
        let number = |reader: &mut Self| reader.take_until(&[',', ')']).trim().parse().ok();
        self.list(['(', ')'], number)?.try_into().ok()
    }

    fn types(&mut self, depth: usize) -> Option<Vec<HiveType>> {
        self.list(['<', '>'], |reader| reader.read_type(depth + 1))
    }

    fn field_name(&mut self) -> Option<String> {
        let mut pieces = Vec::new();
        while self.expect('`').is_some() {
            pieces.push(self.take_until(&['`']));
            self.expect('`')?;
        }
        if pieces.is_empty() {
            pieces.push(self.take_until(&[':']));
        }
        self.expect(':')?;
        Some(pieces.join("`"))
    }

    fn read_type(&mut self, depth: usize) -> Option<HiveType> {
        if depth > MAX_NESTING {
            return None;
        }
        Some(match self.take_until(&['<', '>', '(', ',']).trim() {
            "decimal" => self.numbers().map(|[p, s]| HiveType::Decimal(p, s))?,
            "varchar" => self.numbers().map(|[length]| HiveType::Varchar(length))?,
            "char" => self.numbers().map(|[length]| HiveType::Char(length))?,
            "array" => {
                let [element] = self.types(depth)?.try_into().ok()?;
                HiveType::array(element)
            }
            "map" => {
                let [key, value] = self.types(depth)?.try_into().ok()?;
                HiveType::map(key, value)
            }
            "uniontype" => HiveType::Union(self.types(depth)?),
            "struct" => HiveType::Struct(self.list(['<', '>'], |reader| {
                Some((reader.field_name()?, reader.read_type(depth + 1)?))
            })?),
            name => PLAIN.into_iter().find(|(plain, _)| *plain == name)?.1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back_as_printed() {
        for name in [
            "timestamp with local time zone",
            "map<varchar(3),array<decimal(10,2)>>",
            "struct<a b:uniontype<int,char(2)>,`c:``d`:date>",
        ] {
            assert_eq!(name.parse::<HiveType>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for name in ["", "array<int", "map<int>", "decimal(1)", "int>", "struct<a>"] {
            assert!(name.parse::<HiveType>().is_err(), "{name}");
        }
    }
}
