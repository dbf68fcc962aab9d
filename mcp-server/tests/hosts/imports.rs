//! Schemas and names from OpenAPI files and scripts.

use mcp_server::{Portable, Tool};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::support::*;

fn api() -> Value {
    let pet = json!({"$ref": "#/components/schemas/Pet"});
    json!({"components": {"schemas": {
        "Pet": {
            "type": "object",
            "xml": {"name": "pet"},
            "required": ["id", "pin"],
            "additionalProperties": false,
            "properties": {
                "id": {"type": "integer", "format": "int64", "readOnly": true},
                "pin": {"type": "string", "writeOnly": true, "pattern": r"^[\w-.]+$", "example": "a"},
                "age": {"type": "integer", "nullable": true},
                "kind": {"type": "string", "enum": ["cat"], "nullable": true},
                "note": {"type": "string", "nullable": true, "default": null},
                "friend": {"allOf": [pet], "nullable": true},
            },
        },
    }}})
}

fn pet() -> Value {
    json!({"$ref": "#/components/schemas/Pet"})
}

#[tokio::test]
async fn an_openapi_request_keeps_its_meaning() {
    let host = Host::of(echo_with(Portable::new().document(&api()).input(pet()).unwrap()));
    let listed = host.input().await;
    for word in ["components", "nullable", "xml", "int64", "\"example\""] {
        assert!(!listed.to_string().contains(word), "{word} in {listed}");
    }
    assert_eq!(listed["properties"]["note"], json!({"type": "string"}));

    let cleared = json!({"pin": "a-b.c", "age": null, "kind": null, "friend": null});
    let nested = json!({"pin": "a", "friend": {"pin": "b", "age": 3, "friend": null}});
    for sent in [cleared, nested] {
        assert!(validator(&listed).is_valid(&sent));
        assert_eq!(host.call(&sent).await, Ok(sent));
    }
    assert_eq!(host.call(&json!({"pin": "a", "note": null})).await, Ok(json!({"pin": "a"})));
    host.refuses(&[
        (json!({}), "pin"),
        (json!({"pin": "a b"}), "pin"),
        (json!({"pin": "a", "kind": "dog"}), "kind"),
        (json!({"pin": "a", "friend": {}}), "friend"),
    ])
    .await;
}

#[tokio::test]
async fn null_can_be_dropped_instead() {
    let host =
        Host::of(echo_with(Portable::new().document(&api()).drop_null().input(pet()).unwrap()));
    assert_eq!(host.input().await["properties"]["age"], json!({"type": "integer"}));
    let sent = json!({"pin": "a", "age": null, "kind": null, "friend": null});
    assert_eq!(host.call(&sent).await, Ok(json!({"pin": "a"})));
}

#[tokio::test]
async fn an_openapi_response_keeps_its_meaning() {
    let output = Portable::new().document(&api()).output(pet()).unwrap();
    let host = Host::of(echo_with(json!({"type": "object"})).output_schema(output));
    let [modern, _] = &host.0;
    for (response, fails) in [(json!({"id": 1, "age": null, "new": 1}), false), (json!({}), true)] {
        assert_eq!(modern.tool("tool", response).await.unwrap().failed(), fails);
    }
}

#[test]
fn arguments_are_an_object_even_if_the_body_is_nullable() {
    let api = json!({"Body": {"type": "object", "nullable": true}});
    let schema = Portable::new().document(&api).input(json!({"$ref": "#/Body"})).unwrap();
    assert_eq!(schema, json!({"type": "object", "properties": {}}));
}

