//! Examples and properties of parsing, matching and ranking.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Map, Value, json};

use super::{DecodedUri, UriTemplate};

fn parse(template: &str) -> UriTemplate {
    UriTemplate::parse(template).unwrap()
}

fn matches(template: &UriTemplate, uri: &str) -> Option<Map<String, Value>> {
    template.matches(&DecodedUri::new(uri)?)
}

/// The variables as an object, or null for no match.
fn matched(template: &str, uri: &str) -> Value {
    matches(&parse(template), uri).into()
}

#[track_caller]
fn check(template: &str, uri: &str, expected: Value) {
    assert_eq!(matched(template, uri), expected, "{uri} against {template}");
}

#[test]
fn values_are_decoded_once() {
    for (written, id) in [
        ("a%20b", "a b"),
        ("a%2520b", "a%20b"),
        ("..%2fsecret", "../secret"),
        ("%E6%97%A5", "日"),
        ("100%", "100%"),
        ("Doe, Zoë: z@home & c++", "Doe, Zoë: z@home & c++"),
    ] {
        check("notes://{id}", &format!("notes://{written}"), json!({"id": id}));
        check("notes://{+id}", &format!("notes://{written}"), json!({"id": id}));
    }
}

#[test]
fn a_plain_variable_is_one_nonempty_segment_of_utf8() {
    for written in ["", "a/b", "a/", "a?b", "a#b", "%FF", "%C3", "%C3-%A9"] {
        check("notes://{id}", &format!("notes://{written}"), Value::Null);
    }
    check("notes://{id}", "other://a", Value::Null);
}

#[test]
fn literals_match_in_any_encoding_that_keeps_their_meaning() {
    check("x://süß/{a}", "x://s%c3%bc%C3%9F/1", json!({"a": "1"}));
    check("x://my%20docs/{a}", "x://my docs/1", json!({"a": "1"}));
    check("x://docs/{a}", "x://docs%2F1", Value::Null);
    check("x://{a}0{b}", "x://a%20b", Value::Null);
    check("x://docs", "x://docs", json!({}));
    check("x://docs", "x://docs/", Value::Null);
}

#[test]
fn a_variable_leaves_room_for_what_follows() {
    check("{name}.md", "a.md.md", json!({"name": "a.md"}));
    check("{name}.md", ".md", Value::Null);
    check("{+path}/meta", "a/meta/b/meta", json!({"path": "a/meta/b"}));
    check("{a}-{b}", "x-y-z", json!({"a": "x-y", "b": "z"}));
    check("{a}-{b}", "x-y%2Dz", json!({"a": "x", "b": "y-z"}));
    check("{host}{+path}", "home/a/b", json!({"host": "home", "path": "/a/b"}));
    check("{name}{.ext}", "a.tar.gz", json!({"name": "a.tar", "ext": "gz"}));
    check("{name}{.ext}", "a", json!({"name": "a"}));
    check("{name}{.ext}{;v}", "a;v=1.5", json!({"name": "a", "v": "1.5"}));
    check("{+path}{.ext}{?v}", "a.b/c?v=1.5", json!({"path": "a.b/c", "v": "1.5"}));
    check("{+path}{?q}{#at}", "a/b?q=c?#d?", json!({"path": "a/b", "q": "c?", "at": "d?"}));
    check("{+url}", "a/b?c#d", json!({"url": "a/b?c#d"}));
}

#[test]
fn positional_variables_fill_from_the_left() {
    check("{a,b}", "1", json!({"a": "1"}));
    check("{a,b}", "1,2,3", json!({"a": "1", "b": "2,3"}));
    check("x{/a,b}", "x", json!({}));
    check("x{/a,b}", "x/1", json!({"a": "1"}));
    check("x{/a,b}", "x/1/2/3", Value::Null);
    check("x{#a,b}", "x,2", Value::Null);
}

#[test]
fn parameters_come_in_any_order_or_not_at_all() {
    for (template, lead, separator) in [
        ("x{?q,limit}", "x?", "&"),
        ("x{?q}{&limit}", "x?", "&"),
        ("x{?q}{&limit}", "x&", "&"),
        ("x{&q,limit}", "x&", "&"),
        ("x{;q,limit}", "x;", ";"),
        ("x{;q}{;limit}", "x;", ";"),
    ] {
        let uri = |items: &[&str]| format!("{lead}{}", items.join(separator));
        check(template, "x", json!({}));
        check(template, &uri(&[]), json!({}));
        check(template, &uri(&["limit=5", "q=a=b"]), json!({"q": "a=b", "limit": "5"}));
        check(template, &uri(&["qq=1", "limit=5", "z"]), json!({"limit": "5"}));
        check(template, &uri(&["q=1", "q=%26%3B"]), json!({"q": "&;"}));
        check(template, &uri(&["q"]), json!({"q": ""}));
    }
    check("x?q={q}{&n}", "x?q=a&z=1&n=2", json!({"q": "a", "n": "2"}));
    check("x?q={q}", "x?q=a&z=1", Value::Null);
    check("{team}?v=1{&n}", "R&D?v=1", json!({"team": "R&D"}));
}

#[test]
fn exploded_variables_are_lists_or_maps() {
    check("{/steps*}", "/a", json!({"steps": ["a"]}));
    check("{/steps*}/end", "/a%2Fb/c=d/end", json!({"steps": ["a/b", "c=d"]}));
    check("{where*}", "a=1,b=%2C", json!({"where": {"a": "1", "b": ","}}));
    check("{?tag*,n}", "?tag=a&n=1&z=0&tag=b", json!({"tag": ["a", "b"], "n": "1"}));
    check("{?where*,n}", "?a=1&n=2", json!({"where": {"a": "1"}, "n": "2"}));
    check("{?where*,n}", "?n=2", json!({"n": "2"}));
}

