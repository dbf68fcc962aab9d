//! Clients whose id is the URL of their metadata.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{
    host::Host,
    site::{ORIGIN, REDIRECT, Site},
    web::{Signer, Web, response_with},
};

const OK: &str = "200 OK";
const STALE_AT_ONCE: &str = "200 OK\r\ncache-control: max-age=0";

fn document(url: &str, changes: Value) -> Value {
    let mut document = json!({
        "client_id": url,
        "client_name": "Editor",
        "redirect_uris": [REDIRECT, "editor://back"],
        "grant_types": ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"],
        "token_endpoint_auth_method": "none",
    });
    document.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    document
}

fn publish(web: &Web, path: &str, head: &str, changes: Value) -> Host {
    Host::new(&web.serve(path, response_with(head, document(&web.url(path), changes))))
}

async fn start() -> (Web, Site) {
    let web = Web::start().await;
    let site = Site::with(|it| web.trust(it)).await;
    (web, site)
}

#[tokio::test]
async fn a_document_is_fetched_once_and_its_host_is_shown() {
    let (web, site) = start().await;
    let host = publish(&web, "/client.json", OK, json!({}));
    host.page(&site).await.assert_page(200, "comes from <strong>localhost</strong>");
    let pair = host.refresh(&site, &host.sign_in(&site, "ada").await.refresh).await.pair();
    assert_eq!(site.whoami(&pair.access).await["client"], web.url("/client.json"));
    assert_eq!(web.connections(), 1);
    host.with("redirect_uri", "editor://back").page(&site).await.assert_page(400, "redirect_uri");
}

#[tokio::test]
async fn a_bad_document_is_refused_and_not_kept() {
    let (web, site) = start().await;
    for (changes, cause) in [
        (json!({"client_id": "https://other.example/client.json"}), "client_id is not its URL"),
        (json!({"client_id": null}), "client_id is not its URL"),
        (json!({"client_name": null}), "no client_name"),
        (json!({"redirect_uris": ["javascript:alert(1)"]}), "none of its redirect_uris"),
        (json!({"redirect_uris": REDIRECT}), "not the expected JSON"),
        (json!({"client_secret": "s"}), "cannot use a secret"),
        (json!({"token_endpoint_auth_method": "client_secret_post"}), "cannot use a secret"),
        (json!({"token_endpoint_auth_method": "tls_client_auth"}), "not offered"),
        (json!({"token_endpoint_auth_method": "private_key_jwt"}), "either jwks_uri or jwks"),
        (
            json!({"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": "http://localhost/k"}),
            "plain HTTPS",
        ),
        (
            json!({"token_endpoint_auth_method": "private_key_jwt", "jwks": {"keys": [{"d": "x"}]}}),
            "private key",
        ),
    ] {
        publish(&web, "/client.json", OK, changes).page(&site).await.assert_page(400, cause);
    }
    publish(&web, "/client.json", OK, json!({})).page(&site).await.assert_page(200, "Editor");
}

#[tokio::test]
async fn a_huge_document_is_refused_before_its_end() {
    let (web, site) = start().await;
    let start = format!("HTTP/1.1 200 OK\r\n\r\n{}", " ".repeat(17 * 1024));
    Host::new(&web.serve("/endless", start)).page(&site).await.assert_page(400, "over 16384 bytes");
    let padded = publish(&web, "/padded", OK, json!({"padding": "x".repeat(16 * 1024)}));
    padded.page(&site).await.assert_page(400, "over 16384 bytes");
}

