//! Java's names for time zones. Unlike the tz database's, they do not change with the years.

use chrono::{DateTime, TimeZone};
use chrono_tz::{OffsetComponents, OffsetName, Tz};
use skep_expr::Zone;

use super::Length;
use super::calendar::standard_offset;
use super::scanner::Scanner;

/// The short and full names of standard time, those of summer time, and zones that go by them.
/// The first zone is the one that the names stand for. Other zones go by them too, if the tz
/// database gives them the same short name and offset.
type Family = ([&'static str; 2], [&'static str; 2], &'static [Tz]);

const NO_SUMMER: [&str; 2] = ["", ""];

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    (["UTC", "Coordinated Universal Time"], NO_SUMMER, &[Tz::UTC]),
    (["GMT", "Greenwich Mean Time"], ["BST", "British Summer Time"], &[Tz::Europe__London]),
    (["EST", "Eastern Standard Time"], ["EDT", "Eastern Daylight Time"], &[Tz::America__New_York]),
    (["CST", "Central Standard Time"], ["CDT", "Central Daylight Time"], &[Tz::America__Chicago]),
    (["MST", "Mountain Standard Time"], ["MDT", "Mountain Daylight Time"], &[Tz::America__Denver]),
    (["PST", "Pacific Standard Time"], ["PDT", "Pacific Daylight Time"], &[Tz::America__Los_Angeles]),
    (["AKST", "Alaska Standard Time"], ["AKDT", "Alaska Daylight Time"], &[Tz::America__Juneau]),
    (["HST", "Hawaii Standard Time"], NO_SUMMER, &[Tz::Pacific__Honolulu]),
    (["AST", "Atlantic Standard Time"], ["ADT", "Atlantic Daylight Time"], &[Tz::America__Halifax]),
    (["BRT", "Brasilia Time"], ["BRST", "Brasilia Summer Time"], &[Tz::America__Sao_Paulo, Tz::Brazil__East]),
    (["ART", "Argentine Time"], ["ARST", "Argentine Summer Time"], &[Tz::America__Argentina__Buenos_Aires]),
    (["COT", "Colombia Time"], NO_SUMMER, &[Tz::America__Bogota]),
    (["PET", "Peru Time"], NO_SUMMER, &[Tz::America__Lima]),
    (["CLT", "Chile Time"], ["CLST", "Chile Summer Time"], &[Tz::America__Santiago]),
    (["WET", "Western European Time"], ["WEST", "Western European Summer Time"], &[Tz::Europe__Lisbon]),
    (["CET", "Central European Time"], ["CEST", "Central European Summer Time"], &[Tz::Europe__Paris]),
    (["EET", "Eastern European Time"], ["EEST", "Eastern European Summer Time"], &[Tz::Europe__Bucharest]),
    (["MSK", "Moscow Standard Time"], ["MSD", "Moscow Daylight Time"], &[Tz::Europe__Moscow]),
    (["IST", "Israel Standard Time"], ["IDT", "Israel Daylight Time"], &[Tz::Asia__Jerusalem]),
    (["WAT", "Western African Time"], NO_SUMMER, &[Tz::Africa__Lagos]),
    (["CAT", "Central African Time"], NO_SUMMER, &[Tz::Africa__Maputo]),
    (["SAST", "South Africa Standard Time"], NO_SUMMER, &[Tz::Africa__Johannesburg]),
    (["EAT", "Eastern African Time"], NO_SUMMER, &[Tz::Africa__Nairobi]),
    (["IRST", "Iran Standard Time"], ["IRDT", "Iran Daylight Time"], &[Tz::Asia__Tehran]),
    (["GST", "Gulf Standard Time"], NO_SUMMER, &[Tz::Asia__Dubai]),
    (["PKT", "Pakistan Time"], NO_SUMMER, &[Tz::Asia__Karachi]),
    (["IST", "India Standard Time"], NO_SUMMER, &[Tz::Asia__Kolkata]),
    (["NPT", "Nepal Time"], NO_SUMMER, &[Tz::Asia__Kathmandu]),
    (["BDT", "Bangladesh Time"], NO_SUMMER, &[Tz::Asia__Dhaka]),
    (["ICT", "Indochina Time"], NO_SUMMER, &[Tz::Asia__Ho_Chi_Minh, Tz::Asia__Saigon, Tz::Asia__Bangkok]),
    (["WIB", "West Indonesia Time"], NO_SUMMER, &[Tz::Asia__Jakarta]),
    (["CST", "China Standard Time"], ["CDT", "China Daylight Time"], &[Tz::Asia__Shanghai]),
    (["HKT", "Hong Kong Time"], NO_SUMMER, &[Tz::Asia__Hong_Kong]),
    (["SGT", "Singapore Time"], NO_SUMMER, &[Tz::Asia__Singapore, Tz::Singapore]),
    (["MYT", "Malaysia Time"], NO_SUMMER, &[Tz::Asia__Kuching, Tz::Asia__Kuala_Lumpur]),
    (["JST", "Japan Standard Time"], NO_SUMMER, &[Tz::Asia__Tokyo]),
    (["KST", "Korea Standard Time"], NO_SUMMER, &[Tz::Asia__Seoul]),
    (["AWST", "Australian Western Standard Time"], NO_SUMMER, &[Tz::Australia__Perth]),
    (["ACST", "Australian Central Standard Time"], ["ACDT", "Australian Central Daylight Time"], &[Tz::Australia__Adelaide]),
    (["AEST", "Australian Eastern Standard Time"], ["AEDT", "Australian Eastern Daylight Time"], &[Tz::Australia__Sydney]),
    (["NZST", "New Zealand Standard Time"], ["NZDT", "New Zealand Daylight Time"], &[Tz::Pacific__Auckland]),
];

