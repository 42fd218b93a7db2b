//! The ways in which a workload is compiled.

use super::Scene;

pub const LIBOMP: &str = "/usr/lib/x86_64-linux-gnu/libomp.so.5";

#[derive(Clone, Copy)]
pub struct OpenMpBuild {
    pub compiler: &'static str,
    pub runtime: &'static str,
}

impl Scene {
    /// Runs `test` on the workload as each compiler builds it with its own runtime, with libgomp
    /// linked in, and as GCC's code on libomp, which is how conda has it.
    pub fn for_each_openmp_build(&self, workload: &str, test: impl Fn(OpenMpBuild)) {
        self.shell(&format!("ln -s {LIBOMP} libgomp.so.1"));
        for (compiler, flags, runtime) in [
            ("clang", "", "libomp"),
            ("gcc", "", "libgomp"),
            ("gcc", "-static", "libgomp"),
            ("gcc", "-Wl,-rpath,$PWD", "libomp"),
        ] {
            // The test runner shows this if the test fails.
            println!("built by {compiler} {flags}");
            self.shell(&format!(
                "{compiler} {flags} -O2 -fopenmp -pthread $WORKLOADS/{workload}.c -o {workload}"
            ));
            test(OpenMpBuild { compiler, runtime });
        }
    }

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
