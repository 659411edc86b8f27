//! The statistics before round one, the final report, and the model that volunteers take home.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use tabswarm_protocol::{
    Body, Model, Prediction, Study,
    manifest::Task,
    message::Step,
    node::{Evaluation, Report},
    simulator::{Attack, Order, Recruit, Setup},
    statistics::Statistics,
    volunteer::{Breach, State},
    wire::{Element, Tensor},
};

use crate::rig::{Swarm, shared, step};

const STUDY: &str = r#"
name = "Doses"
model = { preset = "linear" }
train = { rounds = 8, holdout = 0.25, lr = 0.05 }

[data]
kind = "table"
label = "y"
columns = [
    { name = "tiny", centre = 2e-9, scale = 1e-9 },
    { name = "huge", centre = 2e12, scale = 1e12 },
"#;
const CLASSES: &str = "{ name = 'y' }]\nclasses = [0, 1]";
const NUMBER: &str = "{ name = 'y', centre = 100, scale = 100 }]";

fn study(label: &str, overrides: &[&str]) -> Study {
    let overrides: Vec<_> = overrides.iter().map(ToString::to_string).collect();
    Study::load(&[STUDY, label].concat(), &overrides).unwrap()
}

/// Both columns are even from 1.5 to 3.5 of their unit, so their mean is 2.5 and their deviation 0.577.
fn table(seed: u64, rows: usize, regression: bool) -> Vec<u8> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let row = |_| {
        let [tiny, huge] = [(); 2].map(|()| rng.random_range(1.5..3.5));
        let label = if regression { 100.0 * (1.0 + tiny - huge) } else { f64::from(tiny > huge) };
        format!("{tiny}e-9,{huge}e12,{label}\n")
    };
    ["tiny,huge,y\n".to_owned()].into_iter().chain((0..rows).map(row)).collect::<String>().into()
}

fn swarm(study: Study, sizes: &[usize], attack: Option<Attack>) -> Swarm {
    let regression = study.schema().unwrap().is_regression();
    let mut swarm = Swarm::empty(study, Setup::new(1, sizes.len()));
    for (site, &rows) in sizes.iter().enumerate() {
        let attack = attack.filter(|_| site == 0);
        swarm.enlist(Recruit { attack, ..Recruit::tab(table(site as u64, rows, regression)) });
    }
    swarm
}

fn statistics(swarm: &Swarm) -> Statistics {
    swarm.checkpoint().statistics.clone().unwrap()
}

/// Each column's centre and scale, in its own unit.
fn scales(swarm: &Swarm) -> [(f64, f64); 2] {
    let features = statistics(swarm).scaling.features(swarm.study().schema().unwrap());
    let numbers: Vec<_> = features.iter().filter(|feature| feature.indicates.is_none()).collect();
    [(0, 1e-9), (1, 1e12)].map(|(at, unit)| (numbers[at].centre / unit, numbers[at].scale / unit))
}

fn evaluation(swarm: &Swarm) -> Evaluation {
    let Some(Report::Finished { evaluation, .. }) = swarm.reports().last() else { panic!("no ending") };
    evaluation.clone().unwrap()
}

#[test]
fn one_sum_scales_tiny_and_huge_columns_and_sets_the_cap() {
    let mut swarm = swarm(study(CLASSES, &[]), &[342, 342, 683, 5000], None);
    swarm.complete();
    for (centre, scale) in scales(&swarm) {
        assert!((centre - 2.5).abs() < 0.05 && (scale - 0.577).abs() < 0.02, "{centre} {scale}");
    }
    // Three of the four train on at most 512 rows.
    assert_eq!((statistics(&swarm).cap, statistics(&swarm).volunteers), (Some(512), 4));

    let Evaluation { volunteers, score, confusion, auc } = evaluation(&swarm);
    let accuracy = score.unwrap().accuracy;
    assert!(volunteers == 4 && accuracy > 0.95 && auc.unwrap() > 0.99, "{accuracy} {auc:?}");
    assert!((confusion[0][0] + confusion[1][1] - accuracy).abs() < 0.005, "{confusion:?}");
}

#[test]
fn a_liar_moves_the_statistics_only_so_far() {
    let mut swarm = swarm(study(CLASSES, &[]), &[342; 4], Some(Attack::Flip));
    swarm.run_attempts(1);
    for (centre, scale) in scales(&swarm) {
        assert!((centre - 2.5).abs() < 1.5 && (0.25..=2.0).contains(&scale), "{centre} {scale}");
    }
    assert_eq!(statistics(&swarm).cap, Some(256));
}

