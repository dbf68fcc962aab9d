//! Reads the values of variables out of the slots that a URI fills.

use serde_json::{Map, Value};

use super::{
    part::{Variable, VariableSlot},
    token::{self, Token, text},
};

/// The value of each variable. `None` if a value is too long, or two uses of one variable disagree.
pub(super) fn read(filled: &[(&VariableSlot, &[Token])]) -> Option<Map<String, Value>> {
    let mut uses = Vec::new();
    for (slot, tokens) in filled {
        let items = tokens.split(|token| *token == Token::Mark(slot.separator));
        match slot.variables.as_slice() {
            [variable] if !slot.named => {
                let value = if variable.exploded { exploded(items) } else { text(tokens).into() };
                uses.push((variable, value));
            }
            variables => uses.extend(parameters(variables, items)),
        }
    }
    // A variable can occur twice, as in `{hash:2}/{hash}`. Its longest use is the value, and each
    // other use must be the same or the prefix that it asks for.
    let length = |value: &Value| value.as_str().map(str::len);
    let mut values = Map::new();
    for (variable, value) in &uses {
        if values.get(&variable.name).is_none_or(|known| length(known) < length(value)) {
            values.insert(variable.name.clone(), value.clone());
        }
    }
    let agree = uses.iter().all(|(variable, used)| {
        match (&values[&variable.name], used, variable.max_length) {
            (Value::String(whole), Value::String(used), Some(length)) => {
                whole.chars().take(length).eq(used.chars())
            }
            (whole, used, _) => whole == used,
        }
    });
    agree.then_some(values)
}

fn exploded<'a>(items: impl Iterator<Item = &'a [Token]> + Clone) -> Value {
    let pairs: Option<Value> = items.clone().map(pair).collect();
    pairs.unwrap_or_else(|| items.map(text).collect())
}

fn parameters<'a, 'b>(
    variables: &'a [Variable],
    items: impl Iterator<Item = &'b [Token]>,
) -> Vec<(&'a Variable, Value)> {
    let keys: Vec<_> = variables
        .iter()
        .map(|variable| token::decode(&variable.name).map(|name| text(&name)))
        .collect();
    let mut lists = vec![Vec::new(); variables.len()];
    let mut unknown = Map::new();
    for item in items.filter(|item| !item.is_empty()) {
        let (key, value) = pair(item).unwrap_or_else(|| (text(item), String::new()));
        if let Some(index) = keys.iter().position(|known| known.as_ref() == Some(&key)) {
            lists[index].push(Value::String(value));
        } else {
            unknown.insert(key, value.into());
        }
    }
    // An exploded map expands to its own keys, so it shows as parameters that no variable names.
    let mut unknown = (!unknown.is_empty()).then_some(Value::Object(unknown));
    let values = variables.iter().zip(lists).filter_map(|(variable, mut list)| {
        let value = match variable.exploded {
            false => list.pop()?,
            true if list.is_empty() => unknown.take()?,
            true => Value::Array(list),
        };
        Some((variable, value))
    });
    values.collect()
}

fn pair(item: &[Token]) -> Option<(String, String)> {
    let equals = item.iter().position(|token| *token == Token::Mark('='))?;
    Some((text(&item[..equals]), text(&item[equals + 1..])))
}
