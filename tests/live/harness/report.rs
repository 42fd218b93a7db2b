//! The analyzer's JSON report.

use std::collections::BTreeSet;
use std::ops::Index;

use serde_json::Value;

#[derive(Debug)]
pub struct Report(pub Value);

impl Report {
    #[track_caller]
    pub fn assert_whole(&self) {
        assert_eq!(
            (&self["complete"], &self["events"]["lost"]),
            (&true.into(), &0.into())
        );
    }

    /// The latency row, or null.
    pub fn latency(&self, metric: &str, name: &str) -> &Value {
        self.rows("latency")
            .find(|it| it["metric"] == metric && it["name"] == name)
            .unwrap_or(&Value::Null)
    }

    /// How many intervals all the rows of `metric` hold.
    pub fn measured(&self, metric: &str) -> u64 {
        self.rows("latency")
            .filter(|it| it["metric"] == metric)
            .map(|it| it["count"].as_u64().unwrap())
            .sum()
    }

    /// How many whole spans, and how many instants, each name has.
    pub fn counts(&self) -> Value {
        let spans = self.rows("latency").filter(|it| it["metric"] == "span");
        let rows = spans
            .chain(self.rows("instants"))
            .filter(|it| it["count"] != 0);
        rows.map(|it| (it["name"].as_str().unwrap(), it["count"].clone()))
            .collect()
    }

    /// How many intervals were left out of the histograms, for whatever reason.
    pub fn set_aside(&self) -> u64 {
        let reasons = self["set_aside"].as_object().unwrap();
        reasons.values().map(|it| it.as_u64().unwrap()).sum()
    }

    /// The plan of each binary in each process.
    pub fn probes(&self) -> &[Value] {
        self["traces"][0]["probes"].as_array().unwrap()
    }

    /// The `name` of each worker or node.
    pub fn names(&self, list: &str) -> Vec<&str> {
        self.rows(list)
            .map(|it| it["name"].as_str().unwrap())
            .collect()
    }

    /// Why `subject` is not observable.
    pub fn reason(&self, subject: &str) -> &str {
        let row = self
            .rows("not_observable")
            .find(|it| it["subject"] == subject);
        row.and_then(|it| it["reason"].as_str()).unwrap_or_default()
    }

    pub fn rows(&self, list: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.0[list].as_array().unwrap().iter()
    }
}

impl Index<&str> for Report {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        &self.0[key]
    }
}

/// A table's rows, cut down to `columns`, for comparing in any order.
#[track_caller]
pub fn cells(rows: &Value, columns: &[&str]) -> BTreeSet<String> {
    let cell = |row: &Value| {
        columns
            .iter()
            .map(|it| format!("{it}={} ", row[it]))
            .collect()
    };
    rows.as_array().expect("a table").iter().map(cell).collect()
}
