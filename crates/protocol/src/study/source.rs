//! A study's TOML: overrides, and errors that name the line and the key.

use std::fmt;

use learn::strategies::setting_keys;
use serde::{Deserialize, de::IntoDeserializer};
use toml::{
    Table, Value,
    de::{DeTable, DeValue, Deserializer},
};

use super::{Problem, data::Data, keys::Keys};

/// The most tables around a key that is overridden.
const DEPTH_LIMIT: usize = 8;

/// What is wrong with a study, and where.
#[derive(Debug, PartialEq, thiserror::Error)]
pub struct StudyError {
    /// The line of the file, from 1, unless the fault is in an override or a missing key.
    pub line: Option<usize>,
    /// The cause.
    pub message: String,
}

impl fmt::Display for StudyError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "line {line}: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}

impl StudyError {
    pub(crate) fn unplaced(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }

    /// Finds the problem's key in the text.
    pub(crate) fn placed(problem: Problem, text: &str) -> Self {
        let offset = || {
            let root = DeTable::parse(text).ok()?;
            let mut names = problem.key.split('.');
            let first = root.get_ref().get(names.next()?)?;
            let value = names.try_fold(first, |table, name| table.get_ref().get(name))?;
            Some(problem.item.and_then(|item| value.get_ref().get(item)).unwrap_or(value).span().start)
        };
        Self {
            line: offset().map(|at| line_at(text, at)),
            message: format!("`{}` {}", problem.key, problem.what),
        }
    }

    fn of_toml(error: &toml::de::Error, text: &str) -> Self {
        let line = error.span().filter(|span| span.end > 0).map(|span| line_at(text, span.start));
        let cause = error.message().replace("field `", "key `");
        let quoted = line.and_then(|line| text.lines().nth(line - 1)).filter(|quoted| quoted.len() < 80);
        let message = match (suggestion(&cause), quoted) {
            (Some(suggestion), _) => suggestion,
            (None, Some(quoted)) => format!("{cause}, in `{}`", quoted.trim()),
            (None, None) => cause,
        };
        Self { line, message }
    }
}

/// Serde quotes the unknown word first, and then the known ones.
fn suggestion(cause: &str) -> Option<String> {
    let (unknown, _) = cause.split_once(", expected").filter(|_| cause.starts_with("unknown"))?;
    let mut words = cause.split('`').skip(1).step_by(2);
    let word = words.next()?.to_lowercase();
    let settings = setting_keys().filter(|_| cause.contains("expected one of `strategy`"));
    let (likeness, best) = words
        .chain(settings.map(|key| key as &str))
        .map(|known| (strsim::jaro_winkler(&word, known), known))
        .max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness > 0.75).then(|| format!("{unknown}; did you mean `{best}`?"))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

pub(super) fn read_keys(text: &str) -> Result<Keys, StudyError> {
    let read = || {
        let (mut keys, table): (Keys, Table) = (read_with_settings(text)?, text.parse()?);
        let given = |outer: &str, inner: &str| table.get(outer)?.get(inner);
        keys.data = Data::read(text, given("data", "kind").and_then(Value::as_str))?;
        // A controller ends its run itself, unless a budget is spread over the rounds.
        let open = matches!(keys.data, Data::Vector { .. }) && keys.task.is_empty();
        if open && keys.privacy.level == super::Level::None && given("train", "rounds").is_none() {
            keys.train.rounds = super::keys::ROUND_LIMIT;
        }
        Ok(keys)
    };
    read().map_err(|error| StudyError::of_toml(&error, text))
}

/// Each strategy names its own settings, so they are taken out of `[aggregate]` before its fixed keys are read.
fn read_with_settings(text: &str) -> Result<Keys, toml::de::Error> {
    let (mut root, mut settings) = (DeTable::parse(text)?, Vec::new());
    if let Some(DeValue::Table(aggregate)) = root.get_mut().get_mut("aggregate").map(|it| it.get_mut()) {
        for (key, value) in setting_keys().filter_map(|key| Some((key, aggregate.remove(key)?))) {
            settings.push((key, f64::deserialize(value.into_deserializer())?));
        }
    }
    let mut keys = Keys::deserialize(Deserializer::from(root))?;
    keys.aggregate.settings = settings;
    Ok(keys)
}

/// The study with each `KEY=VALUE` applied, and without its comments, which are the organiser's own.
pub(super) fn rewrite(text: &str, overrides: &[String]) -> Result<String, StudyError> {
    let mut root: Table = text.parse().map_err(|error| StudyError::of_toml(&error, text))?;
    for setting in overrides {
        let fail = |why: &str| StudyError::unplaced(format!("--set {setting}: {why}"));
        let (path, value) = setting.split_once('=').ok_or_else(|| fail("write it as KEY=VALUE"))?;
        let (tables, name) = path.trim().rsplit_once('.').unwrap_or(("", path.trim()));
        if tables.matches('.').count() >= DEPTH_LIMIT {
            return Err(StudyError::unplaced("--set: no key lies so deep in a study"));
        }
        let mut table = &mut root;
        for name in tables.split_terminator('.') {
            let inner = table.entry(name).or_insert_with(|| Table::new().into());
            table = inner.as_table_mut().ok_or_else(|| fail(&format!("`{name}` has no keys inside it")))?;
        }
        // A shell eats quotes, so what is not a TOML value is taken as text.
        table.insert(name.to_owned(), value.trim().parse().unwrap_or_else(|_| Value::from(value)));
    }
    Ok(root.to_string())
}
