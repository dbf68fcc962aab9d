//! A tool's result, in the form that the encoder takes.

use mcp_protocol::CallToolResult;

/// A tool's result, ready to be encoded. It converts to and from a [`CallToolResult`].
#[derive(Debug)]
pub struct ToolOutput {
    pub(crate) result: CallToolResult,
    /// The structured content, kept as JSON text so that it never goes through a `Value`.
    pub(crate) structured: Option<String>,
}

impl From<CallToolResult> for ToolOutput {
    fn from(mut result: CallToolResult) -> Self {
        let structured = result.structured_content.take().map(|value| value.to_string());
        Self { result, structured }
    }
}

impl From<ToolOutput> for CallToolResult {
    fn from(ToolOutput { mut result, structured }: ToolOutput) -> Self {
        result.structured_content = structured.and_then(|json| serde_json::from_str(&json).ok());
        result
    }
}
