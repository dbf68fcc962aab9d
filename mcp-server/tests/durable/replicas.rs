//! Changes that reach subscribers on another replica.

use mcp_server::{
    Resource,
    protocol::Revision,
    testing::{TestClient, TestListener},
};
use tokio::time::{sleep, timeout};

use crate::support::*;

async fn heard(listener: &mut TestListener) -> Vec<String> {
    let mut uris = Vec::new();
    while let Ok(told) = timeout(5 * SECOND, listener.next()).await {
        uris.push(serde_json::json!(told)["params"]["uri"].as_str().unwrap().to_owned());
    }
    uris
}

#[tokio::test(start_paused = true)]
async fn an_update_is_heard_once_on_each_replica_and_a_gap_counts_for_all() {
    for revision in [Revision::LATEST, Revision::V2025_11_25] {
        let world = World::default();
        let page = || world.builder().resource(Resource::new("a://1", "page", |_| async { "" }));
        let [a, b] = [(); 2].map(|()| world.replica_of(page()));
        a.server.resource_updated("a://2");
        sleep(SECOND).await;
        let listen = async |it: &Replica| {
            TestClient::new(&it.server).revision(revision).listen(&["a://1", "a://2"]).await
        };
        let [mut near, mut far] = [listen(&a).await, listen(&b).await];
        for loses_hints in [false, true] {
            a.link.state.lock().unwrap().loses_hints = loses_hints;
            _ = ["a://1", "a://3"].map(|uri| a.server.resource_updated(uri));
            assert_eq!([heard(&mut near).await, heard(&mut far).await], [["a://1"]; 2]);
        }

        a.cut(true);
        (0..1000).for_each(|n| a.server.resource_updated(format!("b://{n}")));
        assert!(heard(&mut far).await.is_empty());
        a.cut(false);
        assert_eq!(heard(&mut far).await, ["a://1", "a://2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_from_a_runtime_that_then_stops_still_reaches_other_replicas() {
    let world = World::default();
    let page = || world.builder().resource(Resource::new("a://1", "page", |_| async { "" }));
    // The second is built outside any runtime, so at first it knows only the one that stops.
    let outside = std::thread::scope(|scope| scope.spawn(|| world.replica_of(page())).join());
    let mut far =
        TestClient::new(&world.replica_of(page()).server).listen(&["a://1", "a://2"]).await;
    for near in [world.replica_of(page()), outside.unwrap()] {
        let server = near.server.clone();
        let engine = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            runtime.block_on(async { server.resource_updated("a://1") });
        });
        engine.join().unwrap();
        near.server.resource_updated("a://2");
        assert_eq!(heard(&mut far).await, ["a://1", "a://2"]);
    }
}
