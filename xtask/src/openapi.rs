//! Imports OpenAPI documents as a user of `Portable` would, and has the official clients list the
//! tools. The documents are the caller's, so CI does not run this.

use std::{
    env,
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use mcp_server::{Catalog, Portable, Server, Tool};
use serde_json::{Value, json};

use crate::{node, process, workspace};

const METHODS: [&str; 5] = ["get", "put", "post", "delete", "patch"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// OpenAPI 3 documents, in JSON
    #[arg(required = true)]
    documents: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct ServerOptions {
    document: PathBuf,
}

pub(crate) fn check(options: &Options) -> Result<()> {
    let mut script = node::Project::install()?.script("openapi/main.mjs");
    script.arg(env::current_exe()?);
    for document in &options.documents {
        let count = operations(&workspace::read_json(document)?).count();
        script.arg(path::absolute(document)?).arg(count.to_string());
    }
    process::run(&mut script, Duration::from_secs(1200))
}

/// Serves a tool for each operation on stdio. One that cannot be imported is reported and left out.
pub(crate) fn serve(options: &ServerOptions) -> Result<()> {
    let server =
        Server::builder("openapi", "1.0.0").catalog(&import(&options.document)?).build()?;
    Ok(tokio::runtime::Runtime::new()?.block_on(mcp_transport_stdio::serve(server))?)
}

fn import(path: &Path) -> Result<Catalog> {
    let (document, catalog) = (workspace::read_json(path)?, Catalog::new());
    for (name, item, operation) in operations(&document) {
        let added = tool(&document, &name, item, operation)
            .and_then(|tool| Ok(catalog.tools().insert(tool)?));
        if let Err(error) = added {
            eprintln!("left out `{name}`: {error}");
        }
    }
    Ok(catalog)
}

/// Each operation, after its name and its path's item.
fn operations(document: &Value) -> impl Iterator<Item = (String, &Value, &Value)> {
    let paths = document["paths"].as_object().into_iter().flatten();
    paths.flat_map(|(path, item)| {
        METHODS.iter().filter_map(move |method| {
            Some((Portable::name(&format!("{method} {path}")), item, item.get(method)?))
        })
    })
}

fn tool(document: &Value, name: &str, item: &Value, operation: &Value) -> Result<Tool> {
    let (mut properties, mut required) = (json!({}), Vec::new());
    let parameters = [item, operation].map(|holder| holder["parameters"].as_array());
    for parameter in parameters.into_iter().flatten().flatten() {
        let parameter = follow(document, parameter);
        let name = Portable::name(parameter["name"].as_str().unwrap_or_default());
        properties[&name] = parameter.get("schema").cloned().unwrap_or(json!({}));
        required.extend((parameter["required"] == true).then_some(name));
    }
    if let Some(body) = content_schema(follow(document, &operation["requestBody"])) {
        properties["body"] = body;
    }
    let portable = Portable::new().document(document);
    let input = portable.input(json!({ "properties": properties, "required": required }))?;
    let tool = Tool::with_schema(name, input, |_, _| async {});
    let output = ["200", "201", "202"]
        .iter()
        .find_map(|status| content_schema(follow(document, &operation["responses"][status])));
    Ok(match output {
        Some(output) => tool.output_schema(portable.output(output)?),
        None => tool,
    })
}

/// The schema of a request's or a response's body, in JSON if it has that form.
fn content_schema(body: &Value) -> Option<Value> {
    let content = body["content"].as_object()?;
    content.get("application/json").or(content.values().next())?.get("schema").cloned()
}

/// What a parameter, request or response refers to, or else itself.
fn follow<'a>(document: &'a Value, object: &'a Value) -> &'a Value {
    let pointer = object["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    pointer.and_then(|pointer| document.pointer(pointer)).unwrap_or(object)
}
