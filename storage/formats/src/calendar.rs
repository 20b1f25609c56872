//! The calendars and zones in which files hold dates and timestamps.
//!
//! Skep's values are wall-clock times in the proleptic Gregorian calendar. Java's old classes,
//! and so most files that Hive wrote, count instants in a calendar that is Julian until 1582.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type};
use skep_expr::Zone;
use skep_expr::time::{
    NANOS_PER_DAY, NANOS_PER_SECOND, civil_from_days, days_from_civil, split_days, split_seconds,
};
use skep_model::{Result, TIMESTAMP, TIMESTAMP_LOCAL_TZ, error};

/// Keys with which Hive labels Parquet and Avro files.
pub(crate) const WRITER_ZONE: &str = "writer.time.zone";
pub(crate) const LEGACY_ZONE_CONVERSION: &str = "writer.zone.conversion.legacy";

const START_OF_1900: i64 = -2_208_988_800;
/// 1582-10-15, from which both calendars agree.
pub(crate) const GREGORIAN_START: i32 = -141_427;
/// The days from 1 March of the year 0, in the Julian calendar, to 1970-01-01.
const JULIAN_EPOCH: i64 = 719_470;
/// Further from 1970 than any date that Hive writes. Such a value is left as it is.
const FAR_PAST: i32 = -100_000_000;

/// The same year, month and day as the hybrid calendar's `days`.
pub(crate) fn date_from_hybrid(days: i32) -> i32 {
    if !(FAR_PAST..GREGORIAN_START).contains(&days) {
        return days;
    }
    let days = i64::from(days) + JULIAN_EPOCH;
    let year = (4 * days + 3).div_euclid(1461);
    let day_of_year = days - (1461 * year).div_euclid(4);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    days_from_civil((year + month / 10) as i32, ((month + 2) % 12 + 1) as u32, day as u32)
}

pub(crate) fn date_to_hybrid(days: i32) -> i32 {
    if !(FAR_PAST..GREGORIAN_START).contains(&days) {
        return days;
    }
    let (year, month, day) = civil_from_days(days);
    let (year, month) = (i64::from(year) - i64::from(month < 3), i64::from(month + 9) % 12);
    let days = (1461 * year).div_euclid(4) + (153 * month + 2) / 5 + i64::from(day) - 1;
    (days - JULIAN_EPOCH) as i32
}

#[inline]
fn move_day(nanos: i128, change: fn(i32) -> i32) -> i128 {
    if nanos >= i128::from(GREGORIAN_START) * NANOS_PER_DAY {
        return nanos;
    }
    let (days, time) = split_days(nanos);
    i128::from(change(days)) * NANOS_PER_DAY + i128::from(time)
}

pub(crate) fn timestamp_to_hybrid(nanos: i128) -> i128 {
    move_day(nanos, date_to_hybrid)
}

pub(crate) fn writer_zone(id: &str) -> Result<Zone> {
    Zone::parse(id).ok_or_else(|| error!(Unsupported, "its writer's time zone {id} is unknown"))
}

/// How one file counts time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Clock {
    pub is_hybrid: bool,
    /// The zone in which stored instants were wall-clock times. `None` if they are such already.
    zone: Option<Zone>,
    /// `java.util.TimeZone` knows nothing before 1900, and takes today's standard offset there.
    ancient_offset: Option<i32>,
}

impl Clock {
    pub fn wall(is_hybrid: bool) -> Self {
        Self { is_hybrid, ..Self::default() }
    }

    pub fn zoned(is_hybrid: bool, zone: Zone, has_legacy_offsets: bool) -> Self {
        const JANUARY_AND_JULY_2037: [i64; 2] = [2_115_000_000, 2_130_700_000];
        let [winter, summer] = JANUARY_AND_JULY_2037.map(|instant| zone.offset_at(instant));
        Self {
            is_hybrid,
            zone: (zone != Zone::default() && zone != Zone::Fixed(0)).then_some(zone),
            ancient_offset: has_legacy_offsets.then_some(winter.min(summer)),
        }
    }

