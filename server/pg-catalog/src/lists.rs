//! Lists that are derived from the objects, when a query first needs them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use skep_model::{Grant, PrincipalKind, Privilege};

use crate::catalog::Catalog;
use crate::objects::{Attribute, Class, Constraint, Description, Held, KeyColumn};
use crate::relations::{PG_CLASS, PG_NAMESPACE, PG_PROC};

#[derive(Default)]
pub struct Lists {
    attributes: OnceCell<Vec<Attribute>>,
    descriptions: OnceCell<Vec<Description>>,
    held: OnceCell<Vec<Held>>,
    key_columns: OnceCell<Vec<KeyColumn>>,
    /// The places among the constraints of each table's primary and unique keys.
    keys: OnceCell<HashMap<u32, Vec<usize>>>,
    memberships: OnceCell<Vec<(u32, u32)>>,
}

impl Catalog<'_> {
    pub fn attributes(&self) -> &[Attribute] {
        self.lists
            .attributes
            .get_or_init(|| self.classes.iter().flat_map(Class::attributes).collect())
    }

    pub fn held(&self) -> &[Held] {
        self.lists
            .held
            .get_or_init(|| self.classes.iter().flat_map(|class| self.held_on(class)).collect())
    }

    /// The owner's privileges, and the grants on the whole table that the user may know of.
    pub fn held_on(&self, class: &Rc<Class>) -> Vec<Held> {
        let Some((table, rights)) = class.table().zip(self.rights.as_ref()) else {
            return Vec::new();
        };
        let held = |grantor: &str, grantee: &str, privilege, is_grantable| Held {
            class: class.clone(),
            grantor: grantor.into(),
            grantee: grantee.into(),
            privilege,
            is_grantable,
        };
        let owner = &class.owner.account.name;
        let is_known =
            |it: &&Grant| it.column.is_none() && (rights.owns(table) || rights.is(&it.principal));
        let granted = table.access.grants.iter().filter(is_known).map(|grant| {
            let is_public = grant.principal.kind == PrincipalKind::Role
                && grant.principal.name == skep_model::PUBLIC;
            held(
                &grant.grantor,
                if is_public { "PUBLIC" } else { &grant.principal.name },
                grant.privilege,
                grant.grantable,
            )
        });
        Privilege::OF_ROWS
            .map(|it| held(owner, owner, it, true))
            .into_iter()
            .chain(granted)
            .collect()
    }

    pub fn descriptions(&self) -> &[Description] {
        self.lists.descriptions.get_or_init(|| {
            let describe = |catalog, object, column, text: Option<&String>| {
                Some(Description { catalog, object, column, text: text?.clone() })
            };
            let namespaces =
                self.namespaces.iter().map(|it| describe(PG_NAMESPACE, it.oid, 0, it.comment()));
            let classes = self.classes.iter().map(|it| describe(PG_CLASS, it.oid, 0, it.comment()));
            let columns = self
                .attributes()
                .iter()
                .map(|it| describe(PG_CLASS, it.class.oid, it.number, it.comment()));
            let procedures = self
                .procedures
                .iter()
                .map(|it| describe(PG_PROC, it.oid, 0, it.routine.description.as_ref()));
            namespaces.chain(classes).chain(columns).chain(procedures).flatten().collect()
        })
    }

    /// The OIDs of each role and member.
    pub fn memberships(&self) -> &[(u32, u32)] {
        self.lists.memberships.get_or_init(|| {
            let pairs = self.roles.iter().flat_map(|member| {
                let roles =
                    member.account.member_of.iter().filter_map(|name| self.role_named(name));
                roles.map(|role| (role.oid, member.oid))
            });
            pairs.filter(|(role, member)| role != member).collect()
        })
    }

    /// The primary or unique key that a constraint is, or refers to.
    pub fn key_of<'c>(&'c self, constraint: &'c Constraint) -> Option<&'c Constraint> {
        let Some((parent, columns)) = &constraint.parent else {
            return constraint.index.is_some().then_some(constraint);
        };
        let keys = self.lists.keys.get_or_init(|| {
            let mut keys = HashMap::<_, Vec<_>>::new();
            for (place, key) in
                self.constraints.iter().enumerate().filter(|it| it.1.index.is_some())
            {
                keys.entry(key.class.oid).or_default().push(place);
            }
            keys
        });
        let mut keys = keys.get(&parent.oid)?.iter().map(|place| &self.constraints[*place]);
        keys.find(|key| {
            key.columns.len() == columns.len() && key.columns.iter().all(|it| columns.contains(it))
        })
    }

    pub fn key_columns(&self) -> &[KeyColumn] {
        let column = |key: &Constraint, index: usize| {
            let (class, used) =
                key.parent.as_ref().map_or((&key.class, &key.columns), |it| (&it.0, &it.1));
            let used = class.attribute(*used.get(index)?)?;
            let parent = key.parent.as_ref().and(self.key_of(key));
            Some(KeyColumn {
                constraint: key.name.clone(),
                column: key.class.attribute(key.columns[index])?,
                position: index + 1,
                position_in_parent: parent.and_then(|it| {
                    Some(it.columns.iter().position(|number| *number == used.number)? + 1)
                }),
                used,
            })
        };
        self.lists.key_columns.get_or_init(|| {
            let keys = self.constraints.iter().filter(|constraint| constraint.check.is_none());
            keys.flat_map(|key| (0..key.columns.len()).filter_map(move |index| column(key, index)))
                .collect()
        })
    }
}
