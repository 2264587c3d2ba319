#!/bin/bash
# The jobs debian12 and debian13, given $suite. DEB_BUILD_OPTIONS=noopt makes them much quicker.
# shellcheck source=tests/platforms/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup lab packages
rm -f "$build"/*
mkdir -p "$scratch"/{building,using}/work "$scratch/root"
source_archive xprtrdma | tar -x -C "$scratch/building/work"

# The root has only what debian/control asks for. lintian comes afterwards, so that it hides no omission.
debian_root "${suite:?}" /dev/null --customize-hook="copy-in $scratch/building/work /" \
    "$(inside 'cd xprtrdma; apt-get -y build-dep .; dpkg-buildpackage --no-sign')" \
    "$(inside 'apt-get -y install lintian; lintian --allow-root --fail-on error *.changes')" \
    "$(inside 'mkdir packages; mv *.deb packages')" --customize-hook="sync-out /work/packages $build"

# In a clean root, the tools run the demo. Then the examples are built there, as a user would.
cp "$build"/*.deb "$scratch/using/work"
user_project "$scratch/using/work/project"
debian_root "$suite" - --format=tar --customize-hook="copy-in $scratch/using/work /" \
    "$(inside 'apt-get -y install ./libxprtrdma0_* ./xprtrdma-tools_*; rpcbench')" \
    "$(inside 'apt-get -y install ./libxprtrdma-dev_* gcc libc6-dev make pkgconf rpcsvc-proto')" \
    "$(inside 'apt-get -y install libnfs-dev libnfs-utils netbase')" \
    "$(inside "cd project; $make_examples")" |
    tar -x -C "$scratch/root" --no-same-owner --exclude='./dev/*'

in_lab tests/platforms/guest/in-root "$scratch/root" -- /work/project/main-job /usr/bin /work/project
