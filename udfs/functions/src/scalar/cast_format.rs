//! `CAST(x AS t FORMAT '...')`, with the date templates of SQL:2016.

use arrow::datatypes::Decimal128Type;
use skep_expr::time::{self, NANOS_PER_SECOND};
use skep_expr::{Typed, Udf, assign, udf};
use skep_model::{HiveType, QueryContext, Result, bail, error};

use super::bind::{constant_name, exactly};
use super::kernel::{int, texts, values};
use super::scalar;
use crate::Function;
use crate::java::dates::{MONTHS, WEEKDAYS, iso_week, iso_weekday, write_number};

pub(super) static FUNCTIONS: &[Function] = &[scalar(
    "cast_format(value, template, type)",
    "`CAST(value AS type FORMAT template)`, between text and a date or timestamp, by a template \
     such as 'DD-Mon-YYYY HH24:MI'. The third argument is any value of the type.",
    3..=3,
    cast_format,
)];

const MAX_TEMPLATE_BYTES: usize = 99;
const SEPARATORS: &[char] = &['-', ':', ' ', '.', '/', ';', '\'', ','];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Year,
    IsoYear,
    Quarter,
    Month,
    IsoWeek,
    WeekOfYear,
    WeekOfMonth,
    DayOfYear,
    Day,
    /// From 1 for Sunday.
    Weekday,
    IsoWeekday,
    HalfDay,
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    Fraction,
    ZoneHour,
    ZoneMinute,
}

/// Each element with its field and width, longest first.
#[rustfmt::skip]
const ELEMENTS: &[(&str, Field, usize)] = {
    use Field::*;
    &[
        ("month", Month, 9), ("sssss", SecondOfDay, 5), ("yyyy", Year, 4), ("rrrr", Year, 4),
        ("iyyy", IsoYear, 4), ("hh12", Hour12, 2), ("hh24", Hour24, 2), ("a.m.", HalfDay, 4),
        ("p.m.", HalfDay, 4), ("yyy", Year, 3), ("iyy", IsoYear, 3), ("ddd", DayOfYear, 3),
        ("mon", Month, 3), ("day", IsoWeekday, 9), ("tzh", ZoneHour, 2), ("tzm", ZoneMinute, 2),
        ("ff1", Fraction, 1), ("ff2", Fraction, 2), ("ff3", Fraction, 3), ("ff4", Fraction, 4),
        ("ff5", Fraction, 5), ("ff6", Fraction, 6), ("ff7", Fraction, 7), ("ff8", Fraction, 8),
        ("ff9", Fraction, 9), ("ff", Fraction, 9), ("yy", Year, 2), ("rr", Year, 2),
        ("iy", IsoYear, 2), ("iw", IsoWeek, 2), ("id", IsoWeekday, 2), ("mm", Month, 2),
        ("dd", Day, 2), ("dy", IsoWeekday, 3), ("hh", Hour12, 2), ("mi", Minute, 2),
        ("ss", Second, 2), ("am", HalfDay, 2), ("pm", HalfDay, 2), ("ww", WeekOfYear, 2),
        ("y", Year, 1), ("i", IsoYear, 1), ("d", Weekday, 1), ("w", WeekOfMonth, 1),
        ("q", Quarter, 1),
    ]
};

struct Element<'a> {
    /// As written, since its case is that of the output.
    written: &'a str,
    field: Field,
    width: usize,
    /// After FM, which drops padding.
    trimmed: bool,
}

enum Token<'a> {
    Element(Element<'a>),
    Separator(&'a str),
    Text(String),
}

struct Template<'a> {
    tokens: Vec<Token<'a>>,
    /// With FX, text must have the template's widths and separators.
    exact: bool,
}

fn strip_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// The element that `template` starts with, as it is written.
pub(super) fn element_at(template: &str) -> Option<&str> {
    let (name, ..) = ELEMENTS.iter().find(|(name, ..)| strip_any_case(template, name).is_some())?;
    Some(&template[..name.len()])
}

