//! What happens in a run, in lines for a person. They suit a log as well as a terminal.

use protocol::{
    Study,
    manifest::Score,
    node::{Evaluation, Report, RoundReport, Waiting, Who},
    statistics::Statistics,
    tasks::Code,
    value::Metrics,
};

use crate::console::count;

/// The most classes whose confusion matrix fits a terminal.
const MATRIX: usize = 10;
/// The most volunteers that are named for one fault.
const NAMED: usize = 4;

/// The lines that tell of a report, joined, if any do.
pub fn words_of(study: &Study, report: &Report) -> Option<String> {
    Some(lines(study, report).join("\n")).filter(|words| !words.is_empty())
}

pub(super) fn lines(study: &Study, report: &Report) -> Vec<String> {
    vec![match report {
        Report::Task { .. } | Report::Seated(_) => return Vec::new(),
        Report::Joined { who, joined } => format!("+ {} joined, {joined} here", name(who)),
        Report::Left { who, joined } => format!("- {} left, {joined} here", name(who)),
        Report::Dropped { who, reason } => format!("- {} was dropped: {reason}", name(who)),
        Report::Declined { who, task, code } => {
            let why = match code {
                Code::NotImplemented => "it has no code for it",
                Code::Deadline => "its code ran out of time",
                Code::Ok | Code::Error => "its code failed",
            };
            format!("{} did not do the task `{task}`: {why}", name(who))
        }
        Report::Notice(text) => text.clone(),
        Report::Waiting(waiting) => reason_to_wait(study, *waiting),
        Report::Round(round) => {
            let remarks = remarks(round).into_iter().map(|remark| format!("    {remark}"));
            return [headline(study, round)]
                .into_iter()
                .chain(remarks)
                .chain(futility(study, round))
                .collect();
        }
        Report::Statistics(Statistics { volunteers: 0, .. }) => {
            "No statistics could be summed, so the study's own scales and equal weights are used.".to_owned()
        }
        Report::Statistics(Statistics { volunteers, .. }) => {
            format!("Summed the statistics of {}.", count(volunteers, "volunteer"))
        }
        Report::Finished {
            ending,
            details,
            rounds,
            accuracy,
            best_accuracy,
            rmse,
            metrics,
            epsilon,
            evaluation,
        } => {
            let mut facts = Vec::from_iter((*rounds > 0).then(|| count(rounds, "round")));
            facts.extend(accuracy.map(|accuracy| format!("accuracy {}", percent(accuracy))));
            facts.extend(rmse.map(|rmse| format!("RMSE {}", digits(rmse))));
            let best = best_accuracy.filter(|_| best_accuracy > accuracy);
            facts.extend(best.map(|best| format!("at best {}", percent(best))));
            facts.extend(metric_words(metrics, accuracy.is_some()));
            facts.extend(epsilon.map(|epsilon| format!("ε = {epsilon:.2}")));
            let facts = if facts.is_empty() { String::new() } else { format!(" {}.", facts.join(", ")) };
            return [format!("{}{facts}", ending.words())]
                .into_iter()
                .chain((!details.is_empty()).then(|| details.clone()))
                .chain(evaluation.iter().flat_map(|evaluation| held_out(study, evaluation)))
                .collect();
        }
    }]
}

fn held_out(study: &Study, evaluation: &Evaluation) -> Vec<String> {
    let (Evaluation { volunteers, score: Some(score), confusion, auc }, Some(schema)) =
        (evaluation, study.schema())
    else {
        return Vec::new();
    };
    let auc = auc.map(|auc| format!(", AUC {auc:.3}")).unwrap_or_default();
    let mut lines = vec![format!(
        "On the held-out examples of {}: {}{auc}.",
        count(volunteers, "volunteer"),
        score_words(score)
    )];
    if (1..=MATRIX).contains(&confusion.len()) {
        let name = |class| schema.class_name(class);
        let header: String = (0..confusion.len()).map(|class| format!(" {:>8.8}", name(class))).collect();
        lines.push(format!("  {:16}{header}", "true ↓ guessed →"));
        for (class, row) in confusion.iter().enumerate() {
            let shares: String = row.iter().map(|&share| format!(" {:>8}", percent(share))).collect();
            lines.push(format!("  {:16.16}{shares}", name(class)));
        }
    }
    lines
}