fn family_of(zone: Zone) -> Option<&'static Family> {
    let Zone::Named(id) = zone else { return None };
    let today = id.offset_from_utc_datetime(&chrono::Utc::now().naive_utc());
    let alike = |(standard, summer, zones): &&Family| {
        today.abbreviation().is_some_and(|name| name == standard[0] || name == summer[0])
            && standard_offset(Zone::Named(zones[0])) == standard_offset(zone)
    };
    FAMILIES.iter().find(|family| family.2.contains(&id)).or_else(|| FAMILIES.iter().find(alike))
}

/// `None` if the zone goes by its offset.
pub(super) fn name_at(zone: Zone, instant: i64, length: Length) -> Option<String> {
    let Zone::Named(id) = zone else { return None };
    let offset = id.offset_from_utc_datetime(&DateTime::from_timestamp(instant, 0)?.naive_utc());
    let names = family_of(zone).map(|(standard, summer, _)| match offset.dst_offset().is_zero() {
        true => standard,
        false => summer,
    });
    let name = names.map(|names| names[usize::from(length == Length::Full)]);
    name.filter(|name| !name.is_empty()).or(offset.abbreviation()).map(str::to_owned)
}

/// Reads a name, as a zone and as an offset. `preferred` settles one with two meanings.
pub(super) fn read(scanner: &mut Scanner, preferred: Option<Zone>) -> Option<(Zone, i32)> {
    if scanner.eat("GMT") || scanner.eat("UTC") {
        return Some((Zone::Fixed(0), 0));
    }
    preferred.and_then(family_of).into_iter().chain(FAMILIES).find_map(
        |(standard, summer, zones)| {
            let mut is_next = |names: &[&str; 2]| {
                *names != NO_SUMMER && names.iter().rev().any(|name| scanner.eat(name))
            };
            let saving =
                [(summer, 3600), (standard, 0)].into_iter().find(|(names, _)| is_next(names))?.1;
            let zone = Zone::Named(zones[0]);
            Some((zone, standard_offset(zone) + saving))
        },
    )
}
