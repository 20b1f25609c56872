//! What a user may see, as PostgreSQL's objects.
//!
//! A Hive database is a schema. It is also a database to connect to, in which that schema is the
//! current one. An OID is a hash of the object's name, so it stays the same from query to query.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use skep_metastore::Rights;
use skep_model::secrets::redact;
use skep_model::{Database, Rule, Table, TableName};

use crate::lists::Lists;
use crate::objects::{Class, Constraint, Namespace, Procedure, Role, Shape};
use crate::relations::{self, INFORMATION_SCHEMA, PG_CATALOG};
use crate::types::{SCALARS, Type};

/// PostgreSQL keeps lower OIDs for its own objects, and clients tell them apart by that.
const FIRST_USER_OID: u32 = 16_384;
const FIRST_RELATION_OID: u32 = 12_000;
const FIRST_ROUTINE_OID: u32 = 5_000;
pub(crate) const CATALOG_OID: u32 = 11;
const INFORMATION_SCHEMA_OID: u32 = 13_000;
pub(crate) const ADMIN_OID: u32 = 10;

/// The connection that a query came on.
pub struct Session {
    pub user: String,
    pub database: String,
    pub process_id: u32,
    pub now: DateTime<Utc>,
    /// Each run-time parameter's name and value.
    pub settings: Vec<(String, String)>,
    pub cursors: Vec<String>,
    /// Each prepared statement's name and text.
    pub prepared: Vec<(String, Arc<str>)>,
}

/// All of it must be for the session's user to see.
pub struct Warehouse {
    pub rights: Rights,
    pub databases: Vec<(Arc<Database>, Vec<Arc<Table>>)>,
    pub accounts: Vec<Account>,
    pub routines: Vec<Routine>,
}

/// A user or a role.
#[derive(Clone, Default)]
pub struct Account {
    pub name: String,
    pub can_log_in: bool,
    pub is_admin: bool,
    pub member_of: Vec<String>,
}

/// A function of HiveQL's.
#[derive(Clone)]
pub struct Routine {
    /// `None` if it is built in.
    pub database: Option<String>,
    pub name: String,
    pub arguments: String,
    pub description: Option<String>,
    pub is_aggregate: bool,
    pub is_window: bool,
}

pub(crate) struct Catalog<'a> {
    pub session: &'a Session,
    /// `None` if the query needs nothing but the session. Then the lists hold no user's objects.
    pub rights: Option<Rights>,
    pub roles: Vec<Rc<Role>>,
    pub namespaces: Vec<Rc<Namespace>>,
    pub classes: Vec<Rc<Class>>,
    pub constraints: Vec<Constraint>,
    pub procedures: Vec<Procedure>,
    pub types: Vec<Type>,
    pub lists: Lists,
    oids: HashSet<u32>,
    role_by_name: HashMap<String, Rc<Role>>,
    class_by_oid: HashMap<u32, Rc<Class>>,
    class_by_name: HashMap<TableName, Rc<Class>>,
    /// By a constraint's own OID, and by its index's.
    constraint_by_oid: HashMap<u32, usize>,
}

impl<'a> Catalog<'a> {
    pub fn new(session: &'a Session, warehouse: Option<Warehouse>) -> Self {
        let arrays = SCALARS.iter().map(|it| Type(it.array)).filter(|ty| ty.0 != 0);
        let mut catalog = Self {
            session,
            rights: None,
            roles: Vec::new(),
            namespaces: Vec::new(),
            classes: Vec::new(),
            constraints: Vec::new(),
            procedures: Vec::new(),
            types: SCALARS.iter().map(|scalar| scalar.ty).chain(arrays).collect(),
            lists: Lists::default(),
            oids: HashSet::new(),
            role_by_name: HashMap::new(),
            class_by_oid: HashMap::new(),
            class_by_name: HashMap::new(),
            constraint_by_oid: HashMap::new(),
        };
        if let Some(Warehouse { rights, databases, accounts, routines }) = warehouse {
            catalog.rights = Some(rights);
            accounts.into_iter().for_each(|account| _ = catalog.add_role(account));
            catalog.add_catalogs();
            databases
                .into_iter()
                .for_each(|(database, tables)| catalog.add_database(database, tables));
            catalog.classes.clone().iter().for_each(|class| catalog.add_constraints(class));
            catalog.add_routines(routines);
        }
        catalog
    }

