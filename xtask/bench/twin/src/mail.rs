//! The `mail.rs` of `keel new`, on rmcp. It cannot ask an older client, and a resent answer sends
//! the message again.

use std::sync::{LazyLock, Mutex};

use rmcp::{
    ErrorData, Json, ServerHandler,
    handler::server::{
        tool::{InputResponses, RequestState},
        wrapper::Parameters,
    },
    model::{
        CallToolResponse, CallToolResult, ContentBlock, ElicitRequest, ElicitRequestParams,
        ElicitationSchema, InputRequest, InputRequiredResult, RequestStateCodec, SealOptions,
    },
    tool, tool_handler, tool_router,
};

static CODEC: LazyLock<RequestStateCodec> = LazyLock::new(|| {
    let mut key = [0; 32];
    getrandom::fill(&mut key).expect("the operating system gives random bytes");
    RequestStateCodec::new_unchecked(key)
});

#[derive(Default)]
pub(crate) struct Mail {
    sent: Mutex<Vec<String>>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Message {
    /// Who gets it.
    to: String,
    /// What it says.
    text: String,
}

#[tool_router]
impl Mail {
    /// Lists the messages that have been sent.
    #[tool(annotations(read_only_hint = true))]
    async fn list_messages(&self) -> Json<Vec<String>> {
        Json(self.sent.lock().unwrap().clone())
    }

    /// Sends a message, once the user agrees.
    #[tool]
    async fn send_message(
        &self,
        Parameters(Message { to, text }): Parameters<Message>,
        RequestState(state): RequestState,
        InputResponses(responses): InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        let question = format!("Send {text:?} to {to}?");
        let Some(state) = state else {
            let options = SealOptions::new().associated_data(question.as_bytes());
            let state = CODEC.seal_with(b"confirm", &options);
            let schema = ElicitationSchema::builder().required_bool("confirm").build();
            let form = ElicitRequestParams::FormElicitationParams {
                meta: None,
                message: question,
                requested_schema: schema.map_err(invalid)?,
            };
            let asked = [("confirm".into(), InputRequest::Elicitation(ElicitRequest::new(form)))];
            return Ok(InputRequiredResult::new(Some(asked.into()), Some(state)).into());
        };
        CODEC.open_with(&state, question.as_bytes()).map_err(invalid)?;
        let answer = responses.as_ref().and_then(|all| all.get("confirm"));
        if !answer.is_some_and(|it| it["action"] == "accept" && it["content"]["confirm"] == true) {
            return Ok(CallToolResult::error(vec![ContentBlock::text("The user declined.")]).into());
        }
        self.sent.lock().unwrap().push(format!("To {to}: {text}"));
        tracing::info!(to, "sent a message");
        Ok(CallToolResult::success(vec![ContentBlock::text(format!("Sent to {to}."))]).into())
    }
}

#[tool_handler]
impl ServerHandler for Mail {}

fn invalid(why: impl ToString) -> ErrorData {
    ErrorData::invalid_params(why.to_string(), None)
}
