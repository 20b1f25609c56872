//! Dates and times as databases write them. Unlike Hive's parser, this one forgives nothing.

use skep_expr::time::{
    NANOS_PER_SECOND, days_from_civil, days_in_month, from_days, from_seconds, split_seconds,
};
use skep_expr::{Zone, print};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Time {
    /// Nanoseconds of wall-clock time.
    pub wall: i128,
    /// Seconds east of UTC, if the text says.
    pub offset: Option<i64>,
}

impl Time {
    /// `zone` is for a time that has no offset.
    pub fn instant(self, zone: Zone) -> i128 {
        self.offset.map_or_else(
            || zone.to_instant(self.wall),
            |offset| self.wall - from_seconds(offset, 0),
        )
    }

    /// Whether the clocks of `zone` will show this time again, after they are put back.
    pub fn recurs(self, zone: Zone) -> bool {
        const DAY: i64 = 86_400;
        let instant = split_seconds(self.instant(zone)).0;
        let (now, later) = (zone.offset_at(instant), zone.offset_at(instant + DAY));
        now > later && zone.offset_at(instant + i64::from(now - later)) == later
    }
}

#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |all, digit| {
        digit.is_ascii_digit().then(|| all * 10 + u32::from(digit - b'0'))
    })
}

/// `2020-01-31`, then perhaps ` 23:59:59.123`, then perhaps `+05:30`.
#[inline]
pub(crate) fn read(text: &[u8]) -> Option<Time> {
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = text.split_first_chunk()? else {
        return None;
    };
    let (year, month, day) =
        (number(&date[..4])? as i32, number(&date[5..7])?, number(&date[8..])?);
    if !(1..=12).contains(&month) || !(1..=days_in_month(year, month)).contains(&day) {
        return None;
    }
    let midnight = from_days(days_from_civil(year, month, day));
    if rest.is_empty() {
        return Some(Time { wall: midnight, offset: None });
    }
    let (clock @ [b' ' | b'T', _, _, b':', _, _, b':', _, _], mut rest) =
        rest.split_first_chunk()?
    else {
        return None;
    };
    let (hour, minute, second) =
        (number(&clock[1..3])?, number(&clock[4..6])?, number(&clock[7..])?);
    let mut nanos = 0;
    if let [b'.', fraction @ ..] = rest {
        let count = fraction.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        (nanos, rest) =
            (number(&fraction[..count])? * 10_u32.pow(9 - count as u32), &fraction[count..]);
    }
    let offset = match rest {
        [] => None,
        [b'Z'] => Some(0),
        [sign @ (b'+' | b'-'), parts @ ..] if matches!(parts.len(), 2 | 5 | 8) => {
            let parts = parts.chunks(3).zip([3600, 60, 1]);
            let seconds: Option<u32> =
                parts.map(|(part, unit)| Some(number(&part[..2])? * unit)).sum();
            Some(i64::from(seconds?) * if *sign == b'-' { -1 } else { 1 })
        }
        _ => return None,
    };
    let wall = midnight + from_seconds((hour * 3600 + minute * 60 + second).into(), nanos);
    (hour < 24 && minute < 60 && second < 60).then_some(Time { wall, offset })
}

pub(crate) fn text(wall: i128) -> String {
    let mut text = String::new();
    print::timestamp(wall, &mut text);
    text
}

/// As `java.sql.Timestamp` prints it, and so as Sqoop does: always with a fraction.
pub(crate) fn print_as_java(wall: i128, out: &mut String) {
    print::timestamp(wall, out);
    if wall % NANOS_PER_SECOND == 0 {
        out.push_str(".0");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_times_are_read() {
        let time = read(b"1883-11-18 12:03:57.25-04:56:02").unwrap();
        assert_eq!(
            (text(time.wall).as_str(), time.offset),
            ("1883-11-18 12:03:57.25", Some(-17_762))
        );
        for bad in [
            "0000-00-00",
            "2021-02-29",
            "2020-01-00",
            "0044-03-15 BC",
            "infinity",
            "12020-01-01",
            "2020-01-01 24:00:00",
        ] {
            assert_eq!(read(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn the_first_pass_through_a_repeated_hour_recurs() {
        let recurs = |text: &str| {
            read(text.as_bytes()).unwrap().recurs(Zone::parse("Europe/Paris").unwrap())
        };
        assert!(recurs("2023-10-29 02:30:00+02"));
        assert!(!recurs("2023-10-29 02:30:00+01") && !recurs("2023-10-29 01:59:59+02"));
    }
}
