use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_model::{ErrorKind, Position};

use super::*;
use crate::ast::*;

/// Prints an expression with every operator before its operands.
fn shape(expr: &Expr) -> String {
    let group = |name: &str, parts: Vec<&Expr>| {
        let parts: Vec<_> = parts.into_iter().map(shape).collect();
        format!("{name}({})", parts.join(" "))
    };
    match &expr.kind {
        ExprKind::Name(name) | ExprKind::Literal(Literal::Number(name)) => name.clone(),
        ExprKind::Literal(Literal::String(text)) => format!("{text:?}"),
        ExprKind::Field(base, field) => format!("{}.{field}", shape(base)),
        ExprKind::Subscript(base, index) => group("at", vec![base, index]),
        ExprKind::Binary(left, op, right) => group(&format!("{op:?}"), vec![left, right]),
        ExprKind::And(terms) => group("and", terms.iter().collect()),
        ExprKind::Or(terms) => group("or", terms.iter().collect()),
        ExprKind::Not(inner) => group("not", vec![inner]),
        ExprKind::Negate(inner) => group("neg", vec![inner]),
        ExprKind::IsNull(inner) => group("isnull", vec![inner]),
        ExprKind::Between { value, low, high } => group("between", vec![value, low, high]),
        ExprKind::Like { value, pattern } => group("like", vec![value, pattern]),
        ExprKind::Cast(inner, ty) => group(&ty.to_string(), vec![inner]),
        ExprKind::Interval(inner, unit) => group(&format!("{unit:?}"), vec![inner]),
        ExprKind::Call(call) => group(&call.name, call.args.iter().collect()),
        ExprKind::Subquery(_) => "query".into(),
        ExprKind::InSubquery(value, _) => group("in_query", vec![value]),
        ExprKind::InList(value, items) => {
            group("in", [&**value].into_iter().chain(items).collect())
        }
        other => format!("{other:?}"),
    }
}

fn assert_shapes(quoting: Quoting, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let expr = parse_expr(text, quoting).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(shape(&expr), *expected, "{text}");
    }
}

fn statement(text: &str) -> Statement {
    parse(text, Quoting::Hive).unwrap_or_else(|error| panic!("{text:.80}: {error}")).statement
}

fn query(text: &str) -> Query {
    let Statement::Query(query) = statement(text) else { panic!("{text} is not a query") };
    *query
}

fn failure(text: &str) -> skep_model::Error {
    parse(text, Quoting::Hive).map(drop).expect_err("the statement was accepted")
}

