//! Stop rules, sampling, the asynchronous mode, and one run after another.

use std::collections::BTreeMap;

use tabswarm_protocol::{
    Bundle, Secrets,
    manifest::Ending,
    node::{Input, Opening, Options, Report},
    simulator::{Order, Recruit, Setup},
    volunteer::State,
};

use crate::{
    callers::callers,
    rig::{Swarm, study, tested},
};

fn tested_swarm(tabs: usize, overrides: &[&str]) -> Swarm {
    Swarm::empty(study(overrides), tested(1, tabs)).with(tabs, None)
}

#[test]
fn the_rounds_stop_at_the_target_and_the_report_is_still_taken() {
    let mut swarm = tested_swarm(4, &["train.rounds=200", "stop.accuracy=0.95", "measure.report=true"]);
    assert_eq!(swarm.run(), Ok(Ending::TargetReached));
    let (last, earlier) = swarm.checkpoint().scores.split_last().unwrap();
    assert!(last.accuracy >= 0.95 && earlier.iter().all(|score| score.accuracy < 0.95));
    assert_eq!(swarm.checkpoint().evaluation.as_ref().unwrap().volunteers, 4);
}

#[test]
fn the_rounds_stop_when_the_loss_stands_still_even_across_a_restart() {
    let mut swarm = tested_swarm(4, &["train.rounds=200", "train.lr=1e-9", "stop.patience=3"]);
    swarm.run_attempts(2);
    swarm.order(Order::RestartNode);
    assert_eq!((swarm.run(), swarm.checkpoint().rounds), (Ok(Ending::NoProgress), 4));
}

#[test]
fn a_stop_at_any_moment_ends_the_run_for_everybody() {
    for moment in (1500..4000).step_by(70) {
        let mut swarm = Swarm::new(moment, 4, &["train.rounds=100"]);
        swarm.order_after(moment, Order::Node(Input::Stop));
        assert_eq!(swarm.run(), Ok(Ending::Stopped));
        assert_eq!(swarm.checkpoint().rounds as usize, swarm.rounds().len());
        assert!(swarm.tabs.iter().all(|&tab| swarm.status(tab).state == State::Finished), "at {moment}");
    }
}

#[test]
fn a_sample_is_drawn_afresh_and_the_others_do_no_work() {
    let mut swarm = Swarm::new(1, 20, &["train.rounds=25", "aggregate.sample=0.25"]);
    let jobs = swarm.record_jobs();
    swarm.complete();
    assert_eq!(swarm.counted(), [5; 25]);
    let trained = jobs
        .borrow()
        .iter()
        .filter(|(_, job)| matches!(job, tabswarm_protocol::worker::Job::Train { .. }))
        .count();
    assert_eq!(trained, 5 * 25);
    assert!(swarm.tabs.iter().filter(|&&tab| swarm.status(tab).counted > 0).count() >= 19);
}

#[test]
fn sampled_and_buffered_runs_finish_while_tabs_leave_and_the_node_restarts() {
    for seed in 0..20 {
        let mode = if seed % 2 == 0 { "aggregate.sample=0.3" } else { "aggregate.buffer=4" };
        let setup = Setup { dropout: 0.1, ..Setup::new(seed, 12) };
        let mut swarm = Swarm::empty(study(&["train.rounds=8", mode]), setup).with(12, None);
        swarm.order_after(2000 + 300 * seed, Order::RestartNode);
        swarm.complete();
    }
}

#[test]
fn quick_cohorts_go_on_without_slow_ones_whose_updates_count_for_less() {
    let text = "name = 'Steps'\ndata = { kind = 'tensors', shapes = [[1]] }\ntrain.rounds = 30\n\
                aggregate = { bound = 2, buffer = 4 }";
    let mut swarm = callers(text, &[], 8, |tab, call| {
        let model = vec![call.model.first().map_or(0.0, |value| value + 1.0)];
        Some((
            tabswarm_protocol::tasks::Reply { model, ..Default::default() },
            if tab < 4 { 100 } else { 6000 },
        ))
    });
    swarm.complete();
    let counted: Vec<_> = swarm.tabs.iter().map(|&tab| swarm.status(tab).counted).collect();
    assert!(counted[4..].iter().all(|&slow| slow >= 2 && 4 * slow <= counted[0]), "{counted:?}");
    // Every update is 1. A round with both cohorts takes the mean of theirs.
    let step = |round: &&tabswarm_protocol::node::RoundReport| {
        let stale = 1.0 / f64::from(1 + round.staleness).sqrt();
        if round.cohorts == 2 { (1.0 + stale) / 2.0 } else { stale }
    };
    let expected: f64 = swarm.rounds().iter().map(step).sum();
    assert!(
        expected < 29.5 && (f64::from(swarm.checkpoint().model[0]) - expected).abs() < 1e-3,
        "{expected}"
    );
}

fn open(swarm: &mut Swarm, run: u32, overrides: &[&str]) {
    let study = study(overrides);
    let checkpoint = Bundle::from(study.clone()).checkpoint(run, &mut Secrets::seeded(1)).unwrap();
    let options = Options { start_at: Some(3), ..Options::default() };
    swarm.order(Order::Node(Input::Open(Box::new(Opening { study, checkpoint, options }))));
}

#[test]
fn tabs_that_stay_join_the_next_run_on_the_same_terms_and_ask_on_others() {
    let mut swarm = Swarm::empty(study(&[]), Setup::new(1, 3));
    for _ in 0..3 {
        swarm.enlist(Recruit { stays: true, ..swarm.recruit() });
    }
    let shown = |swarm: &Swarm| {
        let status = swarm.status(swarm.tabs[0]);
        (status.state, status.run, status.counted)
    };
    swarm
        .run_until(|simulation| matches!(simulation.reports().last(), Some(Report::Finished { .. })))
        .unwrap();
    open(&mut swarm, 2, &["train.rounds=3", "model.preset=mlp"]);
    swarm.complete();
    assert_eq!(shown(&swarm), (State::Finished, 2, 3));

    open(&mut swarm, 3, &["measure.report=true"]);
    assert!(swarm.run().is_err());
    assert_eq!(shown(&swarm), (State::Ready, 3, 0));
}

#[test]
fn a_tab_that_is_sent_away_comes_back_after_that_long_or_never() {
    let mut swarm = Swarm::new(1, 5, &["train.rounds=60"]);
    swarm.run_attempts(1);
    let (sent, tabs) = (swarm.now(), swarm.tabs.clone());
    for (peer, back_after) in [(tabs[0], Some(10)), (tabs[1], None)] {
        swarm.order(Order::Node(Input::Dismiss { peer, reason: "too many".into(), back_after }));
    }
    let (joins, noting) = crate::rig::shared::<BTreeMap<_, _>>();
    swarm.watch(move |now, seen| {
        if let tabswarm_protocol::simulator::Seen::Report(Report::Joined { who, .. }) = seen {
            noting.borrow_mut().insert(who.peer, now - sent);
        }
    });
    swarm.complete();
    assert!(joins.borrow().len() == 1 && (10_000..14_000).contains(&joins.borrow()[&tabs[0]]));
    assert_eq!(swarm.status(tabs[1]).problem.as_deref(), Some("The node says: too many"));
}
