//! Cuts up the usual object, which has no nesting, escapes or exponents, faster than a parser does.

use crate::cells::Cell;

/// The length of a string that has no escape, with its quotes.
#[inline]
fn string(json: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xFF;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let (mut rest, mut length) = (json.strip_prefix(b"\"")?, 1);
    while let Some((eight, later)) = rest.split_first_chunk() {
        let word = u64::from_le_bytes(*eight);
        let [quotes, escapes] = [b'"', b'\\'].map(|byte| below(word ^ (ONES * u64::from(byte)), 1));
        let stops = (quotes | escapes | below(word, b' ')) & ONES << 7;
        if stops != 0 {
            length += stops.trailing_zeros() as usize / 8;
            return (json[length] == b'"').then_some(length + 1);
        }
        (rest, length) = (later, length + 8);
    }
    let stop = rest.iter().position(|&byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    (rest[stop] == b'"').then_some(length + stop + 1)
}

#[inline]
fn number(json: &[u8]) -> Option<usize> {
    let digits = |from: usize| {
        json[from..].iter().position(|byte| !byte.is_ascii_digit()).filter(|&n| n > 0)
    };
    let sign = usize::from(json[0] == b'-');
    let whole = sign + digits(sign).filter(|&count| count == 1 || json[sign] != b'0')?;
    if json[whole] == b'.' { Some(whole + 1 + digits(whole + 1)?) } else { Some(whole) }
}

/// Fills `entries` with the keys and values. `None` for any other object, and for what is none.
#[inline]
pub(super) fn split<'a>(json: &'a [u8], entries: &mut Vec<(&'a [u8], Cell<'a>)>) -> Option<()> {
    let unspaced = |json: &'a [u8]| json.strip_prefix(b" ").unwrap_or(json);
    let mut rest = json.strip_prefix(b"{")?;
    entries.clear();
    loop {
        let (key, after) = rest.split_at(string(rest)?);
        rest = unspaced(after.strip_prefix(b":")?);
        let length = match rest {
            [b'"', ..] => string(rest)?,
            [b'-' | b'0'..=b'9', ..] => number(rest)?,
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            _ => return None,
        };
        entries.push((key, (rest[0] != b'n').then_some(&rest[..length])));
        match &rest[length..] {
            [b',', later @ ..] => rest = unspaced(later),
            [b'}', ..] => return Some(()),
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn what_it_takes_a_parser_reads_alike() {
        let (random, mut taken) = (&mut StdRng::seed_from_u64(1), 0);
        for _ in 0..20_000 {
            let mut json =
                br#"{"a":-10.5,"a long key": "some longer text", "c":null,"d":0,"e":"x"}"#.to_vec();
            for _ in 0..random.random_range(0..3) {
                let at = random.random_range(0..json.len());
                json[at] = *b"\"\\\t 01.-e,:}{n".choose(random).unwrap();
            }
            let (mut ours, mut parsed) = (Vec::new(), Vec::new());
            if split(&json, &mut ours).is_some() {
                super::super::read::split(&json, false, |key, value| parsed.push((key, value)))
                    .unwrap();
                assert_eq!(ours, parsed);
                taken += 1;
            }
        }
        assert!(taken > 5_000);
    }
}
