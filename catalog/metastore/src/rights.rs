//! What one user may do. Every check of a statement, a file or a connector asks this.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use skep_model::{
    ADMIN, Database, Error, Grant, PUBLIC, Policy, Principal, PrincipalKind, Privilege, Reach,
    Result, Table, error,
};

use crate::users::SERVER;
use crate::{Role, Snapshot};

/// The database of system tables, which choose for themselves the rows that a user sees.
pub const SYSTEM_DATABASE: &str = "sys";

/// The rights of a user or a role, as of one snapshot. Clones share them.
#[derive(Clone, Debug)]
pub struct Rights(Arc<Held>);

#[derive(Debug)]
struct Held {
    identity: Identity,
    /// Those that it owns, or has a grant on.
    databases: HashMap<String, Arc<Database>>,
    /// The roles that SET ROLE has put aside. Their filters and masks still apply.
    dormant: BTreeSet<String>,
    /// Its own grants on locations and on the server.
    others: Vec<(String, Grant)>,
}

/// All that a grant may name someone by.
#[derive(Debug)]
struct Identity {
    principal: Principal,
    groups: Vec<String>,
    /// Each with whether it is held WITH ADMIN OPTION.
    roles: BTreeMap<String, bool>,
}

impl Identity {
    fn is(&self, principal: &Principal) -> bool {
        match principal.kind {
            PrincipalKind::Role => self.roles.contains_key(&principal.name),
            PrincipalKind::Group => {
                self.groups.iter().any(|group| group.eq_ignore_ascii_case(&principal.name))
            }
            PrincipalKind::User => *principal == self.principal,
        }
    }

    /// Adds the roles that it is a member of, directly or through others.
    fn join(&mut self, roles: &[Role]) {
        loop {
            let before = self.roles.clone();
            for role in roles {
                let own = role.members.iter().filter(|member| self.is(&member.principal));
                if let Some(option) = own.map(|member| member.admin_option).max() {
                    self.roles.insert(role.name.clone(), option);
                }
            }
            if self.roles == before {
                return;
            }
        }
    }
}

impl Snapshot {
    pub async fn rights(&self, user: &str) -> Result<Rights> {
        self.rights_of(&Principal::user(user)).await
    }

    pub async fn rights_of(&self, principal: &Principal) -> Result<Rights> {
        let load = async { self.load_rights(principal, None).await.map(Some) };
        let rights = self.cached(|cache| &cache.rights, principal, load).await?;
        rights.ok_or_else(|| error!(Internal, "{principal} has no rights"))
    }

    /// A user's rights after SET ROLE, which leaves them those of `chosen` that they still have.
    pub async fn rights_in_roles(&self, user: &str, chosen: &[String]) -> Result<Rights> {
        self.load_rights(&Principal::user(user), Some(chosen)).await
    }

    async fn load_rights(&self, principal: &Principal, only: Option<&[String]>) -> Result<Rights> {
        let mut identity =
            Identity { principal: principal.clone(), groups: Vec::new(), roles: BTreeMap::new() };
        identity.roles.insert(PUBLIC.into(), false);
        let mut held = Held {
            identity,
            databases: HashMap::new(),
            dormant: BTreeSet::new(),
            others: Vec::new(),
        };
        let identity = &mut held.identity;
        match principal.kind {
            PrincipalKind::User if principal.name == ADMIN => return Ok(Rights::of_admin()),
            PrincipalKind::User => {
                let user = self.user(&principal.name).await?;
                identity.groups = user.map(|user| user.groups).unwrap_or_default();
            }
            PrincipalKind::Role => _ = identity.roles.insert(principal.name.clone(), false),
            PrincipalKind::Group => identity.groups.push(principal.name.clone()),
        }
        let roles = self.roles().await?;
        identity.join(&roles);
        if let Some(chosen) = only {
            held.dormant = identity.roles.keys().cloned().collect();
            identity.roles.retain(|role, _| role == PUBLIC || chosen.contains(role));
            let mut of_roles = roles;
            for role in &mut of_roles {
                role.members.retain(|member| member.principal.kind == PrincipalKind::Role);
            }
            identity.join(&of_roles);
        }
        for database in self.databases().await? {
            let mut grantees = database.access.grants.iter().map(|grant| &grant.principal);
            if identity.is(&database.owner()) || grantees.any(|grantee| identity.is(grantee)) {
                held.databases.insert(database.name.clone(), database);
            }
        }
        for (object, grants) in self.other_grants().await? {
            let own = grants.into_iter().filter(|grant| identity.is(&grant.principal));
            held.others.extend(own.map(|grant| (object.clone(), grant)));
        }
        Ok(Rights(Arc::new(held)))
    }
}

impl Rights {
    /// Those of the user `admin`, which nothing changes.
    pub fn of_admin() -> Self {
        let roles = [(ADMIN.into(), true), (PUBLIC.into(), false)].into();
        let identity = Identity { principal: Principal::user(ADMIN), groups: Vec::new(), roles };
        Self(Arc::new(Held {
            identity,
            databases: HashMap::new(),
            dormant: BTreeSet::new(),
            others: Vec::new(),
        }))
    }

    pub fn user(&self) -> &str {
        &self.principal().name
    }

    pub fn principal(&self) -> &Principal {
        &self.0.identity.principal
    }

    pub fn is_admin(&self) -> bool {
        self.0.identity.roles.contains_key(ADMIN)
    }