#[test]
fn a_reference_that_cannot_be_followed_is_named() {
    for (age, fault) in [
        (json!({"$ref": "#/Age"}), r##"$ref: "#/Age" points to nothing"##),
        (json!({"$ref": "age.json"}), r#"$ref: "age.json" is not a pointer"#),
        (json!({"$id": "age"}), "$id: a schema that uses this cannot be rewritten"),
    ] {
        let api = json!({"Pet": {"properties": {"age": age}}});
        let (portable, pet) = (Portable::new().document(&api), json!({"$ref": "#/Pet"}));
        for error in [portable.input(pet.clone()), portable.output(pet)] {
            let error = error.unwrap_err().to_string();
            assert!(error.starts_with(&format!("at /Pet/properties/age/{fault}")), "{error}");
        }
    }
}

#[test]
fn a_response_that_fitted_one_branch_still_fits() {
    for closed in ["additionalProperties", "unevaluatedProperties"] {
        let branch = |name: &str| json!({"properties": {name: {"type": "integer"}}, closed: false});
        let schema = json!({"type": "object", "oneOf": [branch("a"), branch("b")]});
        let output = validator(&Portable::new().output(schema).unwrap());
        assert!(output.is_valid(&json!({"a": 1})) && output.is_valid(&json!({"a": 1, "new": 1})));
        assert!(!output.is_valid(&json!({"a": "x", "b": "x"})));
    }
}

#[tokio::test]
async fn branches_that_only_a_discriminator_tells_apart_are_accepted() {
    let branch =
        |name: &str| json!({"properties": {name: {"type": "boolean"}}, "required": ["kind"]});
    let pet = json!({
        "oneOf": [branch("barks"), branch("purrs")],
        "discriminator": {"propertyName": "kind"},
    });
    let schema = Portable::new().input(json!({"properties": {"pet": pet}})).unwrap();
    let (host, sent) =
        (Host::of(echo_with(schema)), json!({"pet": {"kind": "dog", "barks": true}}));
    assert_eq!(host.call(&sent).await, Ok(sent));
    host.refuses(&[(json!({"pet": {"barks": true}}), "pet")]).await;
}

#[tokio::test]
async fn a_discriminator_gives_each_branch_its_tag() {
    let to = |name: &str| json!({"$ref": format!("#/{name}")});
    let object = |field: &str, schema: Value| json!({"type": "object", "properties": {"kind": {"type": "string"}, field: schema}});
    let api = json!({
        "Pet": {
            "oneOf": [to("Cat"), to("Dog"), to("Pack")],
            "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/Cat", "dog": "Dog"}},
        },
        "Cat": object("purrs", json!({"type": "boolean"})),
        "Dog": object("barks", json!({"type": "boolean"})),
        "Pack": object("leader", to("Pet")),
    });
    let portable = Portable::new().document(&api);
    let listed = portable.output(to("Pet")).unwrap();
    let kinds = [0, 1, 2].map(|branch| &listed["anyOf"][branch]["properties"]["kind"]);
    assert_eq!([&kinds[0]["enum"], &kinds[1]["enum"]], [&json!(["cat"]), &json!(["dog"])]);
    assert_eq!(*kinds[2], json!({"type": "string", "examples": ["Pack"]}));

    let mut mapped = api.clone();
    mapped["Pet"]["discriminator"]["mapping"]["pack"] = "Pack".into();
    let schema = Portable::new().document(&mapped).input(json!({"properties": {"pet": to("Pet")}}));
    let host = Host::of(echo_with(schema.unwrap()));
    let sent = json!({"pet": {"kind": "pack", "leader": {"kind": "dog", "barks": true}}});
    assert_eq!(host.call(&sent).await, Ok(sent));
    host.refuses(&[
        (json!({"pet": {"kind": "dog", "barks": "loud"}}), "pet.barks"),
        (json!({"pet": {"kind": "eel"}}), "pet"),
    ])
    .await;
}

#[test]
fn an_empty_table_is_a_list_or_a_map() {
    let schema = Portable::new().input(json!({"properties": [], "required": {}})).unwrap();
    assert_eq!(schema, json!({"type": "object", "properties": {}}));
}

