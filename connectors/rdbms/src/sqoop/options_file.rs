//! `--options-file`: a file with an argument on each line.

use skep_model::{Result, bail, error};

const FLAG: &str = "--options-file";

/// Puts the arguments that each options file holds in its place. `read` gives a file's bytes.
pub fn expand_options_files(
    arguments: &[String],
    mut read: impl FnMut(&str) -> Result<Vec<u8>>,
) -> Result<Vec<String>> {
    let (mut expanded, mut arguments) = (Vec::new(), arguments.iter());
    while let Some(argument) = arguments.next() {
        if argument != FLAG {
            expanded.push(argument.clone());
            continue;
        }
        let path = arguments.next().ok_or_else(|| error!(Invalid, "{FLAG} needs a file"))?;
        expanded.extend(
            read(path).and_then(|bytes| words(&bytes)).map_err(|error| error.context(path))?,
        );
    }
    Ok(expanded)
}

/// The text of a small file of settings, as any editor saves it.
pub(super) fn text_of(bytes: &[u8]) -> Result<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| error!(Invalid, "the file is not UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn words(bytes: &[u8]) -> Result<Vec<String>> {
    let (mut words, mut word) = (Vec::new(), String::new());
    for line in text_of(bytes)?
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        word += line.strip_suffix('\\').unwrap_or(line);
        if !line.ends_with('\\') {
            let inside = |quote| word.strip_prefix(quote)?.strip_suffix(quote);
            words.push(inside('"').or_else(|| inside('\'')).unwrap_or(&word).to_owned());
            word.clear();
        }
    }
    if !word.is_empty() {
        bail!(Invalid, "its last line ends with a backslash, and no line follows");
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_holds_a_word_on_each_line() {
        let text = "\u{feff}import\r\n\r\n# why\r\n --query \r\nSELECT a \\\r\n FROM t WHERE b = 'c'\r\n--null-string\r\n''";
        let arguments = [FLAG, "f", "-m", "1"].map(String::from);
        let expanded = expand_options_files(&arguments, |_| Ok(text.into())).unwrap();
        assert_eq!(
            expanded,
            ["import", "--query", "SELECT a FROM t WHERE b = 'c'", "--null-string", "", "-m", "1"]
        );
        let failure = expand_options_files(&arguments, |_| Ok(b"\xFF\xFEi\0".into())).unwrap_err();
        assert_eq!(failure.message, "f: the file is not UTF-8");
    }
}
