//! The expected values are the worked examples of Oozie's coordinator specification.

use futures::executor::block_on;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Folder, load};
use crate::schedule::Series;
use crate::time::{self, Unit, Zone};
use crate::{Coordinator, Cron, Definition, JobKind, Occurrence, Readiness};

const LA: &str = "America/Los_Angeles";

fn coordinator(frequency: &str, start: &str, zone: &str, parts: &str, value: &str) -> Coordinator {
    let text = format!(
        r#"<coordinator-app name="c" frequency="{frequency}" start="{start}" end="2030-01-01T00:00Z" timezone="{zone}">
        {parts}<action><workflow><app-path>/w</app-path><configuration>
        <property><name>v</name><value>{value}</value></property></configuration></workflow></action></coordinator-app>"#
    );
    match load(JobKind::Coordinator, &[("/app/coordinator.xml", &text)], &[]).unwrap().definition {
        Definition::Coordinator(coordinator) => *coordinator,
        other => panic!("{other:?}"),
    }
}

fn nominal_times(frequency: &str, start: &str, zone: &str, count: usize) -> Vec<i64> {
    let schedule = coordinator(frequency, start, zone, "", "").schedule;
    let ticks = std::iter::successors(schedule.after(None), |tick| schedule.after(Some(*tick)));
    ticks.take(count).map(|tick| tick.nominal).collect()
}

fn at(nominal: &str) -> Occurrence {
    let nominal = time::parse(nominal).unwrap();
    Occurrence { id: "id".into(), nominal, actual: nominal }
}

/// A coordinator whose input `in` is of a dataset with URIs such as `01-31T08`.
fn reading(
    frequency: &str,
    initial: &str,
    zone: &str,
    instances: &str,
    value: &str,
) -> Coordinator {
    let parts = format!(
        r#"<datasets><dataset name="d" frequency="${{coord:{frequency}}}" initial-instance="{initial}" timezone="{zone}">
        <uri-template>${{MONTH}}-${{DAY}}T${{HOUR}}</uri-template><done-flag/></dataset></datasets>
        <input-events><data-in name="in" dataset="d">{instances}</data-in></input-events>"#
    );
    coordinator("60", initial, zone, &parts, value)
}

fn one(call: &str) -> String {
    format!("<instance>${{coord:{call}}}</instance>")
}

fn range(start: &str, end: &str) -> String {
    format!(
        "<start-instance>${{coord:{start}}}</start-instance><end-instance>${{coord:{end}}}</end-instance>"
    )
}

fn inputs(coordinator: &Coordinator, nominal: &str) -> Vec<String> {
    coordinator.planned_inputs(&at(nominal)).unwrap().remove("in").unwrap()
}

#[test]
fn periods_have_their_minutes_and_first_occurrences() {
    for (start, zone, function, minutes, first) in [
        ("2009-01-01T08:00Z", LA, "days(2)", 2880, "2009-01-01T08:00Z"),
        ("2009-03-08T08:00Z", "UTC", "days(1)", 1440, "2009-03-08T08:00Z"),
        ("2009-03-08T08:00Z", "Europe/London", "days(1)", 1440, "2009-03-08T08:00Z"),
        ("2009-03-08T08:00Z", LA, "days(1)", 1380, "2009-03-08T08:00Z"),
        ("2009-03-08T08:00Z", LA, "days(2)", 2820, "2009-03-08T08:00Z"),
        ("2009-11-01T07:00Z", LA, "days(1)", 1500, "2009-11-01T07:00Z"),
        ("2009-01-01T08:00Z", "UTC", "endOfDays(1)", 1440, "2009-01-02T00:00Z"),
        ("2009-01-01T08:01Z", LA, "endOfDays(1)", 1440, "2009-01-02T08:00Z"),
        ("2009-03-07T09:00Z", LA, "endOfDays(1)", 1380, "2009-03-08T08:00Z"),
        ("2009-03-09T07:00Z", LA, "endOfDays(1)", 1440, "2009-03-10T07:00Z"),
        ("2009-01-01T08:00Z", LA, "months(2)", 84960, "2009-01-01T08:00Z"),
        ("2009-03-08T08:00Z", "UTC", "months(1)", 44640, "2009-03-08T08:00Z"),
        ("2009-03-08T08:00Z", "Europe/London", "months(1)", 44580, "2009-03-08T08:00Z"),
        ("2009-03-08T08:00Z", LA, "months(2)", 87780, "2009-03-08T08:00Z"),
        ("2009-01-31T08:00Z", "UTC", "endOfMonths(1)", 40320, "2009-02-01T00:00Z"),
        ("2009-01-01T08:00Z", LA, "endOfMonths(1)", 40320, "2009-02-01T08:00Z"),
        ("2009-02-01T08:00Z", LA, "endOfMonths(1)", 44580, "2009-03-01T08:00Z"),
        ("2017-01-04T00:00Z", "UTC", "endOfWeeks(1)", 10080, "2017-01-08T00:00Z"),
        ("2017-01-06T08:00Z", LA, "endOfWeeks(1)", 10080, "2017-01-08T08:00Z"),
    ] {
        let times = nominal_times(&format!("${{coord:{function}}}"), start, zone, 2);
        let found = (time::print(times[0], 0), (times[1] - times[0]) / 60);
        assert_eq!(found, (first.into(), minutes), "{function} from {start} in {zone}");
    }
}

