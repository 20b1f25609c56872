//! PostgreSQL's types, and the one that stands for each of Hive's.

use std::fmt;

use skep_model::HiveType;

/// A type, by its OID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(pub u32);

/// A row of `pg_type` that is not an array.
pub(crate) struct Scalar {
    pub ty: Type,
    pub name: &'static str,
    /// As `format_type` writes it.
    pub sql_name: &'static str,
    pub size: i16,
    /// `typcategory`: Boolean, Numeric, String, Date, Timespan, Array, Pseudo, User-defined.
    pub category: &'static str,
    /// 0 if it has no array type.
    pub array: u32,
}

macro_rules! types {
    ($($constant:ident $oid:literal $name:literal $sql:literal $size:literal, $category:literal $array:literal;)*) => {
        $(pub(crate) const $constant: Type = Type($oid);)*
        pub(crate) static SCALARS: &[Scalar] = &[$(Scalar {
            ty: $constant, name: $name, sql_name: $sql, size: $size, category: $category, array: $array,
        },)*];
    };
}

types! {
    BOOL 16 "bool" "boolean" 1, "B" 1000;
    BYTEA 17 "bytea" "bytea" -1, "U" 1001;
    CHAR 18 "char" "\"char\"" 1, "S" 1002;
    NAME 19 "name" "name" 64, "S" 1003;
    INT8 20 "int8" "bigint" 8, "N" 1016;
    INT2 21 "int2" "smallint" 2, "N" 1005;
    INT2VECTOR 22 "int2vector" "int2vector" -1, "A" 1006;
    INT4 23 "int4" "integer" 4, "N" 1007;
    REGPROC 24 "regproc" "regproc" 4, "N" 1008;
    TEXT 25 "text" "text" -1, "S" 1009;
    OID 26 "oid" "oid" 4, "N" 1028;
    XID 28 "xid" "xid" 4, "N" 1011;
    OIDVECTOR 30 "oidvector" "oidvector" -1, "A" 1013;
    JSON 114 "json" "json" -1, "U" 199;
    FLOAT4 700 "float4" "real" 4, "N" 1021;
    FLOAT8 701 "float8" "double precision" 8, "N" 1022;
    UNKNOWN 705 "unknown" "unknown" -2, "X" 0;
    BPCHAR 1042 "bpchar" "character" -1, "S" 1014;
    VARCHAR 1043 "varchar" "character varying" -1, "S" 1015;
    DATE 1082 "date" "date" 4, "D" 1182;
    TIME 1083 "time" "time without time zone" 8, "D" 1183;
    TIMESTAMP 1114 "timestamp" "timestamp without time zone" 8, "D" 1115;
    TIMESTAMPTZ 1184 "timestamptz" "timestamp with time zone" 8, "D" 1185;
    INTERVAL 1186 "interval" "interval" 16, "T" 1187;
    NUMERIC 1700 "numeric" "numeric" -1, "N" 1231;
    REGPROCEDURE 2202 "regprocedure" "regprocedure" 4, "N" 2207;
    REGCLASS 2205 "regclass" "regclass" 4, "N" 2210;
    REGTYPE 2206 "regtype" "regtype" 4, "N" 2211;
    RECORD 2249 "record" "record" -1, "P" 2287;
    ANY 2276 "any" "\"any\"" 4, "P" 0;
    ANYARRAY 2277 "anyarray" "anyarray" -1, "P" 0;
    TRIGGER 2279 "trigger" "trigger" 4, "P" 0;
    ANYELEMENT 2283 "anyelement" "anyelement" 4, "P" 0;
    REGNAMESPACE 4089 "regnamespace" "regnamespace" 4, "N" 4090;
    REGROLE 4096 "regrole" "regrole" 4, "N" 4097;
}

pub(crate) const CHARS: Type = Type(1002);
pub(crate) const NAMES: Type = Type(1003);
pub(crate) const INT2S: Type = Type(1005);
pub(crate) const TEXTS: Type = Type(1009);
pub(crate) const OIDS: Type = Type(1028);

/// Other names of types.
const ALIASES: &[(&str, Type)] = &[
    ("int", INT4),
    ("float", FLOAT8),
    ("decimal", NUMERIC),
    ("char", BPCHAR),
    ("aclitem", TEXT),
    ("pg_node_tree", TEXT),
    ("information_schema.sql_identifier", NAME),
    ("information_schema.character_data", VARCHAR),
    ("information_schema.yes_or_no", VARCHAR),
    ("information_schema.cardinal_number", INT4),
];

/// A modifier counts the four bytes of PostgreSQL's own length header.
const HEADER: i64 = 4;

impl Type {
    /// That of a quoted literal, or of a parameter, until its place gives it one.
    pub const UNKNOWN: Self = UNKNOWN;

    /// The type as which values of `ty` are sent.
    pub fn of(ty: &HiveType) -> Self {
        match ty {
            HiveType::Boolean => BOOL,
            HiveType::TinyInt | HiveType::SmallInt => INT2,
            HiveType::Int => INT4,
            HiveType::BigInt => INT8,
            HiveType::Float => FLOAT4,
            HiveType::Double => FLOAT8,
            HiveType::Decimal(..) => NUMERIC,
            HiveType::Varchar(_) => VARCHAR,
            HiveType::Char(_) => BPCHAR,
            HiveType::Binary => BYTEA,
            HiveType::Date => DATE,
            HiveType::Timestamp => TIMESTAMP,
            HiveType::TimestampLocalTz => TIMESTAMPTZ,
            _ if ty.is_nested() => JSON,
            _ => TEXT,
        }
    }

