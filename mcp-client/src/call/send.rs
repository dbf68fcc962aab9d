//! Gets one request of a call through: from the cache, or with whatever resends are safe.

use std::sync::Arc;

use mcp_protocol::{JsonObject, TASKS_EXTENSION, keel_key, method};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Run, Until, span};
use crate::{
    Error, ErrorKind, Outcome, random,
    rules::{
        era,
        resend::{self, Remedies, Remedy},
        rounds,
    },
    session::{CacheKey, Request, Session},
    transport::Era,
};

/// A request about the call's task, with its method.
pub(super) type TaskRequest<'a> = (&'a str, &'a JsonObject);

impl Run {
    /// Sends the call's own request, or else one about its task.
    pub(super) async fn send(
        &mut self,
        about_task: Option<TaskRequest<'_>>,
    ) -> Result<Value, Error> {
        let mut remedies = Remedies::default();
        self.first_sent = None;
        loop {
            let sent = match self.client.0.current().await {
                Ok(session) => self.send_on(session, about_task).await,
                Err(error) => Err(error),
            };
            let Err(error) = sent else { return sent };
            let is_repeatable = about_task.is_some() || self.is_repeatable();
            Box::pin(self.apply_remedy(&mut remedies, error, is_repeatable)).await?;
        }
    }

    pub(super) async fn connect_with_remedies(&mut self) -> Result<Arc<Session>, Error> {
        let mut remedies = Remedies::default();
        loop {
            match self.client.0.current().await {
                Err(error) => self.apply_remedy(&mut remedies, error, true).await?,
                connected => return connected,
            }
        }
    }

    async fn send_on(
        &mut self,
        session: Arc<Session>,
        about_task: Option<TaskRequest<'_>>,
    ) -> Result<Value, Error> {
        self.session = Some(session.clone());
        let (link, revision) = (&session.link, session.server.revision);
        if revision.has_handshake() {
            Box::pin(self.prepare_older(&session)).await?;
        }
        let mut meta = JsonObject::new();
        if about_task.is_none() {
            self.look_up_tool(&session).await;
            meta = self.meta();
            if revision.has_handshake() && self.must_ask_for_task() {
                self.plan.params.entry(rounds::OLDER_TASK).or_insert(json!({}));
            }
        }
        let (method, params) = about_task.unwrap_or((&self.plan.method, &self.plan.params));
        let credentials = self.client.0.shared.endpoint.credentials_version();
        let stamp = link.cache.lock().stamp(credentials);
        let key = CacheKey::of(method, params)
            .filter(|_| self.plan.until != Until::Reply && meta.is_empty());
        if let Some(result) = key
            .as_ref()
            .filter(|_| !self.plan.is_fresh)
            .and_then(|key| link.cache.lock().get(key, credentials))
        {
            return Ok(result);
        }

        if self.client.settings().has_spans {
            span::pass_context(&mut meta);
        }
        let marked = self.tool.as_ref().map_or(&[][..], |tool| &tool.marked);
        let (before, began) =
            (std::mem::replace(&mut self.outcome, Outcome::Unknown), Instant::now());
        let reply =
            link.request(Request { revision, method, params, meta, marked }, &self.caller).await;
        match &reply {
            Ok(result) => {
                key.into_iter().for_each(|key| link.cache.lock().insert(key, result, stamp))
            }
            Err(error) => {
                self.outcome = before.worse(error.outcome());
                if error.outcome() == Outcome::Unknown {
                    self.first_sent.get_or_insert(began);
                }
                self.retire_if_stale(&session, error);
            }
        }
        reply
    }

