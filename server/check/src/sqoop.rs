//! Sqoop's command lines, whose variables may have no known values.

use skep_model::secrets;
use skep_oozie::Place;
use skep_rdbms::Command;

use crate::hiveql::with_stand_in;
use crate::{Checker, Verdict};

/// What an unknown variable is taken for. It reads as a count, a port or a name.
pub(crate) const STAND_IN: &str = "7357";
const BUILT_IN: [&str; 4] = ["mysql", "mariadb", "postgresql", "sqlite"];

impl Checker<'_> {
    pub(crate) fn sqoop(&mut self, arguments: &[String], place: &Place) {
        let mut words: Vec<_> =
            arguments.iter().map(|word| with_stand_in(word, STAND_IN)).collect();
        // A variable where a flag should be may stand for any number of them.
        let mut is_partial = words.first().is_some_and(|tool| tool.contains(STAND_IN));
        for at in 1..words.len() {
            is_partial |= words[at] == "--options-file"
                || (words[at] == STAND_IN && !words[at - 1].starts_with('-'));
            if words[at - 1] == "--connect" && words[at].starts_with(STAND_IN) {
                words[at] = "jdbc:mysql://host/database".into();
            }
        }
        is_partial |= words.first().is_some_and(|first| first == "--options-file");
        let vendor = words.iter().find_map(|word| word.strip_prefix("jdbc:")?.split(':').next());
        let (verdict, message) = match (Command::parse(&words), vendor) {
            (Err(error), _) => {
                let is_unknown = is_partial || error.message.contains(STAND_IN);
                (if is_unknown { Verdict::Unchecked } else { Verdict::Fails }, error.to_string())
            }
            (_, Some(vendor)) if !BUILT_IN.contains(&vendor) => {
                (Verdict::Needs, format!("{vendor} needs its ODBC driver"))
            }
            _ => (Verdict::Runs, "command".into()),
        };
        let message = secrets::scrub(&message, &words.join(" ")).replace(STAND_IN, "${...}");
        self.report.add(place, verdict, format_args!("sqoop: {message}"));
    }
}