    fn new_oid(&mut self, path: &[&str]) -> u32 {
        let hash = crc32fast::hash(path.join("\0").as_bytes());
        let candidates = (hash % (1 << 30) + FIRST_USER_OID..).find(|oid| self.oids.insert(*oid));
        candidates.expect("there are fewer objects than OIDs")
    }

    /// PostgreSQL has one name space for users and roles, so the first of a name stands for both.
    fn add_role(&mut self, account: Account) -> Rc<Role> {
        if let Some(known) = self.role_named(&account.name) {
            return known.clone();
        }
        let is_first_user = account.name == skep_model::ADMIN;
        let oid = if is_first_user { ADMIN_OID } else { self.new_oid(&["role", &account.name]) };
        let role = Rc::new(Role { oid, account });
        self.roles.push(role.clone());
        self.role_by_name.insert(role.account.name.clone(), role.clone());
        role
    }

    fn owner(&mut self, name: &str) -> Rc<Role> {
        self.add_role(Account { name: name.into(), ..Account::default() })
    }

    fn add_class(&mut self, class: Class) -> Rc<Class> {
        let class = Rc::new(class);
        self.classes.push(class.clone());
        self.class_by_oid.insert(class.oid, class.clone());
        let name = TableName::new(&class.namespace.name, &class.name);
        self.class_by_name.entry(name).or_insert(class.clone());
        class
    }

    fn add_catalogs(&mut self) {
        let (owner, mut oids) = (self.owner(skep_model::ADMIN), FIRST_RELATION_OID..);
        for (oid, name) in [(CATALOG_OID, PG_CATALOG), (INFORMATION_SCHEMA_OID, INFORMATION_SCHEMA)]
        {
            let namespace =
                Rc::new(Namespace { oid, name: name.into(), owner: owner.clone(), database: None });
            for (relation, oid) in relations::of(name).zip(&mut oids) {
                let (oid, name) =
                    (relations::fixed_oid(relation.name).unwrap_or(oid), relation.name.into());
                let (namespace, owner) = (namespace.clone(), owner.clone());
                self.add_class(Class {
                    oid,
                    name,
                    namespace,
                    owner,
                    shape: Shape::Catalog(relation),
                });
            }
            self.namespaces.push(namespace);
        }
    }

    fn add_database(&mut self, database: Arc<Database>, tables: Vec<Arc<Table>>) {
        if [PG_CATALOG, INFORMATION_SCHEMA].contains(&database.name.as_str()) {
            return;
        }
        let (oid, owner) = (self.new_oid(&["schema", &database.name]), self.owner(&database.owner));
        let namespace = Rc::new(Namespace {
            oid,
            name: database.name.clone(),
            owner,
            database: Some(database),
        });
        for table in tables {
            let (oid, name) = (
                self.new_oid(&["table", &namespace.name, &table.name.name]),
                table.name.name.clone(),
            );
            let owner = if table.owner.is_empty() {
                namespace.owner.clone()
            } else {
                self.owner(&table.owner)
            };
            self.add_class(Class {
                oid,
                name,
                namespace: namespace.clone(),
                owner,
                shape: Shape::Table(table),
            });
        }
        self.namespaces.push(namespace);
    }

