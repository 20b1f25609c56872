//! The tables of `pg_catalog` about databases, roles and the session.

use super::PG_DATABASE;
use super::objects::{BTREE, DEFAULT_COLLATION, DEFAULT_ORDER, HEAP, SQL_LANGUAGE};
use crate::catalog::{ADMIN_OID, CATALOG_OID};
use crate::types::*;

pub const UTF8: i32 = 6;
const DEFAULT_TABLESPACE: u32 = 1663;

relations! { ALL, c;
    pg_database(r in c.namespaces, if r.database.is_some()) {
        oid: OID = r.oid, datname: NAME = &r.name, datdba: OID = r.owner.oid, encoding: INT4 = UTF8,
        datlocprovider: CHAR = "c", datistemplate: BOOL = false, datallowconn: BOOL = true,
        datconnlimit: INT4 = -1, datfrozenxid: XID = 0, datminmxid: XID = 0,
        dattablespace: OID = DEFAULT_TABLESPACE, datcollate: TEXT = "C", datctype: TEXT = "C",
        daticulocale: TEXT = (), daticurules: TEXT = (), datcollversion: TEXT = (), datacl: TEXTS = (),
    }
    pg_shdescription(r in c.namespaces, if r.comment().is_some()) {
        objoid: OID = r.oid, classoid: OID = PG_DATABASE, description: TEXT = r.comment(),
    }
    pg_roles(r in c.roles) {
        rolname: NAME = &r.account.name, rolsuper: BOOL = r.account.is_admin, rolinherit: BOOL = true,
        rolcreaterole: BOOL = r.account.is_admin, rolcreatedb: BOOL = r.account.can_log_in,
        rolcanlogin: BOOL = r.account.can_log_in, rolreplication: BOOL = false, rolconnlimit: INT4 = -1,
        rolpassword: TEXT = "********", rolvaliduntil: TIMESTAMPTZ = (),
        rolbypassrls: BOOL = r.account.is_admin, rolconfig: TEXTS = (), oid: OID = r.oid,
    }
    pg_user(r in c.roles, if r.account.can_log_in) {
        usename: NAME = &r.account.name, usesysid: OID = r.oid, usecreatedb: BOOL = true,
        usesuper: BOOL = r.account.is_admin, userepl: BOOL = false,
        usebypassrls: BOOL = r.account.is_admin, passwd: TEXT = "********",
        valuntil: TIMESTAMPTZ = (), useconfig: TEXTS = (),
    }
    pg_auth_members(r in c.memberships()) {
        oid: OID = r.0 ^ r.1, roleid: OID = r.0, member: OID = r.1, grantor: OID = ADMIN_OID,
        admin_option: BOOL = (), inherit_option: BOOL = true, set_option: BOOL = true,
    }
}

relations! { OF_SESSION, c;
    pg_settings(r in c.session.settings) {
        name: TEXT = &r.0, setting: TEXT = &r.1, unit: TEXT = (), category: TEXT = (),
        short_desc: TEXT = (), extra_desc: TEXT = (), context: TEXT = "user", vartype: TEXT = "string",
        source: TEXT = "session", min_val: TEXT = (), max_val: TEXT = (), enumvals: TEXTS = (),
        boot_val: TEXT = (), reset_val: TEXT = (), sourcefile: TEXT = (), sourceline: INT4 = (),
        pending_restart: BOOL = false,
    }
    pg_cursors(r in c.session.cursors) { name: TEXT = r, is_scrollable: BOOL = false }
    pg_prepared_statements(r in c.session.prepared) { name: TEXT = &r.0, statement: TEXT = &*r.1 }
    pg_tablespace(r in [DEFAULT_TABLESPACE]) {
        oid: OID = *r, spcname: NAME = "pg_default", spcowner: OID = ADMIN_OID, spcacl: TEXTS = (),
        spcoptions: TEXTS = (),
    }
    pg_am(r in [(HEAP, "heap", "t"), (BTREE, "btree", "i")]) {
        oid: OID = r.0, amname: NAME = r.1, amhandler: REGPROC = 0, amtype: CHAR = r.2,
    }
    pg_opclass(r in [DEFAULT_ORDER]) {
        oid: OID = *r, opcmethod: OID = BTREE, opcname: NAME = "default_ops",
        opcnamespace: OID = CATALOG_OID, opcowner: OID = ADMIN_OID, opcfamily: OID = 0,
        opcintype: OID = ANY, opcdefault: BOOL = true, opckeytype: OID = 0,
    }
    pg_language(r in [SQL_LANGUAGE]) {
        oid: OID = *r, lanname: NAME = "sql", lanowner: OID = ADMIN_OID, lanispl: BOOL = false,
        lanpltrusted: BOOL = true, lanplcallfoid: OID = 0, laninline: OID = 0, lanvalidator: OID = 0,
        lanacl: TEXTS = (),
    }
    pg_collation(r in [DEFAULT_COLLATION]) {
        oid: OID = *r, collname: NAME = "default", collnamespace: OID = CATALOG_OID,
        collowner: OID = ADMIN_OID, collprovider: CHAR = "d", collisdeterministic: BOOL = true,
        collencoding: INT4 = -1, collcollate: TEXT = (), collctype: TEXT = (), colliculocale: TEXT = (),
        collicurules: TEXT = (), collversion: TEXT = (),
    }
}
