//! A number as decimal digits, which is how Java rounds and formats it.

/// Where a value exactly between two results goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tie {
    Up,
    Down,
    Even,
}

/// A magnitude, `0.d₁d₂… × 10^point`, with no zero at either end of its digits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Digits {
    digits: [u8; 40],
    count: usize,
    point: i32,
}

impl Digits {
    /// The shortest digits that read back as `value`, which must be finite.
    pub(crate) fn of_double(value: f64) -> Self {
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format_finite(value.abs());
        let (number, exponent) = text.split_once('e').unwrap_or((text, "0"));
        Self::of_text(number, exponent.parse().unwrap_or(0))
    }

    pub(crate) fn of_decimal(unscaled: i128, scale: i32) -> Self {
        Self::of_text(itoa::Buffer::new().format(unscaled.unsigned_abs()), -scale)
    }

    fn of_text(number: &str, exponent: i32) -> Self {
        let whole = number.find('.').unwrap_or(number.len()) as i32;
        let mut result = Self { digits: [0; 40], count: 0, point: whole + exponent };
        for digit in number.bytes().filter(u8::is_ascii_digit) {
            if digit == b'0' && result.count == 0 {
                result.point -= 1;
            } else {
                result.digits[result.count] = digit - b'0';
                result.count += 1;
            }
        }
        result.trim();
        result
    }

    fn trim(&mut self) {
        self.count -= self.digits[..self.count].iter().rev().take_while(|&&d| d == 0).count();
        if self.count == 0 {
            self.point = 0;
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.count == 0
    }

    /// The number of digits before the point. For 0.05, -1.
    pub(crate) fn point(&self) -> i32 {
        self.point
    }

    /// The number of digits after the point, up to the last that is not zero.
    pub(crate) fn places(&self) -> i32 {
        (self.count as i32 - self.point).max(0)
    }

    /// Multiplies by a power of ten.
    pub(crate) fn shift(&mut self, exponent: i32) {
        self.point += if self.is_zero() { 0 } else { exponent };
    }

    pub(crate) fn is_tie(&self, places: i32) -> bool {
        self.point + places + 1 == self.count as i32 && self.digit(-places - 1) == 5
    }

    /// The digit that counts units of `10^exponent`.
    fn digit(&self, exponent: i32) -> u8 {
        let index = usize::try_from(self.point - 1 - exponent).ok();
        index.filter(|&index| index < self.count).map_or(0, |index| self.digits[index])
    }

    pub(crate) fn round_to_places(&mut self, places: i32, tie: Tie) {
        if self.point + places >= self.count as i32 {
            return;
        }
        let up = match tie {
            Tie::Down if self.is_tie(places) => false,
            Tie::Even if self.is_tie(places) => self.digit(-places) % 2 == 1,
            _ => self.digit(-places - 1) >= 5,
        };
        self.count = (self.point + places).max(0) as usize;
        if up {
            match self.digits[..self.count].iter().rposition(|&digit| digit < 9) {
                Some(last) => (self.digits[last], self.count) = (self.digits[last] + 1, last + 1),
                None => (self.digits[0], self.count, self.point) = (1, 1, self.point + 1),
            }
        }
        self.trim();
    }

    /// For digits that came from a double, of which there are at most 17.
    pub(crate) fn to_double(self) -> f64 {
        let whole = self.digits[..self.count].iter().fold(0, |n, &digit| n * 10 + u64::from(digit));
        format!("{whole}e{}", self.point - self.count as i32).parse().unwrap_or(f64::NAN)
    }

    /// At least `width` digits, with a comma before every `group` of them unless that is 0.
    pub(crate) fn write_whole(&self, width: i32, group: i32, out: &mut String) {
        for exponent in (0..self.point.max(width)).rev() {
            out.push((b'0' + self.digit(exponent)).into());
            if group > 0 && exponent > 0 && exponent % group == 0 {
                out.push(',');
            }
        }
    }

    pub(crate) fn write_fraction(&self, places: i32, out: &mut String) {
        out.extend((1..=places).map(|place| char::from(b'0' + self.digit(-place))));
    }
}
