//! The progress bar of a run. It is drawn on standard error, and only if that is a terminal.

use std::time::Instant;

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use protocol::node::Report;

use crate::console;

const LOOK: &str = "{bar:30.green} {pos}/{len} rounds{msg}";

/// It is absent while the run waits, so that no time left is promised and a typed Enter lands on no bar.
#[derive(Default)]
pub struct Bar(Option<Shown>);

struct Shown {
    bar: ProgressBar,
    /// When it appeared, and the rounds that were done by then.
    since: (Instant, u32),
}

impl Bar {
    pub fn follow(&mut self, report: &Report, rounds: u32) {
        match report {
            Report::Round(round) if round.done => {
                self.0.get_or_insert_with(|| Shown::new(round.round, rounds)).advance(round.round, rounds)
            }
            Report::Waiting(_) | Report::Finished { .. } => self.0 = None,
            _ => {}
        }
    }
}

impl Shown {
    fn new(done: u32, rounds: u32) -> Self {
        let style = ProgressStyle::with_template(LOOK).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(rounds.into()).with_style(style).with_finish(ProgressFinish::AndClear);
        console::keep_above(&bar);
        Self { bar, since: (Instant::now(), done) }
    }

    /// The library's own estimate forgets after 15 seconds, which can be less than one round.
    fn advance(&self, done: u32, rounds: u32) {
        let each = self.since.0.elapsed().checked_div(done.saturating_sub(self.since.1));
        let left = each.map(|each| HumanDuration(each * rounds.saturating_sub(done)));
        self.bar.set_position(done.into());
        self.bar.set_message(left.map(|left| format!(", about {left} left")).unwrap_or_default());
    }
}
