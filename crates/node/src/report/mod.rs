//! What the organiser and a volunteer are told, in words and as JSON.

mod bar;
mod event;
mod plots;
mod progress;
mod study;
mod words;

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, bail};
use protocol::{
    Study,
    manifest::Ending,
    node::{Report, Waiting},
};

use self::bar::Bar;
pub use self::{
    event::Event,
    plots::{Comparison, plots_page},
    progress::{Progress, describe_data},
    study::{describe, own_tasks, study_lines},
    words::{score_words, words_of},
};
use crate::console::Console;

/// Prints the reports of one run.
pub struct Reporter {
    pub console: Console,
    /// Whether Enter would start the run.
    pub attended: bool,
    /// Whether the first tab to join would start it.
    pub awaits_tab: bool,
    /// Where a simulation's plots are.
    pub plots: Option<PathBuf>,
    study: Study,
    run: u32,
    model: Option<PathBuf>,
    bar: Mutex<Bar>,
}

impl Reporter {
    /// `model` is where the final model is by the time that the run is reported finished.
    pub fn new(console: Console, study: &Study, run: u32, model: Option<PathBuf>) -> Self {
        let (attended, awaits_tab, plots, bar) = Default::default();
        Self { console, attended, awaits_tab, plots, study: study.clone(), run, model, bar }
    }

    pub fn report(&self, report: &Report) {
        // Nobody can tell when a controller will ask for its rounds.
        if !self.study.graph().has_controller() {
            self.bar().follow(report, self.study.keys().train.rounds);
        }
        self.event(report).inspect(|event| self.console.event(event));
        self.lines(report).iter().for_each(|line| self.console.say(line));
    }

    /// For an end that is reported later.
    pub fn put_bar_away(&self) {
        *self.bar() = Bar::default();
    }

    fn bar(&self) -> MutexGuard<'_, Bar> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn event(&self, report: &Report) -> Option<Event> {
        let mut event = Event::of(self.run, report)?;
        if let Event::Finished(end) = &mut event {
            (end.delta, end.noise) = self.study.budget().map(|budget| (budget.delta, budget.noise)).unzip();
            [end.model, end.plots] =
                [&self.model, &self.plots].map(|path| Some(path.as_ref()?.display().to_string()));
        }
        Some(event)
    }

    /// The log's lines, with what only somebody at the terminal needs.
    fn lines(&self, report: &Report) -> Vec<String> {
        let (mut lines, least) = (words::lines(&self.study, report), self.study.keys().cohort.min);
        match *report {
            // The network logs every drop with its reason, and a controller is waited for after every round.
            Report::Dropped { .. } | Report::Waiting(Waiting::Controller) => lines.clear(),
            Report::Waiting(Waiting::Organiser { joined: 0 }) if self.awaits_tab => {
                lines[0] =
                    "Open the link and press Join. The run starts after the first tab joins, or at Enter."
                        .into();
            }
            Report::Waiting(Waiting::Organiser { joined })
                if self.awaits_tab || (1..least).contains(&joined) =>
            {
                lines.clear()
            }
            Report::Waiting(Waiting::Organiser { joined }) if self.attended && joined >= least => {
                lines[0] = format!("{joined} volunteers are ready. Press Enter to start.");
            }
            Report::Waiting(Waiting::Volunteers { joined, .. }) if self.attended && joined >= least => {
                lines[0] += " Press Enter to start without them.";
            }
            Report::Finished { .. } => {
                lines.insert(0, String::new());
                lines.extend(self.model.as_ref().map(|path| format!("The model is in {}", path.display())));
                lines.extend(self.plots.as_ref().map(|path| format!("The plots are in {}", path.display())));
            }
            _ => {}
        }
        lines
    }
}

