//! What a volunteer agrees to, in plain words.

use serde::Serialize;

use super::{Study, keys::Level};
use crate::{
    graph::{Phase, Vertex, Work},
    manifest::Task,
};

/// One thing that a volunteer should know before joining.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Term {
    /// A few words.
    pub title: &'static str,
    /// A sentence or three.
    pub text: String,
}

impl Study {
    /// The terms, which the page and the terminal both show.
    pub fn terms(&self) -> Vec<Term> {
        let least = self.keys().cohort.min;
        let mut who = match self.helper() {
            Some(helper) => format!(
                "The organiser sees only sums over at least {least} volunteers, as long as the helper (key {}…) \
                 is run by somebody independent.",
                helper.short()
            ),
            None if !self.graph().has_mesh() => format!(
                "The organiser sees only sums over groups of at least {least} volunteers. The others in your \
                 group cannot see your IP address, and cannot read your pieces."
            ),
            None => format!(
                "The organiser sees only sums over groups of at least {least} volunteers. The others in your \
                 group can see your IP address, and cannot read your pieces."
            ),
        };
        if let hosts @ [_, ..] = &self.keys().turn.hosts()[..] {
            who += &format!(
                " Your pieces may travel through {}, a third party (TURN), which sees your IP address and how \
                 much you send to whom, and cannot read it.",
                hosts.join(" or ")
            );
        }
        if let hosts @ [_, ..] = &self.keys().relays.hosts()[..] {
            who += &format!(
                " Your pieces may travel through {}, a third party (a relay), which sees your IP address and how \
                 much you send to whom, and cannot read it.",
                hosts.join(" or ")
            );
        }
        let noise = match self.budget() {
            None => {
                "None is added. A sum or a model can still give hints about the data behind it, above all \
                     to an organiser who compares sums or poses as the other volunteers."
                    .to_owned()
            }
            Some(budget) => {
                let (what, limit) = match budget.level {
                    Level::Example => ("any one of your examples", "even if everybody else works together"),
                    _ => ("all your data together", "unless too many of the others side with the organiser"),
                };
                format!(
                    "Noise limits what can be learnt about {what}, {limit}: ε = {:.2} at δ = {:e}. This device \
                     keeps its own count, and stops after {} rounds.",
                    budget.epsilon, budget.delta, budget.rounds
                )
            }
        };
        let stays = match self.architecture() {
            Some(_) => "Your data. The model is trained on this device.",
            None => "Your data. The work on it is done on this device.",
        };
        let later = if self.budget().is_some() || self.graph().has_single_sum() {
            "You are asked again before a run with other settings."
        } else {
            "While you stay, you also join the organiser's later runs on these same terms."
        };
        [
            ("What stays here", stays.to_owned()),
            ("What leaves this device", self.what_leaves()),
            ("Who sees what", who),
            ("Noise", noise),
            ("Later runs", later.to_owned()),
            ("What you trust", "This program. Whoever served it to you could have altered it.".to_owned()),
        ]
        .map(|(title, text)| Term { title, text })
        .into()
    }

    /// Whether a volunteer who agreed to `other` has thereby agreed to this study.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        let asked = |study: &Self| {
            let keys = study.keys();
            let texts = [&keys.name, &keys.description, &keys.contact].map(String::clone);
            let tasks = study.graph().tasks().iter().filter(|task| matches!(task.work, Work::Volunteers(_)));
            let tasks: Vec<_> =
                tasks.map(|it| (it.run.clone(), it.inputs.clone(), it.outputs.clone())).collect();
            (texts, keys.data.clone(), keys.cohort.collusion, study.helper(), tasks, study.terms())
        };
        // Each study has a budget of its own in the ledger.
        self.hash() == other.hash() || self.budget().is_none() && asked(self) == asked(other)
    }

    fn what_leaves(&self) -> String {
        let mut tasks: Vec<_> = self.graph().tasks().iter().collect();
        tasks.sort_by_key(|task| (task.is_summed(), task.phase != Phase::Round));
        let mut sentences: Vec<_> = tasks.into_iter().filter_map(|task| self.sentence(task)).collect();
        if !self.keys().metrics.is_empty() && self.budget().is_none() {
            let names: Vec<_> = self.keys().metrics.keys().map(String::as_str).collect();
            sentences.push(format!("Masked too, these measures: {}.", names.join(", ")));
        }
        if !self.keys().select.is_empty() {
            let names: Vec<_> = self.keys().select.keys().map(String::as_str).collect();
            sentences.push(format!("Unmasked, these facts about the device: {}.", names.join(", ")));
        }
        sentences.join(" ")
    }

    fn sentence(&self, task: &Vertex) -> Option<String> {
        let Work::Volunteers(kind) = task.work else { return None };
        let when = match task.phase {
            _ if kind == Task::Parameters => "Before any training",
            Phase::Before if self.graph().round().is_empty() => "Once",
            Phase::Before => "Once, before the first round",
            Phase::Round => "In each round",
            Phase::After => "Once, after the last round",
        };
        let what = match kind {
            Task::Train if self.budget().is_some() => "the change that training made to the model".to_owned(),
            Task::Train => {
                "the change that training made to the model, your rough count of examples and your scores"
                    .into()
            }
            Task::Statistics => {
                "your rough size, the shares of your classes and your columns' averages".into()
            }
            Task::Report => "how often the final model is right and wrong on your data".into(),
            Task::Evaluate => "the model's scores on your data".into(),
            Task::Submit => "the vector that you submit".into(),
            Task::Parameters => "a starting model from your own code".into(),
            Task::Other(_) if task.reveals.is_empty() => format!("what the task \"{}\" works out", task.run),
            Task::Other(_) => task.reveals.to_owned(),
        };
        let exact = matches!(kind, Task::Submit | Task::Other(_)) && self.budget().is_none();
        Some(match (task.is_summed(), task.phase) {
            (false, _) => format!("{when}, unmasked: {what}. None of your data goes into it."),
            (true, Phase::Round) if exact => format!(
                "{when}, masked and sealed pieces of {what}. The sums are exact, so if your part stays the same \
                 and you join or leave between two rounds, their difference can show it."
            ),
            (true, _) => format!("{when}, masked and sealed pieces of {what}."),
        })
    }
}
