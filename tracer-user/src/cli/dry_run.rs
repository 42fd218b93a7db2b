//! `--dry-run`: prints the probe plan.

use std::io::Write;
use std::sync::Arc;

use anyhow::bail;
use comfy_table::{Table, presets};
use trace_format::printable;
use tracer_plan::arch::Cost;

use crate::record::{Subject, Survey};
use crate::target::Process;
use crate::terminal;

pub fn print(mut survey: Survey, processes: Vec<Process>) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    for process in processes {
        let mut subject = Subject::new(process);
        let plan = survey.plan(&mut subject)?;
        for sites in plan
            .sites
            .chunk_by(|a, b| Arc::ptr_eq(&a.binary, &b.binary))
        {
            let binary = &sites[0].binary;
            let build_id = binary
                .build_id()
                .map(|it| format!(", build id {it}"))
                .unwrap_or_default();
            writeln!(
                out,
                "{} (process {}{build_id})",
                printable(&binary.path().to_string_lossy()),
                subject.process.pid
            )?;

            let mut table = Table::new();
            table.load_preset(presets::NOTHING).set_header([
                "probe",
                "site",
                "offset",
                "instruction",
                "cost",
            ]);
            for site in sites {
                let it = site.describe(0);
                survey.settle(&mut subject, site, None);
                let row = [
                    it.purpose,
                    it.location,
                    format!("{:#x}", it.file_offset),
                    it.instruction,
                    it.cost,
                ];
                table.add_row(row.iter().map(|cell| printable(cell)));
            }
            let stepped = sites.iter().filter(|it| it.cost == Cost::Stepped).count();
            writeln!(out, "{}", table.trim_fmt())?;
            writeln!(
                out,
                "{} emulated, {stepped} stepped (a stepped hit costs several times as much)\n",
                sites.len() - stepped
            )?;
        }
        subject
            .findings
            .warnings(&survey.planner.profiles)
            .into_iter()
            .for_each(terminal::warn);
    }
    match survey.unmet() {
        Some(unmet) => bail!(unmet.message),
        None => Ok(()),
    }
}
