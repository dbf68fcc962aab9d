//! What becomes of the arguments that models send.

use super::*;

#[test]
fn values_with_one_meaning_are_mended_at_any_depth() {
    for (sent, meant) in [
        (json!({"count": "25", "force": "false"}), json!({"count": 25})),
        (json!({"count": 25.0}), json!({"count": 25})),
        (json!({"limit": "5.0"}), json!({"limit": 5})),
        (json!({"tags": r#"["a", "1"]"#}), json!({"tags": ["a", "1"]})),
        (json!(r#"{"tree": "{\"size\": \"1\"}"}"#), json!({"tree": {"size": 1}})),
        (
            json!({"pair": ["1", "2"], "gaps": ["null", "3"]}),
            json!({"pair": [1, "2"], "gaps": [null, 3]}),
        ),
        (json!({"places": {"7": {"x": "-1", "y": "null"}}}), json!({"places": {"7": {"x": -1}}})),
        (json!({"shape": {"kind": "Dot", "x": "1"}}), json!({"shape": {"kind": "Dot", "x": 1}})),
        (json!({"command": {"Wait": "3"}, "key": "4"}), json!({"command": {"Wait": 3}, "key": 4})),
        (
            json!({"layer": {"depth": "1", "kind": "Forest", "size": 2,
                "children": [{"size": "3"}]}}),
            json!({"layer": {"depth": 1, "kind": "Forest", "size": 2, "children": [{"size": 3}]}}),
        ),
        (json!({"count": null, "tags": "null", "speed": "null", "note": null}), json!({})),
        (json!(null), json!({})),
        (json!("null"), json!({})),
    ] {
        assert_eq!(decode::<Everything>(sent), Ok(serde_json::from_value(meant).unwrap()));
    }
}

#[test]
fn text_stays_text() {
    for text in ["[1, 2]", "007", "null", "\"a\"", ""] {
        let decoded: Everything =
            decode(json!({"note": text, "extra": text, "count": "1"})).unwrap();
        assert_eq!((decoded.note.as_deref(), decoded.extra), (Some(text), json!(text)));
    }
}

#[test]
fn a_refusal_names_the_path_the_expectation_and_what_came() {
    for (sent, said) in [
        (json!({"count": 25.5}), "`count`: expected an integer (at least 0), got 25.5"),
        (json!({"count": "-3"}), r#"`count`: expected an integer (at least 0), got "-3""#),
        (json!({"count": "25 or so"}), r#"got "25 or so""#),
        (json!({"count": 5_000_000_000_u64}), "`count`: invalid value: integer `5000000000`"),
        (json!({"limit": 11}), "`limit`: expected an integer (at least 1, at most 10), got 11"),
        (json!({"note": 7}), "`note`: expected a string, got 7"),
        (json!({"tags": ["a", "b", "c", "d"]}), "`tags`: expected an array (at most 3 items)"),
        (json!({"speeds": ["slow", "slow"]}), "no item twice"),
        (json!({"speed": "Fast"}), r#"expected one of "slow", "fast", got "Fast""#),
        (json!({"speed": {"fast": null}}), r#"got {"fast": null}"#),
        (json!({"tree": [1, []]}), "`tree`: expected an object (with `size`), got [1, […]]"),
        (json!({"tree": {"size": 1, "children": [{}]}}), "`tree.children[0].size`: missing"),
        (json!({"tree": {"size": null}}), "`tree.size`: expected an integer"),
        (json!({"places": {"x": {"x": 1}}}), "`places.x`: this key does not match"),
        (json!({"dryRun": true}), "`dryRun`: unknown field; the valid names are `command`,"),
        (json!({"key": {"x": 1, "z": 1}}), "`key.z`: unknown field; the valid names are `x`, `y`"),
        (json!({"shape": {"kind": "Nothing", "x": 1}}), "`shape.x`: unknown field"),
        (
            json!({"shape": {"kind": "Box"}}),
            r#"or an object (with `kind`: "Nothing"), got {"kind": "Box"}"#,
        ),
        (
            json!({"layer": {"depth": 1, "kind": "Dot", "x": 1, "radius": 1}}),
            "`layer.radius`: unknown",
        ),
        (json!({"command": {"Go": {"to": {"a": 1, "b": 2}}}}), "`command.Go.to.x`: missing"),
        (json!({"count": [], "force": 1}), "got []\n- `force`: expected a boolean, got 1"),
        (json!([1]), "Invalid arguments: expected an object, got [1]"),
    ] {
        assert_says(&decode::<Everything>(sent).unwrap_err(), said);
    }
}

#[test]
fn large_integers_are_never_rounded() {
    types! { struct Args { id: u64 } }
    assert_eq!(decode(json!({"id": u64::MAX.to_string()})), Ok(Args { id: u64::MAX }));
    assert_says(&decode::<Args>(json!({"id": 9_007_199_254_740_993.0})).unwrap_err(), "`id`");
    let checker = written(json!({"id": {"type": "integer", "maximum": 9_007_199_254_740_992_u64}}));
    for id in [json!(9_007_199_254_740_993_u64), json!("-18446744073709551617")] {
        assert_says(&both::<Value>(&checker, &json!({"id": id}), Mending::On).unwrap_err(), "`id`");
    }
}

#[test]
fn without_mending_only_null_is_forgiven() {
    let checker = Input::derived::<Everything>().compile().unwrap();
    let strict = |sent| both::<Everything>(&checker, &sent, Mending::Off);
    assert_eq!(strict(json!({"count": null})), strict(json!(null)));
    assert_eq!(
        checker.decode::<Everything>(None, Mending::Off, ValueBudget::UNLIMITED).unwrap().count,
        0
    );
    for count in [json!("25"), json!(25.0), json!("null")] {
        assert_says(&strict(json!({"count": count})).unwrap_err(), "`count`");
    }
}

#[test]
fn well_formed_arguments_need_no_value() {
    let checker = Input::derived::<Everything>().compile().unwrap();
    let text = r#"{"count": 1, "limit": 10, "tags": ["a\n"], "speed": "fast", "pair": [1, "a"],
        "tree": {"size": 1, "children": [{"size": 2}]}, "command": {"Go": {"to": {"x": 1}}},
        "places": {"1": {"x": 1}}, "key": 3, "extra": {"a": [null]}, "dry-\u0072un": true}"#;
    assert!(checker.validator.is_none() && scan::fits(&checker.rules, text));
}

#[test]
fn opting_out_ignores_unknown_fields_but_keeps_the_rules() {
    let mut input = Input::derived::<Everything>();
    input.allow_unknown_fields();
    assert_eq!(input.schema().get("additionalProperties"), None);
    let checker = input.compile().unwrap();
    let open = |sent| both::<Everything>(&checker, &sent, Mending::Off);
    assert_eq!(open(json!({"a": 1, "key": {"x": 1, "z": 1}})), decode(json!({"key": {"x": 1}})));
    assert_says(&open(json!({"a": 1, "limit": 11})).unwrap_err(), "`limit`");
}

#[test]
fn an_input_without_parameters_ignores_what_it_is_sent() {
    types! {
        struct Unit;
        struct Empty {}
        #[serde(deny_unknown_fields)]
        struct Strict {}
    }
    let sent = || json!({"random_string": "x"});
    assert_eq!(decode(sent()), Ok(()));
    assert_eq!(
        (decode(sent()), decode(sent()), decode(sent())),
        (Ok(Unit), Ok(Empty {}), Ok(Strict {}))
    );
    assert_eq!(decode(sent()), Ok(sent()));
    assert_eq!(decode(json!({"a": "1"})), Ok(BTreeMap::from([("a".to_owned(), 1_u8)])));
}

#[test]
fn flattened_maps_and_enums_keep_their_fields() {
    types! {
        struct Rest { id: u8, #[serde(flatten)] rest: BTreeMap<String, u8> }
        #[serde(untagged)]
        enum Who { Id { id: u8 }, Name { name: String } }
        struct Two { #[serde(flatten)] who: Who, #[serde(flatten)] what: Command }
        struct Args { rest: Rest, two: Two }
    }
    let sent = json!({"rest": {"id": 1, "more": "2"}, "two": {"name": "n", "Wait": "3"}});
    let decoded: Args = decode(sent).unwrap();
    assert_eq!((decoded.rest.rest["more"], decoded.two.what), (2, Command::Wait(3)));
    let sent = json!({"rest": {"id": 1}, "two": {"name": "n", "Wait": 3, "oops": 1}});
    assert_says(&decode::<Args>(sent).unwrap_err(), "`two.oops`: unknown field");
}

#[test]
fn a_value_with_two_meanings_is_refused() {
    let pair = |a, b| json!({"properties": {"a": {"type": a}, "b": {"type": b}}});
    let checker =
        written(json!({"v": {"anyOf": [pair("integer", "string"), pair("string", "integer")]}}));
    let refusal = both::<Value>(&checker, &json!({"v": {"a": "1", "b": "2"}}), Mending::On);
    assert_says(&refusal.unwrap_err(), "could mean several things");
}

#[test]
fn unreadable_text_is_refused() {
    let checker = Input::derived::<Everything>().compile().unwrap();
    let deep = format!(r#"{{"extra": {}{}}}"#, "[".repeat(10_000), "]".repeat(10_000));
    let reserved = r#"{"extra": {"$serde_json::private::RawValue": "1"}}"#;
    for text in [r#"{"note": "\ud800"}"#, r#"{"\udc00": 1}"#, &deep, reserved] {
        assert_says(
            &checker
                .decode::<Everything>(Some(text), Mending::On, ValueBudget::UNLIMITED)
                .unwrap_err(),
            "cannot be read",
        );
    }
}

#[test]
fn a_refusal_is_short_whatever_came() {
    let long = "é".repeat(100_000);
    let many: Value = (0..1000).map(|n| (format!("{n}{}", &long[..500]), 1)).collect();
    for sent in
        [json!({"count": long}), json!({"gaps": vec!["x"; 10_000]}), json!({"count": many}), many]
    {
        assert!(decode::<Everything>(sent).unwrap_err().len() < 4000);
    }
}

#[test]
fn deeply_nested_unions_finish() {
    let again = json!({"a": {"$ref": "#/properties/a"}});
    let branch = |last: &str| json!({"type": "object", "required": [last], "properties": again});
    let checker = written(json!({"a": {"anyOf": [branch("y"), branch("z"), {"type": "integer"}]}}));
    let nest = |leaf| {
        (0..126).fold(json!({"a": leaf}), |inner, _| {
            let mut inner = inner;
            inner["z"] = json!(0);
            json!({"a": inner})
        })
    };
    assert_eq!(both(&checker, &nest(json!("1")), Mending::On), Ok(nest(json!(1))));
    assert_says(&both::<Value>(&checker, &nest(json!("x")), Mending::On).unwrap_err(), "expected");
}

#[cfg(feature = "validation")]
#[test]
fn every_advertised_rule_is_enforced() {
    types! {
        struct Args {
            #[schemars(regex(pattern = "^[a-z]+$"))] slug: Option<String>,
            #[schemars(email)] email: Option<String>,
            #[schemars(extend("multipleOf" = 5))] step: Option<u8>,
        }
    }
    assert!(decode::<Args>(json!({"slug": "a", "email": "a@example.com", "step": "10"})).is_ok());
    assert_says(&decode::<Args>(json!({"slug": "A"})).unwrap_err(), "matching `^[a-z]+$`");
    assert_says(&decode::<Args>(json!({"email": "null"})).unwrap_err(), "format `email`");
    assert_says(
        &decode::<Args>(json!({"step": 7})).unwrap_err(),
        "`step`: 7 is not a multiple of 5",
    );
    let checker = written(
        json!({"m": {"patternProperties": {"^n": {"type": "integer"}}, "maxProperties": 1}}),
    );
    let run = |m| both::<Value>(&checker, &json!({"m": m}), Mending::On);
    assert_eq!(run(json!({"n1": "1"})), Ok(json!({"m": {"n1": 1}})));
    assert_says(&run(json!({"a": 1, "b": 2})).unwrap_err(), "`m`");
}

#[test]
fn floats_survive_flattening_however_they_are_spelled() {
    let checker = Input::derived::<Everything>().compile().unwrap();
    let text = r#"{"layer": {"depth": 1, "kind": "Circle", "radius": 1.50}, "count": -0}"#;
    let decoded: Everything =
        checker.decode(Some(text), Mending::On, ValueBudget::UNLIMITED).unwrap();
    assert_eq!(decoded.layer.unwrap().shape, Shape::Circle { radius: 1.5 });
}

#[cfg(feature = "validation")]
#[test]
fn text_that_fits_only_the_rules_still_meets_the_validator() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    for (field, sent) in [
        (json!({"contentEncoding": "base64"}), json!("not Base64")),
        (json!({"contentMediaType": "application/json"}), json!("{")),
        (json!({"prefixItems": [{}], "items": {"type": "string"}}), json!([1])),
        (json!({"oneOf": [{"const": "a"}, {"const": "a"}]}), json!("a")),
    ] {
        let schema = json!({"$schema": draft_7, "type": "object", "properties": {"a": field}});
        let (checker, text) = (Input::written(schema).compile().unwrap(), json!({"a": sent}));
        assert!(scan::fits(&checker.rules, &text.to_string()), "{text}");
        let decoded =
            checker.decode_any(Some(&text.to_string()), Mending::On, ValueBudget::UNLIMITED);
        assert_says(&decoded.unwrap_err(), "`a");
    }
}

#[test]
fn a_value_that_only_its_type_refuses_is_named_by_its_path() {
    types! {
        struct Host { id: u128, address: std::net::Ipv4Addr }
        struct Args { hosts: BTreeMap<String, Vec<Host>> }
    }
    let checker = Input::derived::<Args>().compile().unwrap();
    let refusal = |second: &str| {
        let first = format!(r#"{{"id": {}, "address": "127.0.0.1"}}"#, u128::MAX);
        let text = format!(r#"{{"hosts": {{"eu": [{first}, {second}]}}}}"#);
        checker.decode::<Args>(Some(&text), Mending::On, ValueBudget::UNLIMITED).unwrap_err()
    };
    assert_says(&refusal(r#"{"id": 1, "address": "x"}"#), "`hosts.eu[1].address`: invalid IPv4");
    assert_says(&refusal(r#"{"id": 1e21, "address": "127.0.0.1"}"#), "`hosts.eu[1].id`: a 128-bit");
}

#[test]
fn a_type_may_borrow_text_with_escapes_or_keep_raw_json() {
    fn borrowed<'a, D: serde::Deserializer<'a>>(input: D) -> Result<usize, D::Error> {
        <&str as serde::Deserialize>::deserialize(input).map(str::len)
    }
    #[derive(serde::Deserialize, JsonSchema)]
    struct Args {
        count: u8,
        #[serde(default, deserialize_with = "borrowed")]
        #[schemars(with = "String")]
        path: usize,
        #[schemars(with = "Option<Value>")]
        raw: Option<Box<serde_json::value::RawValue>>,
    }
    let checker = Input::derived::<Args>().compile().unwrap();
    let decode = |text| checker.decode::<Args>(Some(text), Mending::On, ValueBudget::UNLIMITED);
    assert_eq!(decode(r#"{"count": 1, "path": "C:\\a"}"#).unwrap().path, 4);
    let mended = decode(r#"{"count": "2", "raw": [1]}"#).unwrap();
    assert_eq!((mended.count, mended.raw.unwrap().get()), (2, "[1]"));
}