impl<'a> Template<'a> {
    fn new(source: &'a str, for_reading: bool) -> Result<Self> {
        let template = Self::tokenize(source).filter(|_| source.len() <= MAX_TEMPLATE_BYTES);
        let template =
            template.ok_or_else(|| error!(Invalid, "'{source}' is not a date template"))?;
        match template.fault(for_reading) {
            Some(fault) => bail!(Invalid, "date template '{source}' {fault}"),
            None => Ok(template),
        }
    }

    fn tokenize(mut rest: &'a str) -> Option<Self> {
        let mut template = Self { tokens: Vec::new(), exact: false };
        while !rest.is_empty() {
            if let Some(after) = strip_any_case(rest, "fx") {
                (template.exact, rest) = (true, after);
                continue;
            }
            let after_fm = strip_any_case(rest, "fm");
            let (trimmed, text) = (after_fm.is_some(), after_fm.unwrap_or(rest));
            let element = ELEMENTS.iter().find(|(name, ..)| strip_any_case(text, name).is_some());
            let (token, length) = match (element, text.chars().next()?) {
                (Some(&(name, field, width)), _) => (
                    Token::Element(Element { written: &text[..name.len()], field, width, trimmed }),
                    name.len(),
                ),
                _ if trimmed => return None,
                (_, letter @ ('t' | 'T' | 'z' | 'Z')) => {
                    (Token::Text(letter.to_ascii_uppercase().into()), 1)
                }
                (_, '"') => {
                    let closes = |&end: &usize| end > 0 && !text[..end].ends_with('\\');
                    let end = text.match_indices('"').map(|(end, _)| end).find(closes)?;
                    (Token::Text(text[1..end].replace('\\', "")), end + 1)
                }
                _ => {
                    let length = text.len() - text.trim_start_matches(SEPARATORS).len();
                    (length > 0).then_some((Token::Separator(&text[..length]), length))?
                }
            };
            template.tokens.push(token);
            rest = &text[length..];
        }
        Some(template)
    }

    fn fault(&self, for_reading: bool) -> Option<&'static str> {
        use Field::*;
        let fields = self.tokens.iter().filter_map(|token| match token {
            Token::Element(element) => Some(element.field),
            _ => None,
        });
        let fields: Vec<_> = fields.collect();
        let any = |wanted: &[Field]| wanted.iter().any(|field| fields.contains(field));
        let all = |wanted: &[Field]| wanted.iter().all(|field| fields.contains(field));
        if !for_reading {
            return any(&[ZoneHour, ZoneMinute]).then_some("has a zone, which the value lacks");
        }
        let faults = [
            (
                any(&[Quarter, Weekday, WeekOfYear, WeekOfMonth]),
                "has Q, D, W or WW, which only print",
            ),
            ((1..fields.len()).any(|at| fields[..at].contains(&fields[at])), "gives a field twice"),
            (
                any(&[IsoYear, IsoWeek, IsoWeekday]) && any(&[Year, Month, Day, DayOfYear]),
                "mixes ISO weeks with months or years",
            ),
            (
                ![&[Year, Month, Day][..], &[Year, DayOfYear], &[IsoYear, IsoWeek, IsoWeekday]]
                    .into_iter()
                    .any(all),
                "does not give a whole date",
            ),
            (any(&[DayOfYear]) && any(&[Month, Day]), "has DDD beside a month or day"),
            (any(&[HalfDay]) && !any(&[Hour12]) || all(&[Hour12, Hour24]), "mixes 12 and 24 hours"),
            (
                any(&[SecondOfDay]) && any(&[Hour12, Hour24, Minute, Second]),
                "has SSSSS beside another time",
            ),
            (any(&[ZoneMinute]) && !any(&[ZoneHour]), "has TZM without TZH"),
        ];
        faults.into_iter().find_map(|(found, fault)| found.then_some(fault))
    }

    fn print(&self, nanos: i128, out: &mut String) {
        for token in &self.tokens {
            match token {
                Token::Element(element) => element.print(value_of(element.field, nanos), out),
                Token::Separator(text) => out.push_str(text),
                Token::Text(text) => out.push_str(text),
            }
        }
    }

    fn read(&self, mut rest: &str, this_year: i64) -> Option<i128> {
        let mut found = [None; Field::ZoneMinute as usize + 1];
        for token in &self.tokens {
            match token {
                Token::Element(element) => {
                    found[element.field as usize] =
                        Some(element.read(&mut rest, self.exact, this_year)?);
                }
                Token::Separator(expected) if self.exact => rest = rest.strip_prefix(expected)?,
                Token::Separator(_) => {
                    rest = rest.strip_prefix(SEPARATORS)?.trim_start_matches(SEPARATORS)
                }
                Token::Text(expected) => rest = strip_any_case(rest, expected)?,
            }
        }
        let get = |field: Field| found[field as usize].unwrap_or(0);
        let days = match found[Field::Year as usize] {
            Some(year) => {
                time::days_from_civil(year as i32, get(Field::Month).clamp(1, 12) as u32, 1)
                    + (get(Field::Day) + get(Field::DayOfYear) - 1) as i32
            }
            None => {
                let in_first_week = time::days_from_civil(get(Field::IsoYear) as i32, 1, 4);
                in_first_week - iso_weekday(in_first_week)
                    + ((get(Field::IsoWeek) - 1) * 7 + get(Field::IsoWeekday)) as i32
            }
        };
        let hour = get(Field::Hour24) + get(Field::Hour12) % 12 + get(Field::HalfDay) * 12;
        let seconds =
            hour * 3600 + get(Field::Minute) * 60 + get(Field::Second) + get(Field::SecondOfDay);
        let nanos =
            time::from_days(days) + time::from_seconds(seconds, get(Field::Fraction) as u32);
        // A field out of range has rolled over, and no longer reads as it was written.
        let agrees = |token: &Token| match token {
            Token::Element(Element { field: Field::ZoneHour, .. }) => get(Field::ZoneHour) <= 15,
            Token::Element(Element { field: Field::ZoneMinute, .. }) => {
                get(Field::ZoneMinute) <= 59
            }
            Token::Element(Element { field, .. }) => value_of(*field, nanos) == get(*field),
            _ => true,
        };
        (rest.is_empty() && self.tokens.iter().all(agrees)).then_some(nanos)
    }
}

