//! The kinds of object that the catalogs describe.

use std::rc::Rc;
use std::sync::Arc;

use skep_model::secrets::redact;
use skep_model::{Column, Database, Privilege, Rule, Table, TableKind};

use crate::names::quote_ident;
use crate::relations::{INFORMATION_SCHEMA, Relation};
use crate::{Account, Routine, Type};

pub struct Namespace {
    pub oid: u32,
    pub name: String,
    pub owner: Rc<Role>,
    /// `None` for the catalogs' own schemas.
    pub database: Option<Arc<Database>>,
}

pub struct Role {
    pub oid: u32,
    pub account: Account,
}

/// A row of `pg_class`.
pub struct Class {
    pub oid: u32,
    pub name: String,
    pub namespace: Rc<Namespace>,
    pub owner: Rc<Role>,
    pub shape: Shape,
}

pub enum Shape {
    Table(Arc<Table>),
    Catalog(&'static Relation),
    /// The index that PostgreSQL would keep for a key, on these columns of a table.
    Key(Arc<Table>, Vec<usize>),
}

pub struct Attribute {
    pub class: Rc<Class>,
    /// From 1.
    pub number: usize,
}

pub struct Constraint {
    pub oid: u32,
    pub name: String,
    pub class: Rc<Class>,
    /// `contype`: primary, unique, foreign or check.
    pub kind: &'static str,
    pub columns: Vec<usize>,
    pub index: Option<Rc<Class>>,
    pub parent: Option<(Rc<Class>, Vec<usize>)>,
    pub check: Option<String>,
    pub is_enforced: bool,
}

/// One column of a primary, unique or foreign key.
pub struct KeyColumn {
    pub constraint: String,
    pub column: Attribute,
    /// The column that a foreign key refers to, or else the same one.
    pub used: Attribute,
    pub position: usize,
    pub position_in_parent: Option<usize>,
}

/// A comment, with the OIDs of its object and of the catalog that lists that.
pub struct Description {
    pub catalog: u32,
    pub object: u32,
    /// 0 for the whole object.
    pub column: usize,
    pub text: String,
}

pub struct Procedure {
    pub oid: u32,
    pub namespace: Rc<Namespace>,
    pub routine: Routine,
}

/// A privilege on a table that someone holds.
pub struct Held {
    pub class: Rc<Class>,
    pub grantor: String,
    pub grantee: String,
    pub privilege: Privilege,
    pub is_grantable: bool,
}

impl Namespace {
    pub fn comment(&self) -> Option<&String> {
        self.database.as_ref()?.comment.as_ref()
    }
}

impl Constraint {
    pub fn keyword(&self) -> &'static str {
        match self.kind {
            "p" => "PRIMARY KEY",
            "u" => "UNIQUE",
            "f" => "FOREIGN KEY",
            _ => "CHECK",
        }
    }
}

impl Class {
    pub fn table(&self) -> Option<&Table> {
        if let Shape::Table(table) = &self.shape { Some(table) } else { None }
    }

    /// `relkind`.
    pub fn kind(&self) -> &'static str {
        match (&self.shape, self.table().map(|table| &table.kind)) {
            (Shape::Key(..), _) => "i",
            (_, Some(TableKind::View(_))) => "v",
            (_, Some(TableKind::MaterializedView(_))) => "m",
            _ if self.namespace.name == INFORMATION_SCHEMA => "v",
            _ => "r",
        }
    }

    pub fn comment(&self) -> Option<&String> {
        self.table()?.properties.get("comment")
    }

    pub fn view_text(&self) -> Option<String> {
        match &self.table()?.kind {
            TableKind::View(view) | TableKind::MaterializedView(view) => {
                Some(format!("{};", redact(&view.text)))
            }
            _ => None,
        }
    }

    pub fn count_rules(&self, is_wanted: fn(&Rule) -> bool) -> usize {
        let constraints = self.table().into_iter().flat_map(|table| &table.declared.constraints);
        constraints.filter(|constraint| is_wanted(&constraint.rule)).count()
    }

    pub fn width(&self) -> usize {
        match &self.shape {
            Shape::Table(table) => table.columns.len() + table.partition_columns.len(),
            Shape::Catalog(relation) => relation.columns.len(),
            Shape::Key(_, columns) => columns.len(),
        }
    }

    pub fn attributes(self: &Rc<Self>) -> impl Iterator<Item = Attribute> {
        (1..=self.width()).map(|number| Attribute { class: self.clone(), number })
    }

    pub fn attribute(self: &Rc<Self>, number: usize) -> Option<Attribute> {
        (1..=self.width()).contains(&number).then(|| Attribute { class: self.clone(), number })
    }

    pub fn numbers_of(&self, names: &[String]) -> Vec<usize> {
        let number =
            |name: &String| Some(self.table()?.all_columns().position(|it| it.name == *name)? + 1);
        names.iter().filter_map(number).collect()
    }

    /// Columns as a definition lists them.
    pub fn column_list(self: &Rc<Self>, numbers: &[usize]) -> String {
        let names =
            numbers.iter().filter_map(|number| Some(quote_ident(self.attribute(*number)?.name())));
        names.collect::<Vec<_>>().join(", ")
    }
}

impl Attribute {
    /// `None` for a column of a catalog.
    fn column(&self) -> Option<&Column> {
        match &self.class.shape {
            Shape::Table(table) => table.all_columns().nth(self.number - 1),
            Shape::Key(table, numbers) => table.all_columns().nth(numbers[self.number - 1] - 1),
            Shape::Catalog(_) => None,
        }
    }

    pub fn name(&self) -> &str {
        match &self.class.shape {
            Shape::Catalog(relation) => relation.columns[self.number - 1].0,
            _ => self.column().map_or("", |column| &column.name),
        }
    }

    pub fn ty(&self) -> Type {
        match &self.class.shape {
            Shape::Catalog(relation) => relation.columns[self.number - 1].1,
            _ => self.column().map_or(Type::UNKNOWN, |column| Type::of(&column.ty)),
        }
    }

    pub fn modifier(&self) -> i64 {
        self.column().map_or(-1, |column| Type::modifier(&column.ty).into())
    }

    pub fn comment(&self) -> Option<&String> {
        self.class.table().and(self.column())?.comment.as_ref()
    }

    /// Those that writes keep to.
    fn rules(&self) -> impl Iterator<Item = &Rule> {
        let constraints =
            self.class.table().into_iter().flat_map(|table| &table.declared.constraints);
        constraints.filter(|it| it.enforced && it.columns == [self.name()]).map(|it| &it.rule)
    }

    pub fn is_not_null(&self) -> bool {
        self.rules().any(|rule| *rule == Rule::NotNull)
    }

    pub fn default(&self) -> Option<String> {
        self.rules().find_map(|rule| match rule {
            Rule::Default { expression, .. } => Some(redact(expression).into()),
            _ => None,
        })
    }
}
