"""What a user meets before the build: scripts/setup, and the checks of configuring.

The package managers are stand-ins that note their arguments, so this shows what scripts/setup asks
of each system, and not that the system has such packages.
"""

import os
import shutil
import subprocess

from shipping import SOURCE, ProjectTest

ROCKY_9 = 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.4"'
UBUNTU = 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="{}"\nPRETTY_NAME="Ubuntu {}"'
ARCH = 'ID=arch\nPRETTY_NAME="Arch Linux"'
NOTE = 'echo "${0##*/} $*" >>"$TOP/calls"'
STAND_INS = {
    "sudo": 'exec "$@"',
    "dpkg-query": 'for name in $HAS; do echo "installed $name"; done',
    "rpm": '[[ " $HAS " == *" ${!#} "* ]]',
    "apt-get": f'{NOTE}; [[ $* != *install* || -z $REFUSE ]]',
    "dnf": NOTE,
    "conda": NOTE + '''
        [[ $1 == create ]] || exit 0
        folder=${*: -2:1}/any-conda-linux-gnu/sysroot/usr/bin
        mkdir -p "$folder"
        printf '#!/bin/sh\\necho "$@"' >"$folder/rpcgen"''',
}


class Setup(ProjectTest):
    def setUp(self):
        self.top = self.scratch()
        for name, body in STAND_INS.items():
            (self.top / name).write_text(f"#!/bin/bash\n{body}\n")
            (self.top / name).chmod(0o755)

    def setup(self, system, *groups, status=0, **environment):
        """Returns the words of each command that would change the system."""
        (self.top / "os-release").write_text(system)
        (self.top / "calls").write_text("")
        done = subprocess.run(
            [SOURCE / "scripts/setup", *groups], capture_output=True, text=True, check=False,
            env={"PATH": f"{self.top}:/usr/bin:/bin", "TOP": str(self.top),
                 "XPRTRDMA_OS_RELEASE": str(self.top / "os-release"), **environment})
        self.assertEqual(done.returncode, status, done.stderr)
        self.said = done.stderr
        return [line.split() for line in (self.top / "calls").read_text().splitlines()]

    def test_ubuntu_and_its_derivatives_get_what_is_missing_from_apt(self):
        for system in (UBUNTU.format("22.04", "22.04"), UBUNTU.format("24.04", "24.04"),
                       'ID=linuxmint\nID_LIKE="ubuntu debian"\nVERSION_ID="21"'):
            update, install = self.setup(system, "build", HAS="cmake")
            self.assertEqual((update[0], update[-1]), ("apt-get", "update"))
            self.assertIn("libisal-dev", install)
            self.assertNotIn("cmake", install)
            self.assertEqual(self.setup(system, "build", HAS=" ".join(["cmake", *install])), [])

    def test_a_refusal_on_ubuntu_names_universe(self):
        self.setup(UBUNTU.format("24.04", "24.04"), "build", status=1, REFUSE="yes")
        self.assertIn("add-apt-repository universe", self.said)

    def test_the_rhel_family_gets_epel_and_crb(self):
        epel, install = self.setup(ROCKY_9, "build")
        self.assertEqual(epel[-2:], ["install", "epel-release"])
        self.assertLessEqual({"--enablerepo=crb", "libtirpc-devel", "libstdc++-static"},
                             set(install))
        self.assertEqual(self.setup(ROCKY_9, "build", HAS="epel-release"), [install])
        self.assertEqual(self.setup(ROCKY_9, "build", HAS=" ".join(install)), [])

    def test_red_hat_has_its_own_names_for_them(self):
        epel, install = self.setup('ID="rhel"\nID_LIKE="fedora"\nVERSION_ID="9.4"', "build")
        self.assertRegex(epel[-1], r"/epel-release-latest-9\.noarch\.rpm$")
        self.assertIn(f"--enablerepo=codeready-builder-for-rhel-9-{os.uname().machine}-rpms",
                      install)

    def test_fedora_needs_neither(self):
        (install,) = self.setup("ID=fedora\nVERSION_ID=42", "build")
        self.assertEqual(install[:4], ["dnf", "-q", "-y", "install"])

    def test_other_and_older_systems_get_a_list(self):
        for system in (ARCH, "", ROCKY_9.replace("9.4", "8.10"), UBUNTU.format("20.04", "20.04")):
            self.assertEqual(self.setup(system, "build"), [])
            self.assertRegex(self.said, "(?s)rdma-core 35.*rpcgen.*conda")

    def test_the_lab_is_refused_outside_debian_before_anything_is_installed(self):
        self.assertEqual(self.setup(ROCKY_9, "build", "lab", status=1), [])
        self.assertIn("'lab' needs Debian", self.said)

    def test_a_conda_environment_gets_everything_with_no_root(self):
        prefix = self.top / "my environment"
        for folder in ("bin", "conda-meta"):
            (prefix / folder).mkdir(parents=True)
        (prefix / "conda-meta/fmt-12.0.0-0.json").touch()
        (prefix / "conda-meta/gxx_linux-64-16.1.0-0.json").touch()
        install, create = self.setup(ROCKY_9, "build", CONDA_PREFIX=str(prefix))
        self.assertEqual((install[:2], create[:2]), (["conda", "install"], ["conda", "create"]))
        self.assertIn("gxx", install)
        self.assertNotIn("fmt", install)
        self.assertEqual(subprocess.check_output([prefix / "bin/rpcgen", "-h"], text=True),
                         f"-Y {prefix}/bin -h\n")

    def test_condas_base_environment_is_left_alone(self):
        calls = self.setup(ROCKY_9, "build", CONDA_PREFIX=str(self.top), CONDA_DEFAULT_ENV="base")
        self.assertEqual({call[0] for call in calls}, {"dnf"})


class Configuring(ProjectTest):
    def test_one_error_names_all_that_is_missing_and_a_second_run_finds_it(self):
        top = self.scratch()
        (top / "old/boost/intrusive").mkdir(parents=True)
        (top / "old/boost/intrusive/list.hpp").touch()
        (top / "old/boost/version.hpp").write_text("#define BOOST_VERSION 106600\n")
        for name, version in (("libibverbs", "1.11.33.0"), ("librdmacm", "1.3.33.0")):
            (top / f"old/{name}.pc").write_text(f"Name: a\nDescription: b\nVersion: {version}\n")

        def configure(without_fmt, **environment):
            return subprocess.run(
                ["cmake", "-GNinja", "-S", SOURCE, "-B", top / "built", "-DBUILD_TESTING=OFF",
                 f"-DCMAKE_DISABLE_FIND_PACKAGE_fmt={without_fmt}"],
                capture_output=True, text=True, check=False, env={**os.environ, **environment})

        done = configure("ON", PKG_CONFIG_LIBDIR=str(top / "old"), BOOST_ROOT=str(top / "old"))
        self.assertEqual(done.stderr.count("CMake Error"), 1, done.stderr)
        self.assertRegex(done.stderr,
                         r"(?s)rdma-core 35.*libtirpc.*ISA-L.*Boost 1\.74.*\{fmt\}.*scripts/setup")
        self.assertNotRegex(done.stderr, "CLI11|GCC|glibc")
        shutil.rmtree(top / "old")
        done = configure("OFF")
        self.assertEqual(done.returncode, 0, done.stderr)
