//! Logins through slapd.

use super::site::{Site, TLS};
use super::{WHO_AM_I, administer, assert_prints};
use crate::support::{Client, HiveClients, Hs2, PASSWORD, Pg};

pub const ACCOUNT: &str = "bind-dn = 'cn=search,dc=test'\nbind-password-file = 'search-password'\n";

#[test]
fn beeline_and_psql_log_in_over_tls() {
    let (mut site, test) = (Site::new(), "directory::beeline_and_psql_log_in_over_tls");
    let Some(ldap) = site.start_directory(test) else { return };
    let server = site.serve(&[TLS, &ldap, ACCOUNT].concat());
    assert_prints(site.psql(&server, "bob").env("PGPASSWORD", "bob-secret"), "bob\n");
    let Some(clients) = HiveClients::find(test) else { return };
    let [url, _] = site.jdbc_urls(&clients, &server);
    for (password, expected) in [("ann-secret", "me\nann\n"), ("wrong", "authentication failed")] {
        let login = ["-n", "ann", "-p", password, "-e", WHO_AM_I];
        assert_prints(clients.beeline(&url).args(login), expected);
    }
}

#[tokio::test]
async fn the_directory_decides_names_passwords_and_groups() {
    let mut site = Site::new();
    let Some(ldap) = site.start_directory("the_directory_decides") else { return };
    for searcher in [ACCOUNT, "bind-dn = 'uid={user},dc=test'"] {
        let server = site.serve(&[&ldap, searcher].concat());
        let connect =
            async |name, password| Hs2::connect(server.addresses.hs2, name, password).await;
        for (name, password) in [
            ("ann", ""),
            ("ann", "bob-secret"),
            ("a*", "ann-secret"),
            ("ann ", "ann-secret"),
            ("ann)(uid=ann", "ann-secret"),
            ("nobody", "ann-secret"),
            ("admin", "admin-secret"),
            ("Admin", "admin-secret"),
        ] {
            assert_eq!(
                connect(name, password).await.err().expect(name).sqlstate,
                "28000",
                "{name}"
            );
        }
        assert!(connect("admin", PASSWORD).await.is_ok());

        administer(
            &server,
            "CREATE TABLE day AS SELECT 1; GRANT SELECT ON TABLE day TO GROUP analysts",
        );
        administer(
            &server,
            "CREATE TABLE dark AS SELECT 2; GRANT SELECT ON TABLE dark TO GROUP night",
        );
        let mut ann = connect("ANN", "ann-secret").await.unwrap();
        let mut bob = Pg::connect(server.addresses.pg, "bob", "bob-secret").await.unwrap();
        assert_eq!(ann.text("SELECT current_user(), * FROM day").await, "ann\t1");
        assert_eq!(bob.text("SELECT * FROM dark").await, "2");
        assert!(bob.error("SELECT * FROM day").await.message.contains("Permission denied"));
    }
}

#[tokio::test]
async fn a_filter_or_a_failed_directory_keeps_its_people_out() {
    let mut site = Site::new();
    let Some(ldap) = site.start_directory("a_filter_or_a_failed_directory") else { return };
    let server = site.serve(&[&ldap, ACCOUNT, "user-filter = '(sn=a)'"].concat());
    let refusal = async |server: &crate::support::Server, name, password| {
        Hs2::connect(server.addresses.hs2, name, password).await.err().map(|error| error.message)
    };
    assert!(refusal(&server, "bob", "bob-secret").await.unwrap().contains("authentication failed"));
    assert_eq!(refusal(&server, "ann", "ann-secret").await, None);

    let other = Site::new();
    let distrusting =
        site.serve(&[&ldap.replace("cert.pem", &other.path("cert.pem")), ACCOUNT].concat());
    assert!(refusal(&distrusting, "ann", "ann-secret").await.unwrap().contains("cannot be asked"));
    site.stop_daemons();
    assert!(refusal(&server, "bob", "bob-secret").await.unwrap().contains("cannot be asked"));
    assert_eq!(refusal(&server, "admin", PASSWORD).await, None);
}
