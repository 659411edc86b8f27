//! The strategies under the mask, against the models that Flower and the papers give in the clear.

use std::{collections::BTreeMap, rc::Rc};

use learn::strategies::{Memory, RULES};
use serde::Deserialize;
use tabswarm_protocol::{
    Study,
    message::Step,
    simulator::{Attack, Order, Recruit, Setup},
    tally,
    tasks::{Call, Instruction, Reply},
    value::Scalar,
};

use crate::rig::{self, Swarm};

const STUDY: &str = r#"
name = "Strategies"
model = { preset = "linear" }
measure = { statistics = false, report = false }
train = { rounds = 6, epochs = 2, batch = 4, lr = 0.015625, weight_decay = 0.0078125, holdout = 0 }
aggregate = { cap = 48 }

[data]
kind = "table"
label = "y"
classes = [0, 1, 2]
columns = [
  { name = "a", centre = 0, scale = 1 },
  { name = "b", centre = 0, scale = 1 },
  { name = "c", centre = 0, scale = 1 },
  { name = "y" },
]
"#;
const TENSORS: &str = r#"
name = "Strategies"
data = { kind = "tensors", shapes = [[2]] }
train = { rounds = 3 }
measure = { evaluate = false }
aggregate = { cap = 1, bound = 8 }
"#;

/// Where the reference's parameters are in the model. The others weigh the flags of missing cells, and stay zero.
const PLACES: [usize; 12] = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 19, 20];

#[derive(Deserialize)]
struct Reference {
    features: Vec<[f64; 3]>,
    labels: Vec<usize>,
    start: Vec<f32>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    strategy: String,
    settings: BTreeMap<String, f64>,
    sizes: Vec<usize>,
    momentum: f64,
    turns: Vec<Vec<usize>>,
    model: Vec<f64>,
}

fn reference() -> Reference {
    serde_json::from_str(include_str!("../../../learn/src/tests/strategies.json")).unwrap()
}

fn load(text: &str, keys: &str) -> Result<Study, String> {
    let keys: Vec<_> = keys.split_whitespace().map(String::from).collect();
    Study::load(text, &keys).map_err(|error| error.to_string())
}

impl Reference {
    /// Copies of these sites' examples.
    fn file(&self, sites: &[usize], copies: usize) -> String {
        let row = |&site: &usize| {
            let [a, b, c] = self.features[site];
            format!("{a},{b},{c},{}\n", self.labels[site]).repeat(copies)
        };
        format!("a,b,c,y\n{}", sites.iter().map(row).collect::<String>())
    }

    fn swarm(&self, keys: &str, sizes: &[usize], setup: Setup) -> Swarm {
        let mut swarm = Swarm::empty(load(STUDY, keys).unwrap(), setup);
        let mut checkpoint = swarm.checkpoint().clone();
        checkpoint.model.fill(0.0);
        PLACES.into_iter().zip(&self.start).for_each(|(at, &value)| checkpoint.model[at] = value);
        swarm.order(Order::RestoreNode(checkpoint));
        for (site, &size) in sizes.iter().enumerate() {
            swarm.enlist(Recruit::tab(self.file(&[site], size)));
        }
        swarm
    }
}

fn parameters(swarm: &Swarm) -> [f64; 12] {
    PLACES.map(|at| swarm.checkpoint().model[at].into())
}

/// Kills the node once a sum is on its way to it, so that the deals in that sum are never counted.
fn crash_in_the_next_round(swarm: &mut Swarm) {
    swarm.instead_of(|packet| matches!(rig::step(packet), Some(Step::Sum)), Order::RestartNode);
}

/// Nothing is clipped, and no round starts without all five.
const EVERYONE: &str = "aggregate.bound=16 cohort.min=5";

#[test]
fn each_strategy_gives_the_reference_model_though_the_node_restarts() {
    let reference = reference();
    let cases: Vec<_> =
        reference.cases.iter().filter(|case| case.turns.iter().all(|it| it.len() == 5)).collect();
    assert!(RULES.iter().all(|rule| cases.iter().any(|case| case.strategy == rule.name)));
    for Case { strategy, settings, sizes, momentum, model, .. } in cases {
        let mut keys = format!("aggregate.strategy={strategy} train.momentum={momentum} {EVERYONE}");
        keys.extend(settings.iter().map(|(key, value)| format!(" aggregate.{key}={value}")));
        let mut swarm = reference.swarm(&keys, sizes, Setup::new(1, 5));
        swarm.run_attempts(2);
        swarm.order(Order::RestartNode);
        swarm.run_attempts(4);
        crash_in_the_next_round(&mut swarm);
        swarm.complete();
        assert_eq!(swarm.counted(), [5; 6]);
        assert!(swarm.audit.borrow().deals.len() >= 7 * 5, "no deal was lost");
        let differences =
            parameters(&swarm).into_iter().zip(model).map(|(ours, theirs)| (ours - theirs).abs());
        let off = differences.fold(0.0, f64::max);
        println!("{strategy}: {off:.1e}");
        assert!(off < 2e-5, "{strategy} is off by {off}");
    }
}

