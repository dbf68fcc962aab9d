//! The one encoder of replies. Handlers produce results in the newest revision's form. For each
//! request, the encoder adds the members that its revision requires, and rewrites ("lowers") the
//! content that its revision does not have.

use mcp_protocol::{
    CallToolResult, ContentBlock, Implementation, JsonObject, Lower, RequestId, ResultType,
    Revision, StructuredForm, TextContent, meta_key, scan,
};
use serde::Serialize;
use serde_json::Value;

use super::{
    cache::CacheHint,
    failure::Failure,
    outgoing::{Outgoing, no_room_for_reply},
    tool_output::ToolOutput,
    unknown_members::UnknownMembers,
};
use crate::base::{Budget, Limits, Principal, ToolError, json};

/// What all the replies of one server have in common.
pub(crate) struct ReplyFormat {
    /// The server's name and version as JSON, which every result of 2026-07-28 carries.
    info_json: Vec<u8>,
    result_bytes: usize,
}

impl ReplyFormat {
    pub(crate) fn new(info: &Implementation, limits: &Limits) -> Self {
        Self { info_json: json::encode(info), result_bytes: limits.result_bytes }
    }
}

/// Encodes the reply to one request.
#[derive(Clone, Copy)]
pub(crate) struct Encoder<'a> {
    pub(crate) format: &'a ReplyFormat,
    pub(crate) id: &'a RequestId,
    pub(crate) revision: Revision,
}

impl<'a> Encoder<'a> {
    pub(crate) fn failure(self, error: ToolError) -> Outgoing {
        Outgoing::failed(Some(self.id.clone()), error, self.revision)
    }

    /// The reply, counted against its transport's budget, or an error if that has no room for it.
    pub(crate) fn counted(
        self,
        mut reply: Outgoing,
        budget: Option<&Budget>,
        caller: Option<&Principal>,
    ) -> Outgoing {
        match budget {
            Some(budget) if !reply.count_against(budget, caller) => self
                .failure(ToolError::busy(no_room_for_reply(budget)).at_limit("http_reply_bytes")),
            _ => reply,
        }
    }

    /// Begins a result with the members of `body`, which must not set `resultType` or `_meta`.
    pub(crate) fn result(self, body: &impl Serialize) -> ResultWriter<'a> {
        let mut writer = self.begin(0);
        writer.json(body).out.pop();
        writer
    }

    /// Like [`result`](Self::result), for one that may have come from another server.
    pub(crate) fn result_with(
        self,
        body: &impl Serialize,
        unknown: &UnknownMembers,
    ) -> ResultWriter<'a> {
        unknown.restored(body).map_or_else(|| self.result(body), |all| self.result(&all))
    }

    /// Writes all that comes before the result, and reserves room for a result of about `size`
    /// bytes.
    fn begin(self, size: usize) -> ResultWriter<'a> {
        let out = Vec::with_capacity(size + self.format.info_json.len() + 192);
        let mut writer = ResultWriter { encoder: self, out, meta: None };
        writer.raw(br#"{"jsonrpc":"2.0","id":"#);
        match self.id {
            // Writing an `i128` is several times slower.
            RequestId::Number(id) if let Ok(id) = i64::try_from(*id) => writer.json(&id),
            id => writer.json(id),
        };
        writer.raw(br#","result":"#);
        writer
    }

    /// A reply with the result of an earlier one, from [`Outgoing::outcome`].
    pub(crate) fn stored(self, result: &str) -> Outgoing {
        let mut writer = self.begin(result.len());
        writer.raw(result.as_bytes()).raw(b"}");
        Outgoing::reply(writer.out)
    }

    pub(crate) fn empty(self) -> ResultWriter<'a> {
        self.result(&JsonObject::new())
    }

    /// A result past the size limit becomes a tool error that tells the model to ask for less.
    pub(crate) fn tool_result(self, output: ToolOutput, schema: Option<&Value>) -> Outgoing {
        let reply = self.unlimited_tool_result(output, schema);
        let (size, limit) = (reply.as_bytes().len(), self.format.result_bytes);
        if size <= limit {
            return reply;
        }
        let advice = format!(
            "The tool ran, but its result has {size} bytes, past the limit of {limit}. \
             Ask for less, or for one page at a time."
        );
        self.unlimited_tool_result(CallToolResult::error(advice).into(), schema)
            .at_limit("result_bytes")
    }

    /// The reply to an extension's method.
    pub(crate) fn method_result(
        self,
        result: JsonObject,
        meta: Option<JsonObject>,
        hint: Option<CacheHint>,
    ) -> Outgoing {
        let writer = hint.into_iter().fold(self.result(&result), ResultWriter::cache);
        let reply = writer.meta(meta).finish();
        let (size, limit) = (reply.as_bytes().len(), self.format.result_bytes);
        if size <= limit {
            return reply;
        }
        let message = format!("The result has {size} bytes, past the limit of {limit}");
        self.failure(ToolError::misuse(message)).at_limit("result_bytes")
    }

    fn unlimited_tool_result(self, output: ToolOutput, schema: Option<&Value>) -> Outgoing {
        let ToolOutput { mut result, structured, unknown } = output;
        let structured = structured.map(|json| {
            let form = match schema {
                // The 1.x TypeScript client checks even an error's data against the output schema,
                // and then shows its own complaint instead of the error.
                Some(_) if result.failed() && self.revision.has_handshake() => {
                    StructuredForm::Absent
                }
                Some(schema) => StructuredForm::for_schema(self.revision, schema),
                None => StructuredForm::new(self.revision, json.starts_with('{')),
            };
            (form, json)
        });
        if let Some((StructuredForm::Absent, json)) = &structured
            && !result.content.iter().any(|block| block.as_text() == Some(json))
        {
            result.content.push(ContentBlock::text(json));
        }
        result.lower(self.revision);
        let texts = result.content.iter().filter_map(ContentBlock::as_text);
        let size: usize = texts.map(|text| text.len() + text.len() / 4 + 32).sum();
        let size = size + structured.as_ref().map_or(0, |(_, json)| json.len());

        let mut writer = self.begin(size).meta(result.meta.take());
        if let Some(all) = unknown.restored(&result) {
            writer.json(&all).out.pop();
        } else {
            writer.raw(b"{").key("content").blocks(&result.content);
            if let Some(is_error) = result.is_error {
                writer.key("isError").json(&is_error);
            }
        }
        match &structured {
            Some((StructuredForm::Plain, json)) => {
                writer.key("structuredContent").raw(json.as_bytes());
            }
            Some((StructuredForm::Wrapped, json)) => {
                writer.key("structuredContent").raw(b"{").key(StructuredForm::KEY);
                writer.raw(json.as_bytes()).raw(b"}");
            }
            _ => {}
        }
        writer.finish().with_failure(result.failed().then_some(Failure::Tool))
    }
}