#[tokio::test]
async fn a_schema_may_refer_to_itself_by_an_anchor() {
    for (anchor, reference) in [
        (json!({"$recursiveAnchor": true}), json!({"$recursiveRef": "#"})),
        (json!({"$dynamicAnchor": "filter"}), json!({"$dynamicRef": "#filter"})),
        (json!({"$anchor": "filter"}), json!({"$ref": "#filter"})),
    ] {
        let mut filter = anchor;
        filter["properties"] = json!({"key": {"type": "string"}, "all": {"items": reference}});
        let api = json!({"Filter": filter});
        let schema = json!({"properties": {"filter": {"$ref": "#/Filter"}}});
        let schema = Portable::new().document(&api).input(schema).unwrap();
        assert!(!schema.to_string().contains("nchor"), "{schema}");
        let host = Host::of(echo_with(schema));
        let nested = |key: Value| json!({"filter": {"all": [{"all": [{"key": key}]}]}});
        assert_eq!(host.call(&nested("a".into())).await, Ok(nested("a".into())));
        host.refuses(&[(nested(1.into()), "`filter.all[0].all[0].key`")]).await;
    }
}

#[tokio::test]
async fn lists_that_json_schema_forbids_are_repaired() {
    let written = json!({
        "required": ["a", "b", "a"],
        "dependentRequired": {"a": ["b", "b"]},
        "properties": {
            "a": {"type": ["string", "string"], "enum": ["x", "x"]},
            "b": {"required": false},
            "c": {"type": "string", "required": true},
            "d": {"type": "string", "enum": [], "nullable": true},
        },
    });
    let meant = json!({
        "type": "object",
        "required": ["a", "b", "c"],
        "dependentRequired": {"a": ["b"]},
        "properties": {
            "a": {"type": ["string"], "enum": ["x"]},
            "b": {},
            "c": {"type": "string"},
            "d": {"type": ["string", "null"]},
        },
    });
    assert_eq!(Host::of(echo_with(Portable::new().input(written).unwrap())).input().await, meant);
}

#[tokio::test]
async fn a_definition_that_is_used_often_is_sent_once() {
    let to = |name: &str| json!({"$ref": format!("#/{name}")});
    let text = "Long. ".repeat(100);
    let uses = |name: &str| Value::from_iter((0..20).map(|n| (format!("f{n}"), to(name))));
    let api = json!({
        "Order": {
            "properties": {"id": to("Id"), "parent": to("Id"), "lines": to("Lines")},
            "required": ["id", "lines"],
        },
        "Id": {"type": "string", "readOnly": true, "description": text},
        "Lines": {"type": "object", "properties": uses("Line")},
        "Line": {"type": "object", "properties": uses("Money")},
        "Money": {"type": "integer", "nullable": true, "description": text},
    });
    let portable = Portable::new().document(&api);
    for schema in [portable.input(to("Order")).unwrap(), portable.output(to("Order")).unwrap()] {
        assert!(schema.to_string().len() < api.to_string().len() * 5 / 4, "{schema}");
        assert_eq!(schema["properties"]["lines"]["properties"]["f0"]["$ref"], "#/$defs/Line");
    }
    let with = |money: Value| json!({"lines": {"f1": {"f2": money}}});
    let host = Host::of(echo_with(portable.input(to("Order")).unwrap()));
    assert_eq!(host.call(&with(Value::Null)).await, Ok(with(Value::Null)));
    host.refuses(&[(with("much".into()), "`lines.f1.f2`")]).await;
    let host = Host::of(echo_with(portable.drop_null().input(to("Order")).unwrap()));
    assert_eq!(host.call(&with(Value::Null)).await, Ok(json!({"lines": {"f1": {}}})));
}

