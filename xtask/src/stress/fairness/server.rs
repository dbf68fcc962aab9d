//! What the fixture gains when it has several callers: tokens, a metered store, and more tools.

use std::{
    error::Error,
    future::ready,
    path::Path,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use futures_util::future::try_join_all;
use mcp_macros::tool;
use mcp_server::{
    Catalog, Ctx, Json, Principal, ResourceTemplate, ServerBuilder, State, Tool, ToolError,
    store::{MemoryStore, SqliteStore},
};
use mcp_transport_http::Verifier;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::meter::Meter;

pub(super) const TEMPLATES: usize = 20;

/// Where a trial departs from the memory store and no rate limit.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::stress) struct Sharing {
    pub(super) has_sqlite: bool,
    pub(super) sqlite_quota: Option<u64>,
    pub(super) requests_per_second: Option<u32>,
}

/// Takes any token as the name of its caller.
pub(in crate::stress) struct TokenIsName;

impl Verifier for TokenIsName {
    async fn verify(&self, token: &str) -> Result<Option<Principal>, Box<dyn Error + Send + Sync>> {
        Ok(Some(Principal::new(token)))
    }
}

/// The label of the task of `produce` that may end.
type Finishing = watch::Sender<String>;

#[derive(Deserialize, JsonSchema)]
struct Page {
    folder: String,
    page: String,
}

pub(in crate::stress) async fn extend(
    builder: ServerBuilder,
    sharing: Sharing,
    folder: &Path,
) -> Result<ServerBuilder> {
    let meter = if sharing.has_sqlite {
        let store = SqliteStore::open(folder.join("store.db")).await?;
        Meter::new(sharing.sqlite_quota.into_iter().fold(store, SqliteStore::quota))
    } else {
        Meter::new(MemoryStore::new())
    };
    let catalog = Catalog::new();
    let mut builder =
        builder.store(meter.clone()).catalog(&catalog).state(catalog).state(Finishing::default());
    if let Some(requests) = sharing.requests_per_second {
        builder = builder.rate_limit(requests, Duration::from_secs(1));
    }
    for number in 0..TEMPLATES {
        let (template, name) = (format!("site{number}://{{folder}}/{{page}}"), number.to_string());
        let read = |_, _, Page { folder, page }| async move { folder + &page };
        builder = builder.resource(ResourceTemplate::new(template, name, read));
    }
    let rows = json!({
        "type": "object",
        "properties": { "rows": { "type": "array", "items": { "type": "object" } } },
    });
    let tools = [
        Tool::new("usage", move || ready(Json(meter.usage()))),
        Tool::with_schema("count_rows", rows, |_, arguments: Value| async move {
            arguments["rows"].as_array().map_or(0, Vec::len)
        }),
        Tool::with_schema("hold_rows", json!({ "type": "object" }), hold_rows),
        pay::tool(),
        sleep_until::tool(),
        wait::tool(),
        await_approval::tool(),
        produce::tool(),
        finish::tool(),
        once_steps::tool(),
        memo_steps::tool(),
        insert_tools::tool(),
        remove_tools::tool(),
    ];
    Ok(tools.into_iter().fold(builder, ServerBuilder::tool))
}

/// Says that it has begun, and keeps its arguments until it is cancelled.
async fn hold_rows(ctx: Ctx, arguments: Value) -> usize {
    ctx.progress(0.0, None);
    ctx.cancellation().cancelled().await;
    arguments["rows"].as_array().map_or(0, Vec::len)
}

/// Asks, and then has one effect of each kind.
#[tool]
async fn pay(ctx: Ctx, order: usize) -> Result<usize, ToolError> {
    ctx.confirm("confirm", "Pay?").await?;
    ctx.once("charge", || async { Ok(()) }).await?;
    ctx.once_for(order.to_string(), || async { Ok(order) }).await
}

/// Blocks its thread until a moment, if that has not passed.
#[tool]
fn sleep_until(moment: SystemTime) -> &'static str {
    thread::sleep(moment.duration_since(SystemTime::now()).unwrap_or_default());
    "awake"
}

/// Runs until it is cancelled.
#[tool(task(required))]
async fn wait(ctx: Ctx, text: String) -> usize {
    ctx.cancellation().cancelled().await;
    text.len()
}

/// Waits for an answer, and so holds no lease.
#[tool(task(required))]
async fn await_approval(ctx: Ctx, text: Option<String>) -> Result<usize, ToolError> {
    ctx.confirm("confirm", "Go on?").await?;
    Ok(text.unwrap_or_default().len())
}

/// Gives a text of this size, once `finish` is called with its label.
#[tool(task(required))]
async fn produce(finishing: State<Finishing>, label: String, bytes: usize) -> String {
    _ = finishing.subscribe().wait_for(|finishing| *finishing == label).await;
    "x".repeat(bytes)
}

/// Lets one task of `produce` end.
#[tool]
async fn finish(finishing: State<Finishing>, label: String) {
    finishing.send_replace(label);
}

/// Adds up the numbers below `count`, each from a step.
#[tool]
async fn once_steps(ctx: Ctx, count: usize) -> Result<usize, ToolError> {
    let mut sum = 0;
    for number in 0..count {
        sum += ctx.once(&number.to_string(), || ready(Ok(number))).await?;
    }
    Ok(sum)
}

/// Adds up the numbers below `count`, each from a step.
#[tool(task(required))]
async fn memo_steps(ctx: Ctx, count: usize, joined: bool) -> Result<usize, ToolError> {
    let mut steps = Vec::new();
    for number in 0..count {
        let ctx = ctx.clone();
        steps.push(async move { ctx.memo(&number.to_string(), || ready(Ok(number))).await });
    }
    if joined {
        return Ok(try_join_all(steps).await?.into_iter().sum());
    }
    let mut sum = 0;
    for step in steps {
        sum += step.await?;
    }
    Ok(sum)
}

/// Inserts tools one at a time. Each gives its number.
#[tool]
fn insert_tools(catalog: State<Catalog>, count: usize) -> Result<(), ToolError> {
    for number in 0..count {
        catalog.tools().insert(Tool::new(format!("inserted_{number}"), move || ready(number)))?;
    }
    Ok(())
}

/// Removes what `insert_tools` inserted.
#[tool]
fn remove_tools(catalog: State<Catalog>) -> Result<(), ToolError> {
    catalog.tools().replace_all([])?;
    Ok(())
}
