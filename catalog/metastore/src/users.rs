//! Users, roles, and the grants that belong to no table or database.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_model::{ADMIN, Grant, PUBLIC, Principal, Result, bail, error};
use sqlx::{query, query_as};

use crate::store::{decode, encode};
use crate::{Snapshot, Transaction, Verifier};

const MAX_NAME_BYTES: usize = 256;
/// The records that hold each role's members.
const ROLES: &str = "roles";
/// The records that hold the grants on each location, and under [`SERVER`] those on the server.
const GRANTS: &str = "grants";
/// No location is written so.
pub const SERVER: &str = "server";

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: String,
    /// `None` for one who logs in through a directory alone.
    pub verifier: Option<Verifier>,
    /// Those that the directory gave at the last login.
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Role {
    pub name: String,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub principal: Principal,
    /// WITH ADMIN OPTION: the member may grant and revoke the role.
    pub admin_option: bool,
    pub grantor: String,
    /// Seconds since the Unix epoch.
    pub time: i64,
}

impl User {
    /// A user's name becomes a folder's: `/user/NAME`.
    pub fn check_name(name: &str) -> Result<()> {
        let is_plain = !name.contains(|c: char| c == '/' || c.is_control());
        if name.len() > MAX_NAME_BYTES || !is_plain || ["", ".", ".."].contains(&name) {
            bail!(Invalid, "The user name is too long, or cannot be a folder's name");
        }
        Ok(())
    }
}

fn user((name, verifier, groups): (String, String, String)) -> Result<User> {
    let unreadable = || error!(Corrupt, "metastore: the password of {name} is unreadable");
    let parsed = (!verifier.is_empty()).then(|| Verifier::parse(&verifier).ok_or_else(unreadable));
    Ok(User { verifier: parsed.transpose()?, groups: decode(&groups)?, name })
}

impl Snapshot {
    pub async fn user(&self, name: &str) -> Result<Option<User>> {
        let sql = "SELECT name, verifier, directory_groups FROM users WHERE name = $1";
        self.row(query_as(sql).bind(name)).await?.map(user).transpose()
    }

    /// Every user, by name.
    pub async fn users(&self) -> Result<Vec<User>> {
        let sql = "SELECT name, verifier, directory_groups FROM users ORDER BY name";
        self.rows(query_as(sql)).await?.into_iter().map(user).collect()
    }

    /// Every role by name, `admin` and `public` among them.
    pub async fn roles(&self) -> Result<Vec<Role>> {
        let mut roles = BTreeMap::from([ADMIN, PUBLIC].map(|name| (name.to_owned(), Vec::new())));
        roles.extend(self.records(ROLES).await?);
        Ok(roles.into_iter().map(|(name, members)| Role { name, members }).collect())
    }

    /// The grants on each location, and on the [`SERVER`].
    pub async fn other_grants(&self) -> Result<Vec<(String, Vec<Grant>)>> {
        self.records(GRANTS).await
    }
}

impl Transaction {
    /// Adds a user, or replaces the one of that name.
    pub async fn put_user(&self, user: &User) -> Result<()> {
        let sql = "INSERT INTO users VALUES ($1, $2, $3) ON CONFLICT (name) \
            DO UPDATE SET verifier = excluded.verifier, directory_groups = excluded.directory_groups";
        let verifier = user.verifier.as_ref().map(Verifier::to_string).unwrap_or_default();
        let insert = query(sql).bind(&user.name).bind(verifier).bind(encode(&user.groups)?);
        self.execute(insert).await.map(drop)
    }

    /// Tells whether there was such a user.
    pub async fn drop_user(&self, name: &str) -> Result<bool> {
        Ok(self.execute(query("DELETE FROM users WHERE name = $1").bind(name)).await? > 0)
    }

    /// Adds a role, or replaces the one of that name.
    pub async fn put_role(&self, role: &Role) -> Result<()> {
        self.put_record(ROLES, &role.name, &role.members).await
    }

    /// Tells whether there was such a role.
    pub async fn drop_role(&self, name: &str) -> Result<bool> {
        self.delete_record(ROLES, name).await
    }

    /// Replaces the grants on a location, or on the [`SERVER`].
    pub async fn put_other_grants(&self, object: &str, grants: &[Grant]) -> Result<()> {
        match grants {
            [] => self.delete_record(GRANTS, object).await.map(drop),
            _ => self.put_record(GRANTS, object, &grants).await,
        }
    }
}
