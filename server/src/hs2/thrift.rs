//! Thrift's strict binary protocol, read into and written from a tree of values.
//!
//! The format is specified in `doc/specs/thrift-binary-protocol.md` of Apache Thrift.

use std::io;

use bytes::BufMut;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::net::{malformed, read_bytes};

const VERSION_1: u16 = 0x8001;
const MAX_DEPTH: usize = 32;

/// The byte that names a value's type on the wire.
pub mod wire_type {
    pub const STOP: u8 = 0;
    pub const BOOL: u8 = 2;
    pub const I8: u8 = 3;
    pub const DOUBLE: u8 = 4;
    pub const I16: u8 = 6;
    pub const I32: u8 = 8;
    pub const I64: u8 = 10;
    pub const BYTES: u8 = 11;
    pub const STRUCT: u8 = 12;
    pub const MAP: u8 = 13;
    pub const SET: u8 = 14;
    pub const LIST: u8 = 15;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    /// The elements' type, and the elements. A set is read as a list.
    List(u8, Vec<Value>),
    /// The keys' type, the values' type, and the entries.
    Map(u8, u8, Vec<(Value, Value)>),
    /// A list whose elements are already encoded, which spares a result a `Value` for each cell.
    Packed {
        element: u8,
        count: usize,
        bytes: Vec<u8>,
    },
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),+) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )+};
}
value_from!(
    bool => Bool, i16 => I16, i32 => I32, i64 => I64, f64 => Double,
    &str => Bytes, String => Bytes, Vec<u8> => Bytes, Struct => Struct
);

impl Value {
    pub fn structs(items: impl IntoIterator<Item = Struct>) -> Self {
        Self::List(wire_type::STRUCT, items.into_iter().map(Self::Struct).collect())
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_struct(&self) -> Option<&Struct> {
        match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::I8(number) => Some(number.into()),
            Self::I16(number) => Some(number.into()),
            Self::I32(number) => Some(number.into()),
            Self::I64(number) => Some(number),
            _ => None,
        }
    }

    fn wire_type(&self) -> u8 {
        match self {
            Self::Bool(_) => wire_type::BOOL,
            Self::I8(_) => wire_type::I8,
            Self::I16(_) => wire_type::I16,
            Self::I32(_) => wire_type::I32,
            Self::I64(_) => wire_type::I64,
            Self::Double(_) => wire_type::DOUBLE,
            Self::Bytes(_) => wire_type::BYTES,
            Self::Struct(_) => wire_type::STRUCT,
            Self::List(..) | Self::Packed { .. } => wire_type::LIST,
            Self::Map(..) => wire_type::MAP,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(flag) => out.put_u8(u8::from(*flag)),
            Self::I8(number) => out.put_i8(*number),
            Self::I16(number) => out.put_i16(*number),
            Self::I32(number) => out.put_i32(*number),
            Self::I64(number) => out.put_i64(*number),
            Self::Double(number) => out.put_f64(*number),
            Self::Bytes(bytes) => put_bytes(out, bytes),
            Self::Struct(fields) => fields.encode(out),
            Self::List(element, items) => {
                out.put_u8(*element);
                out.put_u32(items.len() as u32);
                items.iter().for_each(|item| item.encode(out));
            }
            Self::Map(key_type, value_type, entries) => {
                out.put_slice(&[*key_type, *value_type]);
                out.put_u32(entries.len() as u32);
                for (key, value) in entries {
                    key.encode(out);
                    value.encode(out);
                }
            }
            Self::Packed { element, count, bytes } => {
                out.put_u8(*element);
                out.put_u32(*count as u32);
                out.put_slice(bytes);
            }
        }
    }
}

pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

/// What comes before a field's value.
pub(super) fn put_field(out: &mut Vec<u8>, ty: u8, id: i16) {
    out.put_u8(ty);
    out.put_i16(id);
}

