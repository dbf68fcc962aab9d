//! What a call runs, and how its result is encoded.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use mcp_protocol::{JsonObject, Lower, method};
use serde_json::{Value, json};

use super::{
    Call,
    key::CallKey,
    output::{Output, Returned},
};
use crate::{
    base::{Principal, Share, Target, ToolError, ValueBudget, digest, token},
    core::{
        access::Entry,
        ctx::Ctx,
        definition::{
            Method, Prompt, Resource, ResourceTemplate, TaskOptions, Tool, sealed::Common,
        },
        result_budget,
        toolset::{Mount, Mounted},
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
    /// Set for a first request with a call key. A later round has the call's id in its state.
    pub(crate) key: Option<Box<CallKey>>,
}

pub(crate) enum Handler {
    Tool(Mounted<Tool>),
    Prompt(Mounted<Prompt>),
    Resource(Mounted<Resource>),
    Template(Mounted<ResourceTemplate>, JsonObject),
    Method(Mounted<Method>),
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

    pub(crate) fn mount(&self) -> &Mount {
        match &self.handler {
            Handler::Tool(tool) => tool.mount(),
            Handler::Prompt(prompt) => prompt.mount(),
            Handler::Resource(resource) => resource.mount(),
            Handler::Template(template, _) => template.mount(),
            Handler::Method(method) => method.mount(),
        }
    }

    /// The shortest of those of its tool and its toolsets.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        let own = if let Handler::Tool(tool) = &self.handler { tool.own_timeout() } else { None };
        own.into_iter().chain(self.mount().timeout).min()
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

    /// A digest of all that must be the same in every request of a call: the caller, the server,
    /// the definition and the arguments.
    pub(crate) fn binding(&self, call: &Call) -> Result<[u8; 32], ToolError> {
        let arguments = self.argument_values(call)?;
        let caller = Principal::identity(call.transport.get());
        let purpose = json!([call.server.info().name, self.method(), self.name, self.version()]);
        Ok(digest::of(&Value::Array(vec![caller, purpose, arguments])))
    }

    /// The [`binding`](Self::binding) as a record holds it.
    pub(crate) fn binding_text(&self, call: &Call) -> Result<String, ToolError> {
        self.binding(call).map(|digest| token::to_text(&digest))
    }

    /// Whether a copy of its request would be the same call: it has a call key, or sealed state.
    pub(crate) fn is_recognisable(&self, call: &Call, answered: bool) -> bool {
        self.key.is_some() || answered && !call.revision.has_handshake()
    }

    pub(crate) fn task_options(&self) -> Option<TaskOptions> {
        match &self.handler {
            Handler::Tool(tool) => tool.task_options(),
            _ => None,
        }
    }

    /// Whether it is a tool that is no task.
    pub(crate) fn is_plain_tool(&self) -> bool {
        matches!(&self.handler, Handler::Tool(tool) if tool.task_options().is_none())
    }

    /// Whether a [plain tool](Self::is_plain_tool) is *silent*: neither its handler nor any
    /// middleware gets a `Ctx`. Nothing can then be sent before its reply.
    pub(crate) fn is_silent(&self) -> bool {
        matches!(&self.handler, Handler::Tool(tool) if !tool.needs().ctx)
            && self.mount().middleware.is_empty()
    }

    /// Runs the handler once. The futures of the rarer kinds are boxed, so that they do not make a
    /// tool call's future larger.
    pub(crate) async fn run(&self, ctx: &Ctx) -> Result<Output, ToolError> {
        let returned = match &self.handler {
            Handler::Tool(tool) => Returned::Tool(tool.run(ctx, self.arguments()).await?),
            Handler::Prompt(prompt) => {
                let (mut result, unknown) =
                    Box::pin(prompt.run(ctx.clone(), self.arguments())).await?;
                result.description = result.description.or(prompt.info().description.clone());
                Returned::Prompt(result, unknown)
            }
            Handler::Resource(resource) => {
                let (result, unknown) = resource.run(ctx.clone()).await?;
                Returned::Resource(result, resource.cache_hint(), unknown)
            }
            Handler::Template(template, variables) => {
                let (result, unknown) =
                    Box::pin(template.run(ctx.clone(), &self.name, variables.clone())).await?;
                Returned::Resource(result, template.cache_hint(), unknown)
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
        };
        Ok(Output { returned, is_original: true })
    }

    /// Checks a result that middleware may have changed or replaced.
    pub(super) fn checked(&self, output: Output) -> Result<Output, ToolError> {
        if output.is_original {
            return Ok(output);
        }
        let returned = match (&self.handler, output.returned) {
            (Handler::Tool(tool), Returned::Tool(ToolOutput { result, structured, unknown })) => {
                let mut output = ToolOutput { unknown, ..result.into() };
                output.structured = output.structured.or(structured);
                Returned::Tool(tool.check_any_output(output))
            }
            (Handler::Prompt(_), fitting @ Returned::Prompt(..))
            | (Handler::Resource(_) | Handler::Template(..), fitting @ Returned::Resource(..))
            | (Handler::Method(_), fitting @ Returned::Method(..)) => fitting,
            _ => {
                let method = self.method();
                return Err(ToolError::misuse(format_args!(
                    "Middleware gave another kind of result than `{method}` has"
                )));
            }
        };
        Ok(Output { returned, is_original: false })
    }

    /// The work of cutting a tool's result, if that is past its budget.
    pub(crate) fn fit_budget<'a>(
        &'a self,
        call: &'a Call,
        outcome: &'a mut Result<Output, ToolError>,
    ) -> Option<BoxFuture<'a, ()>> {
        let Handler::Tool(tool) = &self.handler else { return None };
        let budget = tool.own_result_budget().or(tool.mount().result_budget)?;
        let has_schema = tool.info().output_schema.is_some();
        // The message of a user error can be long too, such as a compiler's.
        if let Err(error) = outcome
            && error.is_user()
        {
            *outcome = error.clone().into_tool_result().map(Output::from);
        }
        let output = outcome
            .as_mut()
            .ok()?
            .tool_output()
            .filter(|it| result_budget::is_past(it, has_schema, budget))?;
        Some(Box::pin(result_budget::fit(call, output, has_schema, budget, tool.all_scopes())))
    }

    /// The reply for a call that has ended. `answered` says whether it may depend on answers.
    pub(crate) fn reply(
        &self,
        call: &Call,
        outcome: Result<Output, ToolError>,
        answered: bool,
    ) -> Outgoing {
        let mut outcome = call.effects.mention_unknown(outcome);
        if call.effects.has_happened() && matches!(self.handler, Handler::Tool(_)) {
            let can_be_resent = self.is_recognisable(call, answered) && !call.is_task();
            outcome = outcome.map_err(|error| error.after_effect(can_be_resent));
        }
        let (schema, returned) = match (&self.handler, outcome.map(|output| output.returned)) {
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
            let is_open = call.server.is_same_for_all() && self.entry().scopes().is_empty();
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
            Ok(Returned::Prompt(mut result, unknown)) => {
                result.lower(call.revision);
                result.result_type = None;
                let meta = result.meta.take();
                encoder.result_with(&result, &unknown).meta(meta).finish()
            }
            Ok(Returned::Resource(mut result, hint, unknown)) => {
                let hint = hint.overridden_by(result.ttl_ms.take(), result.cache_scope.take());
                // A client's cache ignores the answers, so a result that depends on them is not
                // cached.
                let hint = if answered { CacheHint::NONE } else { restricted(hint) };
                result.result_type = None;
                let meta = result.meta.take();
                encoder.result_with(&result, &unknown).cache(hint).meta(meta).finish()
            }
            Ok(Returned::Method(result, meta, hint)) => {
                encoder.method_result(result, meta, hint.map(restricted))
            }
        }
    }
}