#[test]
fn lengths_and_repeats_are_enforced() {
    check("{year:4}{month:2}", "202607", json!({"year": "2026", "month": "07"}));
    check("{a:2}", "%C3%A9é", json!({"a": "éé"}));
    check("{a:2}", "abc", Value::Null);
    check("{?a:2}", "?a=abc", Value::Null);
    check("{hash:2}/{hash}", "ab/abcd", json!({"hash": "abcd"}));
    check("{hash:2}/{hash}", "zz/abcd", Value::Null);
    check("{a}/{a}", "1/12", Value::Null);
}

#[test]
fn variables_are_listed_once_and_known_to_be_optional() {
    let template = parse("x://{a,b}/{+c}{/d}{.e}{?f,a}{#g}");
    assert!(template.variables().eq(["a", "b", "c", "d", "e", "f", "g"]));
    assert!(template.variables().filter(|name| !template.is_optional(name)).eq(["a", "c"]));
}

#[test]
fn the_narrower_template_ranks_higher() {
    for (uri, narrow, wide) in [
        ("docs://a/raw", "docs://{name}/raw", "docs://{+path}"),
        ("docs://a/raw", "docs://{name}/raw", "docs://{name}/{view}"),
        ("docs://a", "docs://{name}", "docs://{+path}"),
        ("docs://a", "docs://{name}", "docs://{name}{?q}"),
        ("docs://a", "docs://{name:2}", "docs://{name}"),
        ("docs://a.md", "docs://{name}.md", "docs://{name}"),
        ("docs://a/b", "docs://a{/one,two}", "docs://a{/all*}"),
        ("docs://a/b?q=1", "docs://{+path}{?q}", "docs://{+path}"),
    ] {
        let (narrow, wide) = (parse(narrow), parse(wide));
        assert!(matches(&narrow, uri).is_some() && matches(&wide, uri).is_some(), "{uri}");
        assert!(narrow.specificity() > wide.specificity(), "{narrow:?} against {wide:?}");
    }
}

#[test]
fn errors_say_what_and_where() {
    for (template, expected) in [
        ("é://{id", "at character 5: `{` is never closed"),
        ("{a}/b}", "at character 6: `}` closes nothing"),
        ("a b", "at character 2: ' ' must be percent-encoded"),
        ("5%", "at character 2: `%` needs two hexadecimal digits"),
        ("%FF", "at character 1: the escapes in `%FF` are not UTF-8"),
        ("x{}", "at character 2: in `{}`, \"\" is not a variable name"),
        ("{?a,user-id}", "at character 1: in `{?a,user-id}`, \"user-id\" is not a variable name"),
        ("{a:+1}", "at character 1: in `{a:+1}`, `:` takes a length from 1 to 9999"),
    ] {
        let error = UriTemplate::parse(template).unwrap_err();
        assert!(error.starts_with(expected), "{template}: {error}");
    }
}

/// A matcher that backtracks would not finish this.
#[test]
fn a_long_ambiguous_uri_is_decided() {
    let template = "{+a}-{+b}-{+c}-{+d}-{+e:9999}!";
    let uri = "-".repeat(100_000);
    assert_eq!(matched(template, &uri), Value::Null);
    assert_eq!(matched(template, &format!("{uri}!"))["e"], "-");
}

fn encode(value: &str) -> String {
    utf8_percent_encode(value, NON_ALPHANUMERIC).to_string()
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(6570),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn encoded_values_come_back(
        name in ".{1,8}",
        steps in prop::collection::vec(".{0,8}", 1..4),
        q in ".{0,8}",
        at in ".{0,8}",
    ) {
        let path = steps.iter().map(|step| encode(step)).collect::<Vec<_>>().join("/");
        let uri = format!("x://{}/{path}?q={}#{}", encode(&name), encode(&q), encode(&at));
        let expected = json!({"name": name, "steps": steps, "q": q, "at": at});
        prop_assert_eq!(matched("x://{name}{/steps*}{?n,q}{#at}", &uri), expected);
    }

    #[test]
    fn the_values_of_a_match_rebuild_the_uri(uri in "[ab/-]{0,6}-[ab/-]{0,3}/[ab-]{0,3}") {
        let possible = uri.rsplit_once('/').is_some_and(|(head, last)| {
            !last.is_empty() && head.match_indices('-').any(|(at, _)| at > 0 && at + 1 < head.len())
        });
        let rebuilt = matches(&parse("{+a}-{+b}/{c}"), &uri).map(|values| {
            let [a, b, c] = ["a", "b", "c"].map(|name| values[name].as_str().unwrap());
            format!("{a}-{b}/{c}")
        });
        prop_assert_eq!(rebuilt, possible.then_some(uri));
    }

    #[test]
    fn any_match_has_the_required_variables_and_no_others(
        template in r"([a/?.]|\{[+#./;?&]?[abc](\*|:2)?(,[abc]\*?)?\}){0,4}",
        uris in prop::collection::vec("([abé/?#&;=,.%]|%2F){0,6}", 32),
    ) {
        let template = parse(&template);
        for values in uris.iter().filter_map(|uri| matches(&template, uri)) {
            prop_assert!(values.keys().all(|key| template.variables().any(|name| name == key)));
            for name in template.variables() {
                prop_assert!(values.contains_key(name) || template.is_optional(name));
            }
        }
    }

    #[test]
    fn any_text_parses_or_gets_a_located_error(template in "[{}aé1%:*,.?/ ]{0,10}") {
        match UriTemplate::parse(&template) {
            Ok(parsed) => prop_assert!(parsed.variables().all(|name| template.contains(name))),
            Err(error) => prop_assert!(error.starts_with("at character ")),
        }
    }
}
