//! Files of records, to which a SerDe gives meaning.

mod header;
mod lines;
mod rc;
mod segments;
mod sequence;
mod text;

pub(crate) use header::{RC_MAGIC, SEQUENCE_MAGIC};
pub(crate) use lines::Lines;
pub(crate) use rc::RcFile;
pub(crate) use segments::{Marker, Segments, new_marker};
pub(crate) use sequence::SequenceFile;
pub(crate) use text::TextFile;

/// A batch of long records stops here.
pub(crate) const BATCH_BYTES: usize = 16 << 20;