/// Whether a run that ended so was a success.
pub fn outcome(ending: Ending) -> Result<()> {
    match ending {
        Ending::Diverged => bail!("training diverged; lower `train.lr` and start a new run"),
        Ending::Failed => bail!("the run failed, for the reason above"),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use protocol::{
        PeerKey,
        manifest::Score,
        node::{Failure, Fault, Phases, RoundReport, Who},
    };
    use serde_json::{Value, json};

    use super::*;

    fn told(report: Report) -> (Value, String) {
        let text = "name = 'a'\ndata = { kind = 'images', height = 2, width = 2, classes = [0, 1] }";
        let study = Study::load(text, &[]).unwrap();
        let reporter = Reporter::new(Console { json: true }, &study, 2, Some("m.safetensors".into()));
        (serde_json::to_value(reporter.event(&report)).unwrap(), reporter.lines(&report).join("\n"))
    }

    fn round() -> RoundReport {
        let who = Who { peer: PeerKey([0xab; 32]), name: Some("North".into()), tab: true };
        let faults = vec![(who.clone(), Fault::FalseProof), (who, Fault::Left)];
        RoundReport {
            round: 3,
            volunteers: 16,
            cohorts: 1,
            duration: 1200,
            phases: Phases { training: 900, sharing: 300, ..Default::default() },
            bound: 0.5,
            faults,
            ..Default::default()
        }
    }

    #[test]
    fn a_round_gives_its_counts_and_reasons() {
        let score = Some(Score { round: 3, accuracy: 0.84, loss: 0.45, rmse: None });
        let (event, words) = told(Report::Round(RoundReport { done: true, counted: 14, score, ..round() }));
        let expected = json!({
            "event": "round", "run": 2, "round": 3, "volunteers": 16, "counted": 14, "rejected": 1, "seconds": 1.2,
            "accuracy": 0.84, "loss": 0.45, "bytes": {"node_in": 0, "node_out": 0, "relayed": 0},
            "reasons": {"left": 1, "false_proof": 1}, "cohorts": 1, "failures": [], "not_finite": 0,
            "epsilon": null, "rolled_back": false, "bound": 0.5, "metrics": {}, "precision": null,
            "phases": {"training": 0.9, "sharing": 0.3, "verifying": 0.0, "releasing": 0.0, "applying": 0.0},
            "overran": 0, "staleness": 0,
            "remarks": ["1 left during the round: North (ababab)", "1 could not prove its update bounded: North (ababab)"],
        });
        assert_eq!(event, expected);
        for part in
            ["84.0%", "14 of 16", "1 rejected", "1 could not prove its update bounded: North (ababab)"]
        {
            assert!(words.contains(part), "{words}");
        }
    }

    #[test]
    fn a_last_round_that_has_learnt_nothing_says_so() {
        let warns = |round, loss| {
            let score = Some(Score { round, accuracy: 0.5, loss, rmse: None });
            told(Report::Round(RoundReport { round, done: true, score, ..Default::default() }))
                .1
                .contains("train.lr")
        };
        assert_eq!(
            [warns(20, 9.0), warns(20, 0.693), warns(20, 0.6), warns(3, 9.0)],
            [true, true, false, false]
        );
    }

    #[test]
    fn a_failed_round_is_no_round_event() {
        let (event, words) =
            told(Report::Round(RoundReport { failures: vec![Failure::NoQuorum], ..round() }));
        assert_eq!((&event["event"], &event["failures"]), (&json!("round_failed"), &json!(["no_quorum"])));
        assert!(words.contains("too few of its volunteers stayed"), "{words}");
    }

    #[test]
    fn the_end_names_the_model() {
        let (accuracy, best_accuracy, ending) = (Some(0.8), Some(0.9), Ending::Completed);
        let (event, words) = told(Report::Finished {
            ending,
            details: String::new(),
            metrics: Default::default(),
            rounds: 20,
            accuracy,
            best_accuracy,
            rmse: None,
            epsilon: None,
            evaluation: None,
        });
        let expected = json!({
            "event": "finished", "run": 2, "status": "completed", "rounds": 20, "accuracy": 0.8,
            "best_accuracy": 0.9, "metrics": {}, "epsilon": null, "delta": null, "noise": null, "model": "m.safetensors",
        });
        assert_eq!(event, expected);
        assert!(words.contains("m.safetensors"), "{words}");
    }
}
