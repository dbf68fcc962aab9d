//! What reading a resource can return.

use mcp_protocol::{
    BlobResourceContents, ReadResourceResult, ResourceContents, TextResourceContents,
};
use serde::Serialize;

use super::output::Json;
use crate::base::{ToolError, excerpt};

/// A value that reading a resource can return.
#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    label = "not a resource's contents",
    note = "return a `String`, a `Vec<u8>`, `Json<T>`, `ResourceContents`, a `ReadResourceResult`, or an `Option` or `Result` of one of them"
)]
pub trait IntoResourceResult {
    /// Converts it, given the URI that was read and the definition's MIME type.
    fn into_resource_result(
        self,
        uri: &str,
        mime_type: Option<&str>,
    ) -> Result<ReadResourceResult, ToolError>;
}

macro_rules! returns {
    ($(impl$(<$param:ident: $bound:path>)? for $ty:ty = |$value:pat_param, $uri:pat_param, $mime:pat_param| $result:expr;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl$(<$param: $bound>)? IntoResourceResult for $ty {
            fn into_resource_result(
                self,
                $uri: &str,
                $mime: Option<&str>,
            ) -> Result<ReadResourceResult, ToolError> {
                let $value = self;
                $result
            }
        }
    )+};
}

returns! {
    impl for ReadResourceResult = |result, _, _| Ok(result);
    impl for Vec<ResourceContents> = |contents, _, _| Ok(ReadResourceResult::new(contents));
    impl for ResourceContents = |contents, _, _| Ok(single(contents));
    impl for String = |text, uri, mime_type| {
        Ok(text_contents(uri, text, mime_type.unwrap_or("text/plain")))
    };
    impl for &str = |text, uri, mime_type| text.to_owned().into_resource_result(uri, mime_type);
    impl for Vec<u8> = |bytes, uri, mime_type| bytes[..].into_resource_result(uri, mime_type);
    impl for &[u8] = |bytes, uri, mime_type| {
        let mime_type = mime_type.unwrap_or("application/octet-stream");
        Ok(single(BlobResourceContents::from_bytes(uri, bytes).mime_type(mime_type)))
    };
    impl<T: Serialize> for Json<T> = |Json(data), uri, mime_type| {
        let mime_type = mime_type.unwrap_or("application/json");
        Ok(text_contents(uri, serde_json::to_string(&data)?, mime_type))
    };
    impl<T: IntoResourceResult> for Option<T> = |found, uri, mime_type| {
        found.ok_or_else(|| not_found(uri))?.into_resource_result(uri, mime_type)
    };
    impl<T: IntoResourceResult> for Result<T, ToolError> = |result, uri, mime_type| {
        result?.into_resource_result(uri, mime_type)
    };
}

fn single(contents: impl Into<ResourceContents>) -> ReadResourceResult {
    ReadResourceResult::new(vec![contents.into()])
}

fn text_contents(uri: &str, text: String, mime_type: &str) -> ReadResourceResult {
    single(TextResourceContents::new(uri, text).mime_type(mime_type))
}

pub(crate) fn not_found(uri: &str) -> ToolError {
    ToolError::not_found(format_args!("Resource not found: {}", excerpt(uri))).about_resource(uri)
}
