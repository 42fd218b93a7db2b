//! Keeps what has been read of each binary's functions and source lines, for all processes.
//!
//! A stack cannot wait, so a small binary's frames are read on the spot. All else is left to the
//! [`Reader`]. Until that has answered, a frame has no line, or at first not even a name.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use trace_format::definition::Location;
use tracer_plan::Binary;
use tracer_plan::plan::Planner;
use tracer_plan::source::{self, Function, Module, Owner, Rules};

use super::reader::{Answer, Reader};
use super::sightings::Sighting;
use crate::process::print_warnings;

/// The functions that were read are forgotten when they have this many scopes, of about 60 bytes.
const MAX_SCOPES: usize = 1 << 19;

/// An answer is collected when its function is next on a stack, which may be never.
const MAX_AWAITED: usize = 1 << 10;

pub struct Sources {
    planner: Arc<Planner>,
    rules: OnceLock<Arc<Rules>>,
    /// These go by the address of their binary, which they keep alive.
    modules: HashMap<usize, Known>,
    /// These go by their module's key, and where they begin.
    functions: HashMap<(usize, u64), Arc<Function>>,
    awaited: HashMap<(usize, u64), Answer<Arc<Function>>>,
    scope_count: usize,
    /// Every frame needs its binary's tables, which therefore never queue behind DWARF.
    table_reader: Reader,
    source_reader: Reader,
}

struct Known {
    module: Arc<Module>,
    is_small: bool,
    tables: Option<Answer<()>>,
}

/// The answer is not there yet.
pub struct Later;

impl Sources {
    pub fn new(planner: Arc<Planner>) -> Self {
        Self {
            planner,
            rules: OnceLock::new(),
            modules: HashMap::default(),
            functions: HashMap::default(),
            awaited: HashMap::default(),
            scope_count: 0,
            table_reader: Reader::default(),
            source_reader: Reader::default(),
        }
    }

    /// The module of `binary`, once its tables are read.
    pub(super) fn module(&mut self, binary: &Arc<Binary>) -> Result<Arc<Module>, Later> {
        let (module, is_small) = self.open(binary);
        let known = self.modules.get_mut(&key(binary)).ok_or(Later)?;
        // Runtimes and the system's libraries are of modest size, and decide every state.
        if is_small || module.owner != Owner::Program {
            return Ok(module);
        }
        let reading = module.clone();
        let ask = || self.table_reader.ask(move || reading.read_tables());
        let tables = known.tables.get_or_insert_with(ask).get();
        tables.map(|()| module).ok_or(Later)
    }

    /// The function around `address`, if it is in the program's own code.
    pub(super) fn function(
        &mut self,
        binary: &Arc<Binary>,
        address: u64,
    ) -> Result<Option<Arc<Function>>, Later> {
        let (module, is_small) = self.open(binary);
        let addresses = binary.function_range(address);
        let Some(addresses) = addresses.filter(|_| module.owner == Owner::Program) else {
            return Ok(None);
        };
        let key = (key(binary), addresses.start);
        if let Some(function) = self.functions.get(&key) {
            return Ok(Some(function.clone()));
        }
        let read = move || Arc::new(Function::read(&module, addresses));
        let function = if is_small {
            read()
        } else {
            if self.awaited.len() >= MAX_AWAITED {
                self.awaited.clear();
            }
            let answer = (self.awaited.entry(key)).or_insert_with(|| self.source_reader.ask(read));
            let function = answer.get().ok_or(Later)?.clone();
            self.awaited.remove(&key);
            function
        };
        print_warnings(binary);
        if self.scope_count >= MAX_SCOPES {
            (self.functions, self.scope_count) = Default::default();
        }
        self.scope_count += function.scope_count();
        Ok(Some(self.functions.entry(key).or_insert(function).clone()))
    }

    pub fn locate(&mut self, sighting: Sighting) -> Answer<Option<Location>> {
        let (module, _) = self.open(&sighting.binary);
        self.source_reader.queue(move || {
            let found = source::locate(&module, sighting.address, sighting.subject, &sighting.name);
            print_warnings(&module.binary);
            found
        })
    }

    /// Also tells whether the binary is small.
    fn open(&mut self, binary: &Arc<Binary>) -> (Arc<Module>, bool) {
        let known = self.modules.entry(key(binary)).or_insert_with(|| {
            let rules = (self.rules).get_or_init(|| Rules::new(&self.planner.profiles).into());
            let module = Arc::new(Module::new(binary.clone(), rules.clone()));
            let is_own = module.owner == Owner::Program;
            Known {
                is_small: is_own && self.source_reader.may_bypass(binary.weight()),
                module,
                tables: None,
            }
        });
        (known.module.clone(), known.is_small)
    }
}

fn key(binary: &Arc<Binary>) -> usize {
    Arc::as_ptr(binary).addr()
}
