//! The command itself: its files, its passwords, its TLS, and who may run it.

use std::process::Command;

use super::{Estate, Vendor, assert_has, log_of, words};
use crate::support::{Caller, Rdbms, skep, stderr_of_failure, stdout_of};

#[test]
fn sqlite_works_in_process_and_through_a_server() {
    for caller in Caller::each() {
        // An empty file is an empty database.
        caller.write("shop.db", "");
        caller.write("options", "\u{feff}# Where it is\r\n--connect\r\njdbc:sqlite:shop.db\r\n");
        let sqoop = |tool: &str, line: &str| {
            caller.skep("sqoop", &[&[tool, "--options-file", "options"], &words(line)[..]].concat())
        };
        let columns = "(id integer PRIMARY KEY, x real, s text, b blob, at datetime)";
        let create = format!("CREATE TABLE t {columns}; CREATE TABLE back {columns}");
        let insert = "INSERT INTO t VALUES (1, 0.1 + 0.2, '🐝', x'00ff', '2020-01-01T10:00:00'), (2, 1e300, '', x'', NULL)";
        log_of(&mut sqoop("eval", &format!("-e «{create}; {insert}»")));
        assert_eq!(stdout_of(&mut sqoop("list-tables", "")), "back\nt\n");

        assert_has(
            &log_of(&mut sqoop("import", "--table t --hive-import --as-parquetfile")),
            &["Retrieved 2 records"],
        );
        assert_eq!(
            stdout_of(&mut caller.sql(&["-e", "SELECT x FROM t ORDER BY id"])),
            "0.30000000000000004\n1.0E300\n"
        );
        log_of(&mut sqoop("export", "--table back --hcatalog-table t"));
        let same = "SELECT count(*) AS same FROM (SELECT * FROM t INTERSECT SELECT * FROM back)";
        let rule = "-".repeat(24);
        assert_eq!(
            stdout_of(&mut sqoop("eval", &format!("-e «{same}»"))),
            format!("{rule}\n| {:20} | \n{rule}\n| {:20} | \n{rule}\n", "same", "2")
        );
        let later = "--table t --columns id --target-dir later --incremental lastmodified --check-column at --last-value «2020-01-01 09:00:00»";
        assert_has(
            &log_of(&mut sqoop("import", later)),
            &["Retrieved 1 records", "--last-value 2020-01-01 10:00:01"],
        );

        assert_has(
            &stderr_of_failure(&mut sqoop("import", "--table nonesuch")),
            &["no such table: nonesuch"],
        );
        assert_has(
            &stderr_of_failure(&mut sqoop("eval", "-e «ATTACH 'other.db' AS other»")),
            &["attached"],
        );
    }
    let caller = Caller::alone();
    let own = ["list-tables", "--connect", "jdbc:sqlite:data/metastore.db"];
    assert_has(&stderr_of_failure(&mut caller.skep("sqoop", &own)), &["data folder"]);
    stdout_of(skep().arg("links").arg(caller.folder.path().join("bin")));
    assert_has(
        &stdout_of(Command::new(caller.folder.path().join("bin/sqoop")).arg("help")),
        &["import-all-tables"],
    );
}

#[test]
fn passwords_come_from_many_places_and_are_kept_in_none() {
    let Some(estate) = Estate::start(Vendor::MariaDb) else { return };
    let (url, user, password) = (estate.db.url(), Rdbms::USER, Rdbms::PASSWORD);
    estate.db.sql("CREATE TABLE t (id int PRIMARY KEY)");
    estate.caller.write("secret", format!("{password}\r\n"));
    estate.caller.write("parameters", format!("# Java's form\npassword = {password}\n"));
    let local = estate.caller.folder.path().join("secret");
    let login = format!(
        "'hive.sql.dbcp.username'='{user}', 'hive.sql.dbcp.password'='{}'",
        password.replace(';', r"\;")
    );
    estate.hive(&format!("CREATE CONNECTOR `shop.pw` URL '{url}' WITH DCPROPERTIES ({login})"));
    for way in [
        &format!("--password-file file://{}", local.display()),
        "--connection-param-file parameters",
        "--password-alias shop.pw",
        "-P",
    ] {
        let mut list =
            estate.command(&format!("list-databases --connect {url} --username {user} {way}"));
        assert_has(&stdout_of(list.stdin(std::fs::File::open(&local).unwrap())), &["shop\n"]);
    }

    let in_url = format!(
        "--connect {url}?user={user}&password={}",
        password.replace('&', "%26").replace(';', "%3B")
    );
    estate.sqoop(&format!("job --create a -- import {in_url} --table t --target-dir a"));
    estate.sqoop("job --create b -- import DB --table t --target-dir b");
    let mut said = estate.sqoop("job --exec a") + &estate.sqoop("job --exec b");
    said += &stderr_of_failure(&mut estate.command(&format!("import {in_url}x --table t")));
    assert_has(&said, &["Access denied"]);
    let handler = "STORED BY 'org.apache.hive.storage.jdbc.JdbcStorageHandler'";
    estate.hive(&format!("CREATE EXTERNAL TABLE r {handler} TBLPROPERTIES ('hive.sql.jdbc.url'='{url}', 'hive.sql.table'='t', {login})"));
    said += &estate.hive(
        "SELECT * FROM sys.sqoop_jobs; SELECT * FROM sys.sqoop_runs; SELECT * FROM sys.queries; SELECT * FROM r; \
         SHOW CREATE TABLE r; DESCRIBE FORMATTED r; DESCRIBE CONNECTOR EXTENDED `shop.pw`",
    );
    said += &stdout_of(&mut estate.command("job --show a"));
    let mut search = Command::new("grep");
    search.args(["-rl", &password[..4], "data"]).current_dir(&estate.caller.folder);
    assert_eq!(String::from_utf8_lossy(&search.output().unwrap().stdout), "");
    assert!(!said.contains(&password[..4]));

    estate.put("/secret", password);
    estate.sqoop(&format!("list-tables --connect {url} --username {user} --password-file /secret"));
}

