"""The public headers, the exported symbols and the recorded binary interface."""

import re
from pathlib import Path

import abi
from shipping import BUILD, HEADERS, SOURCE, ProjectTest, run, some

LIBRARY = BUILD / "lib/libxprtrdma.so"


class Interface(ProjectTest):
    def test_each_header_compiles_alone(self) -> None:
        tirpc = run("pkg-config", "--cflags", "libtirpc").replace("-I", "-isystem").split()
        for header in some(HEADERS.glob("*.h")):
            for compiler in ("gcc", "clang"):
                for language, standard in (("c", "c99"), ("c++", "c++11"), ("c++", "c++20")):
                    run(compiler, "-x", language, f"-std={standard}", "-pedantic", "-Wall", "-Wextra",
                        "-Wundef", "-Werror", "-fsyntax-only", "-I", HEADERS.parent,
                        *(tirpc if header.name == "tirpc.h" else []), "-",
                        input=f"#include <xprtrdma/{header.name}>\n" * 2)

    def test_exactly_the_declared_functions_are_exported_with_a_version(self) -> None:
        text = "".join(header.read_text() for header in HEADERS.glob("*.h"))
        declared = re.findall(r"^XPRTRDMA_API [^(]*?(\w+)\(", text, re.MULTILINE)
        self.assertIn("clnt_rdma_create", declared)
        symbols = [line.split()[1:] for line in run("nm", "-D", "--defined-only", LIBRARY).splitlines()]
        self.assertCountEqual([re.sub(r"@@XPRTRDMA_[\d.]+$", " versioned", name)
                               for kind, name in symbols if kind != "A"],
                              [f"{name} versioned" for name in declared])

    def test_the_soname(self) -> None:
        self.assertIn("soname: [libxprtrdma.so.0]", run("readelf", "-d", LIBRARY))

    def test_nothing_recorded_is_broken(self) -> None:
        report = abi.breaks(LIBRARY, HEADERS, SOURCE / "abi")
        self.assertFalse(report, "\n" + report)


class TheCheckItself(ProjectTest):
    HEADER = ("#define XPRTRDMA_FLAG 1U\n"
              "struct call { long size; int first; int second; };\n"
              "#define FUNCTIONS int submit(struct call* call, int flags) { return 0; } void end(void) {}\n")

    def build(self, header: str) -> tuple[Path, Path]:
        folder = self.scratch()
        (folder / "api.h").write_text(header)
        (folder / "api.c").write_text('#include "api.h"\nFUNCTIONS\n')
        run("gcc", "-g", "-shared", "-o", "api.so", "api.c", cwd=folder)
        return folder / "api.so", folder

    def test_breaks_fail_and_additions_pass(self) -> None:
        recorded = self.scratch()
        abi.record(*self.build(self.HEADER), recorded)
        for old, new, report in (
                ("int flags", "long flags", "parameter 2"),
                ("int first", "float first", "first"),
                ("int first; int second;", "int second; int first;", "offset changed"),
                ("int second;", "long second; long third;", "second"),
                ("void end(void) {}", "", "Removed function"),
                ("1U", "2U", "XPRTRDMA_FLAG"),
                ("int second;", "int second; long third;", r"\A\Z"),
                ("void end", "void more(void) {} void end", r"\A\Z")):
            with self.subTest(old=old, new=new):
                self.assertRegex(abi.breaks(*self.build(self.HEADER.replace(old, new)), recorded), report)