#[tokio::test]
async fn a_slow_document_is_given_up() {
    let (web, site) = start().await;
    let silent = Host::new(&web.serve("/silent", String::new()));
    let unfinished = Host::new(&web.serve("/unfinished", "HTTP/1.1 200 OK\r\n\r\n{".into()));
    for page in join_all([silent.page(&site), unfinished.page(&site)]).await {
        page.assert_page(503, "gave no answer");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (web, site) = start().await;
    let target = web.serve("/target", response_with(OK, document(&web.url("/moved"), json!({}))));
    let moved = web.serve("/moved", response_with(&format!("302 Found\r\nlocation: {target}"), ""));
    Host::new(&moved).page(&site).await.assert_page(400, "answered 302");
    assert_eq!(web.connections(), 1);
}

#[tokio::test]
async fn an_address_that_is_not_public_is_never_dialled() {
    let web = Web::start().await;
    let (site, port) = (Site::with(|it| web.trust_certificate(it)).await, web.port);
    for (host, status, cause) in [
        ("localhost", 503, "public address"),
        ("127.0.0.1", 400, "not public"),
        ("[::ffff:7f00:1]", 400, "not public"),
        ("2130706433", 400, "plain HTTPS"),
        ("0x7f.1", 400, "plain HTTPS"),
    ] {
        let url = format!("https://{host}:{port}/client.json");
        web.serve("/client.json", response_with(OK, document(&url, json!({}))));
        Host::new(&url).page(&site).await.assert_page(status, cause);
    }
    // Nor for a client's keys.
    let signer = Signer::new();
    let keys = web.serve("/keys", response_with(OK, signer.keys()));
    let metadata = json!({"redirect_uris": [REDIRECT], "token_endpoint_auth_method": "private_key_jwt", "jwks_uri": keys});
    let host = signer.assert(&site.register(metadata).await.member("client_id"), json!({}));
    assert_eq!(host.redeem(&site, &host.code(&site, "ada").await).await.status, 503);
    assert_eq!(web.connections(), 0);
}

#[tokio::test]
async fn a_url_that_is_not_plain_https_is_never_dialled() {
    let (web, site) = start().await;
    let paths = ["", "/", "/a/../b", "/a/%2e/b", "/a#b", &"/a".repeat(300)].map(|it| web.url(it));
    let others = ["http://", "https://user@"].map(|it| web.url("/a").replace("https://", it));
    for url in paths.iter().chain(&others) {
        Host::new(url).page(&site).await.assert_page(400, "plain HTTPS");
    }
    assert_eq!(web.connections(), 0);
}

#[tokio::test]
async fn an_untrusted_certificate_is_refused() {
    let web = Web::start().await;
    let site = Site::with(|it| it.private_document_host("localhost")).await;
    publish(&web, "/client.json", OK, json!({}))
        .page(&site)
        .await
        .assert_page(503, "gave no answer");
}

#[tokio::test]
async fn a_copy_outlasts_an_outage_but_not_the_documents_removal() {
    let (web, site) = start().await;
    let host = publish(&web, "/client.json", STALE_AT_ONCE, json!({}));
    let pair = host.sign_in(&site, "ada").await;
    web.serve("/client.json", response_with("502 Bad Gateway", ""));
    let pair = host.refresh(&site, &pair.refresh).await.pair();
    let cold = site.replica(|it| web.trust(it)).await;
    host.refresh(&cold, &pair.refresh).await.assert_error(503, "temporarily_unavailable");
    web.serve("/client.json", response_with("404 Not Found", ""));
    host.refresh(&site, &pair.refresh).await.assert_error(401, "invalid_client");
    web.serve("/client.json", response_with("502 Bad Gateway", ""));
    host.page(&site).await.assert_page(503, "502");
}

#[tokio::test]
async fn strangers_cause_few_fetches_and_do_not_keep_a_user_from_refreshing() {
    let (web, site) = start().await;
    let host = publish(&web, "/client.json", "200 OK\r\ncache-control: no-store", json!({}));
    let pair = host.sign_in(&site, "ada").await;
    let before = web.connections();
    host.refresh(&site, "made-up").await.assert_error(400, "invalid_grant");
    Host::new(&web.url("/other"))
        .refresh(&site, &pair.refresh)
        .await
        .assert_error(400, "invalid_grant");
    assert_eq!(web.connections(), before);

    let strangers: Vec<_> =
        (0..200).map(|index| Host::new(&web.url(&format!("/{index}")))).collect();
    let pages = join_all(strangers.iter().map(|it| it.page(&site))).await;
    let refused = pages.iter().filter(|it| it.body.contains("too many documents")).count();
    assert!(refused > 0 && web.connections() - before <= 200 - refused, "{refused}");
    assert_eq!(host.refresh(&site, &pair.refresh).await.status, 200);
}

#[tokio::test]
async fn the_author_restricts_documents_or_turns_them_off() {
    let (web, site) = start().await;
    let host = publish(&web, "/client.json", OK, json!({}));
    let pair = host.sign_in(&site, "ada").await;
    let listed = site.replica(|it| web.trust(it).document_hosts(["LOCALHOST"])).await;
    assert!(listed.accepts(&pair.access).await);
    let others = site.replica(|it| web.trust(it).document_hosts(["claude.ai"])).await;
    let none = site.replica(|it| web.trust(it).without_documents()).await;
    for (site, is_offered) in [(others, true), (none, false)] {
        host.page(&site).await.assert_page(400, "takes no metadata document");
        assert!(!site.accepts(&pair.access).await);
        let metadata = site.get("/.well-known/oauth-authorization-server").await.json();
        assert_eq!(metadata["client_id_metadata_document_supported"], is_offered);
    }
}

#[tokio::test]
async fn a_client_with_keys_must_use_them_unless_it_lists_none_and_never_has() {
    let ((web, site), signer) = (start().await, Signer::new());
    let keys = web.serve("/keys", response_with(OK, signer.keys()));
    let mut metadata = json!({"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": keys});
    let strict = publish(&web, "/strict", OK, metadata.clone());
    strict
        .redeem(&site, &strict.code(&site, "ada").await)
        .await
        .assert_error(401, "invalid_client");

    metadata["token_endpoint_auth_methods_supported"] = json!(["none", "private_key_jwt"]);
    let either = publish(&web, "/either", OK, metadata);
    assert_eq!(
        either.refresh(&site, &either.sign_in(&site, "ada").await.refresh).await.status,
        200
    );
    let signed =
        || signer.assert(&web.url("/either"), json!({"aud": format!("{ORIGIN}/oauth/token")}));
    let pair = signed().sign_in(&site, "ada").await;
    either.refresh(&site, &pair.refresh).await.assert_error(401, "invalid_client");
    assert_eq!(signed().refresh(&site, &pair.refresh).await.status, 200);
}