#[test]
fn a_failed_sum_is_not_tried_again_and_the_run_goes_on() {
    let mut swarm = swarm(study(CLASSES, &[]), &[100; 3], None);
    let (tasks, seen) = shared::<Vec<Task>>();
    let leaver = swarm.tabs[0];
    swarm.tap(move |packet, control| {
        let mut tasks = seen.borrow_mut();
        match &packet.message.body {
            Body::Plan(plan) if packet.to == leaver => tasks.push(plan.value.task),
            _ if tasks.len() == 1 && packet.from == leaver && step(&packet) == Some(&Step::Holding) => {
                control.order(Order::Reload(leaver));
            }
            _ => {}
        }
        vec![packet]
    });
    swarm.complete();
    assert_eq!(statistics(&swarm), Statistics::coarse(swarm.study().schema().unwrap()));
    assert_eq!(tasks.borrow().iter().filter(|&&task| task == Task::Statistics).count(), 1);
}

#[test]
fn a_tab_deals_its_statistics_once_even_if_the_node_asks_again() {
    let mut swarm = swarm(study(CLASSES, &[]), &[100; 4], None);
    swarm.run_attempts(1);
    let mut forgetful = swarm.checkpoint().clone();
    (forgetful.statistics, forgetful.step) = (None, 0);
    swarm.order(Order::RestoreNode(forgetful));
    swarm.tabs.clone().into_iter().for_each(|tab| swarm.order(Order::Reload(tab)));
    swarm.complete();
    assert_eq!(statistics(&swarm).volunteers, 0);
    assert_eq!(swarm.audit.borrow().deals.values().filter(|deal| deal.values.is_empty()).count(), 4);
}

#[test]
fn under_noise_neither_sum_is_taken_and_a_tab_refuses_them() {
    let private = || study(CLASSES, &["privacy.level=example", "privacy.epsilon=8", "aggregate.cap=100"]);
    let mut honest = swarm(private(), &[100; 3], None);
    honest.complete();
    assert_eq!((&honest.checkpoint().statistics, &honest.checkpoint().evaluation), (&None, &None));

    for task in [Task::Statistics, Task::Report] {
        let mut swarm = swarm(private(), &[100; 3], None);
        let node = swarm.node().clone();
        swarm.tap(move |mut packet, _| {
            if let Body::Manifest(manifest) = &mut packet.message.body {
                manifest.value.task = task;
                *manifest = node.sign(manifest.value.clone());
            }
            vec![packet]
        });
        assert!(swarm.run().is_err() && swarm.audit.borrow().deals.is_empty());
        assert!(
            swarm.status(swarm.tabs[0]).problem.as_ref().unwrap().contains(&Breach::OtherTerms.to_string())
        );
    }
}

#[test]
fn a_site_in_other_units_is_warned_and_nobody_else() {
    let mut swarm = swarm(study(CLASSES, &[]), &[200; 5], None);
    let other_units = String::from_utf8(table(9, 200, false)).unwrap().replace("e12", "e15");
    let odd = swarm.enlist(Recruit::tab(other_units));
    swarm.complete();
    assert!(
        swarm.status(odd).oddities.iter().any(|warning| warning.contains("huge")),
        "{:?}",
        swarm.status(odd)
    );
    assert!(swarm.tabs[..5].iter().all(|&tab| swarm.status(tab).oddities.is_empty()));
}

#[test]
fn a_regression_reports_and_predicts_in_the_labels_unit() {
    let mut swarm =
        swarm(study(NUMBER, &["train.optimizer=adamw", "train.schedule=cosine"]), &[400; 3], None);
    swarm.complete();
    let rmse = evaluation(&swarm).score.unwrap().rmse.unwrap();
    assert!(rmse < 8.0, "{rmse}, for labels whose deviation is 82");

    let model =
        Model::from_safetensors(&swarm.checkpoint().model_file(swarm.study()).unwrap().unwrap()).unwrap();
    let (row, _) = model.study.schema().unwrap().read_row(&[("tiny", "3e-9"), ("huge", "2e12")]).unwrap();
    let mut predictions = Vec::new();
    model.predict(&row, |_, prediction| predictions.push(prediction));
    assert!(
        matches!(predictions[..], [Prediction::Value(value)] if (value - 200.0).abs() < 15.0),
        "{predictions:?}"
    );
}

