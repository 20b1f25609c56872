//! The functions that catalog queries call.

mod general;
mod server;

use skep_model::Result;

use crate::catalog::Catalog;
use crate::run::Run;
use crate::types::Type;
use crate::value::Value;

pub use general::to_json;
pub use server::index_definition;

pub struct Function {
    /// Separated by spaces.
    names: &'static str,
    /// ANYARRAY is the type of the first argument, and ANYELEMENT that of its elements.
    parameters: &'static [Type],
    /// How many of the last parameters may be left out.
    optional: usize,
    /// Whether the last parameter may be repeated.
    is_variadic: bool,
    pub result: Type,
    /// The columns of a result of type RECORD.
    pub fields: &'static [(&'static str, Type)],
    /// Otherwise any NULL argument makes the result NULL.
    pub takes_nulls: bool,
    /// Then the body gives a list of results.
    pub returns_set: bool,
    pub reads_warehouse: bool,
    pub body: fn(&mut Call) -> Result<Value>,
}

pub struct Call<'c, 'r> {
    pub run: &'c mut Run<'r>,
    pub values: &'c [Value],
    pub types: &'c [Type],
}

impl<'c, 'r> Call<'c, 'r> {
    /// An argument that was left out is NULL.
    fn get(&self, index: usize) -> &'c Value {
        self.values.get(index).unwrap_or(&Value::Null)
    }

    fn text(&self, index: usize) -> &'c str {
        self.get(index).text()
    }

    fn int(&self, index: usize) -> i64 {
        self.get(index).int()
    }

    fn oid(&self, index: usize) -> u32 {
        self.int(index) as u32
    }

    fn list(&self, index: usize) -> &'c [Value] {
        self.get(index).list()
    }

    fn catalog(&self) -> &'r Catalog<'r> {
        self.run.catalog
    }
}

const fn function(
    names: &'static str,
    parameters: &'static [Type],
    result: Type,
    body: fn(&mut Call) -> Result<Value>,
) -> Function {
    Function {
        names,
        parameters,
        optional: 0,
        is_variadic: false,
        result,
        fields: &[],
        takes_nulls: false,
        returns_set: false,
        reads_warehouse: false,
        body,
    }
}

impl Function {
    const fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    const fn variadic(self) -> Self {
        Self { is_variadic: true, ..self }
    }

    const fn taking_nulls(self) -> Self {
        Self { takes_nulls: true, ..self }
    }

    const fn returning_set(self, fields: &'static [(&'static str, Type)]) -> Self {
        Self { returns_set: true, fields, ..self }
    }

    const fn of_warehouse(self) -> Self {
        Self { reads_warehouse: true, ..self }
    }

    fn is_named(&self, name: &str) -> bool {
        self.names.split_whitespace().any(|own| own == name)
    }

    pub fn parameter(&self, index: usize) -> Type {
        self.parameters[index.min(self.parameters.len() - 1)]
    }
}

pub fn find(name: &str, arguments: usize) -> Option<&'static Function> {
    [general::ALL, server::ALL, server::SHARED_WITH_HIVE].into_iter().flatten().find(|function| {
        let most = function.parameters.len();
        function.is_named(name)
            && arguments >= most - function.optional
            && (function.is_variadic || arguments <= most)
    })
}

/// Whether a call of this function can only be answered here.
pub fn is_about_the_server(name: &str) -> bool {
    server::ALL.iter().any(|function| function.is_named(name))
}
