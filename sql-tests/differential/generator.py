"""Seeded, well-typed HiveQL expressions over one small table of awkward values."""

import random
import re
from collections.abc import Callable, Iterator

NULL = "\\N"

INTEGERS = ["tinyint", "smallint", "int", "bigint"]
DECIMALS = ["decimal(5,2)", "decimal(10,0)", "decimal(18,4)", "decimal(30,10)", "decimal(38,18)"]
FLOATS = ["float", "double"]
TEXTS = ["string", "varchar(5)", "char(6)"]
TIMES = ["date", "timestamp"]

# The name of each column, its family, its type, and the values that its rows are drawn from.
COLUMNS = [
    ("ti", "integer", "tinyint", "0|1|-1|7|127|-128|100"),
    ("si", "integer", "smallint", "0|2|-3|255|32767|-32768|1000"),
    ("i", "integer", "int", "0|1|-7|10|65536|2147483647|-2147483648|20200229"),
    ("bi", "integer", "bigint", "0|3|-1|4294967296|9223372036854775807|1582934400123|-99999"),
    ("f", "float", "float", "0.0|1.1|-2.5|3.0E10|0.001|16777217|1.0E-5|123.456"),
    ("d", "float", "double", "0.0|0.1|-1.5|2.5|1.0E7|1.2345E-4|3.0E9|123456.789|-0.5"),
    ("d5", "decimal", "decimal(5,2)", "0|1.5|-0.05|999.99|-999.99|2.45|10"),
    ("d18", "decimal", "decimal(18,4)", "0|1|-2.5|0.0001|99999999999999.9999|12345.6789|3"),
    ("d38", "decimal", "decimal(38,18)", "100|-1.5|0.333333333333333333|12345678901234567890.5|0"),
    ("s", "text", "string", "|abc| a b |Hello|é中|a%b_c|true|0|a,b,,c|ABC"),
    ("n", "text", "string", "1|-2|1.5|.5|1e3| 7 |007|+3|12abc|3000000000|-0.0|1.|2.5d|128"),
    ("vc", "text", "varchar(5)", "|abc|12|abcdefg|ab |1.50"),
    ("ch", "text", "char(6)", "abc|12|abcdefgh| a|2.5"),
    ("b", "boolean", "boolean", "true|false"),
    ("dt", "date", "date", "1970-01-01|2020-02-29|1999-12-31|1969-07-20|2021-01-31|2100-03-01"),
    (
        "ts",
        "timestamp",
        "timestamp",
        "1970-01-01 00:00:00|2020-02-29 23:59:59.999999999|2001-09-09 01:46:40.5"
        "|1960-06-15 12:00:00|2021-01-31 00:00:00|2038-01-19 03:14:08.000001",
    ),
    (
        "ds",
        "time text",
        "string",
        "2020-02-29|2021-02-30|2020-1-5|2020-02-29 10:20:30|2020-02-29 10:20:30.25|2020-13-01"
        "|20200229|1999-12-31 24:00:00| 2001-02-03 |junk",
    ),
]

# A column's name stands between these characters, and the words within a literal do not.
COLUMN_NAME = re.compile(rf"(?<=[ (])({'|'.join(name for name, *_ in COLUMNS)})(?=[ ,)])")
# The share of expressions that have constants in place of all their columns.
CONSTANT_SHARE = 0.25

LITERALS = {
    "integer": ["0", "1", "2", "-1", "3", "10", "100", "127Y", "300S", "2147483647", "5000000000"],
    "float": ["0.5D", "2D", "-1.25D", "1E3", "1E-3", "0.1D"],
    "decimal": ["0.5", "1.5", "-2.25", "0.001", "100BD", "3.14159", "12345678901234567890.1"],
    "text": ["''", "'a'", "'abc'", "'1'", "'1.5'", "'-3'", "' '", "'b'"],
    "boolean": ["true", "false"],
    "date": ["date '2020-02-29'", "date '1970-01-01'", "date '2000-12-31'"],
    "timestamp": ["timestamp '2020-02-29 00:00:00'", "timestamp '1999-12-31 23:59:59.5'"],
    "time text": ["'2020-02-29'", "'2020-02-29 10:20:30'"],
}

