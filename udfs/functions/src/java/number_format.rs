//! `java.text.DecimalFormat`.

use std::cmp::Ordering;

use skep_model::{Result, error};

use super::{Digits, Tie};

/// Java prints no more places of a double than this.
const MAX_PLACES: i32 = 340;

#[derive(Clone, Debug, Default)]
pub(crate) struct NumberFormat {
    /// The text before and after a number that is not negative, and one that is.
    affixes: [(String, String); 2],
    least_whole: i32,
    most_whole: i32,
    group: i32,
    least_places: i32,
    most_places: i32,
    always_point: bool,
    /// The fewest digits of the exponent, in scientific notation.
    exponent_width: Option<i32>,
    /// The power of ten that a percent or per-mille sign multiplies by.
    shift: i32,
}

impl NumberFormat {
    /// Such as `#,##0.00`.
    pub(crate) fn with_places(places: i32) -> Self {
        let places = places.min(MAX_PLACES);
        let affixes = [Default::default(), ("-".into(), String::new())];
        let (least_places, most_places) = (places, places);
        Self { affixes, least_whole: 1, group: 3, least_places, most_places, ..Self::default() }
    }

    pub(crate) fn new(pattern: &str) -> Result<Self> {
        Self::read(pattern).ok_or_else(|| error!(Data, "'{pattern}' is not a number pattern"))
    }

    fn read(mut rest: &str) -> Option<Self> {
        let mut format = Self::default();
        let prefix = format.affix(&mut rest)?;
        format.number(&mut rest)?;
        let suffix = format.affix(&mut rest)?;
        format.affixes = [(prefix.clone(), suffix.clone()), (format!("-{prefix}"), suffix)];
        if let Some(mut negative) = rest.strip_prefix(';').filter(|rest| !rest.is_empty()) {
            let mut ignored = Self::default();
            let prefix = ignored.affix(&mut negative)?;
            ignored.number(&mut negative)?;
            let affixes = (prefix, ignored.affix(&mut negative)?);
            if affixes != format.affixes[0] {
                format.affixes[1] = affixes;
            }
            rest = negative;
        }
        matches!(rest, "" | ";").then_some(format)
    }

    fn affix(&mut self, rest: &mut &str) -> Option<String> {
        let (mut text, mut quoted) = (String::new(), false);
        while let Some(character) = rest.chars().next() {
            match character {
                '\'' if rest.starts_with("''") => {
                    text.push('\'');
                    *rest = &rest[1..];
                }
                '\'' => quoted = !quoted,
                _ if quoted => text.push(character),
                '#' | '0' | ',' | '.' | ';' => break,
                '¤' => text.push('$'),
                _ => {
                    self.shift += match character {
                        '%' => 2,
                        '‰' => 3,
                        _ => 0,
                    };
                    text.push(character);
                }
            }
            *rest = &rest[character.len_utf8()..];
        }
        (!quoted && self.shift <= 3).then_some(text)
    }

    fn number(&mut self, rest: &mut &str) -> Option<()> {
        let (number, after) =
            rest.split_at(rest.find(|c| !"#0,.".contains(c)).unwrap_or(rest.len()));
        *rest = after;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = whole.replace(',', "");
        let zeros = digits.trim_start_matches('#');
        let optional = fraction.trim_start_matches('0');
        if zeros.contains('#') || optional.contains(['0', '.', ',']) || whole.ends_with(',') {
            return None;
        }
        self.group = whole.rsplit_once(',').map_or(0, |(_, last)| last.len() as i32);
        (self.least_whole, self.most_whole) = (zeros.len() as i32, digits.len() as i32);
        self.most_places = fraction.len() as i32;
        self.least_places = (fraction.len() - optional.len()) as i32;
        self.always_point = number.contains('.') && (digits.is_empty() || fraction.is_empty());
        // A pattern with a point and no 0 is read as if the digit nearest the point were one.
        if number.contains('.') && number.contains('#') && !number.contains('0') {
            *if digits.is_empty() { &mut self.least_places } else { &mut self.least_whole } = 1;
        }
        if let Some(exponent) = rest.strip_prefix('E') {
            *rest = exponent.trim_start_matches('0');
            self.exponent_width = Some((exponent.len() - rest.len()) as i32).filter(|&n| n > 0);
            self.exponent_width?;
        }
        Some(())
    }

    pub(crate) fn write_decimal(&self, unscaled: i128, scale: i32, out: &mut String) {
        let digits = Digits::of_decimal(unscaled, scale - self.shift);
        self.write(digits, unscaled < 0, || Tie::Even, out);
    }

    pub(crate) fn write_double(&self, value: f64, out: &mut String) {
        let value = value * 10f64.powi(self.shift);
        let (prefix, suffix) = &self.affixes[usize::from(value.is_sign_negative())];
        match value {
            _ if value.is_nan() => out.push(char::REPLACEMENT_CHARACTER),
            _ if value.is_infinite() => out.extend([prefix, "∞", suffix]),
            _ => {
                self.write(Digits::of_double(value), value.is_sign_negative(), || lean(value), out)
            }
        }
    }

    fn write(&self, mut digits: Digits, negative: bool, tie: impl Fn() -> Tie, out: &mut String) {
        let round = |digits: &mut Digits, places| {
            digits.round_to_places(places, if digits.is_tie(places) { tie() } else { Tie::Even });
        };
        let (prefix, suffix) = &self.affixes[usize::from(negative)];
        out.push_str(prefix);
        let (mut exponent, mut group) = (0, self.group);
        if self.exponent_width.is_some() {
            let places = self.most_whole + self.most_places - digits.point();
            round(&mut digits, places);
            exponent = match digits.point() {
                _ if digits.is_zero() => 0,
                // Engineering notation: the exponent is a multiple of the number of whole digits.
                point if self.most_whole > self.least_whole.max(1) => {
                    (point - 1).div_euclid(self.most_whole) * self.most_whole
                }
                point => point - self.least_whole,
            };
            digits.shift(-exponent);
            group = 0;
        } else {
            round(&mut digits, self.most_places);
        }
        // In scientific notation, the fewest digits are counted on both sides of the point together.
        let extra_whole =
            self.exponent_width.map_or(0, |_| (digits.point() - self.least_whole).max(0));
        let places = digits.places().max(self.least_places - extra_whole);
        digits.write_whole(self.least_whole.max(i32::from(places == 0)), group, out);
        out.extend((places > 0 || self.always_point).then_some('.'));
        digits.write_fraction(places, out);
        if let Some(width) = self.exponent_width {
            out.push_str(if exponent < 0 { "E-" } else { "E" });
            Digits::of_decimal(exponent.into(), 0).write_whole(width, 0, out);
        }
        out.push_str(suffix);
    }
}

/// Which way a double goes whose shortest digits end in a tying 5: its exact value decides.
#[cold]
fn lean(value: f64) -> Tie {
    let exact = format!("{:.40e}", value.abs());
    let shortest = format!("{:e}", value.abs());
    let mantissa = |text: &str| text.split('e').next().unwrap_or("").replace('.', "");
    match mantissa(&exact).trim_end_matches('0').cmp(&mantissa(&shortest)) {
        Ordering::Less => Tie::Down,
        Ordering::Equal => Tie::Even,
        Ordering::Greater => Tie::Up,
    }
}
