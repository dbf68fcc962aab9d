//! Generates JSON as text, since a `Value` hides escapes, white space and the order of members.

use proptest::{collection::vec, option, prelude::*, sample::select};

pub(crate) fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", "", " ", "\t", "\r\n  "][..])
}

/// `text` as a JSON string, in which some characters may be written as `\u` escapes.
fn quoted(text: &str) -> impl Strategy<Value = String> + use<> {
    let text = text.to_owned();
    prop_oneof![Just(0), any::<u32>()].prop_map(move |escaped_bits| {
        let mut json = String::from('"');
        for (index, character) in text.chars().enumerate() {
            if escaped_bits >> (index % 32) & 1 == 1 || character.is_control() {
                let mut units = [0; 2];
                let units = character.encode_utf16(&mut units).iter();
                json.extend(units.map(|unit| format!(r"\u{unit:04x}")));
            } else {
                json.extend(matches!(character, '"' | '\\').then_some('\\'));
                json.push(character);
            }
        }
        json + "\""
    })
}

/// Strings that look like JSON's own syntax, or like the members of a message.
fn string() -> impl Strategy<Value = String> {
    let texts = ["", "a", "id", "params", "method", "é😀", "}]", "{[", "\\", "\"id\":1}", "a\nb"];
    select(texts.to_vec()).prop_flat_map(quoted)
}

fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(texts).prop_map(String::from)
}

fn padded(inner: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (space(), inner, space()).prop_map(|(before, json, after)| format!("{before}{json}{after}"))
}

fn member(
    key: impl Strategy<Value = String> + 'static,
    value: impl Strategy<Value = String> + 'static,
) -> BoxedStrategy<String> {
    (padded(key), padded(value)).prop_map(|(key, value)| format!("{key}:{value}")).boxed()
}

fn object(value: impl Strategy<Value = String> + 'static) -> impl Strategy<Value = String> {
    (vec(member(string(), value), 0..4), space())
        .prop_map(|(members, space)| format!("{{{}{space}}}", members.join(",")))
}

pub(crate) fn value() -> BoxedStrategy<String> {
    let leaf = prop_oneof![one_of(&["null", "true", "0", "-12", "2.5", "1e3"]), string()];
    leaf.prop_recursive(3, 10, 3, |inner| {
        prop_oneof![
            vec(padded(inner.clone()), 0..3).prop_map(|items| format!("[{}]", items.join(","))),
            object(inner),
        ]
    })
    .boxed()
}

/// An object with some of a message's members, in any order. Most are valid messages.
pub(crate) fn message() -> impl Strategy<Value = String> {
    let integer = any::<i64>().prop_map(|id| id.to_string());
    let version = prop_oneof![8 => quoted("2.0"), 1 => one_of(&["2.0", "\"1.0\"", "null"])];
    let id = prop_oneof![4 => integer, 4 => string(), 1 => one_of(&["null", "1.5", "[1]"])];
    let method = prop_oneof![8 => quoted("tools/call"), 1 => value()];
    let members = vec![
        option::weighted(0.9, member(quoted("jsonrpc"), version)),
        option::weighted(0.7, member(quoted("id"), id)),
        option::weighted(0.7, member(quoted("method"), method)),
        option::weighted(0.7, member(quoted("params"), prop_oneof![object(value()), value()])),
        option::weighted(0.4, member(quoted("result"), value())),
        option::weighted(0.3, member(quoted("error"), value())),
        option::weighted(0.3, member(quoted("other"), value())),
    ];
    members.prop_shuffle().prop_map(|members| {
        format!("{{{}}}", members.into_iter().flatten().collect::<Vec<_>>().join(","))
    })
}
