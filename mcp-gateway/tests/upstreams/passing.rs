//! What passes through, in each pair of eras.
#![allow(deprecated, reason = "upstreams still log")]

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use mcp_client::{Change, Detached, Handlers};
use mcp_gateway::{Upstream, Upstreams};
use mcp_server::{
    Catalog, CompletionRequest, Ctx, Prompt, Resource, ResourceTemplate, TaskOptions, Tool,
    ToolError,
    apps::{self, App, AppTool, Apps},
    protocol::{JsonObject, LoggingLevel, SubscriptionFilter},
    skills::Skills,
};
use parking_lot::Mutex;
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::harness::*;

type Texts = HashMap<String, String>;

#[tokio::test]
async fn prompts_resources_templates_and_completions() {
    let suggest = |_: Ctx, typed: CompletionRequest| {
        ready(Ok(vec![format!("{}!{:?}", typed.value, typed.arguments)]))
    };
    let greet = Prompt::new("greet", |_, given: Texts| ready(format!("Hi, {}", given["who"])));
    let row =
        ResourceTemplate::new("db://{id}", "row", |_, _, given: Texts| ready(given["id"].clone()));
    let program = Program::of(
        server()
            .prompt(
                greet
                    .argument(mcp_server::protocol::PromptArgument::new("who"))
                    .complete("who", suggest),
            )
            .resource(Resource::new("doc://a", "a", |_| ready("A")))
            .resource(Resource::new("doc://linked", "linked", |_| ready("L")).unlisted())
            .resource(row.complete("id", suggest)),
    );
    for (near, far) in PAIRS {
        let toolset = program.upstream("up", far).start_time(PATIENCE).toolset().prefix("up_");
        let client = Served::new(hub().mount(toolset)).await.client(near);
        assert_eq!(client.list_prompts().await.unwrap()[0].name, "up_greet");
        assert_eq!(client.list_resources().await.unwrap().len(), 1);
        assert_eq!(client.list_resource_templates().await.unwrap().len(), 1);
        let prompt = client.get_prompt("up_greet", json!({"who": "Ada"})).raw().await.unwrap();
        assert_eq!(prompt["messages"][0]["content"]["text"], "Hi, Ada");
        for (uri, text) in [("doc://a", "A"), ("db://7", "7"), ("doc://linked", "L")] {
            assert_eq!(client.read_resource(uri).raw().await.unwrap()["contents"][0]["text"], text);
        }
        let missing = client.read_resource("doc://none").await.unwrap_err();
        let code = if (near, far) == (OLDER, OLDER) { -32002 } else { -32602 };
        assert_eq!(missing.server_error().unwrap().code, code);
        for (reference, name) in [
            (json!({"type": "ref/prompt", "name": "up_greet"}), "who"),
            (json!({"type": "ref/resource", "uri": "db://{id}"}), "id"),
        ] {
            let params = json!({"ref": reference, "argument": {"name": name, "value": "A"}, "context": {"arguments": {"b": "c"}}});
            let result = client.call("completion/complete", params).await.unwrap();
            assert_eq!(result["completion"]["values"], json!([r#"A!{"b": "c"}"#]));
        }
    }
}

#[tokio::test]
async fn meta_progress_logs_and_error_codes() {
    let report = Tool::new("report", |ctx: Ctx| async move {
        ctx.progress_message(1.0, 2.0, "half");
        ctx.log(LoggingLevel::Debug, "noise");
        ctx.log(LoggingLevel::Warning, "careful");
        json!(ctx.meta()).to_string()
    });
    let fail = Tool::new("fail", || {
        ready(Err::<(), _>(ToolError::protocol(4711, "No").with_data(json!([1]))))
    });
    let program = Program::of(server().tool(report).tool(fail));
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for (near, far) in PAIRS {
        let client = gateway(program.upstream("up", far)).await.client(near);
        let heard = Arc::new(Mutex::new(Vec::new()));
        let (logs, progress) = (heard.clone(), heard.clone());
        let call = |key: &str| {
            client
                .call_tool("report", ())
                .meta("traceparent", trace)
                .meta("x/y", 3)
                .meta("keel/call-key", key)
        };
        let meta_of = |result: mcp_server::CallToolResult| {
            serde_json::from_str::<Value>(result.first_text().unwrap()).unwrap()
        };
        let handlers = Handlers::new()
            .log_level(LoggingLevel::Info)
            .on_log(move |it| logs.lock().push(it.data));
        let first = call("one").handlers(handlers).on_progress(move |it| {
            progress.lock().push(json!([it.progress, it.total, it.message]))
        });
        let meta = meta_of(first.await.unwrap());
        assert_eq!(*heard.lock(), [json!([1.0, 2.0, "half"]), json!("careful")]);
        assert_eq!((&meta["traceparent"], &meta["x/y"]), (&json!(trace), &json!(3)));
        let key = &meta["keel/call-key"];
        assert!(key.is_string() && key != "one");
        assert_eq!(&meta_of(call("one").await.unwrap())["keel/call-key"], key);
        assert_ne!(&meta_of(call("two").await.unwrap())["keel/call-key"], key);

        let error = client.call_tool("fail", ()).await.unwrap_err();
        assert_eq!(
            json!(error.server_error()),
            json!({"code": 4711, "message": "No", "data": [1]})
        );
    }
}

#[tokio::test]
async fn members_that_keel_does_not_know() {
    let replies = json!({
        "tools/list": {"tools": [{
            "name": "t", "inputSchema": {"type": "object", "x-a": 1}, "cost": 3,
            "annotations": {"readOnlyHint": true, "mood": "calm"}, "icons": [{"src": "a:b", "dpi": 2}],
        }]},
        "prompts/list": {"prompts": [{"name": "p", "cost": 4, "arguments": [{"name": "a", "hint": "b"}]}]},
        "resources/list": {"resources": [{"uri": "a://b", "name": "r", "etag": "1"}]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "c://{d}", "name": "e", "cost": 5}]},
        "tools/call": {
            "content": [{"type": "text", "text": "a", "tone": "dry"}, {"type": "video", "frames": [1]}],
            "structuredContent": {"a": null}, "usage": {"tokens": 7}, "_meta": {"x/y": 1},
        },
        "prompts/get": {"messages": [{"role": "user", "weight": 2, "content": {"type": "text", "text": "a", "tone": "dry"}}], "cost": 6},
        "resources/read": {"contents": [{"uri": "a://b", "text": "c", "etag": "1"}], "cost": 7},
    });
    let sent = replies.clone();
    let program = Program::scripted(
        move |request| json!({"result": sent[request["method"].as_str().unwrap()]}),
    );
    let served = gateway(Upstream::new("up", program.endpoint())).await;
    for near in [MODERN, OLDER] {
        for (method, expected) in replies.as_object().unwrap() {
            let params =
                json!({"name": if method == "tools/call" { "t" } else { "p" }, "uri": "a://b"});
            let mut result = served.client(near).request(method, params).await.unwrap();
            let members = result.as_object_mut().unwrap();
            members
                .retain(|name, _| !["resultType", "ttlMs", "cacheScope"].contains(&name.as_str()));
            if let Some(Value::Object(meta)) = members.get_mut("_meta") {
                meta.remove("io.modelcontextprotocol/serverInfo");
            }
            members.retain(|_, value| *value != json!({}));
            assert_eq!(&result, expected, "{method} on {near}");
        }
    }
}

#[tokio::test]
async fn any_arguments_and_results_arrive_as_they_were_sent() {
    let program = Program::scripted(|request| match request["method"].as_str().unwrap() {
        "tools/list" => {
            json!({"result": {"tools": [{"name": "echo", "inputSchema": {"type": "object", "required": ["absent"], "properties": {"a": {"type": "integer"}}}}]}})
        }
        "tools/call" => {
            let sent = &request["params"]["arguments"];
            json!({"result": {"content": [{"type": "text", "text": "", "echo": sent}], "structuredContent": sent, "echo": sent}})
        }
        _ => json!({"error": {"code": -32601, "message": "No"}}),
    });
    let client = gateway(Upstream::new("up", program.endpoint())).await.client(OLDER);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from)
    ];
    let object =
        |inner| prop::collection::vec(("[a-c\"é]{0,2}", inner), 0..4).prop_map(Value::from_iter);
    let value = leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), object(inner)]
    });
    let (objects, mut runner) = (object(value.boxed()), TestRunner::deterministic());
    for _ in 0..100 {
        let sent = objects.new_tree(&mut runner).unwrap().current();
        let result = client.call_tool("echo", &sent).raw().await.unwrap();
        assert_eq!(
            [&result["structuredContent"], &result["echo"], &result["content"][0]["echo"]],
            [&sent; 3]
        );
    }
}

