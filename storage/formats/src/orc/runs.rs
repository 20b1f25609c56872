//! ORC's run-length encodings of bytes, bits and integers.

use arrow::buffer::BooleanBuffer;
use skep_model::Result;

use super::stream::{Positions, Stream};
use crate::file::damaged;
use crate::varint::{put_signed, put_unsigned, unzigzag, zigzag};

/// The bit widths of version 2, by their codes.
const WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];
const MAX_RUN: usize = 512;

/// Values that are decoded a run at a time.
pub(super) struct Runs<T> {
    stream: Stream,
    read_run: fn(&mut Stream, &mut Vec<T>) -> Result<()>,
    /// Decoded and not yet asked for.
    ahead: Vec<T>,
}

impl<T> Runs<T> {
    /// Memory grows with the runs that are really there, whatever `count` claims.
    pub fn read(&mut self, count: usize) -> Result<Vec<T>> {
        let mut values = std::mem::take(&mut self.ahead);
        values.reserve(count.min(1 << 16) + MAX_RUN);
        while values.len() < count {
            (self.read_run)(&mut self.stream, &mut values)?;
        }
        self.ahead = values.drain(count..).collect();
        Ok(values)
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Result<()> {
        self.stream.seek(positions)?;
        self.ahead.clear();
        self.read(positions.next()?).map(drop)
    }
}

impl Runs<u8> {
    pub fn bytes(stream: Stream) -> Self {
        Self { stream, read_run: byte_run, ahead: Vec::new() }
    }
}

impl Runs<i64> {
    pub fn integers(stream: Stream, is_signed: bool, is_version_2: bool) -> Self {
        let read_run = match (is_version_2, is_signed) {
            (true, true) => integer_run::<true>,
            (true, false) => integer_run::<false>,
            (false, true) => old_integer_run::<true>,
            (false, false) => old_integer_run::<false>,
        };
        Self { stream, read_run, ahead: Vec::new() }
    }
}

pub(super) struct Bits {
    bytes: Runs<u8>,
    /// How many bits of the first byte ahead have been read.
    used: usize,
}

impl Bits {
    pub fn new(stream: Stream) -> Self {
        Self { bytes: Runs::bytes(stream), used: 0 }
    }

    pub fn read(&mut self, count: usize) -> Result<BooleanBuffer> {
        let (start, end) = (self.used, self.used + count);
        let mut bytes = self.bytes.read(end.div_ceil(8))?;
        self.used = end % 8;
        if let Some(&last) = bytes.last().filter(|_| self.used > 0) {
            self.bytes.ahead.insert(0, last);
        }
        bytes.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        Ok(BooleanBuffer::new(bytes.into(), start, count))
    }

