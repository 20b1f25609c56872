//! The kinds of action, and the arguments of those that Skep runs itself.

use skep_model::Properties;

use crate::Checked;
use crate::xml::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Hive,
    Hive2,
    Sqoop,
    Fs,
    Distcp,
    Shell,
    Email,
    SubWorkflow,
    /// `<map-reduce>` with `<streaming>`.
    Streaming,
    MapReduce,
    Java,
    Spark,
    Pig,
    Ssh,
}

const NAMES: [(&str, Kind); 14] = [
    ("hive", Kind::Hive),
    ("hive2", Kind::Hive2),
    ("sqoop", Kind::Sqoop),
    ("fs", Kind::Fs),
    ("distcp", Kind::Distcp),
    ("shell", Kind::Shell),
    ("email", Kind::Email),
    ("sub-workflow", Kind::SubWorkflow),
    ("map-reduce", Kind::MapReduce),
    ("map-reduce", Kind::Streaming),
    ("java", Kind::Java),
    ("spark", Kind::Spark),
    ("pig", Kind::Pig),
    ("ssh", Kind::Ssh),
];

impl Kind {
    pub fn named(element: &str) -> Option<Self> {
        NAMES.iter().find(|(name, _)| *name == element).map(|(_, kind)| *kind)
    }

    /// The name of its element.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, kind)| *kind == self).map_or("", |(name, _)| name)
    }

    pub(crate) fn is_launched(self) -> bool {
        !matches!(self, Self::Fs | Self::Email | Self::SubWorkflow | Self::Ssh)
    }

    /// The usual outside command, for the kinds that are handed to one.
    pub fn usual_command(self) -> Option<&'static str> {
        match self {
            Self::Java => Some("java"),
            Self::Spark => Some("spark-submit"),
            Self::Pig => Some("pig"),
            Self::Ssh => Some("ssh"),
            Self::MapReduce => Some("SCRIPT"),
            _ => None,
        }
    }

    pub fn runs_programs(self) -> bool {
        matches!(self, Self::Shell | Self::Streaming) || self.usual_command().is_some()
    }

    /// Looks into an action's body for what the schema cannot tell.
    pub(crate) fn refined(self, body: &Element) -> Checked<Self> {
        let one_of = |a, b| match (body.child(a), body.child(b)) {
            (Some(_), None) | (None, Some(_)) => Ok(self),
            _ => Err(body.place.invalid(format!("<{}> needs either <{a}> or <{b}>", body.name))),
        };
        let refused = body.children.iter().chain(body.within("streaming"));
        for part in refused {
            if matches!(part.name.as_str(), "pipes" | "config-class" | "record-reader") {
                return Err(part.place.unsupported(format!("<{}>", part.name)));
            }
        }
        match self {
            Self::Hive | Self::Hive2 => one_of("script", "query"),
            Self::Sqoop => one_of("command", "arg"),
            Self::MapReduce if body.child("streaming").is_some() => Ok(Self::Streaming),
            _ => Ok(self),
        }
    }
}

/// Splits `KEY=VALUE`.
pub fn pair(element: &Element, text: &str) -> Checked<(String, String)> {
    let (key, value) = (text.split_once('='))
        .ok_or_else(|| element.place.invalid(format!("<{}> needs NAME=VALUE", element.name)))?;
    Ok((key.trim().into(), value.into()))
}

/// Splits an element's text at blanks outside quotes.
pub fn words(element: &Element) -> Checked<Vec<String>> {
    shlex::split(&element.text)
        .ok_or_else(|| element.place.invalid(format!("<{}> has an open quote", element.name)))
}

/// How a `<hive>` or `<hive2>` action's session starts.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct HiveSession {
    pub database: Option<String>,
    pub settings: Properties,
    pub variables: Properties,
    /// Scripts to run before the action's own.
    pub first_scripts: Vec<String>,
}

/// Options of Hive and Beeline that say how to log in or print, and take a value.
const IDLE_OPTIONS: &str = "-n -p -w -a --user --password-file --authType";
/// Likewise, with none, or with one after `=`.
const IDLE_FLAGS: &str = "-v -S --verbose --silent --showHeader --outputformat --color --showWarnings \
    --showNestedErrs --showElapsedTime --fastConnect --incremental --maxWidth --nullemptystring";

impl HiveSession {
    /// The host of `<jdbc-url>` is always this warehouse.
    pub fn read(body: &Element) -> Checked<Self> {
        let mut session = Self::default();
        if let Some(url) = body.child("jdbc-url") {
            let (rest, variables) = url.text.split_once('#').unwrap_or((&url.text, ""));
            let (rest, settings) = rest.split_once('?').unwrap_or((rest, ""));
            let address = rest.split(';').next().unwrap_or_default();
            session.database =
                address.splitn(4, '/').nth(3).filter(|name| !name.is_empty()).map(Into::into);
            for (list, into) in
                [(settings, &mut session.settings), (variables, &mut session.variables)]
            {
                let pairs = list.split(';').filter_map(|pair| pair.split_once('='));
                into.extend(pairs.map(|(key, value)| (key.into(), value.into())));
            }
        }
        for param in body.all("param") {
            session.variables.extend([pair(param, &param.text)?]);
        }
        let mut arguments = body.all("argument").filter(|argument| !argument.text.is_empty());
        while let Some(argument) = arguments.next() {
            let (option, joined) = match argument.text.split_once([' ', '=']) {
                Some((option, value)) => (option, Some(value.trim())),
                None => (argument.text.as_str(), None),
            };
            let mut value = || {
                let value = joined.or_else(|| Some(&arguments.next()?.text));
                value.ok_or_else(|| argument.place.invalid(format!("{option} needs a value")))
            };
            let listed = |list: &str| list.split_whitespace().any(|name| name == option);
            match option.trim_start_matches('-') {
                "hiveconf" => session.settings.extend([pair(argument, value()?)?]),
                "hivevar" | "define" | "d" => session.variables.extend([pair(argument, value()?)?]),
                "database" => session.database = Some(value()?.into()),
                "i" => session.first_scripts.push(value()?.into()),
                _ if listed(IDLE_OPTIONS) => _ = value()?,
                _ if listed(IDLE_FLAGS) => {}
                _ => return Err(argument.place.unsupported(format!("the argument {option}"))),
            }
        }
        Ok(session)
    }
}

/// A `<sqoop>` action's command line. Oozie cuts `<command>` at every blank, quoted or not, unless
/// `oozie.action.sqoop.shellsplitter` is set.
pub fn sqoop_arguments(body: &Element, settings: &Properties) -> Checked<Vec<String>> {
    let as_shell =
        settings.get("oozie.action.sqoop.shellsplitter").is_some_and(|value| value == "true");
    let mut arguments = match body.child("command") {
        Some(command) if as_shell => words(command)?,
        Some(command) => command.text.split_whitespace().map(Into::into).collect(),
        None => body.texts("arg"),
    };
    if arguments.first().is_some_and(|first| first.eq_ignore_ascii_case("sqoop")) {
        arguments.remove(0);
    }
    Ok(arguments)
}
