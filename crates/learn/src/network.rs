//! Takes a few examples at a time forward and backward through the layers.

use fearless_simd::Level;
use rand::Rng;

use crate::{
    Architecture, Examples,
    architecture::Stage,
    kernels::{Buffer, MAX_LANES, add, matrix, tile_width, transpose},
    layers::{Forward, Pass},
    loss::{Answer, Loss, Scores},
};

/// A large model takes fewer examples at a time, to keep its activations near this many values.
const ACTIVATION_BUDGET: usize = 1 << 22;

/// Some values for each lane, as features × lanes.
struct Sheet {
    features: usize,
    buffer: Buffer,
}

impl Sheet {
    fn get(&self, lanes: usize) -> &[f32] {
        &self.buffer[..self.features * lanes]
    }

    fn get_mut(&mut self, lanes: usize) -> &mut [f32] {
        &mut self.buffer[..self.features * lanes]
    }
}

/// The values between two stages.
struct Activations {
    values: Sheet,
    /// The loss's gradient with respect to them. Empty if no parameter that trains comes before them.
    gradient: Sheet,
    /// What the stage that made them keeps for its way back.
    memo: Sheet,
}

/// What a step's gradient is of.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    pub examples: &'a dyn Examples,
    pub loss: &'a Loss,
    /// What each row's loss is multiplied by.
    pub scale: f32,
    /// The norm that each row's gradient is then cut to. One that is not finite counts as zero.
    pub bound: Option<f64>,
}

pub struct Network {
    pub level: Level,
    stages: Vec<Stage>,
    /// The first stage that trains, where the backward pass ends.
    first: usize,
    /// The input, and then each stage's output.
    activations: Vec<Activations>,
    scratch: Buffer,
    capacity: usize,
    /// The examples now in the network, rounded up to whole tiles. The spare lanes have no gradient.
    lanes: usize,
}

impl Network {
    pub fn new(architecture: &Architecture, level: Level) -> Self {
        let affordable = (ACTIVATION_BUDGET / architecture.activations).clamp(1, MAX_LANES);
        let capacity = affordable.next_multiple_of(tile_width(level));
        let stages = architecture.stages.clone();
        let first = stages.iter().take_while(|stage| !stage.trains).count();
        let sheet = |features| Sheet { features, buffer: Buffer::new(features * capacity) };
        let inputs = architecture.input().shape().len();
        let mut activations = vec![Activations { values: sheet(inputs), gradient: sheet(0), memo: sheet(0) }];
        activations.extend(stages.iter().enumerate().map(|(index, Stage { operator, .. })| {
            let features = operator.output().len();
            let gradient = sheet(if index < first { 0 } else { features });
            Activations { values: sheet(features), gradient, memo: sheet(operator.memo()) }
        }));
        let scratch =
            sheet(stages.iter().map(|stage| stage.operator.scratch()).fold(inputs, usize::max)).buffer;
        Self { level, stages, first, activations, scratch, capacity, lanes: 0 }
    }

    /// The most rows that one call takes.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Takes in some rows for the calls that follow, and returns their features, row after row.
    pub fn load(&mut self, examples: &dyn Examples, rows: &[usize]) -> &[f32] {
        self.lanes = rows.len().next_multiple_of(tile_width(self.level));
        let Sheet { features, buffer } = &mut self.activations[0].values;
        let staged = &mut self.scratch[..self.lanes * *features];
        staged.fill(0.0);
        for (&row, out) in rows.iter().zip(staged.chunks_exact_mut(*features)) {
            examples.features(row, out);
        }
        transpose(self.level, matrix(staged, *features), buffer, self.lanes);
        &staged[..rows.len() * *features]
    }

    /// It is a pass of training if there is a generator.
    pub fn forward(&mut self, parameters: &[f32], mut rng: Option<&mut dyn Rng>) {
        let (level, lanes, training) = (self.level, self.lanes, rng.is_some());
        for (index, stage) in self.stages.iter().enumerate() {
            let (before, after) = self.activations.split_at_mut(index + 1);
            let Activations { values, memo, .. } = &mut after[0];
            let (input, output, memo) =
                (before[index].values.get(lanes), values.get_mut(lanes), memo.get_mut(lanes));
            if let Some(rng) = &mut rng {
                stage.operator.randomise(*rng, memo);
            }
            let pass = Forward { level, lanes, training, input, output, memo, scratch: &mut self.scratch };
            stage.operator.forward(pass, &parameters[stage.parameters.clone()]);
            if let Some(skip) = stage.skip {
                add(level, values.get_mut(lanes), before[skip].values.get(lanes));
            }
        }
    }

