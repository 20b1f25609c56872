//! How much of a table a query may read, through any views.

use std::collections::HashMap;
use std::sync::Arc;

use skep_analyzer::Allowance;
use skep_metastore::{Rights, Snapshot};
use skep_model::{Error, Policy, Principal, Privilege, Reach, Result, Table, TableName, error};
use skep_syntax::ast::Expr;

/// The rights of the user, and of those who own the statement's views or wrote its policies.
pub(crate) struct Readers {
    user: Rights,
    others: HashMap<Principal, Rights>,
    /// By table and name.
    policies: HashMap<(TableName, String), Arc<Expr>>,
}

impl Readers {
    pub fn new(user: Rights) -> Self {
        Self { user, others: HashMap::new(), policies: HashMap::new() }
    }

    pub async fn add(&mut self, snapshot: &Snapshot, reader: Principal) -> Result<()> {
        if self.rights(&reader).is_err() {
            let rights = snapshot.rights_of(&reader).await?;
            self.others.insert(reader, rights);
        }
        Ok(())
    }

    /// Gives the tables that the policy reads.
    pub async fn add_policy(
        &mut self,
        snapshot: &Snapshot,
        table: &Table,
        policy: &Policy,
    ) -> Result<Vec<TableName>> {
        let (expr, tables) = skep_syntax::parse_condition(&policy.text, policy.quoting)?;
        self.policies.insert((table.name.clone(), policy.name.clone()), Arc::new(expr));
        self.add(snapshot, Principal::user(&policy.author)).await?;
        Ok(tables.iter().map(|name| name.resolve(&policy.database)).collect())
    }

    fn rights(&self, reader: &Principal) -> Result<&Rights> {
        let found = if reader == self.user.principal() {
            Some(&self.user)
        } else {
            self.others.get(reader)
        };
        found.ok_or_else(|| error!(Internal, "the rights of {reader} were not fetched"))
    }

    fn all(&self, readers: &[Principal]) -> Result<Vec<&Rights>> {
        readers.iter().map(|reader| self.rights(reader)).collect()
    }

    pub fn allowance(&self, readers: &[Principal], table: &Table) -> Result<Allowance> {
        let readers = self.all(readers)?;
        let mut allowance = Allowance::default();
        if let Some(refusal) = refusal_of(&readers, table, None) {
            allowance.denied = denied_columns(&readers, table);
            if allowance.denied.len() == table.all_columns().count() {
                return Err(refusal);
            }
        }
        // A view is no way around a policy, for its reader or for its owner.
        for policy in &table.access.policies {
            if readers.iter().any(|rights| rights.is_bound_by(policy, table)) {
                let expr = self.policies.get(&(table.name.clone(), policy.name.clone()));
                let expr = expr.ok_or_else(|| error!(Internal, "a policy was not fetched"))?;
                allowance.policies.push((policy.clone(), expr.clone()));
            }
        }
        let earlier = readers.split_last().map_or(&[][..], |(_, earlier)| earlier);
        allowance.is_borrowed = earlier.iter().any(|it| !it.allows(Privilege::Select, table));
        Ok(allowance)
    }

    pub fn allowance_to_change(&self, table: &Table) -> Allowance {
        Allowance { denied: denied_columns(&[&self.user], table), ..Allowance::default() }
    }

    /// A view does not lend this: its program would run among the files that the user has added.
    pub fn allow_programs(&self, readers: &[Principal]) -> Result<()> {
        let all = self.all(readers)?;
        all.into_iter()
            .chain([&self.user])
            .try_for_each(|it| it.require(Reach::Programs, "TRANSFORM"))
    }
}

fn denied_columns(readers: &[&Rights], table: &Table) -> std::collections::BTreeMap<String, Error> {
    let refusal = |name: &String| Some((name.clone(), refusal_of(readers, table, Some(name))?));
    table.all_columns().filter_map(|column| refusal(&column.name)).collect()
}

/// The last reader must hold SELECT. Unless they may also grant it, so must the one before.
fn refusal_of(readers: &[&Rights], table: &Table, column: Option<&str>) -> Option<Error> {
    let holds =
        |rights: &Rights, grantable| rights.holds(Privilege::Select, table, column, grantable);
    let (last, earlier) = readers.split_last()?;
    let what = || match column {
        Some(name) => format!("reading column {name}"),
        None => "reading".into(),
    };
    if !holds(last, false) {
        return Some(last.refusal(what(), format_args!("SELECT on {}", table.name)));
    }
    let refusal = refusal_of(earlier, table, column).filter(|_| !holds(last, true))?;
    Some(refusal.with_hint(format!(
        "the view's owner, {}, lends only what they hold WITH GRANT OPTION",
        last.principal()
    )))
}
