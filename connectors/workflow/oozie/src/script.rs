//! The text of a HiveQL or shell script.

use encoding_rs::UTF_8;

use crate::{Checked, Place};

/// Bytes that are not UTF-8 are let pass in comments, where old scripts often have them. Anywhere
/// else they could change a result.
pub fn decode(bytes: &[u8], file: &str) -> Checked<String> {
    let (text, _, damaged) = UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for (line, number) in text.lines().zip(1..).filter(|_| damaged) {
        if let Some((before, _)) = line.split_once('\u{fffd}')
            && !["--", "#", "comment"].iter().any(|mark| before.to_lowercase().contains(mark))
        {
            return Err(Place::file(file).at(number).invalid("this line is not UTF-8 text"));
        }
    }
    Ok(text)
}

/// Blanks the lines that start with `#`, which Beeline takes for comments.
pub fn without_beeline_comments(text: &str) -> String {
    let lines =
        text.split('\n').map(|line| if line.trim_start().starts_with('#') { "" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}
