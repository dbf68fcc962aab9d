//! Tools: their descriptions, calls and results.

use serde_json::Value;

use crate::{
    CacheScope, ContentBlock, Cursor, Icon, InputResponses, JsonObject, RequestMeta, ResultType,
    keel_key, wire::nullable,
};

wire_struct! {
    /// A tool, as `tools/list` describes it.
    struct Tool {
        /// What `tools/call` calls it.
        name: String,
        /// The JSON Schema of its arguments, which is of an object.
        input_schema: Value,
    } optional {
        /// A name to show to people.
        title: String,
        /// What it is and what it is for.
        description: String,
        /// The JSON Schema of its structured content.
        output_schema: Value,
        /// Hints on what it does to the world.
        annotations: ToolAnnotations,
        /// Icons that a host may show.
        icons: Vec<Icon>,
        /// Metadata for extensions and applications.
        #[serde(rename = "_meta")]
        meta: JsonObject,
    }
}

impl Tool {
    /// Whether its server says that a call may be sent again with its call key.
    pub fn is_resendable(&self) -> bool {
        self.meta
            .as_ref()
            .and_then(|meta| meta.get(keel_key::RESENDABLE))
            .is_some_and(|it| it == true)
    }
}

wire_struct! {
    /// Hints on a tool's behaviour. A host may use them to decide when to ask for approval.
    #[derive(Default)]
    struct ToolAnnotations {} optional {
        /// A name to show to people, where [`Tool::title`] is absent.
        title: String,
        /// It changes nothing. Assumed false.
        read_only_hint: bool,
        /// It may delete or overwrite. Assumed true.
        destructive_hint: bool,
        /// Calling it again with the same arguments changes nothing more. Assumed false.
        idempotent_hint: bool,
        /// It reaches beyond a closed set of things, as a web search does. Assumed true.
        open_world_hint: bool,
    }
}

wire_struct! {
    /// The result of `tools/list`.
    struct ListToolsResult {
        /// This page's tools.
        tools: Vec<Tool>,
    } optional {
        /// Where the next page begins, if there is one.
        next_cursor: Cursor,
        /// For how many milliseconds a client may reuse the result.
        ttl_ms: u64 as u64,
        /// Who may share a cached copy.
        cache_scope: CacheScope,
        /// How to read the result. A server sets it as it encodes.
        result_type: ResultType,
        /// Metadata for extensions and applications.
        #[serde(rename = "_meta")]
        meta: JsonObject,
    }
}

wire_struct! {
    /// The parameters of `tools/call`.
    struct CallToolRequestParams {
        /// The tool's name.
        name: String,
    } optional {
        /// Its arguments.
        arguments: JsonObject,
        /// Answers to the previous round's questions.
        input_responses: InputResponses,
        /// The previous round's state, exactly as it was received.
        request_state: String,
        /// Describes the request and its client. Required since 2026-07-28.
        #[serde(rename = "_meta")]
        meta: RequestMeta,
    }
}

wire_struct! {
    /// The result of `tools/call`.
    #[derive(Default)]
    struct CallToolResult {
        /// What the model reads.
        content: Vec<ContentBlock>,
    } optional {
        /// What a program reads. It fits the tool's output schema, if there is one.
        #[serde(deserialize_with = "nullable")]
        structured_content: Value,
        /// The tool failed, in a way that the model should hear of.
        is_error: bool,
        /// How to read the result. A server sets it as it encodes.
        result_type: ResultType,
        /// Metadata for extensions and applications.
        #[serde(rename = "_meta")]
        meta: JsonObject,
    }
}

impl CallToolResult {
    /// A result of one block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(vec![ContentBlock::text(text)])
    }

    /// A result of structured content, with the same data as text.
    pub fn json(value: impl Into<Value>) -> Self {
        let value = value.into();
        Self::text(value.to_string()).structured_content(value)
    }

    /// A failure that the model can read and act on.
    pub fn error(message: impl Into<String>) -> Self {
        Self::text(message).is_error(true)
    }

    /// Whether `is_error` is set and true.
    pub fn failed(&self) -> bool {
        self.is_error == Some(true)
    }

    /// Whether a Keel server says that the call's effect may or may not have happened.
    pub fn has_unknown_outcome(&self) -> bool {
        self.meta
            .as_ref()
            .and_then(|meta| meta.get(keel_key::OUTCOME))
            .is_some_and(|it| it == "unknown")
    }

    /// The first block of text, if there is one.
    pub fn first_text(&self) -> Option<&str> {
        self.content.iter().find_map(ContentBlock::as_text)
    }

    /// All of it for a model that reads only text, with a line break between blocks. A block that is
    /// no text is named in brackets. With no block, it is the structured content.
    ///
    /// ```
    /// use mcp_protocol::{CallToolResult, ContentBlock};
    ///
    /// let blocks = vec!["The chart:".into(), ContentBlock::image([0], "image/png")];
    /// assert_eq!(CallToolResult::new(blocks).to_text(), "The chart:\n[image/png]");
    /// assert_eq!(CallToolResult::default().structured_content(7).to_text(), "7");
    /// ```
    pub fn to_text(&self) -> String {
        if self.content.is_empty() {
            return self.structured_content.as_ref().map(Value::to_string).unwrap_or_default();
        }
        let text = |block: &ContentBlock| match block {
            ContentBlock::Text(content) => content.text.clone(),
            ContentBlock::Image(image) => format!("[{}]", image.mime_type),
            ContentBlock::Audio(audio) => format!("[{}]", audio.mime_type),
            ContentBlock::ResourceLink(link) => format!("[{}]", link.uri),
            ContentBlock::Resource(embedded) => match embedded.resource.as_text() {
                Some(text) => text.to_owned(),
                None => format!("[{}]", embedded.resource.uri()),
            },
            ContentBlock::Other(_) => "[content of an unknown kind]".to_owned(),
        };
        self.content.iter().map(text).collect::<Vec<_>>().join("\n")
    }
}
