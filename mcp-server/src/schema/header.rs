//! Parameters that clients mirror into HTTP headers.

use mcp_protocol::frame;
use serde_json::{Value, json};

use super::{error::SchemaFault, tree::descendants};

/// A tool parameter marked `x-mcp-header`, whose value HTTP clients repeat in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HeaderParam {
    name: String,
    path: Vec<String>,
}

impl HeaderParam {
    /// The header's name after `Mcp-Param-`, as the schema spells it.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The property names that lead from the arguments to the value.
    pub(super) fn path(&self) -> &[String] {
        &self.path
    }

    /// The parameter's value in the JSON text of a call's arguments, or `null` if it is absent.
    pub(crate) fn find(&self, arguments: &str) -> Value {
        find(arguments, &self.path).unwrap_or_default()
    }

    /// Whether arguments that have been mended have the parameter.
    pub(super) fn is_in(&self, arguments: &Value) -> bool {
        !self.path.iter().fold(arguments, |value, key| &value[key]).is_null()
    }
}

/// The value at `path`, with an array or object left empty. It also looks inside an object that was
/// sent as a JSON string, because mending will decode that string for the handler.
fn find(json: &str, path: &[String]) -> Option<Value> {
    let json = json.trim_ascii();
    match (json.as_bytes().first()?, path) {
        (b'[', []) => Some(json!([])),
        (b'{', []) => Some(json!({})),
        (_, []) => serde_json::from_str(json).ok(),
        (b'"', _) => {
            // Mending reads no string out of a string.
            let inner = frame::string(json)?;
            find(Some(inner.trim_ascii()).filter(|inner| inner.starts_with('{'))?, path)
        }
        (_, [key, rest @ ..]) => {
            let mut last = None;
            frame::members(json, |name, value| last = (name == key).then_some(value).or(last));
            find(last?, rest)
        }
    }
}

/// Finds the marked parameters. Clients drop a tool that misuses the mark, so that is a fault.
pub(super) fn collect(schema: &Value, faults: &mut Vec<SchemaFault>) -> Vec<HeaderParam> {
    let mut params = Vec::new();
    for (at, property) in descendants(schema) {
        if property.get("x-mcp-header").is_some() {
            match read(&at, property, &params) {
                Ok(param) => params.push(param),
                Err(problem) => {
                    faults.push(SchemaFault::invalid(&format!("{at}/x-mcp-header"), problem))
                }
            }
        }
    }
    params
}

fn read(at: &str, property: &Value, earlier: &[HeaderParam]) -> Result<HeaderParam, &'static str> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let name = (property["x-mcp-header"].as_str())
        .filter(|name| !name.is_empty() && name.chars().all(is_token))
        .ok_or("expected a header name, such as \"Region\": letters, digits and `-`, no spaces")?;
    if earlier.iter().any(|param| param.name.eq_ignore_ascii_case(name)) {
        return Err("another parameter has this header name, ignoring case; rename one");
    }
    if !matches!(property["type"].as_str(), Some("string" | "integer" | "boolean")) {
        return Err("a header parameter's `type` must be \"string\", \"integer\" or \"boolean\"");
    }
    let steps: Vec<_> = at.split('/').skip(1).collect();
    let names = steps.chunks(2).map(|pair| match pair {
        ["properties", name] => Ok(name.replace("~1", "/").replace("~0", "~")),
        _ => Err("a header parameter must be reached through `properties` alone; move it out of \
                  the list, map, alternative or definition"),
    });
    Ok(HeaderParam { name: name.to_owned(), path: names.collect::<Result<_, _>>()? })
}
