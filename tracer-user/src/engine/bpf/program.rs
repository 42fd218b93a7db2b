//! Loads the BPF program and its maps.
//!
//! aya makes the maps. It cannot yet load a program for multi links, so the instructions are
//! relocated with aya-obj and loaded here.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context, anyhow, bail, ensure};
use aya::maps::{Array, ArrayOfMaps, Map, MapData};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use aya_obj::generated::{bpf_insn, bpf_map_type};
use foldhash::HashMap;
use tracer_abi::{MAX_RECIPES, Recipe, Settings, slot};
use zerocopy::IntoBytes;

use super::{btf, requirements};
use crate::sys::bpf::{self, Method};
use crate::sys::{Losses, Ring};

/// Rebuilt from `tracer-ebpf/` by `scripts/build-bpf`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("tracer.bpf.o");

/// Threads that share a ring contend for its lock, and each ring takes memory.
const MIN_RINGS: usize = 4;
const MAX_RINGS: usize = 32;

const VERIFIER_LOG_BYTES: usize = 1 << 20;

type RecipeBytes = [u8; size_of::<Recipe>()];

pub struct Program {
    instructions: Vec<bpf_insn>,
    license: CString,
    loaded: HashMap<Method, OwnedFd>,
    recipe_table: Array<MapData, RecipeBytes>,
    recipe_ids: HashMap<Recipe, u32>,
    thread_pointer_offset: Option<u32>,
    logger: EbpfLogger<ToStandardError>,
    /// Keeps open the maps to which the instructions refer.
    _maps: Ebpf,
}

impl Program {
    pub(super) fn load(ring_size: u32) -> anyhow::Result<(Self, Vec<Ring>, Losses)> {
        requirements::check()?;
        let cpus = aya::util::online_cpus().map_or(1, |cpus| cpus.len());
        let ring_count = cpus.next_power_of_two().clamp(MIN_RINGS, MAX_RINGS) as u32;
        let settings = Settings {
            ring_mask: ring_count - 1,
            pid_namespace: btf::pid_namespace()?,
        };
        let mut maps = EbpfLoader::new()
            .btf(None)
            .override_global("SETTINGS", settings.as_bytes(), true)
            .load(OBJECT)
            .context("the kernel refused the tracer's BPF maps; `tracer doctor` may say why")?;
        let (instructions, license) = relocate(&maps)?;

        let rings = make_rings(&mut maps, ring_count, ring_size).with_context(|| {
            format!(
                "cannot make {ring_count} rings of {ring_size} bytes; try a smaller --ring-size"
            )
        })?;
        let losses = Losses::new(map_data(maps.map("LOSSES").context("no loss map")?)?)?;
        let recipes = maps.take_map("RECIPES").context("no recipe map")?;
        let program = Self {
            instructions,
            license,
            loaded: HashMap::default(),
            recipe_table: recipes.try_into()?,
            recipe_ids: HashMap::default(),
            thread_pointer_offset: None,
            logger: EbpfLogger::init_with_logger(&mut maps, ToStandardError)?,
            _maps: maps,
        };
        Ok((program, rings, losses))
    }

    /// Puts `recipe` in the kernel's table, unless it is there, and returns its index.
    pub fn recipe_id(&mut self, recipe: &Recipe) -> anyhow::Result<u32> {
        if let Some(id) = self.recipe_ids.get(recipe) {
            return Ok(*id);
        }
        ensure!(
            self.recipe_ids.len() < MAX_RECIPES,
            "one recording has at most {MAX_RECIPES} different ways to read a probe"
        );
        let mut complete = *recipe;
        let mut slots = recipe.steps.iter().flat_map(|step| [step.base, step.index]);
        if slots.any(|read| read == slot::THREAD_POINTER) {
            let offset =
                (self.thread_pointer_offset).map_or_else(btf::thread_pointer_offset, Ok)?;
            complete.thread_pointer_offset = *self.thread_pointer_offset.insert(offset);
        }
        let id = self.recipe_ids.len() as u32;
        let bytes: RecipeBytes = zerocopy::transmute!(complete);
        self.recipe_table.set(id, bytes, 0)?;
        self.recipe_ids.insert(*recipe, id);
        Ok(id)
    }

    /// Prints what the program has logged, which is nothing unless the tracer has a bug.
    pub fn print_log(&mut self) {
        self.logger.flush();
    }

    /// The kernel ties a loaded program to one way of attaching.
    pub(super) fn fd(&mut self, method: Method) -> anyhow::Result<BorrowedFd<'_>> {
        if !self.loaded.contains_key(&method) {
            let load = |log: &mut [u8]| bpf::load(&self.instructions, &self.license, method, log);
            let fd = load(&mut []).map_err(|error| {
                let mut log = vec![0; VERIFIER_LOG_BYTES];
                drop(load(&mut log));
                let log = String::from_utf8_lossy(&log);
                let mut last: Vec<_> = log.trim_end_matches('\0').lines().rev().take(6).collect();
                last.reverse();
                let last = last.join("\n");
                anyhow!("the kernel refused the BPF program: {error}\n{last}")
            })?;
            self.loaded.insert(method, fd);
        }
        Ok(self.loaded[&method].as_fd())
    }
}

fn relocate(maps: &Ebpf) -> anyhow::Result<(Vec<bpf_insn>, CString)> {
    let mut object = aya_obj::Object::parse(OBJECT)?;
    let definitions = std::mem::take(&mut object.maps);
    let mut descriptors = Vec::new();
    for (name, definition) in &definitions {
        let map = map_data(maps.map(name).with_context(|| format!("no map {name}"))?)?;
        descriptors.push((name.as_str(), map.fd().as_fd().as_raw_fd(), definition));
    }
    let sections = object.functions.keys().map(|(section, _)| *section);
    let text_sections = sections.collect();
    object.relocate_maps(descriptors.into_iter(), &text_sections)?;
    object.relocate_calls(&text_sections)?;
    let program = object.programs.get("hit").context("no program")?;
    let key = program.function_key();
    let function = object.functions.remove(&key).context("no function")?;
    Ok((function.instructions, object.license))
}

fn make_rings(maps: &mut Ebpf, count: u32, size: u32) -> anyhow::Result<Vec<Ring>> {
    let mut table: ArrayOfMaps<_, MapData> =
        maps.map_mut("RINGS").context("no ring map")?.try_into()?;
    let make = |index| {
        let definition =
            aya_obj::Map::new_from_params(bpf_map_type::BPF_MAP_TYPE_RINGBUF as u32, 0, 0, size, 0);
        let map = MapData::create(definition, "task_ring", None)?;
        table.set(index, &map, 0)?;
        Ok(Ring::new(&map, size)?)
    };
    (0..count).map(make).collect()
}

fn map_data(map: &Map) -> anyhow::Result<&MapData> {
    match map {
        Map::Array(data) | Map::ArrayOfMaps(data) | Map::RingBuf(data) => Ok(data),
        _ => bail!("the BPF object has an unexpected kind of map"),
    }
}

struct ToStandardError;

impl log::Log for ToStandardError {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        crate::terminal::warn(format_args!("the BPF program says: {}", record.args()));
    }

    fn flush(&self) {}
}