    /// An older server takes the log level in a request of its own, and may ask on its own stream.
    async fn prepare_older(&self, session: &Session) -> Result<(), Error> {
        let handlers = &self.caller.handlers;
        if !handlers.is_empty() {
            session.link.open_server_stream().await;
        }
        let level = handlers.log_level.filter(|_| session.server.capabilities.logging.is_some());
        if level.is_none() || level == *session.log_level.lock() {
            return Ok(());
        }
        let params = JsonObject::from_iter([("level".into(), json!(level))]);
        let (revision, method) = (session.server.revision, method::SET_LEVEL);
        let request =
            Request { revision, method, params: &params, meta: JsonObject::new(), marked: &[] };
        match session.link.request(request, &self.caller).await {
            Err(error) if error.kind() != ErrorKind::Server || error.status().is_some() => {
                self.retire_if_stale(session, &error);
                return Err(error.with_outcome(Outcome::NeverSent));
            }
            // A server that will not set the level can still serve the call.
            _ => *session.log_level.lock() = level,
        }
        Ok(())
    }

    pub(super) async fn look_up_tool(&mut self, session: &Arc<Session>) {
        if let Some(name) = self
            .plan
            .tool()
            .filter(|_| self.tool.is_none() && self.client.settings().looks_up_tools)
        {
            // Half of the time is left for the call, in case the list never comes.
            let tools = self.client.known_tools(session, self.caller.clock.left() / 2).await;
            self.tool = tools.get(name).cloned();
        }
    }

    /// The call's `_meta`, with a call key if its tool takes one.
    fn meta(&mut self) -> JsonObject {
        if self.tool.as_ref().is_some_and(|tool| tool.is_resendable) {
            self.plan.meta.entry(keel_key::CALL_KEY).or_insert_with(|| random::id().into());
        }
        let mut meta = self.plan.meta.clone();
        if let Some(first_sent) = self.first_sent.filter(|_| meta.contains_key(keel_key::CALL_KEY))
        {
            // The call's maker may have sent it before too.
            let earlier = meta.get(keel_key::RESENT).and_then(Value::as_u64).unwrap_or(0);
            meta.insert(
                keel_key::RESENT.into(),
                earlier.saturating_add(first_sent.elapsed().as_millis() as u64).into(),
            );
        }
        meta
    }

    fn must_ask_for_task(&self) -> bool {
        let is_declared = || {
            self.client.settings().declares_tasks
                || self.caller.handlers.capabilities().extension(TASKS_EXTENSION).is_some()
        };
        self.plan.until != Until::Reply
            && self.tool.as_ref().is_some_and(|tool| tool.is_only_a_task)
            && is_declared()
    }

    fn is_repeatable(&self) -> bool {
        let trusts_hints = self.client.settings().trusts_hints;
        match &self.tool {
            Some(tool) => tool.is_resendable || trusts_hints && tool.has_harmless_hints,
            None => resend::is_repeatable(&self.plan.method),
        }
    }

    fn retire_if_stale(&self, session: &Session, error: &Error) {
        if error.kind() == ErrorKind::SessionExpired {
            session.link.retired.cancel();
        } else if era::is_in_doubt(error) {
            self.client.0.shared.endpoint.remember(Era::Unknown);
            session.link.retired.cancel();
        }
    }

    /// Does what lets the request be sent again, or else gives the error back.
    async fn apply_remedy(
        &mut self,
        remedies: &mut Remedies,
        error: Error,
        is_repeatable: bool,
    ) -> Result<(), Error> {
        let resends = self.client.settings().limits.resends;
        let remedy = remedies.next(&error, is_repeatable, resends, random::fraction());
        tracing::debug!(cause = ?error.message(), ?remedy, "a request failed");
        match remedy.filter(|_| !self.plan.is_single_try) {
            Some(Remedy::Wait(wait)) if wait < self.caller.clock.left() => {
                tokio::time::sleep(wait).await
            }
            Some(Remedy::NewToken) => {
                let _pause = self.caller.clock.pause();
                let authorized = self.client.0.shared.endpoint.authorize(&error).await;
                authorized.map_err(|failure| failure.with_outcome(error.outcome()))?;
            }
            Some(Remedy::NewSession) => {}
            // A tool that may have run keeps its definition, which made the resend safe.
            Some(Remedy::NewToolList)
                if self.plan.tool().is_some() && self.first_sent.is_none() =>
            {
                self.session.iter().for_each(|session| session.link.cache.lock().forget_tools());
                self.tool = None;
            }
            _ => return Err(error),
        }
        Ok(())
    }
}