#[test]
fn frozen_layers_are_neither_dealt_nor_changed() {
    let layers = "model={layers=[{kind='dense',units=8,frozen=true},{kind='relu'}]}";
    let mut swarm =
        swarm(study(CLASSES, &[layers, "measure={statistics=false,report=false}"]), &[100; 3], None);
    let before = swarm.checkpoint().model.clone();
    swarm.complete();
    let (after, head) = (&swarm.checkpoint().model, before.len() - 18);
    assert!(after[..head] == before[..head] && after[head..] != before[head..]);
    assert!(swarm.audit.borrow().deals.values().all(|deal| deal.values.len() == 18));
}

#[test]
fn a_paused_volunteer_is_not_waited_for_and_comes_back() {
    let mut swarm = swarm(study(CLASSES, &[]), &[100; 4], None);
    let tab = swarm.tabs[0];
    swarm.run_attempts(1);
    swarm.order(Order::Pause(tab, true));
    swarm.run_attempts(4);
    assert!(swarm.status(tab).words.starts_with("Paused"));
    swarm.order(Order::Pause(tab, false));
    swarm.complete();
    let rounds = swarm.rounds();
    assert!(rounds.iter().all(|round| round.done && round.faults.is_empty() && round.duration < 5000));
    assert_eq!((rounds[3].counted, rounds[7].counted, swarm.status(tab).state), (3, 4, State::Finished));
}

#[test]
fn a_reload_before_the_plan_loses_no_statistics() {
    let mut swarm = swarm(study(CLASSES, &[]), &[100; 3], None);
    let mut reloader = Some(swarm.tabs[0]);
    swarm.tap(move |packet, control| {
        if matches!(packet.message.body, Body::CheckIn(_))
            && reloader.take_if(|tab| *tab == packet.from).is_some()
        {
            control.order(Order::Reload(packet.from));
            return Vec::new();
        }
        vec![packet]
    });
    swarm.complete();
    assert_eq!(statistics(&swarm).volunteers, 3);
}

#[test]
fn pausing_and_resuming_in_the_middle_of_training_fails_no_cohort() {
    let mut swarm = Swarm::empty(study(CLASSES, &[]), Setup::new(1, 3));
    for (site, slowness) in [(0, 200_000.0), (1, 1.0), (2, 1.0)] {
        swarm.enlist(Recruit { slowness: Some(slowness), ..Recruit::tab(table(site, 100, false)) });
    }
    swarm.run_attempts(1);
    let slow = swarm.tabs[0];
    for toggle in 0..8 {
        swarm.order_after(200 + 100 * toggle, Order::Pause(slow, toggle % 2 == 0));
    }
    swarm.complete();
    assert!(swarm.rounds().iter().all(|round| round.counted == 3), "{:#?}", swarm.rounds());
}

#[test]
fn a_tab_deals_one_report_whatever_the_node_calls_its_run_and_model() {
    let mut swarm = swarm(study(CLASSES, &[]), &[100; 4], None);
    // The tabs never hear that the run is over.
    swarm.tap(|packet, _| match &packet.message.body {
        Body::Manifest(manifest) if manifest.value.ending.is_some() => Vec::new(),
        _ => vec![packet],
    });
    swarm.run_until(|simulation| simulation.checkpoint().ending.is_some()).unwrap();
    let (mut again, deals) = (swarm.checkpoint().clone(), swarm.audit.borrow().deals.len());
    (again.run, again.evaluation, again.ending, again.model[0]) = (2, None, None, 0.0);
    again.step -= 1;
    swarm.order(Order::RestoreNode(again));
    swarm.run_until(|simulation| simulation.checkpoint().ending.is_some()).unwrap();
    assert_eq!(swarm.checkpoint().evaluation.as_ref().unwrap().volunteers, 0);
    assert_eq!(swarm.audit.borrow().deals.len(), deals);
}

#[test]
fn a_share_is_passed_on_without_whatever_else_its_sender_put_in() {
    let mut swarm = Swarm::empty(study(CLASSES, &[]), Setup { link_failure: 0.5, ..Setup::new(1, 6) });
    for site in 0..6 {
        swarm.enlist(Recruit::tab(table(site, 100, false)));
    }
    let (hops, counting) = shared::<Vec<usize>>();
    swarm.tap(move |mut packet, _| {
        match packet.message.body {
            Body::Share(_) if packet.from == packet.message.sender => {
                packet.message.tensors.push(Tensor::flat("padding", Element::U8, Vec::new()));
            }
            Body::Share(_) => counting.borrow_mut().push(packet.message.tensors.len()),
            _ => {}
        }
        vec![packet]
    });
    swarm.complete();
    assert!(!hops.borrow().is_empty() && hops.borrow().iter().all(|&tensors| tensors == 1));
}
