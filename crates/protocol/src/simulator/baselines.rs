//! What a federated model is worth: beside it, models of volunteers who train alone, and one of all their rows.

use std::thread;

use data::Dataset;
use learn::{Examples, Trainer};

use crate::{
    Model, Secrets,
    examples::Rows,
    manifest::Score,
    worker::training::{hold_out, weigh_classes},
};

/// Work is counted as parameters times examples. This much takes a core a few seconds, and is always allowed.
const FREE_WORK: f64 = 3e9;
/// Beyond that, a model may take this share of the work of the run's own training, up to a limit.
const SHARE: f64 = 0.2;
const WORK_LIMIT: f64 = 10.0 * FREE_WORK;
/// How many volunteers train alone, at least and at most.
const ALONE: (usize, usize) = (2, 8);

/// One model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Baseline {
    /// The examples that it was trained on.
    pub examples: usize,
    /// Its score, with the rounds that it was trained for.
    pub score: Score,
}

/// Models that are all scored on the same rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Baselines {
    /// The run's own.
    pub federated: Baseline,
    /// Those of some volunteers, from the smallest up.
    pub alone: Vec<Baseline>,
    /// That of everybody's rows in one place.
    pub pooled: Baseline,
    /// How many rows they were scored on.
    pub scored_on: usize,
}

/// A run that is over.
pub struct Trial<'a> {
    /// Its final model.
    pub model: &'a Model,
    /// The parameters that it started from.
    pub start: &'a [f32],
    /// The rounds that it took.
    pub rounds: u32,
    /// Each volunteer's rows.
    pub parts: &'a [Dataset],
    /// The organiser's test file. Without one, all held-out rows take its place.
    pub test: Option<&'a Dataset>,
    /// Decides the order of the examples.
    pub seed: u64,
}

impl Trial<'_> {
    /// Trains the other models, without noise. There are none if there is nothing to score them on.
    pub fn baselines(&self) -> Option<Baselines> {
        self.within(FREE_WORK)
    }

    fn within(&self, free_work: f64) -> Option<Baselines> {
        let Model { study, scaling, parameters, .. } = self.model;
        let cut = |part: &Dataset| hold_out(study, &part.scaled(scaling));
        let (mut parts, held_out): (Vec<_>, Vec<_>) = self.parts.iter().map(cut).unzip();
        let test = self.test.map_or(held_out, |test| vec![test.scaled(scaling)]);
        let (test, everybody) = (Pool::of(&test), parts.iter().map(Dataset::len).sum());
        if test.len() == 0 || self.rounds == 0 {
            return None;
        }
        let all_work = f64::from(self.rounds) * self.work_of_round(everybody);
        let allowed = (SHARE * all_work).clamp(free_work, WORK_LIMIT);
        let affordable = (allowed / all_work * parts.len() as f64) as usize;
        let some = affordable.clamp(ALONE.0, ALONE.1).min(parts.len());
        parts.sort_by_key(Dataset::len);
        let chosen = (0..some).map(|place| &parts[(2 * place + 1) * parts.len() / (2 * some)..][..1]);

        let mut trained: Vec<_> = thread::scope(|scope| {
            let train = |rows| {
                let test = &test;
                scope.spawn(move || self.train(&Pool::of(rows), allowed, test))
            };
            let threads: Vec<_> = chosen.chain([&parts[..]]).map(train).collect();
            threads.into_iter().map(|thread| thread.join().ok()).collect::<Option<_>>()
        })?;
        let federated = Baseline { examples: everybody, score: self.score(parameters, self.rounds, &test) };
        Some(Baselines { federated, pooled: trained.pop()?, alone: trained, scored_on: test.len() })
    }

    fn work_of_round(&self, examples: usize) -> f64 {
        self.start.len() as f64 * examples as f64 * self.model.study.keys().train.epochs as f64
    }

    fn train(&self, rows: &Pool, allowed: f64, test: &Pool) -> Baseline {
        let Model { study, scaling, .. } = self.model;
        let rounds = ((allowed / self.work_of_round(rows.len())) as u32).clamp(1, self.rounds);
        let mut trainer = Trainer::new(self.model.architecture(), study.keys().train.batch);
        weigh_classes(&mut trainer, study, scaling);
        let (mut parameters, mut secrets) = (self.start.to_vec(), Secrets::seeded(self.seed));
        for round in 1..=rounds {
            // Fewer rounds still go through the whole schedule of the learning rate.
            let like = u64::from(round) * u64::from(self.rounds) / u64::from(rounds);
            let (optimiser, epochs) = (study.optimiser(like as u32), study.keys().train.epochs);
            trainer.train(&mut parameters, rows, optimiser, epochs, &mut secrets, &mut |_, _| true);
        }
        Baseline { examples: rows.len(), score: self.score(&parameters, rounds, test) }
    }

    fn score(&self, parameters: &[f32], rounds: u32, test: &Pool) -> Score {
        let evaluation = Trainer::new(self.model.architecture(), 64).evaluate(parameters, test);
        Score::new(rounds, evaluation.accuracy, evaluation.loss, &self.model.scaling)
    }
}