#[test]
fn tls_is_used_and_checked_as_the_url_asks() {
    for vendor in Vendor::BOTH {
        let Some(db) = Rdbms::start_with(vendor, "tls_is_used", true) else { continue };
        let estate = Estate { db, caller: Caller::alone() };
        let (cipher, trusted) = match vendor {
            Vendor::Postgres => {
                ("SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()", "sslrootcert")
            }
            Vendor::MariaDb => ("SHOW STATUS LIKE 'Ssl_version'", "serverSslCert"),
        };
        let trusted = format!("{trusted}={}", estate.db.certificate().display());
        let any_host = if vendor == Vendor::Postgres { "127.0.0.1" } else { "localhost" };
        let eval = |host: &str, parameters: &str| {
            let url = estate.db.url().replace("127.0.0.1", host);
            estate.command(&format!("eval --connect {url}?{parameters} DB -e «{cipher}»"))
        };
        for (host, parameters, is_encrypted) in [
            ("127.0.0.1", "", true),
            ("127.0.0.1", "sslmode=disable", false),
            (any_host, &format!("sslmode=verify-ca&{trusted}"), true),
            ("localhost", &format!("sslmode=verify-full&{trusted}"), true),
        ] {
            assert_eq!(
                stdout_of(&mut eval(host, parameters)).contains("TLSv1"),
                is_encrypted,
                "{vendor:?} {parameters}"
            );
        }
        for (host, parameters) in [
            ("localhost", "sslmode=verify-full"),
            ("127.0.0.1", &format!("sslmode=verify-full&{trusted}")),
        ] {
            assert_has(&stderr_of_failure(&mut eval(host, parameters)), &["certificate"]);
        }
    }
}

#[test]
fn a_command_has_its_users_rights() {
    let Some(estate) = Estate::start(Vendor::Postgres) else { return };
    estate.db.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    estate.hive("CREATE USER ann; CREATE TABLE private AS SELECT 2 AS id");
    estate.fails("--user ann import DB --table t", &["NETWORK"]);
    estate.hive("GRANT NETWORK ON SERVER TO USER ann");
    estate.sqoop("--user ann import DB --table t");
    assert_eq!(estate.lines("/user/ann/t"), "1");
    let plain = format!("--connect {}?sslmode=require DB", estate.db.url());
    estate.fails(&format!("list-tables {plain}"), &["TLS"]);

    let home = "/user/hive/warehouse/private";
    for line in [
        "import DB --table t --hive-import --hive-table private",
        &format!("import DB --table t --append --target-dir {home}"),
        &format!("export DB --table t --export-dir {home}"),
        "export DB --table t --hcatalog-table private",
        &format!(
            "import DB --table t --target-dir file://{}/out",
            estate.caller.folder.path().display()
        ),
        "list-tables --connect jdbc:sqlite:shop.db",
        "list-tables --connect jdbc:odbc:shop",
    ] {
        estate.fails(&format!("--user ann {line}"), &["Permission denied"]);
    }
    estate.sqoop("job --create admins -- import DB --table t");
    estate.fails("--user ann job --exec admins", &["no job admins"]);
    assert_eq!(
        (estate.hive("SELECT * FROM private"), estate.db.sql("SELECT * FROM t")),
        ("2".into(), "1".into())
    );
}
