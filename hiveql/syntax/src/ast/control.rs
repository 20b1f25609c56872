//! Statements about who may do what: users, roles, grants, policies and queues.

use std::fmt;

use skep_model::{Principal, Privilege};

use super::{Expr, Ident, ObjectName, Written};

#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    CreateUser {
        name: String,
        password: Option<Password>,
        if_not_exists: bool,
    },
    AlterUser {
        name: String,
        password: Option<Password>,
    },
    CreateRole {
        name: String,
        if_not_exists: bool,
    },
    /// DROP USER and DROP ROLE.
    Drop {
        principal: Principal,
        if_exists: bool,
    },
    /// `None` is `SET ROLE ALL`.
    SetRoles(Option<Vec<String>>),
    Roles(Vec<String>, Transfer),
    Privileges(Vec<NamedPrivilege>, Securable, Transfer),
    CreatePolicy(CreatePolicy),
    DropPolicy {
        name: Ident,
        table: ObjectName,
        is_mask: bool,
        if_exists: bool,
    },
    CreateQueue {
        name: String,
        options: QueueOptions,
        if_not_exists: bool,
    },
    AlterQueue {
        name: String,
        options: QueueOptions,
    },
    DropQueue {
        name: String,
        if_exists: bool,
    },
    /// Queries' ids or tags.
    Kill(Vec<String>),
}

#[derive(Clone, PartialEq)]
pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(skep_model::secrets::HIDDEN)
    }
}

/// Who gains by a GRANT, or loses by a REVOKE.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub is_grant: bool,
    pub principals: Vec<Principal>,
    /// The right to pass it on is granted as well, or is all that is revoked.
    pub option: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedPrivilege {
    /// `None` is ALL.
    pub privilege: Option<Privilege>,
    pub columns: Vec<Ident>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Securable {
    Table(ObjectName),
    Database(Ident),
    Location(String),
    Server,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreatePolicy {
    pub name: Ident,
    pub or_replace: bool,
    pub table: ObjectName,
    /// `None` for a row filter.
    pub column: Option<Ident>,
    pub to: Vec<Principal>,
    pub except: Vec<Principal>,
    pub expr: Written<Expr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueOptions {
    pub memory_percent: Option<u8>,
    pub concurrency: Option<u32>,
    pub users: Option<Vec<Principal>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ShowControl {
    Roles,
    CurrentRoles,
    /// The roles that have been granted to one.
    RoleGrant(Principal),
    /// A role's members.
    Principals(String),
    Grant {
        principal: Option<Principal>,
        object: Option<Securable>,
    },
    Policies(ObjectName),
}
