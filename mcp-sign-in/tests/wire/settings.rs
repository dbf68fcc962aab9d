//! Mistakes in the settings are found at the start.

use std::time::Duration;

use mcp_server::store::SqliteStore;
use mcp_sign_in::{
    Admit, GitHub, KnownClient, SignIn, SignInBuilder,
    provider::{AnyProvider, Provider},
};

use crate::{
    provider::Fake,
    site::{KEY, REDIRECT, RESOURCE},
};

fn at(url: &str) -> SignInBuilder {
    SignIn::builder(url, Fake::new()).admit(Admit::anyone().scopes(["read"]))
}

#[tokio::test]
async fn each_mistake_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let durable = SqliteStore::open(folder.path().join("store")).await.unwrap();
    let client = || KnownClient::new("app", [REDIRECT]);
    let github = |rule| SignIn::builder(RESOURCE, GitHub::new("id", "secret").unwrap()).admit(rule);
    for (builder, cause) in [
        (github(Admit::account("ada")), "https://api.github.com/users/ada"),
        (github(Admit::domain("example.com")), "`user:email`"),
        (github(Admit::tenant("1")), "no tenants"),
        (SignIn::builder(RESOURCE, Fake::new()), "nobody is admitted"),
        (at("http://mcp.example.com/mcp"), "must be https"),
        (at("https://mcp.example.com/mcp?a"), "has a query"),
        (at("mcp.example.com"), "not a URL"),
        (at(RESOURCE).store(durable), "needs keys"),
        (at(RESOURCE).keys([KEY, "short"]), "has 5 bytes"),
        (at(RESOURCE).keys(None::<&str>), "at least one key"),
        (at(RESOURCE).scopes(["write"]), "gives the scope `write`"),
        (at(RESOURCE).admit(Admit::anyone().scopes(["a b"])), "not a scope"),
        (at(RESOURCE).access_life(Duration::ZERO), "from a second to a year"),
        (at(RESOURCE).grant_life(Duration::MAX), "from a second to a year"),
        (at(RESOURCE).allow_redirect_scheme("javascript"), "not an app's own scheme"),
        (at(RESOURCE).allow_redirect_scheme("cursor://"), "not an app's own scheme"),
        (at(RESOURCE).document_hosts(["*.example.com"]), "not a host"),
        (at(RESOURCE).registration_hosts(["localhost:80"]), "not a host"),
        (at(RESOURCE).private_document_host("https://a"), "not a host"),
        (at(RESOURCE).document_certificate_authority("text"), "no certificate"),
        (at(RESOURCE).client(client()).client(client()), "two clients"),
        (at(RESOURCE).client(client().secret("")), "secret is empty"),
        (at(RESOURCE).client(KnownClient::new("app", ["http://a.example"])), "not HTTPS"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_rule_or_a_provider_that_is_misspelled_is_refused() {
    for text in ["", "ada", "account:", "anyone:x", "user:ada=read"] {
        assert!(text.parse::<Admit>().unwrap_err().to_string().contains("is no rule"), "{text}");
    }
    for (name, cause) in [
        ("gitlab", "is no provider"),
        ("entra", "not a tenant"),
        ("entra:a/b", "not a tenant"),
        ("github:http://git.example.com", "must be https"),
        ("http://id.example.com", "must be https"),
    ] {
        let error =
            AnyProvider::named(name, "id", "secret", ["read"]).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_provider_can_read_whom_a_rule_names() {
    let rules = [Admit::account("7"), Admit::domain("example.com"), Admit::tenant("t1")];
    assert_eq!(rules.each_ref().map(Admit::account_id), [Some("7"), None, None]);
    assert_eq!(rules.each_ref().map(Admit::domain_name), [None, Some("example.com"), None]);
    assert_eq!(rules.each_ref().map(Admit::tenant_id), [None, None, Some("t1")]);
}

#[test]
fn scopes_add_up() {
    let rule = "anyone=read".parse::<Admit>().unwrap().scopes(["write"]);
    assert!(rule.given_scopes().eq(["read", "write"]));
    let github = GitHub::new("id", "secret").unwrap().scopes(["repo"]).scopes(["gist"]);
    assert_eq!(github.requested_scopes(), ["repo", "gist"]);
}

#[test]
fn debug_shows_no_secret() {
    let (secret, client) = ("hush", KnownClient::new("app", [REDIRECT]).secret("hush"));
    let builder = at(RESOURCE).keys([secret.repeat(8)]).client(client.clone());
    let shown = format!("{:?} {client:?} {builder:?}", GitHub::new("id", secret).unwrap());
    assert!(!format!("{shown} {:?}", builder.build().unwrap()).contains(secret));
}
