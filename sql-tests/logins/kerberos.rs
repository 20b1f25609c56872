//! Logins through MIT's KDC.

use std::process::Command;

use super::directory::ACCOUNT;
use super::site::{REALM, Site, TLS};
use super::{WHO_AM_I, administer, assert_prints, printed};
use crate::support::{CREATE_NUMBERS, HiveClients};

#[test]
fn beeline_logs_in_over_tls_on_both_transports() {
    let (mut site, test) = (Site::new(), "kerberos::beeline_logs_in_over_tls");
    let Some(clients) = HiveClients::find(test) else { return };
    let Some(kerberos) = site.start_realm(test) else { return };
    let server = site.serve(&[TLS, kerberos].concat());
    site.kinit("ann");
    for url in site.jdbc_urls(&clients, &server) {
        let mut beeline =
            clients.beeline(&format!("{url};principal=hive/localhost@{REALM};saslQop=auth"));
        assert_prints(site.within(&mut beeline).args(["-e", WHO_AM_I]), "me\nann\n");
    }
}

#[test]
fn sasl_signs_or_encrypts_as_much_as_the_server_demands() {
    let (mut site, test) = (Site::new(), "sasl_signs_or_encrypts");
    let Some(clients) = HiveClients::find(test) else { return };
    let Some(kerberos) = site.start_realm(test) else { return };
    let server = site.serve(&[kerberos, "qop = 'auth-int'"].concat());
    administer(&server, &format!("{CREATE_NUMBERS}; GRANT SELECT ON TABLE n TO ROLE public"));
    site.kinit("ann");
    // Each fetch is several frames long.
    let query = "SELECT concat(space(200), i, current_user()) FROM n WHERE i < 2000 ORDER BY i";
    for (qop, expected) in
        [("auth", "No common protection"), ("auth-int", " 1999ann\n"), ("auth-conf", " 1999ann\n")]
    {
        let address = server.addresses.hs2;
        let url = format!("jdbc:hive2://{address}/;principal=hive/localhost@{REALM};saslQop={qop}");
        assert_prints(site.within(&mut clients.beeline(&url)).args(["-e", query]), expected);
    }
}

#[test]
fn curl_and_psql_log_in_and_the_realms_admin_does_not() {
    let mut site = Site::new();
    let Some(kerberos) = site.start_realm("curl_and_psql_log_in") else { return };
    let server = site.serve(&[TLS, kerberos].concat());
    let curl = |arguments: &[&str]| {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "--cacert", &site.path("cert.pem")]).args(arguments);
        let url = format!("https://localhost:{}/api/v1/user", server.addresses.http.port());
        printed(site.within(&mut curl).arg(url))
    };
    site.kinit("ann");
    let jar = site.path("cookies");
    let exchange = curl(&["--negotiate", "-u:", "-v", "-c", &jar]);
    assert!(exchange.starts_with("\"ann\""), "{exchange}");
    assert_eq!(curl(&["-b", &jar]), "\"ann\"");
    let header = exchange.lines().find_map(|line| line.strip_prefix("> Authorization: ")).unwrap();
    assert!(curl(&["-H", &format!("Authorization: {header}")]).contains("replay"));
    assert!(curl(&["-H", "Authorization: Negotiate YWJj"]).contains("Kerberos: "));
    assert_prints(&mut site.psql(&server, "ann"), "ann\n");
    assert_prints(&mut site.psql(&server, "bob"), "not for bob");

    site.kinit("admin");
    assert!(curl(&["--negotiate", "-u:"]).contains("cannot be a user here"));
}

#[test]
fn groups_come_from_the_directory() {
    let (mut site, test) = (Site::new(), "groups_come_from_the_directory");
    let Some(kerberos) = site.start_realm(test) else { return };
    let Some(ldap) = site.start_directory(test) else { return };
    let Some(clients) = HiveClients::find(test) else { return };
    let server = site.serve(&[kerberos, &ldap, ACCOUNT].concat());
    administer(
        &server,
        "CREATE TABLE t AS SELECT 7 AS a; GRANT SELECT ON TABLE t TO GROUP analysts",
    );
    site.kinit("ann");
    let url = format!("jdbc:hive2://{}/;principal=hive/localhost@{REALM}", server.addresses.hs2);
    assert_prints(
        site.within(&mut clients.beeline(&url)).args(["-e", "SELECT a FROM t"]),
        "a\n7\n",
    );
}
