//! Hadoop's file name patterns.

use async_trait::async_trait;
use regex::Regex;
use skep_model::{Error, Result, bail, error};

use crate::{FileStatus, Location};

/// Of the patterns that groups with a `/` in them stand for.
const MAX_ALTERNATIVES: usize = 10_000;

/// Files and directories that can be looked up.
#[async_trait]
pub trait Tree: Send + Sync {
    async fn status(&self, location: &Location) -> Result<Option<FileStatus>>;

    /// The files and directories in a directory, by name. Anything else holds none.
    async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>>;
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{', '\\'])
}

fn illegal(pattern: &str, fault: &str) -> Error {
    error!(Invalid, "Illegal file pattern: {fault} in `{pattern}'")
}

/// Reads a pattern for one name.
pub(crate) fn matcher(pattern: &str) -> Result<Regex> {
    let (mut regex, mut chars) = (String::from("(?s)^"), pattern.chars().peekable());
    let (mut groups, mut in_set) = (0, false);
    let literal = |c: char| regex::escape(c.encode_utf8(&mut [0; 4]));
    while let Some(c) = chars.next() {
        regex += &match (c, in_set) {
            ('\\', _) => literal(chars.next().ok_or_else(|| illegal(pattern, "a final \\"))?),
            ('[', false) => {
                in_set = true;
                if chars.next_if(|c| "!^".contains(*c)).is_some() { "[^" } else { "[" }.into()
            }
            (']', true) => {
                in_set = false;
                "]".into()
            }
            ('-', true) => "-".into(),
            ('*', false) => ".*".into(),
            ('?', false) => ".".into(),
            ('{', false) => {
                groups += 1;
                "(?:".into()
            }
            (',', false) if groups > 0 => "|".into(),
            ('}', false) if groups > 0 => {
                groups -= 1;
                ")".into()
            }
            _ => literal(c),
        };
    }
    if in_set || groups > 0 {
        return Err(illegal(pattern, if in_set { "an unclosed [" } else { "an unclosed {" }));
    }
    Regex::new(&(regex + "$")).map_err(|_| illegal(pattern, "a bad range, or too much nesting,"))
}

/// The first outermost group that has a `/`: where its braces and its own commas are.
fn group_with_slash(pattern: &str) -> Option<Vec<usize>> {
    let (mut marks, mut depth, mut chars) = (Vec::new(), 0, pattern.char_indices());
    while let Some((at, c)) = chars.next() {
        match (c, depth) {
            ('\\', _) => _ = chars.next(),
            ('{', 0) => (marks, depth) = (vec![at], 1),
            ('{', _) => depth += 1,
            (',', 1) => marks.push(at),
            ('}', 1) if pattern[marks[0]..at].contains('/') => {
                return Some([marks, vec![at]].concat());
            }
            ('}', 1..) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Patterns that match the same between them, and that can be matched name by name.
fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let (mut pending, mut plain) = (vec![pattern.to_owned()], Vec::new());
    while let Some(text) = pending.pop() {
        match group_with_slash(&text) {
            Some(marks) => {
                let (before, after) = (&text[..marks[0]], &text[marks[marks.len() - 1] + 1..]);
                let choices = marks.windows(2).map(|ends| &text[ends[0] + 1..ends[1]]);
                pending.extend(choices.map(|choice| [before, choice, after].concat()));
            }
            None => plain.push(text),
        }
        if pending.len() + plain.len() > MAX_ALTERNATIVES {
            bail!(Limit, "the pattern stands for more than {MAX_ALTERNATIVES} paths");
        }
    }
    Ok(plain)
}

/// What matches a pattern, in order. Only the directories that the pattern leads to are listed.
pub async fn expand(tree: &dyn Tree, pattern: &Location) -> Result<Vec<FileStatus>> {
    let mut found = Vec::new();
    for path in alternatives(pattern.path())? {
        found.extend(expand_by_name(tree, pattern.root(), &path).await?);
    }
    found.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(found)
}

async fn expand_by_name(tree: &dyn Tree, root: Location, path: &str) -> Result<Vec<FileStatus>> {
    let mut candidates = vec![root];
    let mut names = path.split('/').peekable();
    let mut found = Vec::new();
    while let Some(name) = names.next() {
        if !is_pattern(name) {
            candidates.iter_mut().for_each(|location| *location = location.join(name));
            continue;
        }
        let matcher = matcher(name)?;
        for directory in &candidates {
            let children = tree.list(directory).await?.into_iter();
            found.extend(children.filter(|child| matcher.is_match(child.location.name())));
        }
        if names.peek().is_none() {
            return Ok(found);
        }
        candidates =
            found.drain(..).filter(FileStatus::is_directory).map(|it| it.location).collect();
    }
    for candidate in &candidates {
        found.extend(tree.status(candidate).await?);
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_by_characters() {
        for (pattern, yes, no) in [
            ("?[é-ë]", "ñê", "ñe"),
            ("[!a-c]*.{gz,{bz,}2}", "d\n.2", "b.gz"),
            ("a\\*(b)+,}", "a*(b)+,}", "ax(b)+,}"),
            ("[*&&[]", "&", "a"),
        ] {
            let matcher = matcher(pattern).unwrap();
            assert!(matcher.is_match(yes) && !matcher.is_match(no), "{pattern}");
        }
        for bad in ["[a", "{a", "a\\", "[z-a]", &("{".repeat(999) + &"}".repeat(999))] {
            assert!(matcher(bad).unwrap_err().message.starts_with("Illegal file pattern"));
        }
    }

    #[test]
    fn only_groups_with_a_slash_are_multiplied_out() {
        let mut found = alternatives("/{x,y}/{a/{b,c},d{e/,f}}g").unwrap();
        found.sort();
        assert_eq!(found, ["/{x,y}/a/{b,c}g", "/{x,y}/de/g", "/{x,y}/dfg"]);
        assert!(alternatives(&"{a/,b}".repeat(40)).unwrap_err().message.contains("10000"));
    }
}
