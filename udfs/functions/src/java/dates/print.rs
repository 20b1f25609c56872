//! Printing an instant by a pattern.

use skep_expr::Zone;

use super::calendar::{MAX_SECONDS, Moment, names, old_offset_at};
use super::{Calendar, DatePattern, Dialect, Digits, Item, OffsetStyle, zone_names};

struct Printer {
    moment: Moment,
    instant: i64,
    zone: Zone,
    offset: i32,
}

impl DatePattern {
    /// Returns false for an instant that the pattern cannot hold.
    pub(crate) fn print(&self, instant: i64, nanos: u32, zone: Zone, out: &mut String) -> bool {
        if !(-MAX_SECONDS..=MAX_SECONDS).contains(&instant) {
            return false;
        }
        let (calendar, offset) = match self.dialect {
            Dialect::Simple(calendar @ Calendar::Hybrid) => {
                (calendar, old_offset_at(zone, instant))
            }
            _ => (Calendar::Gregorian, zone.offset_at(instant)),
        };
        let moment = Moment::new(instant + i64::from(offset), nanos, calendar);
        Printer { moment, instant, zone, offset }.print(&self.items, out)
    }
}

impl Printer {
    fn print(&self, items: &[Item], out: &mut String) -> bool {
        for item in items {
            match *item {
                Item::Text(ref text) => match text.as_bytes() {
                    [byte] => out.push((byte & 0x7F).into()),
                    _ => out.push_str(text),
                },
                Item::Number(field, width, digits) => {
                    let value = self.moment.get(field);
                    let too_wide = || value >= 10i64.saturating_pow(width as u32);
                    let value = match digits {
                        Digits::ShortYear => value.abs() % 100,
                        Digits::Fraction => value / 10i64.pow(9 - width as u32),
                        Digits::Fixed if value > 99 && too_wide() => return false,
                        Digits::Signed if value > 9999 && too_wide() => {
                            out.push('+');
                            value
                        }
                        _ => value,
                    };
                    write_number(value, width, out);
                }
                Item::Name(field, length) => {
                    let value = self.moment.get(field);
                    out.extend(
                        names(field, length).find(|name| name.0 == value).map(|name| name.1),
                    );
                }
                Item::Offset(style) => write_offset(self.offset, style, out),
                Item::ZoneName(length) => {
                    match zone_names::name_at(self.zone, self.instant, length) {
                        Some(name) => out.push_str(&name),
                        None => write_offset(self.offset, OffsetStyle::GMT, out),
                    }
                }
                Item::ZoneId => out.push_str(&self.zone.to_string()),
                Item::Optional(ref items) if !self.print(items, out) => return false,
                Item::Optional(_) => {}
            }
        }
        true
    }
}

/// With zeros before it, up to `width` digits.
#[inline]
pub(crate) fn write_number(value: i64, width: usize, out: &mut String) {
    let mut pair = |value: u8| {
        out.push(((b'0' + value / 10) & 0x7F).into());
        out.push(((b'0' + value % 10) & 0x7F).into());
    };
    match (width, value) {
        (2, 0..100) => pair(value as u8),
        (4, 0..10_000) => [value / 100, value % 100].into_iter().for_each(|half| pair(half as u8)),
        _ => {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(value.unsigned_abs());
            out.extend((value < 0).then_some('-'));
            out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
            out.push_str(digits);
        }
    }
}

fn write_offset(offset: i32, style: OffsetStyle, out: &mut String) {
    if let (0, Some(zero)) = (offset, style.zero) {
        return out.push_str(zero);
    }
    out.extend([style.prefix, if offset < 0 { "-" } else { "+" }]);
    let size = i64::from(offset.abs());
    let parts = [size / 3600, size / 60 % 60, size % 60];
    let (least, most) = style.parts;
    let count = parts[..most].iter().rposition(|&part| part != 0).map_or(0, |last| last + 1);
    write_number(parts[0], style.hour_width, out);
    for &part in &parts[1..count.max(least)] {
        out.push_str(style.separator);
        write_number(part, 2, out);
    }
}
