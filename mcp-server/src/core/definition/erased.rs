//! A tool's handler without its type. Only this much is compiled again for each tool.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Handling, handler::ToolHandler, output::IntoToolResult};
use crate::{
    base::ToolError,
    core::{
        ctx::Ctx,
        state::{FromCtx, sealed::Needs},
    },
    schema::{Checker, Probe},
    wire::ToolOutput,
};

/// Decodes the JSON text of the arguments, and calls the handler.
type Start =
    dyn Fn(&Ctx, &Checker, Option<&str>) -> Result<Handling<ToolOutput>, ToolError> + Send + Sync;

#[derive(Clone)]
pub(super) struct ErasedHandler {
    pub(super) start: Arc<Start>,
    pub(super) probe: Probe,
    pub(super) declare: fn(&mut Needs),
    pub(super) output_schema: fn() -> Option<Value>,
}

/// Compiled once for each type of result, and not for each tool.
fn converted<R: IntoToolResult + 'static>(running: BoxFuture<'static, R>) -> Handling<ToolOutput> {
    Box::pin(async move { running.await.into_tool_result() })
}

impl ErasedHandler {
    pub(super) fn typed<Shape, H: ToolHandler<Shape>>(handler: H) -> Self {
        let start: Box<Start> = Box::new(move |ctx, checker, arguments| {
            let running = match checker.decode(arguments, ctx.mending(), ctx.budget()) {
                Ok(arguments) => handler.invoke(ctx, arguments)?,
                Err(why) => return Err(ToolError::user(why)),
            };
            Ok(converted(Box::pin(running)))
        });
        Self {
            start: start.into(),
            probe: Probe::of::<H::Arguments>(),
            declare: H::declare,
            output_schema: <H::Future as Future>::Output::output_schema,
        }
    }

    /// For a handler that takes any JSON.
    pub(super) fn of_json<Fut>(handler: impl Fn(Ctx, Value) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output: IntoToolResult> + Send + 'static,
    {
        Self {
            start: Arc::new(move |ctx, checker, arguments| {
                let arguments = checker.decode_any(arguments, ctx.mending(), ctx.budget());
                let running = handler(ctx.clone(), arguments.map_err(ToolError::user)?);
                Ok(Box::pin(async move { running.await.into_tool_result() }))
            }),
            probe: Probe::of::<Value>(),
            declare: Ctx::declare,
            output_schema: Fut::Output::output_schema,
        }
    }
}
