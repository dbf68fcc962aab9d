//! The methods of the Skills extension, for a set of upstreams. Skills' files are resources, and pass
//! as any others do.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use mcp_client::Error;
use mcp_server::{CacheHint, Ctx, Extension, Method, ToolError};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{Upstreams, call, instance::Instance, unlisted::first_success};

const EXTENSION: &str = "io.modelcontextprotocol/skills";
const LIST: &str = "skills/list";
const NOT_CACHED: CacheHint = CacheHint::private(Duration::ZERO);
/// How long one upstream can keep the skills of the others waiting.
const LIST_TIME: Duration = Duration::from_secs(5);

pub(crate) fn extension(upstreams: &Upstreams) -> Extension {
    let of_owner = |method: &'static str| {
        let upstreams = upstreams.clone();
        Method::new(method, move |ctx, params| ask_owner(upstreams.clone(), ctx, method, params))
    };
    let upstreams = upstreams.clone();
    let list = Method::new(LIST, move |ctx, params| list(upstreams.clone(), ctx, params));
    Extension::new(EXTENSION)
        .setting("directoryRead", true)
        .method(list.cache(NOT_CACHED))
        .method(of_owner("skills/get").cache(NOT_CACHED))
        .method(of_owner("resources/directory/read"))
}

async fn with_skills(upstreams: &Upstreams, ctx: &Ctx) -> Vec<Arc<Instance>> {
    let mut instances = upstreams.open_to(ctx).await;
    instances.retain(|it| {
        let extensions = it.lists.server().and_then(|server| server.capabilities.extensions);
        extensions.is_some_and(|all| all.contains_key(EXTENSION))
    });
    instances
}

/// The list comes whole. Of two skills with one URI it has the first, as that one's files are served.
async fn list(upstreams: Upstreams, ctx: Ctx, params: Value) -> Result<Value, ToolError> {
    if params["cursor"].as_str().is_some_and(|cursor| !cursor.is_empty()) {
        let advice = "The cursor does not come from this list; start again without it";
        return Err(ToolError::invalid_params(advice));
    }
    let instances = with_skills(&upstreams, &ctx).await;
    let lists = join_all(instances.iter().map(|it| timeout(LIST_TIME, list_of(it, &ctx)))).await;
    let (mut skills, mut uris) = (Vec::new(), HashSet::new());
    for (instance, list) in instances.iter().zip(lists) {
        let cause = match list {
            Ok(Ok(list)) => {
                let mut is_new = |uri: &str| uris.insert(uri.to_owned());
                skills.extend(
                    list.into_iter().filter(|it| it["uri"].as_str().is_some_and(&mut is_new)),
                );
                continue;
            }
            Ok(Err(error)) => error.message().to_owned(),
            Err(_) => format!("they took longer than {LIST_TIME:?}"),
        };
        tracing::warn!(
            upstream = instance.upstream.name,
            cause,
            "an upstream's skills are left out"
        );
    }
    Ok(json!({ "skills": skills }))
}

async fn list_of(instance: &Arc<Instance>, ctx: &Ctx) -> Result<Vec<Value>, Error> {
    let connection = instance.connection(ctx).await?;
    connection.is_older().await?;
    connection.client.list_usable(LIST, "skills").await
}

/// Serves a method that is about one URI.
async fn ask_owner(
    upstreams: Upstreams,
    ctx: Ctx,
    method: &str,
    params: Value,
) -> Result<Value, ToolError> {
    let (instances, uri) =
        (with_skills(&upstreams, &ctx).await, params["uri"].as_str().unwrap_or_default());
    let asking = first_success(
        &instances,
        |it| it.lists.cover(uri),
        |it| call::ask_once(it, &ctx, method, params.clone()),
    );
    asking.await.unwrap_or_else(|| Err(ToolError::invalid_params("No skill has this URI")))
}
