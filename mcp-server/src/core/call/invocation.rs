//! What a call runs, and how its result is encoded.

use bytes::Bytes;
use mcp_protocol::{GetPromptResult, JsonObject, Lower, ReadResourceResult, method};
use serde_json::Value;

use super::Call;
use crate::{
    base::{Share, Target, ToolError, ValueBudget},
    core::{
        access::Entry,
        ctx::Ctx,
        definition::{
            Method, Prompt, Resource, ResourceTemplate, TaskOptions, Tool, sealed::Common,
        },
    },
    schema::{Checker, META},
    wire::{CacheHint, Outgoing, ToolOutput},
};

/// A definition with its arguments, which stay the same in every attempt.
pub(crate) struct Invocation {
    /// The name or URI, as the client wrote it.
    pub(crate) name: String,
    pub(crate) arguments: Option<Bytes>,
    pub(crate) handler: Handler,
    /// What the arguments count against `Limits::parsed_bytes`.
    pub(crate) parsed: Option<Share>,
}

pub(crate) enum Handler {
    Tool(Tool),
    Prompt(Prompt),
    Resource(Resource),
    Template(ResourceTemplate, JsonObject),
    Method(Method),
}

impl Handler {
    /// The protocol gives an extension's method no rounds.
    pub(crate) fn can_ask(&self) -> bool {
        !matches!(self, Self::Method(_))
    }

    /// What it keeps its arguments in.
    pub(crate) fn target(&self) -> Target {
        match self {
            Self::Tool(tool) => tool.checker().map_or(Target::Tree, Checker::target),
            _ => Target::Tree,
        }
    }
}

/// What a handler returned, on its way out through [middleware](crate::ServerBuilder::around).
#[derive(Debug)]
pub struct Output(Returned);

#[derive(Debug)]
enum Returned {
    Tool(ToolOutput),
    Prompt(GetPromptResult),
    Resource(ReadResourceResult, CacheHint),
    /// The members of the result, and its `_meta`.
    Method(JsonObject, Option<JsonObject>, Option<CacheHint>),
}

impl Output {
    /// Whether it is a tool's result with `isError`.
    pub fn failed(&self) -> bool {
        matches!(&self.0, Returned::Tool(output) if output.result.failed())
    }

    /// Sets a member of the result's `_meta`.
    #[must_use]
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        let meta = match &mut self.0 {
            Returned::Tool(output) => &mut output.result.meta,
            Returned::Prompt(result) => &mut result.meta,
            Returned::Resource(result, _) => &mut result.meta,
            Returned::Method(_, meta, _) => meta,
        };
        meta.get_or_insert_default().insert(key.into(), value.into());
        self
    }
}

impl Invocation {
    /// Counts the arguments for as long as this lasts. It fails if their caller has no room.
    pub(crate) fn count_parsed(&mut self, call: &Call) -> Result<(), ToolError> {
        let text = self.arguments.as_deref().unwrap_or_default();
        let parsed = &call.server.capacity().parsed;
        self.parsed = parsed.take(|| call.caller_id(), &[text], self.handler.target())?;
        Ok(())
    }

    pub(crate) fn method(&self) -> &str {
        match self.handler {
            Handler::Tool(_) => method::TOOLS_CALL,
            Handler::Prompt(_) => method::PROMPTS_GET,
            Handler::Resource(_) | Handler::Template(..) => method::RESOURCES_READ,
            Handler::Method(_) => &self.name,
        }
    }

