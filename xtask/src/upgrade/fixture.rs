//! The server under test. This file is also compiled among the release's examples, so it may use
//! only the release's API and their dependencies.

use std::{
    fs::OpenOptions,
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use futures_util::future::try_join_all;
use mcp_server::{
    Ctx, Limits, Resource, Server, State, TaskOptions, Tool, ToolError,
    protocol::LoggingLevel,
    store::{AnyStore, PostgresStore, SqliteStore},
};
use mcp_transport_http::Http;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const LEASE_TIME: Duration = Duration::from_secs(3);
pub(super) const PAGE: &str = "test://page";
/// A plan's steps are divided into this many parts, with a pause after each but the last.
pub(super) const PARTS: usize = 3;

#[derive(clap::Parser)]
pub(crate) struct Options {
    /// What the ledgers call this replica
    label: String,
    address: SocketAddr,
    /// A PostgreSQL URL, or the path of a SQLite file
    store: String,
    /// Where the plans' ledgers and gates are
    folder: PathBuf,
}

/// The arguments of a call, which say what its handler does.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Plan {
    pub(super) name: String,
    /// Whether a question comes before the first step, so that the call can be sent again.
    pub(super) confirms: bool,
    pub(super) guard: Guard,
    pub(super) steps: usize,
    /// Whether the steps of a part are awaited together.
    pub(super) joins: bool,
    pub(super) pause: Pause,
    /// The result ends with this.
    pub(super) padding: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Guard {
    Memo,
    Once,
    OnceFor,
}

/// What a handler waits for at the end of a part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Pause {
    Nothing,
    Answer,
    /// The part's gate, after its last step.
    Gate,
    /// The part's gate, inside its last step.
    GateInStep,
}

/// What a handler did. A line of a ledger has a replica's label and one of these.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Event {
    Began,
    Ran { step: usize, drawn: u64 },
    Paused { part: usize },
    Cancelled,
}

impl Plan {
    pub(super) fn ledger(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.ledger", self.name))
    }

    /// The gate is open once this file exists.
    pub(super) fn gate(&self, folder: &Path, part: usize) -> PathBuf {
        folder.join(format!("{}.gate-{part}", self.name))
    }

    pub(super) fn steps_of(&self, part: usize) -> std::ops::Range<usize> {
        (self.steps * part).div_ceil(PARTS)..(self.steps * (part + 1)).div_ceil(PARTS)
    }
}

/// The value of a step that drew this number. It has 1 KiB, so that many steps make a large record.
pub(super) fn value(drawn: u64) -> String {
    format!("{drawn:016x}").repeat(64)
}

/// One attempt at a plan.
struct Attempt {
    ctx: Ctx,
    options: State<Options>,
    plan: Plan,
}

impl Attempt {
    async fn run(&self) -> Result<String, ToolError> {
        self.note(Event::Began)?;
        if self.plan.confirms {
            self.ctx.confirm("start", "Start?").await?;
        }
        let mut values = Vec::new();
        for part in 0..PARTS {
            let steps = self.plan.steps_of(part).map(|step| self.step(part, step));
            if self.plan.joins {
                values.extend(try_join_all(steps).await?);
            } else {
                for step in steps {
                    values.push(step.await?);
                }
            }
            match self.plan.pause {
                Pause::Answer if part + 1 < PARTS => {
                    self.ctx.confirm(&format!("after {part}"), "Go on?").await?;
                }
                Pause::Gate => self.wait_at_gate(part).await?,
                _ => {}
            }
        }
        Ok(values.concat() + &self.plan.padding)
    }

    async fn step(&self, part: usize, step: usize) -> Result<String, ToolError> {
        let work = || async move {
            let drawn = RandomState::new().hash_one(step);
            self.note(Event::Ran { step, drawn })?;
            if self.plan.pause == Pause::GateInStep && step + 1 == self.plan.steps_of(part).end {
                self.wait_at_gate(part).await?;
            }
            Ok(value(drawn))
        };
        let key = format!("{} {step}", self.plan.name);
        match self.plan.guard {
            Guard::Memo => self.ctx.memo(&key, work).await,
            Guard::Once => self.ctx.once(&key, work).await,
            Guard::OnceFor => self.ctx.once_for(&key, work).await,
        }
    }

    async fn wait_at_gate(&self, part: usize) -> Result<(), ToolError> {
        self.note(Event::Paused { part })?;
        while part + 1 < PARTS && !self.plan.gate(&self.options.folder, part).exists() {
            if self.ctx.is_cancelled() {
                self.note(Event::Cancelled)?;
                return Err(ToolError::cancelled());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    fn note(&self, event: Event) -> Result<(), ToolError> {
        let line = serde_json::to_string(&(&self.options.label, event))? + "\n";
        let path = self.plan.ledger(&self.options.folder);
        Ok(OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes())?)
    }
}

async fn follow(ctx: Ctx, plan: Plan) -> Result<String, ToolError> {
    Attempt { options: ctx.state().expect("it is provided"), ctx, plan }.run().await
}

#[expect(deprecated, reason = "older clients still set a log level")]
async fn log(ctx: Ctx) {
    ctx.log(LoggingLevel::Warning, "warning");
    ctx.log(LoggingLevel::Error, "error");
}

#[tokio::main]
pub(crate) async fn serve(options: Options) -> Result<()> {
    let logger = tracing_subscriber::fmt().with_writer(io::stderr);
    logger.with_max_level(tracing_subscriber::filter::LevelFilter::WARN).init();
    let store = if options.store.starts_with("postgres://") {
        AnyStore::new(PostgresStore::connect(&options.store).await?)
    } else {
        AnyStore::new(SqliteStore::open(&options.store).await?)
    };
    let (address, mut limits) = (options.address, Limits::default());
    (limits.lease_time, limits.shutdown_drain) = (LEASE_TIME, Duration::from_millis(200));
    let server = Server::builder("upgrade", "1.0.0")
        .limits(limits)
        .store(store)
        .state(options)
        .tool(Tool::new("call", follow))
        .tool(Tool::new("task", follow).task(TaskOptions::new().required().resumable()))
        .tool(Tool::new("unresumable", follow).task(TaskOptions::new().required()))
        .tool(Tool::new("log", log))
        .tool(Tool::new("touch", |ctx: Ctx| async move { ctx.server().resource_updated(PAGE) }))
        .resource(Resource::new(PAGE, "page", |_| async { "" }));
    Http::new(server.build()?).bind(address).await?.serve().await;
    Ok(())
}
