//! What earlier releases stored or gave out still works. The samples' times are in the year 2200,
//! but for those that they call expired.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use mcp_server::store::{Key, Store};
use serde_json::Value;

use crate::{browser::Browser, host::Host, site::Site};

const FIRST: &str = include_str!("../samples/sign-in-1.json");
/// A grant in each state of renewal that `FIRST` lacks, and one whose code is not yet redeemed.
const RENEWALS: &str = include_str!("../samples/sign-in-1-renewals.json");

async fn start(sample: &str) -> (Site, impl Fn(&str) -> String) {
    let sample: Value = serde_json::from_str(sample).unwrap();
    let site = Site::start().await;
    for (key, value) in sample["records"].as_object().unwrap() {
        let (group, id) = key.rsplit_once('/').unwrap();
        let (key, value) =
            (Key::new(group, id), URL_SAFE_NO_PAD.decode(value.as_str().unwrap()).unwrap());
        site.store.compare_and_set(&key, None, value, Duration::from_secs(600)).await.unwrap();
    }
    (site, move |name: &str| sample[name].as_str().unwrap().to_owned())
}

#[tokio::test]
async fn a_grant_its_tokens_and_its_client_of_format_1_work() {
    let (site, sample) = start(FIRST).await;
    let who = site.whoami(&sample("access_token")).await;
    assert_eq!(
        [&who["subject"], &who["claims"]["email"], &who["scopes"][1]],
        ["ada", "ada@example.com", "write"]
    );
    assert_eq!(site.call(&sample("access_token"), "token").await.text(), "provider-access");

    let host = Host::new(&sample("client_id")).with("client_secret", &sample("client_secret"));
    host.page(&site).await.assert_page(200, "Editor");
    assert!(!site.accepts(&sample("expired_access_token")).await);
    assert_eq!(host.revoke(&site, &sample("expired_access_token")).await.status, 200);
    let current = host.refresh(&site, &sample("superseded_refresh_token")).await.pair();
    assert_eq!(
        (current.access, &current.refresh),
        (sample("access_token"), &sample("refresh_token"))
    );
    assert_ne!(host.refresh(&site, &current.refresh).await.pair().refresh, current.refresh);
    assert_eq!(site.sign_in.revoke_account(crate::provider::ISSUER, "ada").await.unwrap(), 1);
}

#[tokio::test]
async fn a_form_and_an_approval_of_format_1_work_until_they_expire() {
    let (site, sample) = start(FIRST).await;
    for (age, status) in [("", 303), ("expired_", 400)] {
        let cookies = vec![
            ("__Host-keel-browser".into(), "browser".into()),
            (sample("approval_cookie"), sample(&format!("{age}approval"))),
        ];
        let mut browser = Browser { cookies };
        let back = browser.come_back(&site, &[("state", "state"), ("code", "ada")]).await;
        let form = [("request", &*sample(&format!("{age}form"))), ("decision", "approve")];
        let approved = browser.send(site.form("/oauth/authorize", &form)).await;
        assert_eq!((back.status, approved.status), (status, status));
    }
}

#[tokio::test]
async fn grants_of_format_1_go_on_from_each_state_of_renewal() {
    let ((site, sample), host) = (start(RENEWALS).await, Host::app());
    let next = host.refresh(&site, &sample("checked_refresh_token")).await.pair();
    assert_ne!(next.refresh, sample("checked_refresh_token"));
    assert_eq!(host.refresh(&site, &sample("failed_refresh_token")).await.status, 503);
    assert_eq!(site.provider.state().checks, 0);

    host.refresh(&site, &sample("expired_lease_refresh_token")).await.pair();
    assert_eq!(site.provider.state().checks, 1);
}

#[tokio::test]
async fn a_code_of_format_1_works_until_it_expires() {
    let ((site, sample), host) = (start(RENEWALS).await, Host::app());
    host.redeem(&site, &sample("expired_code")).await.assert_error(400, "invalid_grant");
    let pair = host.redeem(&site, &sample("code")).await.pair();
    assert_eq!(site.whoami(&pair.access).await["subject"], "ada");
}