    fn add_constraints(&mut self, class: &Rc<Class>) {
        let Shape::Table(table) = &class.shape else { return };
        for declared in &table.declared.constraints {
            let (name, columns) = (declared.name.clone(), class.numbers_of(&declared.columns));
            let (kind, parent, check) = match &declared.rule {
                Rule::PrimaryKey => ("p", None, None),
                Rule::Unique => ("u", None, None),
                Rule::Check { expression, .. } => ("c", None, Some(redact(expression).into())),
                Rule::ForeignKey { parent, columns } => match self.class_by_name.get(parent) {
                    Some(parent) => ("f", Some((parent.clone(), parent.numbers_of(columns))), None),
                    None => continue,
                },
                Rule::NotNull | Rule::Default { .. } => continue,
            };
            let mut oid = |what| self.new_oid(&[what, &class.namespace.name, &class.name, &name]);
            let (oid, index_oid) = (oid("constraint"), oid("index"));
            let index = matches!(kind, "p" | "u").then(|| {
                let (namespace, owner) = (class.namespace.clone(), class.owner.clone());
                let shape = Shape::Key(table.clone(), columns.clone());
                self.add_class(Class {
                    oid: index_oid,
                    name: name.clone(),
                    namespace,
                    owner,
                    shape,
                })
            });
            self.constraint_by_oid
                .extend([oid, index_oid].map(|oid| (oid, self.constraints.len())));
            self.constraints.push(Constraint {
                oid,
                name,
                class: class.clone(),
                kind,
                columns,
                index,
                parent,
                check,
                is_enforced: declared.enforced,
            });
        }
    }

    fn add_routines(&mut self, routines: Vec<Routine>) {
        // Drivers tell arrays from other types by the names of the functions that read them.
        let readers = ["array_in", "array_recv", "scalar_in", "scalar_recv"].map(|name| Routine {
            database: None,
            name: name.into(),
            arguments: "internal".into(),
            description: None,
            is_aggregate: false,
            is_window: false,
        });
        for (oid, routine) in (FIRST_ROUTINE_OID..).zip(readers.into_iter().chain(routines)) {
            let schema = routine.database.as_deref().unwrap_or(PG_CATALOG);
            let Some(namespace) = self.namespace_named(schema).cloned() else { continue };
            let oid = if namespace.oid == CATALOG_OID {
                oid
            } else {
                self.new_oid(&["function", schema, &routine.name])
            };
            self.procedures.push(Procedure { oid, namespace, routine });
        }
    }

    /// The OID of the function that reads a type's text or binary form.
    pub fn reader(ty: Type, is_binary: bool) -> u32 {
        FIRST_ROUTINE_OID + 2 * u32::from(ty.scalar().is_some()) + u32::from(is_binary)
    }

    pub fn class(&self, oid: u32) -> Option<&Rc<Class>> {
        self.class_by_oid.get(&oid)
    }

    pub fn class_named(&self, schema: &str, name: &str) -> Option<&Rc<Class>> {
        self.class_by_name.get(&TableName::new(schema, name))
    }

    /// `oid` is the constraint's, or its index's.
    pub fn constraint(&self, oid: u32) -> Option<&Constraint> {
        self.constraint_by_oid.get(&oid).map(|place| &self.constraints[*place])
    }

    pub fn namespace(&self, oid: u32) -> Option<&Rc<Namespace>> {
        self.namespaces.iter().find(|namespace| namespace.oid == oid)
    }

    pub fn namespace_named(&self, name: &str) -> Option<&Rc<Namespace>> {
        self.namespaces.iter().find(|namespace| namespace.name == name)
    }

    pub fn procedure(&self, oid: u32) -> Option<&Procedure> {
        self.procedures.iter().find(|procedure| procedure.oid == oid)
    }

    pub fn role(&self, oid: u32) -> Option<&Rc<Role>> {
        self.roles.iter().find(|role| role.oid == oid)
    }

    pub fn role_named(&self, name: &str) -> Option<&Rc<Role>> {
        self.role_by_name.get(name)
    }

    /// Whether what is in a schema can be named without it.
    pub fn is_on_path(&self, namespace: &Namespace) -> bool {
        namespace.oid == CATALOG_OID || namespace.name == self.session.database
    }
}
