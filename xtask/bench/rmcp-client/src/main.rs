//! The benchmark's client on rmcp, speaking 2026-07-28 to a child process.

use std::process::Command;

use anyhow::Result;
use bench_client_load::Caller;
use rmcp::{
    RoleClient,
    model::{CallToolRequestParams, CallToolResult, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::TokioChildProcess,
};
use serde_json::{Map, Value};

struct Rmcp(RunningService<RoleClient, ()>);

impl Caller for Rmcp {
    type Output = CallToolResult;

    async fn connect(server: Command) -> Result<Self> {
        let transport = TokioChildProcess::new(tokio::process::Command::from(server))?;
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let lifecycle = ClientLifecycleMode::Discover { preferred_versions };
        Ok(Self(().serve_with_lifecycle(transport, lifecycle).await?))
    }

    async fn call(&self, name: &str, arguments: &Map<String, Value>) -> Result<CallToolResult> {
        let params = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments.clone());
        Ok(self.0.call_tool(params).await?)
    }
}

fn main() -> Result<()> {
    bench_client_load::serve::<Rmcp>()
}
