//! Resends, with and without `guard`, to an upstream that has no guard of its own.

use std::sync::Arc;

use mcp_client::Client;
use mcp_gateway::Upstream;
use mcp_server::{Ctx, Resolution, Server, Tool, ToolError, store::SqliteStore};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Semaphore;

use crate::{harness::*, questions::answer_to};

struct Shop {
    program: Program,
    charges: Count,
    /// `slow` ends when it gets a permit.
    gate: Arc<Semaphore>,
    folder: TempDir,
}

impl Shop {
    fn new() -> Self {
        let (charges, gate) = (Count::default(), Arc::new(Semaphore::new(0)));
        let tool = |name: &'static str| {
            let (charges, gate) = (charges.clone(), gate.clone());
            Tool::new(name, move |ctx: Ctx| {
                let (charges, gate) = (charges.clone(), gate.clone());
                async move {
                    if name == "ask" {
                        ctx.confirm("sure", "Sure?").await?;
                    }
                    let number = charges.add().to_string();
                    match name {
                        "slow" => ctx
                            .cancellation()
                            .run_until_cancelled(gate.acquire())
                            .await
                            .map(|_| number)
                            .ok_or_else(ToolError::cancelled),
                        "large" => Ok(number.repeat(2 << 20)),
                        "fail" => Err(ToolError::protocol(4711, number)),
                        _ => Ok(number),
                    }
                }
            })
        };
        let tools = ["pay", "ask", "slow", "large", "fail"].map(tool);
        let program = Program::of(
            tools
                .into_iter()
                .fold(server(), |it, tool| it.tool(tool))
                .tool(tool("look").read_only(true)),
        );
        Self { program, charges, gate, folder: tempfile::tempdir().unwrap() }
    }

    async fn replica(&self, upstream: Upstream) -> Served {
        let store = SqliteStore::open(self.folder.path().join("store.db")).await.unwrap();
        Served::new(hub().store(store).mount(upstream.start_time(PATIENCE).toolset())).await
    }
}

async fn keyed(client: &Client, tool: &str) -> Value {
    let reply =
        client.request("tools/call", json!({"name": tool})).meta("keel/call-key", tool).await;
    reply.unwrap_or_else(|error| json!(error.server_error()))
}

#[tokio::test]
async fn a_resend_with_a_key_reaches_the_upstream_once() {
    for (near, far) in PAIRS {
        let shop = Shop::new();
        let mut clients = Vec::new();
        for _ in 0..2 {
            clients
                .push(shop.replica(shop.program.upstream("shop", far).guard()).await.client(near));
        }
        assert!(clients[0].list_tools().await.unwrap().iter().all(|tool| tool.is_resendable()));
        for client in &clients {
            assert_eq!(keyed(client, "pay").await["content"][0]["text"], "1");
        }
        for client in &clients {
            assert_eq!(keyed(client, "fail").await, json!({"code": 4711, "message": "2"}));
        }
        assert_eq!(
            keyed(&clients[0], "large").await["content"][0]["text"].as_str().unwrap().len(),
            2 << 20
        );
        assert!(keyed(&clients[1], "large").await.to_string().contains("has run already"));
        assert_eq!(shop.charges.get(), 3);
        for client in &clients {
            keyed(client, "look").await;
        }
        assert_eq!(shop.charges.get(), 5, "a read-only tool is not guarded");
    }
}

#[tokio::test]
async fn a_resent_round_reaches_the_upstream_once() {
    for (far, is_guarded, charges) in [(MODERN, true, 1), (OLDER, true, 1), (MODERN, false, 3)] {
        let shop = Shop::new();
        let upstream = || {
            let upstream = shop.program.upstream("shop", far);
            if is_guarded { upstream.guard() } else { upstream }
        };
        let (a, b) = (
            shop.replica(upstream()).await.client(MODERN),
            shop.replica(upstream()).await.client(MODERN),
        );
        let answer =
            answer_to("ask", &a.request("tools/call", json!({"name": "ask"})).await.unwrap());
        for client in [&a, &b, &a] {
            let result = client.request("tools/call", &answer).await.unwrap();
            assert_eq!(result["content"][0]["text"], shop.charges.get().to_string());
        }
        assert_eq!(shop.charges.get(), charges);
    }
}

#[tokio::test]
async fn a_guarded_leg_outlasts_its_caller() {
    for far in [MODERN, OLDER] {
        let shop = Shop::new();
        let client = shop.replica(shop.program.upstream("shop", far).guard()).await.client(MODERN);
        tokio::select! {
            reply = keyed(&client, "slow") => panic!("{reply}"),
            () = eventually(async || shop.charges.get() == 1) => {}
        }
        // A cancellation that was passed on would have reached the upstream before this call.
        assert_eq!(text(&client, "look").await, "2");
        shop.gate.add_permits(1);
        assert_eq!(keyed(&client, "slow").await["content"][0]["text"], "1");
    }
}

#[tokio::test]
async fn only_a_request_that_did_not_run_frees_its_claim() {
    let shop = Shop::new();
    let store = SqliteStore::open(shop.folder.path().join("store.db")).await.unwrap();
    let toolset = shop.program.upstream("shop", MODERN).guard().start_time(PATIENCE).toolset();
    let gateway: Server = hub().store(store).mount(toolset).build().unwrap();
    let client = builder(MODERN).build(Program::serving(gateway.clone()).endpoint());
    let (died, ()) = tokio::join!(keyed(&client, "slow"), async {
        eventually(async || shop.charges.get() == 1).await;
        shop.program.set_broken(true);
        shop.program.kill();
    });
    assert_eq!(died["_meta"]["keel/outcome"], "unknown", "{died}");
    assert!(keyed(&client, "pay").await.to_string().contains("did not run"));

    shop.program.set_broken(false);
    eventually(async || keyed(&client, "pay").await["content"][0]["text"] == "2").await;
    assert_eq!(keyed(&client, "slow").await["_meta"]["keel/outcome"], "unknown");
    assert_eq!(shop.charges.get(), 2);

    let unknown = gateway.unknown_effects(None, 10).await.unwrap();
    assert_eq!(unknown.len(), 1);
    let paid = json!({"v1": {"result": {"content": [{"type": "text", "text": "checked"}]}}});
    _ = gateway.resolve_effect(&unknown[0].reference, Resolution::Happened(paid)).await.unwrap();
    assert_eq!(keyed(&client, "slow").await["content"][0]["text"], "checked");
}
