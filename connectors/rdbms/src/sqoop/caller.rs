//! The parts of a command line that are on its caller's machine, which may not be the server's.

use skep_model::{Error, Properties, Result, error};

use super::JDBC_PARAMETER;
use super::options_file::{expand_options_files, text_of};

/// A command line with options files, local password and parameter files, and `-P` replaced by what
/// they give. A job that is being saved keeps the name of its password file.
pub fn with_callers_files(
    arguments: &[String],
    ask_password: impl Fn() -> Result<String>,
) -> Result<Vec<String>> {
    let arguments = expand_options_files(arguments, |path| Ok(std::fs::read(path)?))?;
    let read = |path: &str| std::fs::read(path).map_err(|cause| Error::from(cause).context(path));
    let is_saved = arguments.iter().any(|word| word == "--create");
    let (mut words, mut rest) = (Vec::new(), arguments.into_iter().peekable());
    while let Some(word) = rest.next() {
        if word == "-P" {
            words.push(format!("--password={}", ask_password()?));
        } else if word == "--password-file"
            && let Some(path) = rest.next_if(|path| path.starts_with("file:") && !is_saved)
        {
            let path = path.strip_prefix("file://").unwrap_or(&path["file:".len()..]);
            words.push(format!("--password={}", password_in(&read(path)?)?));
        } else if word == "--connection-param-file"
            && let Some(path) = rest.next()
        {
            let parameters = parameters_in(&read(&path)?).map_err(|error| error.context(&path))?;
            words.extend(
                parameters.iter().map(|(key, value)| format!("-D{JDBC_PARAMETER}{key}={value}")),
            );
        } else if let Some(path) =
            word.strip_prefix("jdbc:sqlite:").filter(|path| !path.is_empty() && !path.contains(':'))
        {
            words.push(format!("jdbc:sqlite:{}", std::path::absolute(path)?.display()));
        } else {
            words.push(word);
        }
    }
    Ok(words)
}

/// Unlike Sqoop, it leaves out the line ending that editors add.
pub(super) fn password_in(file: &[u8]) -> Result<String> {
    let text = text_of(file).map_err(|error| error.context("--password-file"))?;
    Ok(text.trim_end_matches('\n').into())
}

/// The `key=value` lines of a Java properties file.
pub(super) fn parameters_in(file: &[u8]) -> Result<Properties> {
    let text = text_of(file)?;
    let lines = (1..).zip(text.lines().map(str::trim));
    let pairs = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', '!'])).map(
        |(number, line)| {
            let pair = line.split_once(['=', ':']).filter(|_| !line.contains('\\'));
            let (key, value) = pair.ok_or_else(|| {
                error!(Invalid, "line {number} is not KEY=VALUE, with no backslash")
            })?;
            Ok((key.trim().into(), value.trim().into()))
        },
    );
    pairs.collect()
}
