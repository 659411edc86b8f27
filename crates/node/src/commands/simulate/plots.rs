//! The end of a simulation: its baselines, and the file of plots.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use data::Dataset;
use protocol::{
    Model,
    simulator::{Simulation, baselines::Trial},
};

use super::Args;
use crate::{
    console::{Console, count},
    files,
    report::{self, Comparison},
};

/// What a simulation started from.
pub struct Outset {
    pub model: Vec<f32>,
    pub parts: Vec<Dataset>,
    pub test: Option<Dataset>,
}

/// Finds a mistyped path before the run, rather than after it.
pub fn check_path(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(folder.is_dir(), "--plots cannot be written: there is no folder {}", folder.display());
    ensure!(!path.is_dir(), "--plots needs a file, and {} is a folder", path.display());
    Ok(())
}

pub fn write(
    path: &Path,
    simulation: &Simulation,
    outset: &Outset,
    args: &Args,
    console: Console,
) -> Result<()> {
    let study = simulation.study();
    let comparison = compare(simulation, outset, args.seed)?;
    if let Some(comparison) = &comparison {
        console.event(comparison);
        console.say("");
        console.say(&comparison.words);
        console.paragraph("", &comparison.method);
    }
    let mut settings = report::study_lines(study);
    settings.push(format!("World     {}", world(args, outset.parts.len())));
    settings.extend(args.overrides.set.iter().map(|setting| format!("Set       {setting}")));
    let page = report::plots_page(study, simulation.reports(), &settings, comparison.as_ref());
    if args.plots.is_none() {
        files::make_folder(path.parent().unwrap_or(path))?;
    }
    fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
}

fn compare(simulation: &Simulation, outset: &Outset, seed: u64) -> Result<Option<Comparison>> {
    let (study, end) = (simulation.study(), simulation.checkpoint());
    let Some(file) = end.model_file(study) else { return Ok(None) };
    let (model, Outset { model: start, parts, test }) = (&Model::from_safetensors(&file?)?, outset);
    let baselines = Trial { model, start, rounds: end.rounds, parts, test: test.as_ref(), seed }.baselines();
    Ok(baselines.map(|baselines| Comparison::new(study, &baselines, parts.len(), test.is_some())))
}

fn world(args: &Args, volunteers: usize) -> String {
    let mut facts = vec![count(volunteers, "volunteer"), format!("seed {}", args.seed)];
    facts.extend(args.split.map(|split| format!("split {split:?}").to_lowercase()));
    facts.extend((args.dropout > 0.0).then(|| format!("dropout {}", args.dropout)));
    facts.extend(args.hostile.map(|(some, attack)| format!("{some} hostile ({attack:?})").to_lowercase()));
    facts.extend(args.slow.map(|(some, factor)| format!("{some} slower by a factor of {factor}")));
    facts.join(", ")
}
