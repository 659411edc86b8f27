//! Rows as plain numbers, tables without a label, and sheets of results.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tabswarm_data::{Content, Scaling, Schema, Sheet};

use crate::files::*;
use crate::tables::CLEAN;

const UNLABELLED: &str = "kind = 'table'\ncolumns = [{ name = 'a', scale = 1 }, { name = '_', scale = 1 }]\n";

#[test]
fn a_plain_row_has_numbers_and_positions_then_its_label() {
    let schema = clinic("");
    let data = load(&schema, format!("{CLEAN}4,-0.1,west,0\n")).0;
    let rows = format!("{:?}", data.plain(true));
    assert_eq!(rows, "[2.5, 0.0, 0.0, NaN, 1.0, 1.0, 6.0, NaN, 1.0, -0.1, 2.0, 0.0]");
    let fields = schema.fields();
    assert_eq!(Vec::from_iter(fields.iter().map(|field| field.name)), ["blood sugar", "ward", "stage"]);
    assert_eq!(fields[1].content, Content::Category(["north", "süd", "(other)"].map(Into::into).into()));
}

#[test]
fn numbers_of_five_digits_come_back_exactly_at_any_size() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for power in [-13, -4, 0, 8] {
        let column = format!("centre = 4.3e{}, scale = 2.7e{0}", power + 4);
        let schema = parse(&format!(
            "kind = 'table'\nlabel = 'y'\ncolumns = [{{ name = 'x', {column} }}, {{ name = 'y', {column} }}]"
        ));
        let digits = (0..2000).map(|_| rng.random_range(-99_999..99_999)).chain([0, 43_000]);
        let cells: Vec<_> = digits.map(|digits| format!("{digits}e{power}")).collect();
        let file: String = cells.chunks(2).map(|row| row.join(",") + "\n").collect();
        let numbers: Vec<f64> = cells.iter().map(|cell| cell.parse().unwrap()).collect();
        assert_eq!(load(&schema, format!("x,y\n{file}")).0.plain(true), numbers);
    }
}

#[test]
fn plain_rows_give_the_same_features_again() {
    let text = parse("kind = 'text'\ntext = 'body'\nlabel = 'kind'\nclasses = [0, 1]\ntokens = 9");
    for data in [
        load(&clinic(""), format!("{CLEAN}4,3.14159265358979,west,0\n")).0,
        load(&text, "body,kind\nhi,0\nwin a prize of a lifetime,1\n").0,
        load(&grey(), npz(&x(), &y())).0,
    ] {
        let (schema, plain) = (data.schema(), data.plain(false));
        assert_eq!(features(&schema.read_plain(&plain).unwrap()), features(&data));
        assert_says(schema.read_plain(&plain[1..]).unwrap_err(), "do not fit");
        for wrong in [-1.0, 0.5, 1e6] {
            assert_says(schema.read_plain(&vec![wrong; plain.len()]).unwrap_err(), "do not fit");
        }
    }
}

#[test]
fn a_table_needs_no_label() {
    let schema = parse(UNLABELLED);
    assert!(!schema.has_label() && !schema.is_regression());
    assert_eq!(toml::from_str(&toml::to_string(&schema).unwrap()), Ok(schema.clone()));
    assert_eq!(schema.wanted(), "A CSV, TSV or Excel (.xlsx) file with the columns `a`, `_`.");
    for (file, skipped) in [("a,_\n1,2\n3,4\n", 0), ("1,2\n3,4\n", 0), ("a,_\n1,2\n3,4\nTotal,6\n5,6,7\n", 2)]
    {
        let (data, reading) = load(&schema, file);
        assert_eq!((data.plain(true), reading.skipped), (vec![1.0, 2.0, 3.0, 4.0], skipped));
        assert_eq!(Scaling::from_means(&schema, &data.statistics()).validate(&schema), Ok(()));
    }
    for keys in [format!("{UNLABELLED}classes = [0, 1]"), "kind = 'text'\ntext = 'body'".into()] {
        assert_says(
            toml::from_str::<Schema>(&keys).unwrap().validate().unwrap_err(),
            "data.label is missing",
        );
    }
}

#[test]
fn a_sheet_keeps_text_as_text() {
    let mut sheet = Sheet::default();
    sheet.texts(["=1+1", " @x", "-1", "a,\"b\"", "a;=b"]).end_row();
    sheet.number(f64::NAN).number(-2.5).number(1.5e-9).number(1e12).end_row();
    assert_eq!(
        String::from_utf8(sheet.into_bytes()).unwrap(),
        "'=1+1,' @x,-1,\"a,\"\"b\"\"\",\"a;=b\"\n,-2.5,1.5e-9,1000000000000\n"
    );
}