#[tokio::test]
async fn routing_headers_are_made_anew() {
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let tool = Tool::with_schema("where", schema, |_, given| ready(given["region"].to_string()));
    let upstream = Served::new(server().tool(tool)).await;
    let served = gateway(
        Upstream::new("up", mcp_client::Endpoint::url(&upstream.0)).rename("where", "there"),
    )
    .await;
    for near in [MODERN, OLDER] {
        let result =
            served.client(near).call_tool("there", json!({"region": "nörth"})).await.unwrap();
        assert_eq!(result.first_text(), Some("\"nörth\""));
    }
    let careless = served.client_from(builder(MODERN).without_tool_lookup());
    let error = careless.call_tool("there", json!({"region": "north"})).await.unwrap_err();
    assert_eq!(error.server_error().unwrap().code, -32020);
}

fn waiting(began: &Count, stopped: &Count) -> Tool {
    let (began, stopped) = (began.clone(), stopped.clone());
    Tool::new("wait", move |ctx: Ctx| {
        let (_, stopped) = (began.add(), stopped.clone());
        async move {
            ctx.cancellation().cancelled().await;
            stopped.add().to_string()
        }
    })
}

#[tokio::test]
async fn cancellation() {
    for (near, far) in PAIRS {
        let (began, stopped) = Default::default();
        let program = Program::of(server().tool(waiting(&began, &stopped)));
        let client = gateway(program.upstream("up", far)).await.client(near);
        let call = tokio::spawn(client.call_tool("wait", ()).into_future());
        eventually(async || began.get() == 1).await;
        call.abort();
        eventually(async || stopped.get() == 1).await;
    }
}

