//! What the two dialects share in reading text.

use skep_expr::Zone;

use super::calendar::names;
use super::{Field, Length, OffsetStyle};

/// The text that is left, and what has been read before it.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub(super) rest: &'a [u8],
    pub(super) zone: Zone,
    values: [i64; Field::NanoOfDay as usize + 1],
    /// A bit for each field that has a value.
    present: u32,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, zone: Zone) -> Self {
        Self { rest: text.as_bytes(), zone, values: Default::default(), present: 0 }
    }

    pub(super) fn get(&self, field: Field) -> Option<i64> {
        (self.present >> field as u32 & 1 == 1).then(|| self.values[field as usize])
    }

    pub(super) fn set(&mut self, field: Field, value: i64) {
        self.values[field as usize] = value;
        self.present |= 1 << field as u32;
    }

    pub(super) fn take(&mut self, field: Field) -> Option<i64> {
        let value = self.get(field);
        self.present &= !(1 << field as u32);
        value
    }

    pub(super) fn is_spent(&self) -> bool {
        self.present == 0
    }

    /// Skips `text` if it comes next, in any case.
    #[inline]
    pub(super) fn eat(&mut self, text: &str) -> bool {
        match self.rest.split_at_checked(text.len()) {
            Some((next, rest)) if next.eq_ignore_ascii_case(text.as_bytes()) => self.rest = rest,
            _ => return false,
        }
        true
    }

    /// How many digits come next, up to `most`.
    #[inline]
    pub(super) fn digits_ahead(&self, most: usize) -> usize {
        self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// Reads a number of exactly `count` digits.
    #[inline]
    pub(super) fn number(&mut self, count: usize) -> Option<i64> {
        let (digits, rest) = self.rest.split_at_checked(count).filter(|_| count > 0)?;
        let number = digits.iter().try_fold(0i64, |number, &digit| {
            let digit = digit.checked_sub(b'0').filter(|&digit| digit < 10)?;
            number.checked_mul(10)?.checked_add(digit.into())
        })?;
        self.rest = rest;
        Some(number)
    }

    pub(super) fn name(&mut self, field: Field, length: Length) -> Option<i64> {
        names(field, length).find(|(_, name)| self.eat(name)).map(|(value, _)| value)
    }

    /// Reads an offset from UTC, in seconds.
    pub(super) fn offset(&mut self, style: OffsetStyle) -> Option<i32> {
        let mut ahead = *self;
        if let Some(offset) = ahead.offset_in_digits(style) {
            *self = ahead;
            return Some(offset);
        }
        self.eat(style.zero?).then_some(0)
    }

    fn offset_in_digits(&mut self, style: OffsetStyle) -> Option<i32> {
        let negative = self.eat(style.prefix).then(|| self.eat("-"))?;
        (negative || self.eat("+")).then_some(())?;
        let hours = self.number(self.digits_ahead(2).max(style.hour_width))?;
        let mut seconds = hours * 3600;
        for (index, unit) in [(1, 60), (2, 1)].into_iter().take(style.parts.1 - 1) {
            let mut ahead = *self;
            match ahead.eat(style.separator).then(|| ahead.number(2)).flatten() {
                Some(part @ ..60) => (seconds, *self) = (seconds + part * unit, ahead),
                _ if index < style.parts.0 => return None,
                _ => break,
            }
        }
        (hours < 24).then_some(if negative { -seconds } else { seconds } as i32)
    }
}
