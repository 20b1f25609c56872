//! dbt builds the project in `dbt/` on two days, one over each of HiveServer2's transports.

use std::process::Command;

use crate::support::{Client, PASSWORD, Server, stdout_of, tests_folder, virtualenv};

#[tokio::test]
#[ignore = "installs dbt, which takes minutes"]
async fn builds_models_snapshots_and_tests() {
    let project = tests_folder().join("dbt");
    let programs = virtualenv("dbt", &project.join("requirements.txt"));
    let server = Server::start();
    let mut client = server.hs2().await;
    client.text(&format!("CREATE USER analyst PASSWORD '{PASSWORD}'")).await;
    client.text(&format!("CREATE USER reader PASSWORD '{PASSWORD}'")).await;
    let dbt = |arguments: &[&str]| {
        let mut dbt = Command::new(programs.join("dbt"));
        dbt.args(arguments).current_dir(&project).env("PASSWORD", PASSWORD);
        dbt.env("HS2_PORT", server.addresses.hs2.port().to_string());
        dbt.env("HTTP_PORT", server.addresses.http.port().to_string());
        dbt.env("DBT_LOG_PATH", server.path("logs")).env("DBT_TARGET_PATH", server.path("target"));
        stdout_of(dbt.env("DO_NOT_TRACK", "1"))
    };
    for (target, today) in [("binary", "2024-01-01"), ("http", "2024-01-02")] {
        let printed = dbt(&["build", "--target", target, "--vars", &format!("today: '{today}'")]);
        assert!(printed.contains("PASS=15 WARN=0 ERROR=0 SKIP=0"), "{printed}");
    }

    client.text("USE shop").await;
    let history = "1 placed false|1 shipped true|2 placed true|3 placed true";
    for (query, expected) in [
        ("* FROM customers", "O'Hara 1 10.50 shipped|Zoë 2 20.00 placed+placed"),
        (
            "id, status, day FROM orders",
            "1 shipped 2024-01-02|2 placed 2024-01-01|3 placed 2024-01-02",
        ),
        (
            "id, status, customer FROM event_log",
            "1 placed NULL|1 shipped O'Hara|2 placed NULL|3 placed Zoë",
        ),
        ("changes, day_number, day FROM daily", "2 1 2024-01-01|2 2 2024-01-02"),
        ("id, status, dbt_valid_to IS NULL FROM history_by_check", history),
        ("id, status, dbt_valid_to IS NULL FROM history_by_time", history),
    ] {
        let rows = client.text(&format!("SELECT {query} ORDER BY 1, 2")).await;
        assert_eq!(rows.replace('\t', " ").replace('\n', "|"), expected, "{query}");
    }
    assert!(client.text("SHOW GRANT USER reader ON TABLE customers").await.contains("SELECT"));
    dbt(&["docs", "generate"]);
    let catalog = std::fs::read_to_string(server.path("target/catalog.json")).unwrap();
    assert!(catalog.contains("The customer's name"), "{catalog}");
}
