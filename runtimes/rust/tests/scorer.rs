//! Run by `make test-runtimes`, which writes the models and names their folder in GBDTLR_SUITE.

mod suite;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use gbdtlr::{Class, Column, Error, Kind, Record, Scorer, Value};
use suite::{expected, file, lines, open};

fn with<'a>(record: &'a impl Record, changes: &'a impl Record) -> HashMap<&'a str, Value<'a>> {
    record.fields().chain(changes.fields()).collect()
}

#[test]
fn describes_the_model_and_scores_batches_of_any_length() {
    let (scorer, records) = open();
    let old = expected("old");
    assert_eq!(scorer.model_id(), old.model_id);
    assert_eq!(scorer.columns()[1], Column { name: "site".into(), kind: Kind::String });
    assert_eq!(scorer.classes(), [Class::Number(0.0), Class::Number(1.0)]);
    assert_eq!(scorer.score_batch(&records).unwrap(), old);
    assert_eq!(scorer.score_batch(&records[..0]).unwrap().raw, [0.0; 0]);

    let multiclass = Scorer::open(file("multiclass.so")).unwrap();
    let many: Vec<_> = records.iter().cycle().take(2500).collect();
    let alone = many.iter().flat_map(|record| multiclass.score(record).unwrap().raw);
    assert_eq!(multiclass.score_batch(&many).unwrap().raw, alone.collect::<Vec<_>>());
}

#[test]
fn scores_batches_and_candidates_of_sparse_rows() {
    for library in ["lightgbm", "xgboost"] {
        let scorer = Scorer::open(file(&format!("{library}.so"))).unwrap();
        let records = lines::<HashMap<String, Option<f64>>>(&format!("{library}.jsonl"));
        let expected = expected(library);
        assert_eq!(scorer.score_batch(&records).unwrap(), expected);
        let scores = scorer.score_candidates(&records[0], &[[("", 0); 0]; 2]).unwrap();
        assert_eq!(scores.raw, [expected.raw[0]; 2]);
        assert!(matches!(scorer.score_candidates(&[("site", 1)], &records), Err(Error::Input(_))));
    }
}

#[test]
fn entries_in_one_column_add_up() {
    for library in ["lightgbm", "xgboost"] {
        let scorer = Scorer::open(file(&format!("{library}.so"))).unwrap();
        let [records, visitors] = [".jsonl", "_visitor.jsonl"]
            .map(|end| lines::<HashMap<String, Option<f64>>>(&format!("{library}{end}")));
        let expected = expected(&format!("{library}_visitor"));
        assert_eq!(scorer.score_candidates(&visitors[0], &records).unwrap(), expected);
        let pairs: Vec<Vec<_>> =
            records.iter().map(|own| visitors[0].iter().chain(own).collect()).collect();
        assert_eq!(scorer.score_batch(&pairs).unwrap(), expected);
        for (record, raw) in pairs.iter().zip(expected.raw) {
            assert_eq!(scorer.score(record).unwrap().raw, [raw]);
        }
    }
}

#[test]
fn a_sparse_version_may_use_other_columns_but_not_read_rows_in_another_way() {
    let scorer = Scorer::open(file("stump.so")).unwrap();
    scorer.reload(file("lightgbm.so")).unwrap();
    for other in ["xgboost.so", "old.so"] {
        let error = scorer.reload(file(other)).unwrap_err();
        assert!(error.to_string().contains("the form of the rows changed"), "{error}");
    }
}

#[test]
fn candidates_take_the_visitors_fields_unless_they_have_their_own() {
    let (scorer, records) = open();
    // Every choice of fields, starting with none.
    let candidates: Vec<Vec<_>> = (records.iter().enumerate())
        .map(|(row, record)| {
            let fields = record.fields().enumerate();
            fields.filter(|(at, _)| row >> at & 1 == 1).map(|(_, field)| field).collect()
        })
        .collect();
    for some in [&candidates[..1], &candidates[1..2], &candidates[..4], &candidates] {
        let whole: Vec<_> = some.iter().map(|own| with(&records[7], own)).collect();
        let scores = scorer.score_candidates(&records[7], some).unwrap();
        assert_eq!(scores, scorer.score_batch(&whole).unwrap());
    }
    let error = scorer.score_candidates(&[("price", 1)], &candidates).unwrap_err();
    assert!(matches!(error, Error::Input(message) if message.contains("is absent")));
}