/// Fields by id. As in generated Thrift code, a field of the wrong type counts as absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct(pub Vec<(i16, Value)>);

impl Struct {
    pub fn of(id: i16, value: impl Into<Value>) -> Self {
        Self::default().with(id, value)
    }

    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.push((id, value.into()));
        self
    }

    pub fn with_optional(self, id: i16, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(id, value),
            None => self,
        }
    }

    pub fn get(&self, id: i16) -> Option<&Value> {
        self.0.iter().find(|field| field.0 == id).map(|field| &field.1)
    }

    pub fn child(&self, id: i16) -> Option<&Self> {
        self.get(id)?.as_struct()
    }

    pub fn bytes(&self, id: i16) -> Option<&[u8]> {
        self.get(id)?.as_bytes()
    }

    pub fn integer(&self, id: i16) -> Option<i64> {
        self.get(id)?.as_integer()
    }

    pub fn flag(&self, id: i16) -> bool {
        self.get(id) == Some(&Value::Bool(true))
    }

    pub fn list(&self, id: i16) -> &[Value] {
        match self.get(id) {
            Some(Value::List(_, items)) => items,
            _ => &[],
        }
    }

    pub fn map(&self, id: i16) -> &[(Value, Value)] {
        match self.get(id) {
            Some(Value::Map(_, _, entries)) => entries,
            _ => &[],
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        for (id, value) in &self.0 {
            put_field(out, value.wire_type(), *id);
            value.encode(out);
        }
        out.put_u8(wire_type::STOP);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    Call = 1,
    Reply = 2,
    Exception = 3,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub kind: MessageKind,
    pub method: String,
    pub sequence: i32,
    pub body: Struct,
}

/// How much one message may hold. Values are counted too: each takes far more memory than wire.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: usize,
    pub values: usize,
}

impl Message {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_u16(VERSION_1);
        out.put_u16(self.kind as u16);
        put_bytes(out, self.method.as_bytes());
        out.put_i32(self.sequence);
        self.body.encode(out);
    }

    pub async fn read(
        input: &mut (impl AsyncRead + Unpin + Send),
        limits: Limits,
    ) -> io::Result<Self> {
        if input.read_u16().await? != VERSION_1 {
            return Err(malformed("not a message of Thrift's binary protocol"));
        }
        let kind = match input.read_u16().await? {
            1 => MessageKind::Call,
            2 => MessageKind::Reply,
            3 => MessageKind::Exception,
            other => return Err(malformed(format!("a Thrift message of type {other}"))),
        };
        let mut reader = Reader { input, left: limits };
        let method = String::from_utf8(reader.bytes().await?).map_err(malformed)?;
        let sequence = reader.input.read_i32().await?;
        Ok(Self { kind, method, sequence, body: reader.fields(0).await? })
    }
}

struct Reader<'a, R> {
    input: &'a mut R,
    left: Limits,
}

