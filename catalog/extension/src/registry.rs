//! Extensions, and finding their parts by name.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::optimizer::OptimizerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use skep_model::{Result, bail, error};

use crate::{
    DatabaseHandler, Routes, Service, StatementParser, StorageHandler, SystemTable, TableFunction,
};

/// Fill in the parts that it has, and leave the rest to `..Extension::default()`.
#[derive(Clone, Default)]
pub struct Extension {
    pub name: String,
    pub statements: Vec<Arc<dyn StatementParser>>,
    pub storage_handlers: Vec<Arc<dyn StorageHandler>>,
    pub database_handlers: Vec<Arc<dyn DatabaseHandler>>,
    pub table_functions: Vec<Arc<dyn TableFunction>>,
    pub system_tables: Vec<Arc<dyn SystemTable>>,
    /// They run after Skep's own.
    pub optimizer_rules: Vec<Arc<dyn OptimizerRule + Send + Sync>>,
    pub physical_rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
    pub routes: Vec<Arc<dyn Routes>>,
    pub services: Vec<Arc<dyn Service>>,
}

impl Extension {
    /// The kind and the name of each part, as SHOW EXTENSIONS lists them.
    pub fn parts(&self) -> Vec<(&'static str, &str)> {
        let mut parts = Vec::new();
        parts.extend(self.statements.iter().map(|part| ("statement", part.name())));
        let handlers = self.storage_handlers.iter().flat_map(|part| part.names());
        parts.extend(handlers.map(|name| ("storage handler", name)));
        parts.extend(self.database_handlers.iter().map(|part| ("database handler", part.name())));
        parts.extend(self.table_functions.iter().map(|part| ("table function", part.name())));
        parts.extend(self.system_tables.iter().map(|part| ("system table", part.name())));
        parts.extend(self.optimizer_rules.iter().map(|part| ("optimizer rule", part.name())));
        parts.extend(self.physical_rules.iter().map(|part| ("physical rule", part.name())));
        parts.extend(self.routes.iter().map(|part| ("route", part.prefix())));
        parts.extend(self.services.iter().map(|part| ("service", part.name())));
        parts
    }
}

#[derive(Default)]
pub struct Registry {
    extensions: Vec<Extension>,
}

impl Registry {
    /// Fails if two parts of one kind have one name.
    pub fn new(extensions: Vec<Extension>) -> Result<Self> {
        let mut owners = HashMap::new();
        for extension in &extensions {
            for (kind, name) in extension.parts() {
                if let Some(first) = owners.insert((kind, name.to_lowercase()), &extension.name) {
                    let second = &extension.name;
                    bail!(AlreadyExists, "Extensions {first} and {second} both add {kind} {name}");
                }
            }
        }
        Ok(Self { extensions })
    }

    pub fn extensions(&self) -> &[Extension] {
        &self.extensions
    }

    /// The parts of one kind, from every extension: `registry.all(|e| &e.services)`.
    pub fn all<'a, T: 'a>(
        &'a self,
        kind: fn(&Extension) -> &Vec<T>,
    ) -> impl Iterator<Item = &'a T> {
        self.extensions.iter().flat_map(kind)
    }

    pub fn storage_handler(&self, class: &str) -> Result<&Arc<dyn StorageHandler>> {
        self.all(|e| &e.storage_handlers)
            .find(|handler| handler.names().iter().any(|name| name.eq_ignore_ascii_case(class)))
            .ok_or_else(|| {
                error!(Unsupported, "Storage handler {class} is not supported")
                    .with_hint("SHOW EXTENSIONS lists those that are")
            })
    }

    pub fn database_handler(&self, name: &str) -> Option<&Arc<dyn DatabaseHandler>> {
        self.all(|e| &e.database_handlers).find(|handler| handler.name() == name)
    }

    pub fn table_function(&self, name: &str) -> Option<&Arc<dyn TableFunction>> {
        self.all(|e| &e.table_functions).find(|function| function.name() == name)
    }

    pub fn system_table(&self, name: &str) -> Option<&Arc<dyn SystemTable>> {
        self.all(|e| &e.system_tables).find(|table| table.name() == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Host;

    struct Page;

    impl Routes for Page {
        fn prefix(&self) -> &str {
            "/page"
        }

        fn router(&self, _: Arc<dyn Host>) -> axum::Router {
            axum::Router::new()
        }
    }

    #[test]
    fn a_name_belongs_to_one_extension() {
        let named = |name: &str| Extension {
            name: name.into(),
            routes: vec![Arc::new(Page)],
            ..Extension::default()
        };
        let error = Registry::new(vec![named("a"), named("b")]).err().unwrap();
        assert_eq!(error.message, "Extensions a and b both add route /page");
    }
}
