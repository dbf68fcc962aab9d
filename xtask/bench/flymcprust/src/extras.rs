//! One tool for each further feature that a row measures.

use bench_common::{Add, Approval, Outcome, QUESTION, add_schema};
use flymcprust::{Ctx, IntoToolResult, ServerBuilder, ToolDef, ToolError, tool};
use serde_json::{Value, json};

pub(crate) fn register(builder: ServerBuilder) -> Outcome<ServerBuilder> {
    let builder = builder.tool::<add_with_context>().tool::<add_later>().tool::<add_confirmed>();
    Ok(builder.tool::<add_after_yield>().tool_def(add_by_schema()?))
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

/// Adds two numbers, once the user agrees.
#[tool]
async fn add_confirmed(ctx: Ctx, a: i64, b: i64) -> Result<String, ToolError> {
    let answer: Approval = ctx.elicit("confirm", QUESTION).await?;
    if !answer.approved {
        return Err(ToolError::user("The user said no."));
    }
    Ok(Add { a, b }.run())
}

fn add_by_schema() -> Outcome<ToolDef> {
    let tool = json!({ "name": "add_by_schema", "inputSchema": add_schema() });
    Ok(ToolDef::new(serde_json::from_value(tool)?, |arguments, _| {
        let add = serde_json::from_str::<Value>(arguments.map_or("{}", |it| it.get()))
            .and_then(serde_json::from_value::<Add>)
            .map_err(|error| ToolError::invalid_arguments(&error))?;
        Ok(Box::pin(async move { add.run().into_tool_result() }))
    }))
}
