//! A program's own `tracing` subscriber, when it fails.

use mcp_server::{Ctx, Tool, testing::TestClient};
use serde_json::json;
use tracing::{Subscriber, span::Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::*;

struct PanicsOnClose;

impl<S: Subscriber> Layer<S> for PanicsOnClose {
    fn on_close(&self, _: Id, _: Context<'_, S>) {
        assert!(std::thread::panicking(), "a broken subscriber");
    }
}

#[tokio::test]
async fn a_subscriber_that_panics_fails_the_call_with_a_reply() {
    // With only one subscriber, tracing would let another test's thread decide that nobody listens.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _logging =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(PanicsOnClose));
    let server = serving(Tool::new("t", |_: Ctx| async {}));
    let error = TestClient::new(&server).tool("t", json!({})).await.unwrap_err();
    assert!(error.code == -32603 && error.message.contains("reference"), "{error}");
}
