//! Three tools that stand in front of a toolset: one finds its tools, and two call what was found.
//!
//! The two that call have no work of their own. `tools/call` replaces such a call with one of the
//! tool that it names, so everything then happens as in a direct call.

mod index;

use std::{borrow::Cow, future::ready, sync::Arc};

use index::IndexCache;
use mcp_protocol::frame::{members, string};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Mounted, Toolset, Wanted, definitions_for};
use crate::{
    base::{ToolError, blocking, excerpt},
    core::{
        access::{Caller, Entry},
        catalog::Snapshot,
        ctx::Ctx,
        definition::Tool,
        server::Server,
    },
};

const SEARCH: &str = "search_tools";
const READ: &str = "call_read_tool";
const WRITE: &str = "call_write_tool";
const DEFAULT_FOUND: usize = 5;
const MOST_FOUND: usize = 20;
/// The rest of a query is ignored.
const QUERY_CHARACTERS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// What you want to do, in a few English words, or a tool's name.
    query: String,
    /// How many tools to give: 5 by default, and at most 20.
    limit: Option<usize>,
}

impl Toolset {
    /// Takes its tools out of `tools/list`, and lists three in their place, under its prefix:
    /// `search_tools`, `call_read_tool` for those that are marked [read-only](Tool::read_only), and
    /// `call_write_tool` for all others. `about` tells the model what there is to find, as in
    /// `"GitHub's issues, pull requests and builds"`.
    ///
    /// Scopes, filters, validation, questions, tasks and middleware apply as to a direct call,
    /// which still works. It needs the feature `search`.
    pub fn searchable(mut self, about: impl AsRef<str>) -> Self {
        let (about, cache) = (about.as_ref(), Arc::new(IndexCache::default()));
        let search =
            Tool::new(SEARCH, move |ctx: Ctx, query: Query| search(ctx, cache.clone(), query));
        let search = search.read_only(true).open_world(false).description(format!(
            "Finds tools for: {about}. Gives each one's name and input schema, and the tool to \
             call it with."
        ));
        self.search_tools = vec![
            search,
            calling(READ, "a read-only tool", about).read_only(true),
            calling(WRITE, "a tool that may change or delete things", about)
                .read_only(false)
                .destructive(true),
        ];
        self
    }
}

fn calling(name: &str, kind: &str, about: &str) -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "description": "Its name, as the search gave it." },
            "arguments": { "type": "object", "additionalProperties": true, "description": "What its input schema asks for." },
        },
        "required": ["name"],
    });
    let unmounted = |_, _| ready(Err::<(), _>(ToolError::misuse("It works only in its toolset")));
    let description = format!("Calls {kind}, found by searching the tools for: {about}.");
    Tool::with_schema(name, schema, unmounted).description(description).calling_found_tools()
}

/// The name of the tool that calls this one.
fn caller_of(tool: &Tool, prefix: &str) -> String {
    [prefix, if tool.is_read_only() { READ } else { WRITE }].concat()
}

async fn search(
    ctx: Ctx,
    cache: Arc<IndexCache>,
    Query { query, limit }: Query,
) -> Result<String, ToolError> {
    let (call, mount) = (ctx.call(), ctx.mount());
    let snapshot = definitions_for(call, Wanted::Tools(Some(mount.index))).await?;
    let (tools, search) = (snapshot.tools.clone(), mount.index);
    let query: String = query.chars().take(QUERY_CHARACTERS).collect();
    let ranked = blocking(move || cache.index_of(&tools, search).rank(&query)).await;

    let caller = Caller::of(call);
    let found = ranked.iter().filter_map(|name| Some((name, caller.find(&snapshot.tools, name)?)));
    let described: Vec<Value> = (found.take(limit.unwrap_or(DEFAULT_FOUND).clamp(1, MOST_FOUND)))
        .map(|(name, tool)| {
            json!({
                "name": name,
                "callWith": caller_of(tool, &mount.prefix),
                "description": tool.info().description,
                "inputSchema": tool.info().input_schema,
            })
        })
        .collect();
    if described.is_empty() {
        return Ok("No tool matches those words. Try others.".into());
    }
    Ok(Value::from(described).to_string())
}

/// The arguments of `call_read_tool` or `call_write_tool`: the call that they stand for.
pub(crate) struct InnerCall<'a> {
    pub(crate) name: Cow<'a, str>,
    /// JSON text.
    pub(crate) arguments: Option<&'a str>,
}

impl<'a> InnerCall<'a> {
    pub(crate) fn read(server: &Server, json: Option<&'a str>) -> Result<Self, ToolError> {
        let (mut name, mut arguments, mut stray) = (None, None, None);
        members(json.unwrap_or_default(), |key, json| match key {
            "name" => name = string(json),
            "arguments" => arguments = Some(json).filter(|json| *json != "null"),
            _ if server.handlers().ignored_arguments.iter().any(|it| it == key) => {}
            _ => _ = stray.get_or_insert_with(|| excerpt(key).to_string()),
        });
        if let Some(stray) = stray {
            let advice = "put the tool's own fields inside `arguments`";
            return Err(ToolError::user(format_args!("Unknown field {stray}; {advice}.")));
        }
        let name = name.ok_or_else(|| ToolError::user("`name` must be the name of a tool."))?;
        Ok(Self { name, arguments })
    }

    /// The tool that it names, if the caller may reach that through `outer`.
    pub(crate) fn find<'s>(
        &self,
        outer: &Mounted<Tool>,
        caller: &Caller<'_>,
        snapshot: &'s Snapshot,
    ) -> Result<&'s Mounted<Tool>, ToolError> {
        let (name, mount) = (&*self.name, outer.mount());
        let found = snapshot.tools.get(name).filter(|tool| tool.search() == Some(mount.index));
        let Some(tool) = found.filter(|tool| caller.sees(Entry::new(name, tool))) else {
            let (name, prefix) = (excerpt(name), &mount.prefix);
            return Err(ToolError::user(format_args!(
                "Unknown tool: {name}. Find one with `{prefix}{SEARCH}`."
            )));
        };
        if tool.is_read_only() != outer.is_read_only() {
            let right = caller_of(tool, &mount.prefix);
            return Err(ToolError::user(format_args!("Call `{name}` with `{right}`.")));
        }
        Ok(tool)
    }
}
