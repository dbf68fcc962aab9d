//! Toolsets that stand behind a search.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use mcp_server::{
    Catalog, Ctx, Json, Selection, Server, TaskOptions, Tool, Toolset, testing::TestClient,
};
use serde_json::{Value, json};

use crate::{support::*, *};

fn issues() -> Toolset {
    let close = Tool::new("close_issue", |ctx: Ctx, Number { n }: Number| async move {
        ctx.confirm("go", "Close it?").await?;
        ctx.once("close", || async { Ok(format!("Closed {n}")) }).await
    });
    Toolset::new("issues")
        .tool(close.description("Marks a bug report as done.").scopes(["write"]))
        .tool(
            Tool::new("getIssue", |Number { n }: Number| async move { Json([n]) }).read_only(true),
        )
        .tool(telling("purge_issues").visible(|ctx| ctx.has_scope("admin")))
}

fn github() -> Toolset {
    let builds = Toolset::new("builds")
        .tool(telling("rerun_build").task(TaskOptions::new()))
        .searchable("builds");
    let github = Toolset::new("github").searchable("GitHub").mount(issues()).mount(builds);
    github.tool(telling("status").always_listed()).prefix("gh_").state("github")
}

fn server() -> Server {
    builder().state("server").tool(telling("issue_outside")).mount(github()).build().unwrap()
}

async fn found(client: &TestClient, query: &str) -> Vec<String> {
    let found: Vec<Value> =
        serde_json::from_str(&said(client, "gh_search_tools", json!({ "query": query })).await)
            .unwrap_or_default();
    found
        .iter()
        .map(|tool| format!("{} {}", tool["callWith"], tool["name"]).replace('"', ""))
        .collect()
}

