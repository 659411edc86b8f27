//! Scattered prediction against the model's own, in one piece.

use data::Labels;
use tabswarm_protocol::{Body, Model, PeerKey, Prediction, simulator::Order};

use super::*;

pub const CLASSES: &str =
    "data.label = 'kind'\ndata.classes = [0, 1, 2, 3]\ndata.names = ['=a', 'b', 'c', 'd']";
const NUMBER: &str = "data.label = 'whole'";
pub const COLUMNS: &str = "{ name = 'tiny', centre = 1e-9, scale = 2e-9 }, { name = 'huge', centre = 1e12, scale = 3e9 }, \
    { name = 'whole', centre = 50, scale = 10 }, { name = 'gappy', scale = 1 }, { name = 'skewed', hashed = 3 }";
const TRAINED: &str = "model.preset = 'linear'\ntrain.rounds = 3\n\
globals.rows = { file = 'rows.csv', as = 'rows' }
task = [
  { name = 'fit', run = 'fit' },
  { name = 'aggregate', run = 'aggregate', after = ['fit'] },
  { name = 'schedule', run = 'schedule', after = ['aggregate'] },
  { name = 'predict', run = 'predict', after = ['schedule'] },
  { name = 'finish', run = 'predict.finish', after = ['predict'] },
]";
const FROM_FILE: &str = "globals.rows = { file = 'rows.csv', as = 'rows' }
globals.model_file = { file = 'model' }
task = [{ name = 'predict', run = 'predict', once = true }]";

/// A run that has trained a model and predicted with it, and that model's file.
pub fn trained(label: &str) -> (Simulation, Vec<u8>) {
    let study = bundle(COLUMNS, &format!("{label}\n{TRAINED}"), &[("rows.csv", ROWS.as_bytes())]).unwrap();
    let simulation = run(&study, &sites());
    let file = simulation.checkpoint().model_file(&study.study).unwrap().unwrap();
    (simulation, file)
}

pub fn from_file(label: &str, model: &[u8]) -> Result<Bundle, String> {
    bundle(COLUMNS, &format!("{label}\n{FROM_FILE}"), &[("rows.csv", ROWS.as_bytes()), ("model", model)])
}

fn in_one_piece(file: &[u8]) -> Vec<f64> {
    let (model, mut numbers) = (Model::from_safetensors(file).unwrap(), Vec::new());
    let (rows, _) = model.schema().load(ROWS.as_bytes(), Labels::Ignored, &mut |_| ()).unwrap();
    model.predict(&rows, |_, prediction| match prediction {
        Prediction::Value(value) => numbers.push(value),
        Prediction::Class(class, chances) => {
            numbers.extend([class as f32].into_iter().chain(chances).map(f64::from));
        }
    });
    numbers
}

#[test]
fn after_training_it_predicts_with_the_final_model() {
    for (label, heading) in [(CLASSES, "prediction,p(=a),p(b),p(c),p(d)\n"), (NUMBER, "prediction\n")] {
        let (simulation, file) = trained(label);
        assert_eq!(table(&simulation, "predictions").values(), in_one_piece(&file));
        let csv = text(&simulation, "predictions_csv");
        assert!(csv.starts_with(heading) && csv.lines().count() == 241, "{csv}");
        assert_eq!(csv.contains("\n'=a,"), label == CLASSES);
    }
}

#[test]
fn every_row_is_predicted_once_and_in_order_while_tabs_leave() {
    const WAYS: [fn(PeerKey) -> Order; 5] =
        [Order::Close, Order::Freeze, Order::Reload, Order::Disconnect, Order::Leave];
    let (_, file) = trained(CLASSES);
    let study = from_file(CLASSES, &file).unwrap();
    for seed in 0..10 {
        let mut simulation = Simulation::of_bundle(&study, Setup::new(seed, 7)).unwrap();
        let tabs: Vec<_> = (0..7).map(|_| simulation.add(Recruit::tab(Vec::new()))).collect();
        // Each of five tabs goes in its own way, in place of getting its part or of answering it.
        let (leaving, left) = crate::rig::shared::<Vec<_>>();
        leaving.borrow_mut().extend(tabs.into_iter().zip(WAYS));
        simulation.tap(move |packet, control| {
            let tab = match packet.message.body {
                Body::Part { .. } if seed % 2 == 0 => packet.to,
                Body::Gathered { .. } if seed % 2 == 1 => packet.from,
                _ => return vec![packet],
            };
            let Some((_, way)) = leaving.borrow_mut().extract_if(.., |it| it.0 == tab).next() else {
                return vec![packet];
            };
            control.order(way(tab));
            Vec::new()
        });
        assert_eq!(simulation.run(), Ok(Ending::Completed), "seed {seed}");
        assert!(left.borrow().is_empty(), "seed {seed}: not every tab got a part");
        assert_eq!(table(&simulation, "predictions").values(), in_one_piece(&file), "seed {seed}");
    }
}
