//! Checks the calls in `cases/`, and laws that hold between functions.
//!
//! A case is a line `call => answer`. It is run with constants and with columns. A heading such as
//! `[2 4 key=value]` gives the versions of Hive and the settings for the cases after it.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::take;
use datafusion::logical_expr::ident;
use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use skep_expr::Typed;
use skep_model::{ErrorKind, HiveType, HiveVersion, QueryContext};

use crate::testing::{evaluate, printed, quoted, seeded};

fn contexts(heading: &str) -> Vec<QueryContext> {
    let settings = heading.split(' ').filter_map(|word| word.split_once('='));
    let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let mut ctx = QueryContext { settings: Arc::new(settings), ..QueryContext::default() };
    ctx.time_zone = ctx.setting("hive.local.time.zone").unwrap_or("UTC").into();
    let versions = [("2", HiveVersion::V2), ("3", HiveVersion::V3), ("4", HiveVersion::V4)];
    let named =
        versions.into_iter().filter(|(name, _)| heading.split(' ').any(|word| word == *name));
    named.map(|(_, version)| QueryContext { version, ..ctx.clone() }).collect()
}

/// `None` if the call cannot take so many columns.
fn answer(call: &str, columns: usize, ctx: &QueryContext) -> Option<String> {
    let rows = match evaluate(call, columns, ctx) {
        Ok(rows) => rows,
        Err(error) if columns > 0 && error.message.contains("must be a constant") => return None,
        Err(error) if error.kind == ErrorKind::Internal => return Some(error.to_string()),
        Err(_) => return Some("error".into()),
    };
    assert_eq!(rows[0], rows[2], "{call}");
    let text = rows[0].replace('\n', "\\n").replace('\t', "\\t");
    Some(if text.is_empty() || text.trim() != text { format!("'{text}'") } else { text })
}