impl<R: AsyncRead + Unpin + Send> Reader<'_, R> {
    async fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = self.input.read_u32().await? as usize;
        let bytes = read_bytes(self.input, length, self.left.bytes).await?;
        self.left.bytes -= length;
        Ok(bytes)
    }

    /// Reads the length of a container, and charges for its elements.
    async fn count(&mut self) -> io::Result<usize> {
        let count = self.input.read_u32().await? as usize;
        self.charge(count)?;
        Ok(count)
    }

    fn charge(&mut self, values: usize) -> io::Result<()> {
        let left = self.left.values.checked_sub(values);
        self.left.values = left.ok_or_else(|| malformed("too many values in one message"))?;
        Ok(())
    }

    async fn fields(&mut self, depth: usize) -> io::Result<Struct> {
        let mut fields = Vec::new();
        loop {
            let ty = self.input.read_u8().await?;
            if ty == wire_type::STOP {
                return Ok(Struct(fields));
            }
            self.charge(1)?;
            let id = self.input.read_i16().await?;
            fields.push((id, self.value(ty, depth).await?));
        }
    }

    fn value(&mut self, ty: u8, depth: usize) -> futures::future::BoxFuture<'_, io::Result<Value>> {
        Box::pin(async move {
            if depth == MAX_DEPTH {
                return Err(malformed(format!("values nested more than {MAX_DEPTH} deep")));
            }
            Ok(match ty {
                wire_type::BOOL => Value::Bool(self.input.read_u8().await? != 0),
                wire_type::I8 => Value::I8(self.input.read_i8().await?),
                wire_type::I16 => Value::I16(self.input.read_i16().await?),
                wire_type::I32 => Value::I32(self.input.read_i32().await?),
                wire_type::I64 => Value::I64(self.input.read_i64().await?),
                wire_type::DOUBLE => Value::Double(self.input.read_f64().await?),
                wire_type::BYTES => Value::Bytes(self.bytes().await?),
                wire_type::STRUCT => Value::Struct(self.fields(depth + 1).await?),
                wire_type::LIST | wire_type::SET => {
                    let element = self.input.read_u8().await?;
                    let mut items = Vec::new();
                    for _ in 0..self.count().await? {
                        items.push(self.value(element, depth + 1).await?);
                    }
                    Value::List(element, items)
                }
                wire_type::MAP => {
                    let key_type = self.input.read_u8().await?;
                    let value_type = self.input.read_u8().await?;
                    let mut entries = Vec::new();
                    for _ in 0..self.count().await? {
                        let key = self.value(key_type, depth + 1).await?;
                        entries.push((key, self.value(value_type, depth + 1).await?));
                    }
                    Value::Map(key_type, value_type, entries)
                }
                other => return Err(malformed(format!("a Thrift value of type {other}"))),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;

    const LIMITS: Limits = Limits { bytes: 1 << 16, values: 1 << 12 };

    fn encoded(body: Struct) -> Vec<u8> {
        let mut bytes = Vec::new();
        Message { kind: MessageKind::Call, method: "M".into(), sequence: 7, body }
            .encode(&mut bytes);
        bytes
    }

    fn read(mut bytes: &[u8]) -> io::Result<Struct> {
        Ok(block_on(Message::read(&mut bytes, LIMITS))?.body)
    }

    fn structs() -> impl Strategy<Value = Struct> {
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::Bool),
            any::<i8>().prop_map(Value::I8),
            any::<i16>().prop_map(Value::I16),
            any::<i64>().prop_map(Value::I64),
            any::<Vec<u8>>().prop_map(Value::Bytes),
        ];
        let fields = |value: BoxedStrategy<Value>| {
            prop::collection::vec((any::<i16>(), value), 0..4).prop_map(Struct)
        };
        let value = leaf.prop_recursive(3, 16, 4, move |inner| {
            prop_oneof![
                fields(inner.clone()).prop_map(Value::Struct),
                prop::collection::vec(fields(inner), 0..3).prop_map(Value::structs),
            ]
        });
        fields(value.boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_message_reads_back_and_no_prefix_of_it_does(body in structs(), cut: usize) {
            let bytes = encoded(body.clone());
            prop_assert_eq!(read(&bytes).unwrap(), body);
            prop_assert!(read(&bytes[..cut % bytes.len()]).is_err());
        }
    }

    #[test]
    fn refuses_what_is_too_deep_too_long_or_too_many() {
        let deep = (0..MAX_DEPTH).fold(Struct::of(1, true), |inner, _| Struct::of(1, inner));
        let many = Value::Packed { element: wire_type::BOOL, count: 1 << 30, bytes: Vec::new() };
        let long = Struct::of(1, vec![0; LIMITS.bytes / 2]).with(2, vec![0; LIMITS.bytes / 2]);
        for (body, cause) in [(deep, "nested"), (Struct::of(1, many), "too many"), (long, "limit")]
        {
            let error = read(&encoded(body)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
