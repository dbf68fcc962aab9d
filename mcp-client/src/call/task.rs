//! Follows a task to its end. This is the one loop for tasks.

use std::collections::HashSet;

use mcp_protocol::{JsonObject, Task, method};
use serde_json::{Value, json};

use super::Run;
use crate::{
    Error, TaskHandle,
    rules::{
        decode::tolerantly,
        rounds::{self, TaskStep},
    },
};

impl Run {
    /// `announced` is the task's state, if the result that announced it is at hand.
    pub(super) async fn follow_task(
        &mut self,
        task: &TaskHandle,
        mut announced: Option<Value>,
    ) -> Result<Value, Error> {
        let limits = self.client.settings().limits.clone();
        let named = JsonObject::from_iter([("taskId".into(), task.id().into())]);
        // A task may go on listing a question for a while after it has the answer.
        let (mut answered, mut shown) = (HashSet::new(), None);
        self.caller.clock.note_task();
        loop {
            self.caller.clock.note_progress();
            let state = match announced.take() {
                Some(state) => state,
                None => self.send(Some((method::TASKS_GET, &named))).await?,
            };
            self.show_task(&state, &mut shown);
            let is_older = self.session.iter().any(|it| it.server.revision.has_handshake());
            if is_older && rounds::is_older_task_ready(&state) {
                let result = self.send(Some((rounds::OLDER_TASK_RESULT, &named))).await?;
                self.cancels_task = false;
                return Ok(result);
            }
            let (questions, mut wait) = match rounds::task_step(state, &limits)? {
                TaskStep::Poll(questions, wait) => (questions, wait),
                TaskStep::Done(ended) => {
                    self.cancels_task = false;
                    return ended;
                }
            };
            for question in
                questions.into_iter().filter(|it| !answered.contains(&it.key)).collect::<Vec<_>>()
            {
                if answered.len() == limits.rounds as usize {
                    return Err(rounds::too_many_rounds(&limits));
                }
                let (key, mut update) = (question.key.clone(), named.clone());
                update
                    .insert("inputResponses".into(), json!({ &key: self.answer(question).await? }));
                self.send(Some((method::TASKS_UPDATE, &update))).await?;
                answered.insert(key);
                wait = *limits.poll_interval.start();
            }
            // Each poll counts as progress, so the wait for it must be within the time limit.
            self.caller.clock.note_progress();
            tokio::time::sleep(
                wait.min(self.caller.clock.left() / 2).max(*limits.poll_interval.start()),
            )
            .await;
        }
    }

    fn show_task(&self, state: &Value, shown: &mut Option<[Value; 2]>) {
        let Some(show) = &self.plan.on_task else { return };
        let summary = Some([state["status"].clone(), state["statusMessage"].clone()]);
        if let (true, Ok(task)) = (summary != *shown, tolerantly::<Task>(state)) {
            *shown = summary;
            show(task);
        }
    }
}
