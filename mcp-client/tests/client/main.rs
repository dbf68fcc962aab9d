//! The client through the wire: against Keel's server, and against scripted ones that misbehave.

mod bad_servers;
mod calls;
mod config;
mod eras;
mod http;
mod keel;
mod lists;
mod oauth;
mod resends;
mod script;
mod subscriptions;
mod time;
mod transport;
mod web;

use mcp_client::{Client, ClientBuilder, Error, ErrorKind, Outcome};

fn builder() -> ClientBuilder {
    Client::builder("test", "1.0.0")
}

#[track_caller]
fn fails<T: std::fmt::Debug>(
    result: Result<T, Error>,
    kind: ErrorKind,
    outcome: Outcome,
    text: &str,
) -> Error {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (kind, outcome), "{error}");
    assert!(error.message().contains(text), "{error}");
    error
}

async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), waiting)
        .await
        .expect("it never came true");
}
