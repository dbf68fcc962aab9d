//! The faults that registration finds in a schema.

use super::{OutputSchema as Output, *};

fn faults(properties: Value) -> String {
    check_schema(&json!({"type": "object", "properties": properties})).unwrap_err().to_string()
}

#[test]
fn the_root_must_be_one_object() {
    let first = |input: Input| input.compile().unwrap_err().remove(0);
    assert_says(&first(Input::derived::<Vec<u8>>()), "at /type: ");
    assert_says(&first(Input::derived::<Shape>()), "at /oneOf: ");
    assert_says(&first(Input::derived::<Layer>()), "at /oneOf: ");
    assert_says(&first(Input::derived::<Key>()), "at /anyOf: ");
    for schema in [json!({}), json!(true), json!({"type": "array"}), json!({"type": 5})] {
        assert_says(&first(Input::written(schema)), "at /type: ");
    }
}

#[test]
fn all_faults_are_reported_with_their_places() {
    let said = faults(json!({
        "a": {"type": "text"},
        "b": {"minimum": "1"},
        "c": {"$ref": "#/$defs/Absent"},
        "d": {"pattern": "("},
        "e": 5,
    }));
    for place in ["a/type", "b/minimum", "c/$ref", "d/pattern", "e"] {
        assert_eq!(said.matches(&format!("at /properties/{place}: ")).count(), 1, "{said}");
    }
    assert_says(&faults(json!({"a": {"$ref": "urn:example:other"}})), "at /");
}

#[test]
fn a_rule_is_never_skipped_silently() {
    let schema = json!({"type": "object", "properties": {"a": {"multipleOf": 2, "pattern": "a"}}});
    match check_schema(&schema) {
        Ok(()) if cfg!(feature = "validation") => {}
        Ok(()) => panic!("rules were accepted that nothing enforces"),
        Err(error) => assert_eq!(error.to_string().matches("`validation` feature").count(), 2),
    }
    assert_eq!(Output::written(&schema).map(drop), Ok(()));
}

#[test]
fn an_output_schema_has_any_root_type() {
    assert_eq!(Output::written(&json!({"type": "array"})).map(drop), Ok(()));
    assert_says(&Output::written(&json!({"type": "list"})).unwrap_err()[0], "at /type: ");
    assert_says(&Output::written(&json!(true)).unwrap_err()[0], "object");
}

#[test]
fn header_parameters_are_found_through_properties() {
    types! {
        struct Place {
            #[schemars(extend("x-mcp-header" = "Region"))]
            #[serde(rename = "a/b")]
            region: Option<String>,
        }
        struct Args { place: Option<Place> }
    }
    let checker = Input::derived::<Args>().compile().unwrap();
    let [param] = checker.header_params() else { panic!("{:?}", checker.header_params()) };
    assert_eq!((param.name(), param.path().join(" ")), ("Region", "place a/b".to_owned()));
    assert_eq!(
        written(json!({"x-mcp-header": {"default": {"x-mcp-header": ""}}})).header_params(),
        []
    );
}

#[test]
fn a_misused_header_mark_is_a_fault() {
    let marked = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
    for (properties, said) in [
        (
            json!({"a": marked("string", "")}),
            "at /properties/a/x-mcp-header: expected a header name",
        ),
        (json!({"a": marked("string", "A\r\nB")}), "expected a header name"),
        (json!({"a": marked("number", "A")}), "`type` must be"),
        (json!({"a": marked("string", "Id"), "b": marked("integer", "ID")}), "ignoring case"),
        (json!({"a": {"items": marked("string", "A")}}), "`properties` alone"),
        (json!({"a": {"anyOf": [marked("string", "A")]}}), "`properties` alone"),
    ] {
        assert_says(&faults(properties), said);
    }
}
