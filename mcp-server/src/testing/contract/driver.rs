//! Speaks the protocol over a raw client, in one revision.

use mcp_protocol::{Revision, meta_key, method};
use serde_json::{Value, json};

use super::{RawClient, fixture::Fixture};
use crate::base::excerpt;

/// The error says what went wrong.
pub(super) type Outcome<T = ()> = Result<T, String>;

/// Where a tool's result has its text.
pub(super) const TEXT: &str = "/result/content/0/text";

pub(super) struct Driver<C> {
    pub(super) client: C,
    pub(super) fixture: Fixture,
    pub(super) revision: Revision,
}

impl<C: RawClient> Driver<C> {
    /// Makes the handshake, if the revision has one.
    pub(super) async fn start(client: C, fixture: Fixture, revision: Revision) -> Outcome<Self> {
        let mut driver = Self { client, fixture, revision };
        if revision.has_handshake() {
            let params = json!({
                "protocolVersion": revision.as_str(),
                "capabilities": { "elicitation": {} },
                "clientInfo": { "name": "contract", "version": "1.0.0" },
            });
            let reply = driver.ask(driver.request("hello", method::INITIALIZE, params)).await?;
            expect(&reply, "/result/protocolVersion", revision.as_str())?;
            driver.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        }
        Ok(driver)
    }

    pub(super) fn request(&self, id: impl Into<Value>, method: &str, mut params: Value) -> Value {
        if !self.revision.has_handshake() {
            params["_meta"][meta_key::PROTOCOL_VERSION] = self.revision.as_str().into();
            params["_meta"][meta_key::CLIENT_CAPABILITIES] = json!({ "elicitation": {} });
        }
        json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
    }

    pub(super) fn call(&self, id: impl Into<Value>, tool: &str) -> Value {
        self.request(id, method::TOOLS_CALL, json!({ "name": tool }))
    }

    pub(super) fn echo(&self, id: impl Into<Value>, text: &str) -> Value {
        let params = json!({ "name": "echo", "arguments": { "text": text } });
        self.request(id, method::TOOLS_CALL, params)
    }

    pub(super) async fn send(&mut self, message: impl ToString) {
        self.client.send(message.to_string()).await;
    }

    pub(super) async fn next(&mut self) -> Outcome<Value> {
        let text = self.client.receive().await.ok_or("the connection ended")?;
        serde_json::from_str(&text).map_err(|_| format!("this is not JSON: {}", excerpt(&text)))
    }

    /// Sends a request, whose reply must be the next message.
    pub(super) async fn ask(&mut self, request: Value) -> Outcome<Value> {
        self.send(&request).await;
        let reply = self.next().await?;
        expect(&reply, "/id", request["id"].clone())?;
        Ok(reply)
    }

    /// Checks that a call is served, and that nothing else comes before its reply.
    pub(super) async fn probe(&mut self) -> Outcome {
        let id = crate::base::token::random_id();
        expect(&self.ask(self.echo(&*id, "probe")).await?, TEXT, "probe")
    }

    /// Checks that a frame gets an error, and that the next request is served.
    pub(super) async fn refused(&mut self, frame: impl ToString, id: Value, code: i32) -> Outcome {
        self.send(frame).await;
        let reply = self.next().await?;
        expect(&reply, "/error/code", code)?;
        expect(&reply, "/id", id)?;
        self.probe().await
    }
}

/// Checks the value at a JSON pointer. What is absent counts as `null`.
pub(super) fn expect(message: &Value, pointer: &str, expected: impl Into<Value>) -> Outcome {
    let expected = expected.into();
    if *message.pointer(pointer).unwrap_or(&Value::Null) == expected {
        return Ok(());
    }
    let (expected, message) = (expected.to_string(), message.to_string());
    Err(format!("expected {} at {pointer} in {}", excerpt(&expected), excerpt(&message)))
}
