use bytes::Bytes;

use crate::{
    Bundle, Study,
    graph::{Builder, Driver, GlobalKeys, Mode, OutputKeys, TaskKeys},
    value::{Scalar, Table},
};

const IMAGES: &str = "name = 'A'\ndata = { kind = 'images', height = 2, width = 2, classes = [0, 1] }\n";
const CALLERS: &str = "name = 'A'\ndata.kind = 'vector'\n";
const GRAPH: &str = r#"
[[network]]
name = "quiet"
driver = "relay"

[globals]
items = { values = [[1, 2], [3, 4]] }
note = { text = "hello" }

[[task]]
name = "square"
on = "volunteers"
run = "my.square"
inputs = { items = "scatter" }
outputs = { squares = { mode = "gather", columns = 2 } }

[[task]]
name = "count"
on = "volunteers"
run = "my.count"
network = "quiet"
after = ["square"]
config = { on = true, bytes = [1, 2], rate = 0.5, steps = 3, word = "a" }
inputs = { squares = "broadcast", rows = "local" }
outputs = { counts = { mode = "sum", length = 4, bound = 100 } }
"#;

fn names(text: &str) -> Vec<String> {
    Study::parse(text).unwrap().graph().tasks().iter().map(|task| task.name.clone()).collect()
}

#[test]
fn a_study_without_tasks_has_the_default_graph_of_its_kind() {
    assert_eq!(names(IMAGES), ["statistics", "worker", "aggregator", "scheduler", "report"]);
    let tensors = "name = 'A'\ndata = { kind = 'tensors', shapes = [[2, 3]] }";
    assert_eq!(names(tensors), ["parameters", "worker", "aggregator", "evaluator", "scheduler"]);
    let vector = "name = 'A'\ndata = { kind = 'vector', length = 3 }\naggregate.bound = 1";
    assert_eq!(names(vector), ["controller", "worker", "scheduler"]);
}

#[test]
fn the_default_graph_is_what_a_study_gets_by_listing_it() {
    let listed = Builder::default()
        .task(TaskKeys::on_volunteers("worker", "fit"))
        .task(TaskKeys::on_root("aggregator", "aggregate").after("worker"));
    let graph = |text: &str| Study::parse(text).unwrap().graph().clone();
    assert_eq!(graph(&listed.after(IMAGES)), graph(IMAGES));
}

#[test]
fn the_builder_makes_the_same_graph_as_the_file() {
    let count = TaskKeys::on_volunteers("count", "my.count")
        .network("quiet")
        .after("square")
        .config("on", Scalar::Bool(true))
        .config("bytes", Scalar::Bytes(vec![1, 2]))
        .config("rate", Scalar::Float(0.5))
        .config("steps", Scalar::Int(3))
        .config("word", Scalar::Text("a".into()))
        .input("squares", Mode::Broadcast)
        .input("rows", Mode::Local)
        .output("counts", OutputKeys::sum(4, 100.0));
    let square = TaskKeys::on_volunteers("square", "my.square").input("items", Mode::Scatter);
    let built = Builder::default()
        .network("quiet", Driver::Relay)
        .global("items", GlobalKeys::rows(vec![vec![1.0, 2.0], vec![3.0, 4.0]]))
        .global("note", GlobalKeys { text: Some("hello".into()), ..GlobalKeys::default() })
        .task(square.output("squares", OutputKeys::gather(2)))
        .task(count);
    let graph = |text: &str| Study::load(text, &[]).unwrap().graph().clone();
    assert_eq!(graph(&built.after(CALLERS)), graph(&format!("{CALLERS}{GRAPH}")));
}

