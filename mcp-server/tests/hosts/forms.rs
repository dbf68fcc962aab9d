//! Forms as hosts are shown them, and the answers that they send.

use mcp_server::{Ctx, Json, Tool, testing::Event};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    inputs::{Color, Id, Internal, Point},
    support::*,
};

fn asking<T: Serialize + DeserializeOwned + JsonSchema + Send + 'static>() -> Host {
    Host::of(Tool::new(
        "tool",
        |ctx: Ctx| async move { ctx.elicit::<T>("form", "?").await.map(Json) },
    ))
}

types! {
    struct Extra { #[serde(default)] urgent: bool }

    /// Not shown.
    #[serde(rename_all = "kebab-case")]
    struct Answer {
        #[schemars(range(max = 10))]
        order_id: Id,
        color: Option<Color>,
        #[serde(default)]
        note: Option<String>,
        #[serde(flatten)]
        extra: Extra,
    }
}

#[tokio::test]
async fn a_form_is_plain_whatever_serde_does_to_its_fields() {
    let expected = json!({"type": "object", "required": ["order-id"], "properties": {
        "order-id": {"type": "integer", "minimum": 0, "maximum": 10},
        "color": {
            "type": "string",
            "enum": ["Green", "Red", "blue"],
            "description": "- \"Red\": Warm.\n- \"blue\": Cold.",
        },
        "note": {"type": "string"},
        "urgent": {"type": "boolean", "default": false},
    }});
    for client in asking::<Answer>().0 {
        let answer = json!({"order-id": 3.0, "color": null, "urgent": true, "other": 1});
        let mut call = client.tool("tool", json!({})).accept("form", answer);
        let Some(Event::Question(_, question)) = call.next().await else { panic!("no question") };
        assert_eq!(json!(question)["params"]["requestedSchema"], expected);
        let meant = json!({"order-id": 3, "color": null, "note": null, "urgent": true});
        assert_eq!(call.await.unwrap().structured_content, Some(meant));

        for id in [json!(11), json!(2.5), Value::Null] {
            let call = client.tool("tool", json!({})).accept("form", json!({"order-id": id}));
            let error = call.await.unwrap_err();
            assert!(error.code == -32602 && error.message.contains("order-id"), "{error:?}");
        }
    }
}

#[tokio::test]
async fn a_nested_type_is_an_error_that_names_its_field() {
    types! { struct Holds<T> { inner: Option<T> } }
    for host in [asking::<Holds<Point>>(), asking::<Holds<Internal>>(), asking::<Holds<(u8, u8)>>()]
    {
        for client in host.0 {
            let error = client.tool("tool", json!({})).await.unwrap_err();
            assert!(error.message.contains("field `inner` is not flat"), "{error:?}");
        }
    }
}

#[tokio::test]
async fn an_answer_is_mended_as_arguments_are() {
    types! {
        struct Guest { age: u8, rooms: Option<u8>, pets: Option<bool>, color: Option<Color>, note: Option<String> }
    }
    for client in asking::<Guest>().0 {
        let answer = json!({"age": "7", "rooms": "", "pets": "true", "color": "", "note": ""});
        let result = client.tool("tool", json!({})).accept("form", answer).await.unwrap();
        let meant = json!({"age": 7, "rooms": null, "pets": true, "color": null, "note": ""});
        assert_eq!(result.structured_content, Some(meant));

        for age in ["", "seven", "7.5"] {
            let call = client.tool("tool", json!({})).accept("form", json!({"age": age}));
            let error = call.await.unwrap_err();
            assert!(error.code == -32602 && error.message.contains("`age`"), "{error:?}");
        }
    }
}

#[tokio::test]
async fn a_confirmation_with_an_empty_box_says_so() {
    let host = Host::of(Tool::new("tool", |ctx: Ctx| async move { ctx.confirm("ok", "?").await }));
    for client in host.0 {
        for answer in [json!({}), json!({"confirm": false}), json!({"confirm": "false"})] {
            let result = client.tool("tool", json!({})).accept("ok", answer).await.unwrap();
            assert!(result.failed() && result.first_text().unwrap().contains("did not tick"));
        }
    }
}