    pub fn seek(&mut self, positions: &mut Positions) -> Result<()> {
        self.bytes.seek(positions)?;
        self.used = 0;
        self.read(positions.next()?).map(drop)
    }
}

fn byte_run(stream: &mut Stream, out: &mut Vec<u8>) -> Result<()> {
    match stream.byte()? as i8 {
        repeats @ 0.. => out.resize(out.len() + repeats as usize + 3, stream.byte()?),
        literals => out.extend_from_slice(&stream.take(literals.unsigned_abs().into())?),
    }
    Ok(())
}

#[inline]
fn signed<const SIGNED: bool>(stored: u64) -> i64 {
    if SIGNED { (stored >> 1) as i64 ^ -((stored & 1) as i64) } else { stored as i64 }
}

fn progression(first: i64, step: i64, count: usize) -> impl Iterator<Item = i64> {
    (0..count as i64).map(move |index| first.wrapping_add(step.wrapping_mul(index)))
}

fn old_integer_run<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> Result<()> {
    match stream.byte()? as i8 {
        repeats @ 0.. => {
            let step = stream.byte()? as i8;
            let first = signed::<SIGNED>(stream.varint()? as u64);
            out.extend(progression(first, step.into(), repeats as usize + 3));
        }
        literals => {
            for _ in literals..0 {
                out.push(signed::<SIGNED>(stream.varint()? as u64));
            }
        }
    }
    Ok(())
}

fn big_endian(stream: &mut Stream, bytes: usize) -> Result<u64> {
    (0..bytes).try_fold(0, |value, _| Ok(value << 8 | u64::from(stream.byte()?)))
}

/// Appends `count` numbers of `width` bits, highest bit first.
fn unpack(stream: &mut Stream, width: usize, count: usize, out: &mut Vec<i64>) -> Result<()> {
    // Each number is cut from a word at its first byte, so the last needs room after it.
    let mut packed = Vec::with_capacity((count * width).div_ceil(8) + 8);
    packed.extend_from_slice(&stream.take((count * width).div_ceil(8))?);
    packed.extend([0; 8]);
    out.extend((0..count).map(|index| {
        let bit = index * width;
        let word = packed[bit / 8..].first_chunk().map_or(0, |word| u64::from_be_bytes(*word));
        (word << (bit % 8) >> (64 - width)) as i64
    }));
    Ok(())
}

fn integer_run<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> Result<()> {
    let header = usize::from(stream.byte()?);
    let start = out.len();
    if header >> 6 == 0 {
        let value = signed::<SIGNED>(big_endian(stream, (header >> 3 & 7) + 1)?);
        out.resize(start + (header & 7) + 3, value);
        return Ok(());
    }
    let width = WIDTHS[header >> 1 & 31];
    let count = ((header & 1) << 8 | usize::from(stream.byte()?)) + 1;
    match header >> 6 {
        1 => {
            unpack(stream, width, count, out)?;
            out[start..].iter_mut().for_each(|value| *value = signed::<SIGNED>(*value as u64));
        }
        2 => patched_run(stream, width, count, out)?,
        _ => {
            let first = signed::<SIGNED>(stream.varint()? as u64);
            let step = unzigzag(stream.varint()?) as i64;
            // Here the code of one bit means that all steps are the same.
            out.extend(progression(first, step, if width == 1 { count } else { count.min(2) }));
            if width > 1 && count > 2 {
                unpack(stream, width, count - 2, out)?;
                let (mut value, sign) = (out[start + 1], if step < 0 { -1 } else { 1 });
                for step in &mut out[start + 2..] {
                    value = value.wrapping_add(step.wrapping_mul(sign));
                    *step = value;
                }
            }
        }
    }
    Ok(())
}

/// Distances from a base, of which a few get higher bits from a list of patches.
fn patched_run(stream: &mut Stream, width: usize, count: usize, out: &mut Vec<i64>) -> Result<()> {
    let [sizes, patching] = [stream.byte()?, stream.byte()?].map(usize::from);
    let (base_bytes, patch_width) = ((sizes >> 5) + 1, WIDTHS[sizes & 31]);
    let (base, sign) = (big_endian(stream, base_bytes)?, 1 << (base_bytes * 8 - 1));
    let base = if base & sign == 0 { base as i64 } else { -((base & !sign) as i64) };
    let start = out.len();
    unpack(stream, width, count, out)?;

    let misplaced = || damaged("a run of integers has a patch outside it");
    let entry_width = WIDTHS.into_iter().find(|&width| width > patch_width + (patching >> 5));
    let (mut patches, mut at) = (Vec::new(), start);
    unpack(stream, entry_width.ok_or_else(misplaced)?, patching & 31, &mut patches)?;
    for entry in patches {
        at += (entry as u64 >> patch_width) as usize;
        let patch = entry as u64 & ((1 << patch_width) - 1);
        *out.get_mut(at).ok_or_else(misplaced)? |= patch.unbounded_shl(width as u32) as i64;
    }
    out[start..].iter_mut().for_each(|value| *value = value.wrapping_add(base));
    Ok(())
}

pub(super) fn put_bytes(mut values: &[u8], out: &mut Vec<u8>) {
    while let Some(&first) = values.first() {
        let mut count = values.iter().take(130).take_while(|&&value| value == first).count();
        if count >= 3 {
            out.extend([count as u8 - 3, first]);
        } else {
            let run = values.windows(3).take(128).position(|it| it[0] == it[1] && it[1] == it[2]);
            count = run.unwrap_or(values.len().min(128));
            out.push((count as u8).wrapping_neg());
            out.extend(&values[..count]);
        }
        values = &values[count..];
    }
}

/// Version 2, with runs of one value or one step, and the rest packed directly.
pub(super) fn put_integers(values: &[i64], is_signed: bool, out: &mut Vec<u8>) {
    let stored = |value: i64| if is_signed { zigzag(value.into()) as u64 } else { value as u64 };
    let (mut literals, mut at) = (0, 0);
    while let [first, second, third, ..] = values[at..] {
        let step =
            second.checked_sub(first).filter(|&step| third.checked_sub(second) == Some(step));
        let Some(step) = step else {
            at += 1;
            continue;
        };
        let steps = values[at..].windows(2).take(MAX_RUN - 1);
        let count = 1 + steps.take_while(|pair| pair[1].checked_sub(pair[0]) == Some(step)).count();
        // A short run saves less than the extra headers cost.
        if count < 8 {
            at += count - 1;
            continue;
        }
        put_direct(values[literals..at].iter().map(|&value| stored(value)).collect(), out);
        out.extend((0xC000 | (count - 1) as u16).to_be_bytes());
        put_unsigned(stored(first).into(), out);
        put_signed(step, out);
        at += count;
        literals = at;
    }
    put_direct(values[literals..].iter().map(|&value| stored(value)).collect(), out);
}

fn put_direct(values: Vec<u64>, out: &mut Vec<u8>) {
    for run in values.chunks(MAX_RUN) {
        let bits =
            (u64::BITS - run.iter().fold(1, |all, value| all | value).leading_zeros()) as usize;
        // Whole bytes, or whole numbers in a byte, are quick to pack and compress best.
        let width = if bits < 8 { bits.next_power_of_two() } else { bits.next_multiple_of(8) };
        let code = WIDTHS.partition_point(|&smaller| smaller < width);
        out.extend(((0x4000 | code << 9 | (run.len() - 1)) as u16).to_be_bytes());
        if width < 8 {
            out.extend(run.chunks(8 / width).map(|values| {
                (1..)
                    .zip(values)
                    .fold(0, |byte, (place, &it)| byte | (it as u8) << (8 - place * width))
            }));
            continue;
        }
        for value in run {
            out.extend((value << (64 - width)).to_be_bytes());
            out.truncate(out.len() - (8 - width / 8));
        }
    }
}

#[cfg(test)]
mod tests {
    use orc_rust::proto::CompressionKind;

