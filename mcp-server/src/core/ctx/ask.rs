//! Questions to the user, the model and the client.

use mcp_protocol::{
    ClientCapabilities, CreateMessageRequestParams, CreateMessageResult, ElicitAction,
    ElicitRequestFormParams, ElicitRequestParams, ElicitRequestUrlParams, ElicitResult,
    ElicitationCapability, ErrorObject, InputRequest, JsonObject, ListRootsResult, RequestParams,
    SamplingCapability,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::Ctx;
use crate::{
    base::{ToolError, excerpt},
    replay::malformed,
    schema::Form,
    wire::UnknownMembers,
};

const DECLINED: &str = "The user declined.";
const NOT_TICKED: &str =
    "The user sent the form but did not tick its box `Confirm`, which counts as a no.";

/// What a user did with a question. Any action that a later revision adds will be one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elicitation<T> {
    /// Submitted the form, or agreed to open the page.
    Accepted(T),
    /// Said no.
    Declined,
    /// Closed it without choosing.
    Cancelled,
}

impl<T> Elicitation<T> {
    /// The answer, if there is one.
    pub fn accepted(self) -> Option<T> {
        match self {
            Self::Accepted(answer) => Some(answer),
            Self::Declined | Self::Cancelled => None,
        }
    }

    fn read(
        answer: ElicitResult,
        accept: impl FnOnce(JsonObject) -> Result<T, ToolError>,
    ) -> Result<Self, ToolError> {
        Ok(match answer.action {
            ElicitAction::Accept => Self::Accepted(accept(answer.content.unwrap_or_default())?),
            ElicitAction::Decline => Self::Declined,
            _ => Self::Cancelled,
        })
    }
}

/// Each question fails with "input required" until its answer is there, with -32021 if the client
/// lacks the capability, and with -32602 if the answer is malformed. Each is ready at its first
/// poll unless a [`once`](Self::once) is running, so a synchronous interpreter can ask too.
///
/// An answer is bound to its question. If the handler asks something else under the same key, such
/// as a new price, the user is asked again.
impl Ctx {
    /// Asks the user to agree, with a form of one box, `confirm`. Anything but sending it with the
    /// box ticked is a [`ToolError::user`].
    pub async fn confirm(&self, key: &str, message: impl Into<String>) -> Result<(), ToolError> {
        #[derive(Deserialize, JsonSchema)]
        struct Confirmation {
            // A host may leave out a box that is not ticked.
            #[serde(default)]
            #[schemars(title = "Confirm")]
            confirm: bool,
        }
        let Confirmation { confirm } = self.elicit(key, message).await?;
        confirm.then_some(()).ok_or_else(|| ToolError::user(NOT_TICKED))
    }

    /// Asks the user to fill in a form, made from a flat struct of strings, numbers, booleans and
    /// enums. Declining or cancelling is a [`ToolError::user`].
    pub async fn elicit<T: DeserializeOwned + JsonSchema>(
        &self,
        key: &str,
        message: impl Into<String>,
    ) -> Result<T, ToolError> {
        match self.elicit_with_action(key, message).await? {
            Elicitation::Accepted(answer) => Ok(answer),
            Elicitation::Declined => Err(ToolError::user(DECLINED)),
            Elicitation::Cancelled => Err(ToolError::user("The user cancelled the question.")),
        }
    }

    /// Like [`elicit`](Self::elicit), but declining and cancelling come back as values.
    pub async fn elicit_with_action<T: DeserializeOwned + JsonSchema>(
        &self,
        key: &str,
        message: impl Into<String>,
    ) -> Result<Elicitation<T>, ToolError> {
        let form = Form::derived::<T>().map_err(|fault| bad_form(key, &fault))?;
        self.ask_form(key, message.into(), &form, |fields| decode(key, fields.into())).await
    }

    /// Asks with a hand-written form, which can have defaults, titled choices and multi-selects.
    /// The answer is mended and checked against it, and fields that it lacks are dropped.
    pub async fn elicit_with_schema(
        &self,
        key: &str,
        message: impl Into<String>,
        schema: Value,
    ) -> Result<Elicitation<Map<String, Value>>, ToolError> {
        let form = Form::written(schema).map_err(|fault| bad_form(key, &fault))?;
        self.ask_form(key, message.into(), &form, Ok).await
    }

