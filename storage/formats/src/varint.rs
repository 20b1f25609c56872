//! Numbers of varying length: the base-128 ones of ORC and Avro, Hadoop's, and Java's big integers.
//!
//! Readers take from the front of a slice, and give `None` if it ends too soon.

pub use skep_expr::hash::push_vint as put_hadoop;

#[inline]
pub(crate) fn put_unsigned(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn put_signed(value: impl Into<i128>, out: &mut Vec<u8>) {
    put_unsigned(zigzag(value.into()), out);
}

#[inline]
pub(crate) fn take_signed(input: &mut &[u8]) -> Option<i64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some((value >> 1) as i64 ^ -((value & 1) as i64));
        }
    }
    None
}

/// Interleaves negative numbers with the others, so that small ones of either sign are short.
#[inline]
pub(crate) fn zigzag(value: i128) -> u128 {
    ((value << 1) ^ (value >> 127)) as u128
}

#[inline]
pub(crate) fn unzigzag(value: u128) -> i128 {
    (value >> 1) as i128 ^ -((value & 1) as i128)
}

/// A small number is its own byte. Any other has a byte for its sign and length, then its digits.
#[inline]
pub(crate) fn take_hadoop(input: &mut &[u8]) -> Option<i64> {
    let first = *input.split_off_first()? as i8;
    if first >= -112 {
        return Some(first.into());
    }
    let (length, flip) = if first < -120 { (-120 - first, -1) } else { (-112 - first, 0) };
    let digits = input.split_off(..length as usize)?;
    Some(digits.iter().fold(0, |sum, &digit| sum << 8 | i64::from(digit)) ^ flip)
}

/// Bytes after their length, as Hadoop's `Text` has them.
#[inline]
pub fn put_text(bytes: &[u8], out: &mut Vec<u8>) {
    put_hadoop(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn take_text<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_hadoop(input)?.try_into().ok()?;
    input.split_off(..length)
}

/// Bytes after a length of four bytes, as Hadoop's `BytesWritable` has them.
#[inline]
pub(crate) fn take_sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(*input.split_off(..4)?.first_chunk()?);
    input.split_off(..length as usize)
}

/// Calls `put` with the fewest bytes that hold `value` in two's complement.
#[inline]
pub(crate) fn with_big_integer(value: i128, put: impl FnOnce(&[u8])) {
    let spare_bits = (value ^ (value >> 127)).leading_zeros() - 1;
    put(&value.to_be_bytes()[spare_bits as usize / 8..]);
}

/// `None` if it needs more than 128 bits.
#[inline]
pub(crate) fn big_integer(bytes: &[u8]) -> Option<i128> {
    let (&first, rest) = bytes.split_first()?;
    let append =
        |sum: i128, &byte| (matches!(sum >> 119, 0 | -1)).then(|| sum << 8 | i128::from(byte));
    rest.iter().try_fold(i128::from(first as i8), append)
}
