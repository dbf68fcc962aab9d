//! Results that are past their budget, and reading on.

use mcp_server::{
    CallToolResult, Catalog, ContentBlock, Ctx, Json, Server, TaskOptions, Tool, Toolset,
    protocol::{EmbeddedResource, TextResourceContents},
    store::{MemoryStore, SqliteStore},
    testing::TestClient,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;
use tokio::time::sleep;

use crate::{support::*, *};

const BUDGET: usize = 1000;

fn giving(name: &str, result: CallToolResult) -> Tool {
    Tool::new(name, move || std::future::ready(result.clone()))
}

fn lines(count: usize) -> String {
    (0..count).map(|n| format!("This is line {n}.\n")).collect()
}

fn long() -> Tool {
    giving("long", CallToolResult::text(lines(1000)))
}

fn note(result: &CallToolResult) -> &str {
    result.content.last().unwrap().as_text().unwrap()
}

fn cursor(result: &CallToolResult) -> Option<&str> {
    note(result).strip_prefix("[This is part")?.split('"').nth(1)
}

/// A result and all that follow it, each of which is a success within the budget.
async fn parts(client: &TestClient, first: CallToolResult) -> Vec<CallToolResult> {
    let mut parts = vec![first];
    while let Some(cursor) = cursor(parts.last().unwrap()) {
        parts.push(client.tool("read_more", json!({ "cursor": cursor })).await.unwrap());
    }
    for part in &parts {
        let bytes: usize =
            part.content.iter().filter_map(ContentBlock::as_text).map(str::len).sum();
        assert!(bytes <= BUDGET && !part.failed(), "{part:?}");
    }
    parts
}

fn joined(parts: &[CallToolResult]) -> String {
    parts.iter().map(text).collect()
}

#[tokio::test]
async fn it_is_cut_at_lines_and_read_on_at_another_replica() {
    let store = MemoryStore::new();
    let [a, b] = [(); 2].map(|()| {
        builder().store(store.clone()).result_budget(BUDGET).tool(long()).build().unwrap()
    });
    for (a, b) in both_eras(&a).into_iter().zip(both_eras(&b)) {
        let parts = parts(&b, a.tool("long", json!({})).await.unwrap()).await;
        assert!(parts.iter().all(|part| text(part).ends_with(".\n")));
        assert_eq!(joined(&parts), lines(1000));
        assert_eq!(
            note(parts.last().unwrap()),
            format!("[This is part {0} of {0} of the result, and the last.]", parts.len())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_rest_is_for_its_caller_with_the_tools_scopes_and_for_a_short_time() {
    let server = builder().tool(long().scopes(["s"]).result_budget(BUDGET)).build().unwrap();
    let ada = client_of(&server, "ada", &["s"]);
    let first = ada.tool("long", json!({})).await.unwrap();
    let cursor = cursor(&first).unwrap();
    let read = async |client: &TestClient, cursor: &str| {
        said(client, "read_more", json!({ "cursor": cursor })).await
    };
    let refusal = read(&client_of(&server, "bob", &["s"]), cursor).await;
    assert!(refusal.contains("has expired, was altered, or belongs to another caller"));
    for forged in ["", "a.b.c", &format!("x{cursor}"), &cursor.replace(".0.", ".999.")] {
        assert_eq!(read(&ada, forged).await, refusal);
    }
    assert_eq!(read(&client_of(&server, "ada", &[]), cursor).await, "This needs the scopes: s");
    sleep(899 * SECOND).await;
    assert!(read(&ada, cursor).await.starts_with("This is line"));
    sleep(2 * SECOND).await;
    assert_eq!(read(&ada, cursor).await, refusal);
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_a_task_lasts_as_long_as_the_task() {
    let server =
        builder().result_budget(BUDGET).tool(long().task(TaskOptions::new())).build().unwrap();
    let client = TestClient::new(&server).with_tasks();
    let first = client.tool("long", json!({})).await.unwrap();
    sleep(3600 * SECOND).await;
    assert_eq!(joined(&parts(&client, first).await), lines(1000));
}

#[tokio::test]
async fn past_the_quota_a_success_stays_one_and_effects_keep_their_room() {
    let pay = Tool::new("pay", |ctx: Ctx| async move {
        ctx.once("charge", || async { Ok("paid".to_owned()) }).await
    });
    let server = builder()
        .store(MemoryStore::new().quota(10_000))
        .result_budget(BUDGET)
        .tool(long())
        .tool(pay);
    let client = TestClient::new(&server.build().unwrap());
    for count in [9, 1] {
        let parts = parts(&client, client.tool("long", json!({})).await.unwrap()).await;
        assert!(
            parts.len() == count && lines(1000).starts_with(&joined(&parts)),
            "{}",
            parts.len()
        );
        assert!(note(parts.last().unwrap()).contains("no room to keep the rest"));
    }
    assert_eq!(called(&client, "pay").await, "paid");
}

#[tokio::test]
async fn data_with_a_schema_stays_whole_and_other_data_goes_on_as_text() {
    let data = json!({ "lines": lines(200) });
    let (typed, mut untyped) = (data.clone(), CallToolResult::text("Lines."));
    untyped.structured_content = Some(data.clone());
    let typed =
        Tool::new("typed", move || std::future::ready(Json(typed.as_object().cloned().unwrap())));
    let client = TestClient::new(
        &builder()
            .result_budget(BUDGET)
            .tool(typed)
            .tool(giving("untyped", untyped))
            .build()
            .unwrap(),
    );
    let typed = parts(&client, client.tool("typed", json!({})).await.unwrap()).await;
    assert_eq!(
        (&typed[0].structured_content, joined(&typed)),
        (&Some(data.clone()), data.to_string())
    );
    let untyped = parts(&client, client.tool("untyped", json!({})).await.unwrap()).await;
    let start = untyped[0].content[1].as_text().unwrap();
    assert_eq!(
        (&untyped[0].structured_content, format!("{start}{}", joined(&untyped[1..]))),
        (&None, data.to_string())
    );
}

#[tokio::test]
async fn a_long_error_is_cut_and_stays_an_error() {
    let tool = Tool::new("t", || async { Err::<(), _>(mcp_server::ToolError::user(lines(100))) });
    let client = TestClient::new(&serving(tool.result_budget(BUDGET)));
    let mut first = client.tool("t", json!({})).await.unwrap();
    assert_eq!(first.is_error.take(), Some(true));
    assert_eq!(joined(&parts(&client, first).await), lines(100));
}

#[tokio::test]
async fn images_stay_and_later_texts_follow_in_the_rest() {
    let image = json!({ "type": "image", "data": "AAAA".repeat(1000), "mimeType": "image/png" });
    let file = |uri| EmbeddedResource::new(TextResourceContents::new(uri, lines(60))).into();
    let blocks = vec![file("a://1"), file("a://2"), serde_json::from_value(image.clone()).unwrap()];
    let client =
        TestClient::new(&serving(giving("t", CallToolResult::new(blocks)).result_budget(BUDGET)));
    let parts = parts(&client, client.tool("t", json!({})).await.unwrap()).await;
    let first = json!(parts[0].content);
    let whole =
        format!("{}{}", first[0]["resource"]["text"].as_str().unwrap(), joined(&parts[1..]));
    assert_eq!((&first[1], whole), (&image, format!("{0}\n\na://2:\n{0}", lines(60))));
}

#[tokio::test]
async fn the_innermost_budget_counts_and_read_more_is_there_only_with_one() {
    let roomy = Toolset::new("roomy").prefix("roomy_").result_budget(100_000).tool(long());
    let whole = giving("whole", CallToolResult::text(lines(1000))).result_budget(usize::MAX);
    let client = TestClient::new(
        &builder().result_budget(BUDGET).mount(roomy).tool(whole.clone()).build().unwrap(),
    );
    assert_eq!(
        [called(&client, "roomy_long").await, called(&client, "whole").await],
        [lines(1000), lines(1000)]
    );

    let catalog = Catalog::new();
    let server = builder().tool(whole).catalog(&catalog).build().unwrap();
    assert_eq!(names(&TestClient::new(&server)).await, ["whole"]);
    let fault = catalog.tools().insert(long().result_budget(BUDGET)).unwrap_err();
    assert!(fault.to_string().contains("needs the tool `read_more`"), "{fault}");
}

#[tokio::test]
async fn pages_of_format_1_open() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("db");
    let dump = concat!(
        include_str!("../durable/samples/sqlite-1.sql"),
        include_str!("../durable/samples/sqlite-1-pages.sql")
    );
    rusqlite::Connection::open(&path).unwrap().execute_batch(dump).unwrap();
    let server =
        builder().result_budget(BUDGET).tool(long()).store(SqliteStore::open(path).await.unwrap());
    let client = client_of(&server.build().unwrap(), "ada", &["s"]);
    let page = said(&client, "read_more", json!({ "cursor": "6RFiuLH2DzAgSN8Wqt9dNw.0.1" })).await;
    assert!(page.starts_with("This is line") && lines(60).ends_with(&page), "{page}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_comes_back_whole(
        runs in prop::collection::vec((prop::sample::select(&["a", "é", "🦀", " ", "\r\n", "\n\n", "},"][..]), 1..900_usize), 1..20),
    ) {
        let whole: String = runs.iter().map(|(piece, count)| piece.repeat(*count)).collect();
        let server: Server = serving(giving("t", CallToolResult::text(&whole)).result_budget(BUDGET));
        let parts = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let client = TestClient::new(&server);
            parts(&client, client.tool("t", json!({})).await.unwrap()).await
        });
        prop_assert_eq!(joined(&parts), &*whole);
        prop_assert!(parts.len() <= 1 + whole.len() / (BUDGET / 3));
    }
}
