//! Studies whose volunteers bring their own code: vectors, and fits of their own.

use std::{cell::RefCell, rc::Rc};

use tabswarm_protocol::{
    Body, Millis, Study,
    manifest::Ending,
    node::{Input, Opening, Options, Report},
    simulator::{Order, Recruit, Seen, Setup, as_simulated},
    tasks::{Call, Code, Instruction, Reply},
    value::{Scalar, Table},
    volunteer::State,
};

use crate::rig::{HELPER, Swarm, shared};

const VECTORS: &str = "name = 'Sums'\ndata = { kind = 'vector', length = 600 }\naggregate.bound = 1000";
const TENSORS: &str = "name = 'Means'\ndata = { kind = 'tensors', shapes = [[2]] }\nconfig.rate = 0.5\n\
                       metrics.accuracy = [0, 1]\ntrain = { rounds = 3, deadline = 5 }\naggregate.bound = 100";

/// `code` is given each tab's number, and a call.
pub fn callers(
    text: &str,
    overrides: &[&str],
    tabs: usize,
    code: impl Fn(usize, &Call) -> Option<(Reply, Millis)> + Copy + 'static,
) -> Swarm {
    let overrides: Vec<_> = overrides.iter().map(ToString::to_string).collect();
    let study = as_simulated(&Study::load(text, &overrides).unwrap()).unwrap();
    let mut swarm = Swarm::empty(study, Setup::new(1, tabs));
    for tab in 0..tabs {
        swarm.enlist(Recruit {
            caller: Some(Rc::new(move |call| code(tab, call))),
            ..Recruit::tab(Vec::new())
        });
    }
    swarm
}

pub fn global(swarm: &Swarm, tag: &str) -> Vec<f64> {
    swarm.checkpoint().globals[tag].table().unwrap().values().to_vec()
}

fn model(model: Vec<f32>) -> Reply {
    Reply { model, ..Reply::default() }
}

fn outcomes(swarm: &mut Swarm) -> Rc<RefCell<Vec<Option<bool>>>> {
    let (outcomes, keeping) = shared::<Vec<_>>();
    swarm.watch(move |_, seen| {
        if let Seen::Settled { counted, .. } = seen {
            keeping.borrow_mut().push(counted);
        }
    });
    outcomes
}

fn sum_round(swarm: &mut Swarm, round: u32) -> Vec<f64> {
    swarm.order(Order::Node(Input::Rounds(round)));
    swarm.run_until(|simulation| simulation.checkpoint().rounds == round).unwrap();
    global(swarm, "sum")
}

#[test]
fn a_plain_sum_is_exact_and_never_scaled_though_one_lane_holds_the_whole_bound() {
    for (tabs, overrides) in [(5, &[][..]), (20, &[]), (4, &[HELPER])] {
        let mut swarm = callers(VECTORS, overrides, tabs, |tab, call| {
            let mut vector = vec![0.0; 600];
            match call.round {
                1 => vector[0] = -1000.0,
                _ => vector = (0..600).map(|at| (tab * at % 7) as f32 + 0.1).collect(),
            }
            Some((model(vector), 10))
        });
        assert_eq!(sum_round(&mut swarm, 1)[..2], [-1000.0 * tabs as f64, 0.0]);
        let sum = sum_round(&mut swarm, 2);
        swarm.run_attempts(2);
        let unit = swarm.rounds()[1].precision.unwrap();
        assert_eq!(unit, 2.0_f64.powi(-14));
        for (at, sum) in sum.into_iter().enumerate() {
            let exact: f64 = (0..tabs).map(|tab| f64::from((tab * at % 7) as f32 + 0.1)).sum();
            assert!((0.0..unit * tabs as f64).contains(&(exact - sum)), "{sum} for {exact}");
        }
    }
}

#[test]
fn noise_on_a_plain_sum_is_scaled_to_the_bound() {
    let noised = ["privacy={level='volunteer',noise=2}", "data.length=4000"];
    let mut swarm = callers(VECTORS, &noised, 8, |_, _| Some((model(vec![0.0; 4000]), 10)));
    let deviation = (sum_round(&mut swarm, 1).iter().map(|sum| sum * sum).sum::<f64>() / 4000.0).sqrt();
    // Any five of the eight give the whole noise.
    assert!((deviation / (2000.0 * (8.0_f64 / 5.0).sqrt()) - 1.0).abs() < 0.04, "{deviation}");
}

