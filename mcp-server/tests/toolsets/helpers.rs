//! Extractors, pages, Base64, links and errors that say when to retry.

use std::{
    collections::HashMap,
    panic::{RefUnwindSafe, UnwindSafe},
};

use mcp_server::{
    Base64, Ctx, FromCtx, Json, PageCursor, Principal, ResourceTemplate, Tool, ToolError,
    expand_uri, protocol, store::MemoryStore, testing::TestClient,
};
use proptest::{prelude::*, test_runner::RngSeed};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{support::*, *};

#[derive(Clone, Debug)]
struct Key(&'static str);

/// Keeps the context, as an extractor may.
struct Signed(Key, Ctx);

impl FromCtx for Signed {
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
        let key = ctx.principal().and_then(|it| it.value().cloned());
        Ok(Self(key.ok_or_else(|| ToolError::user("No key."))?, ctx.clone()))
    }
}

#[tokio::test]
async fn an_extractor_gets_a_principals_value_which_shows_nowhere_else() {
    fn with_all_traits<T: Clone + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>(
        it: T,
    ) -> T {
        it
    }
    let ada =
        with_all_traits(Principal::new("ada").with_value(Key("old")).with_value(Key("hunter2")));
    assert!(ada == Principal::new("ada") && !format!("{ada:?}").contains("hunter2"));
    let server = serving(Tool::new("t", |Signed(key, ctx): Signed| async move {
        ctx.confirm("go", "Go?").await.map(|()| key.0)
    }));
    for client in both_eras(&server) {
        assert_fails(&client.tool("t", json!({})).await.unwrap(), "No key.");
        assert_eq!(
            text(&client.principal(ada.clone()).tool("t", json!({})).confirm("go").await.unwrap()),
            "hunter2"
        );
    }
}

#[derive(Deserialize, JsonSchema)]
struct Paging {
    cursor: Option<PageCursor>,
}

fn numbers(name: &str) -> Tool {
    Tool::new(name, |ctx: Ctx, Paging { cursor }: Paging| async move {
        let start: u8 = ctx.position(cursor).await?.unwrap_or(0);
        ctx.page(start..start + 2, (start == 0).then_some(2)).await
    })
}

#[tokio::test]
async fn a_cursor_works_on_any_replica_but_only_for_its_caller_and_tool() {
    let store = MemoryStore::new();
    let replica = |life| {
        limited(|it| it.state_life = life)
            .store(store.clone())
            .tool(numbers("a"))
            .tool(numbers("b"))
            .build()
            .unwrap()
    };
    let (a, b) = (replica(60 * SECOND), replica(60 * SECOND));
    let page = async |server, who, tool, cursor: &Value| {
        client_of(server, who, &[]).tool(tool, json!({ "cursor": cursor })).await.unwrap()
    };
    let first = page(&a, "ada", "a", &json!("")).await.structured_content.unwrap();
    let cursor = &first["nextCursor"];
    assert_eq!(first["items"], json!([0, 1]));
    assert_eq!(
        page(&b, "ada", "a", cursor).await.structured_content.unwrap(),
        json!({ "items": [2, 3] })
    );

    let cut = json!(cursor.as_str().unwrap()[..60]);
    for (who, tool, cursor) in
        [("bob", "a", cursor), ("ada", "b", cursor), ("ada", "a", &cut), ("ada", "a", &json!("2"))]
    {
        assert_fails(
            &page(&b, who, tool, cursor).await,
            "belongs to another tool or caller. Start again",
        );
    }
    let as_state = json!({ "name": "a", "arguments": {}, "requestState": cursor });
    assert!(client_of(&a, "ada", &[]).request("tools/call", as_state).await.is_err());
    let brief = replica(Duration::ZERO);
    let expired = page(&brief, "ada", "a", &Value::Null).await.structured_content.unwrap();
    assert_fails(&page(&a, "ada", "a", &expired["nextCursor"]).await, "The cursor has expired");
}

#[tokio::test]
async fn bytes_travel_as_base64_and_data_goes_with_blocks() {
    #[derive(Deserialize, JsonSchema)]
    struct Upload {
        bytes: Base64,
    }
    let tool = Tool::new("t", |Upload { bytes }: Upload| async move {
        Json([bytes]).summary("Stored.").with_content([protocol::Resource::new("a://b", "b")])
    });
    assert!(tool.info().input_schema["properties"]["bytes"].to_string().contains("Base64"));
    let client = TestClient::new(&serving(tool));
    for sent in ["/wA=", "/wA", "/w\r\nA=\n"] {
        let result = json!(client.tool("t", json!({ "bytes": sent })).await.unwrap());
        assert_eq!(result["structuredContent"], json!(["/wA="]));
        assert_eq!(
            [&result["content"][0]["text"], &result["content"][1]["type"]],
            ["Stored.", "resource_link"]
        );
    }
    assert_fails(&client.tool("t", json!({ "bytes": "a?==" })).await.unwrap(), "not Base64");
}

#[tokio::test]
async fn an_error_says_when_to_retry() {
    let error = ToolError::retry_after(Duration::from_millis(1500), "The upstream is busy.");
    assert!(error.is_user());
    let server = serving(Tool::new("t", move || std::future::ready(Err::<(), _>(error.clone()))));
    let result = TestClient::new(&server).tool("t", json!({})).await.unwrap();
    assert_fails(&result, "The upstream is busy. Try again in 2 s.");
    assert_eq!(result.structured_content, Some(json!({ "retryAfterMs": 1500 })));
}

#[test]
fn templates_expand_with_each_operator() {
    let all =
        json!({ "a": "x y", "n": 7, "none": null, "list": ["p", "q/r"], "map": { "k": "v w" } });
    for (template, uri) in [
        ("é/{a,n}{#a}", "%C3%A9/x%20y,7#x%20y"),
        ("{a:1}{.n,none}{/list*}{;n}", "x.7/p/q%2Fr;n=7"),
        (
            "{+list}{?none,list,map}{&list*,map*}",
            "p,q/r?list=p,q%2Fr&map=k,v%20w&list=p&list=q%2Fr&k=v%20w",
        ),
    ] {
        let mut used = all.as_object().cloned().unwrap();
        used.retain(|name, _| template.split(|c: char| !c.is_alphabetic()).any(|it| it == name));
        assert_eq!(expand_uri(template, used).unwrap(), uri);
    }
    for (template, values, cause) in [
        ("a://{x}", json!({}), "`x` needs a value"),
        ("a://{x}", json!({ "x": 1, "y": 2 }), "no variable `y`"),
        ("a://{x", json!({}), "never closed"),
        ("a://{x}", json!([1]), "a struct or a map"),
    ] {
        let error = expand_uri(template, values).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_link_matches_its_template_with_the_same_values(values in prop::array::uniform3("[a1é /?#%&=+:@;.,]{1,8}|%2[5F]")) {
        let text = "forge://{repo}/files/{+path}{?at}";
        let template = ResourceTemplate::new(text, "file", |_, _, _: HashMap<String, String>| async { "" });
        let values = json!({ "repo": values[0], "path": values[1], "at": values[2] });
        prop_assert_eq!(template.match_uri(&expand_uri(text, &values).unwrap()).map(Value::from), Some(values));
    }
}
