//! `#[tool]`: schemas, options, supplied parameters, results and errors.

use std::{num::ParseIntError, sync::Barrier};

use mcp_macros::tool;
use mcp_server::{
    Ctx, Json, State, ToolError,
    macro_support::schemars::{self, JsonSchema},
    protocol::{ErrorCode, Revision},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{call, connect, listed, listed_tool, server};

struct Price(u64);

#[derive(Deserialize, JsonSchema)]
struct Approval {
    approved: bool,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    text: String,
}

/// Refunds an order.
#[tool(destructive)]
async fn refund(
    price: State<Price>,
    /// How many items.
    #[schemars(range(min = 1, max = 9))]
    items: u64,
    ctx: Ctx,
    #[serde(default, rename = "by-mail")] mail: bool,
    currency: State<&'static str>,
) -> Result<Json<Receipt>, ToolError> {
    let answer: Approval = ctx.elicit("confirm", "Refund?").await?;
    if !answer.approved {
        return Err(ToolError::user("The user said no."));
    }
    Ok(Json(Receipt { text: format!("{} {} {mail}", items * (*price).0, *currency) }))
}

#[tokio::test]
async fn only_arguments_are_in_the_schema() {
    let client = connect(server().state(Price(5)).state("EUR").tool(refund::tool()));
    let tool = listed(&client, "tools/list", "tools").await;
    let schema = json!({
        "type": "object",
        "properties": {
            "items": { "type": "integer", "description": "How many items.", "minimum": 1, "maximum": 9 },
            "by-mail": { "type": "boolean", "default": false },
        },
        "required": ["items"],
        "additionalProperties": false,
    });
    assert_eq!(tool["inputSchema"], schema);
    assert_eq!(tool["outputSchema"]["properties"]["text"]["type"], "string");
    assert_eq!(tool["annotations"], json!({ "destructiveHint": true }));
}

#[tokio::test]
async fn supplied_parameters_can_stand_anywhere() {
    let client = connect(server().state(Price(5)).state("EUR").tool(refund::tool()));
    for revision in [Revision::LATEST, Revision::V2025_11_25] {
        let client = client.clone().revision(revision);
        let call = client.tool("refund", json!({ "items": 3, "by-mail": true }));
        let result = call.accept("confirm", json!({ "approved": true })).await.unwrap();
        assert_eq!(result.structured_content, Some(json!({ "text": "15 EUR true" })));
    }
    assert!(call(&client, "refund", json!({ "items": 0 })).await.unwrap_err().contains("items"));
}

#[test]
fn each_missing_state_is_a_fault() {
    let error = server().tool(refund::tool()).build().unwrap_err();
    assert_eq!(error.faults().len(), 2, "{error}");
    assert!(error.to_string().contains("Price"), "{error}");
}

#[tokio::test]
async fn options_set_the_metadata() {
    const TITLE: &str = "Look up";

    /// Replaced by the option.
    #[tool(
        name = "look-up",
        title = TITLE,
        description = "Finds a thing.",
        version = "2",
        icon = "data:image/png;base64,",
        read_only,
        destructive = false,
        idempotent = true,
        open_world = false,
        allow_unknown_fields,
    )]
    fn find(#[header("Region")] region: String) -> String {
        region
    }

    let expected = json!({
        "name": "look-up",
        "title": "Look up",
        "description": "Finds a thing.",
        "icons": [{ "src": "data:image/png;base64," }],
        "annotations": {
            "readOnlyHint": true,
            "destructiveHint": false,
            "idempotentHint": true,
            "openWorldHint": false,
        },
        "inputSchema": {
            "type": "object",
            "properties": { "region": { "type": "string", "x-mcp-header": "Region" } },
            "required": ["region"],
        },
    });
    assert_eq!(listed_tool(find::tool()).await, expected);
    let client = connect(server().tool(find::tool()));
    assert_eq!(call(&client, "look-up", json!({ "region": "eu", "more": 1 })).await.unwrap(), "eu");
}

#[tokio::test]
async fn serde_attributes_act_as_on_fields() {
    struct Upper(String);

    fn upper<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Upper, D::Error> {
        String::deserialize(input).map(|text| Upper(text.to_uppercase()))
    }

    fn two() -> usize {
        2
    }

    #[tool]
    async fn shout(
        #[serde(deserialize_with = "upper")]
        #[schemars(with = "String")]
        text: Upper,
        #[serde(default = "two")] times: usize,
        #[serde(flatten)] approval: Approval,
        end: Option<char>,
    ) -> String {
        format!("{} {} {end:?}", text.0.repeat(times), approval.approved)
    }

    let client = connect(server().tool(shout::tool()));
    let text = call(&client, "shout", json!({ "text": "a", "approved": true })).await;
    assert_eq!(text.unwrap(), "AA true None");
}

