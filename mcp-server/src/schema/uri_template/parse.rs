//! Turns the text of a template into literals and slots.

use super::{
    part::{TemplatePart, Variable, VariableSlot},
    token::{self, Token},
};

pub(super) fn parts(template: &str) -> Result<Vec<TemplatePart>, String> {
    let mut parts = Vec::new();
    let mut rest = template;
    let mut in_query = false;
    while !rest.is_empty() {
        let at = |offset: usize, problem: String| {
            let before = &template[..template.len() - rest.len() + offset];
            format!("at character {}: {problem}", before.chars().count() + 1)
        };
        if let Some(opened) = rest.strip_prefix('{') {
            let (body, after) =
                opened.split_once('}').ok_or_else(|| at(0, "`{` is never closed".into()))?;
            push_expression(&mut parts, body, in_query)
                .map_err(|problem| at(0, format!("in `{{{body}}}`, {problem}")))?;
            rest = after;
        } else {
            let (text, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            parts.push(literal(text).map_err(|(offset, problem)| at(offset, problem))?);
            in_query |= text.contains('?');
            rest = after;
        }
    }
    stop_before_later_sections(&mut parts);
    Ok(parts)
}

/// Parses literal text. An error comes with its byte offset in `text`.
fn literal(text: &str) -> Result<TemplatePart, (usize, String)> {
    for (offset, character) in text.char_indices() {
        let problem = match character {
            '}' => "`}` closes nothing".into(),
            '%' if !starts_with_escape(&text[offset..]) => {
                "`%` needs two hexadecimal digits; write a percent sign as `%25`".into()
            }
            _ if character.is_control() || " \"<>\\^`|".contains(character) => {
                format!("{character:?} must be percent-encoded")
            }
            _ => continue,
        };
        return Err((offset, problem));
    }
    let tokens = token::decode(text);
    tokens
        .map(TemplatePart::Literal)
        .ok_or_else(|| (0, format!("the escapes in `{text}` are not UTF-8")))
}

/// Divides what stands between braces into its operator and its list of variables.
pub(super) fn expression(body: &str) -> (&str, &str) {
    body.split_at(usize::from(body.starts_with(['+', '#', '.', '/', ';', '?', '&'])))
}

fn push_expression(
    parts: &mut Vec<TemplatePart>,
    body: &str,
    in_query: bool,
) -> Result<(), String> {
    let (operator, list) = expression(body);
    let variables = list.split(',').map(variable).collect::<Result<Vec<_>, _>>()?;
    let (separator, stops) = match operator {
        "+" | "#" => (',', ""),
        "?" | "&" => ('&', "#"),
        "/" => ('/', "?#"),
        "." => ('.', "/?#"),
        ";" => (';', "/?#"),
        _ if in_query => (',', "/?#&"),
        _ => (',', "/?#"),
    };
    let named = matches!(operator, ";" | "?" | "&");
    let leads = operator.replace('+', "");
    let mut slot =
        VariableSlot { variables, named, leads, separator, stops: stops.into(), dependents: 0 };
    match parts.last_mut() {
        // `{?a}{&b}` is one run of parameters, so that `b` may come first.
        Some(TemplatePart::Slot(run)) if named && run.separator == separator => {
            run.leads += &slot.leads;
            run.variables.append(&mut slot.variables);
        }
        _ if named => parts.push(TemplatePart::Slot(slot)),
        _ => push_each_variable(parts, slot),
    }
    Ok(())
}

/// Gives each variable of a positional expression a slot of its own.
fn push_each_variable(parts: &mut Vec<TemplatePart>, mut expression: VariableSlot) {
    let variables = std::mem::take(&mut expression.variables);
    for (dependents, variable) in (0..variables.len()).rev().zip(variables) {
        let mut slot = VariableSlot { dependents, ..expression.clone() };
        // The last value may hold the separator, as in `Doe,Jane` or `tar.gz`, unless it is `/`.
        if !variable.exploded && (dependents > 0 || slot.separator == '/') {
            slot.stops.push(slot.separator);
        }
        slot.variables.push(variable);
        parts.push(TemplatePart::Slot(slot));
        expression.leads = expression.separator.into();
    }
}

/// Makes each slot stop at the delimiters that begin later parameters, a query or a fragment. In
/// `{+path}{?q}`, `path` would otherwise take the query too.
fn stop_before_later_sections(parts: &mut [TemplatePart]) {
    let mut later = std::collections::BTreeSet::new();
    for part in parts.iter_mut().rev() {
        match part {
            TemplatePart::Literal(tokens) => {
                later.retain(|mark| "?#".contains(*mark));
                later.extend("?#".chars().filter(|mark| tokens.contains(&Token::Mark(*mark))));
            }
            TemplatePart::Slot(slot) => {
                slot.stops.extend(&later);
                later.extend(slot.leads.chars().filter(|mark| ";&?#".contains(*mark)));
            }
        }
        if later.contains(&'?') {
            later.insert('#');
        }
    }
}

pub(super) fn variable(text: &str) -> Result<Variable, String> {
    let (name, exploded, max_length) = match text.split_once(':') {
        Some((name, digits)) => (name, false, Some(max_length(digits)?)),
        None => (text.strip_suffix('*').unwrap_or(text), text.ends_with('*'), None),
    };
    let allowed = |(offset, character): (usize, char)| {
        character.is_ascii_alphanumeric()
            || "_.".contains(character)
            || starts_with_escape(&name[offset..])
    };
    if name.split('.').any(str::is_empty) || !name.char_indices().all(allowed) {
        return Err(format!(
            "{name:?} is not a variable name; use ASCII letters, digits, `_` and inner dots"
        ));
    }
    Ok(Variable { name: name.into(), exploded, max_length })
}

fn max_length(digits: &str) -> Result<usize, String> {
    match digits.parse() {
        Ok(length @ 1..=9999) if !digits.starts_with(['0', '+']) => Ok(length),
        _ => Err(format!("`:` takes a length from 1 to 9999, not {digits:?}")),
    }
}

fn starts_with_escape(text: &str) -> bool {
    let digits = text.strip_prefix('%').and_then(|rest| rest.get(..2));
    digits.is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