const UNEVEN: [usize; 5] = [5, 11, 16, 27, 40];
/// A loss with one clear minimum, and no fading, so that any slip in a control shows at the end.
const EXACT: &str = "aggregate.strategy=scaffold train.weight_decay=0.1 train.rounds=80 train.lr=0.01";

/// The steepest slope, at the final model, of the weighted mean of all the volunteers' losses.
fn slope(reference: &Reference, swarm: &Swarm) -> f64 {
    let model = parameters(swarm);
    let weights = UNEVEN.map(|size| tally::weight(size, Some(48)));
    let mut gradient: Vec<_> = model.iter().map(|value| 0.1 * value).collect();
    for ((features, &label), weight) in reference.features.iter().zip(&reference.labels).zip(weights) {
        let score = |class: usize| {
            (model[9 + class] + (0..3).map(|at| model[3 * class + at] * features[at]).sum::<f64>()).exp()
        };
        for class in 0..3 {
            let error = score(class) / (0..3).map(score).sum::<f64>() - f64::from(class == label);
            let error = error * weight / weights.iter().sum::<f64>();
            (0..3).for_each(|at| gradient[3 * class + at] += error * features[at]);
            gradient[9 + class] += error;
        }
    }
    gradient.into_iter().map(f64::abs).fold(0.0, f64::max)
}

#[test]
fn controls_stay_exact_through_clipping_sampling_and_deals_that_are_lost() {
    let reference = reference();
    let slopes = ["aggregate.fade=0", "aggregate.strategy=fedavg"].map(|key| {
        let mut swarm =
            reference.swarm(&format!("{EXACT} aggregate.sample=0.6 {key}"), &UNEVEN, Setup::new(2, 5));
        swarm.run_attempts(1);
        crash_in_the_next_round(&mut swarm);
        swarm.complete();
        assert!(swarm.audit.borrow().sums.iter().any(|sum| sum.total.scalars[1] > 0), "nothing was clipped");
        slope(&reference, &swarm)
    });
    println!("{slopes:?}");
    assert!(slopes[0] < 1e-3 && slopes[1] > 0.02, "{slopes:?}");
}

#[test]
fn a_reload_leaves_no_mark_unless_fading_is_off() {
    let reference = reference();
    let harms = ["", "aggregate.fade=0"].map(|key| {
        let [kept, lost] = [false, true].map(|reload| {
            let mut swarm = reference.swarm(&format!("{EXACT} {EVERYONE} {key}"), &UNEVEN, Setup::new(3, 5));
            swarm.run_attempts(5);
            if reload {
                let tab = swarm.tabs[3];
                swarm.order(Order::Reload(tab));
            }
            swarm.complete();
            swarm.checkpoint().model.clone()
        });
        kept.iter().zip(lost).map(|(kept, lost)| (kept - lost).abs()).fold(0.0, f32::max)
    });
    println!("{harms:?}");
    assert!(harms[0] < 2e-3 && harms[1] > 0.05, "{harms:?}");
}

#[test]
fn a_round_that_is_undone_leaves_the_memory_and_the_controls_as_they_were() {
    let reference = reference();
    for wrecked in [1, 2] {
        let test =
            load(STUDY, "").unwrap().schema().unwrap().read(reference.file(&[0, 1, 2, 3, 4], 99).as_bytes());
        let setup = Setup { test: Some(test.unwrap()), ..Setup::new(4, 5) };
        let mut swarm =
            reference.swarm(&format!("{EXACT} aggregate.fade=0 aggregate.bound=500"), &UNEVEN, setup);
        swarm.run_attempts(2);
        let liar = swarm
            .enlist(Recruit { attack: Some(Attack::Flip), ..Recruit::tab(reference.file(&[0, 1, 2], 16)) });
        let (mut before, mut undone) = (swarm.checkpoint().clone(), 0);
        while undone < wrecked {
            let attempts = swarm.rounds().len();
            swarm.run_attempts(attempts + 1);
            if swarm.rounds()[attempts].rolled_back {
                undone += 1;
            } else {
                assert_eq!(swarm.rounds()[attempts].counted, 5, "the liar's round was kept");
                before = swarm.checkpoint().clone();
            }
        }
        assert_eq!(swarm.checkpoint().model, before.model);
        assert!(before.memory.steps() >= 2);
        assert_eq!(swarm.checkpoint().memory, if wrecked == 1 { before.memory } else { Memory::default() });
        swarm.order(Order::Close(liar));
        swarm.complete();
        println!("{}", slope(&reference, &swarm));
        assert!(slope(&reference, &swarm) < 1e-3, "{}", slope(&reference, &swarm));
    }
}