#[tokio::test]
async fn any_error_that_converts_can_be_returned() {
    struct Closed;

    impl From<Closed> for ToolError {
        fn from(Closed: Closed) -> Self {
            Self::user("Closed today.")
        }
    }

    #[tool]
    async fn enter() -> Result<(), Closed> {
        Err(Closed)
    }

    #[tool]
    fn parse(text: String) -> Result<u8, ParseIntError> {
        text.parse()
    }

    let client = connect(server().tool(enter::tool()).tool(parse::tool()));
    assert_eq!(call(&client, "enter", json!({})).await.unwrap_err(), "Closed today.");
    assert_eq!(call(&client, "parse", json!({ "text": "7" })).await.unwrap(), "7");
    let hidden = call(&client, "parse", json!({ "text": "x" })).await.unwrap_err();
    assert!(hidden.starts_with("Internal error"), "{hidden}");
}

#[tokio::test]
async fn a_plain_function_holds_up_no_other_call() {
    #[tool]
    fn meet(barrier: State<Barrier>) -> bool {
        barrier.wait().is_leader()
    }

    let client = connect(server().state(Barrier::new(2)).tool(meet::tool()));
    let (one, other) =
        tokio::join!(call(&client, "meet", json!({})), call(&client, "meet", json!({})));
    assert_ne!(one.unwrap(), other.unwrap());
}

#[tokio::test]
async fn a_panic_in_a_plain_function_fails_its_call() {
    #[tool]
    fn crash() {
        panic!("on purpose");
    }

    let error = connect(server().tool(crash::tool())).tool("crash", json!({})).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::INTERNAL_ERROR);
}

#[tokio::test]
async fn a_tool_links_to_an_app() {
    use mcp_server::apps::{App, Apps};

    #[tool(app = "ui://chart")]
    async fn show() {}
    #[tool(app_only)]
    async fn zoom() {}

    let apps = Apps::new().app(App::new("ui://chart", "chart", "<p>"));
    let client = connect(server().extension(apps).tool(show::tool()).tool(zoom::tool()));
    let shown = crate::listed(&client, "tools/list", "tools").await;
    assert_eq!(shown["_meta"], json!({ "ui": { "resourceUri": "ui://chart" } }));
}

/// Which page to give.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Paging {
    page: u32,
    limit: Option<u32>,
}

#[tokio::test]
async fn a_flattened_struct_does_not_describe_the_whole_input() {
    #[tool]
    async fn search(text: String, #[serde(flatten)] paging: Paging) -> String {
        format!("{text} {} {:?}", paging.page, paging.limit)
    }

    let schema = listed_tool(search::tool()).await["inputSchema"].take();
    assert_eq!((schema.get("description"), &schema["required"]), (None, &json!(["text", "page"])));
}

#[test]
fn a_flattened_field_that_is_also_a_parameter_is_a_fault() {
    #[tool]
    async fn required(page: u32, #[serde(flatten)] paging: Paging) -> u32 {
        page + paging.page
    }
    #[tool]
    async fn optional(
        #[serde(rename = "limit")] most: Option<u32>,
        #[serde(flatten)] paging: Paging,
    ) -> bool {
        most == paging.limit
    }
    #[tool]
    async fn maybe(limit: u32, #[serde(flatten)] paging: Option<Paging>) -> bool {
        paging.is_some_and(|paging| paging.limit == Some(limit))
    }
    #[tool]
    async fn two_structs(#[serde(flatten)] one: Paging, #[serde(flatten)] other: Paging) -> bool {
        one.page == other.page
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Query {
        page: u32,
        #[serde(flatten)]
        paging: Paging,
    }
    #[tool]
    async fn nested(query: Query) -> u32 {
        query.page + query.paging.page
    }

    for (tool, name) in [
        (required::tool(), "page"),
        (optional::tool(), "limit"),
        (maybe::tool(), "limit"),
        (two_structs::tool(), "limit"),
        (nested::tool(), "page"),
    ] {
        let error = server().tool(tool).build().unwrap_err().to_string();
        assert!(error.contains(&format!("has `{name}` twice, once from a flattened")), "{error}");
    }
}
