//! The globals that the organiser sets.

use anyhow::Result;
use protocol::{
    stored::Stored,
    value::{Value, Values},
};

use super::Store;

impl Store {
    /// Sets a global, in place of an earlier value that no round has used yet.
    pub fn set_global(&self, run: u32, tag: &str, value: &Value) -> Result<()> {
        self.write(|db| {
            let next = "UPDATE runs SET serial = serial + 1 WHERE id = ? RETURNING serial";
            let serial: i64 = db.query_one(next, [run], |row| row.get(0))?;
            db.execute("REPLACE INTO globals VALUES (?, ?, ?, ?)", (run, tag, serial, value.to_stored()))?;
            Ok(())
        })
    }

    /// Those that were set after `serial`, in order, each with its serial and its tag.
    pub fn globals_after(&self, run: u32, serial: u64) -> Result<Vec<(u64, String, Value)>> {
        let query = "SELECT serial, tag, value FROM globals WHERE run = ? AND serial > ? ORDER BY serial";
        let rows = self.all(query, (run, serial as i64), |row| <(i64, String, Vec<u8>)>::try_from(row))?;
        rows.into_iter()
            .map(|(serial, tag, value)| Ok((serial as u64, tag, self.open_record(&value)?)))
            .collect()
    }

    /// One of a run's globals, or else words that name those it has.
    pub fn global(&self, run: u32, tag: &str) -> Result<Result<Value, String>> {
        let mut globals = self.globals(run)?;
        Ok(globals.remove(tag).ok_or_else(|| {
            let tags = Vec::from_iter(globals.into_keys()).join(", ");
            format!(
                "run {run} has no global `{tag}`; it has {}",
                if tags.is_empty() { "none" } else { &tags }
            )
        }))
    }

    /// A run's globals as its next round will find them.
    pub fn globals(&self, run: u32) -> Result<Values> {
        self.snapshot(|| {
            let mut globals = self.checkpoint(run)?.globals;
            globals.extend(self.globals_after(run, 0)?.into_iter().map(|(_, tag, value)| (tag, value)));
            Ok(globals)
        })
    }
}
