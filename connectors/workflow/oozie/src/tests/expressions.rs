use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use skep_model::ErrorKind;

use super::properties as pairs;
use crate::el::{self, Variables};
use crate::properties;

fn expand(text: &str) -> skep_model::Result<String> {
    let given =
        pairs(&[("n", "07"), ("x", "2.5"), ("yes", "TRUE"), ("blank", ""), ("a.b", "dotted")]);
    el::expand(text, &Variables(&given))
}

#[test]
fn expressions_follow_jsp() {
    for (text, expected) in [
        ("a ${n} b${n + 0}", "a 07 b7"),
        ("${1 + 2 * 3 - -1} ${(1 + 2) * 3} ${10 - 3 - 2}", "8 9 5"),
        ("${6 / 2} ${7 div 2} ${7 mod 4} ${x * 2} ${1e3}", "3.0 3.5 3 5.0 1000.0"),
        ("${n eq 7} ${n == '7'} ${'10' lt '9'} ${n le 7.0}", "true false true true"),
        (
            "${yes and not blank} ${empty blank} ${blank eq null} ${null == null}",
            "true true false true",
        ),
        ("${yes ? n:x} ${n > 7 ? 'a' : n < 7 ? 'b' : 'c'}", "07 c"),
        ("${true || missing} ${10 * GB} ${2 * HOURS}", "true 10737418240 120"),
        (r#"${"$"}{n} \${n} $n ${'}'} ${'it\'s'} ${a.b}"#, "${n} ${n} $n } it's dotted"),
        ("${firstNotNull(null, n)} ${concat(n, null)} ${trim(' a ')}", "07 07 a"),
        (
            r"${replaceAll('a-12', '(\\d)(?=\\d)', '<$1>')} ${urlEncode('a b/é')}",
            "a-<1>2 a+b%2F%C3%A9",
        ),
        ("${appendAll('/a,/b', '/x', ',')}", "/a/x,/b/x"),
    ] {
        assert_eq!(expand(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("${missing}", "variable missing is not defined"),
        ("${n +}", "in ${n +}: expected a value, found '}'"),
        ("${n", "expected '}', found the end"),
        ("${concat(n)}", "concat takes 2 arguments, not 1"),
        ("${yes + 1}", "'TRUE' is not a number"),
        ("${1 mod 0}", "1 mod 0 has no value"),
    ] {
        let message = expand(text).unwrap_err().message;
        assert!(message.contains(expected), "{text}: {message}");
    }
    for deep in ["(", "-", "1+", "trim(", "n[", "n?1:"] {
        assert_eq!(
            expand(&format!("${{{}", deep.repeat(100_000))).unwrap_err().kind,
            ErrorKind::Limit
        );
    }
}

#[test]
fn properties_files_are_read_as_java_reads_them() {
    let text = "\u{feff}# note\r\n a = 1\r\nb:2\r\nc 3\r\nd\r\n\r\ne\\ f=x\\\r\n   y\\u00e9\\t\r\n!note\r\na=${b}${c}${z}";
    let read = properties::read(text.as_bytes(), "job.properties").unwrap();
    let expected = [("a", "${b}${c}${z}"), ("b", "2"), ("c", "3"), ("d", ""), ("e f", "xyé\t")];
    assert_eq!(read, pairs(&expected));
    assert_eq!(properties::expand(&read).unwrap()["a"], "23${z}");
    assert_eq!(properties::read(b"a=\xe9", "job.properties").unwrap()["a"], "é");
    assert_eq!(properties::read(b"a=1\nb=\\u12", "f").unwrap_err().place.line, 2);

    for runaway in ["x${a}", "${a}${a}${a}${a}${a}${a}${a}${a}"] {
        assert_eq!(
            properties::expand(&pairs(&[("a", runaway)])).unwrap_err().kind,
            ErrorKind::Limit
        );
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn printed_properties_read_back(map in prop::collection::btree_map("(?s).{0,6}", "(?s)[ =\\\\\\n#]?.{0,6}", 0..4)) {
        prop_assert_eq!(properties::parse(&properties::print(&map), "f").unwrap(), map);
    }

    #[test]
    fn no_expression_panics(text in r#"(\$\{|[-+*/%()\[\]?:.,'"\\}é ]|n|1|9999999999|e|trim|not|<){0,12}"#) {
        let outcome = expand(&format!("${{{text}}}"));
        prop_assert!(outcome.is_ok() || outcome.is_err_and(|e| e.kind != ErrorKind::Internal));
    }
}