#[test]
fn operators_bind_as_in_hive() {
    assert_shapes(
        Quoting::Hive,
        &[
            ("a or b and not c = d", "or(a and(b not(Eq(c d))))"),
            ("-a ^ b * c + d || e", "Concat(Add(Multiply(BitXor(neg(a) b) c) d) e)"),
            ("a | b & c < d = e", "Eq(Lt(BitOr(a BitAnd(b c)) d) e)"),
            ("a - b - c div d", "Subtract(Subtract(a b) IntegerDivide(c d))"),
            ("not a > 1 is true", "not(istrue(Gt(a 1)))"),
            ("a is null = b is null", "Eq(isnull(a) isnull(b))"),
            ("a not between 1 and 2 and b", "and(not(between(a 1 2)) b)"),
            ("a is distinct from b", "not(NullSafeEq(a b))"),
            ("!a like any ('x', 'y')", r#"not(or(like(a "x") like(a "y")))"#),
            ("a||/* c */b<-1", "Lt(Concat(a b) neg(1))"),
        ],
    );
}

#[test]
fn numbers_and_names_may_look_alike() {
    assert_shapes(
        Quoting::Hive,
        &[
            ("1y + 1e3bd + .5", "Add(Add(1Y 1E3BD) .5)"),
            ("2020_sales.1st + t.1e3", "Add(2020_sales.1st t.1e3)"),
            ("a[0]._c1", "at(a 0)._c1"),
            ("`A``b`.date + user", "Add(a`b.date user)"),
        ],
    );
}

#[test]
fn strings_follow_their_quoting() {
    assert_shapes(
        Quoting::Hive,
        &[
            (r#"'a''b' "c" 'd\'\;'"#, r#""abcd';""#),
            (r"'\001\t\u00e9\uD83D\uDE00\%\d'", r#""\u{1}\té😀\\%d""#),
            ("_UTF-8 0xC3A9", r#""é""#),
        ],
    );
    assert_shapes(
        Quoting::Standard,
        &[
            (r#"'a''b\' || "C" || E'\n'"#, r#"Concat(Concat("a'b\\" c) "\n")"#),
            ("-$1::int8", "neg(bigint(Parameter(0)))"),
            ("a like '1!%' escape '!'", r#"like(a "1\\%")"#),
        ],
    );
    assert_shapes(Quoting::HiveQuotedNames, &[(r#""a""b" = '\t'"#, r#"Eq(a"b "\t")"#)]);
}

#[test]
fn special_forms_become_calls() {
    assert_shapes(
        Quoting::Hive,
        &[
            ("extract(week from d)", "weekofyear(d)"),
            ("floor(t to day)", "floor_day(t)"),
            ("trim(leading 'x' from s)", r#"ltrim(s "x")"#),
            ("substring(s from 1 for 2)", "substring(s 1 2)"),
            ("date(s) + 1 day + interval (n) years", "Add(Add(date(s) Day(1)) Year(n))"),
            ("cast(a as array<array<int>>)", "array<array<int>>(a)"),
        ],
    );
}

#[test]
fn parentheses_hold_queries_or_expressions() {
    assert_shapes(
        Quoting::Hive,
        &[
            ("((select 1) + 2)", "Add(query 2)"),
            ("(((select 1)) union select 2)", "query"),
            ("a in ((select 1))", "in_query(a)"),
            ("(a, b) in ((select 1), 2)", "in(struct(a b) query 2)"),
        ],
    );
    query("select * from ((select 1) a join (b) on true), ((select 1) union (select 2)) c");
}

#[test]
fn closing_clauses_apply_to_a_whole_union() {
    let union = query("select 1 union all select 2 order by 1 limit 3, 4");
    assert!(matches!(union.body, QueryBody::SetOperations(..)));
    assert_eq!(union.order_by.len(), 1);
    assert_eq!([union.offset, union.limit].map(|n| shape(&n.unwrap())), ["3", "4"]);
    assert_eq!(query("select * from t sort by (a, b desc)").sort_by.len(), 2);
    assert_eq!(failure("select 1 limit 1 union select 2").kind, ErrorKind::Syntax);
}

#[test]
fn errors_name_the_place_and_the_cause() {
    for (text, expected) in [
        ("select a,\n  from t", "line 2:3 expected an expression, found 'from'"),
        ("select 'é', (1", "line 1:15 expected ')', found the end of the statement"),
        ("select 'abc", "line 1:8 'abc is malformed or never closed"),
        ("select 1; select 2", "line 1:11 only one statement can be run at a time"),
        ("lock table t shared", "line 1:1 LOCK is not supported"),
        ("create table t (a char(0))", "line 1:24 a CHAR's length must be from 1 to 255, not 0"),
    ] {
        assert_eq!(failure(text).to_string(), expected);
    }
}

#[test]
fn commands_take_raw_text() {
    let set = |key: &str, value: &str| Statement::Set { key: key.into(), value: value.into() };
    assert_eq!(
        statement("-- c\nSET hivevar:A = it's /* = 1 -- why\n;"),
        set("hivevar:A", "it's /* = 1")
    );
    assert_eq!(statement("set a='x;y'"), set("a", "'x;y'"));
    let standard = |text| parse(text, Quoting::Standard).unwrap().statement;
    assert_eq!(standard("SET SESSION a.b TO 'it''s'"), set("a.b", "it's"));
    assert_eq!(standard("SET a=US/Pacific;"), set("a", "US/Pacific"));
    let arguments = ["-ls", "/a/*/b", "c d"].map(String::from).to_vec();
    assert_eq!(statement("dfs -ls /a/*/b 'c d'"), Statement::Dfs(arguments));
}

#[test]
fn delimiters_read_escapes_under_every_quoting() {
    for quoting in [Quoting::Hive, Quoting::Standard] {
        let text = r"create table t (a int) row format delimited fields terminated by '\t'";
        let Statement::Ddl(ddl) = parse(text, quoting).unwrap().statement else { panic!() };
        let Ddl::CreateTable(table) = *ddl else { panic!() };
        assert_eq!(table.format.row.unwrap().properties["field.delim"], "\t");
    }
}

#[test]
fn tables_and_parameters_are_listed() {
    let text = "from a.b insert into c select ? where x in (select ? from D)";
    let parsed = parse(text, Quoting::Hive).unwrap();
    let names: Vec<_> = parsed.tables.iter().map(|name| name.resolve("z").to_string()).collect();
    assert_eq!(names, ["a.b", "z.c", "z.d"]);
    assert_eq!(parsed.parameter_count, 2);
}

#[test]
fn scripts_split_at_bare_semicolons() {
    let script = "\u{feff}-- it's; a comment\r\nselect ';', `;` /* ; */;;\r\n\
                  dfs -ls /a/*;set a=it's; -- done\nselect\n1 -- no end;";
    let found: Vec<_> =
        split(script, Quoting::Hive).iter().map(|s| (s.text, s.line, s.terminated)).collect();
    assert_eq!(
        found,
        [
            ("select ';', `;`", 2, true),
            ("dfs -ls /a/*", 3, true),
            ("set a=it's", 3, true),
            ("select\n1", 4, false)
        ]
    );
    assert_eq!(split("-- a\rselect 1;\rselect 2;", Quoting::Hive).len(), 2);
    assert!(is_complete("select 1; -- done", Quoting::Hive));
    assert!(!is_complete(r"select '\';", Quoting::Hive));
    assert!(is_complete(r"select '\';", Quoting::Standard));
}

#[test]
fn long_chains_are_flat() {
    let repeat = |item: &str, separator: &str, count| vec![item; count].join(separator);
    let ands = parse_expr(&repeat("a = 1", " and ", 5000), Quoting::Hive).unwrap();
    assert!(matches!(ands.kind, ExprKind::And(terms) if terms.len() == 5000));
    let list = parse_expr(&format!("a in ({})", repeat("1e+5", ",", 100_000)), Quoting::Hive);
    let ExprKind::InList(_, items) = list.unwrap().kind else { panic!() };
    assert!(items.len() == 100_000 && items.iter().all(|item| shape(item) == "1E+5"));
    let unions = query(&repeat("select 1", " union all ", 2000));
    assert!(matches!(unions.body, QueryBody::SetOperations(_, rest) if rest.len() == 1999));
}

#[test]
fn deep_trees_are_refused() {
    let nest = |open: &str, core: &str, close: &str, count: usize| {
        format!("select {}{core}{}", open.repeat(count), close.repeat(count))
    };
    for (open, core, close, allowed) in [
        ("(", "1", ")", 900),
        ("not ", "a", "", 900),
        ("", "1", "+1", 900),
        ("", "a", ".b", 900),
        ("f(", "1", ")", 900),
        ("case when a then ", "1", " end", 900),
        ("(select ", "1", ")", 190),
        ("* from (select ", "1", ") t", 240),
        ("(", "1", &format!("{})", "+1".repeat(30)), 30),
    ] {
        let tree = statement(&nest(open, core, close, allowed));
        assert!(tree.clone() == tree);
        assert_eq!(
            failure(&nest(open, core, close, allowed * 12)).kind,
            ErrorKind::Limit,
            "{open}"
        );
    }
    assert_eq!(
        failure(&nest("(", "a", " like any (b, c, d, e, f, g))", 40)).kind,
        ErrorKind::Limit
    );
    assert_eq!(failure(&" ".repeat(MAX_STATEMENT_BYTES + 1)).kind, ErrorKind::Limit);
}

const VOCABULARY: &str = "select from where ( ( ) ) , . * a b 1 1.5 'x' \"y\" `z` ' ` -- /* */ ; \
    and not in is null like any between case when then end cast as int array < > join on lateral \
    view union all order by limit over rows interval day - ! ? $1 $$ :: [ ] \\ é \n \r create table \
    alter drop partition = insert into values set show describe explain with transform using _utf8 0x";

fn any_quoting() -> impl Strategy<Value = Quoting> {
    prop::sample::select(&[Quoting::Hive, Quoting::HiveQuotedNames, Quoting::Standard][..])
}

fn word_soup() -> impl Strategy<Value = String> {
    let word = prop::sample::select(VOCABULARY.split(' ').collect::<Vec<_>>());
    let spaced = (word, prop::bool::weighted(0.8))
        .prop_map(|(word, spaced)| format!("{word}{}", if spaced { " " } else { "" }));
    prop::collection::vec(spaced, 0..12).prop_map(|words| words.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_parses_or_fails_at_a_place(soup in word_soup(), quoting in any_quoting()) {
        for start in ["", "select ", "select 1 from ", "alter table t ", "create table t ", "set "] {
            let text = format!("{start}{soup}");
            if let Err(error) = parse(&text, quoting) {
                prop_assert!(error.position.is_some(), "{error}");
            }
            prop_assert!(split(&text, quoting).iter().all(|part| !part.text.is_empty()));
        }
    }

    #[test]
    fn tokens_do_not_depend_on_where_windows_end(
        soup in word_soup(),
        padding in 480..512usize,
        quoting in any_quoting(),
    ) {
        let tokens = |text: &str| -> Vec<_> {
            lexer::Lexer::new(text, quoting).map(|token| (token.kind, token.text.to_owned())).collect()
        };
        prop_assert_eq!(tokens(&format!("{}{soup}", " ".repeat(padding))), tokens(&soup));
    }

    #[test]
    fn quoted_text_reads_back(chars in prop::collection::vec(any::<char>(), 1..20)) {
        let text: String = chars.into_iter().collect();
        let position = Position { line: 1, column: 1 };
        let read = |sql: String| parse_expr(&sql, Quoting::Hive);
        let string = ExprKind::Literal(Literal::String(text.clone()));
        prop_assert_eq!(read(quote_string(&text)), Ok(Expr { kind: string, position }));
        let name = ExprKind::Name(text.to_lowercase());
        prop_assert_eq!(read(quote_name(&text)), Ok(Expr { kind: name, position }));
    }
}
