//! Users, roles, grants, row filters and masks.

mod files;
mod front_ends;
mod grants;
mod paths;
mod policies;

use skep_engine::Session;

use crate::support::{Client, Embedded};

/// `ann` owns the database `hr`, with the table `staff`.
const STAFF: &str = "CREATE DATABASE hr;
    CREATE TABLE hr.staff (id int, name string, salary int) PARTITIONED BY (region string);
    INSERT INTO hr.staff VALUES (1, 'ann', 10, 'north'), (2, 'bob', 20, 'south'), (3, 'cy', 30, 'south')";

struct Office {
    warehouse: Embedded,
    admin: Session,
    ann: Session,
    bob: Session,
}

async fn office() -> Office {
    let warehouse = Embedded::start().await;
    let [admin, mut ann, bob] = ["admin", "ann", "bob"].map(|user| warehouse.session_of(user));
    script(&mut ann, STAFF).await;
    Office { warehouse, admin, ann, bob }
}

pub async fn script(client: &mut (impl Client + ?Sized), statements: &str) {
    for sql in statements.split(';') {
        client.text(sql).await;
    }
}

async fn assert_refused(client: &mut (impl Client + ?Sized), statements: &str) {
    for sql in statements.split(';') {
        let error = client.error(sql).await;
        assert!(error.message.contains("Permission denied"), "{sql}: {error}");
    }
}