#[tokio::test]
async fn changes_to_lists_and_resources() {
    for (near, far) in PAIRS {
        let catalog = Catalog::new();
        let upstream = server()
            .catalog(&catalog)
            .resource(Resource::new("doc://a", "a", |_| ready("A")))
            .build()
            .unwrap();
        let program = Program::serving(upstream.clone());
        let client = gateway(program.upstream("up", far)).await.client(near);
        assert!(names(&client).await.is_empty());
        let filter = SubscriptionFilter::new()
            .tools_list_changed(true)
            .resource_subscriptions(vec!["doc://a".into()]);
        let mut changes = client.listen(filter).await.unwrap();
        // An older client's stream may open after the first updates.
        eventually(async || {
            upstream.resource_updated("doc://a");
            let change = tokio::time::timeout(Duration::from_millis(100), changes.next()).await;
            change.is_ok_and(|it| it.unwrap().unwrap() == Change::Resource("doc://a".into()))
        })
        .await;
        catalog.tools().insert(Tool::new("new", || ready("N"))).unwrap();
        eventually(async || changes.next().await.unwrap().unwrap() == Change::Tools).await;
        assert_eq!(text(&client, "new").await, "N");
    }
}

#[tokio::test]
async fn tasks() {
    let (began, stopped) = Default::default();
    let asking =
        Tool::new(
            "ask",
            |ctx: Ctx| async move { ctx.confirm("sure", "Sure?").await.map(|()| "done") },
        );
    let required = TaskOptions::new().required();
    let program = Program::of(
        server().tool(asking.task(required)).tool(waiting(&began, &stopped).task(required)),
    );
    let served = gateway(program.upstream("up", MODERN)).await;
    let client = served.client(MODERN);
    let task_of = async |tool| match client.call_tool(tool, ()).detach().await.unwrap() {
        Detached::Task(task) => task,
        done => panic!("{done:?}"),
    };
    assert_eq!(client.follow_task(&task_of("ask").await).await.unwrap().first_text(), Some("done"));
    let task = task_of("wait").await;
    eventually(async || began.get() == 1).await;
    client.cancel_task(&task).await.unwrap();
    eventually(async || stopped.get() == 1).await;

    assert_eq!(text(&served.client(OLDER), "ask").await, "done");
    let error =
        served.client_from(builder(MODERN).without_tasks()).call_tool("ask", ()).await.unwrap_err();
    assert_eq!(error.server_error().unwrap().code, -32021);
}

fn with_app(reply: &'static str) -> Program {
    Program::of(
        server()
            .extension(Apps::new().app(App::new(format!("ui://{reply}/page"), "page", "<p>")))
            .tool(
                Tool::new("show", move || ready(reply))
                    .app(format!("ui://{reply}/page"))
                    .model_only(),
            )
            .tool(Tool::new("zoom", move || ready(reply)).app_only()),
    )
}

fn host(served: &Served) -> mcp_client::Client {
    let settings = JsonObject::from_iter([("mimeTypes".into(), json!([apps::MIME_TYPE]))]);
    served.client_from(builder(MODERN).extension(apps::EXTENSION, settings))
}

