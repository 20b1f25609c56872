#!/usr/bin/env python3
"""Runs generated expressions on Hive 2.3 and on Skep, and lists those whose answers differ.

compare.py --reference ../shared/tools/reference --skep target/release/skep [--count 5000]
"""

import argparse
import hashlib
import itertools
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from generator import COLUMNS, Generator

ROWS = 16
BATCH = 20

# The value of each expression in each row. One that failed is missing.
Answers = dict[str, list[str]]
# Runs a script to its end, whatever fails, and gives its output.
Runner = Callable[[Path], str]


def setup(data: Path) -> str:
    columns = ", ".join(f"{name} {kind}" for name, _, kind, _ in COLUMNS)
    return (
        "DROP TABLE IF EXISTS generated;\n"
        f"CREATE TABLE generated (id int, {columns})"
        " ROW FORMAT DELIMITED FIELDS TERMINATED BY '|';\n"
        f"LOAD DATA LOCAL INPATH '{data}' INTO TABLE generated;\n"
    )


def evaluate(run: Runner, expressions: list[str], folder: Path) -> Answers:
    """Runs many expressions in each query, and those of a failed query again one by one."""
    answers: Answers = {}
    for size in (BATCH, 1):
        pending = [expression for expression in expressions if expression not in answers]
        batches = [pending[start : start + size] for start in range(0, len(pending), size)]
        if not batches:
            break
        queries = "".join(
            f"SELECT {number}, id, {', '.join(batch)} FROM generated;\n"
            for number, batch in enumerate(batches)
        )
        script = folder / "script.hql"
        script.write_text(f"SET hive.cli.errors.ignore=true;\n{setup(folder / 'rows')}{queries}")
        rows: dict[str, dict[int, list[str]]] = defaultdict(dict)
        for fields in (line.split("\t") for line in run(script).split("\n")):
            if len(fields) > 2 and fields[1].isdigit():
                rows[fields[0]][int(fields[1])] = fields[2:]
        for number, batch in enumerate(batches):
            found = rows[str(number)]
            if len(found) == ROWS:
                for place, expression in enumerate(batch):
                    answers[expression] = [found[row][place] for row in range(ROWS)]
    return answers


def runner(command: list[str]) -> Runner:
    def run(script: Path) -> str:
        done = subprocess.run([*command, str(script)], capture_output=True, check=False)
        return done.stdout.decode(errors="replace")

    return run


def hive_answers(
    reference: str, expressions: list[str], folder: Path, cache: Path | None
) -> Answers:
    asked = "\n".join([(folder / "rows").read_text(), *expressions])
    kept = cache / f"{hashlib.sha256(asked.encode()).hexdigest()}.json" if cache else None
    if kept and kept.exists():
        return dict(json.loads(kept.read_text()))
    answers = evaluate(runner([reference, "hive"]), expressions, folder)
    if kept and answers:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(answers))
    return answers


def describe(
    expression: str, hive: list[str], skep: list[str] | None, rows: list[list[str]]
) -> str:
    if skep is None:
        return f"{expression}\n    fails in Skep"
    row = next(row for row in range(ROWS) if hive[row] != skep[row])
    words = set("".join(c if c.isalnum() else " " for c in expression).split())
    inputs = {
        name: value for (name, *_), value in zip(COLUMNS, rows[row], strict=True) if name in words
    }
    return f"{expression}\n    {inputs}: Hive {hive[row]!r}, Skep {skep[row]!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reference", required=True, help="`REFERENCE hive FILE` runs a script")
    parser.add_argument("--skep", required=True, help="the binary")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a folder that keeps Hive's answers")
    args = parser.parse_args()

    generator = Generator(args.seed)
    rows = generator.rows(ROWS)
    expressions = list(itertools.islice(generator.expressions(), args.count + args.count // 10))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = ("|".join([str(number), *row]) + "\n" for number, row in enumerate(rows))
        (folder / "rows").write_text("".join(lines))
        answered = hive_answers(args.reference, expressions, folder, args.cache)
        # Hive fails on about one in a hundred, which is why there are more than were asked for.
        compared = [each for each in expressions if each in answered][: args.count]
        hive = {each: answered[each] for each in compared}
        options = ["--data", str(folder / "skep"), "--hiveconf", "skep.hive.version=2"]
        options += ["--hiveconf", "hive.local.time.zone=UTC"]
        skep = evaluate(runner([args.skep, "sql", *options, "-f"]), list(hive), folder)

    differing = sorted((each for each in hive if hive[each] != skep.get(each)), key=len)
    for expression in differing:
        print(describe(expression, hive[expression], skep.get(expression), rows))
    print(
        f"{len(hive) - len(differing)} expressions agree in all {ROWS} rows,"
        f" and {len(differing)} differ"
    )
    return 1 if differing or len(hive) < args.count else 0


if __name__ == "__main__":
    sys.exit(main())