#[test]
fn a_round_waits_for_the_controller_and_takes_its_globals() {
    let mut swarm = callers(VECTORS, &["data.length=1"], 3, |_, call| {
        Some((model(vec![call.table("x").map_or(0.0, |x| x.values()[0] as f32)]), 10))
    });
    assert!(swarm.run().is_err() && swarm.checkpoint().attempts == 0);
    for (serial, x) in [(1, 2.0), (2, 5.0)] {
        let value = Table::column(vec![x]).into();
        swarm.order(Order::Node(Input::Global { serial, tag: "x".into(), value }));
        assert_eq!(sum_round(&mut swarm, serial as u32), [3.0 * x]);
    }
    swarm.order(Order::Node(Input::Stop));
    assert_eq!(swarm.run(), Ok(Ending::Stopped));
    assert!(swarm.tabs.iter().all(|&tab| swarm.status(tab).state == State::Finished));
}

#[test]
fn a_caller_hears_that_it_was_counted_exactly_when_the_sum_is_on_disk_wherever_the_node_dies() {
    let mut both = [false; 2];
    for moment in (0..1200).step_by(9) {
        let mut swarm = callers(VECTORS, &["data.length=1"], 4, |_, _| Some((model(vec![1.0]), 10)));
        let outcomes = outcomes(&mut swarm);
        sum_round(&mut swarm, 1);
        swarm.order(Order::Node(Input::Rounds(2)));
        swarm.order_after(moment, Order::RestartNode);
        swarm.order_after(moment + 1, Order::Node(Input::Rounds(2)));
        assert!(swarm.run().is_err() && swarm.checkpoint().rounds == 2, "at {moment}");
        let count = |outcome| outcomes.borrow().iter().filter(|it| **it == Some(outcome)).count();
        assert_eq!(count(true) as f64, 4.0 + global(&swarm, "sum")[0], "at {moment}");
        both[usize::from(count(false) > 0)] = true;
    }
    assert_eq!(both, [true; 2]);
}

/// Each tab steps towards its own number, with a weight of 1, 1, 1 or 4 examples times 64.
fn stepper(tab: usize, call: &Call) -> Option<(Reply, Millis)> {
    let (own, examples) = (tab as f32, if tab == 3 { 64 } else { 256 });
    let reply = match call.instruction {
        Instruction::Parameters => model(vec![8.0, -8.0]),
        Instruction::Fit => {
            let rate = call.config["rate"].number().unwrap() as f32;
            model(call.model.iter().map(|value| value + rate * (own - value)).collect())
        }
        _ => Reply {
            metrics: [("loss".into(), f64::from(own)), ("accuracy".into(), 0.75)].into(),
            ..model(vec![])
        },
    };
    Some((Reply { examples, ..reply }, 50))
}

#[test]
fn callers_fits_are_averaged_from_their_own_start_and_weighed_from_the_second_round() {
    let mut swarm = callers(TENSORS, &[], 4, stepper);
    swarm.complete();
    let weighted = (0.0 + 1.0 + 2.0 + 0.25 * 3.0) / 3.25;
    let expected = [8.0, -8.0].map(|start: f64| (((start + 1.5) / 2.0 + weighted) / 2.0 + weighted) / 2.0);
    for (found, expected) in swarm.checkpoint().model.iter().zip(expected) {
        assert!((f64::from(*found) - expected).abs() < 1e-3, "{found} for {expected}");
    }
    let last = swarm.rounds()[2];
    assert!(
        (last.metrics["loss"] - weighted).abs() < 1e-3 && (last.score.unwrap().accuracy - 0.75).abs() < 1e-4
    );
}

#[test]
fn a_failure_or_an_overrun_is_counted_under_the_mask_and_its_text_stays_on_the_device() {
    let mut swarm = callers(TENSORS, &[], 12, |tab, call| match (tab, &call.instruction) {
        (_, Instruction::Evaluate) | (0, Instruction::Fit) => Some((Reply::not_implemented(call), 0)),
        (1, Instruction::Fit) => Some((Reply::refusal(Code::Error, "patient 17"), 0)),
        (2, Instruction::Fit) => None,
        (3, Instruction::Fit) => Some((model(vec![1.0]), 0)),
        _ => stepper(tab, call),
    });
    let packets = swarm.record();
    swarm.run_attempts(1);
    let round = swarm.rounds()[0];
    assert_eq!((round.done, round.counted, round.not_finite, round.overran), (true, 11, 3, 1));
    for (tab, words) in
        [(0, "does not implement"), (1, "patient 17"), (2, "time ran out"), (3, "have 1 numbers")]
    {
        assert!(
            swarm.status(swarm.tabs[tab]).problem.as_ref().is_some_and(|it| it.contains(words)),
            "{words}"
        );
    }
    let says = |bytes: Vec<u8>| bytes.windows(7).any(|window| window == b"patient");
    assert!(!packets.borrow().iter().any(|(_, packet)| says(packet.message.encode().concat())));
    let declined = |report: &&Report| matches!(report, Report::Declined { task, .. } if task == "worker");
    assert_eq!(swarm.reports().iter().filter(declined).count(), 1);
}

