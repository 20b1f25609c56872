//! Starting and stopping `skep serve`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use skep::Addresses;

use crate::support::{
    CREATE_NUMBERS, Client, ENDLESS_QUERY, Hs2, Server, http_client, skep, stderr_of_failure,
    stdout_of,
};

#[tokio::test]
async fn the_first_start_is_safe() {
    let mut server = Server::start_with(|serve| _ = serve.env_remove("SKEP_ADMIN_PASSWORD"));
    let Addresses { hs2, pg, http } = server.addresses;
    assert!([hs2, pg, http].iter().all(|address| address.ip().is_loopback()));
    let file = fs::metadata(server.data().join("admin-password")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    let password = skep::admin_password(&server.data()).unwrap();
    assert!(password.len() >= 20);
    assert!(!fs::read_to_string(server.path("server.log")).unwrap().contains(&password));

    server.restart();
    assert!(Hs2::connect(server.addresses.hs2, "admin", &password).await.is_ok());
    let http = http_client();
    assert_eq!(http.get(server.url() + "/healthz").send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn sigterm_cancels_what_runs_and_keeps_what_was_written() {
    let mut server = Server::start();
    let mut client = server.hs2().await;
    client.text(CREATE_NUMBERS).await;
    client.execute(ENDLESS_QUERY, true).await.unwrap();
    assert!(server.terminate().success());
    assert!(!server.data().join("server.json").exists());
    server.restart();
    assert_eq!(server.pg().await.text("SELECT count(*) FROM n").await, "10000");
}

#[test]
fn a_killed_servers_addresses_are_not_believed() {
    let mut server = Server::start();
    server.kill();
    assert!(server.data().join("server.json").exists());
    assert_eq!(
        stdout_of(skep().args(["sql", "-e", "SELECT 1", "--data"]).arg(server.data())),
        "1\n"
    );
}

#[test]
fn a_folder_or_a_port_in_use_is_refused() {
    let server = Server::start();
    let refusal = |data, port: u16| {
        let ports = ["--hs2-port=0", "--http-port=0", &format!("--pg-port={port}")];
        stderr_of_failure(skep().args(["serve", "--data"]).arg(server.path(data)).args(ports))
    };
    assert!(refusal("data", 0).contains("another server is already running"));
    assert!(refusal("other", server.addresses.pg.port()).contains("--pg-port"));
    assert!(Addresses::of_server_on(&server.data()).unwrap().is_some());
}

#[tokio::test]
async fn a_configuration_file_gives_what_flags_do_not() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("skep.toml");
    let text = "\u{feff}auth = 'trust'\r\nhs2-port = 1\r\nmemory = '1GB'\r\n\
        [settings]\r\nskep.hive.version = 2\r\n'a.b' = 'file'\r\n";
    fs::write(&file, text).unwrap();
    let server = Server::start_with(|serve| {
        serve.arg("--config").arg(&file).arg("--hiveconf=a.b=flag");
    });
    let mut client = Hs2::connect(server.addresses.hs2, "anyone", "").await.unwrap();
    let query = "SELECT '${hiveconf:skep.hive.version} ${hiveconf:a.b} ${env:PATH}'";
    assert_eq!(client.text(query).await, "2 flag ${env:PATH}");

    fs::write(&file, "\nhs2port = 1").unwrap();
    let error = stderr_of_failure(skep().args(["serve", "--data=unused", "--config"]).arg(&file));
    assert!(error.contains("line 2") && error.contains("hs2port"), "{error}");
}

#[tokio::test]
async fn the_servers_files_are_for_admin_alone() {
    let server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    fs::write(server.path("rows.txt"), "1\n").unwrap();
    let (mut admin, load) = (server.hs2().await, "LOAD DATA LOCAL INPATH 'rows.txt' INTO TABLE t");
    admin.text("CREATE TABLE t (a STRING)").await;
    admin.text(load).await;
    admin.error(&load.replace("rows.txt", "data/admin-password")).await;
    admin.text("GRANT ALL ON t TO USER guest").await;
    let mut guest = Hs2::connect(server.addresses.hs2, "guest", "").await.unwrap();
    assert!(guest.error(load).await.message.contains("FILES on the server"));
    assert_eq!(guest.text("SELECT * FROM t").await, "1");
}
