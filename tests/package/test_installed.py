"""An installed tree, moved, serves its tools and both ways of building against it."""

import json
import os
import subprocess
from pathlib import Path

from shipping import BUILD, SOURCE, ProjectTest, loaded_library, make_project, run


class MovedTree(ProjectTest):
    def setUp(self) -> None:
        self.top = self.scratch()
        run("cmake", "--install", BUILD, "--prefix", self.top / "first")
        self.prefix = (self.top / "first").rename(self.top / "moved")

    def test_rpcbench_runs_on_the_moved_library(self) -> None:
        rpcbench = self.prefix / "bin/rpcbench"
        library = loaded_library(rpcbench)
        self.assertTrue(library and library.is_relative_to(self.prefix), library)
        row = json.loads(run(rpcbench, "--op", "read", "--strategy", "frwr", "--count", "10", "--json"))
        self.assertEqual((row["ops"], row["errors"]), (10, 0))

    def test_the_launcher_preloads_the_moved_library(self) -> None:
        done = subprocess.run([self.prefix / "bin/xprtrdma-run", "--", "cat", "/proc/self/maps"],
                              capture_output=True, text=True, check=False)
        self.assertRegex(done.stdout, f"{self.prefix}/.*/libxprtrdma-preload.so")
        self.assertNotIn(str(BUILD), done.stdout)

    def test_no_text_names_a_folder_of_the_build(self) -> None:
        done = subprocess.run(["grep", "-rIlF", "-e", self.top, "-e", SOURCE, "-e", BUILD, self.prefix],
                              capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stdout), (1, ""))

    def make(self, *words: str) -> Path:
        project = make_project(self.top / "project")
        folder = next(self.prefix.rglob("xprtrdma.pc")).parent
        run("make", "-C", project, f"LDFLAGS=-Wl,-rpath,{folder.parent}", *words,
            env={**os.environ, "PKG_CONFIG_PATH": str(folder)})
        return project

    def test_pkg_config(self) -> None:
        self.check_examples(self.make(), self.prefix)

    def test_pkg_config_static(self) -> None:
        self.check_examples(self.make("STATIC=1"), None)

    def test_find_package_from_a_c_project_through_a_linked_lib(self) -> None:
        built = self.top / "built"
        # A link like Debian's /lib, which CMake tries first when PATH has /bin before /usr/bin.
        (self.top / "lib").symlink_to(self.prefix / "lib")
        run("cmake", "-GNinja", "-S", make_project(self.top / "project"), "-B", built,
            f"-DCMAKE_PREFIX_PATH={self.top}")
        run("cmake", "--build", built, "-j2")
        self.check_examples(built / "xprtrdma", self.prefix)
        self.check_examples(built / "static", None)


class WithoutTests(ProjectTest):
    def test_the_build_uses_neither_boost_test_nor_the_lab(self) -> None:
        built = self.scratch()
        run("cmake", "-GNinja", "-S", SOURCE, "-B", built, "-DBUILD_TESTING=OFF",
            "-DCMAKE_DISABLE_FIND_PACKAGE_boost_unit_test_framework=ON")
        commands = run("ninja", "-C", built, "-t", "commands", "install").replace(str(SOURCE), "")
        self.assertIn("bin/rpcbench", commands)
        self.assertNotRegex(commands, "boost_|qemu|/tests/")