fn value_of(field: Field, nanos: i128) -> i64 {
    let (days, nano_of_day) = time::split_days(nanos);
    let (year, month, day) = time::civil_from_days(days);
    let second = nano_of_day / NANOS_PER_SECOND as i64;
    let day_of_year = || i64::from(days - time::days_from_civil(year, 1, 1)) + 1;
    match field {
        Field::Year => year.into(),
        Field::IsoYear => iso_week(days).0.into(),
        Field::Quarter => month.div_ceil(3).into(),
        Field::Month => month.into(),
        Field::IsoWeek => iso_week(days).1.into(),
        Field::WeekOfYear => (day_of_year() + 6) / 7,
        Field::WeekOfMonth => day.div_ceil(7).into(),
        Field::DayOfYear => day_of_year(),
        Field::Day => day.into(),
        Field::Weekday => (iso_weekday(days) % 7 + 1).into(),
        Field::IsoWeekday => iso_weekday(days).into(),
        Field::HalfDay => second / 43_200,
        Field::Hour12 => (second / 3600 + 11) % 12 + 1,
        Field::Hour24 => second / 3600,
        Field::Minute => second / 60 % 60,
        Field::Second => second % 60,
        Field::SecondOfDay => second,
        Field::Fraction => nano_of_day % NANOS_PER_SECOND as i64,
        Field::ZoneHour | Field::ZoneMinute => 0,
    }
}