#[test]
fn local_times_hold_across_daylight_saving_and_month_ends() {
    for (frequencies, start, expected) in [
        (
            &["${coord:days(1)}", "10 23 * * *"][..],
            "2016-03-11T23:10Z",
            "03-11 15:10,03-12 15:10,03-13 15:10,03-14 15:10",
        ),
        (
            &["${coord:days(1)}", "10 22 * * *"],
            "2016-11-05T22:10Z",
            "11-05 15:10,11-06 15:10,11-07 15:10",
        ),
        (
            &["${coord:hours(24)}", "1440"],
            "2016-03-11T23:10Z",
            "03-11 15:10,03-12 15:10,03-13 16:10,03-14 16:10",
        ),
        (
            &["${coord:months(1)}", "10 23 1 1-12 *"],
            "2016-03-01T23:10Z",
            "03-01 15:10,04-01 15:10,05-01 15:10",
        ),
        (
            &["${coord:months(3)}", "10 13 1 */3 *"],
            "2016-01-01T13:10Z",
            "01-01 05:10,04-01 05:10,07-01 05:10,10-01 05:10,01-01 05:10",
        ),
        (&["${coord:days(20)}"], "2016-03-12T13:10Z", "03-12 05:10,04-01 05:10,04-21 05:10"),
        (&["10 13 */20 * *"], "2016-03-01T13:10Z", "03-01 05:10,03-21 05:10,04-01 05:10"),
        (
            &["${coord:months(1)}", "0 20 L * *"],
            "2016-01-31T20:00Z",
            "01-31 12:00,02-29 12:00,03-31 12:00,04-30 12:00",
        ),
        (
            &["${coord:hours(1)}", "0 * * * *"],
            "2016-11-06T07:00Z",
            "11-06 00:00,11-06 01:00,11-06 01:00,11-06 02:00",
        ),
        // What Java's calendar makes of a time that is skipped.
        (&["${coord:days(1)}"], "2016-03-12T10:30Z", "03-12 02:30,03-13 01:30,03-14 02:30"),
        (&["${coord:months(1)}"], "2016-02-13T10:30Z", "02-13 02:30,03-13 03:30,04-13 02:30"),
    ] {
        for frequency in frequencies {
            let local =
                |t| time::local(t, time::zone(LA).unwrap()).format("%m-%d %H:%M").to_string();
            let times = nominal_times(frequency, start, LA, expected.split(',').count());
            assert_eq!(
                times.into_iter().map(local).collect::<Vec<_>>().join(","),
                expected,
                "{frequency}"
            );
        }
    }
}