    /// Asks the user to open a page, for what must not pass through the client, such as a
    /// password. Accepting means only that they agreed to go: check on your side what they did.
    pub async fn elicit_url(
        &self,
        key: &str,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Result<Elicitation<()>, ToolError> {
        let question = InputRequest::Elicit(ElicitRequestUrlParams::new(message, url).into());
        Elicitation::read(self.ask_typed(key, question).await?, |_| Ok(()))
    }

    /// Asks the client's model.
    #[deprecated = "the specification deprecates sampling; call a model's API directly"]
    pub async fn sample(
        &self,
        key: &str,
        params: CreateMessageRequestParams,
    ) -> Result<CreateMessageResult, ToolError> {
        self.ask_typed(key, InputRequest::CreateMessage(params.into())).await
    }

    /// Asks which folders the client suggests working in.
    #[deprecated = "the specification deprecates roots; take a folder as an argument or a setting"]
    pub async fn list_roots(&self, key: &str) -> Result<ListRootsResult, ToolError> {
        self.ask_typed(key, InputRequest::ListRoots(RequestParams::new())).await
    }

    /// Asks any question, such as one of another server, and gives the answer as the client sent
    /// it. The question is an [`InputRequest`], or its JSON with `method` and `params`. Members that
    /// Keel does not know pass through, except in a task.
    ///
    /// # Errors
    ///
    /// Like any question, it fails with "input required" until it has its answer, so pass its error
    /// on with `?`. It also fails if the question is malformed, or this client cannot be asked it.
    pub async fn ask(&self, key: &str, question: impl Serialize) -> Result<Value, ToolError> {
        let (typed, unknown) =
            UnknownMembers::decode(serde_json::to_value(question)?).map_err(|why| {
                ToolError::misuse(format_args!("`{key}` is not a valid question: {why:.200}"))
            })?;
        self.require(key, &typed)?;
        self.answer(key, unknown.restored(&typed).map_or(typed, InputRequest::Verbatim)).await
    }

    /// How many rounds were completed before this attempt.
    pub fn input_round(&self) -> u32 {
        self.0.round
    }

    /// Whatever the client sent for `key`, in this round or an earlier one, such as an
    /// [`ElicitResult`]. It asks nothing, and checks the response against no question. Fails with
    /// -32602 if it is no `T`.
    pub fn input_response<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, ToolError> {
        let response = self.0.attempt.lock().response(key);
        response.map(|response| decode(key, response)).transpose()
    }

    async fn ask_form<T>(
        &self,
        key: &str,
        message: String,
        form: &Form,
        accept: impl FnOnce(JsonObject) -> Result<T, ToolError>,
    ) -> Result<Elicitation<T>, ToolError> {
        let params = ElicitRequestFormParams::new(message, form.schema.clone());
        let answer = self.ask_typed(key, InputRequest::Elicit(params.into())).await?;
        let read = Elicitation::read(answer, |mut fields| {
            form.check_answer(&mut fields, self.mending(), self.budget())
                .map_err(|why| malformed(key, why))?;
            accept(fields)
        });
        read.inspect_err(|_| self.0.attempt.lock().forget_answer(key))
    }

    /// Whether the client can answer the question, what that capability is called, and its form.
    fn capability_for(&self, question: &InputRequest) -> (bool, &'static str, ClientCapabilities) {
        let (has, revision) = (self.client_capabilities(), self.0.call.revision);
        let needs = ClientCapabilities::new();
        match question {
            InputRequest::Elicit(ElicitRequestParams::Form(form)) => {
                let fields = form.requested_schema["properties"].as_object();
                let mut fields = fields.into_iter().flat_map(Map::values);
                let (name, is_in_revision) = if fields.any(|field| field["type"] == "array") {
                    (
                        "elicitation.form, with the multi-select of 2025-11-25",
                        revision.has_multi_select(),
                    )
                } else {
                    ("elicitation.form", revision.has_forms())
                };
                let needed = ElicitationCapability::new().form(Map::new());
                (has.supports_forms() && is_in_revision, name, needs.elicitation(needed))
            }
            InputRequest::Elicit(_) => {
                let needed = ElicitationCapability::new().url(Map::new());
                let able = has.supports_urls() && revision.has_url_questions();
                (able, "elicitation.url", needs.elicitation(needed))
            }
            InputRequest::CreateMessage(it) if it.tools.is_some() || it.tool_choice.is_some() => {
                let able = has.sampling.as_ref().is_some_and(|sampling| sampling.tools.is_some())
                    && revision.has_sampling_tools();
                (
                    able,
                    "sampling.tools",
                    needs.sampling(SamplingCapability::new().tools(Map::new())),
                )
            }
            InputRequest::CreateMessage(_) => {
                (has.sampling.is_some(), "sampling", needs.sampling(SamplingCapability::new()))
            }
            _ => (has.roots.is_some(), "roots", needs.roots(Map::new())),
        }
    }

    fn require(&self, key: &str, question: &InputRequest) -> Result<(), ToolError> {
        let (able, name, needed) = self.capability_for(question);
        let call = &self.0.call;
        let message = if !self.0.can_ask {
            let rule = "only a tool, a prompt or the reading of a resource can ask";
            return Err(ToolError::misuse(format_args!("Cannot ask `{key}`: {rule}")));
        } else if !able || call.revision.has_handshake() && call.session.is_none() {
            format!("Asking `{key}` needs a capability that the client lacks: {name}")
        } else if call.revision.has_handshake() && !call.can_stream {
            format!("Asking `{key}` needs a client that accepts a stream in reply")
        } else {
            return Ok(());
        };
        Err(ToolError::wire(ErrorObject::missing_capability(message, &needed)))
    }

    async fn ask_typed<T: DeserializeOwned>(
        &self,
        key: &str,
        question: InputRequest,
    ) -> Result<T, ToolError> {
        self.require(key, &question)?;
        let answer = self.answer(key, question).await?;
        decode(key, answer).inspect_err(|_| self.0.attempt.lock().forget_answer(key))
    }

    async fn answer(&self, key: &str, question: InputRequest) -> Result<Value, ToolError> {
        self.refuse_inside_step(key)?;
        // An open question ends the attempt, which must not cut an effect short.
        self.0.call.effects.settled().await;
        self.0.attempt.lock().ask(key, question)
    }
}

fn decode<T: DeserializeOwned>(key: &str, answer: Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(answer)
        .map_err(|error| malformed(key, excerpt(&error.to_string())))
}

fn bad_form(key: &str, fault: &str) -> ToolError {
    ToolError::misuse(format_args!("The form for `{key}` cannot be shown: {fault}"))
}
