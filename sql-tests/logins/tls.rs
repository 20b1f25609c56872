//! TLS on every port.

use std::process::Command;

use super::site::{Site, TLS};
use super::{WHO_AM_I, assert_prints};
use crate::support::{HiveClients, Hs2, PASSWORD, Pg, http_client, skep, stderr_of_failure};

fn skep_sql(url: &str) -> Command {
    let mut command = skep();
    command.args(["sql", "-e", WHO_AM_I, "--url", url]).env("SKEP_PASSWORD", PASSWORD);
    command
}

#[test]
fn beeline_logs_in_by_password() {
    let Some(clients) = HiveClients::find("beeline_logs_in_by_password") else { return };
    let site = Site::new();
    let server = site.serve(TLS);
    super::administer(&server, "CREATE USER ann PASSWORD 'p@ss:word'");
    for url in site.jdbc_urls(&clients, &server) {
        let login = ["-n", "ann", "-p", "p@ss:word", "-e", WHO_AM_I];
        assert_prints(clients.beeline(&url).args(login), "me\nann\n");
    }
}

#[test]
fn commands_and_psql_check_the_certificate() {
    let (site, other) = (Site::new(), Site::new());
    let server = site.serve(TLS);
    let url = format!("https://localhost:{}", server.addresses.http.port());
    assert_prints(skep_sql(&url).arg("--ca-file").arg(site.path("cert.pem")), "admin\n");
    assert_prints(skep_sql(&url).arg("--ca-file").arg(other.path("cert.pem")), "certificate");
    assert_prints(&mut skep_sql(&url), "certificate");
    assert_eq!(super::administer(&server, WHO_AM_I), "admin\n");
    assert_prints(site.psql(&server, "admin").env("PGPASSWORD", PASSWORD), "admin\n");
}

#[tokio::test]
async fn logins_in_the_clear_need_to_be_allowed() {
    let site = Site::new();
    for allowed in [false, true] {
        let server = site.serve(&format!("{TLS}allow-plaintext = {allowed}"));
        let hs2 = Hs2::connect(server.addresses.hs2, "admin", PASSWORD).await.err();
        let pg = Pg::connect(server.addresses.pg, "admin", PASSWORD).await.err();
        for refusal in [hs2, pg] {
            assert_eq!(refusal.map(|e| e.message.contains("TLS only")), (!allowed).then_some(true));
        }
        let get = async |path| {
            let request =
                http_client().get(server.url() + path).basic_auth("admin", Some(PASSWORD));
            request.send().await.unwrap().status()
        };
        assert_eq!(get("/api/v1/user").await, if allowed { 200 } else { 426 });
        assert_eq!(get("/healthz").await, 200);
        assert_prints(&mut skep_sql(&server.url()), if allowed { "admin\n" } else { "use https" });
    }
}

#[test]
fn an_unsafe_or_mistaken_configuration_is_refused_before_it_listens() {
    let (site, other) = (Site::new(), Site::new());
    let ldap = "[ldap]\nbase-dn = 'dc=test'\nurl = 'ldap://localhost'\n";
    for (text, expected) in [
        ("bind = '0.0.0.0'".into(), "--allow-plaintext"),
        ("tls-key = 'key.pem'".into(), "needs --tls-cert"),
        ("tls-cert = 'key.pem'".into(), "holds no certificate"),
        ("tls-cert = 'cert.pem'".into(), "no unencrypted private key"),
        (format!("tls-cert = 'cert.pem'\ntls-key = '{}'", other.path("key.pem")), "cannot be used"),
        ("[kerberos]\nkeytab = 'missing'".into(), "Kerberos"),
        ("[kerberos]\nkeytab = 'k'\nqop = 'secret'".into(), "auth-conf"),
        (format!("auth = 'trust'\n{ldap}"), "checks nobody"),
        (format!("{ldap}user-filter = '(a=b'"), "not an LDAP filter"),
        (format!("{ldap}bind-dn = 'cn=search'"), "bind-password-file"),
        (ldap.replace("ldap://", "http://"), "ldap.url"),
    ] {
        site.write("skep.toml", &text);
        let mut serve = skep();
        serve.args(["serve", "--hs2-port=0", "--pg-port=0", "--http-port=0"]);
        serve.args(["--data", &site.path("data"), "--config", &site.path("skep.toml")]);
        let error = stderr_of_failure(site.within(&mut serve));
        assert!(error.contains(expected), "{text}: {error}");
    }
}
