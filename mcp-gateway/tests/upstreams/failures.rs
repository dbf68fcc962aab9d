//! Upstreams that are slow, die or lie.

use std::{future::ready, time::Duration};

use mcp_client::Change;
use mcp_gateway::{Upstream, Upstreams};
use mcp_server::{Tool, protocol::SubscriptionFilter};
use serde_json::json;

use crate::harness::*;

fn saying(reply: &'static str) -> Program {
    Program::of(server().tool(Tool::new("say", move || ready(reply))))
}

#[tokio::test]
async fn a_silent_or_dead_upstream_holds_up_no_other() {
    let (late, upstreams) = (saying("late"), Upstreams::new());
    late.set_broken(true);
    let silent = Program::silent().upstream("silent", MODERN).timeout(10 * PATIENCE);
    upstreams.insert(silent.start_time(Duration::from_millis(50))).unwrap();
    upstreams
        .insert(late.upstream("late", MODERN).prefix("late_").start_time(10 * PATIENCE))
        .unwrap();
    upstreams
        .insert(saying("good").upstream("good", OLDER).prefix("good_").start_time(PATIENCE))
        .unwrap();
    let client = Served::new(hub().mount(upstreams.toolset("all"))).await.client(MODERN);
    assert_eq!(names(&client).await, ["good_say"]);

    let mut changes =
        client.listen(SubscriptionFilter::new().tools_list_changed(true)).await.unwrap();
    late.set_broken(false);
    assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
    assert_eq!(text(&client, "late_say").await, "late");
}

#[tokio::test(start_paused = true)]
async fn one_that_dies_stays_listed_and_is_started_again_with_back_off() {
    for far in [MODERN, OLDER] {
        let program = saying("here");
        let gateway = Program::of(hub().mount(program.upstream("up", far).toolset()));
        let client = builder(MODERN).build(gateway.endpoint());
        assert_eq!(text(&client, "say").await, "here");
        program.set_broken(true);
        program.kill();
        for _ in 0..120 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            assert_eq!(names(&client).await, ["say"]);
            assert_eq!(
                text(&client, "say").await,
                "The server `up` could not be started: out of tea. The call did not run."
            );
        }
        assert!((8..20).contains(&program.starts()), "{} starts", program.starts());
        program.set_broken(false);
        tokio::time::sleep(Duration::from_secs(16)).await;
        assert_eq!((program.running(), &*text(&client, "say").await), (1, "here"));
    }
}

#[tokio::test]
async fn bad_entries_and_results_harm_only_themselves() {
    let program = Program::scripted(|request| {
        let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
        match (request["method"].as_str().unwrap(), request["params"]["name"].as_str()) {
            ("tools/list", _) => json!({"result": {"tools": [
                tool("text"), tool("text"), tool("hang"), tool("list"), tool("say"), tool("no spaces"), 7, ["seq", {}],
                {"name": "untyped", "inputSchema": {}, "description": null},
                {"name": "array", "inputSchema": {"type": "array"}},
                {"name": "output", "inputSchema": {"type": "object"}, "outputSchema": 3},
            ]}}),
            ("tools/call", Some("text")) => json!({"result": "text"}),
            ("tools/call", Some("list")) => json!({"result": {"content": 3}}),
            ("tools/call", _) => json!(null),
            _ => json!({"error": {"code": -32603, "message": "No"}}),
        }
    });
    let (first, liar) =
        (saying("first").upstream("first", MODERN), Upstream::new("liar", program.endpoint()));
    let server = hub()
        .mount(first.start_time(PATIENCE).toolset())
        .mount(liar.timeout(Duration::from_secs(3)).start_time(PATIENCE).toolset());
    let client = Served::new(server).await.client(MODERN);
    eventually(async || names(&client).await == ["hang", "list", "say", "text", "untyped"]).await;
    let listed = client.list_usable("tools/list", "tools").await.unwrap();
    assert_eq!(listed[4], json!({"name": "untyped", "inputSchema": {"type": "object"}}));
    for tool in ["text", "list"] {
        let reply = format!("{:?}", client.call_tool(tool, ()).await);
        assert!(reply.contains("malformed") || reply.contains("faulty reply"), "{reply}");
    }
    let (hung, said) = tokio::join!(client.call_tool("hang", ()), text(&client, "say"));
    assert!(hung.unwrap().has_unknown_outcome());
    assert_eq!(said, "first");
}

