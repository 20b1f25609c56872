//! The end of a file: its types, stripes and statistics.

use std::sync::Arc;

use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, CompressionKind};
use prost_orc::Message;
use skep_model::{HiveType, MAX_PRECISION, Result, bail};

use super::stream::{Compression, MAX_CHUNK_BYTES};
use crate::FooterCache;
use crate::file::{File, check_length, damaged, truncated};

const MAX_NESTING: usize = 200;

#[derive(Debug)]
pub(super) struct Tail {
    pub compression: Compression,
    pub writer_version: u32,
    pub footer: proto::Footer,
    /// Empty if the writer kept none.
    pub stripe_statistics: Vec<proto::StripeStatistics>,
    pub root: Node,
}

/// A column, or a part of one. Ids count through the tree, parents first.
#[derive(Debug)]
pub(super) struct Node {
    pub id: usize,
    /// The first id after those of this node's descendants.
    pub end: usize,
    pub ty: HiveType,
    pub children: Vec<Node>,
}

impl Node {
    pub fn names(&self) -> Vec<&str> {
        match &self.ty {
            HiveType::Struct(fields) => fields.iter().map(|(name, _)| name.as_str()).collect(),
            _ => Vec::new(),
        }
    }

    fn new(types: &[proto::Type], id: usize, depth: usize) -> Result<Self> {
        let malformed = || damaged("its types do not form a tree");
        let stored = types.get(id).ok_or_else(malformed)?;
        if depth > MAX_NESTING {
            bail!(Limit, "its types are nested more than {MAX_NESTING} deep");
        }
        let (mut children, mut end) = (Vec::new(), id + 1);
        for &child in &stored.subtypes {
            if child as usize != end {
                return Err(malformed());
            }
            let child = Self::new(types, end, depth + 1)?;
            end = child.end;
            children.push(child);
        }
        let Ok(kind) = Kind::try_from(stored.kind.unwrap_or_default()) else {
            bail!(
                Unsupported,
                "ORC type number {} is not supported",
                stored.kind.unwrap_or_default()
            );
        };
        let parts: Vec<_> = children.iter().map(|child| child.ty.clone()).collect();
        let ty = match (kind, parts.as_slice()) {
            (Kind::Boolean, []) => HiveType::Boolean,
            (Kind::Byte, []) => HiveType::TinyInt,
            (Kind::Short, []) => HiveType::SmallInt,
            (Kind::Int, []) => HiveType::Int,
            (Kind::Long, []) => HiveType::BigInt,
            (Kind::Float, []) => HiveType::Float,
            (Kind::Double, []) => HiveType::Double,
            (Kind::String, []) => HiveType::String,
            (Kind::Varchar, []) => HiveType::Varchar(stored.maximum_length.unwrap_or(u32::MAX)),
            (Kind::Char, []) => HiveType::Char(stored.maximum_length.unwrap_or(u32::MAX)),
            (Kind::Binary, []) => HiveType::Binary,
            (Kind::Date, []) => HiveType::Date,
            (Kind::Timestamp, []) => HiveType::Timestamp,
            (Kind::TimestampInstant, []) => HiveType::TimestampLocalTz,
            // Hive 0.11's decimals have no declared size.
            (Kind::Decimal, []) => match (stored.precision(), stored.scale()) {
                (0, _) => HiveType::Decimal(MAX_PRECISION, 18),
                (precision @ ..=38, scale) if scale <= precision => {
                    HiveType::Decimal(precision as u8, scale as u8)
                }
                _ => return Err(malformed()),
            },
            (Kind::List, [element]) => HiveType::array(element.clone()),
            (Kind::Map, [key, value]) => HiveType::map(key.clone(), value.clone()),
            (Kind::Struct, _) if parts.len() == stored.field_names.len() => {
                let names = stored.field_names.iter().map(|name| name.to_lowercase());
                HiveType::Struct(names.zip(parts).collect())
            }
            (Kind::Union, _) if parts.len() <= 128 => HiveType::Union(parts),
            _ => return Err(malformed()),
        };
        Ok(Self { id, end, ty, children })
    }
}

impl Tail {
    pub fn load(file: &File, cache: &FooterCache) -> Result<Arc<Self>> {
        if let Some(tail) = cache.get(&file.meta) {
            return Ok(tail);
        }
        let tail = Self::read(file)?;
        let columns = tail.footer.types.len() * (tail.stripe_statistics.len() + 2);
        let text = tail.stripe_statistics.iter().map(Message::encoded_len).sum::<usize>();
        let bytes =
            columns * size_of::<proto::ColumnStatistics>() + text + tail.footer.encoded_len();
        Ok(cache.put(&file.meta, tail, bytes))
    }

    fn read(file: &File) -> Result<Self> {
        let size = file.meta.size;
        let mut end = file.read(size.saturating_sub(16 << 10)..size)?;
        let script_length = usize::from(*end.last().ok_or_else(truncated)?) + 1;
        let script = end.len().checked_sub(script_length).map(|start| &end[start..end.len() - 1]);
        let script = script.and_then(|bytes| proto::PostScript::decode(bytes).ok());
        // Hive 0.11 left out the closing magic.
        let is_orc = |script: &proto::PostScript| {
            script.footer_length.is_some()
                && script.magic.as_ref().is_none_or(|magic| magic == "ORC")
        };
        let Some(script) = script.filter(is_orc) else {
            bail!(Corrupt, "the file is truncated, or is not ORC: it has no postscript");
        };
        let Ok(kind) = CompressionKind::try_from(script.compression.unwrap_or_default()) else {
            bail!(Unsupported, "its kind of compression is not supported");
        };
        if script.version.first().is_some_and(|&major| major > 0) {
            bail!(Unsupported, "ORC format version {:?} is not supported", script.version);
        }
        let chunk_bytes = script.compression_block_size.unwrap_or(256 << 10) as usize;
        let compression = Compression { kind, chunk_bytes: chunk_bytes.min(MAX_CHUNK_BYTES) };

        let footer_length = check_length(script.footer_length())?;
        let metadata_length = check_length(script.metadata_length())?;
        let length = metadata_length + footer_length + script_length;
        if length > end.len() {
            end = file.read(size.checked_sub(length as u64).ok_or_else(truncated)?..size)?;
        }
        let mut end = end.slice(end.len() - length..);
        let metadata: proto::Metadata = compression.message(end.split_to(metadata_length))?;
        let footer: proto::Footer = compression.message(end.split_to(footer_length))?;
        if footer.encryption.is_some() {
            bail!(Unsupported, "encrypted ORC columns are not supported");
        }
        let mut stripes = footer.stripes.iter();
        let rows = stripes.try_fold(0u64, |rows, stripe| {
            let parts = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
            let end = parts.into_iter().try_fold(stripe.offset(), u64::checked_add)?;
            rows.checked_add(stripe.number_of_rows()).filter(|_| end < size)
        });
        if rows != Some(footer.number_of_rows()) {
            return Err(damaged("its stripes do not agree with its footer"));
        }
        let root = Node::new(&footer.types, 0, 0)?;
        if !matches!(root.ty, HiveType::Struct(_)) {
            bail!(Unsupported, "its rows are of type {}, not a struct of columns", root.ty);
        }
        let mut stripe_statistics = metadata.stripe_stats;
        if stripe_statistics.len() != footer.stripes.len() {
            stripe_statistics.clear();
        }
        Ok(Self {
            compression,
            writer_version: script.writer_version(),
            footer,
            stripe_statistics,
            root,
        })
    }

    pub fn is_from_java(&self) -> bool {
        self.footer.writer() == 0
    }
}
