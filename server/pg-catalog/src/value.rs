//! Values, which are compared as PostgreSQL compares them in the C locale.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Type;

/// NULL sorts last, and equals itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Bool(bool),
    /// Any integer or OID.
    Int(i64),
    Real(Real),
    Text(Arc<str>),
    /// An array, or a record.
    List(Arc<[Value]>),
    Null,
}

#[derive(Clone, Copy, Debug)]
pub struct Real(pub(crate) f64);

impl Real {
    /// Adding zero makes -0 equal to 0.
    fn key(self) -> f64 {
        self.0 + 0.0
    }
}

impl Ord for Real {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().total_cmp(&other.key())
    }
}

impl PartialOrd for Real {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Real {}

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().to_bits().hash(state);
    }
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    // Binding has checked the types, so these need no failure but NULL's, which is empty or zero.

    pub(crate) fn int(&self) -> i64 {
        if let Self::Int(number) = self { *number } else { 0 }
    }

    pub(crate) fn real(&self) -> f64 {
        if let Self::Real(number) = self { number.0 } else { self.int() as f64 }
    }

    pub(crate) fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub(crate) fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.text().len() + self.list().iter().map(Self::size).sum::<usize>()
    }
}

macro_rules! conversions {
    ($($from:ty => $convert:expr),* $(,)?) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                let convert: fn($from) -> Self = $convert;
                convert(value)
            }
        }
    )*};
}

conversions! {
    () => |()| Self::Null,
    bool => Self::Bool,
    i64 => Self::Int,
    i32 => |number| Self::Int(number.into()),
    i16 => |number| Self::Int(number.into()),
    u32 => |number| Self::Int(number.into()),
    usize => |number| Self::Int(number as i64),
    Type => |ty| ty.0.into(),
    f64 => |number| Self::Real(Real(number)),
    &str => |text| Self::Text(text.into()),
    &String => |text| text.as_str().into(),
    String => |text| Self::Text(text.into()),
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
