//! One tool for each further feature that a row measures.

use bench_common::{Add, Outcome, QUESTION, STATE_KEY, STATE_LIFE, add_schema};
use serde_json::Value;
use tower_mcp::{
    CallToolResult, McpRouter, RequestContext, ToolBuilder,
    extract::{Context, Json},
    mrtr::RequestStateCodec,
    protocol::{
        ElicitAction, ElicitFieldValue, ElicitFormParams, ElicitFormSchema, ElicitRequestParams,
        InputRequest, InputRequiredResult, InputResponse, RequestOutcome,
    },
};

pub(crate) fn register(router: McpRouter) -> Outcome<McpRouter> {
    let with_context = ToolBuilder::new("add_with_context").extractor_handler(
        (),
        |context: Context, Json(add): Json<Add>| async move {
            Ok(CallToolResult::text(if context.is_cancelled() { String::new() } else { add.run() }))
        },
    );
    let after_yield = ToolBuilder::new("add_after_yield")
        .handler(|add: Add| async move { Ok(CallToolResult::text(add.run_after_yield().await)) });
    let later = ToolBuilder::new("add_later")
        .handler(|add: Add| async move { Ok(CallToolResult::text(add.run_later().await)) });
    let by_schema = ToolBuilder::new("add_by_schema").input_schema(add_schema()).handler(
        |arguments: Value| async move {
            Ok(CallToolResult::text(serde_json::from_value::<Add>(arguments)?.run()))
        },
    );
    let codec = &*Box::leak(Box::new(RequestStateCodec::new(STATE_KEY, STATE_LIFE)?));
    let confirmed = ToolBuilder::new("add_confirmed")
        .mrtr_handler(move |context, add: Add| async move { add_confirmed(codec, &context, add) });
    Ok(router
        .tool(with_context.build())
        .tool(after_yield.build())
        .tool(later.build())
        .tool(by_schema.build())
        .tool(confirmed.build()))
}

fn add_confirmed(
    codec: &RequestStateCodec,
    context: &RequestContext,
    add: Add,
) -> tower_mcp::Result<RequestOutcome<CallToolResult>> {
    let Some(state) = context.request_state() else {
        let form = ElicitRequestParams::Form(ElicitFormParams {
            mode: None,
            message: QUESTION.into(),
            requested_schema: ElicitFormSchema::new().boolean_field("approved", None, true),
            meta: None,
        });
        let asked = [("confirm".into(), InputRequest::Elicit(form))].into();
        let state = codec.encode(&add).map_err(|why| tower_mcp::Error::tool(why.to_string()))?;
        let result = InputRequiredResult::with_requests(asked).with_request_state(state);
        return Ok(RequestOutcome::input_required(result));
    };
    let is_same_call = codec.decode::<Add>(state).is_ok_and(|asked| asked == add);
    let is_approved = match context.input_responses().and_then(|all| all.get("confirm")) {
        Some(InputResponse::Elicit(answer)) if answer.action == ElicitAction::Accept => {
            let approved = answer.content.as_ref().and_then(|it| it.get("approved"));
            matches!(approved, Some(ElicitFieldValue::Boolean(true)))
        }
        _ => false,
    };
    Ok(RequestOutcome::Complete(match is_same_call && is_approved {
        true => CallToolResult::text(add.run()),
        false => CallToolResult::error("The user said no."),
    }))
}
