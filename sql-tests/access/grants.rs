//! What grants and roles allow.

use super::{Office, assert_refused, office, script};
use crate::support::Client;

#[tokio::test]
async fn each_privilege_allows_its_own_statements() {
    let Office { warehouse: _kept, mut ann, mut bob, .. } = office().await;
    assert_eq!(bob.text("SHOW TABLES IN hr").await, "");
    ann.text("GRANT INSERT ON hr.staff TO USER bob").await;
    assert_eq!(bob.text("SHOW TABLES IN hr").await, "staff");
    script(&mut bob, "INSERT INTO hr.staff VALUES (4, 'di', 40, 'west'); DESCRIBE hr.staff").await;
    let overwrite = "INSERT OVERWRITE TABLE hr.staff VALUES (5, 'ed', 50, 'west')";
    assert_refused(&mut bob, &format!("SELECT 1 FROM hr.staff; DELETE FROM hr.staff; {overwrite}"))
        .await;

    ann.text("GRANT DELETE, UPDATE (salary) ON TABLE hr.staff TO USER bob").await;
    script(&mut bob, &format!("{overwrite}; UPDATE hr.staff SET salary = 7")).await;
    assert_refused(
        &mut bob,
        "UPDATE hr.staff SET name = 'x'; UPDATE hr.staff SET salary = salary + 1;
         UPDATE hr.staff SET salary = hash(*); DELETE FROM hr.staff WHERE name = 'ann';
         DELETE FROM hr.staff WHERE input__file__name LIKE '%north%'; TRUNCATE TABLE hr.staff",
    )
    .await;
    let rows = ann.text("SELECT name, salary FROM hr.staff ORDER BY id").await;
    assert_eq!(rows, "ann\t7\nbob\t7\ncy\t7\ned\t7");

    ann.text("REVOKE ALL ON hr.staff FROM USER bob").await;
    assert_refused(&mut bob, "DESCRIBE hr.staff").await;
    assert!(
        ann.error("REVOKE SELECT ON hr.staff FROM USER bob").await.message.contains("no SELECT")
    );
}

#[tokio::test]
async fn a_column_grant_shows_that_column_alone() {
    let Office { warehouse: _kept, mut ann, mut bob, .. } = office().await;
    ann.text("GRANT SELECT (id, name) ON hr.staff TO USER bob").await;
    assert_eq!(bob.text("SELECT name FROM hr.staff WHERE id = 2").await, "bob");
    assert_eq!(bob.text("SELECT count(*) FROM hr.staff").await, "3");
    assert_refused(
        &mut bob,
        "SELECT * FROM hr.staff; SELECT id FROM hr.staff WHERE salary > 10;
         SELECT id FROM hr.staff s ORDER BY s.salary; SELECT count(*) FROM hr.staff GROUP BY region;
         SELECT hash(*) FROM hr.staff; SELECT rank() OVER (ORDER BY salary) FROM hr.staff;
         SELECT id FROM hr.staff JOIN (SELECT 20 AS salary) t USING (salary);
         SELECT id FROM hr.staff s WHERE EXISTS (SELECT 1 WHERE s.salary = 20);
         SELECT id FROM hr.staff LATERAL VIEW explode(array(salary)) e AS x;
         SELECT id FROM hr.staff TABLESAMPLE (BUCKET 1 OUT OF 2 ON salary);
         SHOW PARTITIONS hr.staff; DESCRIBE FORMATTED hr.staff salary",
    )
    .await;
    bob.error("SELECT input__file__name FROM hr.staff").await;

    script(&mut ann, "ALTER TABLE hr.staff CHANGE name called string; ALTER TABLE hr.staff CHANGE salary name int").await;
    assert_eq!(bob.text("SELECT called FROM hr.staff WHERE id = 2").await, "bob");
    assert_refused(&mut bob, "SELECT name FROM hr.staff").await;
}

