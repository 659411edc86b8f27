//! Shows a study's terms, and gets the volunteer's answer.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
};

use anyhow::{Result, ensure};
use protocol::{Study, volunteer::Input};
use serde_json::json;
use tokio::task::{self, JoinHandle};

use crate::{
    console::{self, Console},
    system,
};

const TERMINAL: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };

pub struct Terms {
    console: Console,
    /// `--yes`, which is good for one set of terms.
    yes: bool,
    has_joined: bool,
    /// Whether standard input carries vectors, so that an answer must come from the terminal itself.
    input_taken: bool,
    shown: Option<Study>,
    /// Whether the terms that were shown last have been put to the volunteer.
    asked: bool,
    typing: Option<JoinHandle<io::Result<String>>>,
}

impl Terms {
    pub fn new(yes: bool, input_taken: bool, console: Console) -> Self {
        Self { console, yes, has_joined: false, input_taken, shown: None, asked: false, typing: None }
    }

    /// Takes a run's study, or none for a run to sit out. What was agreed to for the run before is not put again.
    pub fn offer(&mut self, study: Option<&Study>) -> Result<()> {
        let before = std::mem::replace(&mut self.shown, study.cloned());
        let Some(study) = study else { return Ok(()) };
        announce(study, self.console);
        if before.is_some_and(|before| study.has_terms_of(&before)) && !study.graph().has_single_sum() {
            self.console.say(format!("A new run, on the same terms: {}", study.keys().name));
            return Ok(());
        }
        show(study, self.console);
        self.asked = false;
        let advice = match self.has_joined {
            false => "there is no terminal to ask at; give --yes to agree to the terms",
            true => {
                "the new run needs your agreement, and there is no terminal to ask at; join again to give it"
            }
        };
        ensure!(self.is_granted() || self.can_ask(), advice);
        Ok(())
    }

    fn is_granted(&self) -> bool {
        // A program that pipes vectors in hands over exactly what is to be summed, as one does that calls `submit`.
        (self.yes || self.input_taken && !self.can_ask()) && !self.has_joined
    }

    fn join(&mut self) -> Option<Input> {
        self.has_joined = true;
        Some(Input::Join)
    }

    fn can_ask(&self) -> bool {
        if self.input_taken {
            File::open(TERMINAL).is_ok_and(system::can_type_at)
        } else {
            system::has_keyboard()
        }
    }

    /// The volunteer is ready to join.
    pub fn ask(&mut self) -> Option<Input> {
        if self.shown.is_none() || self.typing.is_some() || std::mem::replace(&mut self.asked, true) {
            return None;
        }
        if self.is_granted() {
            return self.join();
        }
        console::ask("Join on these terms? [y/N]");
        let input_taken = self.input_taken;
        self.typing = Some(task::spawn_blocking(move || {
            let mut line = String::new();
            match input_taken {
                true => BufReader::new(File::open(TERMINAL)?).read_line(&mut line)?,
                false => io::stdin().read_line(&mut line)?,
            };
            Ok(line)
        }));
        None
    }

    /// Waits for what is typed, for ever if nothing was asked.
    pub async fn answer(&mut self) -> Option<Input> {
        let Some(typing) = &mut self.typing else { return std::future::pending().await };
        let line = typing.await.ok().and_then(Result::ok).unwrap_or_default();
        self.typing = None;
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" if self.asked && self.shown.is_some() => self.join(),
            // The terms changed while the question was open, so this may be the answer to the old ones.
            "y" | "yes" => self.ask(),
            _ => Some(Input::Leave),
        }
    }
}

fn announce(study: &Study, console: Console) {
    let keys = study.keys();
    console.event(&json!({
        "event": "offer",
        "name": keys.name,
        "description": keys.description,
        "contact": keys.contact,
        "terms": study.terms(),
    }));
}

fn show(study: &Study, console: Console) {
    let keys = study.keys();
    console.say(&keys.name);
    // A mark in the margin keeps the organiser's words from passing for the terms.
    console.paragraph("  | ", &keys.description);
    console.paragraph("  | Contact: ", &keys.contact);
    console.say("");
    for term in study.terms() {
        console.say(term.title);
        console.paragraph("  ", &term.text);
    }
    console.say("");
}