# The ways to make a value of each family. A {name} is an expression of that family, or a choice.
FORMS = {
    "integer": [
        "({integer} {+} {integer})",
        "({integer} {+} {integer})",
        "({integer} % {integer})",
        "({integer} {bits} {integer})",
        "({integer} DIV {divisor})",
        "(- {integer})",
        "(~ {integer})",
        "cast({scalar} AS {integer type})",
        "cast({scalar} AS {integer type})",
        "length({text})",
        "instr({text}, {text})",
        "datediff({time}, {time})",
        "{date part}({time})",
        "hour({timestamp})",
        "hash({any})",
        "{to whole}({float})",
        "abs({integer})",
        "pmod({integer}, {integer})",
        "round({integer}, {digits})",
        "{shift}({integer}, {digits})",
        "{extreme}({integer}, {integer})",
        "ascii({text})",
        "locate({text}, {text}, {digits})",
        "find_in_set({text}, {text})",
        "levenshtein({text}, {text})",
        "size(split({text}, {regex}))",
        "crc32({text})",
        "unix_timestamp({time})",
        "unix_timestamp({time text})",
        "{date part}({time text})",
    ],
    "float": [
        "({float} {+} {number})",
        "({number} {/} {float})",
        "({text} {+} {number})",
        "({integer} / {integer})",
        "({number} {/} {text})",
        "(- {float})",
        "abs({float})",
        "{rounding}({float}, {digits})",
        "{real function}({number})",
        "pow({number}, 2)",
        "pmod({float}, {number})",
        "{extreme}({float}, {number})",
        "months_between({time}, {time})",
        "cast({scalar} AS {float type})",
    ],
    "decimal": [
        "({decimal} {+} {exact})",
        "({exact} {+} {decimal})",
        "({decimal} {/} {exact})",
        "({exact} {/} {decimal})",
        "(- {decimal})",
        "{rounding}({decimal}, {digits})",
        "{to whole}({decimal})",
        "abs({decimal})",
        "{extreme}({decimal}, {exact})",
        "cast({scalar} AS {decimal type})",
    ],
    "text": [
        "cast({any} AS {text type})",
        "cast({any} AS {text type})",
        "concat({text}, {any})",
        "substr({text}, {digits}, {digits})",
        "{text function}({text})",
        "coalesce({number}, cast({text} AS string))",
        "concat_ws({text}, {text}, {text})",
        "{pad}({text}, {length}, {text})",
        "repeat({text}, {digits})",
        "translate({text}, {text}, {text})",
        "replace({text}, {text}, {text})",
        "substring_index({text}, {text}, {digits})",
        "regexp_replace({text}, {regex}, {replacement})",
        "regexp_extract({text}, {regex}, 0)",
        "split({text}, {regex})[1]",
        "hex({integer})",
        "format_number({number}, {length})",
        "date_format({time}, {date pattern})",
    ],
    "boolean": [
        "({number} {=} {number})",
        "({number} {=} {text})",
        "({text} {=} {text})",
        "({time} {=} {time})",
        "({time} {=} {time text})",
        "({boolean} {=} {boolean})",
        "({boolean} {and} {boolean})",
        "(NOT {boolean})",
        "({any} IS NULL)",
        "({number} BETWEEN {number} AND {number})",
        "({exact} IN ({exact}, {exact}, {exact}))",
        "({text} LIKE {pattern})",
        "({text} RLIKE {regex})",
        "({text} IN ({text}, {text}))",
        "({text} IN ({integer}, {integer}))",
        "cast({scalar} AS boolean)",
    ],
    "date": [
        "cast({time} AS date)",
        "cast({time text} AS date)",
        "({date} {sign} {months})",
        "date_add({time}, {digits})",
        "date_sub({time text}, {digits})",
        "to_date({time text})",
    ],
    "timestamp": [
        "cast({time} AS timestamp)",
        "cast({time text} AS timestamp)",
        "cast({seconds} AS timestamp)",
        "({time} {sign} {duration})",
        "({timestamp} {sign} {months})",
        "({timestamp} + ({time} - {time}))",
        "{zone function}({timestamp}, {zone})",
    ],
    "time text": [
        "cast({time} AS string)",
        "add_months({time}, {digits})",
        "last_day({time})",
        "next_day({time}, 'TU')",
        "trunc({time}, 'MM')",
        "from_unixtime(i)",
    ],
}

CONDITIONAL_FORMS = [
    "if({boolean}, {same}, {same})",
    "coalesce({same}, {same})",
    "CASE WHEN {boolean} THEN {same} END",
]

FAMILIES = {
    "exact": ["integer", "decimal"],
    "number": ["integer", "decimal", "float"],
    "scalar": ["integer", "decimal", "float", "text", "text", "boolean", "timestamp"],
    "time": TIMES,
    "any": ["integer", "decimal", "float", "text", "boolean", "date", "timestamp"],
}

