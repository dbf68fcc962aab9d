//! Input rounds: the questions that a result can carry, and their answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::{
    CreateMessageRequestParams, CreateMessageResult, ElicitRequestParams, ElicitResult, JsonObject,
    RequestParams, ResultType, method,
};

/// A round's questions, by the keys that the server chose.
pub type InputRequests = BTreeMap<String, InputRequest>;

/// A round's answers, by the keys of their questions.
pub type InputResponses = BTreeMap<String, InputResponse>;

wire_struct! {
    /// The result of a request that cannot finish until the client sends it again with answers.
    #[derive(Default)]
    struct InputRequiredResult {} optional {
        /// What the server needs to know.
        input_requests: InputRequests,
        /// What the client must send back, unread.
        request_state: String,
        /// How to read the result. A server sets it as it encodes.
        result_type: ResultType,
        /// Metadata for extensions and applications.
        #[serde(rename = "_meta")]
        meta: JsonObject,
    }
}

/// A question from the server.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "method", content = "params")]
#[non_exhaustive]
pub enum InputRequest {
    /// For the user.
    #[serde(rename = "elicitation/create")]
    Elicit(ElicitRequestParams),
    /// For the model.
    #[serde(rename = "sampling/createMessage")]
    CreateMessage(Box<CreateMessageRequestParams>),
    /// For the client's roots.
    #[serde(rename = "roots/list")]
    ListRoots(RequestParams),
    /// One of those as another server wrote it, with members that this version does not know. It is
    /// only encoded: decoding gives one of the others.
    #[doc(hidden)]
    #[serde(untagged)]
    Verbatim(Value),
}

impl InputRequest {
    /// What the user is asked, if this is a question for the user.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Elicit(ElicitRequestParams::Form(params)) => Some(&params.message),
            Self::Elicit(ElicitRequestParams::Url(params)) => Some(&params.message),
            Self::CreateMessage(_) | Self::ListRoots(_) => None,
            Self::Verbatim(question) => question["params"]["message"].as_str(),
        }
    }
}

impl<'de> Deserialize<'de> for InputRequest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Undecoded {
            method: String,
            params: Option<JsonObject>,
        }
        let request = Undecoded::deserialize(input)?;
        let params = Value::Object(request.params.unwrap_or_default());
        match request.method.as_str() {
            method::ELICIT => serde_json::from_value(params).map(Self::Elicit),
            method::CREATE_MESSAGE => serde_json::from_value(params).map(Self::CreateMessage),
            method::ROOTS_LIST => serde_json::from_value(params).map(Self::ListRoots),
            other => Err(Error::custom(format_args!("`{other}` is not a question"))),
        }
        .map_err(Error::custom)
    }
}

wire_union! {
    /// The answer to an [`InputRequest`].
    #[serde(untagged)]
    enum InputResponse {
        /// From the user.
        Elicit(ElicitResult) = "action",
        /// From the model.
        CreateMessage(CreateMessageResult) = "model",
        /// The client's roots.
        ListRoots(ListRootsResult) = "roots",
    }
    by |answer| ["action", "model", "roots"].into_iter().find(|key| answer.get(key).is_some())
}

wire_struct! {
    /// The result of `roots/list`.
    struct ListRootsResult {
        /// The folders and files that the client suggests working in.
        roots: Vec<Root>,
    } optional {}
}

wire_struct! {
    /// A folder or file that the client suggests working in.
    struct Root {
        /// A `file://` URI.
        uri: String,
    } optional {
        /// A name to show to people.
        name: String,
        /// Metadata for extensions and applications.
        #[serde(rename = "_meta")]
        meta: JsonObject,
    }
}