fn reason_to_wait(study: &Study, waiting: Waiting) -> String {
    let least = study.keys().cohort.min;
    match waiting {
        Waiting::Volunteers { joined, needed } => {
            format!("Waiting for {}.", count(needed.saturating_sub(joined), "more volunteer"))
        }
        Waiting::Organiser { joined } if joined < least => {
            format!("Waiting for volunteers. The run can start once at least {least} are here.")
        }
        Waiting::Organiser { joined } => {
            format!("{joined} volunteers are ready. Waiting for the organiser to start.")
        }
        Waiting::Helper => {
            "Waiting for the helper. Its owner starts it with `tabswarm helper LINK`.".to_owned()
        }
        Waiting::Controller => "Waiting for the controller to start a round.".to_owned(),
    }
}

/// The bound keeps a diverging run finite, so it can end without an error and without having learnt.
fn futility(study: &Study, round: &RoundReport) -> Option<String> {
    let schema = study.architecture().and(study.schema())?;
    let guessing = if schema.is_regression() { 1.0 } else { (schema.class_count() as f64).ln() };
    (round.round == study.keys().train.rounds && round.score?.loss > 0.99 * guessing).then(|| {
        "warning: the loss is no better than guessing; if it rose or swung, lower `train.lr`".to_owned()
    })
}

fn headline(study: &Study, round: &RoundReport) -> String {
    let last = study.keys().train.rounds.to_string();
    let mut parts = vec![match study.graph().has_controller() {
        true => format!("round {}", round.round),
        false => format!("round {:>width$}/{last}", round.round, width = last.len()),
    }];
    parts.extend(round.score.map(|score| format!("{}  loss {:.3}", score_words(&score), score.loss)));
    parts.extend(metric_words(&round.metrics, round.score.is_some()));
    parts.push(match round.done {
        true => format!("{} of {} counted", round.counted, round.volunteers),
        false => format!("failed with {}", count(round.volunteers, "volunteer")),
    });
    parts.extend((round.rejected() > 0).then(|| format!("{} rejected", round.rejected())));
    parts.extend((round.cohorts > 1).then(|| count(round.cohorts, "cohort")));
    parts.extend((round.staleness > 0).then(|| format!("{} stale", count(round.staleness, "round"))));
    parts.extend(round.epsilon.map(|epsilon| format!("ε {epsilon:.2}")));
    parts.push(format!("{:.1} s", round.duration as f64 / 1000.0));
    parts.join("  ")
}

/// A score may be made of two of the metrics, which are then not told again.
fn metric_words(metrics: &Metrics, scored: bool) -> impl Iterator<Item = String> {
    let told = move |name: &str| scored && ["accuracy", "loss"].contains(&name);
    metrics
        .iter()
        .filter(move |(name, _)| !told(name))
        .map(|(name, &value)| format!("{name} {}", digits(value)))
}

/// What went wrong in an attempt.
pub(super) fn remarks(round: &RoundReport) -> Vec<String> {
    let mut remarks = Vec::new();
    for (fault, number) in round.fault_counts() {
        let names = round.faults.iter().filter(|it| it.1 == fault).take(NAMED).map(|it| name(&it.0));
        let names: Vec<_> = names.chain((number > NAMED).then(|| "…".to_owned())).collect();
        remarks.push(format!("{number} {fault}: {}", names.join(", ")));
    }
    if round.not_finite > 0 {
        remarks.push(format!(
            "{} dealt zero, as their task failed or gave numbers that are not finite",
            round.not_finite
        ));
    }
    remarks.extend(round.failures.iter().map(|failure| format!("a cohort gave no sum: {failure}")));
    remarks.extend(round.rolled_back.then(|| "undone, because it made the model clearly worse".to_owned()));
    remarks
}

fn name(who: &Who) -> String {
    let kind = if who.tab { "a tab" } else { "a native volunteer" };
    format!("{} ({})", who.name.as_deref().unwrap_or(kind), who.peer.short())
}

/// The accuracy, or in a regression the RMSE.
pub fn score_words(score: &Score) -> String {
    score.rmse.map_or_else(
        || format!("accuracy {}", percent(score.accuracy)),
        |rmse| format!("RMSE {}", digits(rmse)),
    )
}

/// About four significant digits, whatever the label's unit.
fn digits(number: f64) -> String {
    if number == 0.0 || (0.1..1000.0).contains(&number.abs()) {
        format!("{number:.3}")
    } else {
        format!("{number:.3e}")
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
