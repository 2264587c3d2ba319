#!/bin/bash
# What the jobs share. A job runs at the top of the checkout, and keeps what it builds in $build.
set -euo pipefail
umask 022
cd -P "$(dirname "$0")/../.."

job=${0##*/}
build=$PWD/build/platforms/$job
cache=${XDG_CACHE_HOME:-$HOME/.cache}/xprtrdma
mkdir -p "$build" "$cache"
# Outside the checkout, and seen by the lab's guest.
scratch=$(mktemp -d "$cache/$job.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "$job: $*" >&2
    exit 1
}

# Boots a guest for this one command.
in_lab() {
    XPRTRDMA_LAB_GUEST=$job tests/lab/lab run -- "$@"
}

# source_archive FOLDER prints a tar file of the working tree, with that folder at its top.
source_archive() {
    tar -c --exclude=./build --exclude=.git --exclude=__pycache__ --owner=0 --group=0 \
        --transform "s,^\.,$1,S" .
}

# Exits with 77, for a skipped job, if there is no micromamba.
need_micromamba() {
    command -v micromamba >/dev/null && return
    echo "this job takes packages from conda-forge; install micromamba, and put it on the PATH"
    exit 77
}

# conda_environment PACKAGE... sets $prefix to a cached environment that holds them.
conda_environment() {
    prefix=$cache/conda-$(sha256sum <<<"$*" | cut -c-12)
    {
        flock 9
        if [[ ! -e $prefix/ready ]]; then
            need_micromamba
            rm -rf "$prefix"
            micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@"
            : >"$prefix/ready"
        fi
    } 9>"$prefix.lock"
}

# build_in_prefix C_COMPILER CXX_COMPILER [OPTION...] builds with the environment in $prefix, with no
# optimisation and no warning. The environment is not activated, which would hide a missing include path.
build_in_prefix() (
    export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix CC=$prefix/bin/$1 CXX=$prefix/bin/$2
    export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:$prefix/share/pkgconfig
    export LDFLAGS="-Wl,-rpath,$prefix/lib -Wl,-rpath-link,$prefix/lib"
    grep -qsF "$prefix" "$build/CMakeCache.txt" || rm -rf "$build"
    cmake --preset release -B "$build" -Werror=dev -Werror=deprecated -DCMAKE_BUILD_TYPE=None \
        -DBUILD_TESTING=OFF "${@:3}"
    cmake --build "$build" --parallel "$(nproc)"
)

# on_glibc_2_28 BIN runs the tools in BIN against nfsd, with RHEL 8's C library and the libnfs in $prefix.
on_glibc_2_28() {
    # The example without its calls of ours is a program that knows nothing of xprtrdma.
    sed -e '/<xprtrdma/d;/xprtrdma_nfs_detach/d' -e 's/xprtrdma_nfs_attach(.*) < 0/0/' -e 's/xprtrdma_last_error()/""/' \
        examples/libnfs_cat.c | "$prefix/bin/x86_64-conda-linux-gnu-gcc" -x c - -o "$scratch/stock_cat" \
        -I"$prefix/include" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lnfs
    in_lab tests/platforms/guest/old-glibc "$prefix" "$1" "$scratch/stock_cat"
}

# user_project FOLDER copies the examples there, with their Makefile and a file for them to move.
user_project() {
    cp -r examples "$1"
    cp tests/package/consumer/Makefile tests/package/main-job "$1"
    head -c 2101249 /dev/urandom >"$1/payload"
}
# shellcheck disable=SC2034 # The jobs run this in that folder.
make_examples='make stubs; make all tcp_echo_client tcp_echo_server'

# debian_root SUITE TARGET OPTION... installs a new, minimal Debian. The options are mmdebstrap's.
debian_root() {
    scripts/debian-archive "$1" "$(dpkg --print-architecture)" sources |
        mmdebstrap --variant=apt --dpkgopt=force-unsafe-io "${@:3}" "$1" "$2" -
}

# inside COMMAND prints an option for debian_root, which runs that in the new root's /work.
inside() {
    echo "--customize-hook=chroot \"\$1\" sh -ec 'cd /work; $1'"
}
