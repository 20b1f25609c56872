//! The tables of `pg_catalog` about schemas, tables, columns, constraints, types and functions.

use std::collections::BTreeMap;
use std::rc::Rc;

use skep_model::{Privilege, Rule};

use crate::Value;
use crate::catalog::{ADMIN_OID, CATALOG_OID, Catalog};
use crate::functions::index_definition;
use crate::names::quote_ident;
use crate::objects::{Class, Constraint};
use crate::types::*;

pub const HEAP: u32 = 2;
pub const BTREE: u32 = 403;
pub const SQL_LANGUAGE: u32 = 14;
pub const DEFAULT_COLLATION: u32 = 100;
/// The one operator class.
pub const DEFAULT_ORDER: u32 = 1978;

relations! { ALL, c;
    pg_namespace(r in c.namespaces) {
        oid: OID = r.oid, nspname: NAME = &r.name, nspowner: OID = r.owner.oid, nspacl: TEXTS = (),
    }
    pg_class(r in c.classes) {
        oid: OID = r.oid, relname: NAME = &r.name, relnamespace: OID = r.namespace.oid,
        reltype: OID = 0, reloftype: OID = 0, relowner: OID = r.owner.oid,
        relam: OID = match r.kind() { "i" => BTREE, "v" => 0, _ => HEAP },
        relfilenode: OID = 0, reltablespace: OID = 0, relpages: INT4 = 0, reltuples: FLOAT4 = -1.0,
        relallvisible: INT4 = 0, reltoastrelid: OID = 0, relhasindex: BOOL = has_index(r),
        relisshared: BOOL = false, relpersistence: CHAR = "p", relkind: CHAR = r.kind(),
        relnatts: INT2 = r.width(),
        relchecks: INT2 = r.count_rules(|rule| matches!(rule, Rule::Check { .. })),
        relhasrules: BOOL = false,
        // PostgreSQL keeps foreign keys with triggers, and psql looks for them only if there are any.
        relhastriggers: BOOL = r.kind() == "r" && r.count_rules(is_key) > 0,
        relhassubclass: BOOL = false, relrowsecurity: BOOL = false, relforcerowsecurity: BOOL = false,
        relispopulated: BOOL = true, relreplident: CHAR = "d", relispartition: BOOL = false,
        relrewrite: OID = 0, relfrozenxid: XID = 0, relminmxid: XID = 0,
        relacl: TEXTS = access_list(c, r), reloptions: TEXTS = (), relpartbound: TEXT = (),
    }
    pg_attribute(r in c.attributes()) {
        attrelid: OID = r.class.oid, attname: NAME = r.name(), atttypid: OID = r.ty(),
        attlen: INT2 = r.ty().size(), attnum: INT2 = r.number, attcacheoff: INT4 = -1,
        atttypmod: INT4 = r.modifier(), attndims: INT2 = 0, attbyval: BOOL = is_by_value(r.ty()),
        attalign: CHAR = "i", attstorage: CHAR = storage(r.ty()), attcompression: CHAR = "",
        attnotnull: BOOL = r.is_not_null(), atthasdef: BOOL = r.default().is_some(),
        atthasmissing: BOOL = false, attidentity: CHAR = "", attgenerated: CHAR = "",
        attisdropped: BOOL = false, attislocal: BOOL = true, attinhcount: INT2 = 0,
        attstattarget: INT2 = -1, attcollation: OID = collation(r.ty()), attacl: TEXTS = (),
        attoptions: TEXTS = (), attfdwoptions: TEXTS = (), attmissingval: TEXTS = (),
    }
    pg_attrdef(r in c.attributes(), if r.default().is_some()) {
        oid: OID = r.class.oid ^ (r.number as u32) << 20, adrelid: OID = r.class.oid,
        adnum: INT2 = r.number, adbin: TEXT = r.default(),
    }
    pg_description(r in c.descriptions()) {
        objoid: OID = r.object, classoid: OID = r.catalog, objsubid: INT4 = r.column,
        description: TEXT = &r.text,
    }
    pg_constraint(r in c.constraints) {
        oid: OID = r.oid, conname: NAME = &r.name, connamespace: OID = r.class.namespace.oid,
        contype: CHAR = r.kind, condeferrable: BOOL = false, condeferred: BOOL = false,
        convalidated: BOOL = true, conrelid: OID = r.class.oid, contypid: OID = 0,
        conindid: OID = c.key_of(r).map_or(0, index_oid), conparentid: OID = 0,
        confrelid: OID = r.parent.as_ref().map_or(0, |(class, _)| class.oid),
        confupdtype: CHAR = if_foreign(r, "a"), confdeltype: CHAR = if_foreign(r, "a"),
        confmatchtype: CHAR = if_foreign(r, "s"), conislocal: BOOL = true, coninhcount: INT2 = 0,
        connoinherit: BOOL = r.check.is_none(), conkey: INT2S = numbers(&r.columns),
        confkey: INT2S = r.parent.as_ref().map(|(_, columns)| numbers(columns)),
        conpfeqop: OIDS = (), conppeqop: OIDS = (), conffeqop: OIDS = (), confdelsetcols: INT2S = (),
        conexclop: OIDS = (), conbin: TEXT = r.check.as_ref(),
    }
    pg_index(r in c.constraints, if r.index.is_some()) {
        indexrelid: OID = index_oid(r), indrelid: OID = r.class.oid, indnatts: INT2 = r.columns.len(),
        indnkeyatts: INT2 = r.columns.len(), indisunique: BOOL = true,
        indnullsnotdistinct: BOOL = false, indisprimary: BOOL = r.kind == "p",
        indisexclusion: BOOL = false, indimmediate: BOOL = true, indisclustered: BOOL = false,
        indisvalid: BOOL = true, indcheckxmin: BOOL = false, indisready: BOOL = true,
        indislive: BOOL = true, indisreplident: BOOL = false, indkey: INT2VECTOR = numbers(&r.columns),
        indcollation: OIDVECTOR = each(r, 0), indclass: OIDVECTOR = each(r, DEFAULT_ORDER),
        indoption: INT2VECTOR = each(r, 0), indexprs: TEXT = (), indpred: TEXT = (),
    }
    pg_type(r in c.types) {
        oid: OID = *r, typname: NAME = r.name(), typnamespace: OID = CATALOG_OID,
        typowner: OID = ADMIN_OID, typlen: INT2 = r.size(), typbyval: BOOL = is_by_value(*r),
        typtype: CHAR = if matches!(r.category(), "P" | "X") { "p" } else { "b" },
        typcategory: CHAR = r.category(),
        typispreferred: BOOL = [BOOL, TEXT, OID, FLOAT8, TIMESTAMPTZ, INTERVAL].contains(r),
        typisdefined: BOOL = true, typdelim: CHAR = ",", typrelid: OID = 0, typsubscript: REGPROC = 0,
        typelem: OID = r.element().map_or(0, |element| element.0),
        typarray: OID = r.scalar().map_or(0, |scalar| scalar.array),
        typinput: REGPROC = Catalog::reader(*r, false), typoutput: REGPROC = 0,
        typreceive: REGPROC = Catalog::reader(*r, true), typsend: REGPROC = 0, typmodin: REGPROC = 0,
        typmodout: REGPROC = 0, typanalyze: REGPROC = 0, typalign: CHAR = "i",
        typstorage: CHAR = storage(*r), typnotnull: BOOL = false, typbasetype: OID = 0,
        typtypmod: INT4 = -1, typndims: INT4 = 0, typcollation: OID = collation(*r),
        typdefaultbin: TEXT = (), typdefault: TEXT = (), typacl: TEXTS = (),
    }
    pg_proc(r in c.procedures) {
        oid: OID = r.oid, proname: NAME = &r.routine.name, pronamespace: OID = r.namespace.oid,
        proowner: OID = r.namespace.owner.oid, prolang: OID = SQL_LANGUAGE, procost: FLOAT4 = 1.0,
        prorows: FLOAT4 = 0.0, provariadic: OID = ANY, prosupport: REGPROC = 0,
        prokind: CHAR = if r.routine.is_aggregate { "a" } else if r.routine.is_window { "w" } else { "f" },
        prosecdef: BOOL = false, proleakproof: BOOL = false, proisstrict: BOOL = false,
        proretset: BOOL = false, provolatile: CHAR = "v", proparallel: CHAR = "s", pronargs: INT2 = 1,
        pronargdefaults: INT2 = 0, prorettype: OID = ANY, proargtypes: OIDVECTOR = Value::from_iter([ANY]),
        proallargtypes: OIDS = (), proargmodes: CHARS = (), proargnames: TEXTS = (),
        proargdefaults: TEXT = (), protrftypes: OIDS = (), prosrc: TEXT = &r.routine.name,
        probin: TEXT = (), prosqlbody: TEXT = (), proconfig: TEXTS = (), proacl: TEXTS = (),
    }
    pg_tables(r in c.classes, if r.kind() == "r") {
        schemaname: NAME = &r.namespace.name, tablename: NAME = &r.name,
        tableowner: NAME = &r.owner.account.name, tablespace: NAME = (), hasindexes: BOOL = has_index(r),
        hasrules: BOOL = false, hastriggers: BOOL = false, rowsecurity: BOOL = false,
    }
    pg_views(r in c.classes, if r.kind() == "v") {
        schemaname: NAME = &r.namespace.name, viewname: NAME = &r.name,
        viewowner: NAME = &r.owner.account.name, definition: TEXT = r.view_text(),
    }
    pg_matviews(r in c.classes, if r.kind() == "m") {
        schemaname: NAME = &r.namespace.name, matviewname: NAME = &r.name,
        matviewowner: NAME = &r.owner.account.name, tablespace: NAME = (),
        hasindexes: BOOL = has_index(r), ispopulated: BOOL = true, definition: TEXT = r.view_text(),
    }
    pg_indexes(r in c.constraints, if r.index.is_some()) {
        schemaname: NAME = &r.class.namespace.name, tablename: NAME = &r.class.name,
        indexname: NAME = &r.name, tablespace: NAME = (), indexdef: TEXT = index_definition(r),
    }
    pg_stat_user_tables(r in c.classes, if r.table().is_some() && r.kind() != "v") {
        relid: OID = r.oid, schemaname: NAME = &r.namespace.name, relname: NAME = &r.name,
        n_live_tup: INT8 = (), n_dead_tup: INT8 = (),
    }
}

