//! Fills in a template, as RFC 6570 says, so that matching the URI gives the values back.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    UriTemplate,
    parse::{expression, variable},
    part::Variable,
};
use crate::base::ToolError;

const ALL_BUT_UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// For `{+name}` and `{#name}`. The RFC also lets `?`, `#`, `%` and others pass there, but a file
/// called `50%25 #1?` would then link to another.
const ALL_BUT_PATH: &AsciiSet = &ALL_BUT_UNRESERVED.remove(b'/').remove(b':').remove(b'@');

/// The URI that a [template](crate::ResourceTemplate) has for these variables, which are a struct
/// or a map. Each value is percent-encoded, but in `{+name}` it keeps its `/`, `:` and `@`.
///
/// ```
/// let variables = serde_json::json!({ "repo": "a/b", "path": "docs/50% #1.md" });
/// let uri = mcp_server::expand_uri("forge://{repo}/files/{+path}{?at}", variables)?;
/// assert_eq!(uri, "forge://a%2Fb/files/docs/50%25%20%231.md");
/// # Ok::<(), mcp_server::ToolError>(())
/// ```
///
/// # Errors
///
/// An internal error, if the template is malformed, lacks one of the variables, or needs one that
/// has no value.
pub fn expand_uri(template: &str, variables: impl Serialize) -> Result<String, ToolError> {
    let expanded = match serde_json::to_value(variables)? {
        Value::Object(values) => expand(template, &values),
        _ => Err("its variables must be a struct or a map".into()),
    };
    expanded.map_err(|why| ToolError::internal(format_args!("cannot expand `{template}`: {why}")))
}

fn expand(template: &str, values: &Map<String, Value>) -> Result<String, String> {
    let parsed = UriTemplate::parse(template)?;
    if let Some(name) = values.keys().find(|name| parsed.variables().all(|it| it != *name)) {
        return Err(format!("it has no variable `{name}`"));
    }
    let is_missing = |name: &&str| values.get(*name).is_none_or(|it| it.is_null() || it == "");
    if let Some(name) = parsed.variables().filter(is_missing).find(|it| !parsed.is_optional(it)) {
        return Err(format!("`{name}` needs a value"));
    }
    let mut uri = String::new();
    // The template is well formed, so literal text and expressions alternate.
    for (index, piece) in template.split(['{', '}']).enumerate() {
        if index % 2 == 0 {
            uri.extend(utf8_percent_encode(piece, &AsciiSet::EMPTY));
            continue;
        }
        let (operator, list) = expression(piece);
        let mut items = Vec::new();
        for variable in list.split(',').map(variable) {
            let variable = variable?;
            items.extend(items_of(
                operator,
                &variable,
                values.get(&variable.name).unwrap_or_default(),
            ));
        }
        let separator = match operator {
            "" | "+" | "#" => ",",
            "?" => "&",
            _ => operator,
        };
        if !items.is_empty() {
            uri.extend([operator.trim_start_matches('+'), &items.join(separator)]);
        }
    }
    Ok(uri)
}

/// What one variable puts between its expression's separators.
fn items_of(operator: &str, variable: &Variable, value: &Value) -> Vec<String> {
    let set = if matches!(operator, "+" | "#") { ALL_BUT_PATH } else { ALL_BUT_UNRESERVED };
    let encode_text = |text: &str| utf8_percent_encode(text, set).to_string();
    let encode = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        encode_text(
            &text.chars().take(variable.max_length.unwrap_or(usize::MAX)).collect::<String>(),
        )
    };
    let pair = |name: &str, text: String| match operator {
        ";" if text.is_empty() => name.to_owned(),
        _ => format!("{name}={text}"),
    };
    let mut texts: Vec<String> = match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(encode).collect(),
        Value::Object(members) if variable.exploded => {
            return members.iter().map(|(key, it)| pair(&encode_text(key), encode(it))).collect();
        }
        Value::Object(members) => {
            members.iter().flat_map(|(key, it)| [encode_text(key), encode(it)]).collect()
        }
        scalar => vec![encode(scalar)],
    };
    if !variable.exploded && texts.len() > 1 {
        texts = vec![texts.join(",")];
    }
    match operator {
        ";" | "?" | "&" => texts.into_iter().map(|text| pair(&variable.name, text)).collect(),
        _ => texts,
    }
}
