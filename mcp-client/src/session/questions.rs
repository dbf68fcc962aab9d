//! Answers an older server's own requests.

use std::{future::ready, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use mcp_protocol::{ErrorCode, ErrorObject, ErrorResponse, RequestId, ResultResponse, method};
use serde_json::{Value, json, value::to_raw_value};

use super::{Clock, router::Router};
use crate::{
    Error, ErrorKind, Question, random,
    rules::{
        resend::{Remedies, Remedy},
        rounds,
    },
};

impl Router {
    /// A question goes to a call's own handlers only if it is certain to be that call's. Otherwise it
    /// goes to the client's, and counts as a question of every call under way.
    pub(super) fn take_request(
        self: &Arc<Self>,
        id: RequestId,
        method: String,
        params: Value,
        stream_of: Option<i64>,
    ) -> Result<(), Error> {
        if self.revision.get().is_some() && !self.is_older() {
            return Err(Error::unknown(ErrorKind::Protocol, "a modern server sent a request"));
        }
        let is_ping = method == method::PING;
        let asker = stream_of.or_else(|| self.only_asker()).filter(|_| !is_ping);
        let mut state = self.state.lock();
        let limits = &self.shared.settings.limits;
        let limit = limits.questions;
        if state.questions.len() >= limit || state.questions.contains_key(&id) {
            let message = format!("a request repeats an open id, or is past the limit of {limit}");
            return Err(Error::unknown(ErrorKind::Limit, message));
        }
        let affected = (state.waiting.iter_mut()).filter(|(id, waiting)| {
            asker.map_or(waiting.can_ask && !is_ping, |asker| asker == **id)
        });
        // A question that is certain to be a call's own counts as a whole round of it.
        let weight = if asker.is_some() { limit } else { 1 };
        let (mut pauses, mut past_limit) = (Vec::new(), Vec::new());
        for (id, waiting) in affected {
            (waiting.has_begun, waiting.asked) = (true, waiting.asked.saturating_add(weight));
            pauses.push(waiting.caller.clock.pause());
            past_limit.extend(
                (waiting.asked > limit.saturating_mul(limits.rounds as usize)).then_some(*id),
            );
        }
        if !past_limit.is_empty() {
            for id in past_limit {
                state.fail(id, rounds::too_many_rounds(limits));
            }
            return Err(rounds::too_many_rounds(limits));
        }
        let asker = asker.and_then(|id| state.waiting.get(&id));
        let caller = asker.map(|waiting| waiting.caller.clone());
        // Roots are the client's, and are asked for at any time, so they outlast a call that they
        // came during.
        let lasts_while =
            asker.filter(|_| method != method::ROOTS_LIST).map_or(&self.stop, |it| &it.ended);
        let withdrawn = lasts_while.child_token();
        state.questions.insert(id.clone(), withdrawn.clone());
        drop(state);

        let handlers = caller.as_ref().map_or(&self.shared.settings.handlers, |it| &it.handlers);
        let answering = match is_ping {
            true => ready(Ok(json!({}))).boxed(),
            false => handlers.answer(Question { key: id.to_string(), method, params }),
        };
        let router = self.clone();
        tokio::spawn(async move {
            let answer =
                withdrawn.run_until_cancelled(AssertUnwindSafe(answering).catch_unwind()).await;
            drop(pauses);
            if let Some(answer) = answer {
                let panicked =
                    |_| Err(ErrorObject::new(ErrorCode::INTERNAL_ERROR, "The handler panicked"));
                let sending = router.send_answer(id.clone(), answer.unwrap_or_else(panicked));
                router.stop.run_until_cancelled(sending).await;
            }
            router.state.lock().questions.remove(&id);
        });
        Ok(())
    }

    /// A server takes the answer to one id only once, so it is safe to send again.
    async fn send_answer(&self, id: RequestId, answer: Result<Value, ErrorObject>) {
        // An id can be a number that is too long for a `Value`.
        let response = match answer {
            Ok(result) => to_raw_value(&ResultResponse::new(id, result)),
            Err(error) => to_raw_value(&ErrorResponse::new(Some(id), error)),
        };
        let response = response.expect("an answer is JSON");
        let (settings, mut remedies) = (&self.shared.settings, Remedies::default());
        let clock = Clock::new(settings.time);
        while let Err(error) = clock.limit(self.tell(&response)).await {
            match remedies.next(&error, true, settings.limits.resends, random::fraction()) {
                Some(Remedy::Wait(wait)) => tokio::time::sleep(wait).await,
                _ => {
                    return tracing::warn!(cause = ?error.message(), "an answer did not reach the server");
                }
            }
        }
    }
}