    pub(crate) fn entry(&self) -> Entry<'_> {
        match &self.handler {
            Handler::Tool(tool) => Entry::new(&self.name, tool),
            Handler::Prompt(prompt) => Entry::new(&self.name, prompt),
            Handler::Resource(resource) => Entry::new(&resource.info().uri, resource),
            Handler::Template(template, _) => {
                Entry::new(&template.info().uri_template, template).at(&self.name)
            }
            Handler::Method(method) => Entry::new(&self.name, method),
        }
    }

    pub(crate) fn version(&self) -> Option<&str> {
        match &self.handler {
            Handler::Tool(tool) => tool.handler_version(),
            Handler::Prompt(prompt) => prompt.handler_version(),
            Handler::Resource(resource) => resource.handler_version(),
            Handler::Template(template, _) => template.handler_version(),
            Handler::Method(method) => method.handler_version(),
        }
    }

    /// The JSON text of the arguments.
    pub(crate) fn arguments(&self) -> Option<&str> {
        self.arguments
            .as_deref()
            .map(|json| simdutf8::basic::from_utf8(json).expect("cut from UTF-8"))
    }

    /// The arguments as they are compared: by value and not by spelling, and without the fields
    /// that a host adds, which may differ in each request.
    pub(crate) fn argument_values(&self, call: &Call) -> Result<Value, ToolError> {
        let mut values = ValueBudget::new(call.server.limits().message_values)
            .parse(self.arguments().unwrap_or("{}"))
            .map_err(|why| ToolError::invalid_params(format_args!("Invalid arguments: {why}")))?;
        let parameters = match &self.handler {
            Handler::Tool(tool) => tool.checker()?.parameters(),
            Handler::Prompt(prompt) => prompt.checker()?.parameters(),
            _ => return Ok(values),
        };
        if let Value::Object(fields) = &mut values {
            // For an input that takes unknown fields, format 1 of sealed state and records counts
            // `_meta` among the arguments. So it stays, unless the author asked to ignore it.
            let handlers = call.server.handlers();
            let (ignored, counts_meta) = (
                &handlers.ignored_arguments,
                !parameters.refuses_others() && !handlers.has_named_meta,
            );
            fields.retain(|name, _| {
                !parameters.ignores(name, ignored) || counts_meta && name == META
            });
        }
        Ok(values)
    }

    pub(crate) fn task_options(&self) -> Option<TaskOptions> {
        match &self.handler {
            Handler::Tool(tool) => tool.task_options(),
            _ => None,
        }
    }

    /// Whether it is a *silent* tool: neither its handler nor any middleware gets a `Ctx`, and it
    /// is no task. Nothing can then be sent before its reply.
    pub(crate) fn is_silent(&self, call: &Call) -> bool {
        let is_plain = |tool: &Tool| !tool.needs().ctx && tool.task_options().is_none();
        matches!(&self.handler, Handler::Tool(tool) if is_plain(tool))
            && call.server.handlers().middleware.is_empty()
    }

    /// Runs the handler once. The futures of the rarer kinds are boxed, so that they do not make a
    /// tool call's future larger.
    pub(crate) async fn run(&self, ctx: &Ctx) -> Result<Output, ToolError> {
        Ok(Output(match &self.handler {
            Handler::Tool(tool) => Returned::Tool(tool.run(ctx, self.arguments()).await?),
            Handler::Prompt(prompt) => {
                let mut result = Box::pin(prompt.run(ctx.clone(), self.arguments())).await?;
                result.description = result.description.or(prompt.info().description.clone());
                Returned::Prompt(result)
            }
            Handler::Resource(resource) => {
                Returned::Resource(resource.run(ctx.clone()).await?, resource.cache_hint())
            }
            Handler::Template(template, variables) => {
                let result =
                    Box::pin(template.run(ctx.clone(), &self.name, variables.clone())).await?;
                Returned::Resource(result, template.cache_hint())
            }
            Handler::Method(method) => {
                let mut result =
                    Box::pin(method.run(ctx.clone(), self.arguments().unwrap_or("{}"))).await?;
                let meta = result.remove("_meta").and_then(|it| serde_json::from_value(it).ok());
                let ttl = result.remove("ttlMs").and_then(|it| it.as_u64());
                let scope =
                    result.remove("cacheScope").and_then(|it| serde_json::from_value(it).ok());
                let own = (ttl.is_some() || scope.is_some()).then_some(CacheHint::NONE);
                let hint = method.cache_hint().or(own).map(|hint| hint.overridden_by(ttl, scope));
                result.remove("resultType");
                Returned::Method(result, meta, hint)
            }
        }))
    }

    /// The reply for a call that has ended. `answered` says whether it may depend on answers.
    pub(crate) fn reply(
        &self,
        call: &Call,
        outcome: Result<Output, ToolError>,
        answered: bool,
    ) -> Outgoing {
        let (schema, returned) = match (&self.handler, outcome.map(|output| output.0)) {
            (Handler::Tool(tool), returned) => {
                let shown = |error: ToolError| Ok(Returned::Tool(error.into_tool_result()?.into()));
                (tool.info().output_schema.as_ref(), returned.or_else(shown))
            }
            (Handler::Prompt(_) | Handler::Method(_), returned) => (None, returned),
            (_, returned) => (None, returned.map_err(|error| error.about_resource(&self.name))),
        };
        let encoder = call.encoder();
        // A result that not every caller may read is never cached as public.
        let restricted = |hint: CacheHint| {
            let is_open = !call.server.policy().is_filtered() && self.entry().scopes().is_empty();
            if is_open { hint } else { CacheHint::private(hint.ttl()) }
        };
        match returned {
            Err(error) => encoder.failure(error),
            Ok(Returned::Tool(output)) => {
                let reply = encoder.tool_result(output, schema);
                if call.server.telemetry().traces_payloads
                    && reply.failure().is_none()
                    && let Ok(result) = reply.outcome()
                {
                    tracing::Span::current().record("gen_ai.tool.call.result", result);
                }
                reply
            }
            Ok(Returned::Prompt(mut result)) => {
                result.lower(call.revision);
                result.result_type = None;
                let meta = result.meta.take();
                encoder.result(&result).meta(meta).finish()
            }
            Ok(Returned::Resource(mut result, hint)) => {
                let hint = hint.overridden_by(result.ttl_ms.take(), result.cache_scope.take());
                // A client's cache ignores the answers, so a result that depends on them is not
                // cached.
                let hint = if answered { CacheHint::NONE } else { restricted(hint) };
                result.result_type = None;
                let meta = result.meta.take();
                encoder.result(&result).cache(hint).meta(meta).finish()
            }
            Ok(Returned::Method(result, meta, hint)) => {
                encoder.method_result(result, meta, hint.map(restricted))
            }
        }
    }
}