    /// Whether `principal` is this user, or one of their roles or groups.
    pub fn is(&self, principal: &Principal) -> bool {
        self.0.identity.is(principal)
    }

    pub fn roles(&self) -> impl Iterator<Item = &str> {
        self.0.identity.roles.keys().map(String::as_str)
    }

    /// The roles, and the groups in the directory. These are the file system's groups.
    pub fn groups(&self) -> BTreeSet<&str> {
        self.roles().chain(self.0.identity.groups.iter().map(String::as_str)).collect()
    }

    pub fn administers(&self, role: &str) -> bool {
        self.is_admin() || self.0.identity.roles.get(role) == Some(&true)
    }

    /// The error for what needs a right that is missing.
    pub fn refusal(&self, what: impl Display, needs: impl Display) -> Error {
        error!(Permission, "Permission denied for {}: {what} needs {needs}", self.principal())
    }

    pub fn require_admin(&self, what: impl Display) -> Result<()> {
        if self.is_admin() { Ok(()) } else { Err(self.refusal(what, "an administrator")) }
    }

    /// Refuses `what` unless the user may reach that part of the server.
    pub fn require(&self, reach: Reach, what: impl Display) -> Result<()> {
        let privilege = Privilege::Reach(reach);
        if self.holds_on(SERVER, privilege, false) {
            return Ok(());
        }
        Err(self.refusal(what, format_args!("an administrator, or {privilege} on the server")))
    }

    /// Whether a privilege is held on the [`SERVER`], or on a location or one above it.
    pub fn holds_on(&self, object: &str, privilege: Privilege, grantable: bool) -> bool {
        let applying = self.0.others.iter().filter(|(on, _)| crate::paths::contains(on, object));
        self.is_admin()
            || self.is_among(applying.map(|(_, grant)| grant), privilege, None, grantable)
    }

    /// What belongs to `public` is for everyone to add to, and for administrators to govern.
    fn is_owner(&self, owner: &Principal) -> bool {
        self.is_admin() || (self.is(owner) && *owner != Principal::role(PUBLIC))
    }

    pub fn owns(&self, table: &Table) -> bool {
        self.is_owner(&table.owner())
    }

    pub fn owns_database(&self, name: &str) -> bool {
        self.is_admin() || self.0.databases.get(name).is_some_and(|it| self.is_owner(&it.owner()))
    }

    pub fn has_rights_on_database(&self, name: &str) -> bool {
        self.is_admin() || self.0.databases.contains_key(name)
    }

    pub fn holds_on_database(&self, name: &str, privilege: Privilege, grantable: bool) -> bool {
        self.owns_database(name)
            || self.0.databases.get(name).is_some_and(|database| {
                (privilege == Privilege::Create && !grantable && self.is(&database.owner()))
                    || self.is_among(&database.access.grants, privilege, None, grantable)
            })
    }

    /// Whether a privilege is held on a whole table, or else on `column` of it.
    pub fn holds(
        &self,
        privilege: Privilege,
        table: &Table,
        column: Option<&str>,
        grantable: bool,
    ) -> bool {
        self.owns(table)
            || (table.name.database == SYSTEM_DATABASE && privilege == Privilege::Select)
            || self.holds_on_database(&table.name.database, privilege, grantable)
            || self.is_among(&table.access.grants, privilege, column, grantable)
    }

    pub fn allows(&self, privilege: Privilege, table: &Table) -> bool {
        self.holds(privilege, table, None, false)
    }

    /// Whether the user has any right on a table, and so may see it listed and described.
    pub fn sees(&self, table: &Table) -> bool {
        Privilege::OF_ROWS.iter().any(|privilege| self.allows(*privilege, table))
            || table.access.grants.iter().any(|grant| self.is(&grant.principal))
    }

    /// Whether a filter or mask of `table` applies to the user. None applies to its owner.
    pub fn is_bound_by(&self, policy: &Policy, table: &Table) -> bool {
        let is_dormant =
            |it: &Principal| it.kind == PrincipalKind::Role && self.0.dormant.contains(&it.name);
        !self.owns(table)
            && policy.to.iter().any(|principal| self.is(principal) || is_dormant(principal))
            && !policy.except.iter().any(|principal| self.is(principal))
    }

    /// Refuses `what`, which reaches a table's rows as they are stored, unless the user has
    /// `privileges` on all of the table and none of its filters or masks applies to them.
    pub fn require_whole(
        &self,
        privileges: &[Privilege],
        table: &Table,
        what: impl Display,
    ) -> Result<()> {
        if let Some(missing) = privileges.iter().find(|it| !self.allows(**it, table)) {
            return Err(self.refusal(what, format_args!("{missing} on {}", table.name)));
        }
        match table.access.policies.iter().find(|policy| self.is_bound_by(policy, table)) {
            Some(policy) => Err(self.refusal(
                what,
                format_args!("all of {}, and a {} hides some", table.name, policy.kind()),
            )),
            None => Ok(()),
        }
    }

    fn is_among<'a>(
        &self,
        grants: impl IntoIterator<Item = &'a Grant>,
        privilege: Privilege,
        column: Option<&str>,
        grantable: bool,
    ) -> bool {
        grants.into_iter().any(|grant| {
            grant.privilege == privilege
                && (grant.column.is_none() || grant.column.as_deref() == column)
                && (grant.grantable || !grantable)
                && self.is(&grant.principal)
        })
    }
}
