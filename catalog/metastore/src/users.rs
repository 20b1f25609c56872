//! Those who may log in.

use skep_model::Result;
use sqlx::{query, query_as};

use crate::{Snapshot, Transaction};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    /// What the server checks a password against. The metastore does not look inside it.
    pub verifier: String,
    pub admin: bool,
}

fn user((name, verifier, admin): (String, String, bool)) -> User {
    User { name, verifier, admin }
}

impl Snapshot {
    pub async fn user(&self, name: &str) -> Result<Option<User>> {
        let sql = "SELECT name, verifier, admin FROM users WHERE name = $1";
        Ok(self.row(query_as(sql).bind(name)).await?.map(user))
    }

    /// Every user, by name.
    pub async fn users(&self) -> Result<Vec<User>> {
        let sql = "SELECT name, verifier, admin FROM users ORDER BY name";
        Ok(self.rows(query_as(sql)).await?.into_iter().map(user).collect())
    }
}

impl Transaction {
    /// Adds a user, or replaces the one of that name.
    pub async fn put_user(&self, user: &User) -> Result<()> {
        let sql = "INSERT INTO users VALUES ($1, $2, $3) \
            ON CONFLICT (name) DO UPDATE SET verifier = excluded.verifier, admin = excluded.admin";
        let insert = query(sql).bind(&user.name).bind(&user.verifier).bind(user.admin);
        self.execute(insert).await.map(drop)
    }

    /// Tells whether there was such a user.
    pub async fn drop_user(&self, name: &str) -> Result<bool> {
        Ok(self.execute(query("DELETE FROM users WHERE name = $1").bind(name)).await? > 0)
    }
}
