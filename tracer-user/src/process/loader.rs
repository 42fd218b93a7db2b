//! Finds where the dynamic loader tells debuggers of new libraries.
//!
//! It calls an empty function before and after each change to its list, and before any of the new
//! code runs. A variable says which of the two calls it is.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::breakpoints::Breakpoint;
use super::mappings::Mapping;

/// The offset of `r_state` in `struct r_debug`, which is 0 once the list is whole again.
const STATE_OFFSET: u64 = 24;

pub struct Rendezvous {
    /// Where the function is in memory, and in its file.
    pub breakpoint: Breakpoint,
    pub file_offset: u64,
    /// musl exports no such variable, but maps nothing before its first call.
    state_address: Option<u64>,
}

impl Rendezvous {
    pub fn find(mappings: &[Mapping]) -> Option<Self> {
        mappings.iter().find_map(|mapping| {
            let binary = mapping.binary.clone();
            let address = |name| Some(binary.lookup(name).next()?.address);
            let offset = mapping.load_bias.wrapping_add(STATE_OFFSET);
            let stated = address("_dl_debug_state")?;
            Some(Self {
                file_offset: binary.file_offset(stated)?,
                state_address: address("_r_debug").map(|stated| stated.wrapping_add(offset)),
                breakpoint: Breakpoint {
                    binary,
                    stated,
                    address: stated.wrapping_add(mapping.load_bias),
                },
            })
        })
    }

    /// Whether the loader has yet to map or unmap more.
    pub fn is_midway(&self, memory: &File) -> bool {
        let mut state = [0; 4];
        self.state_address.is_some_and(|address| {
            memory.read_exact_at(&mut state, address).is_ok() && state != [0; 4]
        })
    }
}

/// Whether a process with these binaries can load more. One that has only one is the loader itself,
/// or a static program.
pub fn may_load_code(mappings: &[Mapping]) -> bool {
    let mut imports = (mappings.iter()).flat_map(|mapping| mapping.binary.symbols().imports());
    mappings.len() == 1 || imports.any(|name| matches!(&**name, "dlopen" | "dlmopen"))
}
