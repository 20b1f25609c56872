//! The decimal digits that Java 8 to 18 give a float or a double.
//!
//! They are the shortest that read back as the same value, but for large whole numbers and powers
//! of two, where Java keeps more: `3.0E10f` prints as `3.0000001E10`, and `2e23` as `1.9999999999999998E23`.

/// `magnitude * 10^exponent`, with no zero at the end of `magnitude`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Digits {
    pub negative: bool,
    pub magnitude: u64,
    pub exponent: i32,
}

impl Digits {
    /// `None` for NaN and the infinities.
    pub fn of_double(value: f64) -> Option<Self> {
        Self::of(value, value.abs(), f64::MANTISSA_DIGITS)
    }

    pub fn of_float(value: f32) -> Option<Self> {
        Self::of(value.into(), value.abs(), f32::MANTISSA_DIGITS)
    }

    pub fn signed(self) -> i128 {
        if self.negative { -i128::from(self.magnitude) } else { self.magnitude.into() }
    }

    fn of(value: f64, unsigned: impl ryu::Float, bits: u32) -> Option<Self> {
        const TWO_TO_63: f64 = (1_u64 << 63) as f64;
        const TWO_TO_126: f64 = TWO_TO_63 * TWO_TO_63;
        let size = value.abs();
        let is_normal =
            if bits == f32::MANTISSA_DIGITS { (size as f32).is_normal() } else { size.is_normal() };
        let (mut magnitude, mut exponent) = if !size.is_finite() {
            return None;
        } else if size < TWO_TO_63 && size as i64 as f64 == size {
            whole(size as u64, bits)
        } else if (TWO_TO_63..TWO_TO_126).contains(&size) {
            huge(size as u128, bits)
        } else if size.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 1 && is_normal {
            power_of_two(size, bits)
        } else {
            match ryu::Buffer::new().format_finite(unsigned) {
                "5e-324" => (49, -325),
                "1e-45" if bits == f32::MANTISSA_DIGITS => (14, -46),
                text => read(text),
            }
        };
        while magnitude != 0 && magnitude % 10 == 0 {
            (magnitude, exponent) = (magnitude / 10, exponent + 1);
        }
        Some(Self { negative: value < 0.0, magnitude, exponent })
    }
}

/// Rounds away only the digits that are worth less than a quarter of the last bit.
fn whole(value: u64, bits: u32) -> (u64, i32) {
    let dropped = (1_u64 << (value | 1).ilog2().saturating_sub(bits + 1)).ilog10();
    let unit = 10_u64.pow(dropped);
    ((value + unit / 2) / unit, dropped as i32)
}

fn huge(value: u128, bits: u32) -> (u64, i32) {
    within(value, 1 << (value.ilog2() - bits - u32::from(value.is_power_of_two())))
}

/// The neighbour below is nearer than the one above, and Java takes both to be that near.
#[cold]
fn power_of_two(value: f64, bits: u32) -> (u64, i32) {
    const PLACES: usize = 36;
    let text = format!("{value:.PLACES$e}").replace('.', "");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    let digits = digits.parse().unwrap_or(1);
    let (magnitude, dropped) = within(digits, digits >> (bits + 1));
    (magnitude, exponent.parse().unwrap_or(0) + dropped - PLACES as i32)
}

/// Takes digits until they are less than `margin` from the value.
fn within(value: u128, margin: u128) -> (u64, i32) {
    let mut exponent = value.ilog10();
    loop {
        let unit = 10_u128.pow(exponent);
        let rest = value % unit;
        let (down, up) = (rest < margin, rest + margin > unit);
        if down || up {
            let up = up && (!down || rest * 2 > unit);
            return ((value / unit) as u64 + u64::from(up), exponent as i32);
        }
        exponent -= 1;
    }
}

fn read(text: &str) -> (u64, i32) {
    let (mut magnitude, mut exponent, mut in_fraction) = (0, 0, false);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'.' => in_fraction = true,
            b'e' => return (magnitude, exponent + text[index + 1..].parse().unwrap_or(0)),
            digit => {
                magnitude = magnitude * 10 + u64::from(digit - b'0');
                exponent -= i32::from(in_fraction);
            }
        }
    }
    (magnitude, exponent)
}