/// A reply whose result object is still open.
pub(crate) struct ResultWriter<'a> {
    encoder: Encoder<'a>,
    out: Vec<u8>,
    meta: Option<JsonObject>,
}

impl ResultWriter<'_> {
    #[inline(always)]
    fn raw(&mut self, json: &[u8]) -> &mut Self {
        self.out.extend_from_slice(json);
        self
    }

    fn json(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.out, value).expect("wire types have only string keys");
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        scan::write_string(&mut self.out, text);
        self
    }

    /// Begins a member whose key needs no escapes.
    #[inline(always)]
    fn key(&mut self, key: &'static str) -> &mut Self {
        let start: &[u8] = if self.out.last() == Some(&b'{') { b"\"" } else { b",\"" };
        self.raw(start).raw(key.as_bytes()).raw(b"\":")
    }

    fn blocks(&mut self, blocks: &[ContentBlock]) {
        self.raw(b"[");
        for (index, block) in blocks.iter().enumerate() {
            self.out.extend((index > 0).then_some(b','));
            match block {
                ContentBlock::Text(TextContent { text, annotations: None, meta: None, .. }) => {
                    self.raw(br#"{"type":"text","text":"#).string(text).raw(b"}")
                }
                block => self.json(block),
            };
        }
        self.raw(b"]");
    }

    /// Adds an array, from runs of elements that are encoded and joined by commas already.
    pub(crate) fn list(
        mut self,
        key: &'static str,
        runs: &[&[u8]],
        next_cursor: Option<String>,
    ) -> Self {
        // Reserves for the members after the list too, or adding them would copy the whole list.
        let size: usize = runs.iter().map(|run| run.len() + 1).sum();
        self.out.reserve(size + self.encoder.format.info_json.len() + 256);
        self.key(key).raw(b"[");
        for (index, run) in runs.iter().filter(|run| !run.is_empty()).enumerate() {
            self.raw(if index > 0 { b"," } else { b"" }).raw(run);
        }
        self.raw(b"]");
        if let Some(cursor) = next_cursor {
            self.key("nextCursor").json(&cursor);
        }
        self
    }

    pub(crate) fn cache(mut self, hint: CacheHint) -> Self {
        if !self.encoder.revision.has_handshake() {
            const LARGEST_IN_JAVASCRIPT: u128 = (1 << 53) - 1;
            self.key("ttlMs").json(&hint.ttl().as_millis().min(LARGEST_IN_JAVASCRIPT));
            self.key("cacheScope").json(&hint.scope());
        }
        self
    }

    pub(crate) fn meta(mut self, meta: Option<JsonObject>) -> Self {
        self.meta = meta;
        self
    }

    pub(crate) fn finish(self) -> Outgoing {
        self.finish_as(&ResultType::COMPLETE)
    }

    pub(crate) fn finish_as(mut self, result_type: &ResultType) -> Outgoing {
        let Encoder { format, revision, .. } = self.encoder;
        let meta = self.meta.take();
        if !revision.has_handshake() {
            self.key("resultType").string(result_type.as_str());
            self.key("_meta").raw(b"{").key(meta_key::SERVER_INFO).raw(&format.info_json);
            for (key, value) in meta.iter().flatten().filter(|(k, _)| *k != meta_key::SERVER_INFO) {
                self.raw(b",").string(key).raw(b":").json(value);
            }
            self.raw(b"}");
        } else if let Some(meta) = meta {
            self.key("_meta").json(&meta);
        }
        self.raw(b"}}");
        Outgoing::reply(self.out)
    }
}
