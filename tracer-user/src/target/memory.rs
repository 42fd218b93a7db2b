//! Reads a process's memory from outside, and names its addresses.

use std::fs::File;
use std::os::unix::fs::FileExt;

use tracer_abi::MAX_TEXT;

use super::{Image, Process, print_warnings};

#[derive(Default)]
pub struct AddressSpace {
    memory: Option<File>,
    pub images: Vec<Image>,
}

impl AddressSpace {
    pub fn new(process: &Process, images: Vec<Image>) -> Self {
        Self {
            memory: File::open(process.directory().join("mem")).ok(),
            images,
        }
    }

    /// `None` if the process may have ended while its images were listed. The list is then cut
    /// short, and the hits that are still in the rings need the earlier one for their names.
    pub fn of_live(process: &Process, images: &[Image]) -> Option<Self> {
        let space = Self::new(process, images.to_vec());
        process.live_thread(None)?;
        (!images.is_empty()).then_some(space)
    }

    pub fn load(&self, address: u64, width: u8) -> Option<u64> {
        let mut bytes = [0; 8];
        self.memory
            .as_ref()?
            .read_exact_at(bytes.get_mut(..width.into())?, address)
            .ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    /// Unlike a probe, this can reach a page that was never touched. A constant comes from its
    /// file, so that it is still there after the process has exited.
    pub fn string(&self, address: u64) -> Option<Vec<u8>> {
        if let Some(constant) = self.in_image(address, |image, at| image.binary.constant_string(at))
        {
            return Some(constant[..constant.len().min(MAX_TEXT)].to_vec());
        }
        let mut bytes = vec![0; MAX_TEXT];
        let len = self
            .memory
            .as_ref()?
            .read_at(&mut bytes, address)
            .ok()
            .filter(|len| *len > 0)?;
        bytes.truncate(memchr::memchr(0, &bytes[..len]).unwrap_or(len));
        Some(bytes)
    }

    /// The symbol at `address`; else its binary and offset; else the number.
    pub fn describe(&self, address: u64) -> String {
        self.in_image(address, |image, at| Some(image.binary.describe_body(at)))
            .unwrap_or_else(|| format!("{address:#x}"))
    }

    /// The pointer at `address`, which must be one that only the loader writes.
    pub fn constant_pointer(&self, address: u64) -> Option<u64> {
        let from_file =
            |image: &Image, at| Some(image.binary.pointer_at(at)?.wrapping_add(image.load_bias));
        self.load(address, 8)
            .or_else(|| self.in_image(address, from_file))
    }

    fn in_image<'a, T>(
        &'a self,
        address: u64,
        read: impl FnOnce(&'a Image, u64) -> Option<T>,
    ) -> Option<T> {
        let mut stated = self
            .images
            .iter()
            .map(|it| (it, address.wrapping_sub(it.load_bias)));
        let (image, at) = stated.find(|(image, at)| image.binary.contains(*at))?;
        let found = read(image, at);
        print_warnings(&image.binary);
        found
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;
    use crate::target::BinaryCache;

    #[test]
    fn a_process_that_has_ended_offers_no_new_address_space() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = Process::open(child.id()).unwrap();
        let images = BinaryCache::default().images(&process).unwrap();
        assert!(AddressSpace::of_live(&process, &images).is_some());
        child.wait().unwrap();
        assert!(AddressSpace::of_live(&process, &images).is_none());
        assert_eq!(
            (process.code_size(process.pid), process.command()),
            (None, Vec::new())
        );
    }
}
