# shellcheck shell=bash
# Gets Debian packages that are not for this release. Source it after lib.sh.

# shellcheck disable=SC2154 # lib.sh sets it.
readonly work=$cache/other-builds

# apt, with lists of its own, on the Debian mirror that this machine uses.
private_apt() {
    apt-get -qq -o "Dir::Etc::sourcelist=$work/apt/sources.list" -o Dir::Etc::sourceparts=- \
        -o "Dir::State::lists=$work/apt/lists" -o "Dir::Cache=$work/apt/cache" "$@"
}

update_private_apt() {
    local mirror key='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
    mirror=$(debian_mirror)
    mkdir -p "$work/apt/lists/partial" "$work/apt/cache"
    printf '%s\n' "deb $key $mirror trixie main" "deb-src $key $mirror bookworm main" >"$work/apt/sources.list"
    private_apt update
}

unpack_1_4() (
    say "Unpacking Debian 13's StarPU, with the C library that it needs"
    cd "$work" || exit
    private_apt download {libstarpu-1.4-6,libstarpu-dev,starpu-tools,libfxt2t64,libpapi7.1t64,libpapi-dev,libpfm4,libc6}/trixie
    for package in ./*.deb; do
        dpkg-deb -x "$package" 1.4.partial
    done
    rm ./*.deb
    mv 1.4.partial 1.4
)

# Unpacks it on first use, and says how to compile against it and to run its tools.
# shellcheck disable=SC2034 # For the script that sources this.
get_starpu_1_4() {
    install_packages debian-archive-keyring libstarpu-dev
    if [ ! -d "$work/1.4" ]; then
        update_private_apt
        unpack_1_4
    fi
    local include=$work/1.4/usr/include lib=$work/1.4/usr/lib/x86_64-linux-gnu
    local common="-I$include/starpu/1.4 -idirafter $include \
        -Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$lib \
        -Wl,--dynamic-linker=$lib/ld-linux-x86-64.so.2"
    flags_1_4="$common $lib/libstarpu-1.4.so"
    # Only the archive has its symbols.
    static_flags_1_4="$common $lib/libstarpu-1.4.a $lib/libfxt.so.2 $lib/libpapi.so $lib/libm.so.6 \
        $lib/libc.so.6 $lib/ld-linux-x86-64.so.2 -l:libglpk.so.40 -lhwloc -lgomp"
    tools_1_4="$lib/ld-linux-x86-64.so.2 --library-path $lib $work/1.4/usr/bin"
}