    /// The outcome of [`Self::forward`].
    pub fn scores(&mut self) -> Scores<'_> {
        let Activations { values, gradient, .. } = &mut self.activations[self.stages.len()];
        Scores::new(self.level, self.lanes, values.get(self.lanes), gradient.get_mut(self.lanes))
    }

    /// Adds the gradient of the rows that were loaded to `gradient`, for the parameters that train.
    pub fn learn(
        &mut self,
        lesson: Lesson,
        parameters: &[f32],
        rows: &[usize],
        rng: &mut dyn Rng,
        gradient: &mut [f32],
    ) {
        let mut answers = [Answer::Class(0); MAX_LANES];
        answers.iter_mut().zip(rows).for_each(|(to, &row)| *to = lesson.loss.answer(lesson.examples, row));
        self.forward(parameters, Some(rng));
        lesson.loss.differentiate(self.scores(), &answers[..rows.len()], lesson.scale);
        self.backward(parameters);
        self.add_gradient(lesson.bound, gradient);
    }

    /// Takes the gradient from the scores back to every output that needs one.
    fn backward(&mut self, parameters: &[f32]) {
        let (level, lanes) = (self.level, self.lanes);
        for (index, stage) in self.stages.iter().enumerate().skip(self.first + 1).rev() {
            let (before, after) = self.activations.split_at_mut(index + 1);
            let Activations { values, gradient, .. } = &mut before[index];
            let pass = pass(level, lanes, values, &after[0]);
            stage.operator.backward(pass, &parameters[stage.parameters.clone()], gradient.get_mut(lanes));
            for (later, output) in self.stages[index..].iter().zip(&*after) {
                if later.skip == Some(index) {
                    add(level, gradient.get_mut(lanes), output.gradient.get(lanes));
                }
            }
        }
    }

    fn add_gradient(&mut self, bound: Option<f64>, gradient: &mut [f32]) {
        let factors = bound.map(|bound| self.clipping_factors(bound));
        let factors = factors.as_ref().map(|factors| &factors[..self.lanes]);
        self.for_each_trainable(|stage, pass, scratch| {
            stage.operator.add_gradient(pass, factors, scratch, &mut gradient[stage.parameters.clone()]);
        });
    }

    fn for_each_trainable(&mut self, mut visit: impl FnMut(&Stage, Pass, &mut [f32])) {
        for (stage, pair) in self.stages.iter().zip(self.activations.windows(2)) {
            if stage.trains {
                visit(stage, pass(self.level, self.lanes, &pair[0].values, &pair[1]), &mut self.scratch);
            }
        }
    }

    /// What each lane's gradient must be multiplied by for its norm to be within `bound`.
    fn clipping_factors(&mut self, bound: f64) -> [f32; MAX_LANES] {
        let mut norms = [0.0; MAX_LANES];
        self.for_each_trainable(|stage, pass, scratch| {
            stage.operator.add_squared_norms(pass, scratch, &mut norms[..pass.lanes]);
        });
        let mut factors = [0.0; MAX_LANES];
        for lane in 0..self.lanes {
            let norm = norms[lane].sqrt();
            let factor = if norm <= bound { 1.0 } else { (bound / norm) as f32 };
            if factor.is_normal() {
                factors[lane] = factor;
            } else {
                // A factor of zero is not enough, as zero times infinity is NaN.
                self.erase(lane);
            }
        }
        factors
    }

    fn erase(&mut self, lane: usize) {
        for Activations { values, gradient, memo } in &mut self.activations {
            for sheet in [values, gradient, memo] {
                sheet.buffer.iter_mut().skip(lane).step_by(self.lanes).for_each(|value| *value = 0.0);
            }
        }
    }
}

fn pass<'a>(level: Level, lanes: usize, input: &'a Sheet, output: &'a Activations) -> Pass<'a> {
    Pass {
        level,
        lanes,
        input: input.get(lanes),
        output: output.values.get(lanes),
        output_gradient: output.gradient.get(lanes),
        memo: output.memo.get(lanes),
    }
}