#[test]
fn cron_has_quartzs_days() {
    // 1 June 2024 is a Saturday.
    for (expression, expected) in [
        ("0/20 9 * * *", "06-01T09:00 06-01T09:20 06-01T09:40 06-02T09:00"),
        ("0 0 ? * 2-3", "06-03T00:00 06-04T00:00 06-10T00:00"),
        ("0 0 * * sat-Sun", "06-01T00:00 06-02T00:00 06-08T00:00"),
        ("0 0 1W * *", "06-03T00:00 07-01T00:00"),
        ("0 0 15W * *", "06-14T00:00 07-15T00:00"),
        ("0 0 LW * *", "06-28T00:00 07-31T00:00"),
        ("0 0 L-3 * *", "06-27T00:00 07-28T00:00"),
        ("0 0 * * 6L", "06-28T00:00 07-26T00:00"),
        ("0 0 * JUL,AUG 6#3", "07-19T00:00 08-16T00:00"),
        ("0 0 4 * MON", "06-03T00:00 06-04T00:00 06-10T00:00"),
    ] {
        let times =
            nominal_times(expression, "2024-06-01T00:00Z", "UTC", expected.split(' ').count());
        let printed: Vec<_> = times.iter().map(|t| time::print(*t, 0)[5..16].to_owned()).collect();
        assert_eq!(printed.join(" "), expected, "{expression}");
    }
    let in_seoul = nominal_times("30 08 * * Mon", "2017-07-10T01:00+0900", "GMT+09:00", 1);
    assert_eq!(time::print(in_seoul[0], 0), "2017-07-09T23:30Z");
    for wrong in ["0 10 30 2 *", "60 * * * *", "* * * *", "0 0 * * 0", "*/0 * * * *"] {
        assert!(Cron::of_minutes(wrong).is_err(), "{wrong}");
    }
    let once = Cron::of_seconds("5 0 0 1 1 ? 2021").unwrap();
    assert_eq!(once.after(0, Zone::Fixed(0)), Some(1_609_459_205));
    assert_eq!(once.after(1_609_459_205, Zone::Fixed(0)), None);
}

#[test]
fn current_and_offset_name_instances() {
    for (call, daily, weekly) in [
        ("current(0)", "05-30T00", "05-28T00"),
        ("current(1)", "05-31T00", "06-04T00"),
        ("current(-3)", "05-27T00", "05-07T00"),
        ("offset(0, 'YEAR')", "05-30T00", "05-28T00"),
        ("offset(24, 'HOUR')", "05-31T00", "05-28T00"),
        ("offset(-1440, 'MINUTE')", "05-29T00", "05-21T00"),
        ("offset(8, 'DAY')", "06-07T00", "06-04T00"),
        ("offset(10, 'MINUTE')", "05-30T00", "05-28T00"),
    ] {
        let found = |frequency, initial| {
            inputs(&reading(frequency, initial, "UTC", &one(call), ""), "2009-05-29T24:00Z")
        };
        assert_eq!(found("days(1)", "2009-01-01T24:00Z"), [daily], "{call}");
        assert_eq!(found("days(7)", "2009-01-07T24:00Z"), [weekly], "{call}");
    }
}

#[test]
fn ranges_follow_the_length_of_the_day_and_the_month() {
    let day = range("current(-coord:hoursInDay(-1))", "current(-1)");
    let hourly = reading("hours(1)", "2009-01-01T08:00Z", LA, &day, "");
    for (nominal, hours) in
        [("2009-03-08T08:00Z", 24), ("2009-03-09T07:00Z", 23), ("2009-11-02T08:00Z", 25)]
    {
        assert_eq!(inputs(&hourly, nominal).len(), hours, "{nominal}");
    }
    assert_eq!(inputs(&hourly, "2009-01-01T10:00Z"), ["01-01T09", "01-01T08"]);

    let daily = |instances: String, nominal| {
        inputs(&reading("days(1)", "2008-01-01T00:00Z", "UTC", &instances, ""), nominal)
    };
    let month = || range("current(0)", "current(coord:daysInMonth(0) - 1)");
    assert_eq!(daily(month(), "2008-02-01T00:00Z").len(), 29);
    assert_eq!(daily(month(), "2009-02-01T00:00Z").len(), 28);
    assert_eq!(
        daily(range("endOfMonths(-1)", "current(0)"), "2009-02-02T00:00Z"),
        ["02-02T00", "02-01T00"]
    );
    assert_eq!(
        daily(range("offset(-36, 'HOUR')", "offset(12, 'HOUR')"), "2009-02-02T00:00Z"),
        ["02-02T00", "02-01T00"]
    );
}

