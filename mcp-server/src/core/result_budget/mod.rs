//! Keeps a tool's result within a budget. The model gets the first part, and reads on with a tool.
//!
//! `cut` divides the text, and `durable::Storage` keeps the rest for the caller. A cursor is the
//! random id of that rest, the number of a page, and how many pages were kept.

mod cut;

use mcp_protocol::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{call::Call, ctx::Ctx, definition::Tool};
use crate::{
    base::{ToolError, token},
    store::StoreError,
    wire::ToolOutput,
};

pub(crate) const READ_MORE: &str = "read_more";
/// The part of a budget that is left for the note on how to read on.
const NOTE_BYTES: usize = 256;
const LEAST_BUDGET: usize = 1000;

pub(crate) fn budget_fault(bytes: usize) -> Option<String> {
    (bytes < LEAST_BUDGET)
        .then(|| format!("a `result_budget` is in bytes, and at least {LEAST_BUDGET}"))
}

/// Whether [`fit`] would change it. Structured content with a schema stays whole, so it does not
/// count.
pub(crate) fn is_past(output: &ToolOutput, has_schema: bool, budget: usize) -> bool {
    let structured = output.structured.as_ref().filter(|_| !has_schema).map_or(0, String::len);
    cut::text_bytes(&output.result.content) + structured > budget
}

/// Cuts a result that is past its budget, and stores the rest for the caller. Reading that needs
/// `scopes`. If the store fails, the result only says that the rest is lost.
pub(crate) async fn fit(
    call: &Call,
    output: &mut ToolOutput,
    has_schema: bool,
    budget: usize,
    scopes: &[String],
) {
    let (content, page_bytes) = (&mut output.result.content, budget - NOTE_BYTES);
    // JSON cannot be cut and stay JSON, so it goes on as text.
    if let Some(json) = output.structured.take_if(|_| !has_schema)
        && !content.iter().any(|block| block.as_text() == Some(&json))
    {
        content.push(ContentBlock::text(json));
    }
    if cut::text_bytes(content) <= budget {
        return;
    }
    let rest = cut::split_off(content, page_bytes);
    let (pages, id) = (cut::pages(&rest, page_bytes), token::random_id());
    let limits = call.server.limits();
    // A task's result may be fetched for as long as its record lasts.
    let life = if call.is_task() { limits.record_life } else { limits.result_life };
    let kept =
        call.server.storage().keep_pages(call.transport.get(), &id, &pages, scopes, life).await;
    content.push(ContentBlock::text(Cursor { id: &id, page: 0, kept }.note(pages.len())));
}

/// Where reading goes on.
struct Cursor<'a> {
    id: &'a str,
    page: usize,
    kept: usize,
}

impl<'a> Cursor<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let [id, page, kept] = text.trim().splitn(3, '.').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { id, page: page.parse().ok()?, kept: kept.parse().ok()? })
    }

    /// What the model is told after the page before this one. The rest had `total` pages.
    fn note(&self, total: usize) -> String {
        let Self { id, page, kept } = *self;
        let place = format!("This is part {} of {} of the result", page + 1, total + 1);
        if page == total {
            format!("[{place}, and the last.]")
        } else if page < kept {
            format!(
                "[{place}. To read on, call `{READ_MORE}` with the cursor \"{id}.{page}.{kept}\".]"
            )
        } else {
            format!("[{place}. The server had no room to keep the rest. Ask for less at a time.]")
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct ReadMore {
    /// The cursor that the previous part ended with.
    cursor: String,
}

pub(crate) fn read_more_tool() -> Tool {
    let tool = Tool::new(READ_MORE, read_more).read_only(true).idempotent(true).open_world(false);
    // A page fits the budget of the tool that it came from.
    tool.result_budget(usize::MAX).description("Gives the next part of a long result.")
}

async fn read_more(
    ctx: Ctx,
    ReadMore { cursor }: ReadMore,
) -> Result<Vec<ContentBlock>, ToolError> {
    let unknown = || {
        ToolError::user(
            "This cursor has expired, was altered, or belongs to another caller. Only a new call \
             of the tool can give its result again.",
        )
    };
    let cursor = Cursor::read(&cursor).ok_or_else(unknown)?;
    let page =
        ctx.server().storage().kept_page(ctx.transport().get(), cursor.id, cursor.page).await;
    let page = page.map_err(StoreError::into_refusal)?.ok_or_else(unknown)?;
    ctx.require_scopes(page.scopes)?;
    let note = Cursor { page: cursor.page + 1, ..cursor }.note(page.total);
    Ok(vec![ContentBlock::text(page.text), ContentBlock::text(note)])
}
