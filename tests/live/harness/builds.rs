//! The ways in which a workload is compiled.

use super::Scene;

impl Scene {
    /// Runs `test` with `$CC` and `$CXX` set to each compiler, at each level, with and without
    /// `endbr64`. It is told the flags. `ONE_BUILD` keeps only one, for an emulated machine.
    pub fn for_each_build(mut self, mut test: impl FnMut(&Self, &str)) {
        for (c, cxx) in [("gcc", "g++"), ("clang", "clang++")] {
            for level in ["-O0", "-O2"] {
                for protection in ["none", "full"] {
                    let flags = format!("{level} -fcf-protection={protection} -pthread");
                    let is_usual = (c, level, protection) == ("gcc", "-O2", "full");
                    if !is_usual && std::env::var_os("ONE_BUILD").is_some() {
                        continue;
                    }
                    // The test runner shows this if the test fails.
                    println!("built by {c} {flags}");
                    self.set(&[&format!("CC={c} {flags}"), &format!("CXX={cxx} {flags}")]);
                    test(&self, &format!("{c} {flags}"));
                }
            }
        }
    }
}
