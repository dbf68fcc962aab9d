//! Has a real Prometheus scrape `shop`, and asks it for each of Keel's metrics.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::Path,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use mcp_client::Subscription;
use mcp_protocol::{SubscriptionFilter, method};
use mcp_server::{Ctx, Server, Tool, ToolError, store::SqliteStore, testing::TestClient};
use serde_json::{Value, json};

use crate::{
    process::Process,
    service::{client, eventually, free_address, http, program, tethered},
    workspace,
};

/// An export of so many orders takes far longer than the check.
const ORDERS: usize = 300;

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn check() -> Result<()> {
    let (prometheus, shop) = (program("prometheus")?, workspace::build_example("shop")?);
    let folder = workspace::scratch("metrics")?;
    let (address, asked_at, store) = (free_address()?, free_address()?, folder.join("shop.db"));
    leave_an_effect_unknown(&store).await?;
    let log = File::create(folder.join("servers.log"))?;
    let mut command = tethered(shop);
    command.args(["--http", &address.to_string(), "--store"]).arg(store);
    let _shop = Process::spawn(command.stdin(Stdio::null()).stderr(log.try_clone()?))?;

    let settings = folder.join("prometheus.yml");
    let job = json!({ "job_name": "shop", "static_configs": [{ "targets": [address] }] });
    let text = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] });
    fs::write(&settings, text.to_string())?;
    let mut command = tethered(prometheus);
    command.arg(format!("--web.listen-address={asked_at}")).current_dir(&folder);
    let _prometheus = Process::spawn(command.arg("--config.file").arg(settings).stderr(log))?;

    let (_listener, refused) = use_shop(address).await?;
    for (query, expected) in [
        ("up", 1),
        ("keel_calls_running", 0),
        ("keel_streams_running", 1),
        ("keel_tasks_running", 1),
        ("keel_effects_unknown", 1),
        (r#"keel_refusals_total{keel_limit="shared_rate_limit"}"#, refused),
        (r#"mcp_server_operation_duration_seconds_count{gen_ai_tool_name="place_order"}"#, ORDERS),
        (r#"keel_store_operation_duration_seconds_sum{keel_store_operation="get"} > bool 0"#, 1),
    ] {
        let asking = eventually(async || {
            let found = ask(asked_at, query)?;
            ensure!(found == expected.to_string(), "it is {found}, and not {expected}");
            Ok(())
        });
        asking.await.with_context(|| format!("{query}; the logs are in {}", folder.display()))?;
        println!("Prometheus has {query} = {expected}.");
    }
    Ok(())
}

/// `shop` has no service that could fail, so another replica of it fails in its place.
async fn leave_an_effect_unknown(store: &Path) -> Result<()> {
    let fail = |ctx: Ctx| async move {
        ctx.once("charge", || async { Err::<(), _>(ToolError::internal("part of the check")) })
            .await
    };
    let builder = Server::builder("shop", "1.0.0").store(SqliteStore::open(store).await?);
    TestClient::new(&builder.tool(Tool::new("fail", fail)).build()?)
        .tool("fail", json!({}))
        .await?;
    Ok(())
}

/// Starts a task and a subscription, and passes the rate limit. Gives the subscription, and how many
/// requests were refused.
async fn use_shop(address: SocketAddr) -> Result<(Subscription, usize)> {
    let client_with =
        |key: &str| client().limits(|it| it.resends = 0).build(http(address).bearer(key));
    let ada = client_with("demo-ada");
    eventually(async || Ok(ada.server().await?)).await?;
    for _ in 0..ORDERS {
        let order = ada.call_tool("place_order", json!({ "product": "tea", "quantity": 1 }));
        order.structured::<Value>().await?;
    }
    _ = ada.call_tool("export_orders", ()).detach().await?;
    let filter = SubscriptionFilter::new().resource_subscriptions(["orders://1".into()]);
    let subscription = ada.listen(filter).await?;

    let (guest, mut refused) = (client_with("demo-guest"), 0);
    for _ in 0..100_000 {
        let reply = guest.request(method::DISCOVER, ()).await;
        refused += usize::from(reply.is_err_and(|error| error.status() == Some(429)));
        if refused == 5 {
            break;
        }
    }
    Ok((subscription, refused))
}

/// The one value that a query gives.
fn ask(prometheus: SocketAddr, query: &str) -> Result<String> {
    let request = ureq::get(format!("http://{prometheus}/api/v1/query")).query("query", query);
    let request =
        request.config().proxy(None).timeout_global(Some(Duration::from_secs(10))).build();
    let answer: Value = request.call()?.body_mut().read_to_string()?.parse()?;
    let value = answer["data"]["result"][0]["value"][1].as_str();
    Ok(value.with_context(|| format!("there is no such series: {answer}"))?.to_owned())
}
