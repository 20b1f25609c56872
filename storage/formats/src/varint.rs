//! The base-128 numbers of ORC and Avro.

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

/// Interleaves negative numbers with the others, so that small ones of either sign are short.
#[inline]
pub(crate) fn zigzag(value: i128) -> u128 {
    ((value << 1) ^ (value >> 127)) as u128
}

#[inline]
pub(crate) fn unzigzag(value: u128) -> i128 {
    (value >> 1) as i128 ^ -((value & 1) as i128)
}
