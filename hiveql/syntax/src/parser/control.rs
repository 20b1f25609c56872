//! Users, roles, grants, row filters, column masks and queues.

use skep_model::{PUBLIC, Principal, PrincipalKind, Privilege, Reach, Result};

use super::Parser;
use crate::ast::{
    Control, CreatePolicy, NamedPrivilege, Password, QueueOptions, Securable, ShowControl, Transfer,
};
use crate::lexer::Kind;

const PRIVILEGES: &[(&str, Option<Privilege>)] = &[
    ("all privileges", None),
    ("all", None),
    ("select", Some(Privilege::Select)),
    ("insert", Some(Privilege::Insert)),
    ("update", Some(Privilege::Update)),
    ("delete", Some(Privilege::Delete)),
    ("create", Some(Privilege::Create)),
    ("files", Some(Privilege::Reach(Reach::Files))),
    ("programs", Some(Privilege::Reach(Reach::Programs))),
    ("network", Some(Privilege::Reach(Reach::Network))),
];

/// Those of Hive's older mode of authorization.
const LEGACY_PRIVILEGES: &[&str] = &["alter", "drop", "index", "lock", "show_database"];

impl Parser<'_> {
    /// Reads one of these statements, if it is next.
    pub(super) fn control(&mut self) -> Result<Option<Control>> {
        if self.look(1).is("user") && self.look(2).is("mapping") {
            return Ok(None);
        }
        Ok(Some(if let Some(is_grant) = self.choose(&[("grant", true), ("revoke", false)]) {
            self.transfer(is_grant)?
        } else if self.eat("kill query") {
            let mut ids = vec![self.one_string()?];
            while !self.at_end() {
                self.eat(",");
                ids.push(self.one_string()?);
            }
            Control::Kill(ids)
        } else if self.eat("create user") {
            let (if_not_exists, name) = (self.eat("if not exists"), self.user_name()?);
            let password = if self.at_end() { None } else { self.password()? };
            Control::CreateUser { name, password, if_not_exists }
        } else if self.eat("alter user") {
            Control::AlterUser { name: self.user_name()?, password: self.password()? }
        } else if self.eat("create role") {
            let if_not_exists = self.eat("if not exists");
            Control::CreateRole { name: self.role_name()?, if_not_exists }
        } else if self.eat("drop user") {
            let if_exists = self.eat("if exists");
            Control::Drop { principal: Principal::user(self.user_name()?), if_exists }
        } else if self.eat("drop role") {
            let if_exists = self.eat("if exists");
            Control::Drop { principal: Principal::role(self.role_name()?), if_exists }
        } else if let Some(control) = self.policy()? {
            control
        } else {
            return self.queue();
        }))
    }

    /// What follows SET ROLE.
    pub(super) fn set_roles(&mut self) -> Result<Control> {
        Ok(Control::SetRoles(match self.choose(&[("all", None), ("none", Some(Vec::new()))]) {
            Some(roles) => roles,
            None => Some(self.list(Self::role_name)?),
        }))
    }

    /// Unlike [`Self::string`], it does not join strings that stand side by side.
    fn one_string(&mut self) -> Result<String> {
        if self.peek().kind != Kind::String {
            return Err(self.expected("a string"));
        }
        let text = self.advance().text;
        Ok(text[1..text.len() - 1].into())
    }

    /// Unlike other names, a user's keeps its case.
    fn user_name(&mut self) -> Result<String> {
        let token = self.peek();
        if token.kind == Kind::String {
            return self.string();
        }
        self.identifier()?;
        Ok(match token.kind {
            Kind::QuotedName => {
                let quote = &token.text[..1];
                token.text[1..token.text.len() - 1].replace(&quote.repeat(2), quote)
            }
            _ => token.text.into(),
        })
    }

    fn role_name(&mut self) -> Result<String> {
        Ok(self.identifier()?.name)
    }

    /// Its errors quote nothing, since any token here may be the password.
    fn password(&mut self) -> Result<Option<Password>> {
        let malformed = self.syntax_error("expected PASSWORD and one string, or PASSWORD NULL");
        self.eat("with");
        if !self.eat_any(&["password", "encrypted password", "identified by"]) {
            return Err(malformed);
        }
        match (!self.eat("null")).then(|| self.string().map(Password)).transpose() {
            Ok(password) if self.at_end() => Ok(password),
            _ => Err(malformed),
        }
    }

    pub fn principal(&mut self) -> Result<Principal> {
        if self.eat(PUBLIC) {
            return Ok(Principal::role(PUBLIC));
        }
        if self.eat("role") {
            return self.role_name().map(Principal::role);
        }
        let kind = self.choose(&[("user", PrincipalKind::User), ("group", PrincipalKind::Group)]);
        let kind = kind.ok_or_else(|| self.expected("USER, ROLE, GROUP or PUBLIC"))?;
        Ok(Principal { kind, name: self.user_name()? })
    }

    fn principals(&mut self) -> Result<Vec<Principal>> {
        self.list(Self::principal)
    }

    /// What follows GRANT or REVOKE.
    fn transfer(&mut self, is_grant: bool) -> Result<Control> {
        let only_option = !is_grant && self.eat_any(&["grant option for", "admin option for"]);
        let rest = |parser: &mut Self, with_option: &str| {
            parser.expect(if is_grant { "to" } else { "from" })?;
            let principals = parser.principals()?;
            let option = only_option || (is_grant && parser.eat(with_option));
            parser.refuse("", &["granted by"])?;
            Ok::<_, skep_model::Error>(Transfer { is_grant, principals, option })
        };
        let is_privilege = PRIVILEGES.iter().any(|(words, _)| self.at(words))
            || self.peek().is_any(LEGACY_PRIVILEGES);
        if is_privilege && !self.look(1).is_any(&["to", "from"]) {
            let privileges = self.list(Self::named_privilege)?;
            self.expect("on")?;
            let object = self.securable()?;
            return Ok(Control::Privileges(privileges, object, rest(self, "with grant option")?));
        }
        self.eat("role");
        let roles = self.list(Self::role_name)?;
        Ok(Control::Roles(roles, rest(self, "with admin option")?))
    }

    fn named_privilege(&mut self) -> Result<NamedPrivilege> {
        let hint = "only its owner alters or drops a table: see ALTER TABLE ... SET OWNER ROLE";
        self.refuse("the privilege ", LEGACY_PRIVILEGES).map_err(|error| error.with_hint(hint))?;
        let privilege = self.choose(PRIVILEGES).ok_or_else(|| self.expected("a privilege"))?;
        Ok(NamedPrivilege { privilege, columns: self.optional_names()? })
    }

    fn securable(&mut self) -> Result<Securable> {
        // Each of the words that pick a kind is also a possible name of a table.
        let has_name =
            !self.look(1).is_any(&["to", "from", ".", ";"]) && self.look(1).kind != Kind::End;
        if self.eat("server") {
            // Sentry's scripts name their one server.
            return has_name.then(|| self.identifier()).transpose().map(|_| Securable::Server);
        }
        if has_name && self.eat_any(&["database", "schema"]) {
            return self.identifier().map(Securable::Database);
        }
        if has_name && self.eat_any(&["uri", "location"]) {
            return self.string().map(Securable::Location);
        }
        _ = has_name && self.eat_any(&["table", "view"]);
        let table = self.object_name()?;
        self.refuse("a grant on a ", &["partition"])?;
        Ok(Securable::Table(table))
    }

    fn policy(&mut self) -> Result<Option<Control>> {
        let forms = [
            ("create row filter", (Some(false), false)),
            ("create column mask", (Some(false), true)),
            ("create or replace row filter", (Some(true), false)),
            ("create or replace column mask", (Some(true), true)),
            ("drop row filter", (None, false)),
            ("drop column mask", (None, true)),
        ];
        let Some((or_replace, is_mask)) = self.choose(&forms) else { return Ok(None) };
        let if_exists = or_replace.is_none() && self.eat("if exists");
        let name = self.identifier()?;
        self.expect("on")?;
        self.eat("table");
        let table = self.table_name()?;
        let Some(or_replace) = or_replace else {
            return Ok(Some(Control::DropPolicy { name, table, is_mask, if_exists }));
        };
        let column = is_mask.then(|| self.parenthesized(Self::identifier)).transpose()?;
        let to = self.after("to", Self::principals)?.unwrap_or(vec![Principal::role(PUBLIC)]);
        let except = self.after("except", Self::principals)?.unwrap_or_default();
        self.expect("using")?;
        let expr = self.written(Self::expr)?;
        let create = CreatePolicy { name, or_replace, table, column, to, except, expr };
        Ok(Some(Control::CreatePolicy(create)))
    }

    fn queue(&mut self) -> Result<Option<Control>> {
        Ok(Some(if self.eat("create queue") {
            let (if_not_exists, name) = (self.eat("if not exists"), self.queue_name()?);
            Control::CreateQueue { name, options: self.queue_options()?, if_not_exists }
        } else if self.eat("alter queue") {
            Control::AlterQueue { name: self.queue_name()?, options: self.queue_options()? }
        } else if self.eat("drop queue") {
            let if_exists = self.eat("if exists");
            Control::DropQueue { name: self.queue_name()?, if_exists }
        } else {
            return Ok(None);
        }))
    }

    /// YARN's names have dots.
    fn queue_name(&mut self) -> Result<String> {
        let mut name = self.user_name()?;
        while self.eat(".") {
            name = format!("{name}.{}", self.any_name()?.name);
        }
        Ok(name)
    }

    fn queue_options(&mut self) -> Result<QueueOptions> {
        let mut options = QueueOptions::default();
        while !self.at_end() {
            if self.eat("memory") {
                options.memory_percent = Some(self.number()?);
                if !self.eat_any(&["%", "percent"]) {
                    return Err(self.expected("'%'"));
                }
            } else if self.eat("concurrency") {
                options.concurrency = Some(self.number()?);
            } else if self.eat("for") {
                options.users = Some(self.principals()?);
            } else {
                return Err(self.expected("MEMORY, CONCURRENCY or FOR"));
            }
        }
        Ok(options)
    }

    /// Reads what follows SHOW, if it is about these.
    pub(super) fn show_control(&mut self) -> Result<Option<ShowControl>> {
        Ok(Some(if self.eat("role grant") {
            ShowControl::RoleGrant(self.principal()?)
        } else if self.eat("principals") {
            ShowControl::Principals(self.role_name()?)
        } else if self.eat("policies on") {
            self.eat("table");
            ShowControl::Policies(self.object_name()?)
        } else if self.eat("grant") {
            let principal = (!self.at_end() && !self.at("on")).then(|| self.principal());
            let has_object = !self.eat("on all") && self.eat("on");
            let object = has_object.then(|| self.securable());
            ShowControl::Grant { principal: principal.transpose()?, object: object.transpose()? }
        } else {
            let lists =
                [("roles", ShowControl::Roles), ("current roles", ShowControl::CurrentRoles)];
            return Ok(self.choose(&lists));
        }))
    }
}
