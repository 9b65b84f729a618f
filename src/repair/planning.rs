//! One turn of the planner. The plan decides nothing, so one that is unusable twice is only missing.

use super::ask::ask;
use super::findings::{Findings, Stop};
use super::look_ups::Turn;
use super::prompts::{self, Scene};
use super::steps::Steps;
use super::{observe, opinions};
use crate::run::{Event, Planning, Role};

impl Steps<'_> {
    pub(super) async fn plan_with_model(self) -> Result<Findings, Stop> {
        let unpatched = self.unpatched().await?;
        if self.run().dialogue.values.is_none() && self.lab.command().is_none() {
            return observe::suspects(self.lab, &unpatched, self.run().suspects()).await;
        }
        let scene = Scene::load(&self.engine.store, self.lab, &unpatched, self.run()).await?;
        let role = Role::Planner { turn: scene.run.dialogue.turn };
        let answer = ask(self.engine, self.journal, role, |tokens| prompts::planner(&scene, tokens)).await?;
        let drafted = |plan, note| Event::PlanDrafted(Planning { model: Some(answer.model.clone()), plan, note });
        let fault = match opinions::plan(&answer) {
            Ok(plan) => return Ok(Findings::of(drafted(Some(plan), None))),
            Err(fault) => fault,
        };
        let reason = match self.take_turn(&unpatched, &answer, None).await? {
            Turn::Served(findings) => return Ok(findings),
            Turn::GaveUp(gave_up) => return Ok(Findings::of(Event::GaveUp(gave_up))),
            Turn::OutOfLookUps => "The reply asks for look-ups, and none is left.".to_owned(),
            Turn::Answered => fault,
        };
        let missing = |why: &str| drafted(None, Some(format!("The plan is missing: {why}. {reason}")));
        Ok(Findings::of(match scene.run.dialogue.plan_fault {
            Some(_) => missing("the model's was not usable, twice"),
            None if self.run().has_a_call_to_spare() => Event::PlanRefused { reason },
            None => missing("the model's was not usable, and what is left under the caps is kept for the patch"),
        }))
    }
}