#[test]
fn an_error_names_its_row_in_the_whole_batch() {
    let (scorer, records) = open();
    let visitor: Vec<_> = records[0].fields().filter(|(name, _)| *name != "user").collect();
    for row in [0, 1023, 1024, 1500, 2048] {
        for (own, fault) in [(vec![("user", "x".into())], "holds text"), (vec![], "is absent")] {
            let mut candidates = vec![vec![("user", Value::I64(1))]; 2100];
            candidates[row] = own;
            let message = scorer.score_candidates(&visitor, &candidates).unwrap_err().to_string();
            assert!(message.starts_with(&format!("row {row}: field 'user' {fault}")), "{message}");
        }
    }
}

#[test]
fn a_values_type_does_not_change_its_score() {
    let (scorer, records) = open();
    let own = |visitor, candidate| scorer.score_candidates(visitor, &[candidate]);
    let fields = |values: [Value<'static>; 3]| ["price", "site", "user"].into_iter().zip(values);
    for alike in [
        [[2.5.into(), "é".into(), 3.into()], [2.5f32.into(), Some("é").into(), 3u8.into()]],
        [[Value::Missing; 3], [None::<f64>.into(), f64::NAN.into(), "".into()]],
    ] {
        let [one, other] = alike.map(|values| BTreeMap::from_iter(fields(values)));
        for record in &records {
            assert_eq!(own(record, one.clone()).unwrap(), own(record, other.clone()).unwrap());
        }
    }
    for rounded in [Value::F64(2f64.powi(53)), Value::F32(2f32.powi(24))] {
        let error = own(&records[0], BTreeMap::from([("user", rounded)])).unwrap_err();
        assert!(matches!(error, Error::Input(message) if message.contains("'user' holds")));
    }
}

#[test]
fn keeps_the_old_model_when_a_new_one_is_refused() {
    let (scorer, records) = open();
    let unsound = "failing foreign truncated altered future other_processor mislabelled absent";
    let names = unsound.split(' ').map(|name| format!("{name}.so"));
    for path in names.chain(["new.onnx".into()]).map(|name| file(&name)) {
        assert!(matches!(scorer.reload(&path), Err(Error::Model { .. })), "{path:?}");
        assert!(matches!(scorer.force_reload(&path), Err(Error::Model { .. })), "{path:?}");
    }
    assert_eq!(scorer.score_batch(&records).unwrap(), expected("old"));
}

#[test]
fn refuses_a_version_that_would_break_callers_unless_forced() {
    #[derive(serde::Deserialize)]
    struct Reload {
        from: String,
        to: String,
        model_id: String,
        optional: Vec<String>,
        causes: Vec<String>,
    }
    for case in lines::<Reload>("reloads.jsonl") {
        let scorer = Scorer::open_with_optional(file("old.so"), &case.optional).unwrap();
        scorer.reload(file(&format!("{}.so", case.from))).unwrap();
        let (before, next) = (scorer.model_id(), file(&format!("{}.so", case.to)));
        let outcome = scorer.reload(&next);
        assert_eq!(outcome.is_ok(), case.causes.is_empty(), "{next:?}");
        if let Err(error) = outcome {
            assert!(matches!(error, Error::Breaking { .. }));
            assert!(case.causes.iter().all(|cause| error.to_string().contains(cause)), "{error}");
            assert_eq!(scorer.model_id(), before);
            scorer.force_reload(&next).unwrap();
        }
        assert_eq!(*scorer.model_id(), case.model_id);
    }
}

#[test]
fn answers_each_call_from_one_version_while_its_path_is_overwritten_and_reloaded() {
    let (scorer, records) = open();
    let (versions, done) = ([expected("old"), expected("new")], AtomicBool::new(false));
    let path = file("served by rust.so");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    assert!(versions.contains(&scorer.score_batch(&records).unwrap()));
                }
            });
        }
        let reloads = scope.spawn(|| {
            for name in ["new", "old"].repeat(25) {
                fs::write(&path, fs::read(file(&format!("{name}.so"))).unwrap()).unwrap();
                scorer.reload(&path).unwrap();
                fs::write(&path, "").unwrap();
                assert_eq!(scorer.score_batch(&records).unwrap(), expected(name));
            }
        });
        let outcome = reloads.join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}
