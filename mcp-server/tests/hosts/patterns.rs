//! Patterns, which JavaScript clients compile in `u` mode. `cargo xtask patterns` compares many
//! more of them with Node itself.

use mcp_server::Portable;
use serde_json::{Value, json};

use crate::support::*;

fn with_pattern(pattern: &str) -> Value {
    json!({"type": "object", "properties": {"text": {"type": "string", "pattern": pattern}}})
}

async fn assert_matches(host: &Host, pattern: &str, good: &str, bad: &str) {
    assert!(host.call(&json!({"text": good})).await.is_ok(), "{pattern} refuses {good:?}");
    assert!(host.call(&json!({"text": bad})).await.is_err(), "{pattern} takes {bad:?}");
}

#[tokio::test]
async fn an_imported_pattern_is_respelt_for_javascript() {
    for (written, sent, good, bad) in [
        (r"^a]$", r"^a\]$", "a]", "a"),
        (r"^https\:\/\/", r"^https:\/\/", "https://a", "http://a"),
        (r"^(?P<quote>.)a(?P=quote)$", r"^(?<quote>.)a(?:\1)$", "'a'", "'a!"),
        (r"^{id}\-\_$", r"^\{id\}-_$", "{id}-_", "id-_"),
        (r"^[\w-.][.-\d]$", r"^[\w\-.][.\-\d]$", "--", "-/"),
        (r"^[\]\s-x]$", r"^[\]\s\-x]$", "-", "w"),
        (r"\Aa{,2}b{1, 2}\z", r"^a{0,2}b{1,2}$", "bb", "aaab"),
        (r"^[^]]+$", r"^[^\]]+$", "ab", "a]"),
        (r"^[[:alpha:]_]+$", r"^[A-Za-z_]+$", "a_Z", "a1"),
        (r"^\pL\p{Greek}\x{e9}$", r"^\p{L}\p{Script=Greek}\u{e9}$", "aλé", "aaé"),
        (r"^\<a\>$", r"^<a>$", "<a>", "a"),
        // What JavaScript takes already stays as it is.
        (r"^[a-z\d-]\d-\w[\\w-z]é$", r"^[a-z\d-]\d-\w[\\w-z]é$", "-1-_xé", "-1-_-é"),
        (r"^[^]\u00e9\b", r"^[^]\u00e9\b", "\néa", "\né"),
    ] {
        let schema = Portable::new().input(with_pattern(written)).unwrap();
        assert_eq!(schema, with_pattern(sent));
        assert_eq!(Portable::new().output(with_pattern(written)).unwrap(), schema);
        assert_matches(&Host::of(echo_with(schema)), written, good, bad).await;
    }
}

#[test]
fn an_imported_pattern_with_no_spelling_in_javascript_is_not_sent() {
    for pattern in [
        "(?i)a",
        "a++",
        "(?>a)",
        "(",
        r"a\",
        r"\h",
        r"\p{Print}",
        "[z-a]",
        "[a-z&&[^b]]",
        "[a-z[0-9]]",
        "[[:^digit:]]",
        r"[\w--\d]",
        r"\1",
    ] {
        let schema = Portable::new().output(json!({"type": "string", "pattern": pattern}));
        assert_eq!(schema.unwrap(), json!({"type": "string"}), "{pattern}");
    }
}

#[test]
fn leaving_out_a_pattern_refuses_nothing_that_was_valid() {
    let lost = json!({"pattern": "(?i)^a"});
    let api = json!({"Lost": {"properties": {"next": {"$ref": "#/Lost"}}, "pattern": "(?i)^a"}});
    for (schema, valid) in [
        (json!({"not": lost}), json!("b")),
        (json!({"not": {"$ref": "#/Lost"}}), json!("b")),
        (json!({"oneOf": [lost, {"pattern": "^b"}]}), json!("b")),
        (json!({"if": lost, "then": false}), json!("b")),
        (
            json!({"allOf": [{"patternProperties": {"(?i)^a": {}}}, {}], "unevaluatedProperties": false}),
            json!({"A": 1}),
        ),
        (json!({"contains": lost, "maxContains": 1}), json!(["a", "b"])),
        (
            json!({"patternProperties": {"(?i)^a": {}}, "additionalProperties": false}),
            json!({"A": 1}),
        ),
        (
            json!({"patternProperties": {r"^a\:": {}}, "additionalProperties": false}),
            json!({"a:": 1}),
        ),
    ] {
        let input = Portable::new().document(&api).input(json!({"properties": {"it": schema}}));
        let input = input.unwrap();
        assert!(!input.to_string().contains("(?i)") && !input.to_string().contains(r"\\:"));
        assert!(validator(&input).is_valid(&json!({"it": valid})), "{input}");
    }
}

#[tokio::test]
async fn a_derived_pattern_is_enforced_even_if_it_cannot_be_sent() {
    types! {
        struct Codes {
            #[schemars(regex(pattern = r"\A\d+\:\z"))]
            respelt: Option<String>,
            #[schemars(regex(pattern = "(?i)^a$"))]
            withheld: Option<String>,
        }
    }
    let host = Host::of(echo::<Codes>());
    for listed in host.listed().await {
        for schema in [&listed["inputSchema"], &listed["outputSchema"]] {
            assert_eq!(schema["properties"]["respelt"]["pattern"], r"^\d+:$");
            assert_eq!(schema["properties"]["withheld"].get("pattern"), None);
        }
    }
    host.takes(&[(json!({"respelt": "1:", "withheld": "A"}), "/withheld", json!("A"))]).await;
    host.refuses(&[(json!({"respelt": "1"}), "respelt"), (json!({"withheld": "b"}), "(?i)^a$")])
        .await;
}

#[tokio::test]
async fn a_hand_written_pattern_is_sent_untouched_and_has_its_meaning_in_javascript() {
    for (pattern, good, bad) in [
        (r"^[^]$", "\n", "ab"),
        (r"^a[]|b", "b", "a"),
        (r"^\<a\>$", "<a>", "a"),
        (r"a\b", "aé", "ab"),
        (r"^\uD83D\uDE00$", "😀", "a"),
        (r"^[^\uD800-\uDFFF]$", "😀", "ab"),
        (r"^[\0-\uD800]$", "a", "😀"),
        // No meaning in JavaScript, so it has Rust's.
        ("(?i)^a$", "A", "b"),
    ] {
        let host = Host::of(echo_with(with_pattern(pattern)));
        assert_eq!(host.input().await, with_pattern(pattern));
        assert_matches(&host, pattern, good, bad).await;

        // Under `not`, only the full validator sees it.
        let negated = json!({"not": {"$ref": "#/parts/text"}});
        let parts = json!({"text": {"pattern": pattern}});
        let schema = json!({"type": "object", "properties": {"text": negated}, "parts": parts});
        assert_matches(&Host::of(echo_with(schema)), pattern, bad, good).await;

        let keyed = json!({"type": "object", "patternProperties": {pattern: false}});
        let host = Host::of(echo_with(keyed));
        assert!(host.call(&json!({good: 1})).await.is_err(), "{pattern}");
        assert!(host.call(&json!({bad: 1})).await.is_ok(), "{pattern}");
    }
}

#[tokio::test]
async fn a_word_boundary_is_found_in_a_long_text() {
    let (pattern, filler) = (r"\bfoo\b", "abcdé ".repeat(200_000));
    let host = Host::of(echo_with(with_pattern(pattern)));
    assert!(host.call(&json!({"text": filler + "éfoo"})).await.is_ok());
}