/// The rows of several data sets as one, each with the data set that has it.
struct Pool<'a>(Vec<(Rows<'a>, usize)>);

impl<'a> Pool<'a> {
    fn of(parts: &'a [Dataset]) -> Self {
        Self(parts.iter().flat_map(|part| (0..part.len()).map(move |row| (Rows(part), row))).collect())
    }
}

impl Examples for Pool<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn label(&self, row: usize) -> usize {
        self.0[row].0.label(self.0[row].1)
    }

    fn target(&self, row: usize) -> f32 {
        self.0[row].0.target(self.0[row].1)
    }

    fn features(&self, row: usize, out: &mut [f32]) {
        self.0[row].0.features(self.0[row].1, out);
    }
}

#[cfg(test)]
mod tests {
    use data::{Labels, Scaling};

    use super::*;
    use crate::Study;

    /// Twelve volunteers of growing size, who each see one of two classes that a line parts.
    fn baselines(keys: &str, free_work: f64) -> Option<Baselines> {
        let text = format!(
            "name = 'a'\nmodel.preset = 'linear'\n{keys}\n[data]\nkind = 'table'\nlabel = 'y'\nclasses = [0, 1]\n\
             columns = [{{ name = 'x', centre = 0, scale = 1 }}, {{ name = 'y' }}]"
        );
        let study = Study::load(&text, &[]).unwrap();
        let schema = study.schema().unwrap();
        let part = |site: usize| {
            let row = |row| format!("{},{}\n", (site % 2) as f64 * 2.0 - 1.0 + row as f64 / 1000.0, site % 2);
            let file = "x,y\n".to_owned() + &(0..100 + 10 * (site / 2)).map(row).collect::<String>();
            schema.load(file.as_bytes(), Labels::Required, &mut |_| ()).unwrap().0
        };
        let parts: Vec<_> = (0..12).map(part).collect();
        let start = vec![0.0; study.length()];
        let model = Model::new(&study, start.clone(), Scaling::coarse(schema)).unwrap();
        Trial { model: &model, start: &start, rounds: 20, parts: &parts, test: None, seed: 1 }
            .within(free_work)
    }

    #[test]
    fn all_are_scored_on_everybodys_held_out_rows() {
        let Baselines { federated, alone, pooled, scored_on } = baselines("", FREE_WORK).unwrap();
        assert_eq!((scored_on, pooled.examples, alone.len()), (150, 1350, 8));
        assert_eq!((federated.score.accuracy, pooled.score.accuracy), (0.5, 1.0));
        assert!(alone.iter().all(|it| it.score.round == 20 && it.examples < 150), "{alone:?}");
        assert!(alone.iter().all(|it| it.score.loss > pooled.score.loss), "{alone:?}");
    }

    #[test]
    fn a_large_run_gets_a_share_of_its_work() {
        let Baselines { alone, pooled, .. } = baselines("", 1.0).unwrap();
        assert_eq!((pooled.score.round, alone.len(), alone[0].score.round), (4, 2, 20));
    }

    #[test]
    fn nothing_is_compared_without_rows_to_score_on() {
        assert_eq!(baselines("train.holdout = 0.0", FREE_WORK), None);
    }
}
