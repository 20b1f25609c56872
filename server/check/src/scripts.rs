//! The Hadoop commands in shell scripts.

use skep_oozie::Place;

use crate::shell::{self, Command, Word};
use crate::{Checker, Verdict};

/// Words that may stand before a command's name.
const PREFIXES: [&str; 10] =
    ["if", "elif", "while", "!", "{", "time", "nohup", "exec", "eval", "sudo"];

impl Checker<'_> {
    pub(crate) fn shell_script(&mut self, script: &str, start: &Place) {
        for Command { words, here_document } in shell::commands(script) {
            let mut words = &words[..];
            loop {
                words = match words {
                    [flag, _, rest @ ..] if flag.text == "-u" => rest,
                    [first, rest @ ..] if PREFIXES.contains(&&*first.text) => rest,
                    _ => break,
                };
            }
            if let [program, arguments @ ..] = words {
                let place = start.at(arguments
                    .first()
                    .map_or(program.line, |first| first.line.max(program.line)));
                self.command(&program.text, arguments, here_document, &place);
            }
        }
    }

    fn command(&mut self, program: &str, arguments: &[Word], input: Option<Word>, place: &Place) {
        let name = program.rsplit('/').next().unwrap_or(program);
        let texts: Vec<_> = arguments.iter().map(|word| word.text.clone()).collect();
        match (name, texts.first().map_or("", String::as_str)) {
            ("hive" | "beeline", _) => {
                match name {
                    "hive" => self.report.add(place, Verdict::Runs, name),
                    _ => self.report.add(
                        place,
                        Verdict::Needs,
                        "beeline: install Hive's own, and give it Skep's address",
                    ),
                }
                let inline = arguments
                    .array_windows()
                    .filter(|[flag, _]| flag.text == "-e")
                    .map(|[_, sql]| sql);
                for sql in inline.chain(&input) {
                    self.hiveql(&sql.text, &place.at(sql.line));
                }
            }
            ("sqoop", _) => self.sqoop(&texts, place),
            _ if name.starts_with("sqoop-") && !name.contains('.') => {
                self.sqoop(&[vec![name["sqoop-".len()..].into()], texts].concat(), place);
            }
            ("hadoop", "fs" | "dfs" | "distcp") | ("hdfs", "dfs") => {
                self.note_name_nodes(&texts.join(" "), place);
                self.report.add(place, Verdict::Runs, name);
            }
            ("hadoop" | "yarn", "jar")
            | ("spark-submit" | "spark2-submit" | "impala-shell" | "pig", _) => {
                let name = if texts.first().is_some_and(|first| first == "jar") {
                    "hadoop jar"
                } else {
                    name
                };
                self.report.add(
                    place,
                    Verdict::Needs,
                    format!("{name} is an outside command, which Skep does not replace"),
                );
            }
            _ => {}
        }
    }
}
