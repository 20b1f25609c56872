//! Functions about the session, and about the objects in the catalogs.

use skep_model::{Privilege, Result, bail, error};

use super::general::quote_literal;
use super::{Call, Function, function};
use crate::codec::EPOCH_MICROS;
use crate::names::quote_ident;
use crate::objects::{Class, Constraint};
use crate::relations::{self, PG_CATALOG, PG_CLASS, PG_DATABASE, PG_NAMESPACE, PG_PROC, UTF8};
use crate::run::Assignment;
use crate::types::*;
use crate::value::Value;

/// The engine answers these too, so they do not make a query one of the catalogs.
pub(super) static SHARED_WITH_HIVE: &[Function] = &[
    function("now current_timestamp", &[], TIMESTAMPTZ, |c| {
        Ok((c.catalog().session.now.timestamp_micros() - EPOCH_MICROS).into())
    }),
    function("current_database current_catalog current_schema", &[], NAME, |c| {
        Ok((&c.catalog().session.database).into())
    }),
    function("current_user session_user current_role user", &[], NAME, |c| {
        Ok((&c.catalog().session.user).into())
    }),
];

pub(super) static ALL: &[Function] = &[
    function("version", &[], TEXT, |c| {
        let version = setting(c, "server_version").unwrap_or_default();
        Ok(format!("PostgreSQL {version} (Skep {}), 64-bit", env!("CARGO_PKG_VERSION")).into())
    }),
    function("current_schemas", &[BOOL], NAMES, |c| {
        let implicit = c.get(0).is_true().then_some(PG_CATALOG);
        Ok(implicit.into_iter().chain([c.catalog().session.database.as_str()]).collect())
    }),
    function("current_setting", &[TEXT, BOOL], TEXT, |c| match setting(c, c.text(0)) {
        None if !c.get(1).is_true() => {
            bail!(NotFound, "unrecognized configuration parameter \"{}\"", c.text(0))
        }
        value => Ok(value.into()),
    })
    .optional(1),
    function("set_config", &[TEXT, TEXT, BOOL], TEXT, |c| {
        let (name, value, is_local) =
            (c.text(0).to_owned(), c.text(1).to_owned(), c.get(2).is_true());
        c.run.spend(c.get(0).size() + size_of::<Assignment>())?;
        c.run.assignments.push(Assignment { name, value, is_local });
        Ok(c.get(1).clone())
    }),
    function("pg_backend_pid", &[], INT4, |c| Ok(c.catalog().session.process_id.into())),
    function("pg_client_encoding getdatabaseencoding", &[], NAME, |_| Ok("UTF8".into())),
    function("pg_encoding_to_char", &[INT4], NAME, |c| {
        Ok(if c.int(0) == i64::from(UTF8) { "UTF8" } else { "" }.into())
    }),
    function("pg_char_to_encoding", &[NAME], INT4, |c| {
        Ok(if c.text(0).eq_ignore_ascii_case("UTF8") { UTF8 } else { -1 }.into())
    }),
    function("pg_is_in_recovery", &[], BOOL, |_| Ok(false.into())),
    // Pools call it on a connection that comes back. No lock can have been taken.
    function("pg_advisory_unlock_all", &[], TEXT, |_| Ok("".into())),
    function("pg_get_keywords", &[], RECORD, |_| {
        Ok(skep_syntax::reserved_words()
            .map(|word| Value::from_iter([word, "R", "reserved"]))
            .collect())
    })
    .returning_set(&[("word", TEXT), ("catcode", CHAR), ("catdesc", TEXT)]),
    function("quote_ident", &[TEXT], TEXT, |c| Ok(quote_ident(c.text(0)).into())),
    function("quote_literal", &[TEXT], TEXT, |c| Ok(quote_literal(c.text(0)).into())),
    // Types.
    function("format_type", &[OID, INT4], TEXT, |c| {
        Ok((!c.get(0).is_null()).then(|| Type(c.oid(0)).format(c.int(1))).into())
    })
    .taking_nulls(),
    function("pg_typeof", &[ANY], REGTYPE, |c| Ok(c.types[0].into())).taking_nulls(),
    function("_pg_char_max_length", &[OID, INT4], INT4, |c| {
        Ok(Type(c.oid(0)).length(c.int(1)).into())
    }),
    function("_pg_numeric_precision", &[OID, INT4], INT4, |c| {
        Ok(Type(c.oid(0)).precision(c.int(1)).into())
    }),
    function("_pg_numeric_scale", &[OID, INT4], INT4, |c| {
        Ok(Type(c.oid(0)).scale(c.int(1)).into())
    }),
    // Names.
    function("to_regclass", &[TEXT], REGCLASS, |c| {
        Ok(c.catalog().find_oid(REGCLASS, c.text(0)).into())
    })
    .of_warehouse(),
    function("to_regnamespace", &[TEXT], REGNAMESPACE, |c| {
        Ok(c.catalog().find_oid(REGNAMESPACE, c.text(0)).into())
    })
    .of_warehouse(),
    function("to_regtype", &[TEXT], REGTYPE, |c| Ok(Type::named(c.text(0)).into())),
    function("pg_get_userbyid", &[OID], NAME, |c| {
        let name = c.catalog().role(c.oid(0)).map(|role| role.account.name.clone());
        Ok(name.unwrap_or_else(|| format!("unknown (OID={})", c.oid(0))).into())
    })
    .of_warehouse(),
    function("pg_table_is_visible", &[OID], BOOL, |c| {
        Ok(class(c, 0).map(|it| c.catalog().is_on_path(&it.namespace)).into())
    })
    .of_warehouse(),
    function("pg_function_is_visible", &[OID], BOOL, |c| {
        Ok(c.catalog().procedure(c.oid(0)).map(|it| c.catalog().is_on_path(&it.namespace)).into())
    })
    .of_warehouse(),
    function(
        "pg_type_is_visible pg_collation_is_visible pg_operator_is_visible pg_opclass_is_visible \
         pg_opfamily_is_visible pg_conversion_is_visible pg_statistics_obj_is_visible",
        &[OID],
        BOOL,
        |_| Ok(true.into()),
    ),
    function("pg_my_temp_schema", &[], OID, |_| Ok(Value::Int(0))),
    function("pg_is_other_temp_schema pg_relation_is_publishable", &[OID], BOOL, |_| {
        Ok(false.into())
    }),
    // Definitions and comments.
    function("pg_get_expr", &[TEXT, OID, BOOL], TEXT, |c| Ok(c.get(0).clone())).optional(1),
    function("pg_get_viewdef", &[REGCLASS, ANY], TEXT, |c| {
        Ok(class(c, 0).and_then(Class::view_text).into())
    })
    .optional(1)
    .of_warehouse(),
    function("pg_get_constraintdef", &[OID, BOOL], TEXT, constraint_definition)
        .optional(1)
        .of_warehouse(),
    function("pg_get_indexdef", &[REGCLASS, INT4, BOOL], TEXT, |c| {
        let definition = |key: &Constraint| match c.int(1) as usize {
            0 => index_definition(key),
            number => {
                key.class.column_list(key.columns.get(number - 1..number).unwrap_or_default())
            }
        };
        Ok(c.catalog().constraint(c.oid(0)).map(definition).into())
    })
    .optional(2)
    .of_warehouse(),
    function("pg_get_function_arguments pg_get_function_identity_arguments", &[OID], TEXT, |c| {
        Ok(c.catalog().procedure(c.oid(0)).map(|it| &it.routine.arguments).into())
    })
    .of_warehouse(),
    function("pg_get_function_result", &[OID], TEXT, |_| Ok(ANY.to_string().into())),
    function("obj_description shobj_description", &[OID, NAME], TEXT, description)
        .optional(1)
        .of_warehouse(),
    function("col_description", &[OID, INT4], TEXT, |c| {
        let column = c.catalog().class(c.oid(0)).and_then(|it| it.attribute(c.int(1) as usize));
        Ok(column.as_ref().and_then(|column| column.comment()).into())
    })
    .of_warehouse(),
    // As in PostgreSQL, the definition of an object that does not exist is NULL.
    function(
        "pg_get_triggerdef pg_get_ruledef pg_get_partkeydef pg_get_partition_constraintdef \
         pg_get_statisticsobjdef pg_get_statisticsobjdef_columns pg_get_serial_sequence \
         pg_get_functiondef pg_get_function_sqlbody pg_tablespace_location",
        &[ANY, ANY],
        TEXT,
        |_| Ok(Value::Null),
    )
    .optional(1),
    function("pg_partition_ancestors", &[REGCLASS], REGCLASS, |_| Ok(Value::Null))
        .returning_set(&[]),
    // A size would take a listing of files, so it is left unknown.
    function(
        "pg_relation_size pg_table_size pg_total_relation_size pg_indexes_size pg_database_size \
         pg_tablespace_size pg_stat_get_numscans",
        &[ANY],
        INT8,
        |_| Ok(Value::Null),
    ),
    function("pg_size_pretty", &[INT8], TEXT, |c| Ok(pretty_size(c.int(0)).into())),
    // Privileges.
    function("has_table_privilege", &[REGCLASS, TEXT], BOOL, |c| holds(c, 0, |_| vec![None]))
        .of_warehouse(),
    function("has_table_privilege", &[REGROLE, REGCLASS, TEXT], BOOL, |c| {
        holds(c, 1, |_| vec![None])
    })
    .of_warehouse(),
    function("has_any_column_privilege", &[REGCLASS, TEXT], BOOL, |c| holds(c, 0, |all| all))
        .of_warehouse(),
    function("has_any_column_privilege", &[REGROLE, REGCLASS, TEXT], BOOL, |c| {
        holds(c, 1, |all| all)
    })
    .of_warehouse(),
    function("has_column_privilege", &[REGCLASS, ANY, TEXT], BOOL, |c| holds_on_column(c, 0))
        .of_warehouse(),
    function("has_column_privilege", &[REGROLE, REGCLASS, ANY, TEXT], BOOL, |c| {
        holds_on_column(c, 1)
    })
    .of_warehouse(),
    function("has_schema_privilege has_database_privilege", &[REGNAMESPACE, TEXT], BOOL, |c| {
        holds_on_schema(c, 0)
    })
    .of_warehouse(),
    function(
        "has_schema_privilege has_database_privilege",
        &[REGROLE, REGNAMESPACE, TEXT],
        BOOL,
        |c| holds_on_schema(c, 1),
    )
    .of_warehouse(),
    function("has_function_privilege has_type_privilege", &[ANY, TEXT], BOOL, |_| Ok(true.into())),
    function("pg_has_role", &[REGROLE, TEXT], BOOL, |c| has_role(c, 0)).of_warehouse(),
    function("pg_has_role", &[REGROLE, REGROLE, TEXT], BOOL, |c| has_role(c, 1)).of_warehouse(),
];