    /// That of a file of instants. `zone` and `is_legacy` are for one that Hive has not labelled.
    pub fn labelled<'a>(
        is_hybrid: bool,
        label: impl Fn(&str) -> Option<&'a str>,
        zone: Zone,
        is_legacy: bool,
    ) -> Result<Self> {
        let own_zone = label(WRITER_ZONE).map(writer_zone).transpose()?;
        let is_legacy = label(LEGACY_ZONE_CONVERSION)
            .map_or(own_zone.is_none() && is_legacy, |it| it == "true");
        Ok(Self::zoned(is_hybrid, own_zone.unwrap_or(zone), is_legacy))
    }

    pub fn zone(&self) -> Zone {
        self.zone.unwrap_or_default()
    }

    /// The dates or timestamps of `array`, as a file holds them.
    pub fn stored(&self, array: &ArrayRef) -> ArrayRef {
        let times = |clock: Self| {
            let times = array.as_primitive::<Decimal128Type>();
            let stored = times.unary::<_, Decimal128Type>(|time| clock.stored_timestamp(time));
            Arc::new(stored.with_data_type(array.data_type().clone()))
        };
        match array.data_type() {
            _ if *self == Self::default() => array.clone(),
            DataType::Date32 => {
                let dates = array.as_primitive::<Date32Type>();
                Arc::new(dates.unary::<_, Date32Type>(|days| self.stored_date(days)))
            }
            wide if *wide == TIMESTAMP => times(*self),
            wide if *wide == TIMESTAMP_LOCAL_TZ => times(Self::wall(self.is_hybrid)),
            _ => array.clone(),
        }
    }

    #[inline]
    pub fn stored_date(&self, days: i32) -> i32 {
        if self.is_hybrid { date_to_hybrid(days) } else { days }
    }

    #[inline]
    pub fn stored_timestamp(&self, time: i128) -> i128 {
        let time = if self.is_hybrid { timestamp_to_hybrid(time) } else { time };
        let Some(zone) = self.zone else { return time };
        let (seconds, _) = split_seconds(time);
        let ancient = self.ancient_offset.filter(|&it| seconds - i64::from(it) < START_OF_1900);
        time - i128::from(ancient.unwrap_or_else(|| zone.offset_at_local(seconds)))
            * NANOS_PER_SECOND
    }

    #[inline]
    pub fn date(&self, stored: i32) -> i32 {
        if self.is_hybrid { date_from_hybrid(stored) } else { stored }
    }

    #[inline]
    pub fn timestamp(&self, mut stored: i128) -> i128 {
        if let Some(zone) = self.zone {
            let (seconds, _) = split_seconds(stored);
            let ancient = self.ancient_offset.filter(|_| seconds < START_OF_1900);
            stored +=
                i128::from(ancient.unwrap_or_else(|| zone.offset_at(seconds))) * NANOS_PER_SECOND;
        }
        if self.is_hybrid { move_day(stored, date_from_hybrid) } else { stored }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hybrid_days_are_javas() {
        // The day numbers of java.sql.Date.
        for ((year, month, day), hybrid) in [
            ((1, 1, 1), -719_164),
            ((1200, 1, 1), -281_230),
            ((1582, 10, 4), -141_428),
            ((1582, 10, 15), -141_427),
            ((1970, 1, 1), 0),
        ] {
            let days = days_from_civil(year, month, day);
            assert_eq!((date_to_hybrid(days), date_from_hybrid(hybrid)), (hybrid, days), "{year}");
        }
    }

    #[test]
    fn every_day_before_the_gap_comes_back() {
        for days in days_from_civil(0, 1, 1)..days_from_civil(1582, 10, 5) {
            assert_eq!(date_from_hybrid(date_to_hybrid(days)), days);
        }
    }
}
