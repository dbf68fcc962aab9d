//! Methods as definitions.

#![deny(warnings, unused_qualifications, clippy::pedantic)]

use std::{cell::Cell, fmt::Display, rc::Rc, sync::Arc};

use mcp_macros::{tool, toolset};
use mcp_server::{Ctx, FromCtx, Local, Principal, State, ToolError, macro_support::schemars};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{call, connect, prompt_text, read, server};

struct User(String);

impl FromCtx for User {
    fn from_ctx(ctx: &Ctx) -> Result<Self, ToolError> {
        ctx.principal().map(|it| Self(it.subject().into())).ok_or_else(|| ToolError::user("Who?"))
    }
}

struct PullRequests(&'static str);

#[toolset]
impl PullRequests {
    /// Closes one.
    #[tool(destructive, timeout = "1m 30s")]
    async fn close(&self, #[from_ctx] user: User, number: u64) -> Result<String, ToolError> {
        tokio::task::yield_now().await;
        Ok(format!("{} closed {number} on {}", user.0, self.host()))
    }

    #[tool]
    fn plain(&self) -> &'static str {
        self.0
    }

    #[mcp_macros::tool]
    fn owned(self: Arc<Self>, other: State<Self>) -> bool {
        std::ptr::eq(Arc::as_ptr(&{ self }), &raw const *{ other })
    }

    #[tool(local)]
    fn on_engine(self: &Arc<Self>, count: Rc<Cell<u8>>) -> String {
        format!("{} {}", self.0, { count }.get())
    }

    #[tool(with = |tool| tool.title(format!("Free on {}", self.0)))]
    fn free(a: u8, #[cfg(not(test))] absent: Absent) -> u8 {
        a
    }

    #[tool]
    #[cfg(not(test))]
    fn absent(&self, absent: Absent) {}

    #[prompt(with = |it| it.complete("topic", |own: State<Self>, _| async move { Ok(vec![own.0.to_owned()]) }))]
    fn review(&self, #[from_ctx] User(name): User, topic: String) -> String {
        topic + self.0 + &name
    }

    fn host(&self) -> &str {
        self.0
    }
}

#[toolset(pages)]
impl PullRequests {
    #[resource("pulls://{number}")]
    fn page(&self, uri: String, number: u8) -> String {
        uri + &format!(" {number} {}", self.0)
    }

    #[resource("pulls://all")]
    fn all(&self) -> String {
        self.0.into()
    }
}

#[tokio::test]
async fn methods_get_their_own_value() {
    let (public, engine) =
        (Arc::new(PullRequests("public")), Local::thread(|| Cell::new(7_u8)).unwrap());
    let server = server()
        .state(engine)
        .mount(public.shared_toolset().prefix("gh_"))
        .mount(public.shared_pages_toolset());
    let server = server.mount(PullRequests("corp").toolset().prefix("corp_"));
    let anonymous = connect(server);
    let client = anonymous.clone().principal(Principal::new("ada"));
    assert_eq!(call(&anonymous, "gh_close", json!({ "number": 1 })).await.unwrap_err(), "Who?");
    for (tool, arguments, text) in [
        ("gh_close", json!({ "number": 1 }), "ada closed 1 on public"),
        ("corp_close", json!({ "number": 2 }), "ada closed 2 on corp"),
        ("corp_plain", json!({}), "corp"),
        ("corp_owned", json!({}), "true"),
        ("corp_on_engine", json!({}), "corp 7"),
        ("corp_free", json!({ "a": 3 }), "3"),
    ] {
        assert_eq!(call(&client, tool, arguments).await.unwrap(), text);
    }
    let tools = json!(client.list_tools().await.unwrap());
    assert_eq!(
        (&tools[0]["description"], &tools[0]["inputSchema"]["required"]),
        (&json!("Closes one."), &json!(["number"]))
    );
    assert_eq!((&tools[1]["title"], tools.as_array().unwrap().len()), (&json!("Free on corp"), 10));
    assert_eq!(prompt_text(&client, "corp_review", json!({ "topic": "a" })).await, "acorpada");
    let typed = json!({ "ref": { "type": "ref/prompt", "name": "corp_review" }, "argument": { "name": "topic", "value": "" } });
    assert_eq!(
        client.request("completion/complete", typed).await.unwrap()["completion"]["values"],
        json!(["corp"])
    );
    assert_eq!(
        [&read(&client, "pulls://4").await["text"], &read(&client, "pulls://all").await["text"]],
        ["pulls://4 4 public", "public"]
    );
}

#[test]
fn it_is_named_after_its_type_or_block() {
    let toolsets = [PullRequests("").toolset(), PullRequests("").pages_toolset()];
    let shown = format!("{toolsets:?}");
    assert!(shown.contains(r#""pull_requests""#) && shown.contains(r#""pages""#), "{shown}");
}

trait Backend: Send + Sync + 'static {
    type Id: DeserializeOwned + schemars::JsonSchema + Display + Send;
    type Caller: FromCtx;
}

impl Backend for () {
    type Id = u8;
    type Caller = Ctx;
}

struct Table<B, const N: usize>(B);

#[toolset]
impl<B, const N: usize> Table<B, N>
where
    B: Backend,
{
    #[tool]
    async fn get(
        &self,
        #[from_ctx] _caller: B::Caller,
        id: B::Id,
        others: Option<Vec<B::Id>>,
        plain: bool,
    ) -> String {
        tokio::task::yield_now().await;
        format!("{N} {id} {:?} {plain}", others.map(|it| it.len()))
    }
}

#[tokio::test]
async fn a_generic_type_can_name_its_parameters_in_arguments() {
    let client = connect(server().mount(Table::<(), 3>(()).toolset()));
    assert_eq!(
        call(&client, "get", json!({ "id": "7", "others": [1], "plain": true })).await.unwrap(),
        "3 7 Some(1) true"
    );
    assert!(
        call(&client, "get", json!({ "id": 300, "plain": true }))
            .await
            .unwrap_err()
            .contains("255")
    );
}

#[tokio::test]
async fn a_function_takes_an_extractor_a_timeout_and_a_budget() {
    #[tool(timeout = "10ms", result_budget = 1000, always_listed)]
    async fn wait(#[from_ctx] user: User) -> String {
        std::future::pending::<()>().await;
        user.0
    }
    let client = connect(server().tool(wait::tool())).principal(Principal::new("ada"));
    assert!(call(&client, "wait", json!({})).await.unwrap_err().contains("time limit of 10ms"));
    assert_eq!(client.list_tools().await.unwrap()[0].name, "read_more");
}
