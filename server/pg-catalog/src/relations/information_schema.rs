//! `information_schema`.

use crate::objects::Attribute;
use crate::types::*;

use super::PG_CATALOG;

relations! { ALL, c;
    information_schema_catalog_name(r in [()]) { catalog_name: NAME = &c.session.database }
    schemata(r in c.namespaces) {
        catalog_name: NAME = &c.session.database, schema_name: NAME = &r.name,
        schema_owner: NAME = &r.owner.account.name, default_character_set_catalog: NAME = (),
        default_character_set_schema: NAME = (), default_character_set_name: NAME = (),
        sql_path: VARCHAR = (),
    }
    tables(r in c.classes, if matches!(r.kind(), "r" | "v")) {
        table_catalog: NAME = &c.session.database, table_schema: NAME = &r.namespace.name,
        table_name: NAME = &r.name,
        table_type: VARCHAR = if r.kind() == "v" { "VIEW" } else { "BASE TABLE" },
        self_referencing_column_name: NAME = (), reference_generation: VARCHAR = (),
        user_defined_type_catalog: NAME = (), user_defined_type_schema: NAME = (),
        user_defined_type_name: NAME = (), is_insertable_into: VARCHAR = yes_or_no(r.kind() == "r"),
        is_typed: VARCHAR = "NO", commit_action: VARCHAR = (),
    }
    views(r in c.classes, if r.kind() == "v") {
        table_catalog: NAME = &c.session.database, table_schema: NAME = &r.namespace.name,
        table_name: NAME = &r.name, view_definition: VARCHAR = r.view_text(),
        check_option: VARCHAR = "NONE", is_updatable: VARCHAR = "NO", is_insertable_into: VARCHAR = "NO",
        is_trigger_updatable: VARCHAR = "NO", is_trigger_deletable: VARCHAR = "NO",
        is_trigger_insertable_into: VARCHAR = "NO",
    }
    columns(r in c.attributes(), if matches!(r.class.kind(), "r" | "v")) {
        table_catalog: NAME = &c.session.database, table_schema: NAME = &r.class.namespace.name,
        table_name: NAME = &r.class.name, column_name: NAME = r.name(), ordinal_position: INT4 = r.number,
        column_default: VARCHAR = r.default(), is_nullable: VARCHAR = yes_or_no(!r.is_not_null()),
        data_type: VARCHAR = if r.ty().element().is_some() { "ARRAY".into() } else { r.ty().to_string() },
        character_maximum_length: INT4 = r.ty().length(r.modifier()),
        character_octet_length: INT4 = octet_length(r),
        numeric_precision: INT4 = r.ty().precision(r.modifier()),
        numeric_precision_radix: INT4 = r.ty().precision(r.modifier()).map(|_| if r.ty() == NUMERIC { 10 } else { 2 }),
        numeric_scale: INT4 = r.ty().scale(r.modifier()),
        datetime_precision: INT4 = (r.ty().category() == "D").then(|| if r.ty() == DATE { 0 } else { 6 }),
        interval_type: VARCHAR = (), interval_precision: INT4 = (), character_set_catalog: NAME = (),
        character_set_schema: NAME = (), character_set_name: NAME = (), collation_catalog: NAME = (),
        collation_schema: NAME = (), collation_name: NAME = (), domain_catalog: NAME = (),
        domain_schema: NAME = (), domain_name: NAME = (), udt_catalog: NAME = &c.session.database,
        udt_schema: NAME = PG_CATALOG, udt_name: NAME = r.ty().name(), scope_catalog: NAME = (),
        scope_schema: NAME = (), scope_name: NAME = (), maximum_cardinality: INT4 = (),
        dtd_identifier: NAME = r.number.to_string(), is_self_referencing: VARCHAR = "NO",
        is_identity: VARCHAR = "NO", identity_generation: VARCHAR = (), identity_start: VARCHAR = (),
        identity_increment: VARCHAR = (), identity_maximum: VARCHAR = (), identity_minimum: VARCHAR = (),
        identity_cycle: VARCHAR = "NO", is_generated: VARCHAR = "NEVER",
        generation_expression: VARCHAR = (), is_updatable: VARCHAR = yes_or_no(r.class.kind() == "r"),
    }
    table_constraints(r in c.constraints) {
        constraint_catalog: NAME = &c.session.database, constraint_schema: NAME = &r.class.namespace.name,
        constraint_name: NAME = &r.name, table_catalog: NAME = &c.session.database,
        table_schema: NAME = &r.class.namespace.name, table_name: NAME = &r.class.name,
        constraint_type: VARCHAR = r.keyword(), is_deferrable: VARCHAR = "NO",
        initially_deferred: VARCHAR = "NO", enforced: VARCHAR = yes_or_no(r.is_enforced),
        nulls_distinct: VARCHAR = (r.kind == "u").then_some("YES"),
    }
    check_constraints(r in c.constraints, if r.check.is_some()) {
        constraint_catalog: NAME = &c.session.database, constraint_schema: NAME = &r.class.namespace.name,
        constraint_name: NAME = &r.name, check_clause: VARCHAR = r.check.as_ref(),
    }
    referential_constraints(r in c.constraints, if r.parent.is_some()) {
        constraint_catalog: NAME = &c.session.database, constraint_schema: NAME = &r.class.namespace.name,
        constraint_name: NAME = &r.name, unique_constraint_catalog: NAME = &c.session.database,
        unique_constraint_schema: NAME = c.key_of(r).map(|key| &key.class.namespace.name),
        unique_constraint_name: NAME = c.key_of(r).map(|key| &key.name), match_option: VARCHAR = "NONE",
        update_rule: VARCHAR = "NO ACTION", delete_rule: VARCHAR = "NO ACTION",
    }
    key_column_usage(r in c.key_columns()) {
        constraint_catalog: NAME = &c.session.database,
        constraint_schema: NAME = &r.column.class.namespace.name, constraint_name: NAME = &r.constraint,
        table_catalog: NAME = &c.session.database, table_schema: NAME = &r.column.class.namespace.name,
        table_name: NAME = &r.column.class.name, column_name: NAME = r.column.name(),
        ordinal_position: INT4 = r.position, position_in_unique_constraint: INT4 = r.position_in_parent,
    }
    constraint_column_usage(r in c.key_columns()) {
        table_catalog: NAME = &c.session.database, table_schema: NAME = &r.used.class.namespace.name,
        table_name: NAME = &r.used.class.name, column_name: NAME = r.used.name(),
        constraint_catalog: NAME = &c.session.database,
        constraint_schema: NAME = &r.column.class.namespace.name, constraint_name: NAME = &r.constraint,
    }
    table_privileges(r in c.held()) {
        grantor: NAME = &r.grantor, grantee: NAME = &r.grantee, table_catalog: NAME = &c.session.database,
        table_schema: NAME = &r.class.namespace.name, table_name: NAME = &r.class.name,
        privilege_type: VARCHAR = r.privilege.to_string(), is_grantable: VARCHAR = yes_or_no(r.is_grantable),
        with_hierarchy: VARCHAR = yes_or_no(r.privilege == skep_model::Privilege::Select),
    }
    routines(r in c.procedures) {
        specific_catalog: NAME = &c.session.database, specific_schema: NAME = &r.namespace.name,
        specific_name: NAME = format!("{}_{}", r.routine.name, r.oid),
        routine_catalog: NAME = &c.session.database, routine_schema: NAME = &r.namespace.name,
        routine_name: NAME = &r.routine.name, routine_type: VARCHAR = "FUNCTION",
        data_type: VARCHAR = ANY.to_string(), routine_body: VARCHAR = "EXTERNAL",
        routine_definition: VARCHAR = (), external_language: VARCHAR = "SQL",
    }
    character_sets(r in ["UTF8"]) {
        character_set_catalog: NAME = (), character_set_schema: NAME = (), character_set_name: NAME = *r,
        character_repertoire: NAME = "UCS", form_of_use: NAME = *r,
        default_collate_catalog: NAME = &c.session.database, default_collate_schema: NAME = (),
        default_collate_name: NAME = (),
    }
}

fn yes_or_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

/// A character takes up to four bytes, and a value up to a gigabyte.
fn octet_length(column: &Attribute) -> Option<i64> {
    let length = column.ty().length(column.modifier()).map(|length| 4 * length);
    length.or((column.ty() == TEXT).then_some(1 << 30))
}