#[test]
fn a_graph_that_cannot_run_or_could_leak_is_refused_with_its_line() {
    let root = "on = \"root\"\nrun = \"my.count\"";
    for (from, to, words) in [
        ("name = \"count\"", "name = \"square\"", "is a duplicate"),
        ("[globals]", "[[network]]\nname = 'quiet'\ndriver = 'mesh'\n[globals]", "is a duplicate"),
        ("network = \"quiet\"", "network = \"loud\"", "\"loud\", which is not declared"),
        ("{ items = \"scatter\" }", "{ things = \"scatter\" }", "`things`, which is not declared"),
        ("after = [\"square\"]", "", "`squares`, which is not declared"),
        ("after = [\"square\"]", "after = ['cube']", "no task has that name"),
        ("run = \"my.square\"", "run = 'my.square'\nafter = ['count']", "cycle"),
        ("{ items = \"scatter\" }", "{ note = \"scatter\" }", "which is bytes"),
        ("note = { text = \"hello\" }", "counts = { rows = 5 }", "does not match the global"),
        ("{ items = \"scatter\" }", "{ rows = \"local\" }", "must be a \"sum\""),
        ("squares = \"broadcast\"", "squares = \"scatter\"", "cannot take a \"scatter\""),
        ("mode = \"sum\", length = 4, bound = 100", "mode = \"broadcast\"", "must be a \"sum\""),
        (", bound = 100", "", "a length and a bound"),
        ("length = 4", "length = 4000000000000", "sums more than"),
        ("on = \"volunteers\"\nrun = \"my.count\"", root, "would wait on a collective"),
        ("driver = \"relay\"", "driver = \"helper\"", "aggregate.helper"),
        ("run = \"my.count\"", "run = \"kmeans.asign\"", "did you mean `kmeans.assign`"),
        ("run = \"my.count\"", "run = \"fit\"", "does not go with"),
        ("name = \"count\"", "name = \"<b>\"", "not plain"),
        ("[[1, 2], [3, 4]]", "[[1, 2], [3]]", "rows differ in length"),
    ] {
        let error = Study::load(&format!("{CALLERS}{}", GRAPH.replacen(from, to, 1)), &[]).unwrap_err();
        assert!(error.message.contains(words) && error.line.is_some(), "{to}: {error}");
    }
}

#[test]
fn a_bundle_is_named_by_the_content_of_its_files() {
    let text = format!("{CALLERS}{}", GRAPH.replace("text = \"hello\"", "file = 'note.txt'"));
    let hash = |file: &'static str| Bundle::load(&text, &[], |_| Ok(Bytes::from(file))).unwrap().study.hash();
    assert!(hash("one") == hash("one") && hash("one") != hash("two"));
    let missing = Bundle::load(&text, &[], |name| Err(format!("{name} is missing"))).unwrap_err();
    assert!(missing.to_string().ends_with("`globals.note` cannot be used: note.txt is missing"), "{missing}");
    let study = Bundle::load(&text, &[], |_| Ok(Bytes::new())).unwrap().study;
    let column = Table::column(vec![1.0]).into();
    assert!(study.check_global("note", &column).unwrap_err().contains("cannot change"));
    assert!(study.check_global("items", &column).unwrap_err().contains("must be a table of 2 × 2"));
    assert_eq!(study.check_global("other", &column), Ok(()));
}

#[test]
fn a_vector_is_refused_with_both_lengths_or_both_norms() {
    let study =
        Study::parse("name = 'A'\ndata = { kind = 'vector', length = 2 }\naggregate.bound = 5").unwrap();
    assert_eq!(study.check_vector(&[3.0, 4.0]), Ok(()));
    assert_eq!(study.check_vector(&[1.0; 3]).unwrap_err(), "the vector has 3 numbers, and the study takes 2");
    assert_eq!(
        study.check_vector(&[6.0, 8.0]).unwrap_err(),
        "the vector has a norm of 10, and the study's bound is 5"
    );
    assert!(study.check_vector(&[0.0, f32::NAN]).unwrap_err().contains("NaN at index 1"));
}

#[test]
fn noise_that_would_drown_a_sum_is_refused_with_the_study() {
    let text = "name = 'A'\ndata = { kind = 'vector', length = 1000000 }\naggregate.bound = 5";
    let with = |noise: u32| Study::load(text, &[format!("privacy={{level='volunteer',noise={noise}}}")]);
    assert!(with(10).is_ok() && with(1000).unwrap_err().message.contains("would drown it"));
}

#[test]
fn terms_change_with_what_is_asked_and_not_with_the_rate() {
    let with = |setting: &str| Study::load(IMAGES, &[setting.to_owned()]).unwrap();
    let first = with("train.rounds=3");
    for same in ["train.lr=0.5", "model.preset=linear", "train.rounds=9"] {
        assert!(with(same).has_terms_of(&first), "{same}");
    }
    for other in ["data.width=3", "cohort.min=4", "contact=b", "select.cores=2", "measure.report=false"] {
        assert!(!with(other).has_terms_of(&first), "{other}");
    }
    let noised = |rate: &str| {
        Study::load(IMAGES, &["privacy={level='volunteer',noise=5}", rate].map(String::from)).unwrap()
    };
    assert!(!noised("train.lr=1").has_terms_of(&noised("train.lr=2")), "a second budget needs consent");
}
