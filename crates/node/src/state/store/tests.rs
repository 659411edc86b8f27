use std::fs;

use protocol::{
    Bundle,
    manifest::Ending,
    node::{Checkpoint, RoundReport},
    statistics::Statistics,
    value::{Table, Value},
};

use super::*;
use crate::state::tests::new_folder;

fn new_run(name: &str) -> NewRun {
    let text =
        format!("name = '{name}'\ndata = {{ kind = 'images', height = 2, width = 2, classes = [0, 1] }}");
    NewRun::new(Bundle::load(&text, &[], |_| Err(String::new())).unwrap(), Vec::new()).unwrap()
}

/// Does one more round, after which every parameter is the round's number.
fn advance(store: &Store, run: u32, ending: Option<Ending>) -> Checkpoint {
    let (study, mut checkpoint) = store.load(run).unwrap();
    checkpoint.rounds += 1;
    (checkpoint.attempts, checkpoint.ending) = (checkpoint.rounds, ending);
    checkpoint.model.fill(checkpoint.rounds as f32);
    let round = RoundReport { round: checkpoint.rounds, done: true, ..Default::default() };
    store.commit(&study, &checkpoint, &[round]).unwrap();
    checkpoint
}

fn standings(store: &Store) -> Vec<String> {
    store.runs().unwrap().iter().map(Run::standing).collect()
}

#[test]
fn another_study_sets_a_served_run_aside_and_loses_nothing() {
    let (_root, folder) = new_folder();
    let store = folder.store().unwrap();
    assert_eq!(store.serve(new_run("a")).unwrap(), Some(1));
    let checkpoint = advance(&store, 1, None);
    assert_eq!(store.add_run(new_run("c"), Origin::Submitted).unwrap(), 2);
    assert_eq!(store.serve(new_run("b")).unwrap(), Some(3));
    assert_eq!(standings(&store), ["pending (set_aside)", "pending (queued)", "starting"]);
    assert_eq!(store.named_run(Some(2)).unwrap().details, "Waiting for run 3 to finish.");
    advance(&store, 3, Some(Ending::Completed));
    assert_eq!(store.next_run().unwrap(), Some(2));

    assert_eq!(store.serve(new_run("a")).unwrap(), Some(1));
    assert_eq!(store.load(1).unwrap().1, checkpoint);
    assert_eq!(standings(&store), ["running", "pending (queued)", "finished (completed)"]);
}

#[test]
fn the_same_command_resumes_a_later_run_before_it_repeats_its_own() {
    let (_root, folder) = new_folder();
    let store = folder.store().unwrap();
    store.serve(new_run("a")).unwrap();
    advance(&store, 1, Some(Ending::Completed));
    store.take_up(store.add_run(new_run("b"), Origin::Submitted).unwrap()).unwrap();
    assert_eq!(store.serve(new_run("a")).unwrap(), None);
    advance(&store, 2, Some(Ending::Completed));
    assert_eq!(store.serve(new_run("a")).unwrap(), Some(3));
}

#[test]
fn a_round_is_stored_once_and_with_its_checkpoint() {
    let (_root, folder) = new_folder();
    let store = folder.store().unwrap();
    store.serve(new_run("a")).unwrap();
    let first = advance(&store, 1, None);
    let again = RoundReport { round: 1, done: true, ..Default::default() };
    let changed = Checkpoint { attempts: 9, ..first.clone() };
    assert!(store.commit(&store.study(1).unwrap(), &changed, &[again]).is_err());
    assert_eq!(store.load(1).unwrap().1, first);

    advance(&store, 1, Some(Ending::Completed));
    let parameter = |file: Vec<u8>| protocol::Model::from_safetensors(&file).unwrap().parameters[0];
    let after = |round| parameter(store.model(1, round).unwrap().unwrap());
    assert_eq!([after(Some(1)), after(Some(2)), after(None)], [1.0, 2.0, 2.0]);
    assert_eq!(parameter(fs::read(store.model_path(1)).unwrap()), 2.0);
    assert_eq!(store.attempts(1, 1).unwrap().iter().map(|it| &it["round"]).collect::<Vec<_>>(), [2]);
}

#[test]
fn only_the_latest_models_are_kept() {
    let (_root, folder) = new_folder();
    let store = folder.store().unwrap();
    store.serve(new_run("a")).unwrap();
    let kept = |round, size| {
        rounds::add_results(&store.db, (1, round), Some(vec![0; size]), None, 25).unwrap();
        (1..=round).filter(|&round| store.model(1, Some(round)).unwrap().is_some()).collect::<Vec<_>>()
    };
    assert_eq!([kept(1, 10), kept(2, 10), kept(3, 10), kept(4, 30)], [&[1][..], &[1, 2], &[2, 3], &[4]]);
}

#[test]
fn a_global_waits_until_a_checkpoint_holds_it() {
    let (_root, folder) = new_folder();
    let store = folder.store().unwrap();
    store.serve(new_run("a")).unwrap();
    let value = |number| Value::from(Table::column(vec![number]));
    for (tag, number) in [("x", 1.0), ("y", 2.0), ("x", 3.0)] {
        store.set_global(1, tag, &value(number)).unwrap();
    }
    let (study, mut checkpoint) = store.load(1).unwrap();
    checkpoint.globals.insert("y".to_owned(), value(2.0));
    store.commit(&study, &Checkpoint { serial: 2, ..checkpoint }, &[]).unwrap();
    assert_eq!(store.globals_after(1, 0).unwrap(), [(3, "x".to_owned(), value(3.0))]);
    assert_eq!(Vec::from_iter(store.globals(1).unwrap().into_values()), [value(3.0), value(2.0)]);
}

#[test]
fn a_later_run_takes_over_the_statistics_of_its_schema() {
    let (_root, folder) = new_folder();
    let store = folder.store().unwrap();
    store.serve(new_run("a")).unwrap();
    let (study, checkpoint) = store.load(1).unwrap();
    let coarse = Statistics::coarse(study.schema().unwrap());
    let statistics = Some(Statistics { cap: Some(64), volunteers: 4, ..coarse });
    store
        .commit(&study, &Checkpoint { statistics: statistics.clone(), attempts: 1, ..checkpoint }, &[])
        .unwrap();
    assert_eq!(store.earlier_statistics(&new_run("b").bundle.study).unwrap(), statistics);
    let other = protocol::Study::load(study.text(), &["data.classes=[0,1,2]".to_owned()]).unwrap();
    assert_eq!(store.earlier_statistics(&other).unwrap(), None);
}

#[test]
fn damage_and_later_versions_are_refused_and_left_alone() {
    let (_root, folder) = new_folder();
    let store = folder.store().unwrap();
    store.serve(new_run("a")).unwrap();
    store.db.execute("UPDATE checkpoints SET checkpoint = substr(checkpoint, 1, 50)", ()).unwrap();
    assert!(store.load(1).unwrap_err().to_string().contains("damaged"));
    store.db.pragma_update(None, "user_version", VERSION + 1).unwrap();
    let path = store.path();
    drop(store);
    assert!(folder.store().err().unwrap().to_string().contains("later release"));
    fs::write(&path, "not a database, and long enough to have a header").unwrap();
    assert!(folder.store().err().unwrap().to_string().contains("damaged"));
    assert!(fs::read_to_string(&path).unwrap().starts_with("not a database"));
}
