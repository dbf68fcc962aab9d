//! Arguments of many small objects, which are the costliest to parse: they take a bounded multiple
//! of their size, even if they are refused.

use anyhow::{Result, ensure};
use serde_json::json;

use super::scene::{self, Scene};
use crate::{
    client::{Era, expect_text},
    stress::{KIB, MIB, Row, Run, fixture::Settings, mib, millis},
};

const MOST_MEMORY_RATIO: usize = 12;
const FLAT: &str = r#"{"a":1}"#;
const NESTED: &str = r#"{"a":{"a":{"a":{"a":{"a":{"a":{"a":{}}}}}}}}"#;

#[derive(Clone, Copy)]
enum Recipient {
    RunTimeSchema,
    WrongType,
}

pub(in crate::stress) async fn trial(run: &Run) -> Result<Vec<Row>> {
    let mut scenes = Vec::new();
    for (size, object, recipient, name) in [
        (10 * MIB, FLAT, Recipient::RunTimeSchema, "small objects, to a run-time schema"),
        (10 * MIB, FLAT, Recipient::WrongType, "small objects, in place of a string"),
        (16 * MIB, NESTED, Recipient::RunTimeSchema, "nested objects, to a run-time schema"),
    ] {
        let trial = format!("{} of {name}", mib(size));
        let load = async |scene: &mut Scene| load(scene, size, object, recipient).await;
        scenes.push(Scene::play(run, trial, Settings::default(), load).await);
    }
    scene::all(scenes)
}

async fn load(
    scene: &mut Scene,
    size: usize,
    object: &str,
    recipient: Recipient,
) -> Result<String> {
    // The rest of the message needs some room within `message_bytes`.
    let rows = (size - KIB) / (object.len() + ",".len());
    let list = format!("[{}{object}]", format!("{object},").repeat(rows - 1));
    let call = match recipient {
        Recipient::RunTimeSchema => Era::Modern.call(0, "count_rows", json!({ "rows": "@" })),
        Recipient::WrongType => Era::Modern.call(0, "echo", json!({ "text": "@" })),
    };
    let mark = scene.server.mark().await?;
    scene.greedy.send_filled(&call, &list).await?;
    let reply = scene.greedy.reader.reply(0).await?;
    let cost = scene.server.cost_since(mark).await?;

    let is_refused = scene::names_limit(&reply);
    match recipient {
        _ if is_refused => scene::expect_quick_refusal(cost.cpu)?,
        Recipient::RunTimeSchema => expect_text(&reply, &rows.to_string())?,
        Recipient::WrongType => {
            let names_type = scene::error_text(&reply).is_some_and(|text| text.contains("string"));
            ensure!(names_type, "the type is not named: {:.300}", reply.to_string());
        }
    }
    let measured = format!(
        "{} in {} of CPU and {} (×{:.1})",
        if is_refused { "Refused" } else { "Answered" },
        millis(cost.cpu),
        mib(cost.memory),
        cost.memory as f64 / size as f64
    );
    ensure!(cost.memory <= MOST_MEMORY_RATIO * size, "that is too much: {measured}");
    Ok(measured)
}
