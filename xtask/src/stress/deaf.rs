//! A peer that sends without reading: the server stops taking requests within its budget, and
//! answers every one once the peer reads again.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{KIB, MIB, Row, Run, count, fixture::Settings, mib, subject::Subject};
use crate::raw_client::{Era, expect_text, wire::Transport};

/// A server that takes nothing for this long has stopped reading.
const STALL: Duration = Duration::from_millis(500);
/// What a connection may use beyond `connection_bytes` on stdio, and in all on HTTP: its buffers,
/// and the message in hand.
const BUFFERS: usize = 4 * MIB;

/// A name, the size of a request's text, and how many times over its reply holds that.
const SHAPES: [(&str, usize, usize); 3] =
    [("small calls", 8, 1), ("large calls", 64 * KIB, 1), ("large replies", KIB, 16)];

pub(super) async fn trial(run: &Run) -> Result<Vec<Row>> {
    let connection_bytes = run.pick(Some(4 * MIB), None);
    let settings = Settings { connection_bytes, has_one_arena: true, ..Settings::default() };
    let mut rows = Vec::new();
    for transport in Transport::BOTH {
        let queued =
            if transport == Transport::Stdio { settings.limits().connection_bytes } else { 0 };
        let trial = format!("A peer that does not read, on {}", transport.name());
        let mut measured = Vec::new();
        for (name, size, times) in SHAPES {
            let server = Subject::start(run, transport, settings).await?;
            let flood = flood(server, size, times, queued + BUFFERS).await;
            let (calls, peak) = flood.with_context(|| format!("{trial}, with {name}"))?;
            measured.push(format!("{} for {} {name}", mib(peak), count(calls)));
        }
        rows.push((trial, format!("At most {}", measured.join(", "))));
    }
    Ok(rows)
}

/// Gives how many calls were sent, and the most memory that they took.
async fn flood(
    mut server: Subject,
    size: usize,
    times: usize,
    budget: usize,
) -> Result<(usize, usize)> {
    let mark = server.mark().await?;
    let within_budget = |server: &Subject| {
        let peak = server.peak_since(mark)?;
        ensure!(peak <= budget, "it took {}, past the budget of {}", mib(peak), mib(budget));
        Ok(peak)
    };
    let text = |id: usize| format!("{id:08}").repeat(size / 8);

    let (mut calls, mut unsent) = (0, Vec::new());
    loop {
        while unsent.len() < 64 * KIB {
            let arguments = json!({ "text": text(calls), "times": times });
            unsent
                .extend(server.client.frame(&Era::Modern.call(calls, "repeat", arguments)).bytes());
            calls += 1;
        }
        let write = tokio::time::timeout(STALL, server.client.writer.write(&unsent));
        let Ok(written) = write.await else { break };
        unsent.drain(..written?);
        within_budget(&server)?;
    }

    let (reader, mut is_answered) = (&mut server.client.reader, vec![false; calls]);
    let reading = async {
        for _ in 0..calls {
            let reply = reader.message().await?;
            let id: usize = serde_json::from_value(reply["id"].clone())?;
            ensure!(is_answered.get(id) == Some(&false), "a second or stray reply to {id}");
            is_answered[id] = true;
            expect_text(&reply, &text(id).repeat(times))?;
        }
        Ok(())
    };
    tokio::try_join!(reading, async { Ok(server.client.writer.write_all(&unsent).await?) })?;
    server.expect_service().await?;
    Ok((calls, within_budget(&server)?))
}
