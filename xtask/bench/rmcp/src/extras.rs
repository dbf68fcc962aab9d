//! One tool for each further feature that a row measures.

use std::sync::LazyLock;

use bench_common::{Add, Approval, QUESTION, STATE_KEY, STATE_LIFE, add_schema};
use rmcp::{
    ErrorData, RoleServer,
    handler::server::{
        router::tool::{ToolRoute, ToolRouter},
        tool::{InputResponses, RequestState},
        wrapper::Parameters,
    },
    model::{
        CallToolResponse, CallToolResult, ContentBlock, ElicitRequest, ElicitRequestParams,
        ElicitationSchema, InputRequest, InputRequiredResult, JsonObject, RequestStateCodec,
        SealOptions, Tool, object,
    },
    service::RequestContext,
    tool, tool_router,
};

use crate::Bench;

static CODEC: LazyLock<RequestStateCodec> =
    LazyLock::new(|| RequestStateCodec::new_unchecked(STATE_KEY));
static FORM: LazyLock<ElicitationSchema> =
    LazyLock::new(|| ElicitationSchema::from_type::<Approval>().expect("the form is flat"));

pub(crate) fn router() -> ToolRouter<Bench> {
    let tool = Tool::new("add_by_schema", "Adds two numbers.", object(add_schema()));
    Bench::extras().with_route(ToolRoute::new(tool, |arguments: JsonObject| {
        serde_json::from_value(arguments.into()).map(Add::run).map_err(invalid)
    }))
}

#[tool_router(router = extras)]
impl Bench {
    /// Adds two numbers, unless the call is cancelled.
    #[tool]
    async fn add_with_context(
        &self,
        context: RequestContext<RoleServer>,
        Parameters(add): Parameters<Add>,
    ) -> String {
        if context.ct.is_cancelled() { String::new() } else { add.run() }
    }

    /// Adds two numbers, after it lets other tasks run.
    #[tool]
    async fn add_after_yield(&self, Parameters(add): Parameters<Add>) -> String {
        add.run_after_yield().await
    }

    /// Adds two numbers, after a wait.
    #[tool]
    async fn add_later(&self, Parameters(add): Parameters<Add>) -> String {
        add.run_later().await
    }

    /// Adds two numbers, once the user agrees.
    #[tool]
    async fn add_confirmed(
        &self,
        Parameters(add): Parameters<Add>,
        RequestState(state): RequestState,
        InputResponses(responses): InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        let binding = serde_json::to_vec(&add).map_err(invalid)?;
        let Some(state) = state else {
            let form = ElicitRequestParams::FormElicitationParams {
                meta: None,
                message: QUESTION.into(),
                requested_schema: FORM.clone(),
            };
            let asked = [("confirm".into(), InputRequest::Elicitation(ElicitRequest::new(form)))];
            let options = SealOptions::new().associated_data(&binding).ttl(STATE_LIFE);
            let state = CODEC.seal_with(b"confirm", &options);
            return Ok(InputRequiredResult::new(Some(asked.into()), Some(state)).into());
        };
        CODEC.open_with(&state, &binding).map_err(invalid)?;
        let answer = responses.as_ref().and_then(|all| all.get("confirm"));
        if !answer.is_some_and(|it| it["action"] == "accept" && it["content"]["approved"] == true) {
            return Err(invalid("The user said no."));
        }
        Ok(CallToolResult::success(vec![ContentBlock::text(add.run())]).into())
    }
}

fn invalid(why: impl ToString) -> ErrorData {
    ErrorData::invalid_params(why.to_string(), None)
}