#[test]
fn callers_get_the_nodes_strategies_and_the_proximal_term() {
    let run = |keys| {
        let mut swarm = Swarm::empty(load(TENSORS, keys).unwrap(), Setup::new(5, 3));
        // Each fit adds 1 to the first parameter, and μ to the second.
        let caller = |call: &Call| {
            let mu =
                if let Some(&Scalar::Float(mu)) = call.config.get("proximal_mu") { mu as f32 } else { 0.0 };
            let fit = call.instruction == Instruction::Fit;
            let model = if fit { vec![call.model[0] + 1.0, call.model[1] + mu] } else { vec![0.0; 2] };
            Some((Reply { model, examples: 1, ..Reply::default() }, 10))
        };
        for _ in 0..3 {
            swarm.enlist(Recruit { caller: Some(Rc::new(caller)), ..Recruit::tab(Vec::new()) });
        }
        swarm.complete();
        swarm.checkpoint().model.clone()
    };
    assert_eq!(run("aggregate.strategy=fedavgm aggregate.server_momentum=0.5"), [1.0 + 1.5 + 1.75, 0.0]);
    assert_eq!(run("aggregate.strategy=fedprox aggregate.proximal_mu=0.25"), [3.0, 0.75]);
}

#[test]
fn every_strategy_learns_with_its_defaults_and_under_the_noise_that_it_allows() {
    let example = ["privacy.level=example", "privacy.noise=0.5", "aggregate.cap=20"];
    for rule in RULES {
        let volunteer = ["privacy.level=volunteer", "privacy.noise=0.1"];
        for keys in
            [&[][..], &example, &volunteer].into_iter().take(if rule.local.normalises() { 2 } else { 3 })
        {
            let strategy = format!("aggregate.strategy={}", rule.name);
            let study = rig::study(&[&[&*strategy, rig::WIDE, "train.rounds=10"], keys].concat());
            let mut swarm = Swarm::empty(study, rig::tested(6, 4)).with(4, None);
            swarm.complete();
            let accuracy = swarm.checkpoint().scores.last().unwrap().accuracy;
            assert!(accuracy > 0.9, "{strategy} {keys:?}: {accuracy}");
        }
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let vector = "name = 'Sums'\ndata = { kind = 'vector', length = 2 }\naggregate = { bound = 1 }";
    for (text, strategy, keys, cause) in [
        (STUDY, "adam", "", r#"`aggregate.strategy` must be one of "fedavg""#),
        (STUDY, "fedavg", "aggregate.tau=1", r#"`aggregate.tau` is not used by the strategy "fedavg""#),
        (STUDY, "fedadam", "aggregate.beta_1=1", "`aggregate.beta_1` is 1, but must be from 0 to"),
        (STUDY, "fedadam", "aggregate.beta1=0.5", "did you mean `beta_1`?"),
        (STUDY, "fedadam", "aggregate.tau=small", "expected f64"),
        (STUDY, "fednova", "train.optimizer=adamw", "needs `train.optimizer = \"sgd\"`"),
        (STUDY, "fednova", "privacy.level=volunteer privacy.noise=1", "does not cover"),
        (STUDY, "scaffold", "privacy.level=volunteer privacy.noise=1", "does not cover"),
        (STUDY, "scaffold", "aggregate.buffer=3", "cannot go with `aggregate.buffer`"),
        (STUDY, "scaffold", "aggregate.combine=median", "needs `aggregate.combine"),
        (TENSORS, "scaffold", "", "the callers' own"),
        (TENSORS, "fednova", "", "the callers' own"),
        (TENSORS, "fedprox", "config.proximal_mu=1", "cannot have that key too"),
        (vector, "fedadam", "", "needs a model"),
    ] {
        let error = load(text, &format!("aggregate.strategy={strategy} {keys}")).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let error = load(&STUDY.replace("cap = 48", "fade = 0.5"), "").unwrap_err();
    assert!(error.starts_with("line 6: `aggregate.fade` is not used"), "{error}");
}
