//! Middleware that reads, changes and replaces results.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use mcp_server::{
    CallToolResult, ContentBlock, Json, Output, Prompt, Resource, Tool, ToolError,
    protocol::{ErrorObject, GetPromptResult},
    testing::TestClient,
};
use serde_json::json;

use crate::{support::*, *};

#[derive(serde::Serialize, schemars::JsonSchema)]
struct User {
    name: String,
    age: u8,
}

fn user() -> Tool {
    Tool::new("user", || async {
        Json(User { name: "a \"secret\"".into(), age: 7 })
            .with_content([ContentBlock::text("\"secret\"")])
    })
}

#[tokio::test]
async fn redaction_reaches_data_its_copy_prompts_and_resources() {
    let server = builder()
        .tool(user())
        .prompt(Prompt::new("p", |_, _: HashMap<String, String>| async { "\"secret\"" }))
        .resource(Resource::new("a://b", "b", |_| async { "\"secret\"" }))
        .around(|_, next| async move {
            let mut output = next.run().await?;
            output.edit_text(|text| *text = text.replace("\"secret\"", "\"\"hidden"));
            Ok(output)
        });
    for client in both_eras(&server.build().unwrap()) {
        let result = client.tool("user", json!({})).await.unwrap();
        let data = json!({ "name": "a \"\"hidden", "age": 7 });
        assert_eq!(
            (text(&result).parse().ok(), &result.structured_content),
            (Some(data.clone()), &Some(data))
        );
        let all = json!([
            json!(result),
            json!(client.prompt("p", json!({})).await.unwrap()),
            json!(client.resource("a://b").await.unwrap())
        ])
        .to_string();
        assert_eq!((all.matches("hidden").count(), all.contains("secret")), (5, false), "{all}");
    }
}

#[tokio::test]
async fn what_it_returns_is_held_to_the_output_schema() {
    type Change = fn(Output) -> Output;
    let changes: [(Change, Option<&str>); 5] = [
        (
            |mut it| {
                it.as_tool_mut().unwrap().structured_content.as_mut().unwrap()["age"] = 8.into();
                it
            },
            None,
        ),
        (
            |mut it| {
                it.as_tool_mut().unwrap().structured_content.as_mut().unwrap()["age"] =
                    "old".into();
                it
            },
            Some("does not fit its output schema"),
        ),
        (|_| CallToolResult::text("Only text.").into(), Some("no structured content")),
        (|_| CallToolResult::error("Refused.").into(), Some("Refused.")),
        (|_| GetPromptResult::new(Vec::new()).into(), Some("another kind of result")),
    ];
    for (change, failure) in changes {
        let server = builder()
            .tool(user())
            .around(move |_, next| async move { next.run().await.map(change) });
        match (TestClient::new(&server.build().unwrap()).tool("user", json!({})).await, failure) {
            (Ok(result), None) => assert_eq!(result.structured_content.unwrap()["age"], 8),
            (Ok(result), Some(cause)) => assert_fails(&result, cause),
            (Err(error), cause) => assert!(error.message.contains(cause.unwrap()), "{error:?}"),
        }
    }
}

#[tokio::test]
async fn a_cached_result_is_given_again_but_not_for_another_schema() {
    let cache = Arc::new(Mutex::new(None::<Output>));
    let other = Tool::new("other", || async { Json([1]) });
    let server = builder().tool(user()).tool(other).around(move |_, next| {
        let (cache, cached) = (cache.clone(), cache.lock().unwrap().clone());
        async move {
            let Some(cached) = cached else {
                let output = next.run().await?;
                *cache.lock().unwrap() = Some(output.clone());
                return Ok(output);
            };
            Ok(cached.meta("cached", true))
        }
    });
    let client = TestClient::new(&server.build().unwrap());
    let (first, second) = (
        client.tool("user", json!({})).await.unwrap(),
        client.tool("user", json!({})).await.unwrap(),
    );
    assert_eq!(
        (&first.structured_content, &second.meta.unwrap()["cached"]),
        (&second.structured_content, &json!(true))
    );
    assert_fails(&client.tool("other", json!({})).await.unwrap(), "does not fit its output schema");
}

#[tokio::test]
async fn another_servers_error_is_passed_on_as_it_is() {
    for error in [ErrorObject::new(-32002, "Gone."), ErrorObject::new(7, "Odd.").data(json!([1]))] {
        let forwarded = ToolError::forward(error.clone());
        let server = builder().tool(user()).resource(Resource::new("a://b", "b", |_| async { "" }));
        let server = server.around(move |_, _| std::future::ready(Err(forwarded.clone())));
        for client in both_eras(&server.build().unwrap()) {
            assert_eq!(client.tool("user", json!({})).await.unwrap_err(), error);
            assert_eq!(client.resource("a://b").await.unwrap_err(), error);
        }
    }
}
