//! Values, and the language's coercions between them.

use std::collections::BTreeMap;

use skep_model::{Properties, Result, error};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Map(BTreeMap<String, Value>),
    /// Hadoop's counters, in which a missing one is an error.
    Counters(BTreeMap<String, Value>),
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl From<&Properties> for Value {
    fn from(properties: &Properties) -> Self {
        Self::Map(
            properties.iter().map(|(key, text)| (key.clone(), text.as_str().into())).collect(),
        )
    }
}

impl Value {
    pub fn text(&self) -> String {
        match self {
            Self::Null => String::new(),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) => {
                let mut text = String::new();
                skep_expr::print::double(*value, &mut text);
                text
            }
            Self::Text(text) => text.clone(),
            Self::Map(map) | Self::Counters(map) => {
                let pairs = map.iter().map(|(key, value)| format!("{key}={}", value.text()));
                format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
            }
        }
    }

    pub fn boolean(&self) -> Result<bool> {
        match self {
            Self::Null => Ok(false),
            Self::Bool(value) => Ok(*value),
            Self::Text(text) => Ok(text.eq_ignore_ascii_case("true")),
            _ => Err(error!(TypeMismatch, "{} is neither true nor false", self.text())),
        }
    }

    pub fn int(&self) -> Result<i64> {
        match self {
            Self::Null => Some(0),
            Self::Int(value) => Some(*value),
            Self::Float(value) => Some(*value as i64),
            Self::Text(text) if text.is_empty() => Some(0),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
        .ok_or_else(|| error!(TypeMismatch, "'{}' is not a whole number", self.text()))
    }

    pub(super) fn float(&self) -> Result<f64> {
        match self {
            Self::Float(value) => Ok(*value),
            Self::Text(text) if !text.is_empty() => {
                text.trim().parse().map_err(|_| error!(TypeMismatch, "'{text}' is not a number"))
            }
            _ => self.int().map(|value| value as f64),
        }
    }

    /// Whether arithmetic on it is done in doubles.
    pub(super) fn is_fractional(&self) -> bool {
        matches!(self, Self::Float(_))
            || matches!(self, Self::Text(text) if text.contains(['.', 'e', 'E']))
    }

    pub(super) fn properties(&self) -> Result<Properties> {
        match self {
            Self::Map(map) => {
                Ok(map.iter().map(|(key, value)| (key.clone(), value.text())).collect())
            }
            _ => Err(error!(TypeMismatch, "'{}' is not a map", self.text())),
        }
    }
}