fn is_key(rule: &Rule) -> bool {
    matches!(rule, Rule::PrimaryKey | Rule::Unique | Rule::ForeignKey { .. })
}

fn has_index(class: &Class) -> bool {
    class.count_rules(|rule| matches!(rule, Rule::PrimaryKey | Rule::Unique)) > 0
}

fn index_oid(constraint: &Constraint) -> u32 {
    constraint.index.as_ref().map_or(0, |index| index.oid)
}

fn if_foreign(constraint: &Constraint, code: &'static str) -> &'static str {
    if constraint.parent.is_some() { code } else { " " }
}

fn numbers(columns: &[usize]) -> Value {
    columns.iter().copied().collect()
}

fn each(key: &Constraint, value: u32) -> Value {
    key.columns.iter().map(|_| value).collect()
}

fn is_by_value(ty: Type) -> bool {
    (1..=8).contains(&ty.size())
}

fn storage(ty: Type) -> &'static str {
    match ty {
        NUMERIC => "m",
        _ if ty.size() == -1 => "x",
        _ => "p",
    }
}

fn collation(ty: Type) -> u32 {
    if matches!(ty, TEXT | VARCHAR | BPCHAR | NAME) { DEFAULT_COLLATION } else { 0 }
}

/// Items such as `ann=r*w/bob`. NULL means that only the owner has privileges.
fn access_list(catalog: &Catalog, class: &Rc<Class>) -> Option<Value> {
    let held = Some(catalog.held_on(class)).filter(|held| held.len() > Privilege::OF_ROWS.len())?;
    let mut letters = BTreeMap::<_, String>::new();
    let order = [
        (Privilege::Insert, 'a'),
        (Privilege::Select, 'r'),
        (Privilege::Update, 'w'),
        (Privilege::Delete, 'd'),
    ];
    for (privilege, letter) in order {
        for it in held.iter().filter(|it| it.privilege == privilege) {
            let is_granted = it.grantee != class.owner.account.name;
            let letters = letters.entry((is_granted, &it.grantee, &it.grantor)).or_default();
            letters
                .extend([letter].into_iter().chain((it.is_grantable && is_granted).then_some('*')));
        }
    }
    let item = |((_, grantee, grantor), letters): ((bool, &String, &String), String)| {
        let grantee = if grantee == "PUBLIC" { String::new() } else { quote_ident(grantee) };
        format!("{grantee}={letters}/{}", quote_ident(grantor))
    };
    Some(letters.into_iter().map(item).collect())
}
