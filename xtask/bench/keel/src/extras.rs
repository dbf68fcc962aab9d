//! One tool for each further feature that a row measures.

use std::{
    hint, io,
    rc::Rc,
    sync::Mutex,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use bench_common::{Add, Approval, QUESTION, add_schema};
use mcp_macros::tool;
use mcp_server::{Ctx, Local, ServerBuilder, State, Tool, ToolError};
use serde_json::Value;

pub(crate) fn register(builder: ServerBuilder) -> io::Result<ServerBuilder> {
    let tools = [
        add_with_context::tool(),
        add_after_yield::tool(),
        add_later::tool(),
        long_text::tool(),
        add_confirmed::tool(),
        add_local::tool(),
        add_by_schema(),
        spin::tool(),
        wait::tool(),
        waiter::tool(),
    ];
    let builder = builder.state(Local::thread(|| Engine)?).state(Waiter::default());
    Ok(tools.into_iter().fold(builder, ServerBuilder::tool))
}

/// Adds two numbers, unless the call is cancelled.
#[tool]
async fn add_with_context(ctx: Ctx, a: i64, b: i64) -> String {
    if ctx.is_cancelled() { String::new() } else { Add { a, b }.run() }
}

/// Adds two numbers, after it lets other tasks run.
#[tool]
async fn add_after_yield(a: i64, b: i64) -> String {
    Add { a, b }.run_after_yield().await
}

/// Adds two numbers, after a wait.
#[tool]
async fn add_later(a: i64, b: i64) -> String {
    Add { a, b }.run_later().await
}

/// Gives 256 KiB of text.
#[tool]
async fn long_text() -> String {
    "\tlet path_0000 = \"café\\menu\"; // one line of the text to echo.\n".repeat(4096)
}

/// Adds two numbers, once the user agrees.
#[tool]
async fn add_confirmed(ctx: Ctx, a: i64, b: i64) -> Result<String, ToolError> {
    let answer: Approval = ctx.elicit("confirm", QUESTION).await?;
    if !answer.approved {
        return Err(ToolError::user("The user said no."));
    }
    Ok(Add { a, b }.run())
}

struct Engine;

/// Adds two numbers on the engine's thread.
#[tool(local)]
async fn add_local(_engine: Rc<Engine>, a: i64, b: i64) -> String {
    Add { a, b }.run()
}

fn add_by_schema() -> Tool {
    Tool::with_schema("add_by_schema", add_schema(), |_: Ctx, arguments: Value| async move {
        Ok(serde_json::from_value::<Add>(arguments)?.run())
    })
}

/// Keeps a core busy, and never yields.
#[tool]
async fn spin(micros: u64) -> String {
    let end = Instant::now() + Duration::from_micros(micros);
    while Instant::now() < end {
        hint::spin_loop();
    }
    micros.to_string()
}

/// What became of the last `wait`. A cancelled call gets no reply, so the driver has to ask.
#[derive(Default)]
struct Waiter(Mutex<String>);

/// Waits until it is cancelled.
#[tool]
async fn wait(ctx: Ctx, state: State<Waiter>) {
    *state.0.lock().expect("no holder panics") = "waiting".into();
    ctx.cancellation().cancelled().await;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    *state.0.lock().expect("no holder panics") = now.as_micros().to_string();
}

/// Gives `waiting`, or the Unix time in microseconds at which `wait` saw its cancellation.
#[tool]
async fn waiter(state: State<Waiter>) -> String {
    state.0.lock().expect("no holder panics").clone()
}
