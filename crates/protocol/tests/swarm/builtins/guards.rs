//! Studies and calls that do not fit the built-in tasks.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use tabswarm_protocol::tasks::{Call, Instruction, Tasks};

use super::*;

#[test]
fn a_study_that_cannot_work_is_refused_with_its_cause() {
    let once = |keys: &str| format!("task = [{{ name = 'a', once = true, {keys} }}]");
    let clusters = |keys: &str| format!("{keys}\n{}", kmeans::TASKS);
    for (rest, cause) in [
        (once("run = 'summary.measure', config.bin = 5"), "has no config \"bin\"; it takes `bins`"),
        (once("run = 'summary.measure', config.bins = 0"), "from 1 to 1000"),
        (once("run = 'summary.finish'"), "needs the `tallies`"),
        (summary::TASKS.replace("99", "101"), "percentages"),
        (format!("privacy = {{ level = 'volunteer', noise = 1 }}\n{}", summary::TASKS), "privacy.level"),
        (clusters(""), "centroids = { rows = 3, columns = 3 }"),
        (clusters("globals.centroids.values = [[1, 2]]"), "3 columns of numbers"),
        (clusters("globals.centroids = { rows = 4000, columns = 3 }"), "at most 3333 clusters"),
        (once("run = 'predict'"), "with its label"),
        (format!("{}\n{}", predict::CLASSES, once("run = 'predict'")), "needs the global `rows"),
        ("model.preset = 'linear'".into(), "label"),
    ] {
        let error = bundle(THREE_COLUMNS, &rest, &[]).unwrap_err();
        assert!(error.contains(cause), "{rest}: {error}");
    }
}

#[test]
fn a_model_file_of_other_data_is_refused_before_the_run() {
    let (_, file) = predict::trained(predict::CLASSES);
    let error = predict::from_file(&predict::CLASSES.replace("0, 1", "1, 0"), &file).unwrap_err();
    assert!(error.contains("trained on other data"), "{error}");
    assert!(predict::from_file(predict::CLASSES, &file[1..]).unwrap_err().contains("model_file"));
}

#[test]
fn no_input_makes_a_task_panic() {
    const RUNS: [&str; 6] =
        ["summary.measure", "summary.finish", "kmeans.assign", "kmeans.update", "predict", "predict.finish"];
    let (simulation, file) = predict::trained(predict::CLASSES);
    let (tasks, mut rng) = (Tasks::default(), ChaCha8Rng::seed_from_u64(1));
    let mut successes = [0; 6];
    for _ in 0..600 {
        let numbers = [0.0, 1.0, 2.0, -1.0, 0.5, 1e300, f64::NAN, f64::NEG_INFINITY];
        let numbers = &numbers[..rng.random_range(1..=numbers.len())];
        // Mostly the shape that fits, so that the numbers are reached.
        let mut table = |rows: usize, columns: usize| {
            let wrong = (rng.random_range(0..3), rng.random_range(1..8));
            let (rows, columns) = if rng.random_bool(0.7) { (rows, columns) } else { wrong };
            Table::new(columns, (0..rows * columns).map(|_| *numbers.choose(&mut rng).unwrap()).collect())
                .unwrap()
        };
        let tables = [
            ("tallies", 3976, 1),
            ("centroids", 2, 4),
            ("totals", 234, 1),
            ("rows", 3, 5),
            ("predictions", 3, 5),
        ];
        let inputs = tables.map(|(tag, rows, columns)| (tag.to_owned(), table(rows, columns).into()));
        let mut call = Call {
            id: 1,
            instruction: Instruction::Task(String::new()),
            round: 1,
            config: Default::default(),
            model: vec![0.0; 3],
            inputs: inputs.into(),
            local: Some(table(3, 6)),
            unmasked: false,
        };
        let (tag, cut) = *[("model_file", 0), ("model_file", 9), ("scaling", 0)].choose(&mut rng).unwrap();
        call.inputs.insert(tag.into(), Value::Bytes(file[..file.len() - cut].to_vec().into()));
        for (name, count) in RUNS.into_iter().zip(&mut successes) {
            *count += usize::from(tasks.get(name).unwrap().run(simulation.study(), &call).is_ok());
        }
    }
    assert!(successes.iter().all(|count| (20..600).contains(count)), "{successes:?}");
}
