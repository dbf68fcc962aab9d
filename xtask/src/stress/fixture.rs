//! The server under load. It has a process of its own, so that it alone is measured.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::Result;
use mcp_server::{
    Catalog, Ctx, Json, Limits, ResourceTemplate, Server, ServerBuilder, Tool, ToolError,
};
use mcp_transport_http::Http;
use rustix::time::{ClockId, clock_gettime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::fairness::server::{self as shared, Sharing, TokenIsName};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// [`Settings`] as JSON
    settings: String,
    /// For the server's files
    folder: PathBuf,
    #[arg(long)]
    http: Option<String>,
}

/// Where a trial departs from the defaults.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) connection_bytes: Option<usize>,
    pub(super) header_time: Option<Duration>,
    pub(super) body_time: Option<Duration>,
    pub(super) answer_time: Option<Duration>,
    pub(super) keep_alive: Option<Duration>,
    pub(super) calls: Option<usize>,
    pub(super) body_bytes: Option<usize>,
    pub(super) lease_time: Option<Duration>,
    /// Makes it a server for several callers, who each need a token.
    pub(super) sharing: Option<Sharing>,
    /// Has glibc's allocator share its free memory among all threads. Resident memory then shows
    /// what the server holds, and not what one thread has freed and another cannot use.
    pub(super) has_one_arena: bool,
}

impl Settings {
    pub(super) fn limits(self) -> Limits {
        let mut limits = Limits::default();
        limits.connection_bytes = self.connection_bytes.unwrap_or(limits.connection_bytes);
        limits.http_header_time = self.header_time.unwrap_or(limits.http_header_time);
        limits.http_body_time = self.body_time.unwrap_or(limits.http_body_time);
        limits.answer_time = self.answer_time.unwrap_or(limits.answer_time);
        limits.calls = self.calls.unwrap_or(limits.calls);
        limits.http_body_bytes = self.body_bytes.unwrap_or(limits.http_body_bytes);
        limits.lease_time = self.lease_time.unwrap_or(limits.lease_time);
        // The connection that reads the gauges is idle for as long as a trial takes.
        limits.http_idle_time = Duration::from_secs(3600);
        limits
    }
}

/// What only the process itself can tell.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Gauges {
    pub(super) tasks: usize,
    /// Calls of `hold` that are waiting.
    pub(super) holding: usize,
    pub(super) cpu: Duration,
}

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Repeat {
    text: String,
    times: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Count {
    count: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    lines: Vec<Line>,
}

#[derive(Deserialize, JsonSchema)]
struct Line {
    item: String,
    quantity: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Uris {
    uris: Vec<String>,
}

/// Keeps calls of `hold` waiting until `release`.
#[derive(Default)]
struct Gate {
    opened: Notify,
    holding: AtomicUsize,
}

impl Gate {
    async fn hold(self: Arc<Self>, ctx: Ctx, text: String) -> String {
        let opened = self.opened.notified();
        self.holding.fetch_add(1, SeqCst);
        ctx.progress(1.0, None);
        ctx.cancellation().run_until_cancelled(opened).await;
        self.holding.fetch_sub(1, SeqCst);
        text
    }

    fn gauges(&self) -> Gauges {
        Gauges {
            tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            holding: self.holding.load(SeqCst),
            cpu: clock_gettime(ClockId::ProcessCPUTime).try_into().expect("it is not negative"),
        }
    }
}

#[tokio::main(worker_threads = 2)]
pub(crate) async fn serve(options: Options) -> Result<()> {
    let settings: Settings = serde_json::from_str(&options.settings)?;
    let mut builder = builder(settings.limits());
    if let Some(sharing) = settings.sharing {
        builder = shared::extend(builder, sharing, &options.folder).await?;
    }
    let server = builder.build()?;
    let Some(address) = options.http else { return Ok(mcp_transport_stdio::serve(server).await?) };
    let mut http = settings.keep_alive.into_iter().fold(Http::new(server), Http::keep_alive);
    if settings.sharing.is_some() {
        http = http.verifier(TokenIsName);
    }
    let listener = http.bind(address).await?;
    eprintln!("{}", listener.url());
    listener.serve().await;
    Ok(())
}

fn builder(limits: Limits) -> ServerBuilder {
    let (gate, catalog) = (Arc::new(Gate::default()), Catalog::new());
    let [held, released, gauged] = [gate.clone(), gate.clone(), gate];
    let builder =
        Server::builder("stress", "1.0.0").limits(limits).start_in_place(true).catalog(&catalog);
    let tools = [
        Tool::new("echo", |Text { text }: Text| async { text }),
        Tool::new("repeat", |Repeat { text, times }: Repeat| async move { text.repeat(times) }),
        Tool::new("fail", |Text { text }: Text| async { Err::<(), _>(ToolError::user(text)) }),
        Tool::new("total", |Order { lines }: Order| async move {
            lines.iter().map(|line| line.item.len() * line.quantity).sum::<usize>()
        }),
        Tool::new("steps", |ctx: Ctx, Text { text }: Text| async move {
            ctx.progress(1.0, None);
            tokio::task::yield_now().await;
            text
        }),
        Tool::new("ask", |ctx: Ctx, Text { text }: Text| async move {
            Ok(ctx.elicit::<Text>("word", text).await?.text)
        }),
        Tool::new("hold", move |ctx: Ctx, Text { text }: Text| held.clone().hold(ctx, text)),
        Tool::new("release", move || {
            released.opened.notify_waiters();
            async {}
        }),
        Tool::new("gauges", move || std::future::ready(Json(gauged.gauges()))),
        Tool::new("touch", |ctx: Ctx, Uris { uris }: Uris| async move {
            uris.iter().for_each(|uri| ctx.server().resource_updated(uri));
        }),
        Tool::new("load", move |Count { count }: Count| {
            let change = catalog.tools().replace_all((0..count).map(numbered_tool));
            async { Ok(change?.added.len()) }
        }),
    ];
    let text = ResourceTemplate::new("text://{text}", "text", |_, _, Text { text }| async { text });
    tools.into_iter().fold(builder, ServerBuilder::tool).resource(text)
}

/// A tool with a schema of its own, that gives its number.
fn numbered_tool(number: usize) -> Tool {
    let schema = json!({
        "type": "object",
        "properties": { "text": { "type": "string", "maxLength": 100 + number } },
    });
    Tool::with_schema(format!("tool_{number}"), schema, move |_, _: Value| async move { number })
}
