//! The HTTP headers that repeat parts of a request, so that a proxy can route it without reading
//! its body. Names are in lower case.
//!
//! ```
//! use mcp_protocol::header;
//!
//! assert_eq!(header::encode("Zürich"), "=?base64?WsO8cmljaA==?=");
//! assert_eq!(header::decode("=?base64?WsO8cmljaA==?=").unwrap(), "Zürich");
//! ```

use std::{borrow::Cow, collections::HashSet, error::Error, fmt, ops::ControlFlow};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::schema;

/// Names the request's revision.
pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";
/// Repeats the method.
pub const METHOD: &str = "mcp-method";
/// Repeats the name of the tool or prompt, the resource's URI, or the task's id.
pub const NAME: &str = "mcp-name";

const PREFIX: &str = "=?base64?";
const SUFFIX: &str = "?=";

/// The header that repeats an argument marked `"x-mcp-header": name`.
pub fn param(name: &str) -> String {
    format!("mcp-param-{}", name.to_ascii_lowercase())
}

/// Writes text as the value of [`NAME`] or of a [`param`] header. Text that a header would not
/// carry unchanged is wrapped in Base64.
pub fn encode(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && text.trim_ascii() == text
        && unwrap(text).is_none();
    if is_plain { text.into() } else { format!("{PREFIX}{}{SUFFIX}", STANDARD.encode(text)).into() }
}

/// The reverse of [`encode`]. `None` if a wrapped value is not UTF-8 in Base64.
pub fn decode(value: &str) -> Option<Cow<'_, str>> {
    match unwrap(value) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(value.into()),
    }
}

fn unwrap(value: &str) -> Option<&str> {
    value.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)
}

/// A tool's parameter that is marked `x-mcp-header`, whose value an HTTP client repeats in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marked {
    /// The header's name after `Mcp-Param-`, as the schema spells it.
    pub name: String,
    /// The property names that lead from the arguments to the value.
    pub path: Vec<String>,
}

/// The rule that an `x-mcp-header` breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MarkError(&'static str);

impl fmt::Display for MarkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Error for MarkError {}

/// Finds each `x-mcp-header` in an input schema. `visit` gets the JSON Pointer of the schema that
/// has it, and the parameter or else the rule that the mark breaks. A client must drop a tool with
/// such a mark.
pub fn visit_marks<B>(
    input_schema: &Value,
    mut visit: impl FnMut(&str, Result<Marked, MarkError>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let (mut pointer, mut names) = (String::new(), HashSet::new());
    // Each entry has the length of its parent's pointer, so that no pointer is copied.
    let mut unvisited = vec![(0, String::new(), input_schema)];
    while let Some((parent_length, step, schema)) = unvisited.pop() {
        pointer.truncate(parent_length);
        pointer.push_str(&step);
        if schema.get("x-mcp-header").is_some() {
            visit(&pointer, read_mark(&pointer, schema, &mut names).map_err(MarkError))?;
        }
        let children = schema::children(schema).into_iter().rev();
        unvisited.extend(children.map(|(step, child)| (pointer.len(), step, child)));
    }
    ControlFlow::Continue(())
}

fn read_mark(
    pointer: &str,
    property: &Value,
    earlier_names: &mut HashSet<String>,
) -> Result<Marked, &'static str> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    let name = (property["x-mcp-header"].as_str())
        .filter(|name| !name.is_empty() && name.chars().all(is_token))
        .ok_or("expected a header name, such as \"Region\": letters, digits and `-`, no spaces")?;
    if !matches!(property["type"].as_str(), Some("string" | "integer" | "boolean")) {
        return Err("a header parameter's `type` must be \"string\", \"integer\" or \"boolean\"");
    }
    let steps: Vec<_> = pointer.split('/').skip(1).collect();
    let path = steps.chunks(2).map(|pair| match pair {
        ["properties", name] => Ok(name.replace("~1", "/").replace("~0", "~")),
        _ => Err("a header parameter must be reached through `properties` alone; move it out of \
                  the list, map, alternative or definition"),
    });
    let path = path.collect::<Result<_, _>>()?;
    if !earlier_names.insert(name.to_ascii_lowercase()) {
        return Err("another parameter has this header name, ignoring case; rename one");
    }
    Ok(Marked { name: name.to_owned(), path })
}
