//! The benchmark's client on Keel, with its default settings.

use std::process::Command;

use anyhow::Result;
use bench_client_load::Caller;
use mcp_client::{Client, Endpoint, protocol::CallToolResult};
use serde_json::{Map, Value};

struct Keel(Client);

impl Caller for Keel {
    type Output = CallToolResult;

    async fn connect(server: Command) -> Result<Self> {
        Ok(Self(Client::builder("bench", "1.0.0").connect(Endpoint::command(server)).await?))
    }

    async fn call(&self, name: &str, arguments: &Map<String, Value>) -> Result<CallToolResult> {
        Ok(self.0.call_tool(name, arguments).await?)
    }
}

fn main() -> Result<()> {
    bench_client_load::serve::<Keel>()
}
