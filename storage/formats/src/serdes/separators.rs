//! Finds separators 64 bytes at a time. Fields are too short to repay a call to `memchr` for each.

use multiversion::multiversion;

const BLOCK: usize = 64;
/// How many positions are written at once, whether a block has so many or not.
const RUN: usize = 8;

/// A bit for each byte that is `needle`.
#[inline(always)]
fn matches<const N: usize>(block: &[u8; N], needle: u8) -> u64 {
    /// Multiplying by this moves the low bit of each byte into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; N];
    for at in 0..N {
        flags[at] = u8::from(block[at] == needle);
    }
    let mut bits = 0;
    for (at, eight) in flags.as_chunks().0.iter().enumerate() {
        bits |= u64::from_le_bytes(*eight).wrapping_mul(GATHER) >> 56 << (8 * at);
    }
    bits
}

/// The bits of the block that starts at `start`.
#[inline(always)]
fn block_at(bytes: &[u8], start: usize, needle: u8) -> u64 {
    // A short rest is covered by reading some bytes twice, which is quicker than a loop.
    if let Some(block) =
        bytes.get(..bytes.len().min(start + BLOCK)).and_then(<[u8]>::last_chunk::<BLOCK>)
    {
        matches(block, needle) >> (start + BLOCK).saturating_sub(bytes.len())
    } else if let (Some(first), Some(last)) = (bytes.first_chunk::<32>(), bytes.last_chunk::<32>())
    {
        matches(first, needle) | matches(last, needle) << (bytes.len() - 32)
    } else {
        bytes.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(byte == needle))
    }
}

/// Calls `found` with each position of `needle` until it returns false.
#[inline(always)]
pub(super) fn each_position(bytes: &[u8], needle: u8, mut found: impl FnMut(usize) -> bool) {
    for start in (0..bytes.len()).step_by(BLOCK) {
        let mut bits = block_at(bytes, start, needle);
        while bits != 0 {
            if !found(start + bits.trailing_zeros() as usize) {
                return;
            }
            bits &= bits - 1;
        }
    }
}

/// For each record, where each of its first `width` fields ends. One that it lacks ends past it.
#[multiversion(targets(
    "x86_64+avx512bw+avx512vl+avx512f+avx2+bmi1+bmi2+popcnt",
    "x86_64+avx2+bmi1+bmi2+popcnt"
))]
pub(super) fn field_ends(records: &[&[u8]], needle: u8, width: usize) -> Vec<u32> {
    // What is written past a record's place is written over by the next.
    let mut ends = vec![0; records.len() * width + BLOCK + RUN];
    for (row, record) in records.iter().enumerate() {
        let (ends, mut count, mut start) = (&mut ends[row * width..], 0, 0);
        while start < record.len() && count < width {
            let mut bits = block_at(record, start, needle);
            let (mut at, total) = (count, count + bits.count_ones() as usize);
            while {
                for end in &mut ends[at..at + RUN] {
                    (*end, bits) =
                        (start as u32 + bits.trailing_zeros(), bits & bits.wrapping_sub(1));
                }
                at += RUN;
                at < total
            } {}
            (count, start) = (total, start + BLOCK);
        }
        if count < width {
            ends[count] = record.len() as u32;
            ends[count + 1..width].fill(record.len() as u32 + 1);
        }
    }
    ends
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn fields_end_where_split_says() {
        let random = &mut StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let (share, width) =
                ([0.02, 0.2, 0.9][random.random_range(0..3)], random.random_range(1..90));
            let mut record = |_| {
                Vec::from_iter(
                    (0..random.random_range(0..200)).map(|_| u8::from(random.random_bool(share))),
                )
            };
            let records = Vec::from_iter((0..9).map(&mut record));
            let ends = field_ends(&Vec::from_iter(records.iter().map(Vec::as_slice)), 1, width);
            for (record, ends) in records.iter().zip(ends.chunks(width)) {
                let mut expected = Vec::new();
                each_position(record, 1, |at| {
                    expected.push(at as u32);
                    true
                });
                assert!(
                    expected
                        .iter()
                        .copied()
                        .eq((0..record.len() as u32).filter(|&at| record[at as usize] == 1))
                );
                expected.push(record.len() as u32);
                expected.resize(width, record.len() as u32 + 1);
                assert_eq!(ends, expected);
            }
        }
    }
}