CHOICES = {
    "+": ["+", "-", "*"],
    "/": ["/", "%"],
    "bits": ["&", "|", "^"],
    "=": ["=", "<>", "<", "<=", ">", ">=", "<=>"],
    "and": ["AND", "OR"],
    "sign": ["+", "-"],
    "divisor": ["2", "-3", "7", "-1"],
    "digits": ["0", "1", "2", "-1", "3"],
    "seconds": ["i", "si", "d", "d5", "f", "b"],
    "months": ["INTERVAL '1' MONTH", "INTERVAL '1-1' YEAR TO MONTH", "INTERVAL '3' YEAR"],
    "duration": ["INTERVAL '1' DAY", "INTERVAL '1 2:3:4.5' DAY TO SECOND", "INTERVAL '90' MINUTE"],
    "pattern": ["'a%'", "'%b%'", "'_'", "'%.5'", "'a\\\\%b%'", "'%'"],
    "date part": ["year", "quarter", "month", "day", "weekofyear"],
    "text function": ["upper", "lower", "trim", "ltrim", "rtrim", "reverse", "initcap", "md5"],
    "real function": ["sqrt", "asin", "atan", "tanh", "degrees"],
    "rounding": ["round", "bround"],
    "to whole": ["floor", "ceil"],
    "extreme": ["greatest", "least"],
    "shift": ["shiftleft", "shiftright", "shiftrightunsigned"],
    "pad": ["lpad", "rpad"],
    "length": ["0", "2", "5"],
    "regex": ["','", "'[a-c]+'", "'\\\\d'", "'^.'", "'b(?=c)'", "' *'", "'.$'"],
    "replacement": ["''", "'x'", "'<$0>'"],
    "date pattern": ["'yyyyMMdd'", "'HH:mm:ss.SSS'", "'EEE, dd MMM yy'", "'D/u'"],
    "zone function": ["from_utc_timestamp", "to_utc_timestamp"],
    "zone": ["'PST'", "'Asia/Kolkata'", "'GMT+8'"],
    "integer type": INTEGERS,
    "decimal type": DECIMALS,
    "float type": FLOATS,
    "text type": TEXTS,
}


class Filler(dict[str, str]):
    """Gives `str.format_map` a new value for every field."""

    def __init__(self, fill: Callable[[str], str]) -> None:
        super().__init__()
        self.fill = fill

    def __missing__(self, name: str) -> str:
        return self.fill(name)


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def rows(self, count: int) -> list[list[str]]:
        """Each column holds all of its values and a NULL, in an order of its own."""
        columns = []
        for *_, values in COLUMNS:
            column = (([*values.split("|"), NULL]) * count)[:count]
            self.random.shuffle(column)
            columns.append(column)
        return [list(row) for row in zip(*columns, strict=True)]

    def expressions(self) -> Iterator[str]:
        seen = set()
        while True:
            family = self.random.choice(FAMILIES["any"] + FAMILIES["number"] + ["boolean"])
            expression = self.compound(family, self.random.randint(1, 3))
            if self.random.random() < CONSTANT_SHARE:
                expression = COLUMN_NAME.sub(self.constant, expression)
            if expression not in seen:
                seen.add(expression)
                yield expression

    def constant(self, column: re.Match[str]) -> str:
        """One of a column's values, or NULL, in its place."""
        *_, kind, values = next(each for each in COLUMNS if each[0] == column[0])
        value = self.random.choice([*values.split("|"), None])
        if value is None:
            return f"cast(NULL AS {kind})"
        return value if kind == "boolean" else f"cast('{value}' AS {kind})"

    def compound(self, family: str, depth: int) -> str:
        """An operator or a call, whose first operand reads a column."""
        conditional = self.random.random() < 0.1
        form = self.random.choice(CONDITIONAL_FORMS if conditional else FORMS[family])
        operands = 0

        def fill(name: str) -> str:
            nonlocal operands
            if name in CHOICES:
                return self.random.choice(CHOICES[name])
            operands += 1
            wanted = family if name == "same" else self.random.choice(FAMILIES.get(name, [name]))
            return self.operand(wanted, depth - 1, may_be_constant=operands > 1)

        return form.format_map(Filler(fill))

    def operand(self, family: str, depth: int, *, may_be_constant: bool) -> str:
        if may_be_constant and self.random.random() < 0.3:
            return self.random.choice(LITERALS[family])
        if depth > 0 and self.random.random() < 0.7:
            return self.compound(family, depth)
        return self.random.choice([name for name, kind, *_ in COLUMNS if kind == family])
