//! The modes that `-chmod` takes.

use std::str::FromStr;

use skep_model::{Error, Result, error};

const STICKY: u16 = 0o1000;

pub(super) enum ModeChange {
    /// Like Hadoop's, three digits clear the sticky bit.
    Octal(u16),
    Symbolic(Vec<Clause>),
}

/// Such as `go-rw`.
pub(super) struct Clause {
    who: u16,
    operator: u8,
    bits: u16,
    /// `X`: for directories, and for files that someone may execute already.
    executes_if_fit: bool,
}

fn clause(text: &str) -> Option<Clause> {
    let at = text.find(['+', '-', '='])?;
    let bits = |text: &str, letters: &str, values: &[u16]| {
        text.chars().try_fold(0, |all, letter| Some(all | values[letters.find(letter)?]))
    };
    let who = if at == 0 { 0o777 } else { bits(&text[..at], "ugoa", &[0o700, 0o70, 0o7, 0o777])? };
    let what = Some(&text[at + 1..]).filter(|what| !what.is_empty())?;
    let bits = bits(what, "rwxXt", &[0o444, 0o222, 0o111, 0, STICKY])?;
    Some(Clause { who, operator: text.as_bytes()[at], bits, executes_if_fit: what.contains('X') })
}

impl FromStr for ModeChange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.strip_prefix('+').unwrap_or(text);
        let octal = u16::from_str_radix(digits, 8).ok().filter(|&mode| mode <= 0o1777);
        let octal = octal.filter(|_| matches!(digits.len(), 3 | 4)).map(Self::Octal);
        let clauses = || text.split(',').map(|it| clause(it.trim())).collect::<Option<_>>();
        let unread =
            || error!(Syntax, "chmod : mode '{text}' does not match the expected pattern.");
        octal.or_else(|| clauses().map(Self::Symbolic)).ok_or_else(unread)
    }
}

impl ModeChange {
    pub fn apply(&self, old: u16, is_directory: bool) -> u16 {
        let clauses = match self {
            Self::Octal(mode) => return *mode,
            Self::Symbolic(clauses) => clauses,
        };
        clauses.iter().fold(old, |mode, Clause { who, operator, bits, executes_if_fit }| {
            let executes = *executes_if_fit && (is_directory || old & 0o111 != 0);
            let bits = (bits | if executes { 0o111 } else { 0 }) & (who | STICKY);
            match operator {
                b'+' => mode | bits,
                b'-' => mode & !bits,
                _ => mode & !who | bits,
            }
        })
    }
}
