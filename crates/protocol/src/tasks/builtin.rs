//! The list of the built-in tasks that a study can put in a graph of its own, and what they share.

use data::{Field, Schema, Sheet};

use super::{Call, Reply, Setting, Signature, Task, kmeans, predict, summary};
use crate::{
    Study,
    value::{Config, Table, Value},
};

/// A task that every node and every volunteer has.
pub(crate) struct BuiltIn {
    pub name: &'static str,
    /// An error is a clause that follows the task's name, as in "needs a table study".
    pub signature: fn(&Setting) -> Result<Signature, String>,
    pub task: &'static dyn Task,
}

pub(crate) static BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "summary.measure",
        signature: summary::measuring,
        task: &Body::private(summary::measure),
    },
    BuiltIn { name: "summary.finish", signature: summary::finishing, task: &Body::root(summary::finish) },
    BuiltIn { name: "kmeans.assign", signature: kmeans::assigning, task: &Body::private(kmeans::assign) },
    BuiltIn { name: "kmeans.update", signature: kmeans::updating, task: &Body::root(kmeans::update) },
    BuiltIn { name: "predict", signature: predict::predicting, task: &Body::public(predict::predict) },
    BuiltIn { name: "predict.finish", signature: predict::finishing, task: &Body::root(predict::finish) },
];

type Run = fn(&Study, &Call) -> Result<Reply, String>;

struct Body {
    run: Run,
    is_public: bool,
}

impl Body {
    const fn private(run: Run) -> Self {
        Self { run, is_public: false }
    }

    const fn public(run: Run) -> Self {
        Self { run, is_public: true }
    }

    /// A tab is never the root, so it need not download this one.
    const fn root(run: Run) -> Self {
        Self::private(if cfg!(target_arch = "wasm32") {
            |_, _| Err("it runs on the root".into())
        } else {
            run
        })
    }
}

impl Task for Body {
    fn run(&self, study: &Study, call: &Call) -> Result<Reply, String> {
        (self.run)(study, call)
    }

    fn is_public(&self) -> bool {
        self.is_public
    }
}

/// What each number of a local row stands for.
pub(super) fn fields(schema: Option<&Schema>) -> Result<Vec<Field<'_>>, String> {
    schema.map(Schema::fields).filter(|fields| !fields.is_empty()).ok_or("needs a table study".into())
}

/// The volunteer's own rows, which must have these fields.
pub(super) fn local<'a>(call: &'a Call, fields: &[Field]) -> Result<&'a Table, String> {
    let rows = call.local.as_ref().filter(|rows| rows.columns() == fields.len());
    rows.ok_or("it has no rows of the study's columns".into())
}

/// Refuses a config with any other key than these, which would do nothing.
pub(super) fn check_keys(config: &Config, known: &[&str]) -> Result<(), String> {
    match config.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) if known.is_empty() => Err(format!("takes no config; remove {key:?}")),
        Some(key) => Err(format!("has no config {key:?}; it takes `{}`", known.join("`, `"))),
        None => Ok(()),
    }
}

/// A sheet as an output under this tag.
pub(super) fn csv(tag: &str, sheet: Sheet) -> (String, Value) {
    (tag.into(), Value::Bytes(sheet.into_bytes().into()))
}
