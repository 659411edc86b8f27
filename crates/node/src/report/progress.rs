//! What the owner of a native volunteer or a helper is told.

use protocol::{
    volunteer::{State, Status},
    worker::DataSummary,
};
use serde::Serialize;

use crate::console::{self, Console, count};

/// Prints a volunteer's status as it changes.
pub struct Progress {
    console: Console,
    before: Status,
    /// Whether a round has begun, after which the short waits between rounds go unsaid.
    under_way: bool,
}

#[derive(Serialize)]
#[serde(tag = "event", rename = "status")]
struct Event<'a> {
    state: State,
    words: &'a str,
    problem: Option<&'a str>,
    round: u32,
    counted: u32,
    epsilon_spent: Option<f64>,
}

impl<'a> Event<'a> {
    fn of(status: &'a Status) -> Self {
        let Status { state, ref words, ref problem, round, counted, epsilon_spent, .. } = *status;
        Self { state, words, problem: problem.as_deref(), round, counted, epsilon_spent }
    }
}

impl Progress {
    pub fn new(console: Console) -> Self {
        Self { console, before: Status::default(), under_way: false }
    }

    pub fn show(&mut self, status: &Status) {
        let (console, before) = (self.console, std::mem::replace(&mut self.before, status.clone()));
        // The file was named on the command line, so nobody is asked for one.
        if status.state == State::NeedsData {
            return;
        }
        let reworded = status.words != before.words;
        if reworded || status.counted != before.counted || status.problem != before.problem {
            console.event(&Event::of(status));
        }
        if let Some(data) = status.data.as_ref().filter(|data| before.data.is_none() && data.training > 0) {
            describe_data(data, console);
        }
        status
            .oddities
            .iter()
            .filter(|it| !before.oddities.contains(it))
            .for_each(|it| console::note(format!("warning: {it}")));
        if status.counted > before.counted {
            let spent =
                status.epsilon_spent.map(|epsilon| format!(", ε {epsilon:.2} spent")).unwrap_or_default();
            console.say(format!("Counted in {}{spent}.", count(status.counted, "round")));
        }
        if let Some(problem) = &status.problem
            && status.problem != before.problem
            && !matches!(status.state, State::Error | State::Left)
        {
            console::note(format!("warning: {problem}"));
        }
        match status.state {
            State::Training | State::Sharing if !std::mem::replace(&mut self.under_way, true) => {
                console
                    .say(format!("Taking part from round {}. Press Ctrl-C to leave.", status.round.max(1)));
            }
            // The node has answered, and has no run yet.
            State::Loading
                if reworded
                    && status.run == 0
                    && before.state == State::Loading
                    && !before.words.is_empty() =>
            {
                console.say(&status.words);
            }
            State::Waiting if reworded && !self.under_way => console.say(&status.words),
            State::Reconnecting | State::Finished | State::Left if reworded => {
                self.under_way = false;
                console.say(&status.words);
            }
            _ => {}
        }
    }
}

/// Says what a volunteer's file holds, and what is wrong with it.
pub fn describe_data(data: &DataSummary, console: Console) {
    let present = data.classes.iter().filter(|class| class.1 > 0).count();
    let classes = if data.classes.is_empty() {
        String::new()
    } else {
        format!(" of {present} of the {} classes", data.classes.len())
    };
    let (rows, DataSummary { training, held_out, .. }) =
        (count(data.training + data.held_out, "example"), data);
    console.say(match held_out {
        0 => format!("The file has {rows}{classes}."),
        _ => format!("The file has {rows}{classes}: {training} to train on, and {held_out} held out."),
    });
    if data.reading.missing > 0 {
        console.say(format!("It lacks {}.", count(data.reading.missing, "cell")));
    }
    data.reading.warnings.iter().for_each(|warning| console.say(format!("warning: {warning}")));
}
