//! The methods and resources that serve a tree of skills.

use std::{collections::BTreeMap, future::ready, sync::Arc};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    EXTENSION,
    skill::{File, MANIFEST, Tree, last_part, under, uri},
};
use crate::{
    CacheHint, Ctx, Extension, Method, Resource, ToolError,
    protocol::{self, BlobResourceContents, ResourceContents, TextResourceContents},
};

#[derive(Deserialize)]
struct Page {
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct Target {
    uri: String,
    cursor: Option<String>,
}

pub(super) fn extension(tree: Tree, scopes: Vec<String>, cache: CacheHint) -> Extension {
    let tree = Arc::new(tree);
    Extension::new(EXTENSION)
        .setting("directoryRead", true)
        .method(method("skills/list", &tree, list).scopes(&scopes).cache(cache))
        .method(method("skills/get", &tree, get).scopes(&scopes).cache(cache))
        .method(method("resources/directory/read", &tree, read_directory).scopes(&scopes))
        .setup(move |builder| {
            let files = tree.nodes.iter().filter_map(|(path, file)| Some((path, file.as_ref()?)));
            files.fold(builder, |builder, (path, file)| {
                // Anyone can list a resource, so one that needs scopes says no more than its name.
                let description = description(&tree, path).filter(|_| scopes.is_empty());
                builder
                    .resource(resource(&tree, path, file, description).scopes(&scopes).cache(cache))
            })
        })
}

fn method<P: DeserializeOwned + 'static>(
    name: &str,
    tree: &Arc<Tree>,
    serve: fn(&Tree, &Ctx, P) -> Result<Value, ToolError>,
) -> Method {
    let tree = tree.clone();
    Method::new(name, move |ctx, params| ready(serve(&tree, &ctx, params)))
}

fn list(tree: &Tree, ctx: &Ctx, Page { cursor }: Page) -> Result<Value, ToolError> {
    refuse_cursor(cursor)?;
    let skills = tree.skills.keys().filter(|root| is_visible(tree, ctx, root));
    Ok(json!({ "skills": skills.map(|root| entry(tree, root)).collect::<Value>() }))
}

fn get(tree: &Tree, ctx: &Ctx, Target { uri, .. }: Target) -> Result<Value, ToolError> {
    let path = path(&uri);
    let root = path.strip_suffix(MANIFEST).and_then(|folder| folder.strip_suffix('/'));
    let root = root.filter(|root| tree.skills.contains_key(*root) && is_visible(tree, ctx, root));
    let root = root.ok_or_else(|| unknown("No skill has its SKILL.md at this URI", &uri))?;
    Ok(json!({ "skill": entry(tree, root) }))
}

fn read_directory(tree: &Tree, ctx: &Ctx, target: Target) -> Result<Value, ToolError> {
    refuse_cursor(target.cursor)?;
    let path = path(&target.uri);
    let folder = path.strip_suffix('/').unwrap_or(&path);
    let inside = format!("{folder}/");
    let is_related = |root: &&String| {
        let root = format!("{root}/");
        root.starts_with(&inside) || inside.starts_with(&root)
    };
    let (mut children, mut exists) = (BTreeMap::new(), false);
    for root in tree.skills.keys().filter(is_related).filter(|root| is_visible(tree, ctx, root)) {
        for (path, file) in under(&tree.nodes, root) {
            exists |= path == folder && file.is_none();
            let Some(rest) = path.strip_prefix(&inside) else { continue };
            let (child, file) = match rest.find('/') {
                Some(end) => (&path[..inside.len() + end], None),
                None => (path.as_str(), file.as_ref()),
            };
            children.entry(child).or_insert_with(|| match file {
                Some(file) => resource(tree, child, file, description(tree, child)).info().clone(),
                None => protocol::Resource::new(uri(child), last_part(child))
                    .mime_type("inode/directory"),
            });
        }
    }
    if !exists && children.is_empty() {
        return Err(unknown("No folder has this URI", &target.uri));
    }
    Ok(json!({ "resources": children.into_values().collect::<Vec<_>>() }))
}

/// A manifest must be complete, so a filter that hides one file hides the skill.
fn is_visible(tree: &Tree, ctx: &Ctx, root: &str) -> bool {
    under(&tree.nodes, root).all(|(path, file)| file.is_none() || ctx.sees_resource(&uri(path)))
}

fn entry(tree: &Tree, root: &str) -> Value {
    let files = under(&tree.nodes, root).filter_map(|(path, file)| {
        let File { bytes, digest, .. } = file.as_ref()?;
        Some(json!({ "uri": uri(path), "digest": digest, "size": bytes.len() }))
    });
    json!({
        "uri": uri(&format!("{root}/{MANIFEST}")),
        "frontmatter": tree.skills[root],
        "resources": files.collect::<Value>(),
    })
}

/// The front matter, if this is a skill's `SKILL.md`.
fn front_matter<'a>(tree: &'a Tree, path: &str) -> Option<&'a Value> {
    tree.skills.get(path.strip_suffix(MANIFEST)?.strip_suffix('/')?)
}

fn description<'a>(tree: &'a Tree, path: &str) -> Option<&'a str> {
    front_matter(tree, path)?["description"].as_str()
}

fn resource(tree: &Tree, path: &str, file: &File, description: Option<&str>) -> Resource {
    let name = front_matter(tree, path).and_then(|fields| fields["name"].as_str());
    let (uri, bytes, mime_type) = (uri(path), file.bytes.clone(), file.mime_type);
    let resource = Resource::new(uri.clone(), name.unwrap_or(last_part(path)), move |_| {
        ready::<ResourceContents>(match str::from_utf8(&bytes) {
            Ok(text) => TextResourceContents::new(&uri, text).mime_type(mime_type).into(),
            Err(_) => BlobResourceContents::from_bytes(&uri, &bytes).mime_type(mime_type).into(),
        })
    });
    let resource = resource.mime_type(mime_type).size(file.bytes.len() as u64);
    description.into_iter().fold(resource, Resource::description)
}

/// The path that a URI names. It is only ever a key of the tree, and is empty for another scheme.
fn path(uri: &str) -> String {
    percent_decode_str(uri.strip_prefix("skill://").unwrap_or_default()).decode_utf8_lossy().into()
}

/// Lists come whole, since some hosts never ask for a second page.
fn refuse_cursor(cursor: Option<String>) -> Result<(), ToolError> {
    if cursor.is_none_or(|cursor| cursor.is_empty()) {
        return Ok(());
    }
    Err(ToolError::invalid_params(
        "The cursor does not come from this list; start again without it",
    ))
}

fn unknown(message: &str, uri: &str) -> ToolError {
    ToolError::invalid_params(message).with_data(json!({ "uri": uri }))
}