impl Element<'_> {
    /// The names of the field's values from 1, if this element is written in words.
    fn names(&self) -> Option<impl Iterator<Item = &'static str>> {
        let names: &[&str] = match (self.field, self.width) {
            (Field::Month, 3..) => &MONTHS,
            (Field::IsoWeekday, 3..) => &WEEKDAYS,
            _ => return None,
        };
        Some(names.iter().map(|name| &name[..name.len().min(self.width)]))
    }

    fn print(&self, value: i64, out: &mut String) {
        let start = out.len();
        let is_upper = |at: usize| self.written.as_bytes()[at].is_ascii_uppercase();
        if let Some(mut names) = self.names() {
            out.extend(names.nth(value as usize - 1));
            match (is_upper(0), is_upper(1)) {
                (false, _) => out[start..].make_ascii_lowercase(),
                (true, true) => out[start..].make_ascii_uppercase(),
                (true, false) => {}
            }
            let padding = if self.trimmed { 0 } else { start + self.width - out.len() };
            out.extend(std::iter::repeat_n(' ', padding));
        } else if self.field == Field::HalfDay {
            out.push_str([["am", "pm"], ["a.m.", "p.m."]][self.width / 4][value as usize]);
            if is_upper(0) {
                out[start..].make_ascii_uppercase();
            }
        } else if self.field == Field::Fraction {
            write_number(value / 10i64.pow(9 - self.width as u32), self.width, out);
            if self.written.len() == 2 {
                out.truncate(out.trim_end_matches('0').len().max(start + 1));
            }
        } else {
            let width = if self.trimmed { 1 } else { self.width };
            write_number(value % 10i64.pow(self.width as u32), width, out);
        }
    }

    fn read(&self, rest: &mut &str, exact: bool, this_year: i64) -> Option<i64> {
        let mut word =
            |(value, name)| strip_any_case(rest, name).map(|after| *rest = after).map(|()| value);
        if let Some(names) = self.names() {
            return (1..).zip(names).find_map(word);
        } else if self.field == Field::HalfDay {
            let forms = [(0, "am"), (1, "pm"), (0, "a.m."), (1, "p.m.")].into_iter();
            return forms
                .filter(|(_, form)| !exact || form.len() == self.width)
                .find_map(&mut word);
        } else if self.field == Field::ZoneHour {
            *rest = rest.strip_prefix(['+', '-']).unwrap_or(rest);
        }
        let count = rest.bytes().take(self.width).take_while(u8::is_ascii_digit).count();
        let value: i64 = rest[..count].parse().ok()?;
        *rest = &rest[count..];
        if exact && count < self.width && !self.trimmed && self.field != Field::Fraction {
            return None;
        }
        Some(match self.field {
            Field::Fraction => value * 10i64.pow(9 - count as u32),
            // RR takes the century that puts the year nearer the present.
            Field::Year if count == 2 && self.written.starts_with(['r', 'R']) => {
                (this_year + 50) / 100 * 100 + value - if value < 50 { 0 } else { 100 }
            }
            Field::Year | Field::IsoYear => this_year - this_year % 10i64.pow(count as u32) + value,
            _ => value,
        })
    }
}

fn cast_format(args: Vec<Typed>, ctx: &QueryContext) -> Result<Typed> {
    let source = constant_name(&args, 1, ctx)?;
    let [value, _, Typed { ty, .. }] = exactly(args);
    let is_time = |ty: &HiveType| matches!(ty, HiveType::Date | HiveType::Timestamp);
    let for_reading = is_time(&ty);
    let fits = if for_reading { value.ty.is_text() } else { ty.is_text() && is_time(&value.ty) };
    if !fits && value.ty != HiveType::Void {
        bail!(
            TypeMismatch,
            "a cast with FORMAT is between text and a date or timestamp, not {} and {ty}",
            value.ty
        );
    }
    Template::new(&source, for_reading)?;
    let result = if for_reading {
        let this_year = Typed::int(chrono::Datelike::year(&ctx.now));
        let text = assign(value, &HiveType::String, ctx)?;
        READ.call([text, Typed::string(source), this_year], HiveType::Timestamp)
    } else {
        PRINT.call(
            [assign(value, &HiveType::Timestamp, ctx)?, Typed::string(source)],
            HiveType::String,
        )
    };
    assign(result, &ty, ctx)
}

const READ: Udf = udf!("read_by_template", |args| {
    let (text, template) = (args.text(0), Template::new(args.text(1).value(0), true)?);
    let this_year = int(args, 2).value(0).into();
    values::<Decimal128Type>(args, |row| Ok(template.read(text.value(row), this_year)))
});

const PRINT: Udf = udf!("print_by_template", |args| {
    let (time, template) =
        (args.primitive::<Decimal128Type>(0), Template::new(args.text(1).value(0), false)?);
    texts(args, |row, out| {
        template.print(time.value(row), out);
        Ok(true)
    })
});