#[tokio::test]
async fn roles_nest_and_can_be_put_aside() {
    let Office { warehouse, mut admin, mut ann, mut bob } = office().await;
    script(
        &mut admin,
        "CREATE ROLE Readers; CREATE ROLE clerks; GRANT readers TO ROLE clerks;
         GRANT ROLE clerks TO USER bob WITH ADMIN OPTION",
    )
    .await;
    assert!(admin.error("GRANT clerks TO ROLE readers").await.message.contains("cycle"));
    script(
        &mut ann,
        "GRANT SELECT ON DATABASE hr TO ROLE readers; CREATE TABLE hr.later AS SELECT 1 AS i",
    )
    .await;
    assert_eq!(bob.text("SELECT * FROM hr.later").await, "1");
    assert_eq!(bob.text("SHOW CURRENT ROLES").await, "clerks\npublic\nreaders");
    assert_eq!(bob.text("SELECT array_contains(current_groups(), 'readers')").await, "true");

    bob.text("SET ROLE NONE").await;
    assert_refused(&mut bob, "SELECT * FROM hr.later; GRANT clerks TO USER cy").await;
    script(&mut bob, "SET ROLE clerks; GRANT clerks TO USER cy").await;
    let mut cy = warehouse.session_of("cy");
    assert_eq!(cy.text("SELECT * FROM hr.later").await, "1");
    assert_refused(&mut cy, "GRANT clerks TO USER di; GRANT SELECT ON hr.later TO USER di").await;

    script(&mut admin, "DROP ROLE readers; CREATE ROLE readers; GRANT readers TO USER cy").await;
    assert_refused(&mut cy, "SELECT * FROM hr.later").await;
    admin.text("GRANT admin TO USER cy").await;
    cy.text("DROP DATABASE hr CASCADE").await;
}

#[tokio::test]
async fn a_view_lends_what_its_owner_may_grant() {
    let Office { warehouse, mut ann, mut bob, .. } = office().await;
    let mut cy = warehouse.session_of("cy");
    ann.text("GRANT SELECT ON hr.staff TO USER bob").await;
    script(&mut bob, "CREATE VIEW south AS SELECT name FROM hr.staff WHERE region = 'south'; GRANT SELECT ON south TO USER cy").await;
    assert_refused(&mut cy, "SELECT * FROM south").await;
    ann.text("GRANT SELECT ON hr.staff TO USER bob WITH GRANT OPTION").await;
    assert_eq!(cy.text("SELECT * FROM south ORDER BY name").await, "bob\ncy");
    assert_refused(&mut cy, "SELECT * FROM hr.staff; EXPLAIN ANALYZE SELECT * FROM south").await;
    // It would fail on the row that the view leaves out.
    let probe = "SELECT count(*) FROM south WHERE assert_true(name <> 'ann') IS NULL";
    assert_eq!(cy.text(probe).await, "2");

    bob.text(
        "CREATE OR REPLACE VIEW south AS SELECT upper(name) AS name FROM hr.staff WHERE id = 2",
    )
    .await;
    script(&mut cy, "CREATE TEMPORARY MACRO upper(s string) 'mine'; CREATE TEMPORARY TABLE hr.staff AS SELECT 2 AS id, 'x' AS name").await;
    assert_eq!(cy.text("SELECT * FROM south").await, "BOB");
    ann.text("REVOKE GRANT OPTION FOR SELECT ON hr.staff FROM USER bob").await;
    assert_refused(&mut cy, "SELECT * FROM south").await;
    assert_eq!(bob.text("SELECT * FROM south").await, "BOB");
}

#[tokio::test]
async fn an_administrator_lends_nothing_to_a_users_definitions() {
    let Office { warehouse: _kept, mut admin, mut ann, mut bob } = office().await;
    ann.text("GRANT SELECT ON hr.staff TO USER bob").await;
    script(&mut bob, "CREATE MATERIALIZED VIEW kept AS SELECT name FROM hr.staff; CREATE VIEW live AS SELECT name FROM hr.staff").await;
    ann.text("REVOKE SELECT ON hr.staff FROM USER bob").await;
    assert_refused(&mut admin, "ALTER MATERIALIZED VIEW kept REBUILD; SELECT * FROM live").await;
}

#[tokio::test]
async fn grants_are_listed_as_hive_lists_them() {
    let Office { warehouse: _kept, mut ann, mut bob, .. } = office().await;
    ann.text("GRANT SELECT (name), INSERT ON hr.staff TO USER bob, GROUP audit").await;
    let rows = bob.run("SHOW GRANT ON TABLE hr.staff").await.unwrap();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| format!("{} {}", row[..8].join(","), row[9]))),
        ["hr,staff,,,bob,USER,INSERT,false ann", "hr,staff,,name,bob,USER,SELECT,false ann"]
    );
    assert_eq!(ann.run("SHOW GRANT ON hr.staff").await.unwrap().len(), 8);
    for (sql, cause) in [
        ("GRANT ALTER ON hr.staff TO USER bob", "privilege ALTER is not supported"),
        ("GRANT SELECT ON hr.staff TO ROLE nobody", "Role nobody does not exist"),
        ("GRANT SELECT (age) ON hr.staff TO USER bob", "no column age"),
        ("GRANT FILES ON hr.staff TO USER bob", "not a privilege on hr.staff"),
        ("GRANT SELECT ON hr.staff TO bob", "expected USER, ROLE, GROUP or PUBLIC"),
    ] {
        let error = ann.error(sql).await;
        assert!(error.message.contains(cause), "{error}");
    }
}