fn inner(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

#[tokio::test]
async fn three_tools_are_listed_and_find_only_what_the_caller_sees() {
    let (ada, admin) = (client_of(&server(), "ada", &[]), client_of(&server(), "root", &["admin"]));
    assert_eq!(
        names(&ada).await,
        [
            "gh_call_read_tool",
            "gh_call_write_tool",
            "gh_search_tools",
            "gh_status",
            "issue_outside"
        ]
    );
    let hints: Vec<_> = ada
        .list_tools()
        .await
        .unwrap()
        .iter()
        .map(|it| json!(it.annotations)["readOnlyHint"].take())
        .collect();
    assert_eq!(hints[..3], [true, false, true]);
    assert_eq!(found(&ada, "closing bugs").await, ["gh_call_write_tool gh_close_issue"]);
    assert_eq!(
        found(&ada, "get an issue").await,
        ["gh_call_read_tool gh_getIssue", "gh_call_write_tool gh_close_issue"]
    );
    assert_eq!([found(&ada, "purge").await.len(), found(&admin, "purge").await.len()], [0, 1]);
    assert_eq!(found(&ada, "Show it").await, ["gh_call_read_tool gh_getIssue"]);
    assert_eq!(found(&ada, "gh_rerun_build").await[0], "gh_call_write_tool gh_rerun_build");
    for query in ["status".into(), String::new(), "é".repeat(100_000)] {
        assert!(
            said(&ada, "gh_search_tools", json!({ "query": query })).await.starts_with("No tool")
        );
    }
}

#[tokio::test]
async fn a_call_through_it_is_a_direct_call() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let toolset = github().around(move |_, next| {
        counted.fetch_add(usize::from(next.entry().name() == "getIssue"), SeqCst);
        next.run()
    });
    let server = builder().mount(toolset).ignore_arguments(["toolCallId"]).build().unwrap();
    for client in both_eras(&server) {
        let [ada, bob] = [&["write"][..], &[]].map(|scopes| {
            client.clone().principal(Principal::new("ada").with_scopes(scopes.iter().copied()))
        });
        for arguments in
            [json!({ "n": 7 }), json!({ "n": "7" }), json!(r#"{"n":7}"#), json!({ "m": 7 })]
        {
            let mut outer = inner("gh_getIssue", arguments.clone());
            outer["toolCallId"] = "1".into();
            assert_eq!(
                ada.tool("gh_call_read_tool", outer).await,
                ada.tool("gh_getIssue", arguments).await
            );
        }
        let close = inner("gh_close_issue", json!({ "n": 7 }));
        assert_eq!(
            text(&ada.tool("gh_call_write_tool", close.clone()).confirm("go").await.unwrap()),
            "Closed 7"
        );
        assert_eq!(said(&bob, "gh_call_write_tool", close).await, "This needs the scopes: write");
    }
    assert_eq!(runs.load(SeqCst), 16);
    let mut task = TestClient::new(&server)
        .with_tasks()
        .tool("gh_call_write_tool", json!({ "name": "gh_rerun_build" }));
    assert!(matches!(task.next().await, Some(Event::Task(_))));
    assert_eq!(text(&task.await.unwrap()), "github");
}

#[tokio::test]
async fn each_of_the_two_reaches_only_its_own_kind_in_its_own_toolset() {
    let client = client_of(&server(), "ada", &["write"]);
    let through = async |outer, arguments| client.tool(outer, arguments).await.unwrap();
    let n = json!({ "n": 7 });
    assert_fails(
        &through("gh_call_read_tool", inner("gh_close_issue", n.clone())).await,
        "with `gh_call_write_tool`",
    );
    assert_fails(
        &through("gh_call_write_tool", inner("gh_getIssue", n)).await,
        "with `gh_call_read_tool`",
    );
    for name in ["issue_outside", "gh_purge_issues", "gh_call_write_tool", "gh_status", "none"] {
        assert_fails(
            &through("gh_call_write_tool", inner(name, json!({}))).await,
            "Find one with `gh_search_tools`",
        );
    }
    assert_fails(
        &through("gh_call_read_tool", json!({ "name": "gh_getIssue", "n": 7 })).await,
        "inside `arguments`",
    );
    assert_fails(&through("gh_call_read_tool", json!({ "name": 7 })).await, "`name` must be");
}

#[tokio::test]
async fn a_selection_narrows_the_search_and_keeps_it() {
    let narrow = server().select(&Selection::new().toolsets(["issues"]).read_only(true)).unwrap();
    let client = TestClient::new(&narrow);
    assert_eq!(names(&client).await, ["gh_call_read_tool", "gh_search_tools"]);
    assert_eq!(found(&client, "issue or build").await, ["gh_call_read_tool gh_getIssue"]);
}

#[tokio::test]
async fn it_follows_catalogs_and_sources() {
    let (catalog, own) = (Catalog::new(), Catalog::new());
    own.tools().insert(telling("tenant_report")).unwrap();
    let source = move |ctx: Ctx| {
        std::future::ready(Ok(ctx.principal().map_or_else(Catalog::new, |_| own.clone())))
    };
    let server = builder().mount(github().catalog(&catalog).source(source)).build().unwrap();
    let (anyone, ada) = (TestClient::new(&server), client_of(&server, "ada", &[]));
    assert!(found(&anyone, "plugin or tenant").await.is_empty());
    catalog.tools().insert(telling("plugin")).unwrap();
    assert_eq!(
        [
            found(&anyone, "plugin or tenant").await.len(),
            found(&ada, "plugin or tenant").await.len()
        ],
        [1, 2]
    );
    assert_eq!(
        said(&ada, "gh_call_write_tool", json!({ "name": "gh_tenant_report" })).await,
        "github"
    );
}

#[tokio::test]
async fn six_hundred_tools_are_listed_in_a_few_hundred_tokens() {
    let tools =
        (0..600).map(|n| telling(&format!("tool_{n}")).description("Does a thing. ".repeat(20)));
    let toolset = Toolset::new("all")
        .tools(tools)
        .state("ran")
        .prefix("gh_")
        .searchable("GitHub's issues and builds");
    let client = TestClient::new(&builder().mount(toolset).build().unwrap());
    let listed = json!(client.list_tools().await.unwrap()).to_string();
    assert!(listed.len() < 1800, "{}: {listed}", listed.len());
    assert_eq!(found(&client, "thing").await.len(), 5);
}
