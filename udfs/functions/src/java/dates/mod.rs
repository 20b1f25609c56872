//! Java's date patterns, in their two dialects.
//!
//! `SimpleDateFormat`, which Hive used up to version 3, reads leniently: 30 February is in March,
//! trailing text is ignored, and days before 1582 are Julian. `DateTimeFormatter` reads exactly.
//! A pattern of either compiles to the same [`Item`]s, and one printer serves both.

mod calendar;
mod exact;
mod lenient;
mod print;
mod scanner;
mod zone_names;

pub(crate) use calendar::{Calendar, MONTHS, WEEKDAYS, iso_week, iso_weekday};
pub(crate) use print::write_number;
use skep_expr::Zone;
use skep_model::{Error, Result, error};

const MAX_PATTERN_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `SimpleDateFormat`, on the calendar given.
    Simple(Calendar),
    /// `DateTimeFormatter`.
    DateTime(Resolver),
}

/// What `DateTimeFormatter` makes of 30 February.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resolver {
    /// Nothing.
    Strict,
    /// The last day of February.
    Smart,
    /// A day in March.
    Lenient,
}

/// Weeks start on Sunday, and the first is the one that holds the first day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    /// 0 for BC and 1 for AD.
    Era,
    /// With a year 0 and negative years.
    Year,
    YearOfEra,
    WeekYear,
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    DayOfYear,
    Day,
    /// 2 for the second Tuesday of a month.
    WeekdayOrdinal,
    /// 1 to 7, counted from the month's first day.
    AlignedWeekday,
    /// From 1 for Monday.
    IsoWeekday,
    /// From 1 for Sunday.
    LocalWeekday,
    /// 0 for AM and 1 for PM.
    HalfDay,
    Hour0To23,
    Hour1To24,
    Hour0To11,
    Hour1To12,
    Minute,
    Second,
    Milli,
    Nano,
    MilliOfDay,
    NanoOfDay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Digits {
    /// At least the width.
    Open,
    /// Exactly the width.
    Fixed,
    /// The width, or more after a plus sign.
    Signed,
    /// The last two of a year.
    ShortYear,
    /// The first digits of a second's fraction.
    Fraction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Length {
    Narrow,
    Short,
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Item {
    Text(String),
    Number(Field, usize, Digits),
    Name(Field, Length),
    Offset(OffsetStyle),
    ZoneName(Length),
    ZoneId,
    Optional(Vec<Item>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct OffsetStyle {
    prefix: &'static str,
    /// What stands for an offset of zero, if it is not written in digits.
    zero: Option<&'static str>,
    hour_width: usize,
    separator: &'static str,
    /// How many of the hour, minute and second are always written, and how many at most.
    parts: (usize, usize),
}

impl OffsetStyle {
    /// `+0800`
    const PLAIN: Self =
        Self { prefix: "", zero: None, hour_width: 2, separator: "", parts: (2, 2) };
    /// `GMT+08:00`
    const GMT: Self =
        Self { prefix: "GMT", zero: Some("GMT"), separator: ":", parts: (2, 3), ..Self::PLAIN };

    /// For `count` of the letter X.
    fn iso(count: usize, zero: Option<&'static str>) -> Self {
        let parts = [(1, 2), (2, 2), (2, 3)][count / 2];
        Self {
            zero,
            separator: if matches!(count, 3 | 5) { ":" } else { "" },
            parts,
            ..Self::PLAIN
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DatePattern {
    items: Vec<Item>,
    dialect: Dialect,
}

impl DatePattern {
    pub(crate) fn new(pattern: &str, dialect: Dialect) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(error!(Limit, "a date pattern is over {MAX_PATTERN_BYTES} bytes"));
        }
        let malformed = |why: String| error!(Data, "date pattern '{pattern}' {why}");
        let simple = matches!(dialect, Dialect::Simple(_));
        let (mut items, mut outer, mut rest) = (Vec::new(), Vec::new(), pattern);
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            match first {
                'a'..='z' | 'A'..='Z' => {
                    length = rest.len() - rest.trim_start_matches(first).len();
                    let item =
                        if simple { simple_item(first, length) } else { item(first, length) };
                    items.push(item.ok_or_else(|| unknown(&rest[..length], simple, malformed))?);
                }
                '\'' => {
                    let text;
                    (text, length) =
                        quoted(rest).ok_or_else(|| malformed("has an open quote".into()))?;
                    items.push(Item::Text(text));
                }
                '[' if !simple => outer.push(std::mem::take(&mut items)),
                ']' if !simple && !outer.is_empty() => close_optional(&mut items, &mut outer),
                ']' | '{' | '}' | '#' if !simple => {
                    return Err(malformed(format!("has a stray {first}")));
                }
                _ => items.push(Item::Text(first.into())),
            }
            rest = &rest[length..];
        }
        while !outer.is_empty() {
            close_optional(&mut items, &mut outer);
        }
        Ok(Self { items, dialect })
    }

    /// Seconds from the epoch. `zone` is for text that names none.
    pub(crate) fn parse(&self, text: &str, zone: Zone) -> Option<i64> {
        match self.dialect {
            Dialect::Simple(calendar) => lenient::parse(&self.items, text, zone, calendar),
            Dialect::DateTime(resolver) => Some(exact::parse(&self.items, text, zone, resolver)?.0),
        }
    }
}

/// A `DateTimeFormatter` pattern, for the SerDes that read timestamps by one.
#[derive(Clone, Debug)]
pub struct TimestampPattern(DatePattern);

impl TimestampPattern {
    pub fn new(pattern: &str) -> Result<Self> {
        DatePattern::new(pattern, Dialect::DateTime(Resolver::Smart)).map(Self)
    }

    /// Nanoseconds from the epoch. `zone` is for text that names none.
    pub fn parse(&self, text: &str, zone: Zone) -> Option<i128> {
        let (seconds, nanos) = exact::parse(&self.0.items, text, zone, Resolver::Smart)?;
        Some(skep_expr::time::from_seconds(seconds, nanos))
    }
}

/// Prints seconds from the epoch as Java's `SimpleDateFormat` does.
pub fn simple_date_format(pattern: &str, instant: i64, zone: Zone) -> Result<String> {
    let mut out = String::new();
    let compiled = DatePattern::new(pattern, Dialect::Simple(Calendar::Hybrid))?;
    match compiled.print(instant, 0, zone, &mut out) {
        true => Ok(out),
        false => Err(error!(Data, "date pattern '{pattern}' cannot hold this time")),
    }
}

fn unknown(letters: &str, simple: bool, malformed: impl Fn(String) -> Error) -> Error {
    if !simple && letters.starts_with('p') {
        return error!(Unsupported, "the padding letter p is not supported in a date pattern");
    }
    malformed(format!("has '{letters}', which means nothing"))
        .with_hint("put plain letters in quotes")
}

fn close_optional(items: &mut Vec<Item>, outer: &mut Vec<Vec<Item>>) {
    let section = std::mem::replace(items, outer.pop().unwrap_or_default());
    items.push(Item::Optional(section));
}

/// The text between the quote that `pattern` starts with and its pair, and the length of it all.
fn quoted(pattern: &str) -> Option<(String, usize)> {
    if pattern.starts_with("''") {
        return Some(("'".into(), 2));
    }
    let mut end = 1;
    loop {
        end += pattern[end..].find('\'')? + 1;
        if !pattern[end..].starts_with('\'') {
            return Some((pattern[1..end - 1].replace("''", "'"), end));
        }
        end += 1;
    }
}

/// The letters that mean the same number in both dialects.
fn common_field(letter: char) -> Option<Field> {
    Some(match letter {
        'y' => Field::YearOfEra,
        'Y' => Field::WeekYear,
        'M' | 'L' => Field::Month,
        'w' => Field::WeekOfYear,
        'W' => Field::WeekOfMonth,
        'D' => Field::DayOfYear,
        'd' => Field::Day,
        'H' => Field::Hour0To23,
        'k' => Field::Hour1To24,
        'K' => Field::Hour0To11,
        'h' => Field::Hour1To12,
        'm' => Field::Minute,
        's' => Field::Second,
        _ => return None,
    })
}

fn simple_item(letter: char, count: usize) -> Option<Item> {
    let length = if count >= 4 { Length::Full } else { Length::Short };
    let number = |field| Item::Number(field, count, Digits::Open);
    Some(match (letter, count) {
        ('G', _) => Item::Name(Field::Era, Length::Short),
        ('y' | 'Y', 2) => Item::Number(common_field(letter)?, 2, Digits::ShortYear),
        ('M' | 'L', 3..) => Item::Name(Field::Month, length),
        ('E', _) => Item::Name(Field::IsoWeekday, length),
        ('a', _) => Item::Name(Field::HalfDay, length),
        ('F', _) => number(Field::WeekdayOrdinal),
        ('u', _) => number(Field::IsoWeekday),
        ('S', _) => number(Field::Milli),
        ('z', _) => Item::ZoneName(length),
        ('Z', _) => Item::Offset(OffsetStyle::PLAIN),
        ('X', 1) => Item::Offset(OffsetStyle { parts: (1, 1), ..OffsetStyle::iso(1, Some("Z")) }),
        ('X', ..=3) => Item::Offset(OffsetStyle::iso(count, Some("Z"))),
        _ => number(common_field(letter)?),
    })
}

fn item(letter: char, count: usize) -> Option<Item> {
    let length = match count {
        ..=3 => Length::Short,
        4 => Length::Full,
        _ => Length::Narrow,
    };
    let number =
        |field| Item::Number(field, count, if count == 1 { Digits::Open } else { Digits::Fixed });
    let year = if letter == 'u' { Some(Field::Year) } else { common_field(letter) };
    Some(match (letter, count) {
        ('G', ..=5) => Item::Name(Field::Era, length),
        ('u' | 'y' | 'Y', 2) => Item::Number(year?, 2, Digits::ShortYear),
        ('u' | 'y' | 'Y', ..=3) => Item::Number(year?, count, Digits::Open),
        ('u' | 'y' | 'Y', ..=19) => Item::Number(year?, count, Digits::Signed),
        ('M' | 'L', 3..=5) => Item::Name(Field::Month, length),
        ('Q' | 'q', ..=2) => number(Field::Quarter),
        ('Q' | 'q', ..=5) => Item::Name(Field::Quarter, length),
        ('e', ..=2) | ('c', 1) => number(Field::LocalWeekday),
        ('E', ..=5) | ('e' | 'c', 3..=5) => Item::Name(Field::IsoWeekday, length),
        ('F', 1) => number(Field::AlignedWeekday),
        ('a', 1) => Item::Name(Field::HalfDay, length),
        ('S', ..=9) => Item::Number(Field::Nano, count, Digits::Fraction),
        ('n', ..=19) => number(Field::Nano),
        ('A', ..=19) => number(Field::MilliOfDay),
        ('N', ..=19) => number(Field::NanoOfDay),
        ('V', 2) => Item::ZoneId,
        ('z', ..=4) => Item::ZoneName(length),
        ('O', 1) => Item::Offset(OffsetStyle { hour_width: 1, parts: (1, 3), ..OffsetStyle::GMT }),
        ('O' | 'Z', 4) => Item::Offset(OffsetStyle::GMT),
        ('Z', ..=3) => Item::Offset(OffsetStyle::PLAIN),
        ('X' | 'Z', ..=5) => Item::Offset(OffsetStyle::iso(count, Some("Z"))),
        ('x', ..=5) => Item::Offset(OffsetStyle::iso(count, None)),
        ('W', 2) => return None,
        ('D', 3) | (_, ..=2) => number(common_field(letter)?),
        _ => return None,
    })
}
