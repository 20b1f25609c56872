//! Taking a script's statements in turn, and placing their errors in the script.

use skep_model::{Position, Quoting};
use skep_syntax::ScriptStatement;

/// A statement can change the quoting, and with it where the next ones end.
pub struct Script<'a> {
    text: &'a str,
    /// The end of the last statement taken.
    taken: usize,
    split: Option<(Quoting, std::vec::IntoIter<ScriptStatement<'a>>)>,
}

pub struct Statement<'a> {
    pub text: &'a str,
    /// All of the script that comes before it.
    before: &'a str,
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, taken: 0, split: None }
    }

    pub fn next(&mut self, quoting: Quoting) -> Option<Statement<'a>> {
        self.split.take_if(|(split_with, _)| *split_with != quoting);
        let split = || (quoting, skep_syntax::split(&self.text[self.taken..], quoting).into_iter());
        let text = self.split.get_or_insert_with(split).1.next()?.text;
        let start = text.as_ptr().addr() - self.text.as_ptr().addr();
        self.taken = start + text.len();
        Some(Statement { text, before: &self.text[..start] })
    }
}

impl<'a> Statement<'a> {
    pub fn alone(text: &'a str) -> Self {
        Self { text, before: "" }
    }

    /// Turns a place in the statement into a place in the script.
    pub fn locate(&self, Position { line, column }: Position) -> Position {
        let same_line = self.before.chars().rev().take_while(|c| *c != '\n').count();
        Position {
            line: line + self.before.matches('\n').count() as u32,
            column: column + if line == 1 { same_line as u32 } else { 0 },
        }
    }

    /// The same place as a count of characters from the script's start, from 1.
    pub fn offset(&self, Position { line, column }: Position) -> usize {
        let lines = self.text.split_inclusive('\n').take(line.saturating_sub(1) as usize);
        lines.chain([self.before]).flat_map(str::chars).count() + column as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_count_characters_from_the_start_of_the_script() {
        let mut script = Script::new("select 'é';\n-- note\nselect 'é'; select\n  x");
        let last = std::iter::from_fn(|| script.next(Quoting::Hive)).last().unwrap();
        assert_eq!(last.locate(Position { line: 1, column: 1 }), Position { line: 3, column: 13 });
        assert_eq!(last.locate(Position { line: 2, column: 3 }), Position { line: 4, column: 3 });
        assert_eq!(last.offset(Position { line: 2, column: 3 }), 42);
    }

    #[test]
    fn a_change_of_quoting_splits_the_rest_anew() {
        let mut script = Script::new(r"use a; select '\'; select 1");
        assert_eq!(script.next(Quoting::Hive).unwrap().text, "use a");
        assert_eq!(script.next(Quoting::Standard).unwrap().text, r"select '\'");
    }
}
