//! The catalogs of things that Skep does not have. Clients join them, and find no rows.

use super::{Column, Relation};
use crate::{Type, Value};

/// Each is a table's name and then its columns. A column is an `oid` unless a type follows it;
/// `flag` is PostgreSQL's one-byte `"char"`.
pub const OF_CATALOG: &[&str] = &[
    "pg_aggregate aggfnoid:regproc aggkind:flag aggnumdirectargs:int2 aggtransfn:regproc \
     aggfinalfn:regproc aggtranstype",
    "pg_available_extensions name:name default_version:text installed_version:text comment:text",
    "pg_cast oid castsource casttarget castfunc castcontext:flag castmethod:flag",
    "pg_conversion oid conname:name connamespace conowner conforencoding:int4 \
     contoencoding:int4 conproc:regproc condefault:bool",
    "pg_db_role_setting setdatabase setrole setconfig:text[]",
    "pg_default_acl oid defaclrole defaclnamespace defaclobjtype:flag defaclacl:text[]",
    "pg_depend classid objid objsubid:int4 refclassid refobjid refobjsubid:int4 deptype:flag",
    "pg_enum oid enumtypid enumsortorder:float4 enumlabel:name",
    "pg_event_trigger oid evtname:name evtevent:name evtowner evtfoid evtenabled:flag \
     evttags:text[]",
    "pg_extension oid extname:name extowner extnamespace extrelocatable:bool extversion:text \
     extconfig:oid[] extcondition:text[]",
    "pg_foreign_data_wrapper oid fdwname:name fdwowner fdwhandler fdwvalidator fdwacl:text[] \
     fdwoptions:text[]",
    "pg_foreign_server oid srvname:name srvowner srvfdw srvtype:text srvversion:text \
     srvacl:text[] srvoptions:text[]",
    "pg_foreign_table ftrelid ftserver ftoptions:text[]",
    "pg_inherits inhrelid inhparent inhseqno:int4 inhdetachpending:bool",
    "pg_opfamily oid opfmethod opfname:name opfnamespace opfowner",
    "pg_operator oid oprname:name oprnamespace oprowner oprkind:flag oprleft oprright oprresult \
     oprcom oprnegate oprcode:regproc",
    "pg_partitioned_table partrelid partstrat:flag partnatts:int2 partdefid \
     partattrs:int2vector partclass:oidvector partcollation:oidvector partexprs:text",
    "pg_policy oid polname:name polrelid polcmd:flag polpermissive:bool polroles:oid[] \
     polqual:text polwithcheck:text",
    "pg_publication oid pubname:name pubowner puballtables:bool pubinsert:bool pubupdate:bool \
     pubdelete:bool pubtruncate:bool pubviaroot:bool",
    "pg_publication_namespace oid pnpubid pnnspid",
    "pg_publication_rel oid prpubid prrelid prqual:text prattrs:int2vector",
    "pg_range rngtypid rngsubtype rngmultitypid rngcollation rngsubopc rngcanonical:regproc \
     rngsubdiff:regproc",
    "pg_rewrite oid rulename:name ev_class ev_type:flag ev_enabled:flag is_instead:bool \
     ev_qual:text ev_action:text",
    "pg_sequence seqrelid seqtypid seqstart:int8 seqincrement:int8 seqmax:int8 seqmin:int8 \
     seqcache:int8 seqcycle:bool",
    "pg_sequences schemaname:name sequencename:name sequenceowner:name data_type:regtype \
     start_value:int8 min_value:int8 max_value:int8 increment_by:int8 cycle:bool \
     cache_size:int8 last_value:int8",
    "pg_shdepend dbid classid objid objsubid:int4 refclassid refobjid deptype:flag",
    "pg_statistic_ext oid stxrelid stxname:name stxnamespace stxowner stxstattarget:int4 \
     stxkeys:int2vector stxkind:flag[] stxexprs:text",
    "pg_trigger oid tgrelid tgparentid tgname:name tgfoid tgtype:int2 tgenabled:flag \
     tgisinternal:bool tgconstrrelid tgconstrindid tgconstraint tgdeferrable:bool \
     tginitdeferred:bool tgnargs:int2 tgattr:int2vector tgargs:bytea tgqual:text",
];

pub const OF_INFORMATION_SCHEMA: &[&str] = &[
    "domains domain_catalog:name domain_schema:name domain_name:name data_type:varchar",
    "parameters specific_catalog:name specific_schema:name specific_name:name \
     ordinal_position:int4 parameter_mode:varchar parameter_name:name data_type:varchar",
    "sequences sequence_catalog:name sequence_schema:name sequence_name:name data_type:varchar",
    "triggers trigger_catalog:name trigger_schema:name trigger_name:name \
     event_manipulation:varchar event_object_catalog:name event_object_schema:name \
     event_object_table:name action_statement:varchar",
];

pub fn relations(definitions: &[&'static str]) -> Vec<Relation> {
    let column = |word: &'static str| -> Column {
        let (name, ty) = word.split_once(':').unwrap_or((word, "oid"));
        let ty = Type::named(&ty.replace("flag", "\"char\"")).expect("the types above exist");
        (name, ty, |_, _| Value::Null)
    };
    let relation = |definition: &&'static str| {
        let mut words = definition.split_whitespace();
        let name = words.next().unwrap_or_default();
        Relation {
            name,
            rows: |_| Vec::new(),
            columns: words.map(column).collect::<Vec<_>>().leak(),
        }
    };
    definitions.iter().map(relation).collect()
}
