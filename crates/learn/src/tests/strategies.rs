//! The strategies against the models that `strategies.py` made with Flower and from the papers.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::*;
use crate::{
    Combine, Course, Pull,
    strategies::{Control, ControlChange, Local, Memory, RULES, Round, Strategy},
};

#[derive(Deserialize)]
struct Reference {
    epochs: usize,
    batch: usize,
    cap: usize,
    lr: f32,
    weight_decay: f32,
    features: Vec<Vec<f32>>,
    labels: Vec<usize>,
    start: Vec<f32>,
    cases: Vec<Run>,
}

#[derive(Clone, Deserialize)]
struct Run {
    strategy: String,
    settings: BTreeMap<String, f64>,
    sizes: Vec<usize>,
    momentum: f32,
    /// Who takes part in each round.
    turns: Vec<Vec<usize>>,
    model: Vec<f64>,
}

fn reference() -> Reference {
    serde_json::from_str(include_str!("strategies.json")).unwrap()
}

fn rounded(count: usize) -> f64 {
    (((count as f64).log2() * 2.0).round() / 2.0).exp2()
}

impl Reference {
    /// The final model. `meddle` gets the number of each round, and the volunteers' controls.
    fn train(&self, run: &Run, mut meddle: impl FnMut(usize, &mut [Control])) -> Vec<f64> {
        let settings = run.settings.iter().map(|(key, &value)| (&key[..], value));
        let strategy = Strategy::new(&run.strategy, settings).unwrap();
        let architecture = Architecture::new([3, 1, 1], &[], 3).unwrap();
        let mut trainer = Trainer::new(&architecture, self.batch);
        let sgd = Sgd { lr: self.lr, momentum: run.momentum, weight_decay: self.weight_decay };
        let reach = sgd.reach((self.epochs * self.cap / self.batch) as f64);
        let (mut model, mut memory) = (self.start.clone(), Memory::default());
        let mut controls = vec![Control::default(); run.sizes.len()];
        for (number, sites) in run.turns.iter().enumerate() {
            meddle(number, &mut controls);
            let mut shared = strategy.control(&memory).to_vec();
            shared.resize(model.len(), 0.0);
            let (mut updates, mut weights, mut efforts) = (Vec::new(), 0.0, 0.0);
            for &site in sites {
                let rows = Rows(vec![(self.features[site].clone(), self.labels[site]); run.sizes[site]]);
                let correction = (strategy.local() == Local::Controlled)
                    .then(|| controls[site].correction(&strategy, &shared, memory.steps()));
                let pull = Pull {
                    proximal: strategy.proximal().unwrap_or(0.0) as f32,
                    correction: correction.as_deref(),
                };
                let mut trained = model.clone();
                trainer.begin(&trained, &rows, sgd, Course::Epochs(self.epochs), pull);
                trainer.advance(&mut trained, &rows, &mut seeded(0), &mut |_, _| true);
                let steps = trainer.finish(&mut trained);
                let mut update = architecture.update(&model, &trained);
                if strategy.local().normalises() {
                    update.iter_mut().for_each(|change| *change *= (reach / sgd.reach(steps as f64)) as f32);
                }
                if correction.is_some() {
                    let change = ControlChange::new(update.iter().copied(), &shared, memory.steps(), reach);
                    controls[site].count(&strategy, &change);
                }
                let weight = (rounded(run.sizes[site]) / self.cap as f64 * 65535.0).ceil();
                let reported = (rounded(run.sizes[site]) / self.batch as f64).ceil() * self.epochs as f64;
                (weights, efforts) = (weights + weight, efforts + weight * sgd.reach(reported) / reach);
                updates.push((weight, update));
            }
            let updates: Vec<_> = updates.iter().map(|(weight, update)| (*weight, &update[..])).collect();
            let mut update = Combine::Mean.apply(&updates);
            let turnout = sites.len() as f64 / run.sizes.len() as f64;
            let round = Round { weight: weights, turnout, effort: efforts / weights, reach };
            strategy.step(&round, &mut memory, &mut update);
            architecture.apply(&update, &mut model);
            memory = serde_json::from_value(serde_json::to_value(memory).unwrap()).unwrap();
        }
        widen(&model)
    }
}

fn distance(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| (one - other).abs()).fold(0.0, f64::max)
}

#[test]
fn every_strategy_matches_its_reference_and_no_other() {
    let reference = reference();
    for rule in RULES {
        assert!(
            reference.cases.iter().any(|run| run.strategy == rule.name),
            "{} has no reference",
            rule.name
        );
    }
    for run in &reference.cases {
        let model = reference.train(run, |_, _| ());
        let off = distance(&model, &run.model);
        println!("{}: {off:.1e}", run.strategy);
        assert!(off < 2e-6, "{} is off by {off}", run.strategy);
        assert_eq!(reference.cases.iter().filter(|other| distance(&model, &other.model) < 5e-4).count(), 1);
    }
}

#[test]
fn a_lost_control_does_lasting_harm_unless_controls_fade() {
    let reference = Reference { weight_decay: 0.1, ..reference() };
    let harm = |fade: &[(&str, f64)]| {
        let settings = fade.iter().map(|&(key, value)| (key.into(), value)).collect();
        let turns = vec![(0..5).collect(); 120];
        let run = Run { strategy: "scaffold".into(), settings, turns, ..reference.cases[0].clone() };
        let reload = |round, controls: &mut [Control]| {
            if round == 10 {
                controls[3] = Control::default();
            }
        };
        distance(&reference.train(&run, |_, _| ()), &reference.train(&run, reload))
    };
    let (published, ours) = (harm(&[("fade", 0.0)]), harm(&[]));
    assert!(published > 0.1 && ours < 1e-3, "{published} without fading, and {ours} with it");
}

#[test]
fn settings_have_defaults_and_ranges_and_belong_to_their_strategies() {
    for rule in RULES {
        let defaults = rule.settings.iter().map(|setting| (setting.key, setting.default));
        let [given, left_out] = [Strategy::new(rule.name, defaults), Strategy::new(rule.name, [])];
        assert!(given.unwrap().settings().eq(left_out.unwrap().settings()));
    }
    let refusal = |name, key, value| Strategy::new(name, [(key, value)]).unwrap_err().to_string();
    assert_eq!(
        refusal("fedadagrad", "beta_1", 0.5),
        r#"`beta_1` is not used by the strategy "fedadagrad"; it is a setting of "fedadam", "fedyogi""#
    );
    assert_eq!(refusal("fedadam", "beta_1", 1.0), "`beta_1` is 1, but must be from 0 to 0.9999");
    assert!(refusal("fedprox", "proximal_mu", f64::NAN).contains("is NaN"));
    assert!(refusal("adam", "tau", 1.0).starts_with(r#"`strategy` must be one of "fedavg", "fedavgm""#));
}
