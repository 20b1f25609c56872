//! Commands about the session. In Hive most of these are not SQL, and their arguments are raw text.

use skep_model::{Result, error};

use super::Parser;
use crate::ast::{ResourceAction, ResourceKind, Statement};
use crate::lexer::{Kind, Lexer};
use crate::script::RawText;

const RESOURCE_ACTIONS: &[(&str, ResourceAction)] = &[
    ("add", ResourceAction::Add),
    ("delete", ResourceAction::Delete),
    ("list", ResourceAction::List),
];

const RESOURCE_KINDS: &[(&str, ResourceKind)] = &[
    ("file", ResourceKind::File),
    ("files", ResourceKind::File),
    ("jar", ResourceKind::Jar),
    ("jars", ResourceKind::Jar),
    ("archive", ResourceKind::Archive),
    ("archives", ResourceKind::Archive),
];

const TRANSACTION_MODES: &[&str] = &[
    ",",
    "isolation level snapshot",
    "isolation level serializable",
    "isolation level repeatable read",
    "isolation level read committed",
    "isolation level read uncommitted",
    "read only",
    "read write",
    "deferrable",
    "not deferrable",
];

impl Parser<'_> {
    /// Reads a command, if the statement is one.
    pub(super) fn command(&mut self) -> Result<Option<Statement>> {
        if self.at("!") {
            return Err(self.unsupported("running a shell command with '!'"));
        }
        Ok(Some(if self.at_end() {
            Statement::Empty
        } else if self.eat("use") {
            Statement::Use(self.identifier()?)
        } else if self.eat("set") {
            self.set()?
        } else if self.eat("reset") {
            let mut keys = self.arguments_text()?;
            keys.retain(|key| key != "-d" && !key.eq_ignore_ascii_case("all"));
            Statement::Reset(keys)
        } else if self.eat("dfs") {
            Statement::Dfs(self.arguments_text()?)
        } else if self.eat("source") {
            let missing = self.expected("one path");
            let [path] = self.arguments_text()?.try_into().map_err(|_| missing)?;
            Statement::Source(path)
        } else if let Some(action) =
            (!self.at("delete from")).then(|| self.choose(RESOURCE_ACTIONS)).flatten()
        {
            self.resource(action)?
        } else {
            return Ok(self.transaction());
        }))
    }

    fn transaction(&mut self) -> Option<Statement> {
        let statement = self.choose(&[
            ("begin", Statement::Begin),
            ("start transaction", Statement::Begin),
            ("commit", Statement::Commit),
            ("end", Statement::Commit),
            ("rollback", Statement::Rollback),
        ])?;
        self.eat_any(&["work", "transaction"]);
        while statement == Statement::Begin && self.eat_any(TRANSACTION_MODES) {}
        Some(statement)
    }

    fn resource(&mut self, action: ResourceAction) -> Result<Statement> {
        let kind = self.choose(RESOURCE_KINDS);
        let kind = kind.ok_or_else(|| self.expected("FILE, JAR or ARCHIVE"))?;
        if action == ResourceAction::Add && self.at_end() {
            return Err(self.expected("a path"));
        }
        Ok(Statement::Resource { action, kind, paths: self.arguments_text()? })
    }

    fn set(&mut self) -> Result<Statement> {
        if self.eat("time zone") {
            let zone = self.setting_value()?;
            let is_default =
                ["local", "default"].iter().any(|word| zone.eq_ignore_ascii_case(word));
            return Ok(Statement::SetTimeZone((!is_default).then_some(zone)));
        }
        if self.look(1).kind != Kind::Symbol && self.look(1).kind != Kind::End {
            if self.eat("role") {
                return Ok(Statement::Control(Box::new(self.set_roles()?)));
            }
            self.refuse("SET ", &["transaction", "session characteristics"])?;
        }
        if self.is_standard() {
            return self.standard_set();
        }
        let position = self.position();
        let text = self.raw_text()?;
        Ok(match text.split_once('=') {
            Some(("", _)) => return Err(error!(Syntax, "expected a key before '='").at(position)),
            Some((key, value)) => {
                Statement::Set { key: key.trim().into(), value: value.trim().into() }
            }
            None if text.is_empty() || text == "-v" => {
                Statement::ShowSettings { all: !text.is_empty() }
            }
            None => Statement::ShowSetting(text),
        })
    }

    /// `SET [SESSION] key {= | TO} value`
    fn standard_set(&mut self) -> Result<Statement> {
        if self.look(1).kind == Kind::Word && !self.look(1).is("to") {
            self.eat_any(&["session", "local"]);
        }
        if self.at_end() || self.at("- v") {
            return Ok(Statement::ShowSettings { all: self.eat("- v") });
        }
        let mut key = self.advance().text.to_string();
        while !self.at_end() && !self.at("=") && (!self.at("to") || key.ends_with(['.', ':'])) {
            key += self.advance().text;
        }
        if !self.eat_any(&["=", "to"]) {
            return Ok(Statement::ShowSetting(key));
        }
        if self.at("default") && (self.look(1).is(";") || self.look(1).kind == Kind::End) {
            self.advance();
            return Ok(Statement::Reset(vec![key]));
        }
        Ok(Statement::Set { key, value: self.setting_value()? })
    }

    /// A string alone is its value, and anything else is raw text.
    fn setting_value(&mut self) -> Result<String> {
        let is_last = self.look(1).kind == Kind::End || self.look(1).is(";");
        if is_last && self.peek().kind == Kind::String { self.string() } else { self.raw_text() }
    }

    /// Takes all that follows the last token read.
    fn raw_text(&mut self) -> Result<String> {
        let rest = &self.text[self.tokens[self.state.next - 1].end()..];
        let raw = RawText::read(rest);
        if Lexer::new(&rest[raw.length..], self.quoting).any(|token| !token.is(";")) {
            return Err(self.syntax_error("only one statement can be run at a time"));
        }
        self.state.next = self.tokens.len() - 1;
        Ok(raw.value.trim().into())
    }

    /// Splits the rest at blanks, except within quotes, as a shell would.
    fn arguments_text(&mut self) -> Result<Vec<String>> {
        let unclosed = self.syntax_error("a quote is never closed");
        let (mut arguments, mut current, mut quote) = (Vec::new(), None::<String>, None);
        for ch in self.raw_text()?.chars() {
            match (quote, ch) {
                (Some(open), _) if ch == open => quote = None,
                (None, '\'' | '"') => {
                    quote = Some(ch);
                    current.get_or_insert_default();
                }
                (None, _) if ch.is_whitespace() => arguments.extend(current.take()),
                _ => current.get_or_insert_default().push(ch),
            }
        }
        arguments.extend(current);
        if quote.is_some() { Err(unclosed) } else { Ok(arguments) }
    }
}