fn setting(call: &Call, name: &str) -> Option<String> {
    let assigned = call.run.assignments.iter().rev().map(|it| (&it.name, &it.value));
    let mut all =
        assigned.chain(call.catalog().session.settings.iter().map(|(name, value)| (name, value)));
    all.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.clone())
}

fn class<'r>(call: &Call<'_, 'r>, index: usize) -> Option<&'r Class> {
    call.catalog().class(call.oid(index)).map(|class| &**class)
}

fn description(call: &mut Call) -> Result<Value> {
    let (catalog, oid) = (call.catalog(), call.oid(0));
    let of_class = || catalog.class(oid)?.comment();
    let of_namespace = || catalog.namespace(oid)?.comment();
    let of_procedure = || catalog.procedure(oid)?.routine.description.as_ref();
    Ok(match relations::fixed_oid(call.text(1)) {
        Some(PG_CLASS) => of_class(),
        Some(PG_NAMESPACE | PG_DATABASE) => of_namespace(),
        Some(PG_PROC) => of_procedure(),
        _ if call.values.len() == 1 => of_class().or_else(of_namespace).or_else(of_procedure),
        _ => None,
    }
    .into())
}

fn constraint_definition(call: &mut Call) -> Result<Value> {
    let Some(constraint) = call.catalog().constraint(call.oid(0)) else { return Ok(Value::Null) };
    let subject = constraint
        .check
        .clone()
        .unwrap_or_else(|| constraint.class.column_list(&constraint.columns));
    let parent = constraint.parent.as_ref().map(|(class, columns)| {
        format!(
            " REFERENCES {}({})",
            call.catalog().name_of(REGCLASS, class.oid),
            class.column_list(columns)
        )
    });
    Ok(format!("{} ({subject}){}", constraint.keyword(), parent.unwrap_or_default()).into())
}

