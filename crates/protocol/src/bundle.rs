//! A study with the files that its globals name.

use std::collections::BTreeMap;

use bytes::Bytes;
use data::Labels;

use crate::{
    Secrets, Study, examples,
    graph::{FileForm, GlobalKeys},
    manifest::Global,
    node::Checkpoint,
    study::{Problem, StudyError},
    tasks,
    value::{GLOBALS_LIMIT, Value, Values},
};

/// All that a run starts from. The study's text has the hash of each file's content, so the study's hash
/// names the whole, and a volunteer can check a file against what it agreed to.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// The study.
    pub study: Study,
    /// The files, by the names that the study has for them.
    pub files: BTreeMap<String, Bytes>,
}

impl Bundle {
    /// Reads the organiser's file with overrides, as [`Study::load`] does, and asks `read` for each file in it.
    pub fn load(
        file: &str,
        overrides: &[String],
        mut read: impl FnMut(&str) -> Result<Bytes, String>,
    ) -> Result<Self, StudyError> {
        let mut bundle = Self { study: Study::load(file, overrides)?, files: BTreeMap::new() };
        let (mut hashes, mut size) = (Vec::new(), 0);
        for (tag, global) in bundle.study.keys().globals.clone() {
            let Some(name) = &global.file else { continue };
            let unusable = |why: String| {
                StudyError::placed(
                    Problem::new(&format!("globals.{tag}"), format!("cannot be used: {why}")),
                    file,
                )
            };
            bundle.files.insert(name.clone(), read(name).map_err(unusable)?);
            let value = bundle.value(&global).map_err(unusable)?;
            tasks::check_model_file(&bundle.study, &tag, &value).map_err(unusable)?;
            size += value.size();
            if size > GLOBALS_LIMIT {
                return Err(unusable(format!("the globals would take more than {GLOBALS_LIMIT} bytes")));
            }
            hashes.push(format!("globals.{tag}.hash='{}'", Global::cut(&tag, &value).0.hash()));
        }
        if !hashes.is_empty() {
            bundle.study = Study::load(bundle.study.text(), &hashes)?;
        }
        Ok(bundle)
    }

    /// The start of a new run, with a random model and the globals' first values.
    pub fn checkpoint(&self, run: u32, secrets: &mut Secrets) -> Result<Checkpoint, String> {
        let value = |(tag, global): (&String, _)| Ok((tag.clone(), self.value(global)?));
        let globals = self.study.keys().globals.iter().map(value).collect::<Result<Values, String>>()?;
        Ok(Checkpoint::new(&self.study, run, globals, secrets))
    }

    fn value(&self, global: &GlobalKeys) -> Result<Value, String> {
        let Some(name) = &global.file else { return global.written() };
        let file = self.files.get(name).ok_or(format!("the file {name} did not come with the study"))?;
        let Some(schema) = self.study.schema().filter(|_| global.form == Some(FileForm::Rows)) else {
            return Ok(Value::Bytes(file.clone()));
        };
        let (rows, _) =
            schema.load(file, Labels::Ignored, &mut |_| ()).map_err(|why| format!("{name}: {why}"))?;
        if rows.len().saturating_mul(8 * examples::table_columns(schema)) > GLOBALS_LIMIT {
            return Err(format!("{name} would take more than {GLOBALS_LIMIT} bytes as a table"));
        }
        Ok(examples::table(&rows).into())
    }
}

impl From<Study> for Bundle {
    /// A study that names no files.
    fn from(study: Study) -> Self {
        Self { study, files: BTreeMap::new() }
    }
}