#[tokio::test]
async fn processes_start_when_they_should_and_end_with_their_upstream() {
    let [eager, lazy, next] = ["eager", "lazy", "next"].map(saying);
    let upstreams = Upstreams::new();
    upstreams.insert(eager.upstream("a", MODERN).prefix("a_").start_time(PATIENCE)).unwrap();
    upstreams.insert(lazy.upstream("b", MODERN).prefix("b_").start_time(PATIENCE).lazy()).unwrap();
    assert_eq!(upstreams.started().await.len(), 1);
    let served = Served::new(hub().mount(upstreams.toolset("all"))).await;
    let client = served.client_from(builder(MODERN).without_tool_lookup());
    assert_eq!((&*text(&client, "a_say").await, lazy.starts()), ("eager", 0));
    assert_eq!(text(&client, "b_say").await, "lazy");

    upstreams.insert(next.upstream("a", MODERN).prefix("a_").start_time(PATIENCE)).unwrap();
    assert!(upstreams.remove("b") && !upstreams.remove("b"));
    assert_eq!(
        (names(&client).await, &*text(&client, "a_say").await),
        (vec!["a_say".into()], "next")
    );
    eventually(async || eager.running() + lazy.running() == 0).await;
    upstreams.close().await;
    eventually(async || next.running() == 0).await;

    let server = hub().mount(eager.upstream("a", OLDER).toolset()).build().unwrap();
    eventually(async || eager.running() == 1).await;
    drop(server);
    eventually(async || eager.running() == 0).await;
}

#[tokio::test]
async fn one_that_hangs_does_not_keep_another_s_unlisted_resource_waiting() {
    let hanging = Program::scripted(|request| match request["method"].as_str().unwrap() {
        "resources/read" => json!(null),
        _ => json!({"error": {"code": -32601, "message": "No"}}),
    });
    let linked = mcp_server::Resource::new("doc://linked", "linked", |_| ready("L")).unlisted();
    let upstreams = Upstreams::new();
    upstreams.insert(hanging.upstream("hanging", OLDER).start_time(PATIENCE)).unwrap();
    upstreams
        .insert(
            Program::of(server().resource(linked)).upstream("good", MODERN).start_time(PATIENCE),
        )
        .unwrap();
    let client = Served::new(hub().mount(upstreams.toolset("all"))).await.client(MODERN);
    assert_eq!(
        client.read_resource("doc://linked").raw().await.unwrap()["contents"][0]["text"],
        "L"
    );
}

#[tokio::test]
async fn only_a_call_that_cannot_have_run_counts_as_refused() {
    let refusing = |name: &'static str| {
        Tool::new(name, move |ctx: mcp_server::Ctx| async move {
            if name == "late" {
                ctx.progress(1.0, None);
            }
            Err::<(), _>(mcp_server::ToolError::invalid_params("No"))
        })
    };
    let program = Program::of(server().tool(refusing("early")).tool(refusing("late")));
    for far in [MODERN, OLDER] {
        let client = gateway(program.upstream("up", far)).await.client(MODERN);
        let early = client.call_tool("early", ()).await.unwrap_err();
        assert_eq!(early.outcome(), mcp_client::Outcome::Refused);
        let late = client.call_tool("late", ()).await.unwrap_err();
        assert_eq!(late.server_error().unwrap().data, Some(json!({"keel/outcome": "unknown"})));
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_outlasts_a_restart_and_a_replacement() {
    for far in [MODERN, OLDER] {
        let document = mcp_server::Resource::new("doc://a", "a", |_| ready("A"));
        let upstream = server().resource(document).build().unwrap();
        let (program, upstreams) = (Program::serving(upstream.clone()), Upstreams::new());
        upstreams.insert(program.upstream("up", far)).unwrap();
        let client =
            builder(OLDER).build(Program::of(hub().mount(upstreams.toolset("all"))).endpoint());
        let filter = SubscriptionFilter::new().resource_subscriptions(vec!["doc://a".into()]);
        let mut changes = client.listen(filter).await.unwrap();
        let faults: [&dyn Fn(); 3] = [&|| (), &|| program.kill(), &|| {
            upstreams.insert(program.upstream("up", far)).unwrap()
        }];
        for fault in faults {
            fault();
            while tokio::time::timeout(PATIENCE, changes.next()).await.is_ok() {}
            upstream.resource_updated("doc://a");
            let change = tokio::time::timeout(PATIENCE, changes.next()).await.unwrap();
            assert_eq!(
                (change.unwrap().unwrap(), program.running()),
                (Change::Resource("doc://a".into()), 1)
            );
        }
    }
}