#[test]
fn a_schema_means_the_same_whether_or_not_its_references_stay() {
    let to = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
    let text = "Long. ".repeat(300);
    let api = json!({"components": {"schemas": {
        "Id": {"type": "string", "readOnly": true},
        "Open": {"$anchor": "open", "properties": {"id": to("Id"), "n": {}}, "description": text},
        "Closed": {"properties": {"n": {}}, "additionalProperties": false, "description": text},
        "Alias": {"allOf": [to("Closed")]},
        "Named": {"$ref": "#open"},
    }}});
    for (schema, valid, invalid) in [
        (json!({"allOf": [to("Open")], "required": ["id", "n"]}), json!({"n": 1}), json!({})),
        (
            json!({"allOf": [to("Named")], "additionalProperties": false}),
            json!({"n": 1}),
            json!({"x": 1}),
        ),
        (
            json!({"allOf": [to("Alias")], "properties": {"x": {}}}),
            json!({"x": 1}),
            json!({"y": 1}),
        ),
    ] {
        let [few, many] = [0, 20].map(|uses| {
            let mut properties =
                Value::from_iter((0..uses).map(|n| (format!("f{n}"), to("Alias"))));
            for copy in ["it", "again", "thrice"].into_iter().take(1 + uses) {
                properties[copy] = schema.clone();
            }
            Portable::new().document(&api).input(json!({"properties": properties})).unwrap()
        });
        assert!(few.get("$defs").is_none() && many.get("$defs").is_some(), "{many}");
        for input in [few, many] {
            let is_valid = |it| validator(&input).is_valid(&json!({"it": it}));
            assert!(is_valid(&valid) && !is_valid(&invalid), "{schema}");
        }
    }
}

#[test]
fn vendors_keys_go_but_for_the_header_mark() {
    let api = json!({"Region": {"type": "string", "x-owner": "a", "default": {"x-data": 1}}});
    let region = json!({"$ref": "#/Region", "x-owner": "b", "x-mcp-header": "Region"});
    let schema = json!({"x-internal": true, "properties": {"x-region": region}});
    let region = json!({"type": "string", "default": {"x-data": 1}, "x-mcp-header": "Region"});
    assert_eq!(
        Portable::new().document(&api).input(schema).unwrap(),
        json!({"type": "object", "properties": {"x-region": region}})
    );
}

#[tokio::test]
async fn a_format_binds_an_imported_input_but_not_an_output() {
    let schema =
        json!({"type": "object", "properties": {"next": {"type": "string", "format": "uri"}}});
    let relative = json!({"next": "/page/2"});
    let output = Portable::new().output(schema.clone()).unwrap();
    assert_eq!(output["properties"]["next"], json!({"type": "string"}));
    let host = Host::of(echo_with(json!({"type": "object"})).output_schema(output));
    assert_eq!(host.call(&relative).await, Ok(relative.clone()));
    Host::of(echo_with(Portable::new().input(schema).unwrap())).refuses(&[(relative, "uri")]).await;
    assert_eq!(Portable::new().output(json!({"not": {"format": "uri"}})).unwrap(), json!({}));
}

#[tokio::test]
async fn what_the_manual_says_is_not_enforced_is_not() {
    let schema = json!({
        "properties": {"mail": {"format": "idn-email"}, "host": {"format": "idn-hostname"}},
        "allOf": [{"properties": {"inherited": {}}}],
        "additionalProperties": false,
    });
    let sent = json!({"mail": "no mail", "host": "no host", "inherited": 1});
    let host = Host::of(echo_with(Portable::new().input(schema).unwrap()));
    assert_eq!(host.call(&sent).await, Ok(sent));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_name_becomes_a_portable_one(name in ".{0,90}") {
        let portable = Portable::name(&name);
        prop_assert!(portable.len() <= 64 && !portable.contains('.'));
        prop_assert_eq!(&Portable::name(&portable), &portable);
        for [one, other] in [["ä", "ö"], ["<", ">"], ["", "<"]] {
            prop_assert_ne!(Portable::name(&(name.clone() + one)), Portable::name(&(name.clone() + other)));
        }
        builder().tool(Tool::new(portable, || async {})).build().unwrap();
    }
}