    /// The type as which values of `ty` are taken.
    pub fn of_parameter(ty: &HiveType) -> Self {
        if let HiveType::Array(element) = ty { Self::of(element).array() } else { Self::of(ty) }
    }

    /// The length, or the precision and scale, of `ty`; -1 if it has none.
    pub fn modifier(ty: &HiveType) -> i32 {
        match *ty {
            HiveType::Decimal(precision, scale) => {
                (i32::from(precision) << 16 | i32::from(scale)) + HEADER as i32
            }
            HiveType::Varchar(length) | HiveType::Char(length) => length as i32 + HEADER as i32,
            _ => -1,
        }
    }

    /// In bytes, or -1 if that varies.
    pub fn size(self) -> i16 {
        self.scalar().map_or(-1, |scalar| scalar.size)
    }

    pub fn element(self) -> Option<Self> {
        match self {
            INT2VECTOR => Some(INT2),
            OIDVECTOR => Some(OID),
            Self(0) => None,
            Self(oid) => SCALARS.iter().find(|scalar| scalar.array == oid).map(|scalar| scalar.ty),
        }
    }

    pub(crate) fn scalar(self) -> Option<&'static Scalar> {
        SCALARS.iter().find(|scalar| scalar.ty == self)
    }

    /// As in PostgreSQL, an array of arrays has their type.
    pub(crate) fn array(self) -> Self {
        match self.scalar() {
            Some(Scalar { array: 0, .. }) => TEXTS,
            Some(scalar) => Self(scalar.array),
            None => self,
        }
    }

    /// The subscript of an array's first element.
    pub(crate) fn lower_bound(self) -> i64 {
        i64::from(!matches!(self, INT2VECTOR | OIDVECTOR))
    }

    pub(crate) fn category(self) -> &'static str {
        self.scalar().map_or("A", |scalar| scalar.category)
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, TEXT | NAME | VARCHAR | BPCHAR | CHAR | UNKNOWN)
    }

    pub(crate) fn is_real(self) -> bool {
        matches!(self, FLOAT4 | FLOAT8 | NUMERIC)
    }

    /// Whether it is an OID that is read and written as a name.
    pub(crate) fn is_named_oid(self) -> bool {
        matches!(self, REGCLASS | REGTYPE | REGPROC | REGPROCEDURE | REGNAMESPACE | REGROLE)
    }

    /// Reads a type as SQL writes it, without its modifier.
    pub(crate) fn named(written: &str) -> Option<Self> {
        let written = written.trim().to_lowercase();
        let name = written.strip_prefix("pg_catalog.").unwrap_or(&written);
        let element = name.trim_end_matches("[]");
        let bare = match element.split_once('(').zip(element.split_once(')')) {
            Some(((before, _), (_, after))) => format!("{before}{after}"),
            None => element.into(),
        };
        let find = |name: &str| {
            let unquoted = name.trim_matches('"');
            let scalar = SCALARS.iter().find(|it| it.sql_name == name || it.name == unquoted);
            let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
            alias.map(|(_, ty)| *ty).or(scalar.map(|scalar| scalar.ty))
        };
        let ty = find(&bare).or_else(|| Some(find(bare.strip_prefix('_')?)?.array()))?;
        Some(if element == name { ty } else { ty.array() })
    }

    /// `typname`.
    pub(crate) fn name(self) -> String {
        match (self.scalar(), self.element()) {
            (Some(scalar), _) => scalar.name.into(),
            (None, element) => format!("_{}", element.map(Self::name).unwrap_or_default()),
        }
    }

    /// What `format_type` gives.
    pub(crate) fn format(self, modifier: i64) -> String {
        let Some(scalar) = self.scalar() else {
            return self.element().map_or("???".into(), |it| it.format(modifier) + "[]");
        };
        match (self.length(modifier), self.precision(modifier).zip(self.scale(modifier))) {
            (Some(length), _) => format!("{}({length})", scalar.sql_name),
            (_, Some((precision, scale))) if self == NUMERIC => {
                format!("numeric({precision},{scale})")
            }
            _ => scalar.sql_name.into(),
        }
    }

    pub(crate) fn length(self, modifier: i64) -> Option<i64> {
        (matches!(self, VARCHAR | BPCHAR) && modifier >= HEADER).then(|| modifier - HEADER)
    }

    /// In decimal digits for NUMERIC, and in bits for the other numbers.
    pub(crate) fn precision(self, modifier: i64) -> Option<i64> {
        match self {
            INT2 | INT4 | INT8 => Some(8 * i64::from(self.size())),
            FLOAT4 => Some(f32::MANTISSA_DIGITS.into()),
            FLOAT8 => Some(f64::MANTISSA_DIGITS.into()),
            NUMERIC if modifier >= HEADER => Some((modifier - HEADER) >> 16),
            _ => None,
        }
    }

    pub(crate) fn scale(self, modifier: i64) -> Option<i64> {
        match self {
            INT2 | INT4 | INT8 => Some(0),
            NUMERIC if modifier >= HEADER => Some((modifier - HEADER) & 0xFFFF),
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format(-1))
    }
}