#[test]
fn a_later_run_starts_as_the_first_did() {
    let mut swarm = callers(TENSORS, &[], 0, stepper);
    let (study, mut next) = (swarm.study().clone(), swarm.checkpoint().clone());
    for tab in 0..3 {
        let caller = Rc::new(move |call: &Call| stepper(tab, call));
        swarm.enlist(Recruit { stays: true, caller: Some(caller), ..Recruit::tab(Vec::new()) });
    }
    swarm.complete();
    let first = swarm.checkpoint().model.clone();
    next.run = 2;
    let options = Options { start_at: Some(3), ..Options::default() };
    swarm.order(Order::Node(Input::Open(Box::new(Opening { study, checkpoint: next, options }))));
    swarm.complete();
    assert!(swarm.checkpoint().run == 2 && swarm.checkpoint().model == first);
}

#[test]
fn a_silent_volunteer_does_not_hold_up_the_start_for_ever() {
    let mut swarm = callers(TENSORS, &[], 4, |tab, call| match call.instruction {
        Instruction::Parameters => Some((Reply::not_implemented(call), 0)),
        _ => stepper(tab, call),
    });
    swarm.tap(
        |packet, _| if matches!(packet.message.body, Body::WantPart { .. }) { vec![] } else { vec![packet] },
    );
    swarm.complete();
    assert!(swarm.reports().iter().any(|it| matches!(it, Report::Notice(words) if words.contains("zeros"))));
}

#[test]
fn a_global_that_is_set_during_a_round_is_not_stored_as_its_result() {
    let mut swarm = callers(TENSORS, &[], 4, stepper);
    swarm.run_attempts(1);
    let value = Table::column(vec![50.0; 2]).into();
    swarm.order(Order::Node(Input::Global { serial: 1, tag: "model".into(), value }));
    swarm.run_until(|simulation| simulation.checkpoint().rounds == 2).unwrap();
    assert!(swarm.checkpoint().model[0] < 8.0);
    swarm.complete();
    assert!((25.0..27.0).contains(&swarm.checkpoint().model[0]));
}

#[test]
fn a_fit_that_fails_everywhere_ends_the_run() {
    let mut swarm = callers(TENSORS, &[], 3, |tab, call| match call.instruction {
        Instruction::Parameters => stepper(tab, call),
        _ => Some((Reply::refusal(Code::Error, "no"), 0)),
    });
    assert_eq!(swarm.run(), Ok(Ending::Failed));
    assert!(swarm.checkpoint().details.starts_with("the task \"worker\" failed on too many"));
}

#[test]
fn a_tab_that_has_trained_gives_no_parameters() {
    let mut swarm = callers(TENSORS, &[], 3, stepper);
    let mut rewound = swarm.checkpoint().clone();
    swarm.run_attempts(1);
    let packets = swarm.record();
    rewound.attempts = 100;
    swarm.order(Order::RestoreNode(rewound));
    assert_eq!(swarm.run(), Ok(Ending::Failed));
    assert!(swarm.checkpoint().details.ends_with("--start"));
    let codes: Vec<_> = (packets.borrow().iter())
        .filter_map(
            |(_, it)| if let Body::Gathered { code, .. } = it.message.body { Some(code) } else { None },
        )
        .collect();
    assert_eq!(codes, [Code::Error; 3]);
}

#[test]
fn only_the_selected_properties_are_sent_and_a_device_without_them_is_told_why() {
    let mut swarm = callers(TENSORS, &["select={cores=4,tab=true}"], 0, stepper);
    let packets = swarm.record();
    for cores in [2, 4, 8, 16] {
        let properties = [("cores".into(), Scalar::Int(cores)), ("memory".into(), Scalar::Int(8))].into();
        swarm.enlist(Recruit {
            properties,
            caller: Some(Rc::new(|call| stepper(0, call))),
            ..Recruit::tab(Vec::new())
        });
    }
    swarm.complete();
    assert_eq!(swarm.counted(), [3; 3]);
    let status = swarm.status(swarm.tabs[0]);
    assert!(status.state == State::Left && status.problem.as_ref().unwrap().contains("cores = 4"));
    let tells = |body: &Body| matches!(body, Body::Properties(all) if all.contains_key("memory"));
    assert!(!packets.borrow().iter().any(|(_, packet)| tells(&packet.message.body)));
}
