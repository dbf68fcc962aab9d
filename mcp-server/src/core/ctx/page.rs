//! Pages of a tool's own results, with cursors that a client can neither read nor make.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::Ctx;
use crate::{
    base::{Principal, ToolError, digest, runtime},
    core::definition::Json,
    replay::{SealedState, Unopened},
    store::StoreError,
};

/// Some items of a longer list, from [`Ctx::page`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "Some items of a longer list.")]
#[non_exhaustive]
pub struct Page<T> {
    /// This page's items.
    pub items: Vec<T>,
    /// Pass it to the same tool to get the next page. The last page has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<PageCursor>,
}

/// Where the next [`Page`] begins. Take an `Option` of it as an argument, for [`Ctx::position`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PageCursor(String);

impl JsonSchema for PageCursor {
    fn schema_name() -> Cow<'static, str> {
        "Cursor".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let description = "The previous page's `nextCursor`. Leave it out for the first page.";
        schemars::json_schema!({ "type": "string", "description": description })
    }
}

impl Ctx {
    /// A page whose cursor holds `next`, such as the last item's id. `None` makes it the last page.
    ///
    /// The cursor is sealed. It works for this caller and tool, on any replica, for
    /// [`Limits::state_life`](crate::Limits::state_life).
    ///
    /// ```
    /// use mcp_server::{Ctx, Json, Page, PageCursor, ToolError};
    ///
    /// async fn numbers(ctx: Ctx, cursor: Option<PageCursor>) -> Result<Json<Page<u32>>, ToolError> {
    ///     let start = ctx.position(cursor).await?.unwrap_or(0);
    ///     let end = start + 10;
    ///     ctx.page(start..end, Some(end).filter(|end| *end < 100)).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If `next` cannot be written as JSON, or the store cannot give the key that seals it.
    pub async fn page<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        next: Option<impl Serialize>,
    ) -> Result<Json<Page<T>>, ToolError> {
        let mut page = Page { items: items.into_iter().collect(), next_cursor: None };
        if let Some(position) = next.map(serde_json::to_value).transpose()? {
            let (storage, binding) = (self.server().storage(), self.cursor_binding());
            let sealed =
                runtime::within(&self.runtime(), storage.seal_value(&position, &binding)).await;
            page.next_cursor = Some(PageCursor(sealed.map_err(StoreError::into_refusal)?));
        }
        Ok(Json(page))
    }

    /// What [`page`](Self::page) put in a cursor, or `None` for the first page. A cursor that is
    /// forged, expired or another's gives an error that the model can read.
    pub async fn position<P: DeserializeOwned>(
        &self,
        cursor: Option<PageCursor>,
    ) -> Result<Option<P>, ToolError> {
        // Models send an empty string for an optional one.
        let Some(PageCursor(text)) = cursor.filter(|cursor| !cursor.0.is_empty()) else {
            return Ok(None);
        };
        let opened = match SealedState::from_text(&text) {
            Some(sealed) => {
                let (storage, binding) = (self.server().storage(), self.cursor_binding());
                let opened =
                    runtime::within(&self.runtime(), storage.open(&sealed, &binding)).await;
                opened.map_err(StoreError::into_refusal)?
            }
            None => Err(Unopened::Foreign),
        };
        opened.map(Some).map_err(|why| {
            let cause = match why {
                Unopened::Expired => "has expired",
                Unopened::Foreign => {
                    "was altered, is too old, or belongs to another tool or caller"
                }
            };
            ToolError::user(format_args!("The cursor {cause}. Start again without it."))
        })
    }

    /// Its first item keeps it from ever equalling the binding of a `requestState`.
    fn cursor_binding(&self) -> [u8; 32] {
        let definition = self.0.invocation.as_ref().map(|it| (it.method(), &it.name, it.version()));
        let caller = Principal::identity(self.transport().get());
        digest::of(&json!(["cursor", caller, self.server().info().name, definition]))
    }
}
