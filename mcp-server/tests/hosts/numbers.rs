//! Numbers that a 64-bit float cannot carry, or that their own type cannot hold.

use mcp_server::{Connection, Ctx, Server, Tool, TransportContext, testing::TestClient};
use serde_json::{Value, json};

use crate::support::*;

types! {
    #[derive(Debug)]
    struct Wide {
        #[serde(default)]
        id: u128,
        #[serde(default)]
        more: Vec<i128>,
        #[schemars(range(max = u64::MAX))]
        capped: Option<u128>,
        narrow: Option<u64>,
    }

    struct Gain { gain: f32 }

    struct Mixer { levels: Option<Vec<f32>>, #[serde(flatten)] master: Gain }
}

/// The text of the result. The arguments are text too, since a `Value` would round them.
async fn call(server: &Server, arguments: &str) -> String {
    let (mut connection, mut outbound) = Connection::open(server, TransportContext::new());
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = format!(r#"{{"name":"tool","arguments":{arguments},"_meta":{meta}}}"#);
    let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    connection.receive(request.into()).await;
    let reply: Value = serde_json::from_slice(outbound.next().await.unwrap().as_bytes()).unwrap();
    reply["result"]["content"][0]["text"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_128_bit_integer_keeps_every_digit() {
    let tool = Tool::new("tool", |wide: Wide| async move { format!("{wide:?}") });
    let server = builder().tool(tool).build().unwrap();
    let (max, min) = (u128::MAX, i128::MIN);
    for (arguments, part) in [
        (r#"{"id":100000000000000000000}"#.into(), "id: 100000000000000000000,".into()),
        (format!(r#"{{"id":{max},"narrow":"7"}}"#), format!("id: {max},")),
        (format!(r#"{{"id":"{max}"}}"#), format!("id: {max},")),
        (format!(r#"{{"more":[{min},{}]}}"#, min + 1), format!("[{min}, {}]", min + 1)),
        (format!(r#"{{"more":"[1, {min}]"}}"#), format!("[1, {min}]")),
        (r#"{"id":1e21}"#.into(), "with all its digits".into()),
        (format!(r#"{{"id":{max}0}}"#), "`id`: number out of range".into()),
        (r#"{"id":-100000000000000000000}"#.into(), "at least 0".into()),
        (r#"{"capped":18446744073709551616}"#.into(), "at most".into()),
        (r#"{"narrow":18446744073709551616}"#.into(), "Invalid arguments: `narrow`".into()),
    ] {
        let (said, part): (String, String) = (call(&server, &arguments).await, part);
        assert!(said.contains(&part), "{arguments} gave {said}");
    }
}

#[tokio::test]
async fn a_number_past_an_f32_is_refused() {
    let host = Host::of(echo::<Mixer>());
    assert_eq!(host.input().await["properties"]["gain"], json!({"type": "number"}));
    host.takes(&[(json!({"gain": 3.4028235e38, "levels": [0.5]}), "/levels/0", json!(0.5))]).await;
    host.refuses(&[
        (json!({"gain": 1e39}), "`gain`: expected a number"),
        (json!({"gain": "-1e39"}), "`gain`: expected a number"),
        (json!({"gain": 1, "levels": [1e39]}), "`levels[0]`: expected a number"),
    ])
    .await;

    let ask = |ctx: Ctx| async move { Ok(ctx.elicit::<Gain>("form", "?").await?.gain) };
    let client = TestClient::new(&builder().tool(Tool::new("tool", ask)).build().unwrap());
    let answered = client.tool("tool", json!({})).accept("form", json!({"gain": 1e39}));
    assert_eq!(answered.await.unwrap_err().code, -32602);
}
