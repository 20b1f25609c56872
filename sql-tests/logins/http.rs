//! The login of the HTTP port.

use reqwest::{Method, RequestBuilder};

use super::administer;
use crate::support::{PASSWORD, Server, http_client};

fn who(server: &Server, query: &str) -> RequestBuilder {
    http_client().get(format!("{}/api/v1/user?{query}", server.url()))
}

/// The user's name, or else the status.
async fn answer(request: RequestBuilder) -> String {
    match request.send().await.unwrap() {
        response if response.status().is_success() => response.json().await.unwrap(),
        response => response.status().as_u16().to_string(),
    }
}

async fn cookie(request: RequestBuilder) -> String {
    let response = request.send().await.unwrap().error_for_status().unwrap();
    response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().into()
}

#[tokio::test]
async fn a_bare_name_counts_only_under_trust() {
    let server = Server::start();
    assert_eq!(answer(who(&server, "user.name=admin")).await, "401");
    assert_eq!(
        answer(who(&server, "user.name=x").basic_auth("admin", Some(PASSWORD))).await,
        "admin"
    );
    let latin_1 = who(&server, "").header("authorization", "Basic YWRtaW46cEBzczp39nJk");
    assert_eq!(answer(latin_1).await, "admin");
    let refusal = who(&server, "").send().await.unwrap();
    assert!(refusal.headers()["www-authenticate"].to_str().unwrap().starts_with("Basic "));

    let server = Server::start_with(|serve| _ = serve.arg("--auth=trust"));
    assert_eq!(answer(who(&server, "user.name=a%26s%3D%22b")).await, "a&s=\"b");
    assert_eq!(answer(who(&server, "user.name=a%2Fb")).await, "401");
    assert_eq!(answer(who(&server, "")).await, "anonymous");
    // As Hadoop's clients log in.
    let options =
        |query| http_client().request(Method::OPTIONS, format!("{}/x?{query}", server.url()));
    assert_eq!(answer(options("")).await, "401");
    let cookie = cookie(options("user.name=a%26s%3D%22b")).await;
    assert_eq!(answer(who(&server, "").header("cookie", cookie)).await, "a&s=\"b");
}

#[tokio::test]
async fn a_cookie_is_its_users_until_the_password_changes() {
    let server = Server::start();
    let with_cookie = async |cookie: &str| answer(who(&server, "").header("cookie", cookie)).await;
    let with_password = |password| who(&server, "").basic_auth("ann", Some(password));
    administer(&server, "CREATE USER ann PASSWORD 'one'");
    let first = cookie(with_password("one")).await;
    assert_eq!(with_cookie(&format!("other=1; {first}")).await, "ann");
    for (from, to) in [("=ann", "=admin"), ("&e=", "&e=9"), ("&s=", "&s=0"), ("&s=", "&x=")] {
        assert_eq!(with_cookie(&first.replace(from, to)).await, "401", "{to}");
    }

    administer(&server, "ALTER USER ann PASSWORD 'two'");
    assert_eq!(with_cookie(&first).await, "401");
    assert_eq!(answer(with_password("one")).await, "401");
    let second = cookie(with_password("two")).await;
    administer(&server, "DROP USER ann");
    assert_eq!(with_cookie(&second).await, "401");
    assert_eq!(answer(with_password("two")).await, "401");
}

#[tokio::test]
async fn another_sites_page_can_change_nothing() {
    let server = Server::start();
    for (header, value, status) in [
        ("sec-fetch-site", "cross-site", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", "http://other.test", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "same-origin", 200),
        ("origin", &server.url(), 200),
    ] {
        let open =
            http_client().post(server.url() + "/api/v1/sessions").json(&serde_json::json!({}));
        let response = open.basic_auth("admin", Some(PASSWORD)).header(header, value).send().await;
        assert_eq!(response.unwrap().status(), status, "{header}: {value}");
    }
}

#[tokio::test]
async fn only_an_administrator_acts_as_another() {
    let server = Server::start();
    administer(&server, "CREATE USER ann PASSWORD 'x'");
    assert_eq!(answer(who(&server, "doas=ann").basic_auth("admin", Some(PASSWORD))).await, "ann");
    assert_eq!(answer(who(&server, "doAs=admin").basic_auth("ann", Some("x"))).await, "403");
    assert_eq!(answer(who(&server, "doAs=ann").basic_auth("ann", Some("x"))).await, "ann");
}
