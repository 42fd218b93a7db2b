//! `--dry-run`: prints the probe plan.

use std::io::Write;
use std::sync::Arc;

use comfy_table::{Table, presets};
use trace_format::printable;
use tracer_plan::arch::Cost;
use tracer_plan::plan::Obstacle;

use crate::process::{Process, check_mappings};
use crate::session::{ImagePlan, Planning};
use crate::terminal;

const HEADER: [&str; 5] = ["probe", "site", "offset", "instruction", "cost"];

pub fn print(planning: &mut Planning, processes: &[Process]) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    for process in processes {
        let mut image = ImagePlan::default();
        let plan = planning.plan(process, &mut image)?;
        for sites in (plan.sites).chunk_by(|a, b| Arc::ptr_eq(&a.binary, &b.binary)) {
            let (binary, pid) = (&sites[0].binary, process.pid);
            let path = binary.path().to_string_lossy();
            let build_id =
                (binary.build_id()).map_or(String::new(), |id| format!(", build id {id}"));
            writeln!(out, "{} (process {pid}{build_id})", printable(&path))?;

            let mut table = Table::new();
            table.load_preset(presets::NOTHING).set_header(HEADER);
            for site in sites {
                // The command is held before its loader has protected anything.
                let obstacle = check_mappings(site, &image.mappings).err();
                let obstacle =
                    obstacle.filter(|obstacle| *obstacle != Obstacle::UnprotectedSemaphore);
                let refusal = obstacle.map(|obstacle| obstacle.explain(binary));
                planning.settle(&mut image, site, refusal.as_deref());
                let site = site.describe(0);
                let offset = format!("{:#x}", site.file_offset);
                let row = [
                    site.purpose,
                    site.location,
                    offset,
                    site.instruction,
                    site.cost,
                ];
                table.add_row(row.iter().map(|cell| printable(cell)));
            }
            let stepped = (sites.iter().filter(|site| site.cost == Cost::Stepped)).count();
            writeln!(out, "{}", table.trim_fmt())?;
            writeln!(
                out,
                "{} emulated, {stepped} stepped (a stepped hit costs several times as much)\n",
                sites.len() - stepped
            )?;
        }
        let warnings = image.diagnostics.warnings(&planning.planner.profiles);
        warnings.into_iter().for_each(terminal::warn);
    }
    planning.unmet().map_or(Ok(()), |unmet| Err(unmet.into()))
}