#[tokio::test]
async fn an_app_calls_its_tools_by_their_own_names() {
    let mounted = |name, far| {
        with_app(name).upstream(name, far).start_time(PATIENCE).toolset().prefix(format!("{name}_"))
    };
    for far in [MODERN, OLDER] {
        let served = Served::new(hub().mount(mounted("a", far))).await;
        assert_eq!(names(&served.client(MODERN)).await, ["a_show"]);
        assert!(served.client(MODERN).call_tool("zoom", ()).await.is_err());
        assert_eq!(names(&host(&served)).await, ["a_show", "a_zoom", "zoom"]);
        assert_eq!(text(&host(&served), "zoom").await, "a");
        host(&served).read_resource("ui://a/page").await.unwrap();
    }
    let hiding = hub().mount(mounted("a", MODERN)).visible(|_, entry| entry.name() != "a_zoom");
    let ambiguous = hub().mount(mounted("a", MODERN)).mount(mounted("b", MODERN));
    for server in [hiding, ambiguous] {
        let host = host(&Served::new(server).await);
        assert!(!names(&host).await.contains(&"zoom".into()));
        assert_eq!(
            host.call_tool("zoom", ()).await.unwrap_err().server_error().unwrap().code,
            -32602
        );
    }
}

#[tokio::test]
async fn skills_of_several_upstreams() {
    let upstreams = Upstreams::new();
    for (name, far) in [("tea", MODERN), ("rum", OLDER)] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join(name)).unwrap();
        let manifest = format!("---\nname: {name}\ndescription: Makes {name}.\n---\nPour.\n");
        std::fs::write(folder.path().join(name).join("SKILL.md"), manifest).unwrap();
        let program = Program::of(server().extension(Skills::from_folder(folder.path()).unwrap()));
        let upstream = program.upstream(name, far).prefix(format!("{name}_")).start_time(PATIENCE);
        upstreams
            .insert(if name == "rum" { upstream.scopes(["adult"]) } else { upstream })
            .unwrap();
    }
    let served =
        Served::for_users(hub().mount(upstreams.toolset("all")).extension(upstreams.skills()))
            .await;
    let (adult, child) =
        (served.user("adult", builder(MODERN)), served.user("child", builder(OLDER)));
    assert_eq!(adult.list_usable("skills/list", "skills").await.unwrap().len(), 2);
    assert_eq!(child.list_usable("skills/list", "skills").await.unwrap().len(), 1);
    let rum = json!({"uri": "skill://rum/SKILL.md"});
    assert_eq!(
        adult.call("skills/get", &rum).await.unwrap()["skill"]["frontmatter"]["name"],
        "rum"
    );
    adult.call("resources/read", &rum).await.unwrap();
    assert!(child.call("skills/get", &rum).await.is_err());
    assert_eq!(child.call("resources/read", &rum).await.unwrap_err().status(), Some(403));
}

#[tokio::test]
async fn a_resource_that_a_call_has_made_is_listed_with_no_word_of_a_change() {
    let made = Count::default();
    let program = Program::scripted(move |request| match request["method"].as_str().unwrap() {
        "tools/list" => json!({"result": {"tools": [{"name": "make", "inputSchema": {}}]}}),
        "tools/call" => {
            json!({"result": {"content": [{"type": "text", "text": made.add().to_string()}]}})
        }
        "resources/list" => {
            let all = (0..made.get()).map(|n| json!({"uri": format!("doc://{n}"), "name": "d"}));
            json!({"result": {"resources": all.collect::<Value>()}})
        }
        _ => json!({"error": {"code": -32601, "message": "No"}}),
    });
    let client = gateway(program.upstream("up", OLDER)).await.client(MODERN);
    for count in 1..4 {
        text(&client, "make").await;
        assert_eq!(client.list_resources().await.unwrap().len(), count);
    }
}

#[tokio::test]
async fn reports_of_progress_that_arrive_together() {
    let burst = Tool::new("burst", |ctx: Ctx| async move {
        for value in [1.0, 2.0, 3.0] {
            ctx.forward_progress(mcp_server::protocol::ProgressNotificationParams::new(
                "any", value,
            ));
        }
    });
    let client =
        gateway(Program::of(server().tool(burst)).upstream("up", MODERN)).await.client(MODERN);
    let reports = Count::default();
    let count = reports.clone();
    client.call_tool("burst", ()).on_progress(move |_| _ = count.add()).await.unwrap();
    assert_eq!(reports.get(), 3);
}