pub fn index_definition(Constraint { name, class, columns, .. }: &Constraint) -> String {
    let [name, schema, table] =
        [name, &class.namespace.name, &class.name].map(|it| quote_ident(it));
    format!(
        "CREATE UNIQUE INDEX {name} ON {schema}.{table} USING btree ({})",
        class.column_list(columns)
    )
}

/// In the largest unit of which there are at least ten.
fn pretty_size(bytes: i64) -> String {
    let units = (0..).zip(["bytes", "kB", "MB", "GB", "TB", "PB"]);
    let sizes = units.map(|(power, unit)| ((bytes as f64 / 1024f64.powi(power)).round(), unit));
    let (size, unit) = sizes
        .reduce(|last, next| if last.0.abs() < 10_240.0 { last } else { next })
        .unwrap_or_default();
    format!("{size} {unit}")
}

/// The rights of the user that a call asks about: `object` is 1 if its first argument names one.
fn rights<'r>(call: &Call<'_, 'r>, object: usize) -> Result<&'r skep_metastore::Rights> {
    let catalog = call.catalog();
    if object > 0
        && catalog.role_named(&catalog.session.user).is_none_or(|own| own.oid != call.oid(0))
    {
        return Err(error!(Unsupported, "Only your own privileges can be tested")
            .with_hint("use SHOW GRANT"));
    }
    catalog.rights.as_ref().ok_or_else(|| error!(Internal, "the warehouse was not read"))
}