    use super::super::stream::Compression;
    use super::*;

    fn unsigned(bytes: &[u8], is_version_2: bool, count: usize) -> Vec<i64> {
        let compression = Compression { kind: CompressionKind::None, chunk_bytes: 0 };
        let stream = Stream::new(bytes.to_vec().into(), compression);
        Runs::integers(stream, false, is_version_2).read(count).unwrap()
    }

    #[test]
    fn the_examples_of_the_specification_decode() {
        assert_eq!(unsigned(&[0x61, 0xFF, 0x64], false, 100), Vec::from_iter((1..=100).rev()));
        assert_eq!(unsigned(&[0xFB, 2, 3, 6, 7, 11], false, 5), [2, 3, 6, 7, 11]);
        assert_eq!(unsigned(&[0x0A, 0x27, 0x10], true, 5), [10000; 5]);
        let direct = [0x5E, 0x03, 0x5C, 0xA1, 0xAB, 0x1E, 0xDE, 0xAD, 0xBE, 0xEF];
        assert_eq!(unsigned(&direct, true, 4), [23713, 43806, 57005, 48879]);
        let patched = [
            0x8E, 0x13, 0x2B, 0x21, 0x07, 0xD0, 0x1E, 0x00, 0x14, 0x70, 0x28, 0x32, 0x3C, 0x46,
            0x50, 0x5A, 0x64, 0x6E, 0x78, 0x82, 0x8C, 0x96, 0xA0, 0xAA, 0xB4, 0xBE, 0xFC, 0xE8,
        ];
        assert_eq!(unsigned(&patched, true, 6), [2030, 2000, 2020, 1_000_000, 2040, 2050]);
        let delta = [0xC6, 0x09, 0x02, 0x02, 0x22, 0x42, 0x42, 0x46];
        assert_eq!(unsigned(&delta, true, 10), [2, 3, 5, 7, 11, 13, 17, 19, 23, 29]);
    }
}
