//! Lists, through all their pages.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use mcp_protocol::{
    ErrorCode, Prompt, Resource, ResourceTemplate, Tool, frame::count_values, method,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    Client, Error, ErrorKind,
    call::{Plan, Run, Until},
    known_tool::KnownTool,
    rules::{
        decode::{kept, malformed, tolerantly},
        resend,
    },
    session::{Clock, Session, Tools},
};

/// The longest that a call waits for the list of tools.
const LOOKUP_TIME: Duration = Duration::from_secs(10);

impl Client {
    /// Lists the tools. As in each list, an entry that cannot be used is left out and logged, and a
    /// server that does not offer the list has an empty one.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, Error> {
        Ok(self.tools(false).await?.0.into_iter().map(|(tool, _)| tool).collect())
    }

    /// Lists the prompts.
    pub async fn list_prompts(&self) -> Result<Vec<Prompt>, Error> {
        self.list(method::PROMPTS_LIST, "prompts").await
    }

    /// Lists the resources.
    pub async fn list_resources(&self) -> Result<Vec<Resource>, Error> {
        self.list(method::RESOURCES_LIST, "resources").await
    }

    /// Lists the resource templates.
    pub async fn list_resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        self.list(method::RESOURCES_TEMPLATES_LIST, "resourceTemplates").await
    }

    /// Like [`list_raw`](Self::list_raw), but of the four lists above, it leaves out the same entries
    /// as they do. For `tools/list`, `member` is always `tools`.
    pub async fn list_usable(&self, method: &str, member: &str) -> Result<Vec<Value>, Error> {
        let is_usable: fn(&Value) -> bool = match method {
            method::TOOLS_LIST => {
                return Ok(self.tools(false).await?.0.into_iter().map(|(_, raw)| raw).collect());
            }
            method::PROMPTS_LIST => |entry| read_entry::<Prompt>(entry).is_some(),
            method::RESOURCES_LIST => |entry| read_entry::<Resource>(entry).is_some(),
            method::RESOURCES_TEMPLATES_LIST => {
                |entry| read_entry::<ResourceTemplate>(entry).is_some()
            }
            _ => |_| true,
        };
        Ok(self.entries(method, member, false).await?.into_iter().filter(is_usable).collect())
    }

    /// All entries of any paged method, as the server sent them. `member` names the list in each page.
    pub async fn list_raw(&self, method: &str, member: &str) -> Result<Vec<Value>, Error> {
        self.entries(method, member, false).await
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        method: &str,
        member: &str,
    ) -> Result<Vec<T>, Error> {
        Ok(self.entries(method, member, false).await?.iter().filter_map(read_entry).collect())
    }

    /// The tools' definitions, for a call. If they cannot be had in time, the call goes without.
    pub(crate) fn known_tools<'a>(
        &'a self,
        session: &'a Session,
        limit: Duration,
    ) -> BoxFuture<'a, Arc<Tools>> {
        let credentials = self.0.shared.endpoint.credentials_version();
        let cached = move || session.link.cache.lock().tools(credentials);
        Box::pin(async move {
            if let Some(tools) = cached() {
                return tools;
            }
            let stamp = session.link.cache.lock().stamp(credentials);
            let listing = async {
                let _only_lookup = session.tool_lookup.lock().await;
                match cached() {
                    Some(tools) => Ok(tools),
                    None => self.tools(true).await.map(|(_, tools)| tools),
                }
            };
            match timeout(limit.min(LOOKUP_TIME), listing).await {
                Ok(Ok(tools)) => return tools,
                Ok(Err(error)) if resend::may_pass(&error) || resend::wants_token(&error) => {}
                Err(_) if limit < LOOKUP_TIME => {}
                // Remembered, so that a server with no working list does not slow every call.
                _ => session.link.cache.lock().insert_tools(Arc::default(), stamp),
            }
            Arc::default()
        })
    }

    /// Each usable tool with its entry, and what calls need of them.
    async fn tools(&self, is_single_try: bool) -> Result<(Vec<(Tool, Value)>, Arc<Tools>), Error> {
        let session = if is_single_try { self.0.current().await? } else { self.session().await? };
        let stamp = session.link.cache.lock().stamp(self.0.shared.endpoint.credentials_version());
        let (mut listed, mut known) = (Vec::new(), Tools::new());
        for entry in self.entries(method::TOOLS_LIST, "tools", is_single_try).await? {
            if let Some((tool, for_calls)) =
                kept("tool", KnownTool::read(&entry, session.has_headers()))
            {
                known.insert(tool.name.clone(), Arc::new(for_calls));
                listed.push((tool, entry));
            }
        }
        let known = Arc::new(known);
        session.link.cache.lock().insert_tools(known.clone(), stamp);
        Ok((listed, known))
    }

    async fn entries(
        &self,
        method: &str,
        member: &str,
        is_single_try: bool,
    ) -> Result<Vec<Value>, Error> {
        match self.pages(method, member, is_single_try, false).await {
            // The cursor in a cached page may no longer be valid.
            Err(error) if error.code() == Some(ErrorCode::INVALID_PARAMS) => {
                self.pages(method, member, is_single_try, true).await
            }
            listed => listed,
        }
    }

    async fn pages(
        &self,
        method: &str,
        member: &str,
        is_single_try: bool,
        is_fresh: bool,
    ) -> Result<Vec<Value>, Error> {
        let limits = &self.settings().limits;
        let clock = Clock::new(self.settings().time);
        let (mut entries, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        let (mut bytes_left, mut values_left) = (limits.message_bytes, limits.message_values);
        let too_long = |limit: String| {
            Error::unknown(ErrorKind::Limit, format_args!("the list is past the limit of {limit}"))
        };
        for number in 0..limits.pages {
            let mut plan = Plan::new(method, &params, Until::End);
            (plan.is_single_try, plan.is_fresh) = (is_single_try, is_fresh);
            // The first page may have to wait for a sign-in, so only the later ones are timed together.
            let pause = (number == 0).then(|| clock.pause());
            let mut page = match clock.limit(Run::new(self.clone(), plan).finish()).await {
                Err(error) if number == 0 && error.code() == Some(ErrorCode::METHOD_NOT_FOUND) => {
                    return Ok(entries);
                }
                page => page?,
            };
            drop(pause);
            clock.note_progress();
            let text = page.to_string();
            bytes_left = (bytes_left.checked_sub(text.len()))
                .ok_or_else(|| too_long(format!("{} bytes", limits.message_bytes)))?;
            values_left -= count_values(&text, values_left)
                .ok_or_else(|| too_long(format!("{} JSON values", limits.message_values)))?;
            let Some(Value::Array(listed)) = page.get_mut(member).map(Value::take) else {
                return Err(malformed(format_args!("it has no list of {member}")));
            };
            let cursor = page["nextCursor"].as_str();
            // An empty cursor is a cursor, but some servers end with one, and then begin again.
            if params["cursor"] == "" && cursor.is_some_and(|it| cursors.contains(it)) {
                return Ok(entries);
            }
            entries.extend(listed);
            let Some(cursor) = cursor else { return Ok(entries) };
            if !cursors.insert(cursor.to_owned()) {
                return Err(malformed("the list never ends, since its cursor repeats"));
            }
            params = json!({ "cursor": cursor });
        }
        Err(too_long(format!("{} pages, so its cursor may never end", limits.pages)))
    }
}

fn read_entry<T: DeserializeOwned>(entry: &Value) -> Option<T> {
    kept("entry of a list", tolerantly(entry))
}
