//! Tells an older client on a duplex connection of changes. Such a client never asks for a stream,
//! so the connection opens one for it, and keeps trying while it cannot.

use std::{sync::Arc, task::Poll, time::Duration};

use tokio::sync::oneshot;

use super::forward::Forwarder;
use crate::{
    base::{Refusal, runtime},
    core::Server,
    serve::{
        change_stream::{self, Start},
        inbound::Inbound,
        link::{Admitted, Link},
        stream::Exchange,
    },
};

/// How soon a stream is tried again, as when the server is at its limit of streams.
const RETRY: Duration = Duration::from_secs(1);

/// Runs until the input ends. `first_try` is dropped once the first stream is open or refused.
pub(super) async fn forward_changes(
    server: Server,
    inbound: Inbound<'static>,
    link: Arc<Link>,
    first_try: oneshot::Sender<()>,
) {
    let mut first_try = Some(first_try);
    loop {
        let start = if first_try.is_some() { Start::OnTime } else { Start::Late };
        let opened = change_stream::open(&server, &inbound, start).await;
        drop(first_try.take());
        match opened {
            Exchange::Stream(stream) => {
                // No request opened it, so it takes no id, no bytes and no turn.
                let admitted = Admitted::new(&link, &[], 0);
                Forwarder { stream, stopwatch: None, admitted }.forward(Poll::Pending).await;
            }
            Exchange::Reply(reply) if reply.refusal() == Some(&Refusal::Busy) => {}
            // Nothing can change, or the caller's credentials have expired.
            Exchange::Nothing | Exchange::Reply(_) => return,
        }
        if runtime::timeout(RETRY, link.input_ended()).await.is_ok() {
            return;
        }
    }
}