fn check(cases: &str) {
    let (mut sessions, mut failures) = (Vec::new(), Vec::new());
    for line in cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            sessions = contexts(heading.trim_end_matches(']'));
            continue;
        }
        let (call, expected) = line.split_once(" => ").expect(line);
        assert!(!sessions.is_empty());
        for ctx in &sessions {
            let tries = if expected == "error" { &[0][..] } else { &[0, 1, usize::MAX] };
            let mut answers =
                tries.iter().filter_map(|&columns| Some((columns, answer(call, columns, ctx)?)));
            if let Some((columns, found)) = answers.find(|(_, found)| found != expected) {
                failures.push(format!(
                    "{line}\n    {:?} with {columns} columns gave {found}",
                    ctx.version
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn text() {
    check(include_str!("../../cases/text.txt"));
}

#[test]
fn numbers() {
    check(include_str!("../../cases/numbers.txt"));
}

#[test]
fn dates() {
    check(include_str!("../../cases/dates.txt"));
}

#[test]
fn collections() {
    check(include_str!("../../cases/collections.txt"));
}

#[test]
fn calls_past_a_limit_are_refused() {
    let deep_xml = "<a>".repeat(100_000) + &"</a>".repeat(100_000);
    for call in [
        "repeat('abc', 2000000000)",
        "space(2000000000)",
        "lpad('a', 2000000000, 'b')",
        "replace(space(100000), ' ', space(100000))",
        "regexp_replace(space(100000), '', space(100000))",
        "concat_ws(space(1000000), split(space(1000), ' '))",
        "levenshtein(space(100000), space(100000))",
        "regexp_replace(repeat('a', 100), '(a+)+\\\\1b', '')",
        "xpath_string('<a/>', concat(repeat('(', 100), '1', repeat(')', 100)))",
        &format!("xpath_string('{deep_xml}', 'a')"),
    ] {
        let error = evaluate(call, 0, &QueryContext::default()).map(|_| ()).expect_err(call);
        assert_eq!(error.kind, ErrorKind::Limit, "{error}");
    }
}

#[test]
fn errors_name_the_function_and_the_fault() {
    for (call, message) in [
        ("substr('a')", "substr takes 2 to 3 arguments, not 1: substr(text, start[, length])"),
        ("date_add('2024-01-01', 'x')", "date_add: argument 2 must be an int, not string"),
        ("reflect('a.B', 'c', 1)", "reflect: Java method a.B.c(int) is not built in"),
    ] {
        assert_eq!(evaluate(call, 0, &QueryContext::default()).unwrap_err().message, message);
    }
}

#[test]
fn each_row_has_its_own_random_value() {
    let rows = |call| evaluate(call, 0, &QueryContext::default()).unwrap();
    for call in ["rand()", "uuid()", "surrogate_key()"] {
        let rows = rows(call);
        assert!(rows[0] != rows[1] && rows[1] != rows[2], "{call}: {rows:?}");
    }
    assert_eq!(
        rows("rand(3)"),
        ["0.731057369148862", "0.07099203475193139", "0.06712000939049956"]
    );
}

fn first_row(call: String, ctx: &QueryContext) -> String {
    evaluate(&call, 1, ctx).expect(&call).swap_remove(0)
}

const TEXT: &str = "[a-c ,%+é数😀]{0,30}";

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

    #[test]
    fn substr_counts_characters(text in TEXT, start in 1..30usize, length in 0..30usize) {
        let call = format!("substr({}, {start}, {length})", quoted(&text));
        let expected: String = text.chars().skip(start - 1).take(length).collect();
        prop_assert_eq!(first_row(call, &QueryContext::default()), expected);
    }

    #[test]
    fn inverse_functions_give_the_text_back(text in TEXT) {
        for call in [
            "concat_ws(',', split(@, ','))",
            "concat_ws('', split(@, '(?=[ab数])'))",
            "reverse(reverse(@))",
            "unhex(hex(@))",
            "decode(unbase64(base64(encode(@, 'UTF-16'))), 'UTF-16')",
            "aes_decrypt(aes_encrypt(@, space(24)), space(24))",
            "reflect2(reflect2(@, 'concat', ''), 'substring', 0)",
            "reflect('java.net.URLDecoder', 'decode', reflect('java.net.URLEncoder', 'encode', @))",
        ] {
            let rows = evaluate(&call.replace('@', &quoted(&text)), 0, &QueryContext::default());
            prop_assert_eq!(&rows.unwrap()[0], &text, "{}", call);
        }
    }

    #[test]
    fn a_printed_instant_is_read_back(seconds in -30_000_000_000..200_000_000_000i64) {
        for ctx in contexts("2 4") {
            for pattern in ["yyyyMMddHHmmss", "EEE, d MMM yyyy h:m:s a Z", "yyyy-DDD kk:mm:ss", "YYYY-ww-E H:m:s"] {
                let call = format!("unix_timestamp(from_unixtime({seconds}, '{pattern}'), '{pattern}')");
                prop_assert_eq!(first_row(call, &ctx), seconds.to_string(), "{}", pattern);
            }
        }
    }

    #[test]
    fn no_pattern_or_text_causes_a_panic(
        pattern in "[yYuMdDEeaHhkmsSzZXwWFQ'\\[\\]%$#0.,;\\\\<(é1-]{0,7}",
        text in "[0-9 :+-]{0,24}|[0-9aé.$\\\\%{}\\[\\]\"-]{0,8}",
    ) {
        let (pattern, text) = (quoted(&pattern), quoted(&text));
        for call in [
            format!("unix_timestamp({text}, {pattern})"),
            format!("from_unixtime(-99999999999, {pattern})"),
            format!("cast_format({text}, {pattern}, current_date())"),
            format!("format_number(-0.00125, {pattern})"),
            format!("printf({pattern}, 1, 2.5, {text})"),
            format!("regexp_replace('aé', '(a)|', {text})"),
            format!("get_json_object({text}, concat('$', {pattern}))"),
            format!("reflect('java.net.URLDecoder', 'decode', {text})"),
            format!("reflect('org.apache.commons.lang.StringEscapeUtils', 'unescapeJava', {text})"),
            format!("xpath_string('<a/>', {text})"),
        ] {
            for ctx in contexts("2 4") {
                let kind = evaluate(&call, 0, &ctx).err().map(|error| error.kind);
                prop_assert_ne!(kind, Some(ErrorKind::Internal), "{}", &call);
            }
        }
    }
}

/// Runs `SELECT call` over texts, in one batch and row by row, which takes no shortcut.
fn in_batch_and_by_row(name: &str, constants: &[&str], texts: &StringViewArray) -> [String; 2] {
    let ctx = QueryContext::default();
    let column = Typed::new(ident("c"), HiveType::String);
    let args: Vec<_> =
        [column].into_iter().chain(constants.iter().copied().map(Typed::string)).collect();
    let call = crate::lookup(name).unwrap().bind(args, &ctx).unwrap();
    let run = |texts: StringViewArray| {
        let batch = RecordBatch::try_from_iter_with_nullable([("c", Arc::new(texts) as _, true)]);
        printed(&call, &batch.unwrap(), &ctx).unwrap().join("|")
    };
    let rows = (0..texts.len()).map(|row| run(texts.slice(row, 1).gc()));
    [run(texts.clone()), rows.collect::<Vec<_>>().join("|")]
}

#[test]
fn shortcuts_for_a_batch_change_no_answer() {
    let mut random = StdRng::seed_from_u64(7);
    for (letters, distinct) in [("abAB ", 20), ("abAB ", 1100), ("abABé", 20)] {
        let letters: Vec<_> = letters.chars().collect();
        let mut text = |_| {
            let length = random.random_range(0..30);
            let text: String = (0..length).map(|_| letters[random.random_range(0..5)]).collect();
            (length != 3).then_some(text)
        };
        let values: StringViewArray = (0..distinct).map(&mut text).collect();
        let places = UInt32Array::from_iter_values((0..1100).map(|row| row % distinct));
        let texts = take(&values, &places, None).unwrap();
        for (name, constants) in [
            ("upper", vec![]),
            ("concat", vec!["-"]),
            ("concat_ws", vec!["a", "a long enough text"]),
            ("nvl", vec!["a long enough text"]),
            ("regexp_replace", vec!["a+", "x"]),
            ("like", vec!["%abA%"]),
            ("like", vec!["a%bB%a%"]),
        ] {
            let [batch, by_row] = in_batch_and_by_row(name, &constants, texts.as_string_view());
            assert!(batch == by_row, "{name}{constants:?} of {distinct} values");
        }
    }
}
