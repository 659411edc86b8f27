use crate::{Study, study::STUDY_LIMIT};

const STUDY: &str = r#"name = "Shapes"  # a note to self

[data]
kind = "images"
height = 28
width = 28
classes = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

[train]
rounds = 100
"#;

fn with(overrides: &[&str]) -> Result<Study, String> {
    let overrides: Vec<_> = overrides.iter().map(|&it| it.to_owned()).collect();
    Study::load(STUDY, &overrides).map_err(|error| error.to_string())
}

fn error(file: &str) -> String {
    Study::load(file, &[]).unwrap_err().to_string()
}

#[test]
fn volunteers_get_the_overrides_and_none_of_the_comments() {
    let study = with(&["train.rounds=3", "model.preset=lenet", "contact=a = b", "train.lr=1"]).unwrap();
    let received = Study::parse(study.text()).unwrap();
    assert_eq!((received.keys().train.rounds, received.keys().train.lr), (3, Some(1.0)));
    assert_eq!((received.length(), &received.keys().contact[..]), (44_426, "a = b"));
    assert_eq!(received.hash(), study.hash());
    assert_ne!(with(&[]).unwrap().hash(), study.hash());
    assert!(!study.text().contains("note to self"));
}

#[test]
fn a_file_saved_on_windows_is_the_same_study() {
    let saved = format!("\u{feff}{}", STUDY.replace('\n', "\r\n"));
    assert_eq!(Study::load(&saved, &[]).unwrap().hash(), with(&[]).unwrap().hash());
}

#[test]
fn an_error_names_the_line_and_the_key() {
    assert_eq!(
        error(&STUDY.replace("rounds", "ronuds")),
        "line 10: unknown key `ronuds`; did you mean `rounds`?"
    );
    assert_eq!(
        error(&STUDY.replace("100", "0")),
        "line 10: `train.rounds` is 0, but must be from 1 to 100000"
    );
    let wrong_type = error(&STUDY.replace("100", "\"many\""));
    assert!(wrong_type.starts_with("line 10: ") && wrong_type.contains("rounds"), "{wrong_type}");
    assert!(error(&format!("{STUDY}lr = nan")).starts_with("line 11: `train.lr` is NaN"));
    assert_eq!(error(""), "missing key `name`");
    assert_eq!(
        error(&format!("format = 2\n{STUDY}")),
        "line 1: `format` is 2, but this release reads format 1"
    );
}

#[test]
fn a_bad_override_is_named_as_one() {
    assert_eq!(
        with(&["train.epoch=3"]).unwrap_err(),
        "with --set: unknown key `epoch`; did you mean `epochs`?"
    );
    assert!(with(&["model.preset=lnet"]).unwrap_err().ends_with("did you mean `lenet`?"));
    assert_eq!(with(&["rounds"]).unwrap_err(), "--set rounds: write it as KEY=VALUE");
    assert_eq!(with(&["name.first=a"]).unwrap_err(), "--set name.first=a: `name` has no keys inside it");
}

#[test]
fn a_study_cannot_ask_for_a_weak_cohort() {
    assert!(with(&["cohort.min=2"]).unwrap_err().contains("`cohort.min` is 2"));
    assert!(with(&["cohort.collusion=3"]).unwrap_err().contains("too high for a cohort of 3"));
    let study = with(&["cohort.min=12", "cohort.collusion=4"]).unwrap();
    assert_eq!(study.quorums(16).map(|it| (it.collusion(), it.quorum(), it.lanes())), Some((4, 12, 4)));
    assert_eq!((study.quorums(11), study.quorums(17)), (None, None));
}

#[test]
fn a_huge_or_deeply_nested_study_is_refused() {
    assert!(with(&[&format!("{}a=1", "a.".repeat(100_000))]).unwrap_err().contains("so deep"));
    assert!(error(&"#".repeat(STUDY_LIMIT + 1)).contains("at most"));
    assert!(error(&format!("{STUDY}lr = {}", "[".repeat(100_000))).starts_with("line 11"));
    assert!(with(&["model.layers=[{kind='dense',units=4000000000}]"]).unwrap_err().contains("`model`"));
}

#[test]
fn the_noise_follows_from_epsilon_and_epsilon_from_the_noise() {
    let budget =
        |keys: &[&str]| *with(&[&["privacy.level=volunteer"], keys].concat()).unwrap().budget().unwrap();
    let from_noise = budget(&["privacy.noise=6.4"]);
    assert!((from_noise.epsilon - 7.965).abs() < 1e-3 && from_noise.rounds == 100);
    let from_epsilon = budget(&["privacy.epsilon=4.73"]);
    assert_eq!((from_epsilon.noise, from_epsilon.rounds), (10.0, 100));
    let both = budget(&["privacy.noise=6.4", "privacy.epsilon=4"]);
    assert!(both.spent(both.rounds) <= 4.0 && both.spent(both.rounds + 1) > 4.0);
}

#[test]
fn privacy_keys_that_would_do_nothing_are_errors() {
    assert!(with(&["privacy.epsilon=1"]).unwrap_err().contains("add no noise"));
    assert!(with(&["privacy.level=volunteer"]).unwrap_err().contains("needs `epsilon` or `noise`"));
    assert!(with(&["privacy.level=example", "privacy.epsilon=1"]).unwrap_err().contains("aggregate.cap"));
    let too_little = with(&["privacy.level=volunteer", "privacy.epsilon=0.1", "privacy.noise=1"]);
    assert!(too_little.unwrap_err().contains("that one round spends"));
}
