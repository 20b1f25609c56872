//! What lets a SequenceFile, an RCFile or an Avro file be shared among cores.
//!
//! Its header ends with a random marker, which comes again between records now and then. A range
//! of the file owns the records that follow each marker that starts within it.

use std::ops::Range;

use skep_model::Result;

use crate::file::{FileReader, check_length, damaged};

pub(crate) type Marker = [u8; 16];

/// In Hadoop's files, this stands for a record's length where a marker comes instead.
pub(super) const MARKER_FOLLOWS: i32 = -1;

pub(crate) fn new_marker() -> Marker {
    uuid::Uuid::new_v4().into_bytes()
}

pub(crate) struct Segments {
    pub input: FileReader,
    marker: Marker,
    end: u64,
    is_done: bool,
    /// Whether the search for the first marker has just passed it.
    has_sought: bool,
}

impl Segments {
    /// `input` has read a header up to its marker.
    pub fn new(mut input: FileReader, range: &Range<u64>) -> Result<Self> {
        let mut is_done = input.position() >= range.end;
        let owns_first = input.position() >= range.start;
        let marker: Marker = input.array()?;
        if !owns_first {
            is_done = !input.seek_past(&marker, range)?;
        }
        Ok(Self { input, marker, end: range.end, is_done, has_sought: !owns_first })
    }

    pub fn has_more(&self) -> bool {
        !self.is_done && !self.input.is_at_end()
    }

    pub fn read_marker(&mut self) -> Result<()> {
        self.is_done = self.input.position() >= self.end;
        match self.input.array()? == self.marker {
            true => Ok(()),
            false => Err(damaged("a sync marker is wrong")),
        }
    }

    /// Passes the marker that starts each block of a SequenceFile. False if the block is not ours.
    pub(super) fn enter_block(&mut self) -> Result<bool> {
        if !std::mem::take(&mut self.has_sought) {
            if i32::from_be_bytes(self.input.array()?) != MARKER_FOLLOWS {
                return Err(damaged("a block has no sync marker"));
            }
            self.read_marker()?;
        }
        Ok(!self.is_done)
    }

    /// The length that starts the next record of one of Hadoop's files.
    pub(super) fn record_length(&mut self) -> Result<Option<usize>> {
        while self.has_more() {
            match i32::from_be_bytes(self.input.array()?) {
                MARKER_FOLLOWS => self.read_marker()?,
                length => return check_length(length).map(Some),
            }
        }
        Ok(None)
    }
}
