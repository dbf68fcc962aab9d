//! Questions to the user, the model and the client.

use mcp_protocol::{
    ClientCapabilities, CreateMessageRequestParams, CreateMessageResult, ElicitAction,
    ElicitRequestFormParams, ElicitRequestUrlParams, ElicitResult, ElicitationCapability,
    ErrorObject, InputRequest, JsonObject, ListRootsResult, RequestParams, SamplingCapability,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::Ctx;
use crate::{
    base::{ToolError, excerpt},
    replay::malformed,
    schema::Form,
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
        self.ask_form(key, message.into(), form, |fields| decode(key, fields.into())).await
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
        self.ask_form(key, message.into(), form, Ok).await
    }

    /// Asks the user to open a page, for what must not pass through the client, such as a
    /// password. Accepting means only that they agreed to go: check on your side what they did.
    pub async fn elicit_url(
        &self,
        key: &str,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Result<Elicitation<()>, ToolError> {
        let able =
            self.client_capabilities().supports_urls() && self.0.call.revision.has_url_questions();
        let needed = ElicitationCapability::new().url(Map::new());
        self.require(key, able, "elicitation.url", ClientCapabilities::new().elicitation(needed))?;
        let question = InputRequest::Elicit(ElicitRequestUrlParams::new(message, url).into());
        Elicitation::read(self.ask(key, question).await?, |_| Ok(()))
    }

    /// Asks the client's model.
    #[deprecated = "the specification deprecates sampling; call a model's API directly"]
    pub async fn sample(
        &self,
        key: &str,
        params: CreateMessageRequestParams,
    ) -> Result<CreateMessageResult, ToolError> {
        let declared = self.client_capabilities().sampling.as_ref();
        let (able, name, needed) = if params.tools.is_some() || params.tool_choice.is_some() {
            let able = declared.is_some_and(|sampling| sampling.tools.is_some())
                && self.0.call.revision.has_sampling_tools();
            (able, "sampling.tools", SamplingCapability::new().tools(Map::new()))
        } else {
            (declared.is_some(), "sampling", SamplingCapability::new())
        };
        self.require(key, able, name, ClientCapabilities::new().sampling(needed))?;
        self.ask(key, InputRequest::CreateMessage(params.into())).await
    }

    /// Asks which folders the client suggests working in.
    #[deprecated = "the specification deprecates roots; take a folder as an argument or a setting"]
    pub async fn list_roots(&self, key: &str) -> Result<ListRootsResult, ToolError> {
        let able = self.client_capabilities().roots.is_some();
        self.require(key, able, "roots", ClientCapabilities::new().roots(Map::new()))?;
        self.ask(key, InputRequest::ListRoots(RequestParams::new())).await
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
        form: Form,
        accept: impl FnOnce(JsonObject) -> Result<T, ToolError>,
    ) -> Result<Elicitation<T>, ToolError> {
        let fields = || form.schema["properties"].as_object().into_iter().flat_map(Map::values);
        let revision = self.0.call.revision;
        let (name, is_in_revision) = if fields().any(|field| field["type"] == "array") {
            ("elicitation.form, with the multi-select of 2025-11-25", revision.has_multi_select())
        } else {
            ("elicitation.form", revision.has_forms())
        };
        let able = self.client_capabilities().supports_forms() && is_in_revision;
        let needed = ElicitationCapability::new().form(Map::new());
        self.require(key, able, name, ClientCapabilities::new().elicitation(needed))?;

        let params = ElicitRequestFormParams::new(message, form.schema.clone());
        let answer = self.ask(key, InputRequest::Elicit(params.into())).await?;
        let read = Elicitation::read(answer, |mut fields| {
            form.check_answer(&mut fields, self.mending(), self.budget())
                .map_err(|why| malformed(key, why))?;
            accept(fields)
        });
        read.inspect_err(|_| self.0.attempt.lock().forget_answer(key))
    }

    fn require(
        &self,
        key: &str,
        able: bool,
        name: &str,
        needed: ClientCapabilities,
    ) -> Result<(), ToolError> {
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

    async fn ask<T: DeserializeOwned>(
        &self,
        key: &str,
        question: InputRequest,
    ) -> Result<T, ToolError> {
        self.refuse_inside_step(key)?;
        // An open question ends the attempt, which must not cut an effect short.
        self.0.call.effects.settled().await;
        let answer = self.0.attempt.lock().ask(key, question)?;
        decode(key, answer).inspect_err(|_| self.0.attempt.lock().forget_answer(key))
    }
}

fn decode<T: DeserializeOwned>(key: &str, answer: Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(answer)
        .map_err(|error| malformed(key, excerpt(&error.to_string())))
}

fn bad_form(key: &str, fault: &str) -> ToolError {
    ToolError::misuse(format_args!("The form for `{key}` cannot be shown: {fault}"))
}