/// The privileges in a call's last argument, each with whether it must be grantable.
fn asked(call: &Call) -> Vec<(String, bool)> {
    let privileges = call.text(call.values.len() - 1).to_uppercase();
    let privilege = |text: &str| match text.trim().strip_suffix(" WITH GRANT OPTION") {
        Some(name) => (name.into(), true),
        None => (text.trim().into(), false),
    };
    privileges.split(',').map(privilege).collect()
}

type Columns<'a> = Vec<Option<&'a str>>;

/// `choose` picks from the table's columns those to test. `None` is the whole table.
fn holds<'r>(
    call: &Call<'_, 'r>,
    object: usize,
    choose: impl Fn(Columns<'r>) -> Columns<'r>,
) -> Result<Value> {
    let rights = rights(call, object)?;
    let Some(class) = class(call, object) else { return Ok(Value::Null) };
    let is_held = |(name, grantable): &(String, bool)| {
        let Some(table) = class.table() else { return name == "SELECT" && !grantable };
        let columns =
            choose(table.all_columns().map(|column| Some(column.name.as_str())).collect());
        match Privilege::OF_ROWS.into_iter().find(|privilege| privilege.to_string() == *name) {
            Some(privilege) => {
                columns.into_iter().any(|it| rights.holds(privilege, table, it, *grantable))
            }
            None => rights.owns(table),
        }
    };
    Ok(asked(call).iter().any(is_held).into())
}

fn holds_on_column(call: &Call, object: usize) -> Result<Value> {
    let column = call.get(object + 1);
    holds(call, object, |all| {
        let named = (1..)
            .zip(all)
            .filter(|(number, name)| *number == column.int() || *name == Some(column.text()));
        named.map(|(_, name)| name).collect()
    })
}

fn holds_on_schema(call: &Call, object: usize) -> Result<Value> {
    let (rights, asked) = (rights(call, object)?, asked(call));
    let is_held = |name: &str| {
        let may_create = |grantable| rights.holds_on_database(name, Privilege::Create, grantable);
        asked.iter().any(|(privilege, grantable)| {
            (privilege != "CREATE" && !grantable) || may_create(*grantable)
        })
    };
    Ok(call.catalog().namespace(call.oid(object)).map(|it| is_held(&it.name)).into())
}

fn has_role(call: &Call, object: usize) -> Result<Value> {
    let rights = rights(call, object)?;
    let is_held = |name: &str| {
        rights.is_admin() || name == rights.user() || rights.roles().any(|it| it == name)
    };
    Ok(call.catalog().role(call.oid(object)).is_some_and(|it| is_held(&it.account.name)).into())
}
