//! Enough of the shell's syntax to find a script's commands and their words. Nothing is run.
//!
//! A variable has the value of its last assignment above. One that has none, and the output of a
//! command, are left as `${name}`.

use std::collections::HashMap;

/// Of `$(...)` within `$(...)`.
const MAX_DEPTH: usize = 32;
/// Of all that variables expand to. Past it they count as unknown.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// Where its text was written, which for a variable is in its assignment.
    pub line: u32,
}

#[derive(Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    pub here_document: Option<Word>,
}

pub fn commands(script: &str) -> Vec<Command> {
    let (variables, commands) = <_>::default();
    let mut reader =
        Reader { rest: script, line: 1, depth: 0, room: MAX_EXPANDED_BYTES, variables, commands };
    reader.list(None);
    reader.commands
}

struct Reader<'a> {
    rest: &'a str,
    line: u32,
    depth: usize,
    room: usize,
    variables: HashMap<String, Word>,
    commands: Vec<Command>,
}

fn in_name(ch: char) -> bool {
    ch.is_ascii_alphanumeric() || ch == '_'
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length.min(self.rest.len()));
        (self.rest, self.line) = (rest, self.line + taken.matches('\n').count() as u32);
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text).then(|| self.take(text.len())).is_some()
    }

    fn until(&mut self, is_end: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(is_end).unwrap_or(self.rest.len()))
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|ch| _ = self.take(ch.len_utf8()))
    }

    /// Reads commands up to `closer`.
    fn list(&mut self, closer: Option<char>) {
        let (mut command, mut delimiter) = (Command::default(), None);
        while let Some(ch) = self.rest.chars().next() {
            if self.eat(" ") || self.eat("\t") || self.eat("\\\n") {
            } else if ch == '#' {
                self.until(|ch| ch == '\n');
            } else if !self.rest.starts_with("<<<") && self.eat("<<") {
                self.until(|ch| !"- ".contains(ch));
                delimiter = Some(self.until(|ch| ch.is_whitespace() || ";|&>)".contains(ch)));
            } else if "<>".contains(ch)
                || self.rest.starts_with("2>")
                || self.rest.starts_with("1>")
            {
                self.next();
                self.until(|ch| !"<>& ".contains(ch));
                self.words(closer);
            } else if Some(ch) == closer || "\n;|&()".contains(ch) {
                self.next();
                if let Some(delimiter) = delimiter.take_if(|_| ch == '\n') {
                    command.here_document = Some(self.here_document(delimiter));
                }
                self.end(std::mem::take(&mut command));
                if Some(ch) == closer {
                    return;
                }
            } else {
                command.words.extend(self.words(closer));
            }
        }
        self.end(command);
    }

    fn end(&mut self, mut command: Command) {
        let is_prefix = |word: &&Word| {
            ["export", "local", "readonly", "then", "else", "do"].contains(&&*word.text)
        };
        let mut skipped = command.words.iter().take_while(is_prefix).count();
        while let Some(word) = command.words.get(skipped)
            && let Some((name, value)) = word.text.split_once('=')
            && name.chars().all(in_name)
        {
            self.variables.insert(name.into(), Word { text: value.into(), line: word.line });
            skipped += 1;
        }
        command.words.drain(..skipped);
        self.commands.extend((!command.words.is_empty()).then_some(command));
    }

    fn here_document(&mut self, delimiter: &str) -> Word {
        let mut word = Word { text: String::new(), line: self.line };
        let end = delimiter.trim_matches(['\'', '"', '\\']);
        while !self.rest.is_empty() && self.rest.lines().next().map(str::trim) != Some(end) {
            match end == delimiter {
                true => self.quoted('\n', &mut word),
                false => word.text += self.until(|ch| ch == '\n'),
            }
            if end != delimiter {
                self.next();
            }
            word.text.push('\n');
        }
        self.until(|ch| ch == '\n');
        word
    }

    /// One word, or several if it is a variable outside quotes.
    fn words(&mut self, closer: Option<char>) -> Vec<Word> {
        let (mut word, start) = (Word { text: String::new(), line: self.line }, self.rest);
        while self.rest.starts_with(|ch| Some(ch) != closer && !" \t\n;|&()<>".contains(ch)) {
            match self.next() {
                Some('\'') => {
                    word.text += self.until(|ch| ch == '\'');
                    self.next();
                }
                Some('"') => self.quoted('"', &mut word),
                Some('\\') => word.text.extend(self.next().filter(|ch| *ch != '\n')),
                Some(ch) => self.expand(ch, &mut word),
                None => {}
            }
        }
        let written = &start[..start.len() - self.rest.len()];
        match written.starts_with('$') && !written.contains(['"', '\'']) {
            true => word
                .text
                .split_whitespace()
                .map(|text| Word { text: text.into(), ..word })
                .collect(),
            false => vec![word],
        }
    }

    fn quoted(&mut self, end: char, word: &mut Word) {
        while let Some(ch) = self.next().filter(|ch| *ch != end) {
            if ch == '\\' && self.rest.starts_with(['$', '`', '\\', '\n', end]) {
                word.text.extend(self.next().filter(|ch| *ch != '\n'));
            } else {
                self.expand(ch, word);
            }
        }
    }

    /// Adds the character that has just been read, or what it begins.
    fn expand(&mut self, ch: char, word: &mut Word) {
        let name = if ch == '`' || (ch == '$' && self.eat("(")) {
            self.depth += 1;
            if self.depth < MAX_DEPTH {
                let is_arithmetic = ch == '$' && self.eat("(");
                self.list(Some(if ch == '`' { ch } else { ')' }));
                _ = is_arithmetic && self.eat(")");
            }
            self.depth -= 1;
            "output of a command"
        } else if ch == '$' && self.eat("{") {
            let name = self.until(|ch| ch == '}');
            self.next();
            name
        } else if ch == '$' && self.rest.starts_with(in_name) {
            self.until(|ch| !in_name(ch))
        } else {
            return word.text.push(ch);
        };
        match self.variables.get(name).filter(|value| value.text.len() < self.room) {
            Some(value) => {
                word.line = if word.text.is_empty() && value.text.contains(' ') {
                    value.line
                } else {
                    word.line
                };
                word.text += &value.text;
                self.room -= value.text.len();
            }
            None => word.text += &format!("${{{}}}", name.replace(|ch| !in_name(ch), "_")),
        }
    }
}