#[test]
fn latest_and_future_skip_what_is_missing() {
    let files = Folder(&[("01-01T00", ""), ("01-03T00", ""), ("01-05T00", ""), ("01-08T00", "")]);
    let found = |instances: String| {
        let coordinator = reading("days(1)", "2009-01-01T00:00Z", "UTC", &instances, "");
        match block_on(coordinator.readiness(&at("2009-01-04T00:00Z"), &files)).unwrap() {
            Readiness::Ready(uris) => uris["in"].join(","),
            other => format!("{other:?}"),
        }
    };
    assert_eq!(found(one("latest(-1)")), "01-01T00");
    assert_eq!(found(range("latest(-1)", "latest(0)")), "01-03T00,01-01T00");
    assert_eq!(found(one("latest(-2)")), r#"TooFew("in")"#);
    assert_eq!(found(range("future(0, 9)", "future(1, 9)")), "01-05T00,01-08T00");
    assert_eq!(found(one("future(1, 3)")), r#"TooFew("in")"#);
    assert_eq!(found(range("current(-3)", "current(-1)")), r#"Missing("01-02T00")"#);
}

#[test]
fn an_action_gets_its_times_and_partitions() {
    let parts = r#"<datasets><dataset name="d" frequency="${coord:days(1)}" initial-instance="2012-01-01T00:00Z" timezone="UTC">
        <uri-template>hcat://h:9083/db/t/m=${"$"}{MONTH + 0};d=${DAY}</uri-template></dataset></datasets>
        <input-events><data-in name="in" dataset="d"><instance>${coord:current(0)}</instance><instance>${coord:current(-1)}</instance></data-in></input-events>
        <output-events><data-out name="out" dataset="${trim('d')}"><instance>${coord:current(1)}</instance></data-out></output-events>"#;
    for (call, expected) in [
        ("dateOffset(coord:nominalTime(), -2, 'MONTH')", "2012-04-13T00:00Z"),
        ("dateTzOffset(coord:nominalTime(), 'America/Los_Angeles')", "2012-06-12T17:00Z"),
        ("dateTzOffset('2012-12-13T00:00Z', 'America/Los_Angeles')", "2012-12-12T16:00Z"),
        ("formatTime(coord:nominalTime(), 'y/M/dd EEE')", "2012/6/13 Wed"),
        ("epochTime('2009-01-01T00:00Z', 'true')", "1230768000000"),
        ("dataInPartitionFilter('in', 'hive')", "(m='6' AND d='13') OR (m='6' AND d='12')"),
        ("dataInPartitionMin('in', 'd')", "12"),
        ("dataOutPartitions('out')", "'m=6,d=14'"),
        ("tableOut('out')", "t"),
    ] {
        let coordinator =
            coordinator("60", "2012-01-01T00:00Z", "UTC", parts, &format!("${{coord:{call}}}"));
        let occurrence = at("2012-06-13T00:00Z");
        let inputs = coordinator.planned_inputs(&occurrence).unwrap();
        assert_eq!(coordinator.workflow_properties(&occurrence, &inputs).unwrap()["v"], expected);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_time_lies_between_two_instances(
        start in 0..2_000_000_000i64, time in 0..30_000_000_000i64, count in 1..40i64, from_end: bool,
        unit in prop::sample::select(&[Unit::Minute, Unit::Day, Unit::Week, Unit::Month]),
        zone in prop::sample::select(&[LA, "Australia/Lord_Howe", "America/Sao_Paulo", "UTC"]),
    ) {
        let series = Series::new(start, count, unit, from_end, time::zone(zone).unwrap());
        let index = series.floor(time);
        prop_assert!(series.at(index) <= time && time < series.at(index + 1));
    }
}
